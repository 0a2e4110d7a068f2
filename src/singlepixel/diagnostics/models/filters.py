"""One-pole filters in the signal chain: a slow detector, and an AC-coupled amplifier such as a sound card.

The low-pass ``y[k] = a y[k - 1] + (1 - a) x[k]`` is inverted by ``y[k] - a y[k - 1]``. The high-pass is inverted by
``y[k] + c (y[0] + ... + y[k - 1])``, where ``c = 1 - exp(-1 / T)`` for a time constant of T readings.
"""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.base import DiagnosisState, FaultModel, FitInput, SimulationInput
from singlepixel.diagnostics.report import Finding
from singlepixel.diagnostics.score_test import SCORE_THRESHOLD, ScoreStatistics
from singlepixel.diagnostics.terms import DEFAULT_PENALTY_NATS, STRICT_PREDICTION_GAIN, WEAK_PENALTY_NATS, Stage, Term
from singlepixel.errors import InputError

_POLE_PRIOR_STD, _DECAY_RATE_PRIOR_STD = 0.3, 0.01
"""Of a and c: time constants of about 1 and 100 readings."""
_MAX_POLE, _MAX_DECAY_RATE = 0.9, 0.2
"""Beyond them, the inverse would amplify the noise 20 times, and the amplifier would be unusable."""
_MIN_TOTAL_DECAY = 0.5
"""In time constants per run. Slower coupling only adds a trend, which the drift model covers."""
_ZERO_MEAN_TOLERANCE = 0.05
"""Relative to the signal level. An amplifier in steady state leaves a mean of about 0.01."""
_RAMP_PRIOR_STD = 1e-3
"""Relative to the scale, with heavy tails. The converter's offset follows the capacitor, so it integrates to a ramp."""


def apply_low_pass(values: NDArray, pole: float) -> NDArray:
    """Return `values` after a one-pole low-pass filter with unit DC gain and zero initial state."""
    from scipy.signal import lfilter

    return np.asarray(lfilter([1 - pole], [1, -pole], values))


class FilterTerm(Term):
    """The inverse of a one-pole filter, ``y + c apply_filter(y) - b waveform``, with the parameters c and b.

    `limits` are those of a physical c.
    """

    def __init__(self, waveform: NDArray, prior_std: list[float], limits: tuple[float, float]) -> None:
        super().__init__(prior_std, [False, True])
        self.is_persistent = self.is_amplitude = np.array([True, False])
        self._waveform, self._limits = waveform, limits

    @abstractmethod
    def apply_filter(self, values: NDArray) -> NDArray:
        """Apply a strictly causal linear filter along the last axis of `values`."""

    @property
    def gain(self) -> float:
        return 1 / (1 - float(self.parameters[0]))

    @property
    def is_physical(self) -> bool:
        return bool(self.is_forced or self._limits[0] < self.parameters[0] < self._limits[1])

    def apply_inverse(self, values: NDArray) -> NDArray:
        return values + self.parameters @ self.compute_jacobian(values)

    def compute_jacobian(self, values: NDArray) -> NDArray:
        return np.vstack([self.apply_filter(values), -self._waveform])

    def compute_jvp(self, values: NDArray, tangents: NDArray) -> NDArray:
        return tangents + float(self.parameters[0]) * self.apply_filter(tangents)


class LowPassTerm(FilterTerm):
    """The parameters are the pole a, and the initial state's contribution to the first sample."""

    kind, stage = "response", Stage.DETECTOR
    penalty = WEAK_PENALTY_NATS  # each mode gains only a^2 / 2
    min_prediction_gain = STRICT_PREDICTION_GAIN

    def __init__(self, length: int, scale: float) -> None:
        super().__init__(np.eye(1, length)[0], [_POLE_PRIOR_STD, _POLE_PRIOR_STD * scale], (0, _MAX_POLE))

    def apply_filter(self, values: NDArray) -> NDArray:
        return np.concat([np.zeros_like(values[..., :1]), -values[..., :-1]], axis=-1)


class HighPassTerm(FilterTerm):
    """The parameters are the decay rate c, and the total rise of a ramp."""

    kind, stage = "coupling", Stage.AMPLIFIER

    def __init__(self, length: int, scale: float) -> None:
        limits = _MIN_TOTAL_DECAY / length, _MAX_DECAY_RATE
        super().__init__(np.arange(length) / length, [_DECAY_RATE_PRIOR_STD, _RAMP_PRIOR_STD * scale], limits)

    def apply_filter(self, values: NDArray) -> NDArray:
        return np.cumsum(values, axis=-1) - values


class ResponseModel(FaultModel):
    simulation_keywords = (("response", "The detector keeps this fraction of the last reading, such as 0.3."),)

    def simulate_fault(self, signal: NDArray, simulation: SimulationInput) -> NDArray:
        (pole,) = simulation.parse_option("response", "a fraction")
        if not 0 <= pole < 1:
            raise InputError(f"`response=` must be at least 0 and less than 1, not {pole}")
        return apply_low_pass(signal, pole)

    def create_forced_terms(self, run: FitInput) -> Iterator[Term]:
        if pole := run.corrections.response:
            yield LowPassTerm(run.length, run.scale).copy_with_prior(pole).mark_forced()

    def propose_terms(self, scores: ScoreStatistics) -> Iterator[list[Term]]:
        series, term = scores.fit.corrected_series, LowPassTerm(scores.length, scores.scale)
        delayed = -term.apply_filter(series - np.median(series))
        if not scores.fit.get_terms(LowPassTerm) and scores.estimate_gain(delayed[None], sign=1) > term.penalty - 1:
            yield [term]

    def create_finding(self, state: DiagnosisState) -> Finding | None:
        for term in state.get_detected_terms(LowPassTerm):
            pole, standard_error = float(term.parameters[0]), state.fit.get_standard_errors(term)[0]
            digits = 1 - int(np.floor(np.log10(standard_error)))  # a resolution of a tenth of the standard error
            message = f"The detector is slow: each reading keeps {pole:.0%} of the one before."
            return Finding("response", message, {"response": round(pole, digits)}, "correct")
        return None


class CouplingModel(FaultModel):
    simulation_keywords = (("coupling", "AC coupling with this time constant in readings, such as 200."),)

    def simulate_fault(self, signal: NDArray, simulation: SimulationInput) -> NDArray:
        (time_constant,) = simulation.parse_option("coupling", "a time constant")
        if time_constant < 1:
            raise InputError(f"`coupling=` must be a time constant of at least 1 reading, not {time_constant}")
        return signal - apply_low_pass(signal, np.exp(-1 / time_constant))

    def create_forced_terms(self, run: FitInput) -> Iterator[Term]:
        if time_constant := run.corrections.coupling:
            yield HighPassTerm(run.length, run.scale).copy_with_prior(-np.expm1(-1 / time_constant)).mark_forced()

    def propose_terms(self, scores: ScoreStatistics) -> Iterator[list[Term]]:
        fit, series = scores.fit, scores.fit.series
        if fit.get_terms(HighPassTerm):
            return
        term, level = HighPassTerm(len(series), scores.scale), abs(fit.corrected_series.mean())
        # A signal with zero mean has passed through a capacitor, or else has had its mean subtracted.
        if has_zero_mean := abs(series.mean()) < _ZERO_MEAN_TOLERANCE * level and level > 2 * series.std():
            term = term.copy_with_prior(_DECAY_RATE_PRIOR_STD, _DECAY_RATE_PRIOR_STD)
            term.penalty, term.min_prediction_gain = -DEFAULT_PENALTY_NATS / 2, 0.0
        # Selection often explains an exponential by drift or steps first, which this term may then displace.
        trends = [t for t in fit.selected_terms if t.stage >= Stage.AMBIENT_LIGHT and not len(t.sample_indices)]
        has_trend = any(trend.kind != "flicker" for trend in trends)
        basis = term.compute_jacobian(series - series.mean())
        if has_trend or has_zero_mean or scores.estimate_gain(basis) > SCORE_THRESHOLD:
            yield [term]

    def create_finding(self, state: DiagnosisState) -> Finding | None:
        for term in state.get_detected_terms(HighPassTerm):
            time_constant = float(f"{-1 / np.log1p(-term.parameters[0]):.7g}")
            message = f"The amplifier is AC-coupled, with a time constant of {time_constant:.0f} readings."
            return Finding("coupling", message, {"coupling": time_constant}, "correct")
        return None
