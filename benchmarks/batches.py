"""Time `singlepixel reconstruct` on a batch with one job and with several, as whole processes.

    python benchmarks/batches.py [--files 200] [--sizes 32 128] [--jobs 2]

Run it on an idle machine, without OMP_NUM_THREADS, so that one job may also use every core.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from skimage import data

import singlepixel as sp
from singlepixel.io.images import resize_image


def write_inputs(directory, size, file_count):
    """Write p.npz and the readings of random crops of a photo, and return the readings' file names."""
    patterns, rng = sp.hadamard(size, 0.2, coding="pairs"), np.random.default_rng(0)
    patterns.save(directory / "p.npz")
    photo, names = data.camera(), [f"{index:03}.csv" for index in range(file_count)]
    for seed, name in enumerate(names):
        top, left = rng.integers(0, 256, 2)
        scene = resize_image(photo[top : top + 256, left : left + 256], patterns.shape)
        np.savetxt(directory / name, sp.simulate(scene, patterns, size / 300, seed=seed))
    return names


def measure_seconds(directory, names, job_count):
    command = [sys.executable, "-m", "singlepixel", "reconstruct", *names, "-p", "p.npz", "-o", f"out{job_count}"]
    start = time.perf_counter()
    subprocess.run([*command, "--jobs", str(job_count)], cwd=directory, check=True, capture_output=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--files", type=int, default=200)
    parser.add_argument("--sizes", type=int, nargs="+", default=[32, 128])
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as directory:
            names = write_inputs(Path(directory), size, arguments.files)
            serial, parallel = (measure_seconds(directory, names, count) for count in (1, arguments.jobs))
        print(f"{len(names)} files of {size}x{size}: {serial:.1f} s with 1 job,", end=" ")
        print(f"{parallel:.1f} s with {arguments.jobs}: {serial / parallel:.2f}x")
