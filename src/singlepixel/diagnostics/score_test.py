"""Robust score (Lagrange multiplier) tests, which screen candidate terms without fitting them."""

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.likelihood import estimate_robust_scale
from singlepixel.diagnostics.regression import DisturbanceFit

SCORE_THRESHOLD = 6.0
"""In nats. Score tests are approximate, so their threshold is a little below a term's penalty."""
_MAX_EFFECTIVE_LENGTH = 2**11
"""A scene's misfit to the prior scores more in a longer run, whose scores are therefore scaled to this length."""
_MIN_REDUNDANCY_FRACTION = 0.2
"""The `redundancy_fraction` from which the redundancy blocks depend on every sample."""
NORMAL_MAD = 0.6745
"""The median absolute deviation of a standard normal variable."""
_MIN_SCORE_STD = 0.1
"""A floor on the robust standard deviation of the z-scores, most of which are 0 for exact readings."""
_HUBER_THRESHOLD = 3.0
"""The z-score beyond which a sample has no further influence on a score test."""


class BlockScores:
    """The robust per-sample score of some residual blocks, from the `gradient` and `precision` of their NLL.

    Each sample counts as `weight` independent samples.
    """

    def __init__(self, gradient: NDArray, precision: NDArray, weight: float = 1.0) -> None:
        self.precision, self._sqrt_precision = precision, np.sqrt(precision)
        scores = gradient / (self._sqrt_precision + 1e-300)
        self.z_scores: NDArray = scores / max(np.median(np.abs(scores[precision > 0])) / NORMAL_MAD, _MIN_SCORE_STD)
        """The standardized difference between each sample and its prediction from the others."""
        clipped = self.z_scores.clip(-_HUBER_THRESHOLD, _HUBER_THRESHOLD) * self._sqrt_precision * weight**0.5
        self.gradient: NDArray = clipped - precision * (clipped.sum() / precision.sum())
        """The Huber-clipped gradient, with the component that an offset would absorb projected out."""

    def estimate_gain(self, basis: NDArray, sign: int) -> float:
        """Return half of Rao's score statistic for `basis`; see `ScoreStatistics.estimate_gain`."""
        # Limit the leverage too, or a few coarse readings would dominate the test.
        leverage, precision = np.abs(basis) * self._sqrt_precision, self.precision
        limits = _HUBER_THRESHOLD * np.quantile(leverage, 0.7, axis=1, keepdims=True)
        basis = basis * limits / np.maximum(leverage, limits + 1e-300)
        basis = basis - (basis @ precision)[:, None] / precision.sum()
        score = basis @ self.gradient
        return float(score @ np.linalg.lstsq((basis * precision) @ basis.T, score)[0]) / 2 * (sign * score[0] >= 0)


class ScoreStatistics:
    """The score tests on the residuals of `fit`. A fault-free run passes them all, and needs no trial fit."""

    def __init__(self, fit: DisturbanceFit) -> None:
        self.fit, likelihood, self.length = fit, fit.likelihood, len(fit.series)
        self.index_map, self.scale = likelihood.index_map, estimate_robust_scale(fit.corrected_series)
        blocks = zip(likelihood.blocks, fit.residuals, fit.distributions, strict=True)
        modes, *redundancy = (block.compute_derivatives(self.index_map, r, fitted) for block, r, fitted in blocks)
        self.blocks = [BlockScores(*modes)]
        """The redundancy's scores and the modes', the more informative first. Each can miss what the other detects."""
        if redundancy:
            fraction, (gradient, precision) = likelihood.redundancy_fraction, np.sum(redundancy, axis=0)
            self.blocks.insert(int(fraction < _MIN_REDUNDANCY_FRACTION), BlockScores(gradient, precision, fraction))
        self.z_scores = self.blocks[0].z_scores
        self.weight = min(1.0, _MAX_EFFECTIVE_LENGTH / self.length)
        """A factor on every score."""

    def estimate_gain(self, basis: NDArray, sign: int = 0) -> float:
        """Return the log likelihood that regressing on the (k, n) `basis` would gain, less the k / 2 of chance.

        A nonzero `sign` makes the test one-sided in the first coefficient.
        """
        return max(block.estimate_gain(basis, sign) for block in self.blocks) * self.weight - len(basis) / 2
