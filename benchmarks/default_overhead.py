"""Time `sp.reconstruct` with default settings, as a multiple of one `Reconstructor` frame of `best`.

python benchmarks/default_overhead.py PHOTOS [--side 256] [--scenes 10]

The last row is the time of the command with its check over that without, at 128x128.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from quality import load_photos, print_table
from scaling import measure_call

import singlepixel as sp

RATE, NOISE, COMMAND_SIDE = 0.12, 0.5, 128


def measure_ratios(scene, patterns, schedule, reconstructors):
    """Return each task's time over that of `best`, which is timed just before them."""
    readings = sp.simulate(scene, patterns, NOISE)
    frames = np.stack([np.roll(scene, shift, axis=1) for shift in range(8)])
    tasks = {
        "A healthy run": (sp.reconstruct, (readings, patterns), {}),
        "With flicker": (sp.reconstruct, (sp.simulate(scene, patterns, NOISE, flicker=(0.01, 0.37)), patterns), {}),
        "With `blur=0.8`": (sp.reconstruct, (sp.simulate(scene, patterns, NOISE, blur=0.8), patterns), {"blur": 0.8}),
        "Eight frames of rotating video": (sp.reconstruct, (sp.simulate(frames, schedule, NOISE), schedule), {}),
        "One `Reconstructor` frame of `wiener`": (reconstructors["wiener"], (readings,), {}),
    }
    reference_seconds = np.median([measure_call(reconstructors["best"], readings)[1] for _ in range(3)])
    return {
        name: measure_call(function, *arguments, **keywords)[1] / reference_seconds
        for name, (function, arguments, keywords) in tasks.items()
    }


def measure_command_ratio(scene):
    """Return the shortest of two times of the command, over that with --no-check."""
    patterns = sp.hadamard(scene.shape, RATE)
    command = [sys.executable, "-m", "singlepixel", "reconstruct", "y.csv", "-p", "p.npz", "-o", "x.png"]
    with tempfile.TemporaryDirectory() as directory:
        patterns.save(Path(directory, "p.npz"))
        np.savetxt(Path(directory, "y.csv"), sp.simulate(scene, patterns, NOISE))
        seconds = [
            measure_call(subprocess.run, command + flags, cwd=directory, check=True, capture_output=True)[1]
            for flags in 2 * [[], ["--no-check"]]
        ]
    return min(seconds[::2]) / min(seconds[1::2])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--side", type=int, default=256)
    parser.add_argument("--scenes", type=int, default=10)
    options = parser.parse_args()
    patterns, schedule = sp.hadamard(options.side, RATE), sp.rotating(options.side, RATE)
    reconstructors = {method: sp.Reconstructor(patterns, method) for method in ("best", "wiener")}
    scenes = load_photos(options.photos, options.side, options.scenes)
    # The first scene is run twice, and its first run, which pays for imports and caches, is discarded.
    runs = [measure_ratios(scene, patterns, schedule, reconstructors) for scene in [scenes[0], *scenes]][1:]
    ratios_by_task = {name: [run[name] for run in runs] for name in runs[0]}
    small_scenes = load_photos(options.photos, COMMAND_SIDE, options.scenes)
    ratios_by_task["The command, over `--no-check`"] = list(map(measure_command_ratio, small_scenes))
    rows = {name: [np.median(ratios), max(ratios)] for name, ratios in ratios_by_task.items()}
    print_table("Over one frame of `best`", ["Median", "Worst"], rows)
