"""The folds and the statistics with which cross-validation compares a regularized solver with the network."""

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.inference.folds import compute_log_losses, create_folds
from singlepixel.inference.prior import compute_prior_spectrum
from singlepixel.patterns import Patterns
from singlepixel.patterns.dct import apply_dct

_MIN_Z_SCORE = 3.0
_MIN_FOLD_SIZE, _MAX_FOLD_FRACTION = 4, 0.2
"""A small tile has so few masks that a fold would leave a far harder problem."""
_HELD_OUT_FRACTION, _MIN_HELD_OUT_COUNT = 0.4, 48
"""Of the patterns, over all folds."""
_PROBE_COUNT = 16
_VARIANCE_FLOOR = 1e-16
"""The rounding error of the float32 solvers, for readings of magnitude 1."""


def _estimate_reading_variances(patterns: Patterns, spectrum: NDArray) -> NDArray:
    """Return the (len,) variance of the readings of random zero-mean scenes with the (H, W) DCT power `spectrum`."""
    rng, variances = np.random.default_rng(0), np.zeros(len(patterns))
    for _ in range(_PROBE_COUNT):
        coefficients = spectrum**0.5 * rng.normal(size=(1, *patterns.shape))
        coefficients[0, 0, 0] = 0
        variances += patterns.measure(apply_dct(coefficients, inverse=True))[0] ** 2
    return variances / _PROBE_COUNT


def create_selection_folds(patterns: Patterns) -> list[NDArray]:
    """Return (len,) masks of the readings to hold out, among the patterns of least variance under the image prior.

    These resemble the unmeasured patterns. Holding out a coarse pattern would test a different problem, in which
    a regularized solver can beat the network although its image from all readings is worse.
    """
    group_size, period = patterns.frames_per_pattern, len(patterns if patterns.tiles is None else patterns.tiles)
    variances = _estimate_reading_variances(patterns, compute_prior_spectrum(patterns.shape))
    variances = variances.reshape(-1, period // group_size, group_size).mean(axis=(0, 2))
    fraction = min(1.0, max(_HELD_OUT_FRACTION, _MIN_HELD_OUT_COUNT * group_size / len(patterns)))
    is_fine = variances <= np.quantile(variances, fraction)
    folds = (fold & np.resize(is_fine.repeat(group_size), len(patterns)) for fold in create_folds(patterns))
    return [fold for fold in folds if _MIN_FOLD_SIZE <= fold.sum() <= _MAX_FOLD_FRACTION * len(fold)]


def compute_white_noise_gains(patterns: Patterns, folds: list[NDArray]) -> NDArray:
    """Return the RMS of each fold's readings for scenes of white noise with unit variance."""
    variances = _estimate_reading_variances(patterns, np.ones(patterns.shape))
    return np.sqrt([variances[fold].mean() + _VARIANCE_FLOOR for fold in folds])


class MethodComparison:
    """The held-out errors of one alternative against those of the network, for each of `row_count` images.

    Errors are medians over the folds, since a fold can remove just the readings that exact recovery needs.
    `noise_gains` are those of `compute_white_noise_gains`.
    """

    def __init__(self, row_count: int, noise_gains: NDArray, min_error_ratio: float) -> None:
        self._noise_gains, self._min_error_ratio = noise_gains, min_error_ratio
        self._residuals: list[NDArray] = []
        self._network_errors: list[NDArray] = []
        self._ratios: list[NDArray] = []
        self.is_competing = np.ones(row_count, bool)
        """False where the alternative is too far behind, so that it may skip the remaining folds."""

    def add_fold(self, network_residuals: NDArray, residuals: NDArray) -> None:
        """Record the (batch, patterns, frames per pattern) prediction errors of both methods on the next fold."""
        pair = np.stack([network_residuals, residuals])
        network_error, error = np.sqrt(np.mean(pair**2, axis=(2, 3)) + _VARIANCE_FLOOR)
        self._network_errors.append(network_error / self._noise_gains[len(self._residuals)])
        self._residuals.append(pair)
        self._ratios.append(network_error / error)
        lost_fold_count = np.sum(np.stack(self._ratios) < self._min_error_ratio, axis=0)
        is_plausible = self._compute_z_scores(np.log(self._min_error_ratio)) > -_MIN_Z_SCORE / 2
        self.is_competing &= is_plausible & (2 * lost_fold_count <= len(self._noise_gains))

    def _compute_z_scores(self, minimum: float) -> NDArray:
        """Return by how many standard errors the alternative's mean gain in the robust loss exceeds `minimum`."""
        network_losses, losses = (
            np.stack([compute_log_losses(row, _VARIANCE_FLOOR).mean(axis=1) for row in rows])
            for rows in np.concat(self._residuals, axis=2)
        )
        gains = network_losses - losses
        return (gains.mean(axis=1) - minimum) * gains.shape[1] ** 0.5 / (gains.std(axis=1) + 1e-12)

    @property
    def network_pixel_error(self) -> NDArray:
        """The RMS of the white noise in each image that would cause the network's held-out error."""
        return np.median(self._network_errors, axis=0)

    def compute_scores(self) -> NDArray:
        """Return the network's RMS error over the alternative's, or 0 where the alternative does not win."""
        ratios, is_significant = np.median(self._ratios, axis=0), self._compute_z_scores(0) > _MIN_Z_SCORE
        return np.where(self.is_competing & is_significant & (ratios > self._min_error_ratio), ratios, 0)
