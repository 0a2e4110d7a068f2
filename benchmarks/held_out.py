"""Print each method's rms error on held-out real readings, relative to their standard deviation. Lower is better.

python benchmarks/held_out.py REAL
"""

import sys
from pathlib import Path

import numpy as np

import singlepixel as sp
from singlepixel.evaluation.holdout_validation import predict_holdout

METHODS = ("pinv", "wiener", "tv", "best")
CORNER_INDICES = np.indices((32, 32)).reshape(2, -1).T


def iter_real_datasets(directory):
    """Yield the name, image side, Hadamard indices and readings of each laboratory dataset."""
    natural = sp.hadamard(32, order="natural").indices
    pairs = sp.read(directory / "photons/240321_13_1024_80000_150_0.npy")
    yield "car", 32, natural, sp.read(directory / "car/Car_boat_roi_201_data.mat")
    yield "letter", 64, CORNER_INDICES, sp.read(directory / "letter/Hadamard_image_N.txt")[:32, :32].ravel()
    yield "hands", 32, CORNER_INDICES[:, ::-1], sp.read(directory / "hands/occluder-mannequin32x32_22cm_20fps_012.mat")
    yield "photons", 32, natural, pairs[:, 0] - pairs[:, 1]


if __name__ == "__main__":
    print(f"| Given the first quarter | {' | '.join(METHODS)} |\n|{'---|' * (len(METHODS) + 1)}")
    for name, side, indices, readings in iter_real_datasets(Path(sys.argv[1])):
        is_held_out = ~np.isin(indices @ (32, 1), sp.hadamard(32, 0.25).indices @ (32, 1))
        run = sp.Run(readings, sp.hadamard(side, order=indices, coding="signed"))
        # Fault diagnosis would use the held-out readings.
        results = [run.reconstruct(method, check=False) for method in METHODS]
        errors = [predict_holdout(result, result.measurements, is_held_out).relative_error for result in results]
        print(f"| {name} | {' | '.join(f'{miss:.3f}' for miss in errors)} |")
