"""Readings that fit no scene: other or shuffled masks, errors that no term explains, or mostly noise."""

import numpy as np

from singlepixel.diagnostics.base import DiagnosisState, FaultModel
from singlepixel.diagnostics.image_prior import MIN_LOG_TV_RATIO
from singlepixel.diagnostics.likelihood import LIGHT_TAIL_DOF
from singlepixel.diagnostics.report import Finding

_MIN_EXPECTED_Z, _MAX_OBSERVED_Z = 8.0, 3.5
"""The z-scores of a correlation that should be unmistakable, and of one that chance could give."""
_MAX_LIT_FRACTION = 1.3
"""Readings that imply more lit pixels than there are, with a margin for error, are a dark scene plus an offset."""
_MIN_NOISE_FRACTION = 0.6
"""Of the readings' standard deviation. Real scenes, even a single bright pixel, leave far less as noise."""
_MIN_RELATIVE_ERROR = 0.1
"""An unexplained error is reported from this fraction of the scene's standard deviation."""
_MIN_SNR_DB = 3.0
"""Below this, noise is a third or more of the readings' variance."""


def _is_shuffled(state: DiagnosisState) -> bool:
    """Return whether there is a signal that is not noise, but its image has mixed signs and no structure."""
    fit, image = state.fit, state.fit.image
    if not fit.likelihood.uses_diagonal_approximation or fit.index_map.patterns.is_signed or len(fit.imputed_indices):
        return False
    # Without the all-on reading in position, the scene's mean is fitted as an offset.
    has_signal = abs(fit.offset_term.parameters[0]) > np.std(state.readings)
    is_unstructured = image.has_mixed_signs and image.log_tv_ratio < MIN_LOG_TV_RATIO and not image.has_point_source
    return bool(has_signal and is_unstructured and fit.distributions[0].dof.item() < LIGHT_TAIL_DOF)


def _has_other_masks(state: DiagnosisState) -> bool:
    """Return whether the readings of random masks resemble noise and lack the expected correlation with mask sums."""
    patterns, readings = state.fit.index_map.patterns, state.readings
    if not patterns.is_unstructured or patterns.is_signed or not (np.ptp(patterns.sums) and np.ptp(readings)):
        return False
    # For a scene that lights a fraction f of the pixels, the correlation is sqrt(f).
    lit_fraction = (readings.mean() / readings.std() * patterns.sums.std() / patterns.sums.mean()) ** 2
    expected_z = np.sqrt(len(readings)) * lit_fraction**0.5
    observed_z = np.sqrt(len(readings)) * abs(np.corrcoef(readings, patterns.sums)[0, 1])
    is_uncorrelated = lit_fraction < _MAX_LIT_FRACTION and expected_z > _MIN_EXPECTED_Z and observed_z < _MAX_OBSERVED_Z
    is_noise = np.median(state.fit.distributions[0].variances) > (_MIN_NOISE_FRACTION * readings.std()) ** 2
    return bool(is_uncorrelated and is_noise and not state.fit.image.has_structure)


def _has_other_block_masks(state: DiagnosisState) -> bool:
    """Return whether most of the variation recurs in every block, yet does not follow the masks' sums.

    What blocks have in common is mainly their mean intensity, whose readings are proportional to those sums.
    """
    if (masks := state.fit.index_map.patterns.tiles) is None or not 32 <= len(masks) <= len(state.readings) / 4:
        return False
    rows, sums = state.readings.reshape(-1, len(masks)), masks.sum(axis=(1, 2))
    is_recurrent = rows.mean(axis=0).var() > rows.var(axis=1).mean() / 2
    is_testable = sums.std() > masks.std() * masks.shape[1] / 2  # as for independent pixels
    return bool(is_recurrent and is_testable and abs(np.corrcoef(rows.mean(axis=0), sums)[0, 1]) < 0.3)


class MismatchModel(FaultModel):
    def create_finding(self, state: DiagnosisState) -> Finding | None:
        if _is_shuffled(state):
            message = "No image fits these patterns. If the export was shuffled, give its directory as the patterns."
            return Finding("mismatch", message, action="stop")
        if _has_other_masks(state) or _has_other_block_masks(state):
            message = "The readings do not match these masks: another seed, generator, order or size was shown."
            return Finding("mismatch", message, action="stop")
        is_large = state.unexplained_error > state.estimate.prior_scale.item() ** 0.5 * _MIN_RELATIVE_ERROR
        message = "The readings have errors that no model of a fault explains. The error map is widened to cover them."
        # The outlier model reports undecided spikes.
        return Finding("mismatch", message) if is_large and not len(state.fit.undecided_indices) else None


class LowSnrModel(FaultModel):
    def create_finding(self, state: DiagnosisState) -> Finding | None:
        estimate, samples = state.estimate, state.raw_samples
        if not np.ptp(samples) and (not samples[0] or np.ptp(state.fit.index_map.uniform_response)):
            message = f"All {len(samples)} readings are {samples[0]:g}: the detector is off, dark or saturated."
            return Finding("constant", message)
        if estimate.is_noise_ambiguous.item():
            message = "The finest detail could be noise or texture, and is kept as texture."
            return Finding("noise", f"{message} Patterns in pairs, or `noise=`, would settle it.")
        if state.snr_db >= _MIN_SNR_DB or estimate.reported_noise.item() ** 2 <= state.fit.likelihood.variance_floor:
            return None
        if estimate.is_noise_inferred.item():
            message = "The readings look like noise more than like a scene. Patterns in pairs would show if they are."
            return Finding("noise", message)
        return Finding("noise", "Noise is as strong as the scene's detail: add light or average repeats.")
