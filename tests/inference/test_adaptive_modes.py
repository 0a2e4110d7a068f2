"""The modes of adaptive masks, against dense linear algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import singlepixel as sp
from singlepixel.inference.modes import get_modes
from singlepixel.patterns.adaptive import AdaptivePatterns

MASKS = sp.bernoulli((6, 8), count=20).masks()


def test_blend_steps_interpolates_between_prior_and_minimum_norm_step():
    modes, readings = get_modes(AdaptivePatterns(MASKS)), np.tile(np.arange(20.0), (3, 1))
    residual, ratio = modes.decode_readings(readings), np.zeros((3, 1))
    minimum_norm_step = np.linalg.lstsq(MASKS.reshape(20, -1), readings[0])[0].reshape(6, 8)
    prior_step = modes.filter_residual(residual, ratio)[0]
    expected = [prior_step, 0.75 * prior_step + 0.25 * minimum_norm_step, minimum_norm_step]
    assert_allclose(modes.blend_steps(residual, ratio, np.array([[0], [0.25], [1]])), expected, atol=1e-6)


def test_reconstructor_measures_noise_from_four_repeats_of_adaptive_mask():
    patterns = AdaptivePatterns(MASKS[[0, 0, 0, 0, *range(20)]])
    readings = patterns.forward(np.random.default_rng(0).random((6, 8)))
    assert sp.Reconstructor(patterns, "wiener").solve(readings).noise == pytest.approx(0, abs=1e-6)
