"""K-fold cross-validation over the patterns, which every correction and every printed fix must pass.

The evidence that selects a correction assumes a Gaussian image prior, so it also rewards a correction that only makes
an unusual scene more Gaussian. Held-out readings are predicted by the learned prior, which such a correction misleads.
"""

from functools import lru_cache

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.models.filters import LowPassTerm, apply_low_pass
from singlepixel.diagnostics.regression import DisturbanceFit
from singlepixel.diagnostics.terms import MissingSamplesTerm
from singlepixel.inference.folds import compute_log_losses, create_folds
from singlepixel.inference.modes import get_modes
from singlepixel.patterns import Patterns
from singlepixel.solvers.reconstructor import Reconstructor


@lru_cache(maxsize=2)
def _create_solvers(patterns: Patterns, is_complete: bool) -> list[tuple[NDArray, Reconstructor]]:
    """Return each fold with a solver for the other readings."""
    solvers = []
    for is_held_out in create_folds(patterns, is_complete):
        get_modes(patterns)  # keeps the factorization of the whole set in the cache, for the final image
        solvers.append((is_held_out, Reconstructor(patterns.chosen(~is_held_out), "fast", offset=0)))
    return solvers


def _compute_held_out_losses(fit: DisturbanceFit, is_complete: bool) -> NDArray:
    """Return the cached `compute_log_losses` of the corrected readings of `fit`, on all folds if `is_complete`."""
    if is_complete not in fit.held_out_losses:
        index_map, patterns = fit.index_map, fit.likelihood.modes.patterns
        readings = index_map.to_readings(fit.corrected_series)
        # An imputed value is fitted to its own sample, so the prediction is compared with what was recorded.
        imputations = (term.parameters @ term.basis for term in fit.get_terms(MissingSamplesTerm))
        targets = index_map.to_readings(sum(imputations, fit.corrected_series))
        residuals, is_scored = np.zeros(len(patterns)), np.zeros(len(patterns), bool)
        for is_held_out, solve in _create_solvers(patterns, is_complete):
            errors = targets - patterns.forward(solve(readings[~is_held_out]))
            residuals[is_held_out], is_scored[is_held_out] = errors[is_held_out], True
        # Filter the residuals again, or the inverse of a slow response would gain merely by whitening correlated noise.
        for term in fit.get_terms(LowPassTerm):
            series = index_map.scatter_readings(index_map.frame_signs * residuals)
            series = apply_low_pass(series, term.parameters[0]) * term.gain
            residuals = np.mean(index_map.frame_signs * series[index_map.sample_indices], axis=0)
        rows = residuals[is_scored].reshape(-1, patterns.frames_per_pattern)
        rows = rows[:, np.argsort(patterns.phases)] if patterns.phases else rows
        # The losses ignore the residuals' median. That of both signs is 0, so a wrong offset counts as an error.
        losses = compute_log_losses(np.concat([rows, -rows]), fit.likelihood.variance_floor)
        fit.held_out_losses[is_complete] = losses[: len(rows)]
    return fit.held_out_losses[is_complete]


def compute_prediction_gain(candidate: DisturbanceFit, reference: DisturbanceFit) -> float:
    """Return by how many standard errors `candidate` predicts held-out readings better than `reference`.

    The result is -inf if its image is more negative, however well it predicts.
    The terms were fitted to all the readings, so each fit is charged its effective number of parameters, as in AIC.
    The sums of a pattern's frames are ignored if `candidate` neither halves their error nor leaves it Gaussian. They
    then depend on the pattern, as with coherent light, and a term that follows them would model the patterns' order.
    """
    if not create_folds(reference.likelihood.modes.patterns) or candidate.image.has_worse_signs(reference.image):
        return -np.inf
    # Restoring a slow response filters the residuals, which needs all of them.
    is_complete = any(term.kind == "response" for term in candidate.terms + reference.terms)
    before, after = (_compute_held_out_losses(fit, is_complete) for fit in (reference, candidate))
    if before.shape == after.shape:
        if before.shape[1] > 1 and not (candidate.has_gaussian_redundancy or np.mean(before - after, 0)[0] > np.log(2)):
            before, after = before[:, 1:], after[:, 1:]
        variance = (before - after).sum(axis=1).var() / (before.size * before.shape[1])
    else:  # the wirings group the frames differently, so the losses are not paired
        variance = before.var() / before.size + after.var() / after.size
    count = reference.index_map.sample_count
    charge, reference_charge = (fit.effective_size - len(fit.imputed_indices) for fit in (candidate, reference))
    gain = (before.mean() - after.mean()) * count - (charge - reference_charge)
    return float(gain / np.hypot(variance**0.5 * count, 3))  # the charge is itself uncertain by a few nats
