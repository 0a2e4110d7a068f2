"""Modes and their Gaussian solvers, against dense references."""

import weakref

import numpy as np
import pytest

import singlepixel as sp
from singlepixel.inference.hyperparameters import HyperparameterEstimator
from singlepixel.inference.modes import OrthonormalModes, cache, get_modes
from singlepixel.inference.modes.correlated import get_correlated_modes
from singlepixel.inference.prior import apply_prior_covariance
from tests.pattern_cases import UNDERSAMPLED_PATTERNS
from tests.solvers.helpers import assert_close, compute_dense_posterior, compute_total_rms, create_random_blocks


@pytest.mark.parametrize(
    "name", ["hadamard-pairs", "hadamard-odd-binary", "learned-binary", "learned-odd", "fourier-4"]
)
def test_get_correlated_modes_diagonalizes_prior(name):
    modes = get_correlated_modes(get_modes(UNDERSAMPLED_PATTERNS[name]))
    whitening = np.diag(modes.signal_variance.value**-0.5)
    assert_close(
        modes.analyze_images(apply_prior_covariance(modes.apply_adjoint(whitening))) @ whitening,
        np.eye(modes.rank),
        atol=1e-6,
    )


@pytest.mark.parametrize("name", UNDERSAMPLED_PATTERNS)
def test_encode_coefficients_inverts_decode_readings(name, rng):
    patterns = UNDERSAMPLED_PATTERNS[name]
    modes, scenes = get_modes(patterns), rng.random((2, *patterns.shape))
    assert_close(modes.encode_coefficients(modes.analyze_images(scenes)), patterns.forward(scenes), atol=1e-3)


@pytest.mark.parametrize("coding", ["binary", "pairs", "signed"])
def test_encode_coefficients_with_repeats_and_without_all_on_pattern(coding, rng):
    patterns = sp.hadamard(8, coding=coding).select_with_coding(np.array([5, 3, 5, 9]), coding)
    modes, scenes = OrthonormalModes(patterns, patterns.basis()), rng.random((2, 8, 8))
    assert_close(modes.encode_coefficients(modes.analyze_images(scenes)), patterns.forward(scenes), atol=1e-9)


@pytest.mark.parametrize("ratio", [0, 1])
def test_solve_projected_cg_matches_dense_wiener_filter(ratio, load_test_image):
    patterns, scene = create_random_blocks((17, 20), 6, 0.25), load_test_image((17, 20))[None] - 0.5
    modes, readings = get_modes(patterns), patterns.forward(scene)
    exact = (compute_dense_posterior(patterns, ratio + 1e-9)[0] @ readings[0]).reshape(scene.shape)
    per_tile = modes.synthesize_images(modes.compute_gain(np.array([[ratio]], float)) * modes.decode_readings(readings))
    seamless = modes.filter_residual(modes.decode_readings(readings), np.array([[ratio]], float))
    assert compute_total_rms(seamless - exact) < 0.1 * compute_total_rms(per_tile - exact)


def test_get_modes_caches_every_set_of_schedule():
    schedule = sp.rotating(32, 0.1)
    first = [HyperparameterEstimator(get_modes(patterns)) for patterns in schedule]
    second = [HyperparameterEstimator(get_modes(patterns)) for patterns in schedule]
    assert [estimator.noise_bounds for estimator in first] == [estimator.noise_bounds for estimator in second]


def test_get_modes_frees_evicted_modes_without_garbage_collection(monkeypatch):
    monkeypatch.setattr(cache, "_MAX_VALUE_COUNT", 0)
    references = []
    for seed in range(3):
        estimator = HyperparameterEstimator(get_modes(sp.bernoulli(8, 0.5, seed=seed)))
        references += [weakref.ref(estimator.modes), weakref.ref(estimator.noise_bounds)]
    assert [reference() is None for reference in references] == [True] * 2 + [False] * 4
