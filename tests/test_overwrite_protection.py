import json
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import singlepixel as sp
from singlepixel.io.readings_output import write_readings

PATTERNS = sp.hadamard(8)
READINGS = PATTERNS.forward(np.tri(8))
RECONSTRUCT = "reconstruct y.npy -p p.npz -m pinv --no-check"


@pytest.fixture(autouse=True)
def _write_inputs(run_cli):
    PATTERNS.save("p.npz")
    np.save("y.npy", READINGS)
    np.save("scene.npy", np.tri(8))


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (f"{RECONSTRUCT} -o", "data.npy"),
        (f"{RECONSTRUCT} -o", "data.mat"),
        (f"{RECONSTRUCT} -o", "data.h5"),
        (f"{RECONSTRUCT} -o x.png --error", "data.npy"),
        (f"{RECONSTRUCT} -o x.png --save-run", "data.h5"),
        (f"{RECONSTRUCT} -o x.png --save-readings", "data.csv"),
        ("diagnose y.npy -p p.npz --save-run", "data.h5"),
        ("simulate scene.npy -p p.npz -o", "data.csv"),
        ("patterns hadamard --size 8 -o", "data.npz"),
    ],
)
def test_command_replaces_measured_data_only_on_request(command, name, run_cli):
    if name.endswith(".h5"):
        sp.Run(2 * READINGS, PATTERNS).save(name)
    else:
        write_readings(name, 2 * READINGS)
    content, files = Path(name).read_bytes(), set(Path().iterdir())
    assert "--overwrite" in run_cli(f"{command} {name}", fails=True)
    assert (Path(name).read_bytes(), set(Path().iterdir())) == (content, files)
    run_cli(f"{command} {name} --overwrite")
    assert Path(name).read_bytes() != content
    run_cli(f"{command} {name}")  # a command may replace its own output


def test_command_never_replaces_input(run_cli):
    assert "is an input" in run_cli(f"{RECONSTRUCT} -o y.npy --overwrite", fails=True)


def test_batch_keeps_measured_data(run_cli):
    Path("out").mkdir()
    np.save("out/y.npy", 2 * READINGS)
    run_cli(f"{RECONSTRUCT} -o out --format npy", fails=True)
    assert_array_equal(np.load("out/y.npy"), 2 * READINGS)
    run_cli(f"{RECONSTRUCT} -o out --format npy --overwrite")
    assert np.load("out/y.npy").shape == (8, 8)


@pytest.mark.parametrize("has_checksum", [True, False])
def test_result_save_ignores_stale_record(has_checksum):
    result = sp.Run(READINGS, PATTERNS).reconstruct("pinv", check=False)
    result.save("x.npy")
    if not has_checksum:
        Path("x.npy.json").write_text(json.dumps(result.record))
    result.save("x.npy")
    if not has_checksum:
        Path("x.npy.json").write_text(json.dumps(result.record))
        os.utime("x.npy.json", (0, 0))
    np.save("x.npy", READINGS)
    with pytest.raises(sp.InputError, match="may contain measured data"):
        result.save("x.npy")


def test_run_save_keeps_file_during_acquisition():
    shown = []

    def save_other_run(done, total):
        if done == 20:
            with pytest.raises(sp.InputError, match="`overwrite=True`"):
                sp.Run(READINGS, PATTERNS).save("run.h5")
            shown.insert(0, None)

    run = sp.acquire(
        PATTERNS, shown.append, lambda: 3 + np.sum(shown[-1] * np.tri(8)), "run.h5", progress=save_other_run
    )
    assert shown[0] is None
    assert_array_equal(sp.load_run("run.h5").values, run.values)


def test_result_save_png_needs_declared_channels():
    readings = np.stack([READINGS, 2 * READINGS, 3 * READINGS])
    with pytest.raises(sp.InputError, match=r"got 3.*`channels=True`"):
        sp.Run(readings, PATTERNS).reconstruct("pinv", check=False).save("x.png")
