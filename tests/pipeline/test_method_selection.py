"""The method "auto", the default's fallback, and a noise level for each reading."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.optimize import nnls

import singlepixel as sp
from singlepixel.io.images import resize_image
from singlepixel.pipeline.method_fallback import detect_sparse_images
from singlepixel.reporting.provenance import record_reconstruction
from singlepixel.solvers.auto import AutoSolver
from tests.solvers.helpers import build_measurement_matrix, compute_total_rms

PATTERNS = sp.bernoulli(24, 0.2)
EMITTERS = np.zeros((24, 24))
EMITTERS[[2, 5, 9, 12, 17, 20, 21], [4, 19, 10, 2, 15, 7, 22]] = np.linspace(0.4, 1, 7)
RECTANGLES = np.full((24, 24), 0.2)
RECTANGLES[3:10, 4:13], RECTANGLES[14:20, 11:17] = 0.9, 0.6
READINGS = sp.simulate(EMITTERS, PATTERNS, noise=0.01)


def test_auto_selects_method_for_each_image(load_test_image):
    photo_readings = sp.simulate(load_test_image((24, 24)), PATTERNS, noise=0.01)
    gain = -1e-9  # an inverted photocurrent, in amperes
    result = sp.Run(gain * np.stack([READINGS, photo_readings]), PATTERNS).reconstruct("auto", check=False)
    assert result.method.tolist() == result.record["selected_method"] == ["sparse-pixel", "best"]
    reference = nnls(build_measurement_matrix(PATTERNS), READINGS)[0].reshape(24, 24)
    assert compute_total_rms(result.image[0] / gain - EMITTERS) < compute_total_rms(reference - EMITTERS)
    assert_allclose(result.image[1] / gain, sp.Reconstructor(PATTERNS)(photo_readings), atol=1e-4)


def test_default_falls_back_for_point_emitters_and_reports_it():
    result = sp.Run(READINGS, PATTERNS).reconstruct()
    assert result.method == record_reconstruction(result, ()).method.selected_name == "sparse-pixel"
    assert "sparse-pixel" in result.remarks[-1]
    assert result.record["model"] is None
    assert_allclose(result.image, EMITTERS, atol=0.01)
    restored = pickle.loads(pickle.dumps(result))
    assert restored.reconstructor.solver.basis == "pixel"
    assert compute_total_rms(restored.error) < 0.003


def test_default_keeps_network_for_slit_with_more_pixels_than_readings_determine():
    scene, patterns = np.zeros((64, 64)), sp.fourier(64, 0.1)
    scene[:, 30:34] = 1
    assert sp.Run(sp.simulate(scene, patterns, noise=0.04), patterns).reconstruct().method == "best"


def test_default_falls_back_for_piecewise_constant_scene():
    result = sp.Run(sp.simulate(RECTANGLES, PATTERNS, noise=0.003), PATTERNS).reconstruct()
    assert result.method in ("tv-nonnegative", "sparse-wavelet")
    assert f"{result.method} replaced best" in result.remarks[-1]
    assert_allclose(result.image, RECTANGLES, atol=0.02)


def test_auto_keeps_network_where_held_out_readings_cannot_see_the_difference():
    scene, patterns = np.zeros((32, 32)), sp.hadamard(32, 0.2)
    scene[9:12, 11:16] = 1  # l1 minimization in pixels fits every reading, with a far worse image
    readings = sp.simulate(scene, patterns, noise=0.01)
    selector = AutoSolver(min_error_ratios={"sparse-pixel": 1.25})
    assert compute_total_rms(sp.Reconstructor(patterns, selector)(readings) - scene) < 0.02


@pytest.fixture(scope="module")
def auto_reconstructor():
    return sp.Reconstructor(sp.bernoulli(12, 0.4), AutoSolver(min_error_ratios={"sparse-pixel": 1.25}))


@settings(max_examples=3, deadline=None, derandomize=True)
@given(exponent=st.floats(-15, 15), sign=st.sampled_from([-1, 1]))
def test_auto_is_scale_equivariant(auto_reconstructor, exponent, sign):
    scene, gain = EMITTERS[:12, :12], sign * 10**exponent
    assert_allclose(auto_reconstructor(gain * auto_reconstructor.patterns.forward(scene)) / gain, scene, atol=1e-4)


def test_default_without_check_is_network():
    result = sp.Run(READINGS, PATTERNS).reconstruct(check=False)
    assert result.method == "best"
    assert_array_equal(result.image, sp.Reconstructor(PATTERNS)(READINGS))


def test_detect_sparse_images_rejects_blurred_edges():
    scene = np.kron(RECTANGLES, np.ones((4, 4)))
    assert detect_sparse_images(np.stack([scene, gaussian_filter(scene, 1.5)]), 0.3)["tv-nonnegative"].tolist() == [
        True,
        False,
    ]


def test_detect_sparse_images_rejects_enlarged_photo(load_test_image):
    photo = resize_image(load_test_image((24, 24), "astronaut"), (128, 128))
    assert not np.any(list(detect_sparse_images(photo[None], 0.15).values()))


def test_detect_sparse_images_passes_only_sparse_scenes(load_test_image):
    grating = 1 + np.cos(np.pi * 9 * (np.arange(24) + 0.5) / 24) * np.ones((24, 1))
    masks = detect_sparse_images(np.stack([EMITTERS, grating, RECTANGLES, load_test_image((24, 24))]), 0.3)
    assert_array_equal([masks["sparse-pixel"], masks["sparse-dct"]], np.eye(2, 4))
    assert masks["tv-nonnegative"][1:].tolist() == [False, True, False]


@pytest.mark.parametrize("patterns", [sp.bernoulli(8, 2), sp.hadamard(8, coding="pairs")], ids=repr)
def test_reconstruct_with_noise_for_each_reading_is_weighted_least_squares(patterns, rng):
    std = rng.choice([0.01, 1], len(patterns))
    readings = patterns.forward(rng.random((8, 8))) + std * rng.normal(size=len(std))
    expected = np.linalg.lstsq(build_measurement_matrix(patterns) / std[:, None], readings / std)[0]
    assert_allclose(sp.reconstruct(readings + 3, patterns, "pinv", std, 3, check=False).ravel(), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("noise", "message"), [(np.ones(3), r"each of the 115 readings, got \(3,\)"), (np.arange(115), "got 0 at index 0")]
)
def test_reconstruct_rejects_invalid_noise_array(noise, message):
    with pytest.raises(sp.InputError, match=message):
        sp.reconstruct(READINGS, PATTERNS, noise=noise)


def test_command_passes_constraints_and_noise_file(run_cli):
    support, std = np.pad(np.ones((24, 20), bool), [(0, 0), (0, 4)]), np.linspace(0.01, 0.02, len(PATTERNS))
    sp.Run(READINGS, PATTERNS).save("run.h5")
    Image.fromarray(support).save("support.png")
    np.savetxt("std.txt", std)
    flags = "-m sparse --basis pixel --nonnegative --support support.png --tolerance 0.01 --noise std.txt --no-check"
    assert "residual" in run_cli(f"reconstruct run.h5 -o image.npy {flags}")
    solver = sp.Sparse(basis="pixel", nonnegative=True, support=support, tolerance=0.01)
    assert_allclose(np.load("image.npy"), sp.reconstruct(READINGS, PATTERNS, solver, std, check=False), atol=1e-6)
