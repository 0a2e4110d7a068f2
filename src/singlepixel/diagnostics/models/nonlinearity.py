"""Nonlinearity: a counter's non-paralyzable dead time T, ``y = x / (1 + T x)``, and display gamma under grey masks."""

from collections.abc import Iterator

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.base import DiagnosisState, FaultModel
from singlepixel.diagnostics.models.outliers import SPIKE_SIGMAS
from singlepixel.diagnostics.regression import DisturbanceFit
from singlepixel.diagnostics.report import Finding
from singlepixel.diagnostics.score_test import SCORE_THRESHOLD, ScoreStatistics
from singlepixel.diagnostics.terms import Stage, Term, apply_inverses

_PRIOR_STD = 0.2
"""Of the fraction of counts that are lost at the mean reading."""
_MAX_LOSS_FRACTION = 0.8
"""At the highest reading. Beyond it the detector is saturated, which dead time does not model."""
_DEAD_TIME_OFFSETS = 0.02, 0.4
"""Relative to the mean reading: the apparent offsets of a counter that loses 1 to 25% of its counts."""
_MAX_BLACK_LEVEL = 0.2
"""In standard deviations of the image. Blur raises the median pixel of an object on black to about half of this."""
_GAMMAS = np.arange(1, 3.2, 0.01)
"""The search grid. Displays have 1.8 to 2.8."""
_MIN_GAMMA = 1.1
"""A lower gamma leaves harmonics below 1%, as a detector's own nonlinearity does."""
_MIN_ERROR_RATIO = 50
"""The factor by which a gamma must reduce a linear display's squared error. Only a few readings test it."""


class DeadTimeTerm(Term):
    """The inverse ``y / (1 - T y)``, divided by the geometric mean of its derivative over `series`."""

    kind, stage = "nonlinearity", Stage.COUNTER

    def __init__(self, series: NDArray) -> None:
        super().__init__([_PRIOR_STD / np.abs(series).mean()], False)
        self._series = series

    def _compute_live_fraction(self, values: NDArray) -> NDArray:
        live_fraction = 1 - self.parameters[0] * values
        return np.maximum(live_fraction, (1 - _MAX_LOSS_FRACTION) / 2)

    @property
    def gain(self) -> float:
        return float(np.exp(-2 * np.log(self._compute_live_fraction(self._series)).mean()))

    @property
    def is_physical(self) -> bool:
        return bool(0 < self.parameters[0] * self._series.max() < _MAX_LOSS_FRACTION)

    def apply_inverse(self, values: NDArray) -> NDArray:
        return values / self._compute_live_fraction(values) / self.gain

    def compute_jacobian(self, values: NDArray) -> NDArray:
        log_gain_derivative = 2 * np.mean(self._series / self._compute_live_fraction(self._series))
        return self.apply_inverse(values)[None] * (values / self._compute_live_fraction(values) - log_gain_derivative)

    def compute_jvp(self, values: NDArray, tangents: NDArray) -> NDArray:
        return tangents / self._compute_live_fraction(values) ** 2 / self.gain


def is_dead_time_plausible(fit: DisturbanceFit) -> bool:
    """Return whether the offset is one that a dead time gives to readings that vary little about their mean."""
    (low, high), mean = _DEAD_TIME_OFFSETS, fit.series.mean()
    return bool(not fit.likelihood.has_redundancy and low * mean < fit.offset_term.parameters[0] < high * mean)


def _estimate_display_gamma(state: DiagnosisState) -> float | None:
    """Return the display gamma of a Fourier run by grid search, or None if the display is linear.

    For any scene, the zero-frequency masks sample the response curve, and high-frequency masks measure its average.
    """
    fit, patterns, group_size = state.fit, state.fit.index_map.patterns, state.fit.index_map.group_size
    if not patterns.phases:
        return None
    dc_indices = group_size * np.argmax(np.ptp(patterns.sums.reshape(-1, group_size), axis=1)) + np.arange(group_size)
    greys = patterns.sums[dc_indices] / patterns.pixels
    if not np.allclose(2 * greys - 1, np.cos(np.radians(patterns.phases)), atol=0.02):
        return None  # a tone curve is already applied, or there is no zero frequency
    terms = [t for t in fit.terms if not len(t.sample_indices) and t.stage not in (Stage.COUNTER, Stage.SCENE)]
    readings = fit.index_map.to_readings(apply_inverses(fit.series, terms))
    fringe = (1 + np.cos(np.linspace(0, np.pi, 64, endpoint=False) + np.pi / 128)) / 2
    group_means = readings.reshape(-1, group_size).mean(axis=1)
    observed = np.append(readings[dc_indices], np.median(group_means))
    exponents = _GAMMAS[:, None]
    curves = np.hstack([greys.clip(0) ** exponents, np.mean(fringe**exponents, axis=1, keepdims=True)])
    curves, observed = curves - curves.mean(axis=1, keepdims=True), observed - observed.mean()
    squared_norms = np.sum(curves**2, axis=1)
    errors = observed @ observed - (curves @ observed) ** 2 / squared_norms
    best, noise_variance = int(np.argmin(errors)), state.estimate.reported_noise.item() ** 2
    is_significant = errors[0] > _MIN_ERROR_RATIO * (errors[best] + noise_variance + fit.likelihood.variance_floor)
    return round(float(_GAMMAS[best]), 2) if is_significant and _MIN_GAMMA < _GAMMAS[best] < _GAMMAS[-1] else None


class NonlinearityModel(FaultModel):
    def propose_terms(self, scores: ScoreStatistics) -> Iterator[list[Term]]:
        fit = scores.fit
        if fit.get_terms(DeadTimeTerm) or True not in scores.index_map.gain_options or fit.series.mean() <= 0:
            return
        quadratic = (fit.corrected_series - np.median(fit.corrected_series)) ** 2
        # A slight nonlinearity affects only the few coarsest readings, which the score test clips as spikes.
        has_low_peak = scores.z_scores[np.argmax(quadratic)] < -SPIKE_SIGMAS
        has_curvature = has_low_peak or scores.estimate_gain(quadratic[None], sign=-1) > SCORE_THRESHOLD
        # Without redundancy, a nonlinearity gives another valid image, which only the image prior can reject.
        is_testable = not fit.likelihood.is_linear and is_dead_time_plausible(fit)
        if is_testable or (has_curvature and fit.likelihood.has_redundancy):
            yield [DeadTimeTerm(fit.series)]

    def create_finding(self, state: DiagnosisState) -> Finding | None:
        if gamma := _estimate_display_gamma(state):
            message = f"Grey masks are shown darker than they should be, as by a display with a gamma of {gamma}."
            return Finding("nonlinearity", message, {"gamma": gamma})
        for term in state.get_detected_terms(DeadTimeTerm):
            loss, dead_time = term.parameters[0] * state.fit.series.mean(), term.parameters[0] / state.scale
            message = f"The detector loses {loss:.1%} of a typical reading, and more of a higher one: a dead time."
            return Finding("nonlinearity", message, {"dead_time": float(f"{dead_time:.6g}")}, "correct")
        if not is_dead_time_plausible(state.fit):
            return None
        if 0 <= np.median(state.fit.image.pixels) < _MAX_BLACK_LEVEL * state.fit.image.pixels.std():
            return None  # a black background proves the offset, since a dead time would make it negative
        message = "The offset could also be a nonlinear detector, such as a counter's dead time, which dims the image."
        return Finding("nonlinearity", f"{message} Patterns in pairs, or a dark reading, would tell which.")
