"""Measure time and memory against image size, and for the largest jobs: a long trace and an export."""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from skimage.data import camera

import singlepixel as sp
from singlepixel.io.images import resize_image

SIDES = (64, 256, 1024)
METHODS = ("pinv", "wiener", "tv", "fast", "best")
# Linux counts a parent's memory in its child's ru_maxrss, so the child reads its own peak.
ONE_FRAME_SCRIPT = """
import re, singlepixel as sp
from skimage.data import camera
from singlepixel.io.images import resize_image
p = sp.{}
sp.reconstruct(sp.simulate(resize_image(camera(), p.shape), p), p)
print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024)
"""


def measure_call(function, *arguments, **options):
    """Return the result of the call and its duration in seconds."""
    start = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - start


def measure_peak_megabytes(patterns):
    """Return the peak memory of a process that runs `reconstruct` once. `patterns` is the source of a factory call."""
    command = [sys.executable, "-c", ONE_FRAME_SCRIPT.format(patterns)]
    return int(subprocess.run(command, check=True, capture_output=True).stdout)


def measure_reconstruction():
    print(f"| ms at 12.5% | {' | '.join(METHODS)} | MB |\n|{'---|' * (len(METHODS) + 2)}")
    for family in (sp.hadamard, sp.fourier, sp.block, sp.learned):
        for side in SIDES:
            patterns = family(side, 0.125)
            readings = sp.simulate(resize_image(camera(), (side, side)), patterns, noise=0.01)
            solvers = (sp.Reconstructor(patterns, method) for method in METHODS)
            durations = [[measure_call(solver, readings)[1] for _ in range(3 + 1024 // side)] for solver in solvers]
            cells = [f"{1000 * seconds:.1f}" for seconds in np.median(durations, axis=1)]
            cells.append(str(measure_peak_megabytes(f"{family.__name__}({side}, 0.125)")))
            print(f"| {family.__name__} {side} | {' | '.join(cells)} |", flush=True)


def measure_long_trace(directory):
    patterns, sample_count = sp.hadamard(128, 0.25, coding="pairs"), 10**8
    readings, period = sp.simulate(resize_image(camera(), (128, 128)), patterns), 12_100.3
    trace = np.lib.format.open_memmap(directory / "trace.npy", "w+", np.float32, (sample_count,))
    levels, rng = np.r_[np.zeros(30), readings, np.zeros(100)], np.random.default_rng(0)
    for start in range(0, sample_count, 10**6):
        frame_indices = (np.arange(start, start + 10**6) / period).astype(int)
        trace[start : start + 10**6] = levels[frame_indices] + rng.normal(0, 5, 10**6)
    tracemalloc.start()
    result, seconds = measure_call(sp.from_trace, trace, patterns)
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    print(f"Trace of 1e8 samples: {seconds:.1f} s, {megabytes:.0f} MB, error {np.std(result.readings - readings):.2f}")


def measure_export(directory):
    for file_format in ("bmp", "packed"):
        patterns = sp.hadamard(64, count=2048)
        seconds = measure_call(sp.export, patterns, directory / file_format, "dlp6500", format=file_format)[1]
        print(f"Export of 2,048 frames for the DLP6500 as {file_format}: {seconds:.1f} s")


if __name__ == "__main__":
    measure_reconstruction()
    with tempfile.TemporaryDirectory() as name:
        measure_long_trace(Path(name))
        measure_export(Path(name))
