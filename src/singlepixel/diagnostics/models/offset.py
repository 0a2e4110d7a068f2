"""Offset and polarity: the detector's dark level, and whether more light gives a lower reading."""

from collections.abc import Iterator

import numpy as np

from singlepixel.diagnostics.base import DiagnosisState, FaultModel, FitInput
from singlepixel.diagnostics.report import Finding
from singlepixel.diagnostics.terms import OffsetTerm, Term

_PRIOR_STD = 1e-3
"""Relative to the scale. The prior has heavy tails, so this only makes an unidentifiable offset default to 0."""
_POLARITY_SIGMAS = 5.0
"""In standard errors of the mean, so that the noise of a dark scene has no polarity."""
_MIN_NEGATIVE_FRACTION = 0.8
"""Of an inverted image's energy. A complex field's component, or a difference of scenes, has about 0.5."""


def _is_inverted(state: DiagnosisState) -> bool:
    """Return whether the scene's mean is significantly negative, and most of the image's energy is too."""
    fit = state.fit
    is_clipped = any(term.kind == "clipping" for term in fit.terms)
    is_all_on_lowest = fit.series[np.argmax(state.fit.index_map.uniform_response)] == fit.series.min()
    if is_clipped and fit.likelihood.modes.shared_noise_variance and is_all_on_lowest:
        return True  # a clipped all-on reading understates the mean, but still has its sign
    standard_error = np.sqrt(np.median(fit.distributions[0].variances)) + fit.get_standard_errors(fit.offset_term)[0]
    has_negative_mean = fit.mean_term.parameters[0] < -_POLARITY_SIGMAS * standard_error
    return bool(has_negative_mean and state.fit.image.negative_fraction > _MIN_NEGATIVE_FRACTION)


class PolarityModel(FaultModel):
    def create_finding(self, state: DiagnosisState) -> Finding | None:
        if not _is_inverted(state):
            return None
        message = "More light gives a lower reading: an inverting amplifier, the DMD's other side, or swapped pairs."
        return Finding("polarity", message, {"invert": not state.user_corrections.invert}, "stop")


class OffsetModel(FaultModel):
    def create_forced_terms(self, run: FitInput) -> Iterator[Term]:
        yield OffsetTerm(run.index_map.offset_response[None], _PRIOR_STD * run.scale).mark_forced()

    def create_finding(self, state: DiagnosisState) -> Finding | None:
        likelihood, modes, offset = state.fit.likelihood, state.fit.likelihood.modes, state.estimate.offset.item()
        # All binary frames share the noise of the all-on reading, which is not a dark level.
        noise_bound = 3 * state.estimate.noise_upper_bound.item() * (1 + modes.shared_noise_variance**0.5)
        if abs(offset) <= noise_bound + likelihood.variance_floor**0.5:
            return None
        offset = float(f"{offset * state.scale:.9g}")
        is_ambiguous = not (likelihood.has_redundancy or modes.uses_prior_weighting)
        alternative = ", or else the scene has a lone spike in its first pixel" if is_ambiguous else ""
        fix = {"offset": -offset if _is_inverted(state) else offset}  # it is subtracted after inversion
        return Finding("offset", f"The detector reads {offset:.4g} in the dark{alternative}.", fix, "correct")
