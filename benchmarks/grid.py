"""Time every family with every method, and `diagnose`: one frame from a cold start, and many in one call.

    python benchmarks/grid.py [--sides 32 128 512] [--families hadamard ...] [--seconds 2]

A cell is "first / each" in ms. The first frame includes the set-up; each is from a batch of 1,000 frames, or of as many
as fit in `--seconds`.
"""

import argparse

import numpy as np
from scaling import measure_call
from skimage.data import camera

import singlepixel as sp
from singlepixel.evaluation.trials import TRIAL_FAMILIES
from singlepixel.io.images import resize_image

RATE, FRAMES = 0.125, 1000
METHODS = [method for method in sp.METHODS if method not in ("bcs-unet", "spi-gan")]


def measure_cell(patterns, readings, method, seconds):
    solve, setup_seconds = measure_call(sp.Reconstructor, patterns, method)
    first_seconds = measure_call(solve, readings)[1]
    frame_count = int(np.clip(seconds / first_seconds, 1, FRAMES))
    seconds_per_frame = (
        measure_call(solve, np.tile(readings, (frame_count, 1)))[1] / frame_count if frame_count > 1 else first_seconds
    )
    return f"{1000 * (setup_seconds + first_seconds):.0f} / {1000 * seconds_per_frame:.3g}"


def print_row(family, side, seconds):
    try:
        readings = sp.simulate(resize_image(camera(), (side, side)), TRIAL_FAMILIES[family](side, RATE), noise=0.01)
    except sp.InputError:  # exceeds a documented limit
        return
    # New patterns for each cell, so that none inherits another's factorisation.
    cells = [measure_cell(TRIAL_FAMILIES[family](side, RATE), readings, method, seconds) for method in METHODS]
    diagnose_seconds = measure_call(sp.diagnose, readings, TRIAL_FAMILIES[family](side, RATE))[1]
    print(f"| {family} {side} | {' | '.join(cells)} | {1000 * diagnose_seconds:.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sides", type=int, nargs="+", default=[32, 128, 512])
    parser.add_argument(
        "--families", nargs="+", default=["hadamard", "learned", "scrambled", "bernoulli", "block", "fourier", "haar"]
    )
    parser.add_argument("--seconds", type=float, default=2)
    options = parser.parse_args()
    sp.diagnose(np.arange(64.0), sp.hadamard(8)), sp.reconstruct(np.arange(64.0), sp.hadamard(8))  # loads the libraries
    print(f"| | {' | '.join(METHODS)} | diagnose |\n|{'---|' * (len(METHODS) + 2)}")
    for family in options.families:
        for side in options.sides:
            print_row(family, side, options.seconds)
