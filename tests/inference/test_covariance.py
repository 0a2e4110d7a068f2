"""Solves with the modes' covariance, against dense references."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.ndimage import convolve

import singlepixel as sp
from singlepixel.inference.modes import OrthonormalModes
from singlepixel.inference.modes.blurred import BlurredModes
from singlepixel.inference.prior import apply_prior_covariance
from singlepixel.patterns.blurred import BlurredPatterns, Convolution
from singlepixel.preprocessing.optics import build_psf

GAUSSIAN_PSF = build_psf(0.8, (16, 16))
SKEWED_PSF = np.array([[0, 0.1, 0], [0.1, 0.5, 0.3], [0, 0, 0]])


def create_modes(patterns, psf=None):
    modes = OrthonormalModes(patterns, patterns.basis())
    return modes if psf is None else BlurredModes(BlurredPatterns(patterns, psf), modes, use_identity_prior=False)


def build_covariance_matrix(modes, ratio):
    covariance = modes.analyze_images(apply_prior_covariance(modes.apply_adjoint(np.eye(modes.rank))))
    return covariance + ratio * np.diag(modes.noise_variance.value)


@pytest.mark.parametrize("psf", [None, GAUSSIAN_PSF, SKEWED_PSF], ids=["sharp", "gaussian", "skewed"])
@pytest.mark.parametrize(
    "patterns",
    [
        sp.hadamard(16, 0.3),
        sp.hadamard(16, 0.3, order="random"),
        sp.hadamard((13, 10), 0.4, order="xy"),
        sp.learned((11, 16), 0.3, coding="pairs"),
        sp.hadamard((1, 16), 0.5),
        sp.fourier(16, 0.3),
    ],
    ids=repr,
)
def test_solve_dual_weights_matches_dense_solve(patterns, psf, rng):
    modes, ratios = create_modes(patterns, psf), np.array([[0.1], [100.0]])
    z = rng.standard_normal((2, modes.rank))
    expected = [np.linalg.solve(build_covariance_matrix(modes, r), row) for r, row in zip(ratios, z, strict=True)]
    assert_allclose(modes.solve_dual_weights(z, ratios, 300, 1e-10), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("psf", [None, GAUSSIAN_PSF], ids=["sharp", "gaussian"])
@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_apply_wiener_filter_converges_in_few_iterations(psf, convert, load_test_image):
    modes = create_modes(sp.hadamard(64, 0.12), psf)
    z = convert(modes.analyze_images(load_test_image((64, 64))[None] - 0.5).astype(np.float32))
    ratio = 0 * z[:, :1] + 0.01 * modes.median_snr
    assert_allclose(modes.apply_wiener_filter(z, ratio, 9), modes.apply_wiener_filter(z, ratio, 100), atol=2e-3)


@pytest.mark.parametrize("psf", [GAUSSIAN_PSF, np.ones((3, 1)) / 3, SKEWED_PSF])
def test_convolution_matches_scipy_with_mirrored_edges(psf, rng):
    image = rng.random((9, 12))
    assert_allclose(Convolution(psf, image.shape)(image[None])[0], convolve(image, psf, mode="reflect"))
