"""`Result`: derived maps and output files."""

import json

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose

import singlepixel as sp

PATTERNS = sp.hadamard(32, 0.3)


def test_measured_equals_pseudoinverse_solution(load_test_image):
    readings = PATTERNS.forward(load_test_image())
    result = sp.Run(readings, PATTERNS).reconstruct(noise=0, rotate=90)
    assert_allclose(result.measured, np.rot90(sp.reconstruct(readings, PATTERNS, "pinv")), atol=1e-3)


def test_save_writes_record_and_protects_input(load_test_image, tmp_path):
    np.save(tmp_path / "y.npy", 3 + sp.simulate(load_test_image(), PATTERNS, 0.1))
    result = sp.load_run(tmp_path / "y.npy", PATTERNS, dark=3).reconstruct(sp.TV(weight=0.01), flip="vertical")
    result.save(tmp_path / "x.tiff")
    assert_allclose(tifffile.imread(tmp_path / "x.tiff"), result.image, atol=1e-6)
    record = json.loads((tmp_path / "x.tiff.json").read_text())
    assert (record["options"], record["flip"], record["noise"]) == ({"dark": 3}, "vertical", result.noise)
    assert "weight=0.01" in record["method"]
    with pytest.raises(sp.InputError, match="overwritten"):
        result.save(tmp_path / "y.npy")


def test_save_long_video_lazily(load_test_image, tmp_path):
    patterns = sp.hadamard(16, 0.5)
    readings = sp.simulate(load_test_image((16, 16)) * np.linspace(1, 2, 300)[:, None, None], patterns, 0.01)
    result = sp.Run(readings, patterns).reconstruct("wiener", check=False)
    result.save(tmp_path / "x.npy")
    assert result.noise.shape == (300,)
    assert_allclose(np.load(tmp_path / "x.npy"), sp.Reconstructor(patterns, "wiener")(readings), atol=1e-4)
