"""Missing readings are kept as they were recorded, estimated for the image, and reported."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from tests.stream_cases import create_panning_video, inject_slip

PATTERNS = sp.hadamard(16, 0.5)
LENGTH = len(PATTERNS)


@pytest.fixture
def scene(load_test_image):
    return load_test_image((16, 16))


@pytest.mark.parametrize(
    ("patterns", "index"),
    [
        (PATTERNS, 0),
        (PATTERNS, 100),
        (sp.hadamard(16, 0.5, coding="pairs"), 3),
        (sp.fourier(16, 0.5), 5),
        (sp.bernoulli(16, 0.5), 7),
    ],
    ids=repr,
)
def test_reconstruct_estimates_missing_reading(scene, patterns, index):
    values = 5 + sp.simulate(scene, patterns, noise=0.02)
    expected = compute_psnr(sp.Run(values, patterns, dark=5).reconstruct("wiener").image, scene)
    values[index] = np.nan
    result = sp.Run(values, patterns, dark=5, allow_missing=True).reconstruct("wiener")
    assert compute_psnr(result.image, scene) > expected - 1
    assert f"1 reading(s) are missing, the first at index {index}." in result.remarks[0]
    with pytest.raises(sp.InputError, match="NaN"):
        sp.Run(values, patterns)


@pytest.mark.parametrize("code", [np.nan, -np.inf, 9.9e37])
def test_load_run_video_with_missing_readings_and_slip(scene, code, tmp_path):
    scenes = create_panning_video(scene, 5, 0.02)
    values = 300 + sp.simulate(scenes, PATTERNS, noise=0.02).ravel()
    expected = sp.Run(values, PATTERNS).reconstruct("wiener", check=False).image
    values[[LENGTH, 2 * LENGTH + 1, 3 * LENGTH + 2]] = code
    values = inject_slip(values, 3 * LENGTH + 30, 1)
    sp.Run(values, PATTERNS, allow_missing=True).save(tmp_path / "run.h5")
    run = sp.load_run(tmp_path / "run.h5")
    result = run.reconstruct("wiener")
    assert_array_equal(run.values, values)
    assert_allclose(result.image, expected, atol=0.03)
    assert "3 reading(s) are missing, the first at index 0 of frame 1." in " ".join(result.remarks)
    assert_allclose(sp.Stream(PATTERNS, "wiener", allow_missing=True).push(values), expected, atol=0.03)


def test_reconstruct_reports_frame_without_readings(scene):
    values = np.tile(PATTERNS.forward(scene), (3, 1))
    values[0] = values[2, 5:] = np.nan
    result = sp.Run(values, PATTERNS, video=True, allow_missing=True).reconstruct("wiener", check=False)
    assert np.isfinite(result.image).all()
    assert "2 image(s) lack most readings" in result.remarks[0]


def test_load_run_estimates_reading_with_missing_reference(scene, rng, tmp_path):
    source = 1 + 0.05 * rng.standard_normal(LENGTH)
    table = np.c_[source * sp.simulate(scene, PATTERNS, noise=0.02), source]

    def reconstruct_table():
        np.savetxt(tmp_path / "a.csv", table, delimiter=",", header="signal,monitor", comments="")
        run = sp.load_run(tmp_path / "a.csv", PATTERNS, column="signal", reference="monitor", allow_missing=True)
        return run.reconstruct("wiener")

    expected = compute_psnr(reconstruct_table().image, scene)
    table[90], table[100, 1] = np.nan, np.nan
    result = reconstruct_table()
    assert "2 reading(s) are missing, the first at index 90." in result.remarks[0]
    assert compute_psnr(result.image, scene) > expected - 1


@pytest.mark.parametrize(("keyword", "message"), [("background", "reading 9 is missing$"), ("dark", "line 10.*'nan'$")])
def test_load_run_names_incomplete_calibration_file(scene, keyword, message, tmp_path):
    np.savetxt(tmp_path / "a.txt", sp.simulate(scene, PATTERNS))
    np.savetxt(tmp_path / "b.txt", np.where(np.arange(LENGTH) == 9, np.nan, 1))
    with pytest.raises(sp.InputError, match=f"b.txt.*{message}"):
        sp.load_run(tmp_path / "a.txt", PATTERNS, allow_missing=True, **{keyword: tmp_path / "b.txt"})
