"""Maximum-likelihood fit of the scale and the degrees of freedom (dof) of Student's t distribution.

The heavy tails keep gratings from being diagnosed as faults. A scene with a few very large coefficients would inflate a
Gaussian's variance, and any term that shrank them would be selected. Here they lower the dof instead, and each then
contributes only its logarithm to the cost.
"""

import math
from dataclasses import dataclass

import numpy as np

from singlepixel.arrays import NDArray

_DOF_GRID = np.array([0.3, 0.7, 1.5, 3, 6, 12, 50])
"""The candidate dof, from those of a knife edge to those of Gaussian noise."""
_LOG_NORMS = np.array([math.lgamma(n / 2) - math.lgamma((n + 1) / 2) + math.log(n * math.pi) / 2 for n in _DOF_GRID])
"""The negative log density at 0, for each dof."""
_MEAN_LOG_SQUARES = np.array([3.9, 0.6, -0.5, -0.9, -1.1, -1.2, -1.25])
"""Approximately E[log t^2] for each dof. From this start, Newton's method finds the scale in two steps."""


@dataclass(frozen=True)
class StudentTFit:
    """The distribution fitted to each row of (runs, n) residuals."""

    nll: NDArray
    """The (runs,) negative log likelihood."""
    variances: NDArray
    """The (runs, n) squared scales."""
    dof: NDArray
    """The (runs, 1) degrees of freedom."""
    profile_index: NDArray
    """The (runs,) index of the selected variance profile."""

    def compute_weights(self, squares: NDArray) -> NDArray:
        """Return the IRLS weights of new squared residuals, after one EM update of the scale."""
        weights = (self.dof + 1) / (self.dof + squares / self.variances)
        scale = np.sum(weights * squares / self.variances, axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
        return (self.dof + 1) / (self.dof * scale * self.variances + squares)

    def compute_nll(self, squares: NDArray) -> NDArray:
        """Return the (runs,) negative log likelihood of new squared residuals."""
        log_norms = _LOG_NORMS[np.searchsorted(_DOF_GRID, self.dof)] + np.log(self.variances) / 2
        log_kernels = np.log1p(squares / (self.dof * self.variances))
        return np.sum(log_norms + (self.dof + 1) / 2 * log_kernels, axis=1)


class StudentTModel:
    """Residual i is t-distributed with squared scale ``scale * profiles[g, i]``; g, `scale` and the dof are fitted."""

    def __init__(self, profiles: NDArray) -> None:
        logs = np.log(profiles)
        self._inverse_profiles, self._log_determinants = 1 / profiles, logs.sum(axis=1)
        self._centered_logs = logs - logs.mean(axis=1, keepdims=True)
        self._squared_norms = np.sum(self._centered_logs**2, axis=1)

    def _select_profile(self, squares: NDArray) -> NDArray:
        """Return each run's g, by regression on logarithms, which resists outliers, then two EM steps with 3 dof."""
        index = np.argmin(self._squared_norms - 2 * np.log(squares) @ self._centered_logs.T, axis=1)
        for _ in range(2 * (len(self._centered_logs) > 1)):
            ratios = squares * self._inverse_profiles[index]
            scale = np.exp(np.log(ratios).mean(axis=1, keepdims=True) - _MEAN_LOG_SQUARES[3])
            weighted_sums = (squares / (_DOF_GRID[3] + ratios / scale)) @ self._inverse_profiles.T
            index = np.argmin(squares.shape[1] * np.log(weighted_sums) + self._log_determinants, axis=1)
        return index

    def fit_residuals(self, squares: NDArray) -> StudentTFit:
        """Fit (runs, n) positive squared residuals: Newton's method for the log scale at each dof, then the best."""
        index, count = self._select_profile(squares), squares.shape[1]
        ratios = squares * self._inverse_profiles[index]
        geometric_mean = np.exp(np.log(ratios).mean(axis=1))
        relative = np.minimum(ratios / geometric_mean[:, None], 1e30).astype(np.float32)[:, None]
        log_scales = np.tile(-_MEAN_LOG_SQUARES, (len(squares), 1))
        for _ in range(3):
            fractions = relative / (relative + (_DOF_GRID * np.exp(log_scales)).astype(np.float32)[..., None])
            mean = fractions.mean(axis=2)
            derivative = mean - np.einsum("rtn,rtn->rt", fractions, fractions) / count
            log_scales += np.clip((mean - 1 / (_DOF_GRID + 1)) / (derivative + 1e-9), -2, 2)
        logs = np.log1p(relative / (_DOF_GRID * np.exp(log_scales)).astype(np.float32)[..., None])
        nlls = count * (_LOG_NORMS + log_scales / 2) + (_DOF_GRID + 1) / 2 * logs.sum(axis=2, dtype=float)
        best = np.arange(len(squares)), np.argmin(nlls, axis=1)
        nll = nlls[best] + (count * np.log(geometric_mean) + self._log_determinants[index]) / 2
        variances = (geometric_mean * np.exp(log_scales[best]))[:, None] / self._inverse_profiles[index]
        return StudentTFit(nll, variances, _DOF_GRID[best[1], None], index)
