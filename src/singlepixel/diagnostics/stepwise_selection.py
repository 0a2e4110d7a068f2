"""Stepwise Bayesian selection of disturbance terms: forward by model evidence, backward by Wald tests."""

from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.base import FaultModel, FitInput
from singlepixel.diagnostics.cross_validation import compute_prediction_gain
from singlepixel.diagnostics.likelihood import ResidualLikelihood
from singlepixel.diagnostics.models import FAULT_MODELS
from singlepixel.diagnostics.models.fluctuation import FluctuationModel
from singlepixel.diagnostics.regression import MAX_ITERATIONS, TRIAL_ITERATIONS, DisturbanceFit, fit_terms
from singlepixel.diagnostics.score_test import ScoreStatistics
from singlepixel.diagnostics.terms import DEFAULT_PENALTY_NATS, MissingSamplesTerm, SceneMeanTerm, Term

_MAX_FORWARD_STEPS = 6
"""A run that needs more terms has a fault outside these models, and further terms would only overfit it."""
_IMAGE_PENALTY_NATS = 12.0
"""A further penalty under the image prior, whose weights are approximate. Real disturbances gain hundreds there."""
_get_scores = lru_cache(maxsize=1)(ScoreStatistics)


def fit_initial_model(
    likelihood: ResidualLikelihood,
    samples: NDArray,
    raw_samples: NDArray,
    terms: Sequence[Term] = (),
    max_iterations: int = MAX_ITERATIONS,
) -> DisturbanceFit:
    """Fit `terms` and the forced terms: the scene's mean, samples missing through a lag, and the fault models' own.

    `samples` are calibrated and normalized. `raw_samples` are the same samples before calibration.
    """
    index_map = likelihood.index_map
    run = FitInput(index_map, index_map.to_time_series(samples), raw_samples)
    is_mean_observable = likelihood.modes.is_mean_observable or index_map.playlist.split
    model = [SceneMeanTerm(index_map.uniform_response, is_mean_observable, run.peak).mark_forced(), *terms]
    if len(missing_indices := np.arange(index_map.sample_count, run.length)):
        model.append(MissingSamplesTerm(missing_indices, run.length, 2 * run.peak).mark_forced())
    forced_types = {type(term) for term in terms if term.is_forced and not term.kind}
    model += [t for fault in FAULT_MODELS for t in fault.create_forced_terms(run) if type(t) not in forced_types]
    return fit_terms(likelihood, run.series, model, max_iterations)


def _find_insignificant_terms(fit: DisturbanceFit) -> list[Term]:
    """Return the selected terms whose Wald statistic is below their penalty.

    The posterior is conditioned on each removal before the next test, since two terms can be collinear.
    """
    parameters, covariance = np.concat([term.parameters for term in fit.terms]) / fit.prior_std, fit.covariance
    # A noise model is left to cross-validation, since its prior adapts to its parameters.
    terms = [term for term in fit.selected_terms if not term.is_noise_model]
    # The Wald statistic overstates a spike, which the heavy tails would partly explain.
    max_gains = {term: fit.estimate_removal_cost([term]) for term in terms}
    columns = {term: i.start + np.flatnonzero(term.is_amplitude) for term, i in fit.get_slices().items()}
    extra_penalty = 0 if fit.likelihood.is_linear else _IMAGE_PENALTY_NATS

    def compute_net_gain(term: Term) -> float:
        amplitudes, block = parameters[columns[term]], covariance[np.ix_(columns[term], columns[term])]
        gain = min(amplitudes @ np.linalg.lstsq(block, amplitudes)[0] / 2, max_gains[term])
        return float(gain - term.penalty - extra_penalty) if term.is_physical else -np.inf

    gains, removed_terms = {term: compute_net_gain(term) for term in terms}, []
    while gains and gains.pop(worst := min(gains, key=gains.__getitem__)) < 0:
        removed_terms.append(worst)
        indices = columns[worst]
        term_covariance, cross_covariance = covariance[np.ix_(indices, indices)], covariance[indices]
        slopes = np.linalg.lstsq(term_covariance, cross_covariance)[0].T
        parameters, covariance = parameters - slopes @ parameters[indices], covariance - slopes @ cross_covariance
        # Only the terms that are correlated with the removed one have changed.
        gains |= {term: compute_net_gain(term) for term in gains if np.abs(slopes[columns[term]]).max() > 0.01}
    return removed_terms


def run_backward_elimination(fit: DisturbanceFit) -> DisturbanceFit:
    """Remove insignificant terms and refit, until every selected term is significant."""
    while terms := _find_insignificant_terms(fit):
        fit = fit.refit_without(terms)
    return fit


def _fit_proposal(fit: DisturbanceFit, proposal: list[Term]) -> DisturbanceFit:
    """Return a short trial fit with the terms of `proposal` added."""
    terms = [term.copy_with_wide_prior() for term in fit.terms if term.is_forced]
    terms += [term for term in fit.selected_terms if term.kind not in proposal[0].superseded_kinds]
    # A noise model converges more slowly, since it alternates with the residuals' distribution.
    trial = fit.refit_terms(terms + proposal, MAX_ITERATIONS if proposal[0].is_noise_model else TRIAL_ITERATIONS)
    return run_backward_elimination(trial) if len(proposal) > 1 else trial


def _compute_trial_cost(trial: DisturbanceFit) -> float:
    """Return the cost with a penalty on an offset, with which an added waveform can imitate a gain, and the reverse.

    If both need an offset, the added one is preferred: the offset of a fluctuating gain is poorly determined.
    """
    has_gain = any(term.is_noise_model and not term.is_linear for term in trial.terms)
    # Only the first pair measures the offset, so it has that pair's noise, which the redundancy shows.
    noise_std = sum(distribution.variances.max() for distribution in trial.distributions[1:]) ** 0.5
    return trial.cost + DEFAULT_PENALTY_NATS * (1 + has_gain) * bool(abs(trial.significant_offset) > 2 * noise_std)


def run_forward_selection(
    fit: DisturbanceFit, faults: Sequence[FaultModel] = FAULT_MODELS, excluded_kinds: Collection[str] = ()
) -> DisturbanceFit:
    """Add the proposal of `faults` that raises the evidence most, and repeat. Terms of `excluded_kinds` are skipped."""
    is_plain_scan = fit.index_map.has_local_masks and not fit.likelihood.has_redundancy
    if is_plain_scan and not fit.image.has_mixed_signs:
        return fit  # any term could be part of the scene
    for _ in range(_MAX_FORWARD_STEPS):
        proposals = (proposal for fault in faults for proposal in fault.propose_terms(_get_scores(fit)))
        trials = (_fit_proposal(fit, proposal) for proposal in proposals if proposal[0].kind not in excluded_kinds)
        best = min((trial for trial in trials if trial.is_physical), key=_compute_trial_cost, default=fit)
        if best.cost < fit.cost:
            best = run_backward_elimination(best.refit_terms(best.terms))
        if best.cost > fit.cost - 1:  # a smaller gain is only further convergence
            break
        fit = best
    return fit


def select_terms(fit: DisturbanceFit, excluded_kinds: Collection[str] = ()) -> DisturbanceFit:
    """Explain the residuals of `fit` by parametric terms and by correlated noise, and extend the better with the other.

    A greedy search over both at once would let correlated noise absorb any fault that needs several terms.
    """
    parametric = run_forward_selection(fit, FAULT_MODELS, {"fluctuation", *excluded_kinds})
    stochastic = run_forward_selection(fit, [FluctuationModel()], {"drift", *excluded_kinds})
    # The inverse of a slow response gains evidence merely by whitening correlated noise.
    has_response = any(term.kind == "response" for term in parametric.selected_terms)
    is_whitening = has_response and stochastic is not fit and compute_prediction_gain(stochastic, parametric) > 0
    if stochastic is not fit and (is_whitening or stochastic.cost < parametric.cost):
        return run_forward_selection(stochastic, FAULT_MODELS, excluded_kinds)
    return fit if parametric is fit else run_forward_selection(parametric, [FluctuationModel()], excluded_kinds)
