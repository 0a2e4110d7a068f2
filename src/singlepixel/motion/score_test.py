"""The first test for motion: the evidence that the score at a still path gives, at a fraction of the cost of a fit."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.motion.forward_model import MAX_FACTORIZED_COUNT
from singlepixel.motion.identifiability import get_sharp_patterns, needs_adapted_prior
from singlepixel.motion.moving_object import create_object_operator, locate_object
from singlepixel.motion.noise_ratio import solve_with_probes
from singlepixel.motion.path_prior import PathPrior, QuadraticLikelihood, select_parameters
from singlepixel.motion.posterior import (
    MIN_TREND_ORDER,
    UNIFORM_TOLERANCE,
    GaussianModel,
    get_still_model,
    select_iteration_count,
)
from singlepixel.motion.score import expand_likelihood
from singlepixel.patterns import Patterns
from singlepixel.patterns.cyclic import CyclicPatterns

MAX_COSTLY_TEST_PIXELS, _MAX_SHORT_RUN_PIXELS = 128 * 128, 48 * 48
"""For larger images, any test but the stationary one for translation would add too much to every still run."""
_PRIORS = PathPrior(), PathPrior(False, True), PathPrior(True, False, 0.25, 5), PathPrior(True, False, 0.25, 12)
"""Uniform translation, uniform rotation, breathing and shake."""
_OBJECT_ITERATIONS = 10
_MIN_FREQUENCY_COUNT = 0.5
"""The effective number of frequencies, over the root of the pattern count. Photos have 0.7 or more."""
_MIN_STATISTIC, _STATISTIC_PER_PARAMETER = 6.5, 1.5
"""What twice the gain in log likelihood must exceed in total, and for each degree of freedom. Its mean is 1 each."""
_MIN_INEXACT_STATISTIC = 16.0
"""Replaces `_MIN_STATISTIC` under an adapted prior without an exact solver, which biases the score."""
_MIN_OBJECT_STATISTIC = 9.0
"""Replaces `_MIN_STATISTIC` for the best of many windows."""
_UNSUSPECTED_CURVE_PENALTY = 10.0
"""Added to the threshold for a curved path in a run without other symptoms, since its fit takes seconds."""


class Hypothesis(NamedTuple):
    """A kind of motion that a score test suggests."""

    excess: float
    """By how much the statistic exceeds its threshold."""
    prior: PathPrior
    window: NDArray | None = None
    """The (H, W) window of a moving object; None if the whole scene moves."""
    version_index: int = 0


def _select_settings(patterns: Patterns, is_adapted: bool) -> tuple[float, int]:
    """Return the test's noise-to-signal ratio in units of `typical_power`, and its number of CG iterations.

    A high ratio leaves only coarse detail, which keeps the score of a large motion from vanishing. But sinusoids
    measure that detail only at the start of the frame, and small masks locate nothing by it.
    """
    if not is_adapted:
        return 4.0, select_iteration_count(patterns, 4)
    return (10.0, 8) if isinstance(get_sharp_patterns(patterns), CyclicPatterns) else (0.3, 24)


def _compute_excess(likelihood: QuadraticLikelihood, prior: PathPrior, min_statistic: float) -> float:
    posterior = likelihood.compute_posterior(prior)
    threshold = min_statistic * max(1, likelihood.max_bias / _MIN_STATISTIC)
    return posterior.statistic - threshold - _STATISTIC_PER_PARAMETER * posterior.degrees_of_freedom


def _run_scene_test(still: GaussianModel, readings: NDArray, order: int, is_suspected: bool) -> Hypothesis:
    """Test the `still` model of the (len,) `readings` against paths of the scene with up to `order` functions of time.

    With an `order` of 1, the only test is for uniform translation.
    """
    model, min_statistic, is_adapted = still, _MIN_STATISTIC, needs_adapted_prior(still.operator.patterns)
    relative_ratio, iteration_count = _select_settings(still.operator.patterns, is_adapted)
    ratio = relative_ratio * still.typical_power
    solution = still.solve_posterior(still.projection(readings[None]), ratio, iteration_count)
    if is_adapted:  # otherwise the score's trace vanishes, so no probes are needed
        model = still.add_margins().adapt_prior(solution)
        solution = solve_with_probes(model, readings, ratio, iteration_count=iteration_count)
        min_statistic = min_statistic if model.is_exact else _MIN_INEXACT_STATISTIC
    is_tested = select_parameters(order, order, has_rotation=order > 1 and not is_adapted)
    likelihood = expand_likelihood(model, solution, np.zeros(is_tested.shape), is_tested, iteration_count)
    hypotheses = []
    for prior in _PRIORS:
        penalty = _UNSUSPECTED_CURVE_PENALTY if prior.curve_std and not is_suspected else 0.0
        hypotheses.append(Hypothesis(_compute_excess(likelihood, prior, min_statistic) - penalty, prior))
    return max(hypotheses, key=lambda hypothesis: hypothesis.excess)


def _run_object_test(still: GaussianModel, readings: NDArray) -> Hypothesis:
    """Test the `still` model of the (len,) `readings` against the uniform motion of one object."""
    solution = still.solve_posterior(still.projection(readings[None]), still.typical_power, _OBJECT_ITERATIONS)
    window, is_tested = locate_object(still, solution), select_parameters(1, 1, has_rotation=False)
    model = still.replace_operator(create_object_operator(still.operator.patterns, window))
    likelihood = expand_likelihood(model, solution, np.zeros(is_tested.shape), is_tested, _OBJECT_ITERATIONS)
    return Hypothesis(_compute_excess(likelihood, PathPrior(), _MIN_OBJECT_STATISTIC), PathPrior(), window)


def _has_line_spectrum(still: GaussianModel, readings: NDArray) -> bool:
    """Return whether a few frequencies hold the scene's detail, as for a grating, whose score is then meaningless."""
    ratio, iteration_count = _select_settings(still.operator.patterns, is_adapted=False)
    solution = still.solve_posterior(still.projection(readings[None]), ratio * still.typical_power, iteration_count)
    energies = solution.whitened.astype(float) ** 2
    pattern_count = len(readings) / still.operator.patterns.frames_per_pattern
    return bool(energies.sum() ** 2 < _MIN_FREQUENCY_COUNT * pattern_count**0.5 * np.sum(energies**2))


def _select_strongest(hypotheses: Iterable[Hypothesis]) -> Hypothesis:
    """Return the strongest of the `hypotheses`, of which there is one for each version of the readings."""
    index, hypothesis = max(enumerate(hypotheses), key=lambda pair: pair[1].excess)
    return hypothesis._replace(version_index=index)


def list_hypotheses(
    patterns: Patterns, times: NDArray, versions: NDArray, order: int, is_suspected: bool
) -> list[Hypothesis]:
    """Return the kinds of motion that are worth a fit, for (count, len) `versions` of the readings at these `times`.

    Unless motion `is_suspected` or the run is short, the only test is for uniform translation. Otherwise paths have up
    to `order` functions of time.
    """
    is_adapted, still = needs_adapted_prior(patterns), get_still_model(patterns, times, MIN_TREND_ORDER)
    is_uniform = abs(still.projection(versions)).max(axis=1).min() < UNIFORM_TOLERANCE
    if is_uniform or (is_adapted and not is_suspected and patterns.pixels > MAX_COSTLY_TEST_PIXELS):
        return []
    is_short = len(patterns) <= MAX_FACTORIZED_COUNT and patterns.pixels <= _MAX_SHORT_RUN_PIXELS
    order = order if is_suspected or is_short else 1
    model = get_still_model(patterns, times, max(order, MIN_TREND_ORDER))
    hypotheses = [_select_strongest(_run_scene_test(model, readings, order, is_suspected) for readings in versions)]
    if is_suspected and not is_adapted:
        local = _select_strongest(_run_object_test(still, readings) for readings in versions)
        hypotheses += [local] if local.excess > hypotheses[0].excess else []
    if not (is_suspected and is_adapted and is_short):  # there, the test misses half of the motions that the fit finds
        hypotheses = [hypothesis for hypothesis in hypotheses if hypothesis.excess > 0]
    return [] if hypotheses and _has_line_spectrum(still, versions[-1]) else hypotheses
