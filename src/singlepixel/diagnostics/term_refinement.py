"""Refinement of the selected terms: within their bounds, and under the image prior where the modes are weak."""

from collections import defaultdict
from copy import copy

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.image_prior import LOW_NEGATIVE_FRACTION, MIN_LOG_TV_RATIO, ImageGradientBlock
from singlepixel.diagnostics.likelihood import RELATIVE_NOISE_FLOOR
from singlepixel.diagnostics.models.nonlinearity import NonlinearityModel, is_dead_time_plausible
from singlepixel.diagnostics.models.outliers import OutlierModel, create_spike_terms
from singlepixel.diagnostics.regression import CHUNK_SIZE, TRIAL_ITERATIONS, DisturbanceFit, fit_terms
from singlepixel.diagnostics.score_test import ScoreStatistics
from singlepixel.diagnostics.stepwise_selection import run_backward_elimination, run_forward_selection
from singlepixel.diagnostics.terms import Term

_SPIKE_SEARCH_SIGMAS = 7.0
"""The z-score of a mode from which the image is searched for spikes. Few photos reach it."""
_MAX_INITIAL_SPIKES = 12
"""The number of the modes' outliers with which that search starts. It finds any others itself."""
_BLACK_QUANTILE = 0.05
"""The fraction of an image that is assumed to be black, when the mean is otherwise undetermined."""
_MAX_SEARCH_PIXELS = 2**13
"""The largest image that is searched for further terms. In larger ones, the coarse readings are a small fraction."""


def find_unconfirmed_terms(fit: DisturbanceFit) -> list[Term]:
    """Return the selected terms that gain no more than their penalty in the redundancy blocks."""
    index_map, groups = fit.index_map, defaultdict[object, list[Term]](list)
    # Two sinusoids, or spikes in both frames of a pair, can cancel in the sums, so they are tested together.
    for term in fit.selected_terms:
        groups[type(term), *index_map.pattern_indices[term.sample_indices]].append(term)
    unconfirmed = [g for g in groups.values() if fit.estimate_removal_cost(g, redundancy_only=True) <= g[0].penalty]
    return [term for group in unconfirmed for term in group]


def _refit_with_constraints(fit: DisturbanceFit) -> DisturbanceFit:
    """Drop the parameters that violate their bounds and refit, until none does. Return `fit` itself if none did."""
    while (terms := [term.apply_constraints(fit.get_standard_errors(term)) for term in fit.terms]) != fit.terms:
        fit = fit.refit_terms([term.copy_with_wide_prior() for term in terms if term], TRIAL_ITERATIONS)
    return fit


def _correct_black_level(fit: DisturbanceFit, image: NDArray) -> DisturbanceFit:
    """If every sample that measures the scene's mean is imputed, raise the mean until `image` is nonnegative."""
    mean, sign = fit.mean_term, np.sign(fit.mean_term.value)
    support = np.flatnonzero(np.abs(mean.basis[0]) > RELATIVE_NOISE_FLOOR)
    if not (len(support) and np.isin(support, fit.imputed_indices).all()):
        return fit
    image = sign * (mean.value + image - image.mean())
    black_level = np.median(image[image <= np.quantile(image, _BLACK_QUANTILE) + LOW_NEGATIVE_FRACTION * np.ptp(image)])
    # Move the other parameters along the posterior covariance, which leaves the residuals unchanged.
    index = fit.get_slices()[mean].start
    slopes = fit.covariance[index] * fit.prior_std / (fit.covariance[index, index] * fit.prior_std[index])
    step = -sign * min(black_level, 0) * mean.basis_scale * slopes
    terms = [t.copy_with_parameters(t.parameters + step[i], t.ard_precision) for t, i in fit.get_slices().items()]
    return fit.refit_terms(terms, 0)


def _refit_with_image_prior(fit: DisturbanceFit, should_search: bool) -> DisturbanceFit:
    """Select and fit the terms again under the image prior, and return them as a fit of the original likelihood."""
    block = ImageGradientBlock(fit.likelihood.mode_block, fit.distributions[0])
    image_likelihood, terms = copy(fit.likelihood), fit.terms
    image_likelihood.blocks = [block, *fit.likelihood.blocks[1:]]
    if should_search and fit.image.log_tv_ratio < MIN_LOG_TV_RATIO:  # spikes dominate the image
        spikes = create_spike_terms(ScoreStatistics(fit))[:_MAX_INITIAL_SPIKES]
        terms = fit.refit_terms(terms + spikes, TRIAL_ITERATIONS).terms
    image_fit = fit_terms(image_likelihood, fit.series, terms, TRIAL_ITERATIONS + 1)
    image_fit = _refit_with_constraints(run_backward_elimination(image_fit))
    if should_search:
        image_fit = run_forward_selection(image_fit, [OutlierModel(), NonlinearityModel()])
    # Image gradients do not constrain the mean.
    mean = fit_terms(fit.likelihood, image_fit.corrected_series, [fit.mean_term], TRIAL_ITERATIONS).mean_term
    terms = [mean if term is image_fit.mean_term else term for term in image_fit.terms]
    result = _correct_black_level(fit.refit_terms(terms, 0), block.image)
    result.covariance = image_fit.covariance
    return result


def _should_search_image(fit: DisturbanceFit) -> bool:
    """Return whether the modes may hide a term: heavy tails absorb moderate spikes, and an offset a dead time."""
    likelihood, index_map = fit.likelihood, fit.index_map
    if index_map.patterns.pixels > _MAX_SEARCH_PIXELS or likelihood.has_redundancy or index_map.has_local_masks:
        return False
    has_extreme_mode = np.max(fit.residuals[0] ** 2 / fit.distributions[0].variances) > _SPIKE_SEARCH_SIGMAS**2
    return bool(
        has_extreme_mode or is_dead_time_plausible(fit) or any(t.kind == "outliers" for t in fit.selected_terms)
    )


def _has_weak_parameters(fit: DisturbanceFit) -> bool:
    """Return whether only the modes determine some parameter other than the mean and the offset."""
    if not fit.likelihood.has_redundancy:
        return len(fit.covariance) > 2
    imputed_patterns = fit.index_map.pattern_indices[fit.imputed_indices]
    return len(set(imputed_patterns)) < len(imputed_patterns) or bool(find_unconfirmed_terms(fit))


def refine_terms(fit: DisturbanceFit, allow_search: bool = False) -> DisturbanceFit:
    """Return `fit` within the terms' constraints, and under the image prior if that is needed and affordable."""
    is_affordable = fit.index_map.patterns.pixels * len(fit.covariance) <= CHUNK_SIZE
    # Spikes can hide a scene. If other terms have not revealed one, no image fits and the prior does not apply.
    has_other_terms = any(term.kind != "outliers" for term in fit.selected_terms)
    has_no_scene = has_other_terms and fit.image.has_mixed_signs and not fit.image.has_structure
    if is_affordable and fit.likelihood.uses_diagonal_approximation and not has_no_scene:
        should_search = allow_search and _should_search_image(fit)
        if should_search or _has_weak_parameters(fit):
            return _refit_with_image_prior(fit, should_search)
    return _refit_with_constraints(fit)
