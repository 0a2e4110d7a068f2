"""Held-out readings, which test a reconstruction and its error map without the ground truth."""

from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.inference.folds import create_folds
from singlepixel.inference.modes import get_modes
from singlepixel.patterns import Patterns
from singlepixel.solvers.base import NoiseAwareSolver, Solver
from singlepixel.solvers.direct import DirectNetworkSolver
from singlepixel.solvers.uncertainty.posterior_variance import sample_null_space
from singlepixel.solvers.unrolled import UnrolledSolver

_HOLDOUT_FRACTION = 0.1
_MIN_HOLDOUT_COUNT = 6
_MIN_Z_SCORE = 2.0
_TINY = 1e-300
_MAX_VARIANCE_RATIO = 2.0
"""A calibrated map may miss the held-out variance by this factor, since errors differ from the prior in spectrum."""


class Holdout:
    """A split of `patterns` into training and test readings by the (len,) mask `is_held_out`."""

    def __init__(self, patterns: Patterns, is_held_out: NDArray) -> None:
        self.patterns, self.is_held_out = patterns, is_held_out
        self.training_patterns = patterns.chosen(~is_held_out)
        self._regressors = np.stack([np.ones(len(patterns)), patterns.sums], axis=1)[is_held_out]

    def select_test_readings(self, readings: NDArray) -> NDArray:
        """Return the (rows, count) held-out part of (..., len) `readings`, without a uniform scene and an offset."""
        rows = readings[..., self.is_held_out].reshape(-1, len(self._regressors))
        return rows - (self._regressors @ np.linalg.lstsq(self._regressors, rows.T, rcond=1e-9)[0]).T

    def compute_residuals(self, readings: NDArray, images: NDArray) -> NDArray:
        """Return the (rows, count) held-out `readings` minus their prediction from `images`."""
        return self.select_test_readings(readings - self.patterns.forward(images))

    @cached_property
    def _error_gain(self) -> float:
        """The mean squared residual for a pixel error of unit variance, with the Gaussian posterior's correlations."""
        errors = sample_null_space(get_modes(self.training_patterns))
        return float(np.mean(self.select_test_readings(self.patterns.measure(errors)) ** 2) / np.mean(errors**2))

    def estimate_inflation(self, residuals: NDArray, error: NDArray, noise: NDArray) -> NDArray:
        """Return the (rows,) factor by which the (rows, H, W) `error` map understates `residuals`; 1 if consistent.

        It is a lower confidence bound, because the full reconstruction fits the very readings that were mispredicted.
        `error` and the (rows,) reading `noise` belong to the reconstruction from the training readings.
        """
        squares = residuals**2 + _TINY
        pixel_variance = np.mean(error**2, axis=(1, 2))
        expected = _MAX_VARIANCE_RATIO * (self._error_gain * pixel_variance + noise**2)
        log_standard_error = np.linalg.norm(squares / squares.sum(axis=1, keepdims=True), axis=1)
        lower_bound = squares.mean(axis=1) * np.exp(-_MIN_Z_SCORE * log_standard_error)
        return np.sqrt(np.divide(lower_bound, expected, out=np.ones(len(squares)), where=expected > 0).clip(1))


def copy_for_holdout(solver: Solver | NoiseAwareSolver) -> Solver | NoiseAwareSolver:
    """Return the prepared `solver` as a method for a subset of its patterns, with the same model weights."""
    if isinstance(solver, UnrolledSolver | DirectNetworkSolver):
        solver = replace(solver, model=solver.network.path)
    if isinstance(solver, UnrolledSolver):
        solver.checks_patterns = False
    return solver


def estimate_error_ratio(residuals: NDArray, reference_residuals: NDArray) -> NDArray:
    """Return each row's RMS of `residuals` over that of `reference_residuals`; 1 unless it is significantly less."""
    gains = reference_residuals**2 - residuals**2
    is_smaller = gains.mean(axis=1) > _MIN_Z_SCORE * gains.std(axis=1) / gains.shape[1] ** 0.5
    norms, reference_norms = (np.linalg.norm(rows, axis=1) for rows in (residuals, reference_residuals))
    return np.divide(norms, reference_norms, out=np.ones(len(gains)), where=is_smaller)


def _has_full_coverage(patterns: Patterns, is_kept: NDArray) -> bool:
    """Return whether the patterns selected by the mask `is_kept` illuminate every pixel that the full set does."""
    weights = np.random.default_rng(0).uniform(1, 2, len(patterns))  # random, so that signed masks do not cancel
    full, kept = np.abs(patterns.adjoint(np.stack([weights, weights * is_kept])))
    return bool(np.all(kept > 1e-12 * full.max(), where=full > 1e-12 * full.max()))


@lru_cache(maxsize=2)
def select_holdout(patterns: Patterns) -> Holdout | None:
    """Return the split of `patterns`, or None if there are too few to hold any out.

    The last tenth is preferred, because it is most similar to the unmeasured patterns. If that leaves pixels uncovered,
    as in a raster scan, one cross-validation fold is held out. The frames of one pattern are never separated.
    """
    count = len(patterns) // patterns.frames_per_pattern
    if (holdout_count := round(_HOLDOUT_FRACTION * count)) < _MIN_HOLDOUT_COUNT:
        return None
    is_last = np.repeat(np.arange(count) >= count - holdout_count, patterns.frames_per_pattern)
    masks = [is_last] if _has_full_coverage(patterns, ~is_last) else create_folds(patterns)
    return Holdout(patterns, masks[0]) if masks else None
