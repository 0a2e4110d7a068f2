"""Regression terms: parametric transforms of a time series, each of which inverts one disturbance.

No term can raise the likelihood by shrinking the signal: its Jacobian determinant with respect to the samples is close
to 1, or is charged in `extra_cost`. The remaining scale factor, the term's `gain`, is applied after the fit.
"""

from abc import ABC, abstractmethod
from copy import copy
from enum import IntEnum, auto
from typing import Self

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError

SLOW_KINDS = ("fluctuation", "drift")
DEFAULT_PENALTY_NATS = 8.0
"""Prior log odds against a disturbance. Scenes depart from the prior, so many terms gain a few nats on any run."""
WEAK_PENALTY_NATS = 3.0
"""The penalty of a disturbance that can degrade the image while it gains little in the modes."""
MIN_PREDICTION_GAIN, STRICT_PREDICTION_GAIN, MAX_PREDICTION_LOSS = 1.0, 3.0, 2.0
"""In standard errors of cross-validation: the gain that a correction needs; the gain if a false correction would ruin
the image; and the loss that rejects a correction which the samples show directly, as ties show clipping."""
FIXED_PARAMETER_STD = 1e-9
"""The prior standard deviation of a parameter that the user specifies."""
MIN_GAIN = 0.05
"""The lowest source intensity, relative to its mean. A source that switches off leaves no signal to restore."""
MAX_MISSING_JACOBIAN_SIZE = 2**25
"""The limit on the number of missing samples times the length of the time series."""


class Stage(IntEnum):
    """The order in which terms are applied: along the signal chain in reverse, from the recorder to the scene."""

    CONVERTER = auto()
    COUNTER = auto()
    AMPLIFIER = auto()
    OFFSET = auto()
    DETECTOR = auto()
    AMBIENT_LIGHT = auto()
    SOURCE = auto()
    SCENE = auto()


class Term(ABC):
    """One disturbance's inverse. Its `parameters` have independent Gaussian priors (`prior_mean`, `prior_std`).

    Parameters are in the units of the normalized time series. Those marked in `has_ard_prior` share a fitted factor
    `ard_precision` on their prior precision (automatic relevance determination), which gives their prior heavy tails.
    """

    stage: Stage
    kind = ""
    """The kind of the finding that reports the term. Terms of one kind are cross-validated together."""
    superseded_kinds: tuple[str, ...] = ()
    """The kinds of the selected terms that this one replaces."""
    penalty = DEFAULT_PENALTY_NATS
    """The log evidence that the term must gain beyond its Occam factor; larger if its position was searched for."""
    min_prediction_gain = MIN_PREDICTION_GAIN
    is_forced = False
    """Whether the term stays in the model regardless of its evidence."""
    is_detected = True
    """Whether the term must pass cross-validation, unlike one that the user specifies."""
    is_linear = is_noise_model = False
    initial_precision = 1e-4
    """`ard_precision` at the start of a fit. The prior is very wide, since a narrow one would hold the term at 0."""
    sample_indices: NDArray = np.zeros(0, int)
    """The samples that the term imputes, if that is all it does."""

    def __init__(self, prior_std: NDArray | list[float], has_ard_prior: NDArray | list[bool] | bool = True) -> None:
        self.prior_std = np.asarray(prior_std, float)
        self.size = len(self.prior_std)
        self.has_ard_prior = np.broadcast_to(has_ard_prior, self.size)
        self.is_persistent: NDArray = ~self.has_ard_prior
        """Marks the parameters that describe the instrument, and so also hold for its other runs."""
        self.is_amplitude: NDArray = np.ones(self.size, bool)
        """Marks the parameters that are 0 without the disturbance, unlike a frequency."""
        self.parameters = self.prior_mean = np.zeros(self.size)
        self.ard_precision: NDArray | float = self.initial_precision

    @abstractmethod
    def apply_inverse(self, values: NDArray) -> NDArray:
        """Return the (n,) `values` with the disturbance removed, except for `gain`."""

    @abstractmethod
    def compute_jacobian(self, values: NDArray) -> NDArray:
        """Return the (size, n) derivatives of `apply_inverse` with respect to the parameters."""

    @abstractmethod
    def compute_jvp(self, values: NDArray, tangents: NDArray) -> NDArray:
        """Return the Jacobian-vector products of `apply_inverse` for (k, n) `tangents` of `values`."""

    def estimate_precision(self, standardized: NDArray, variances: NDArray) -> NDArray | float:
        """Return the next `ard_precision` by MacKay's update, from the posterior of the standardized parameters."""
        values, gammas = standardized[self.has_ard_prior], 1 - self.ard_precision * variances[self.has_ard_prior]
        return float((gammas.clip(0, 1).sum() + 1) / (values @ values + 1))

    def apply_step(self, step: NDArray, variances: NDArray, can_adapt: bool) -> Self:
        """Return a copy after a standardized `step`. Without `can_adapt`, a noise model keeps its `ard_precision`."""
        parameters, precision = self.parameters + step * self.prior_std, self.ard_precision
        if can_adapt or not self.is_noise_model:
            precision = self.estimate_precision((parameters - self.prior_mean) / self.prior_std, variances)
        return self.copy_with_parameters(parameters, precision)

    @property
    def gain(self) -> float:
        return 1.0

    @property
    def extra_cost(self) -> float:
        """The part of the negative log evidence that the regression does not compute: by default, the hyperprior's."""
        return float(self.ard_precision - np.log(self.ard_precision) - 1) / 2 if self.has_ard_prior.any() else 0.0

    @property
    def is_physical(self) -> bool:
        """Whether the parameters are in the range that real hardware can have."""
        return True

    def copy_with_parameters(self, parameters: NDArray, ard_precision: NDArray | float) -> Self:
        term = copy(self)
        term.parameters, term.ard_precision = parameters, ard_precision
        return term

    def copy_with_wide_prior(self) -> Self:
        """Return a copy whose `ard_precision` is at most `initial_precision`, so that a refit can move it freely."""
        return self.copy_with_parameters(self.parameters, np.minimum(self.ard_precision, self.initial_precision))

    def copy_with_prior(self, mean: NDArray | float, std: NDArray | float = FIXED_PARAMETER_STD) -> Self:
        """Return a copy with this prior on the persistent parameters, and the other parameters reset to 0."""
        means, stds = np.zeros(self.size), self.prior_std.copy()
        means[self.is_persistent], stds[self.is_persistent] = mean, std
        term = self.copy_with_parameters(means, self.initial_precision)
        term.prior_mean, term.prior_std = means, stds
        return term

    def apply_constraints(self, standard_errors: NDArray) -> "Term | None":
        """Return the term without the parameters that violate their bounds: itself if none does, None if all do."""
        return self

    def mark_forced(self, is_detected: bool = False) -> Self:
        """Exempt the term from selection, in place, and return it."""
        self.is_forced, self.is_detected, self.penalty = True, is_detected, 0.0
        return self


class WaveformTerm(Term):
    """A waveform w in the span of a (size, n) `basis`, which is removed as ``y - w`` or, if `is_gain`, ``y / (1 + w)``.

    The basis of a gain must have zero mean. Selection tries one type at a time, because an added waveform and a gain
    that cancel would only reweight the modes.
    """

    stage = Stage.SOURCE

    def __init__(
        self, basis: NDArray, prior_std: NDArray | float, has_ard_prior: NDArray | bool = True, is_gain: bool = False
    ) -> None:
        super().__init__(np.broadcast_to(prior_std, len(basis)), has_ard_prior)
        self.basis, self.is_gain, self.is_linear = basis, is_gain, not is_gain

    @property
    def _gains(self) -> NDArray:
        return np.maximum(1 + self.parameters @ self.basis, MIN_GAIN) if self.is_gain else np.ones(1)

    @property
    def is_physical(self) -> bool:
        return not self.is_gain or bool(np.abs(self.parameters @ self.basis).max() < 1 - MIN_GAIN)

    def apply_inverse(self, values: NDArray) -> NDArray:
        return values / self._gains if self.is_gain else values - self.parameters @ self.basis

    def compute_jacobian(self, values: NDArray) -> NDArray:
        return self.basis * (-values / self._gains**2 if self.is_gain else -1)

    def compute_jvp(self, values: NDArray, tangents: NDArray) -> NDArray:
        return tangents / self._gains

    def compute_relative_waveform(self, values: NDArray) -> NDArray:
        """Return the waveform as a fraction of the mean magnitude of `values`."""
        return self.parameters @ self.basis / (1 if self.is_gain else np.abs(values).mean() or 1)


class SceneMeanTerm(WaveformTerm):
    """The scene's mean intensity, a nuisance parameter with a nearly flat prior."""

    stage = Stage.SCENE

    def __init__(self, uniform_response: NDArray, is_observable: bool, peak: float) -> None:
        self.basis_scale = float(np.abs(uniform_response).max()) or 1.0
        super().__init__(is_observable * uniform_response[None] / self.basis_scale, 1e3 * peak, has_ard_prior=False)

    @property
    def value(self) -> float:
        """The mean intensity of a pixel."""
        return float(self.parameters[0]) / self.basis_scale


class OffsetTerm(WaveformTerm):
    """The detector's offset, which is in every fit."""

    stage = Stage.OFFSET
    initial_precision = 1e-12  # with AC coupling, the offset is far larger than the samples


class MissingSamplesTerm(WaveformTerm):
    """Imputes the samples at `indices` in a series of `length`, with one parameter for each."""

    stage = Stage.SCENE

    def __init__(self, indices: NDArray, length: int, prior_std: float, has_ard_prior: bool = False) -> None:
        if len(indices) * length > MAX_MISSING_JACOBIAN_SIZE or len(indices) > length // 2:
            raise InputError(f"{len(indices)} of {length} readings are missing, which is too many to estimate")
        super().__init__(np.equal.outer(indices, np.arange(length)), prior_std, has_ard_prior)
        self.sample_indices = indices


def apply_inverses(values: NDArray, terms: list[Term]) -> NDArray:
    """Return `values` after the inverse of each of `terms`, which must be sorted by stage."""
    for term in terms:
        values = term.apply_inverse(values)
    return values


def compute_value_and_jacobian(values: NDArray, terms: list[Term]) -> NDArray:
    """Return (1 + parameter count, n) rows: `apply_inverses`, then its derivative for each parameter (forward mode)."""
    rows, start = np.empty((1 + sum(term.size for term in terms), len(values))), 1
    for term in terms:
        if not term.is_linear:
            rows[1:start] = term.compute_jvp(values, rows[1:start])
        rows[start : start + term.size] = term.compute_jacobian(values)
        values, start = term.apply_inverse(values), start + term.size
    rows[0] = values
    return rows
