"""Time singlepixel against spyrit and deepinv in one run. Their networks have untrained weights.

pip install . spyrit==3.1.1 deepinv==0.5.0 && python benchmarks/speed.py [--plot speed.png] [--methods fast best]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from peers import prepare_deepinv_ram, prepare_deepinv_tv, prepare_spyrit_pinv_net
from plots import plot_speed
from scaling import measure_peak_megabytes
from skimage.data import camera

import singlepixel as sp
from singlepixel.io.images import resize_image
from singlepixel.io.readings_output import write_readings

RATE, ROUND_COUNT = 0.1, 3
BASELINES = {
    "fast": ("spyrit `PinvNet`", prepare_spyrit_pinv_net),
    "best": ("deepinv `RAM`", prepare_deepinv_ram),
    "tv": ("deepinv FISTA with TV", prepare_deepinv_tv),
}


def measure_milliseconds(*functions):
    """Return the median duration of each function. They are interleaved, so that machine load affects all equally."""
    durations = {function: [] for function in functions}
    for function in functions:
        function()
    for function in functions * ROUND_COUNT:
        time.sleep(0.3)  # lets the previous library's threads stop busy-waiting
        deadline = time.perf_counter() + 0.6
        while (start := time.perf_counter()) < deadline:
            function()
            durations[function].append(time.perf_counter() - start)
    return [1000 * statistics.median(samples) for samples in durations.values()]


def prepare_reconstruction(method, side):
    """Return a function that reconstructs one frame with `method`."""
    patterns = sp.hadamard(side, RATE)
    readings, solve = sp.simulate(resize_image(camera(), (side, side)), patterns), sp.Reconstructor(patterns, method)
    return lambda: solve(readings)


def compare_durations(name, function, peer, peer_function):
    """Time both functions, print a table row, and return the row for `plot_speed`."""
    milliseconds, peer_milliseconds = measure_milliseconds(function, peer_function)
    speedup = peer_milliseconds / milliseconds
    print(f"| {name} | {milliseconds:.1f} | {peer} | {peer_milliseconds:.1f} | {speedup:.1f}x |", flush=True)
    return name, milliseconds, peer, peer_milliseconds


def prepare_subprocess(*arguments):
    """Return a function that runs Python with the command-line `arguments`."""
    return lambda: subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def compare_method(method, side):
    peer, prepare_peer = BASELINES[method]
    peer_function = prepare_peer(resize_image(camera(), (side, side)), RATE)
    return compare_durations(f"`{method}`, {side}x{side}", prepare_reconstruction(method, side), peer, peer_function)


def compare_command():
    with tempfile.TemporaryDirectory() as name:
        directory, patterns = Path(name), sp.hadamard(64, RATE)
        patterns.save(directory / "p.npz")
        write_readings(directory / "y.csv", sp.simulate(resize_image(camera(), (64, 64)), patterns))
        arguments = (directory / "y.csv", "-p", directory / "p.npz", "-o", directory / "x.png")
        command = prepare_subprocess("-m", "singlepixel", "reconstruct", *arguments)
        import_command = prepare_subprocess("-c", "import deepinv")
        return compare_durations("`singlepixel reconstruct`, 64x64", command, "`import deepinv`", import_command)


def print_large_problems():
    large_milliseconds, small_milliseconds = measure_milliseconds(
        prepare_reconstruction("best", 1024), prepare_reconstruction("best", 256)
    )
    megabytes = measure_peak_megabytes("hadamard(1024, 0.1)")
    ratio = large_milliseconds / small_milliseconds
    print(f"\n`best`, 1024x1024: {large_milliseconds:.0f} ms, {ratio:.1f} times 256x256, {megabytes} MB")
    masks = sp.bernoulli(64, count=1229).masks()
    (setup_milliseconds,) = measure_milliseconds(lambda: sp.Reconstructor(sp.custom(masks)))
    print(f"Set-up for 1,229 custom 64x64 patterns: {setup_milliseconds:.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--methods", nargs="+", choices=BASELINES, help="time only these, and not the command")
    options = parser.parse_args()
    print("| | ms | Peer | ms | Faster by |\n|---|---|---|---|---|")
    rows = [compare_method(method, side) for side in (64, 256) for method in options.methods or BASELINES]
    if not options.methods:
        rows.append(compare_command())
        print_large_problems()
    if options.plot:
        plot_speed(options.plot, rows)
