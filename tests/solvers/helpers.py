"""Dense references and assertions for the solver tests."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import singlepixel as sp
from singlepixel.inference.prior import apply_prior_covariance
from tests.pattern_cases import UNDERSAMPLED_PATTERNS

assert_close = partial(assert_allclose, rtol=1e-5, atol=1e-8, equal_nan=False)
"""`assert_allclose` with the defaults of `np.allclose`, which suit float32 solvers."""

parametrize_undersampled = pytest.mark.parametrize(
    "patterns", UNDERSAMPLED_PATTERNS.values(), ids=UNDERSAMPLED_PATTERNS
)


def build_measurement_matrix(patterns):
    return patterns.masks().reshape(len(patterns), -1).astype(float)


def compute_total_rms(values):
    return np.sqrt(np.mean(np.abs(values) ** 2))


def create_random_blocks(shape, side, rate):
    return sp.block(shape, masks=np.random.default_rng(side).random((round(rate * side**2), side, side)) < 0.5)


def compute_dense_posterior(patterns, ratio):
    """Return the Wiener gain matrix and the posterior covariance, computed with dense matrices."""
    masks = build_measurement_matrix(patterns)
    prior = apply_prior_covariance(np.eye(patterns.pixels).reshape(-1, *patterns.shape)).reshape(patterns.pixels, -1)
    gain = np.linalg.solve(masks @ prior @ masks.T + ratio * np.eye(len(masks)), masks @ prior).T
    return gain, prior - gain @ masks @ prior
