"""Clipping: the detector or its converter saturates, so the samples at one level are censored."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.base import DiagnosisState, FaultModel, FitInput
from singlepixel.diagnostics.image_prior import LOW_NEGATIVE_FRACTION
from singlepixel.diagnostics.report import Finding
from singlepixel.diagnostics.terms import MAX_MISSING_JACOBIAN_SIZE, MAX_PREDICTION_LOSS, MissingSamplesTerm, Stage

_NEIGHBOUR_COUNT = 8
"""The number of adjacent levels whose counts show how many ties quantization or symmetry gives without clipping."""
_DETECTION_SIGMAS = 3.0
"""The standard errors by which at least one imputed sample must differ from the level for ties to count as clipping."""


class ClippedSamplesTerm(MissingSamplesTerm):
    """Imputes censored samples, whose true values must lie beyond the clipping level."""

    kind, stage = "clipping", Stage.CONVERTER
    min_prediction_gain = -MAX_PREDICTION_LOSS
    level: float
    """The clipping level, before calibration."""
    direction: float
    """1 if the true values in the time series are above the level, and -1 if they are below it."""

    def apply_constraints(self, standard_errors: NDArray) -> Self | None:
        """Stop imputing the samples whose estimates fall just short of the level. One far short is a clipped spike."""
        excess = -self.direction * self.parameters
        is_significant = np.abs(excess) > _DETECTION_SIGMAS * standard_errors
        if not np.any(is_significant if self.is_detected else excess > 0):
            return None
        if np.all(is_kept := is_significant | (excess > -standard_errors / 100)):  # the mean may be undetermined
            return self
        term = type(self)(self.sample_indices[is_kept], self.basis.shape[1], self.prior_std[0])
        term.level, term.direction = self.level, self.direction
        return term.copy_with_parameters(self.parameters[is_kept], 1.0).mark_forced(self.is_detected)


def _detect_clip_level(samples: NDArray) -> float | None:
    """Return the maximum or the minimum of `samples` if it has far more ties than the adjacent levels."""
    for level in (samples.max(), samples.min()):
        tie_count = np.count_nonzero(samples == level)
        # A dark region reads 0 without clipping.
        if level == 0 or not 2 <= tie_count <= min(len(samples) // 2, MAX_MISSING_JACOBIAN_SIZE // len(samples)):
            continue
        counts = np.unique(np.abs(samples - level), return_counts=True)[1]
        if len(counts) > 2 * _NEIGHBOUR_COUNT and tie_count >= 2 * counts[1 : 1 + _NEIGHBOUR_COUNT].max():
            return float(level)
    return None


class ClippingModel(FaultModel):
    def create_forced_terms(self, run: FitInput) -> Iterator[ClippedSamplesTerm]:
        index_map, samples, level = run.index_map, run.raw_samples, run.corrections.clip
        # Under local masks, a uniform white region also gives ties.
        if level is None and index_map.is_detection_enabled and (detected := _detect_clip_level(samples)):
            level = None if index_map.has_local_masks else detected
        if level is None:
            return
        side = 1 if level >= samples.mean() else -1
        if len(indices := np.flatnonzero(side * (samples - level) >= 0)):
            term = ClippedSamplesTerm(indices, run.length, 2 * run.peak)
            term.level, term.direction = level, -side if run.corrections.invert else side
            yield term.mark_forced(is_detected=run.corrections.clip is None)

    def create_finding(self, state: DiagnosisState) -> Finding | None:
        fit, samples = state.fit, state.raw_samples
        if state.user_corrections.clip is not None:
            return None
        message = "Several readings stop at one level: the detector or its converter saturates. Lower the gain."
        for term in fit.get_terms(ClippedSamplesTerm):
            return Finding("clipping", message, {"clip": term.level}, "correct")
        if (level := _detect_clip_level(samples)) is not None and fit.index_map.has_local_masks:
            counts = np.sort(np.unique(samples, return_counts=True)[1])  # with noise, no other level has ties
            return Finding("clipping", message, {"clip": level}) if counts[-2] <= 2 else None
        # Clipping of the all-on reading alone is equivalent to an offset, except that the image is partly negative.
        peak = int(np.argmax(samples))
        is_all_on = fit.likelihood.modes.shared_noise_variance and peak == np.argmax(fit.index_map.uniform_response)
        if is_all_on and fit.significant_offset > 0 and 2 * LOW_NEGATIVE_FRACTION < fit.image.negative_fraction < 0.5:
            message = "The all-on reading is too low: it is clipped, or else an offset comes with stray light removed."
            return Finding("clipping", message, {"clip": float(samples[peak])})
        return None
