"""Time each task through Python and through the command, with the peak memory of the command.

    python benchmarks/commands.py PHOTO [--sides 32 256 1024] [--tasks TEXT ...] [--no-command]

Python's time has the libraries and the model loaded, but includes the set-up for the patterns. The command's is that
of the whole process. Linux only.
"""

import argparse
import contextlib
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scaling import measure_call

import singlepixel as sp

WARM_UP_SIDE, CHANNEL_COUNT, FRAME_COUNT, ACQUIRED_COUNT = 32, 16, 4, 100
# Linux counts a parent's memory in its child's ru_maxrss, so the child prints its own peak.
COMMAND_SCRIPT = """
import atexit, runpy
atexit.register(lambda: print(open("/proc/self/status").read()))
runpy.run_module("singlepixel", run_name="__main__")
"""


def write_inputs(photo, side):
    """Write the input files of all tasks to the working directory."""
    scene, patterns = sp.read_scene(photo, side), sp.hadamard(side, 0.15, coding="pairs")
    schedule, readings = sp.rotating(side, 0.1), sp.simulate(scene, patterns, 0.2)
    spectra, path = np.linspace(0, 1, CHANNEL_COUNT)[:, None], np.linspace([0, 0], [1, 2], len(patterns))
    transposed = sp.simulate(scene.T, patterns)
    noise = np.random.default_rng(0).standard_normal((CHANNEL_COUNT, len(patterns)))
    patterns.save("p.npz")
    schedule.save("schedule.npz")
    sp.hadamard(side, count=ACQUIRED_COUNT).save("short.npz")
    np.savetxt("y.csv", readings)
    np.savetxt("path.csv", path, delimiter=",")
    arrays = {
        "faulty": sp.simulate(scene, patterns, 0.2, flicker=(0.02, 0.21), drift=0.04),
        "dark": 100 + noise[0],
        "trace": np.pad(np.kron(readings, [1] * 6 + [0] * 4), 500),
        "blurred": sp.simulate(scene, patterns, 0.2, blur=0.7),
        "cube": spectra * patterns.forward(scene) + (1 - spectra) * transposed + noise,
        "field": readings + 1j * (transposed + 0.2 * noise[0]),
        "video": sp.simulate(np.stack([np.roll(scene, t, 1) for t in range(FRAME_COUNT)]), schedule, 0.2),
        "moving": sp.simulate(scene, patterns, 0.2, motion=path),
    }
    for name, values in arrays.items():
        np.save(name, values)


def reconstruct_file(name, patterns="p.npz", method="best", **keywords):
    return sp.load_run(name, patterns, **keywords).reconstruct(method)


def create_task(name, flags="", use_result=np.asarray, patterns="p.npz", **keywords):
    """Return the Python call and the command's arguments that reconstruct the file `name`."""
    arguments = f"reconstruct {name} -p {patterns} -o x.tiff {flags}"
    return lambda: use_result(reconstruct_file(name, patterns, **keywords)), arguments


def create_tasks(side):
    """Return each task's Python call and the command's arguments, by name."""
    simulated = "--display sim --detector sim -o run.h5"
    return {
        "A text file to an image": create_task("y.csv"),
        "`diagnose`": (lambda: sp.load_run("y.csv", "p.npz").diagnose(), "diagnose y.csv -p p.npz"),
        "With flicker and drift": create_task("faulty.npy"),
        "Readings of no scene": create_task("dark.npy"),
        "An untriggered trace": create_task("trace.npy", "--trace", trace=True),
        "With `--blur`": create_task("blurred.npy", "--blur 0.7", blur=0.7),
        "With its error map": create_task("y.csv", "--error e.tiff", lambda result: result.error),
        "With the report": create_task("y.csv", "--report r.html", lambda result: sp.write_report(result, "r.html")),
        "`--method auto`": create_task("y.csv", "--method auto", method="auto"),
        f"{CHANNEL_COUNT} channels": create_task("cube.npy", "--channels", channels=True),
        "A complex field": create_task("field.npy"),
        f"{FRAME_COUNT} frames of video": create_task("video.npy", patterns="schedule.npz"),
        "Motion on a known path": create_task("moving.npy", "--motion path.csv", motion="path.csv"),
        "Motion, estimated": create_task("moving.npy"),
        f"`acquire`, {ACQUIRED_COUNT} masks": (
            lambda: sp.acquire("short.npz", "sim", "sim", "run.h5"),
            f"acquire -p short.npz {simulated}",
        ),
        f"`acquire --adaptive`, {ACQUIRED_COUNT} masks": (
            lambda: sp.acquire(sp.adaptive(side, count=ACQUIRED_COUNT), "sim", "sim", "run.h5"),
            f"acquire --adaptive --size {side} --count {ACQUIRED_COUNT} {simulated}",
        ),
    }


def measure_task(call, arguments, runs_command):
    """Return a table cell with Python's seconds and the command's seconds and megabytes, or the refusal."""
    try:
        Path("run.h5").unlink(missing_ok=True)
        cell = f"{measure_call(call)[1]:.2f}"
    except sp.InputError as error:
        print(f"{arguments}: {error}", file=sys.stderr)
        return "Refused"
    if not runs_command:
        return cell
    Path("run.h5").unlink(missing_ok=True)
    command = [sys.executable, "-c", COMMAND_SCRIPT, *arguments.split()]
    process, seconds = measure_call(subprocess.run, command, check=True, capture_output=True, text=True)
    kilobytes = int(re.search(r"VmHWM:\s*(\d+)", process.stdout)[1])
    return f"{cell} / {seconds:.1f} / {kilobytes // 1024}"


def measure_tasks(photo, side, filters, runs_command):
    """Return the cell of each task whose name contains one of `filters`."""
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        write_inputs(photo, side)
        tasks = {name: task for name, task in create_tasks(side).items() if any(text in name for text in filters)}
        return {name: measure_task(*task, runs_command) for name, task in tasks.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=lambda name: Path(name).resolve())
    parser.add_argument("--sides", type=int, nargs="+", default=[32, 256, 1024])
    parser.add_argument("--tasks", nargs="+", default=[""], help="run only the tasks whose names contain one of these")
    parser.add_argument("--no-command", dest="runs_command", action="store_false")
    options = parser.parse_args()
    measure_tasks(options.photo, WARM_UP_SIDE, options.tasks, False)
    columns = [measure_tasks(options.photo, side, options.tasks, options.runs_command) for side in options.sides]
    print(f"| Python s / command s / MB | {' | '.join(f'{side}x{side}' for side in options.sides)} |")
    print("|---" * (1 + len(columns)) + "|")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(column[name] for column in columns)} |")
