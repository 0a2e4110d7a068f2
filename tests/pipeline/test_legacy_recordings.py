"""Live recordings that stored `offset` as `dark` without converting its sign."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import singlepixel as sp


def write_legacy_recording(path, values, patterns, dark):
    """Write the text and the sidecar that commit ed1dd99 wrote for an inverted detector."""
    lines = list(map(repr, values.tolist()))
    path.write_text("\n".join(lines) + "\n")
    notes = {"garbled lines": [], "first line": lines[0]}
    sp.Run(np.zeros(0), patterns, notes=notes, dark=dark, invert=True, video=True, partial=True).save(f"{path}.h5")


@pytest.mark.parametrize("stored_sign", [1, -1])
@pytest.mark.parametrize(
    ("patterns", "dark"),
    [
        (sp.hadamard(16, 0.5), 3000),
        (sp.hadamard(16, 0.5), -20),
        (sp.hadamard(16, 0.5, coding="pairs"), 0.5),
        (sp.bernoulli(16, 0.5), 3000),
        (sp.raster(16), 5),
    ],
    ids=repr,
)
def test_load_run_resolves_sign_of_dark(load_test_image, tmp_path, patterns, dark, stored_sign):
    values = dark - sp.simulate(np.stack([load_test_image((16, 16))] * 2), patterns, noise=0.01).ravel()
    write_legacy_recording(tmp_path / "run.txt", values, patterns, stored_sign * dark)
    assert sp.load_run(tmp_path / "run.txt").keywords["dark"] == dark


def test_load_run_undecidable_sign_names_both_fixes(load_test_image, tmp_path):
    scene = load_test_image((16, 16))
    write_legacy_recording(tmp_path / "run.txt", 0.1 - np.tile(scene.ravel(), 2), sp.raster(16), -0.1)
    with pytest.raises(sp.InputError, match=r"add `dark=0\.1` if it was made with an offset"):
        sp.load_run(tmp_path / "run.txt")
    sp.load_run(tmp_path / "run.txt", dark=0.1).save(tmp_path / "fixed.h5")
    assert_allclose(sp.load_run(tmp_path / "fixed.h5").reconstruct("pinv", 0).image[0], scene, atol=1e-6)
