"""Saving and loading run files."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr

PATTERNS = sp.hadamard(16, 0.6, coding="pairs")


def test_save_is_self_contained(run_cli, load_test_image, rng, tmp_path):
    sp.export(PATTERNS, "dmd", "16x16", shuffle=2, calibration=True)
    patterns, playlist = sp.load_export("dmd")
    background = rng.random(playlist.frames)
    values = -(sp.simulate(load_test_image((16, 16)), "dmd", 0.01) + background)
    samples, trigger = np.repeat(values, 10), np.tile([1] * 5 + [0] * 5, len(values))
    keywords = {"trace": True, "trigger": trigger, "window": (0.2, 0.8), "background": -background, "invert": True}
    original = sp.Run(samples, patterns, playlist=playlist, notes={"sample": "µ/1", "volts": [1, 2]}, **keywords)
    original.save("run.h5")
    run_cli("reconstruct run.h5 -o x.npy")
    loaded = sp.load_run("run.h5")
    assert_array_equal(loaded.values, samples)
    assert (loaded.playlist, loaded.notes) == (playlist, original.notes)
    assert_array_equal(np.load("x.npy"), original.reconstruct().image)
    assert compute_psnr(np.load("x.npy"), load_test_image((16, 16))) > 27
    assert sp.load_run("run.h5", invert=False).reconstruct().image.mean() < 0
    with pytest.raises(sp.InputError, match="overwritten"):
        loaded.save("run.h5")


def test_cli_save_run_includes_calibration_files(run_cli, load_test_image):
    PATTERNS.save("p.npz")
    colours = sp.simulate(
        np.stack([load_test_image((16, 16)) * gain for gain in (1, 0.5, 0.2)]), PATTERNS, 0.01, offset=4
    )
    np.savetxt("rgb.csv", colours.T, delimiter=",", header="R,G,B", comments="")
    np.savetxt("dark.csv", np.full((20, 3), 4.0), delimiter=",", header="R,G,B", comments="")
    run_cli("reconstruct rgb.csv --column R,G,B --dark dark.csv -p p.npz -o first.npy --save-run run.h5")
    run_cli("reconstruct run.h5 -o second.npy")
    assert_array_equal(np.load("first.npy"), np.load("second.npy"))


def test_load_run_distinguishes_newer_truncated_and_foreign_files(run_cli, load_test_image, tmp_path):
    readings = PATTERNS.forward(load_test_image((16, 16)))
    sp.Run(readings, PATTERNS).save("run.h5")
    (tmp_path / "cut.h5").write_bytes((tmp_path / "run.h5").read_bytes()[:2000])
    assert "truncated" in run_cli("reconstruct cut.h5 -o x.png", fails=True)
    with h5py.File("other.h5", "w") as file:
        file["volts"] = readings
    assert "--patterns" in run_cli("reconstruct other.h5 -o x.png", fails=True)
    run_cli("reconstruct other.h5 -p run.h5 -o x.png")
    with h5py.File("run.h5", "r+") as file:
        file.attrs["singlepixel_run"] = 2
    assert "newer" in run_cli("reconstruct run.h5 -o x.png", fails=True)
