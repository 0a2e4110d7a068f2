"""Photon counts must give the Poisson noise level, and a total flux that every reading contributes to."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import singlepixel as sp
from singlepixel.inference.hyperparameters import HyperparameterEstimator
from singlepixel.inference.modes import get_modes

PATTERN_SETS = [
    sp.hadamard(32, 0.5),
    sp.hadamard(32, 0.5, coding="pairs"),
    sp.fourier(32, 0.5),
    sp.bernoulli(32, 0.4),
    sp.cyclic(32),
]


def simulate_counts(scene, patterns, mean_count, rng):
    """Return 12 rows of Poisson counts, and the counts per unit of the scene."""
    flux = patterns.forward(scene).clip(0)
    gain = mean_count / flux.mean()
    return rng.poisson(gain * flux, (12, len(flux))).astype(float), gain


@pytest.mark.parametrize("mean_count", [0.3, 10])
@pytest.mark.parametrize("patterns", PATTERN_SETS, ids=repr)
def test_estimator_finds_poisson_noise(patterns, mean_count, load_test_image, rng):
    counts, _ = simulate_counts(load_test_image((32, 32)), patterns, mean_count, rng)
    estimate = HyperparameterEstimator(get_modes(patterns), True, True)(counts / 7, None)
    assert_allclose(7 * estimate.noise, mean_count**0.5, rtol=0.2)


def test_estimator_finds_noise_of_signed_low_counts(rng):
    counts = rng.poisson(0.15, (2, 12, 512)).astype(float)
    estimator = HyperparameterEstimator(get_modes(sp.hadamard(32, 0.5, coding="signed")), True, True)
    assert_allclose(estimator(counts[0] - counts[1], None).noise_upper_bound, 0.3**0.5, rtol=0.5)


@pytest.mark.parametrize(("method", "offset"), [("tv", 0), ("tv", "auto"), ("fast", "auto")])
@pytest.mark.parametrize("patterns", PATTERN_SETS, ids=repr)
def test_reconstructor_takes_total_flux_from_all_counts(patterns, method, offset, load_test_image, rng):
    scene = load_test_image((32, 32))
    counts, gain = simulate_counts(scene, patterns, 30, rng)
    means = sp.Reconstructor(patterns, method, offset=offset)(counts).mean(axis=(1, 2)) / gain
    assert np.sqrt(np.mean((means / scene.mean() - 1) ** 2)) < 0.025  # the all-on reading alone has 13%


@pytest.mark.parametrize("offset", [0, "auto"])
def test_reconstructor_cancels_offset_of_pairs_in_total_flux(offset, load_test_image):
    patterns, scene = sp.hadamard(32, 0.5, coding="pairs"), load_test_image((32, 32))
    image = sp.Reconstructor(patterns, "wiener", offset=offset)(sp.simulate(scene, patterns, noise=0.5, offset=30))
    assert_allclose(image.mean(), scene.mean(), rtol=0.01)


@pytest.mark.parametrize("patterns", [sp.hadamard(64, 0.1), sp.hadamard(64, 0.13), sp.bernoulli(64, 0.05)], ids=repr)
def test_estimator_finds_no_counts_in_exact_integer_readings(patterns, load_test_image, rng):
    row, column = np.indices((64, 64)) - 31.5
    star = (np.sin(16 * np.arctan2(row - 2, column + 3)) > 0) * (np.hypot(row, column) < 30)
    scenes = np.stack([star, rng.random((64, 64)) < 0.01, np.round(255 * load_test_image((64, 64)))])
    estimate = HyperparameterEstimator(get_modes(patterns), True, True)(patterns.forward(scenes), None)
    assert_array_equal(estimate.is_noise_inferred, True)


def test_estimator_finds_no_counts_in_binary_scenes_under_blocks():
    patterns, (row, column) = sp.block(64, 0.25), np.indices((64, 64))
    scenes = np.stack([abs(column - 36.5) < 2, (row // 3 + column // 3) % 2])
    estimate = HyperparameterEstimator(get_modes(patterns), True, True)(patterns.forward(scenes), None)
    assert estimate.relative_variances is None


@pytest.mark.parametrize("patterns", [sp.block(64, 0.25), sp.block(64, 1), sp.haar(64, 0.25)], ids=repr)
def test_estimator_tells_exact_binary_beads_from_their_counts(patterns, rng):
    readings = patterns.forward(rng.random((3, 64, 64)) < np.array([0.01, 0.03, 0.1])[:, None, None])
    estimator = HyperparameterEstimator(get_modes(patterns), True, True)
    assert estimator(readings, None).relative_variances is None
    counts = rng.poisson(readings).astype(float)
    assert not estimator.noise_bounds.check_nonnegativity(estimator.modes.decode_readings(counts), counts)[1].any()


def test_estimator_finds_no_counts_in_inverted_binary_scene():
    scenes = np.tri(32)[None] * (np.arange(32) % 8 < 2)
    for patterns in (sp.block(32, 0.25), sp.haar(32, 0.25)):
        estimate = HyperparameterEstimator(get_modes(patterns), True, True)(-patterns.forward(scenes), None)
        assert estimate.relative_variances is None


def test_estimator_finds_no_counts_in_8_bit_raster_scan(load_test_image, rng):
    patterns, scene = sp.raster(64), np.round(255 * load_test_image((64, 64), name="astronaut"))
    readings = np.stack([patterns.forward(scene), rng.poisson(patterns.forward(scene))])
    estimate = HyperparameterEstimator(get_modes(patterns), True, True)(readings, None)
    assert_array_equal(estimate.is_noise_inferred[:, 0], [True, False])


@pytest.mark.parametrize(("patterns", "mean_count"), [(sp.block(32, 0.25), 2), (sp.haar(32, 0.25), 0.5)], ids=repr)
def test_reconstructor_tv_denoises_low_counts_of_object_on_black(patterns, mean_count, rng):
    scene = 1.0 * (np.hypot(*(np.indices((32, 32)) - 13.5)) < 6)
    counts, gain = simulate_counts(scene, patterns, mean_count, rng)
    default, informed = (sp.Reconstructor(patterns, "tv", noise)(counts) / gain for noise in ("auto", mean_count**0.5))
    assert np.std(default - scene) < 1.2 * np.std(informed - scene)
