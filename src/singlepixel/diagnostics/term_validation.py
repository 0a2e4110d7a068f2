"""The acceptance of terms: each kind must predict held-out readings better than the fit without it.

Without redundancy, any change to the readings is also a change to the image: a spike is a grating, and drift is a
smooth patch in one corner. The evidence alone therefore cannot tell a disturbance from an unusual scene.
"""

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.cross_validation import compute_prediction_gain
from singlepixel.diagnostics.regression import TRIAL_ITERATIONS, DisturbanceFit
from singlepixel.diagnostics.stepwise_selection import select_terms
from singlepixel.diagnostics.term_refinement import find_unconfirmed_terms, refine_terms
from singlepixel.diagnostics.terms import (
    FIXED_PARAMETER_STD,
    MAX_PREDICTION_LOSS,
    MIN_PREDICTION_GAIN,
    SLOW_KINDS,
    STRICT_PREDICTION_GAIN,
    OffsetTerm,
    Term,
)

_MIN_GRATING_FRACTION, _PURE_GRATING_FRACTION = 0.6, 0.9
"""Values of `_compute_grating_fraction`. A checkerboard has 0.66, and no photo reaches the second."""


def _compute_grating_fraction(image: NDArray) -> float:
    """Return the largest fraction of the variance of an (H, W) `image` that stripes or a checkerboard could hold."""
    spectrum = np.fft.fft2(image - image.mean())
    power = np.abs(spectrum).astype(float) ** 2
    is_diagonal = np.isclose(*np.abs(np.meshgrid(*map(np.fft.fftfreq, image.shape), indexing="ij")))
    return float(max(power[0].sum(), power[:, 0].sum(), power[is_diagonal].sum()) / (power.sum() + 1e-300))


def _restore_gratings(fit: DisturbanceFit) -> DisturbanceFit:
    """Keep the outliers that could be a grating in the scene, which no held-out reading would contradict.

    They are still removed if they make the image negative, or if other spikes show that the instrument has them.
    """
    spikes = [term for term in fit.selected_terms if len(term.sample_indices)]
    gratings, modes, index_map = [], fit.likelihood.modes, fit.index_map
    for term in set(spikes) & set(find_unconfirmed_terms(fit)):
        coefficients = modes.decode_readings(index_map.to_readings(1.0 * term.compute_jacobian(fit.series)))
        if _compute_grating_fraction(modes.synthesize_images(coefficients)[0]) > _MIN_GRATING_FRACTION:
            gratings.append(term)
    if not gratings:
        return fit
    reduced, image = refine_terms(fit.refit_without(gratings)), fit.image
    # What remains of a grating is a grating too.
    has_other_scene = image.has_structure and _compute_grating_fraction(image.pixels) < _PURE_GRATING_FRACTION
    if reduced.image.has_worse_signs(fit.image) or (has_other_scene and len(gratings) < len(spikes)):
        return fit
    reduced.alternative = fit if has_other_scene else None
    return reduced


def _compute_support(fit: DisturbanceFit, reduced: DisturbanceFit, terms: list[Term]) -> float:
    """Return the `compute_prediction_gain` of `terms`, which `reduced` lacks, beyond what they need."""
    restores_sign = reduced.image.has_worse_signs(fit.image)
    is_confirmed = fit.estimate_removal_cost(terms, redundancy_only=True) > terms[0].penalty
    # Terms that erase the scene predict perfectly.
    remainder, removed = fit.residuals[0], reduced.residuals[0] - fit.residuals[0]
    is_scene = is_confirmed or fit.image.has_structure or (fit.image.has_one_sign and restores_sign)
    is_erased = fit.likelihood.uses_diagonal_approximation and not is_scene and removed.std() > remainder.std()
    # In a scan, time is position, so a term may follow any error that depends on the pattern.
    is_unconfirmed_scan = fit.index_map.has_local_masks and not fit.has_gaussian_redundancy
    if is_erased or is_unconfirmed_scan:
        return -np.inf
    # Consistent redundancy is a prediction too. It alone tests faults that affect only a few large readings.
    is_consistent = is_confirmed and fit.has_gaussian_redundancy
    allowance = MAX_PREDICTION_LOSS * (is_consistent or restores_sign)
    # A slow term predicts a slow signal as well as the scene does, so chance alone can give it a small gain.
    is_confounded = fit.has_correlated_signal and terms[0].kind in SLOW_KINDS and not is_confirmed
    min_gain = STRICT_PREDICTION_GAIN if is_confounded else terms[0].min_prediction_gain
    return compute_prediction_gain(fit, reduced) + allowance - min_gain


def _validate_offset(fit: DisturbanceFit) -> DisturbanceFit:
    """Fix a significant offset at 0 if it predicts held-out readings worse, or makes an image from grey masks negative.

    Noise in recorded masks biases the scene's mean towards 0 (regression dilution), and an offset takes up the rest.
    That even predicts held-out readings better.
    """
    patterns = fit.index_map.patterns
    is_measured = fit.likelihood.has_redundancy and not patterns.is_unstructured  # by every pair or set of phases
    if is_measured or not (fit.index_map.is_detection_enabled and fit.significant_offset):
        return fit
    zero = OffsetTerm(fit.offset_term.basis, FIXED_PARAMETER_STD, has_ard_prior=False).mark_forced()
    reduced = fit.refit_terms([zero if term is fit.offset_term else term for term in fit.terms], TRIAL_ITERATIONS)
    gain = compute_prediction_gain(reduced, fit)
    is_diluted = patterns.is_unstructured and fit.image.has_worse_signs(reduced.image) and patterns.is_grey
    return reduced if is_diluted or gain > MAX_PREDICTION_LOSS else fit


def validate_terms(fit: DisturbanceFit, allow_search: bool = True) -> DisturbanceFit:
    """Return `fit` refined, and with only the kinds of detected term that pass cross-validation.

    With `allow_search`, further terms may be added, as in place of the first rejected kind.
    """
    fit, rejected_kinds = _restore_gratings(refine_terms(fit, allow_search)), set[str]()
    undecided: DisturbanceFit | None = None
    while kinds := sorted({term.kind for term in fit.terms if term.is_detected}):
        subsets = [[term for term in fit.terms if term.is_detected and term.kind == kind] for kind in kinds]
        reduced_fits = [refine_terms(fit.refit_without(terms)) for terms in subsets]
        supports = [_compute_support(fit, *pair) for pair in zip(reduced_fits, subsets, strict=True)]
        if (support := min(supports)) > 0:
            return _validate_offset(fit)
        rejected_kinds.add(kinds[worst := supports.index(support)])
        # Undecided spikes are reported with a fix, so they must at least predict better.
        min_support = -MIN_PREDICTION_GAIN if kinds == ["outliers"] else -MAX_PREDICTION_LOSS
        undecided = fit if support > min_support and len(kinds) == 1 else undecided or fit.alternative
        fit = reduced_fits[worst]
        if allow_search and len(rejected_kinds) == 1 and (extended := select_terms(fit, rejected_kinds)) is not fit:
            fit = _restore_gratings(refine_terms(extended))
    fit.alternative = fit.alternative or undecided
    return _validate_offset(fit)
