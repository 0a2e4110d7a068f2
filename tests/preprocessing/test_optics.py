"""Blur and gamma, against a forward model that is implemented here independently."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import ndimage

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.patterns.harmonics import DistortedFourierPatterns
from singlepixel.preprocessing.optics import apply_optics

ASYMMETRIC_PSF = np.array([[0, 1, 0, 0], [1, 6, 3, 1], [0, 2, 1, 0]]) / 15
FAMILIES = {
    "hadamard": sp.hadamard((8, 12), 0.5, coding="signed"),
    "fourier": sp.fourier((9, 12), 0.6, steps=3),
    "haar": sp.haar(8, coding="pairs"),
    "grey blocks": sp.block((8, 12), masks=np.random.default_rng(0).normal(size=(3, 4, 4))),
    "grey": sp.custom(np.random.default_rng(0).integers(256, size=(20, 8, 12))),
}


def measure_masks(masks, scene, noise=0.0):
    return np.tensordot(masks, scene) + noise * np.random.default_rng(0).standard_normal(len(masks))


@given(st.sampled_from(list(FAMILIES)), st.sampled_from([0.0, 0.6, 1.5, "asymmetric"]), st.floats(1, 2.6))
def test_apply_optics_applies_gamma_then_blur(family, blur, gamma):
    patterns, rng = FAMILIES[family], np.random.default_rng(1)
    masks = patterns.masks().astype(float)
    peak = abs(masks).max()
    masks = np.sign(masks) * peak * (abs(masks) / peak) ** gamma
    if blur == "asymmetric":
        blur, masks = 7 * ASYMMETRIC_PSF, ndimage.convolve(masks, ASYMMETRIC_PSF[None])
    else:
        masks = ndimage.gaussian_filter(masks, (0, blur, blur))
    shown, scene, weights = apply_optics(patterns, blur, gamma), rng.random(patterns.shape), rng.normal(size=len(masks))
    assert_allclose(shown.masks(), masks, atol=2e-3 * peak)
    assert_allclose(shown.forward(scene), measure_masks(masks, scene), atol=2e-2 * peak)
    assert np.vdot(shown.adjoint(weights), scene) == pytest.approx(weights @ shown.forward(scene))
    assert_allclose(shown.adjoint(torch.tensor(weights)), shown.adjoint(weights), rtol=1e-5, atol=1e-8)


def test_reconstruct_corrects_small_defocus(load_test_image):
    scene, patterns = load_test_image(), sp.hadamard(32, 0.5)
    run = sp.Run(measure_masks(ndimage.gaussian_filter(patterns.masks(), (0, 0.7, 0.7)), scene, 0.1), patterns)
    assert compute_psnr(run.reconstruct().image, scene) < 28
    assert compute_psnr(run.replace(blur=0.7).reconstruct().image, scene) > 32


@pytest.mark.parametrize(
    ("patterns", "method"),
    [
        (sp.hadamard(80, 0.25, coding="pairs"), "fast"),
        (sp.block(80, 0.25), "tv"),
        (sp.fourier(80, 0.2, steps=3), "wiener"),
        (sp.haar(80, 0.25), "pinv"),
    ],
    ids=repr,
)
def test_reconstruct_large_blurred_patterns_matrix_free(patterns, method, load_test_image, monkeypatch):
    monkeypatch.setattr(sp.Patterns, "masks", None)
    scene = load_test_image(patterns.shape)
    run = sp.Run(sp.simulate(ndimage.gaussian_filter(scene, 1.2), patterns, 0.002), patterns)
    uncorrected, corrected = (
        compute_psnr(variant.reconstruct(method, check=False).image, scene) for variant in (run, run.replace(blur=1.2))
    )
    assert corrected > uncorrected + 1.5


def test_reconstruct_wide_blur_limits_noise(load_test_image):
    scene, patterns = load_test_image((64, 64)), sp.hadamard(64)
    run = sp.Run(sp.simulate(ndimage.gaussian_filter(scene, 2), patterns, 0.3), patterns, blur=2)
    assert compute_psnr(run.reconstruct(check=False).image, scene) > 25  # 22 without `blur`


@pytest.mark.parametrize("steps", [3, 4, (0, 180, 270, 90), (0, 90, 180)])
@pytest.mark.parametrize("gamma", [2.4, np.c_[np.arange(0, 256, 15), 3 + 40 * np.linspace(0, 1, 18) ** 2.4]])
def test_reconstruct_fourier_with_gamma_matches_ideal(steps, gamma, load_test_image):
    scene, patterns = load_test_image(), sp.fourier(32, 0.4, steps=steps)
    ideal = sp.reconstruct(measure_masks(patterns.masks(), scene, 0.02), patterns, "tv", check=False)
    run = sp.Run(measure_masks(patterns.masks() ** 2.4, scene, 0.02), patterns, gamma=gamma)
    assert compute_psnr(run.reconstruct("tv", check=False).image, scene) > compute_psnr(ideal, scene) - 1


@pytest.mark.parametrize("steps", [(0, 180, 270, 90), (0, 90, 180), 5])
def test_reconstruct_distorted_fourier_at_full_sampling(steps, rng):
    patterns, scene = sp.fourier((12, 10), steps=steps), rng.random((12, 10))
    distorted = DistortedFourierPatterns(patterns, lambda levels: levels**2.2)
    assert_allclose(sp.reconstruct(measure_masks(patterns.masks() ** 2.2, scene), distorted, noise=0), scene, atol=1e-3)


def test_reconstruct_large_gamma_patterns_matrix_free(load_test_image):
    scene, patterns = load_test_image((256, 256)), sp.fourier(256, 0.1, steps=3)
    run = sp.Run(sp.simulate(scene, patterns, gamma=2.2), patterns)
    uncorrected, corrected = (
        compute_psnr(variant.reconstruct("wiener", 0).image, scene) for variant in (run, run.replace(gamma=2.2))
    )
    assert corrected > uncorrected + 9


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"blur": -1}, "at least 0"),
        ({"blur": 50}, "image's pixels"),
        ({"blur": np.ones(5)}, "2-D PSF"),
        ({"blur": np.zeros((3, 3))}, "positive sum"),
        ({"gamma": 22}, "from 0.2 to 5"),
        ({"gamma": [[0, 0], [100, 9], [200, 3], [255, 10]]}, "must be monotonic"),
        ({"gamma": [[50, 1], [100, 2], [200, 3]]}, "from 0 to full"),
    ],
)
def test_apply_optics_rejects_invalid_parameter(keywords, message):
    with pytest.raises(sp.InputError, match=message):
        sp.Run(np.ones(16), sp.hadamard(4), **keywords).reconstruct()
