"""Noise estimation must find the noise that is present, without smoothing away the scene."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.inference.hyperparameters import HyperparameterEstimator
from singlepixel.inference.modes import get_modes
from tests.solvers.helpers import (
    assert_close,
)

ROW, COLUMN = np.indices((64, 64)) - 31.5
RADIUS = np.hypot(ROW, COLUMN)
BEAD_CENTERS = np.random.default_rng(3).uniform(-28, 28, (25, 2))
SCENES = {
    "star": (np.sin(16 * np.arctan2(ROW - 2, COLUMN + 3)) > 0) * (RADIUS < 30) * 1.0,
    "beads": np.any([np.hypot(ROW - y, COLUMN - x) < 1.6 for y, x in BEAD_CENTERS], axis=0) * 1.0,
    "knife edge": (ROW + 0.4 * COLUMN > 3) * 1.0,
    "slit": (abs(COLUMN - 5) < 2) * 1.0,
    "bars": ((ROW + 0.5 * COLUMN) // 4 % 2) * 1.0,
    "beam": np.exp(-(RADIUS**2) / 60),
}
HADAMARD_10_PERCENT = sp.hadamard(64, 0.1)
SMALL_PATTERN_SETS = [
    sp.hadamard(16),
    sp.hadamard(32, 0.3),
    sp.haar(16, coding="pairs"),
    sp.block(16, 0.5),
    sp.bernoulli(12, 0.5),
]


def estimate_scene(readings, patterns):
    return HyperparameterEstimator(get_modes(patterns), estimate_noise=True, estimate_offset=True)(readings[None], None)


def compute_psnr_loss(scenes, patterns, method, noise):
    """Return the PSNR in dB that estimating the noise loses, relative to specifying it."""
    readings, solve = sp.simulate(scenes, patterns, noise), sp.Reconstructor(patterns, method)
    with_known_noise, estimated = (
        np.minimum(compute_psnr(solve(readings, known_noise), scenes), 40) for known_noise in (noise, None)
    )
    return with_known_noise - estimated


@pytest.mark.parametrize("method", ["tv", "wiener", "best"])
@pytest.mark.parametrize(
    ("patterns", "noise"),
    [
        (HADAMARD_10_PERCENT, 0.1),
        (HADAMARD_10_PERCENT, 2),
        (sp.hadamard(64, 0.2, coding="pairs"), 1),
        (sp.bernoulli(64, 0.1), 0.1),
    ],
    ids=repr,
)
def test_estimator_loses_little_psnr_on_test_charts(patterns, noise, method):
    losses = dict(zip(SCENES, compute_psnr_loss(np.stack(list(SCENES.values())), patterns, method, noise), strict=True))
    assert max(losses.values()) < 1.5, losses


def test_estimator_flags_siemens_star_as_ambiguous(load_test_image):
    star, baseline = (
        estimate_scene(sp.simulate(scene, HADAMARD_10_PERCENT, 0.1), HADAMARD_10_PERCENT)
        for scene in (SCENES["star"], load_test_image((64, 64)))
    )
    assert star.noise < 0.2 < 10 < star.noise_upper_bound
    assert star.is_noise_ambiguous
    assert not baseline.is_noise_ambiguous


@pytest.mark.parametrize("method", ["best", "tv"])
@pytest.mark.parametrize("name", ["speckle", "blocks", "haar"])
def test_estimator_preserves_fully_sampled_fine_texture(name, method, rng):
    speckle = abs(np.fft.fft2(np.exp(2j * np.pi * rng.random((64, 64))))) ** 2
    scene = speckle / speckle.max() if name == "speckle" else (ROW + COLUMN) % 2
    patterns = {"speckle": sp.hadamard(64), "blocks": sp.block(64, 1), "haar": sp.haar(64)}[name]
    readings = sp.simulate(scene, patterns, 0.01)
    baseline, estimated = (compute_psnr(sp.Reconstructor(patterns, m)(readings), scene) for m in ("pinv", method))
    assert estimated > baseline - 2


@pytest.mark.parametrize(
    ("patterns", "noise"),
    [(sp.hadamard(64), 3), (sp.hadamard(64, 0.3), 6), (sp.block(64, 0.25), 0.5), (sp.haar(64, 0.25), 0.3)],
    ids=repr,
)
def test_estimator_loses_little_psnr_on_noisy_photos(patterns, noise, load_test_image):
    scenes = np.stack([load_test_image((64, 64), name) for name in ("camera", "astronaut", "chelsea")])
    assert compute_psnr_loss(scenes, patterns, "tv", noise).mean() < 0.6


@pytest.mark.parametrize("background", [0, 0.3])
def test_estimator_finds_noise_in_sparse_scene(background):
    patterns = sp.hadamard(64)
    readings = sp.simulate(background + SCENES["beads"], patterns, 1)
    assert estimate_scene(readings, patterns).noise == pytest.approx(1, rel=0.15)


@pytest.mark.parametrize("patterns", [sp.hadamard(64, 0.2, coding="pairs"), sp.fourier(64, 0.2)], ids=repr)
def test_estimator_ignores_drift_that_cancels_in_differences(patterns, load_test_image):
    readings = sp.simulate(load_test_image((64, 64)), patterns, 0.3) * np.linspace(1, 1.02, len(patterns))
    assert estimate_scene(readings, patterns).noise == pytest.approx(0.3, rel=0.15)


@pytest.mark.parametrize(
    ("patterns", "gain"),  # in dB, relative to specifying the mean noise level
    [
        (sp.block(64, 0.25), 1),
        (sp.block(64, 0.25, coding="pairs"), 1),
        (sp.haar(64, 0.25), 1),
        (sp.haar(64, 0.25, coding="signed"), 1),
    ],
    ids=repr,
)
@pytest.mark.parametrize("background", [0, 0.02])
def test_estimator_weights_each_reading_under_shot_noise(patterns, gain, background, rng):
    scene = np.maximum(SCENES["knife edge"] * (RADIUS < 20), background)
    both, difference = patterns.light(scene[None])[0], patterns.forward(scene)
    counts = (rng.poisson(5 * (both + difference).clip(0)) - rng.poisson(5 * (both - difference).clip(0))) / 10
    estimate, solve = estimate_scene(counts, patterns), sp.Reconstructor(patterns)
    assert np.sum(estimate.relative_variances * estimate.noise**2) == pytest.approx(both.sum() / 10, rel=0.3)
    white_noise_image = solve(counts, np.sqrt(both.mean() / 10))
    assert compute_psnr(solve(counts), scene) > compute_psnr(white_noise_image, scene) + gain


@pytest.mark.parametrize(
    "options", [{"noise": 0.2}, {"noise": 0.002, "bits": 16}, {"noise": 0.2, "bits": 16}, {"noise": 0.002, "bits": 8}]
)
@pytest.mark.parametrize("coding", ["binary", "pairs"])
def test_estimator_finds_no_shot_noise_in_gaussian_readings(coding, options, load_test_image):
    patterns = sp.block(64, 0.25, coding=coding)
    assert (
        estimate_scene(sp.simulate(load_test_image((64, 64)), patterns, **options), patterns).relative_variances is None
    )


@pytest.mark.parametrize("patterns", [sp.haar(64, 0.25), sp.block(64, 0.25), sp.block(64, 1)], ids=repr)
def test_estimator_finds_no_shot_noise_in_8_bit_scene(patterns, load_test_image):
    for name in ("camera", "astronaut", "coins"):
        assert estimate_scene(patterns.forward(load_test_image((64, 64), name)), patterns).relative_variances is None


@given(
    st.sampled_from(SMALL_PATTERN_SETS),
    st.sampled_from([{"noise": 0.01}, {"noise": 1}, {"photons": 20}]),
    st.integers(0, 99),
)
def test_estimator_agrees_for_tensors_and_scaled_readings(patterns, options, seed):
    scene = np.random.default_rng(seed).random(patterns.shape).cumsum(axis=1) / 8
    readings = sp.simulate(scene, patterns, seed=seed, **options)
    baseline, scaled = estimate_scene(readings, patterns), estimate_scene(torch.tensor(-4 * readings), patterns)
    assert_close(
        [scaled.noise.item(), scaled.noise_upper_bound.item()],
        [4 * baseline.noise.item(), 4 * baseline.noise_upper_bound.item()],
    )
    assert_close(
        scaled.compute_noise_profile(get_modes(patterns)),
        baseline.compute_noise_profile(get_modes(patterns)),
        rtol=1e-4,
    )


def test_estimate_quantization_noise_tolerates_readings_between_levels(load_test_image, rng):
    patterns = sp.hadamard(32, coding="signed")
    readings = np.round(sp.simulate(load_test_image(), patterns, 3) / 15)
    perturbed = readings + (rng.random(1024) < 0.03) * rng.random(1024)
    assert (
        estimate_scene(perturbed, patterns).noise_upper_bound
        > 0.7 * estimate_scene(readings, patterns).noise_upper_bound
        > 0.1
    )
