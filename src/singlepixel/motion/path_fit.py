"""Maximum marginal likelihood estimation of a path by Fisher scoring."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.motion.forward_model import is_path_supported
from singlepixel.motion.identifiability import needs_adapted_prior
from singlepixel.motion.moving_object import create_object_operator
from singlepixel.motion.noise_ratio import is_ratio_converged, solve_with_probes, update_ratio
from singlepixel.motion.path_prior import PathPosterior, PathPrior, select_parameters
from singlepixel.motion.posterior import GaussianModel, PosteriorMean, build_time_basis
from singlepixel.motion.score import expand_likelihood
from singlepixel.motion.score_test import Hypothesis

_MAX_ITERATIONS, _INFORMATION_ITERATIONS = 20, 6
_COARSE_ITERATIONS = 4
"""Far from the maximum, the evidence understates the motion, and an adapted prior would preserve the ghosting. So the
first iterations keep the initial priors of the path and the canvas."""
_CURVE_STD, _CURVE_BANDWIDTH = 0.4, 8
_MAX_STEP, _TOLERANCE = 1.0, 0.02
"""In pixels."""
_MIN_EXTENT = 0.25
"""In pixels. Compensating less motion than this costs more in interpolation than it gains."""
_MAX_RELAXATION = 4.0
_CONCLUSIVE_EVIDENCE = 50.0
"""In nats. A uniform path with less may follow shake, which saturates the test for curvature."""
_INITIAL_RATIO, _MIN_TEST_RATIO, _MIN_RATIO = 3.0, 0.3, 0.03
"""In units of `typical_power`. A high ratio leaves only coarse detail, whose likelihood has fewer false maxima."""


@dataclass(frozen=True)
class PathFit:
    """A path, whose poses `model` holds, and the `solution` along it."""

    model: GaussianModel
    """Its prior is adapted to the canvas."""
    solution: PosteriorMean
    parameters: NDArray
    """The (3, order) coefficients of `build_time_basis`, for each axis of the pose."""
    is_free: NDArray
    posterior: PathPosterior

    @property
    def is_significant(self) -> bool:
        """Whether the path has evidence, and is long enough to compensate."""
        return bool(self.posterior.evidence > 0 and np.ptp(self.model.operator.poses, axis=0).max() > _MIN_EXTENT)


type _Start = tuple[NDArray, NDArray, PathPrior]
"""The initial parameters, the mask of the free ones, and their prior."""


def _update_relaxation(relaxation: float, step: NDArray, previous_step: NDArray) -> float:
    """Return the next factor on the step. The information overstates the curvature, since the canvas prior adapts."""
    alignment, norms = np.vdot(step, previous_step), np.linalg.norm(step) * np.linalg.norm(previous_step)
    if alignment > norms / 2:
        return min(1.4 * relaxation, _MAX_RELAXATION)
    return 0.6 * relaxation if alignment < 0 else relaxation


def _run_fisher_scoring(
    model: GaussianModel, readings: NDArray, solution: PosteriorMean, start: _Start, coarse_count: int
) -> PathFit:
    """Improve the path of `model` and its `solution`. The first `coarse_count` iterations keep the initial priors."""
    parameters, is_free, prior = start
    basis = build_time_basis(model.projection.times, parameters.shape[1])
    ratio, relaxation, step = solution.ratio, 1.0, np.zeros_like(parameters)
    for iteration in range(_MAX_ITERATIONS):
        if iteration:
            model = model.replace_operator(model.operator.replace_poses((parameters @ basis).T))
        model = model.adapt_prior(solution) if iteration >= coarse_count else model
        solution = solve_with_probes(model, readings, ratio, solution)
        ratio = max(update_ratio(model, solution), _MIN_RATIO * model.typical_power)
        likelihood = expand_likelihood(model, solution, parameters, is_free, _INFORMATION_ITERATIONS)
        prior = prior if iteration < coarse_count else likelihood.select_prior()
        posterior, previous_step = likelihood.compute_posterior(prior), step
        fit = PathFit(model, solution, parameters, is_free, posterior)
        step = posterior.parameters - parameters
        relaxation = 1.0 if iteration == coarse_count else _update_relaxation(relaxation, step, previous_step)
        is_converged = relaxation * np.linalg.norm(step) < _TOLERANCE and is_ratio_converged(ratio, solution)
        if is_converged and iteration > coarse_count:
            break
        step_size = min(relaxation, _MAX_STEP / (abs(step @ basis).max() or 1.0))
        # Overshooting would leave parameters that the prior excludes, such as a rotation, which slows the operator.
        parameters = (parameters + step_size * step) * (posterior.parameters != 0)
        if not is_path_supported(model.operator.patterns.shape, (parameters @ basis).T):
            break
    return fit


def fit_paths(still: GaussianModel, readings: NDArray, hypothesis: Hypothesis, order: int) -> Iterator[PathFit]:
    """Yield a uniform path for the (len,) `readings`, and if that is not enough, one of `order` functions of time.

    An object gets only the uniform path.
    """
    patterns, first_prior, window = still.operator.patterns, hypothesis.prior, hypothesis.window
    if window is not None:
        still = still.replace_operator(create_object_operator(patterns, window))
    still, is_adapted = still.add_margins(), needs_adapted_prior(patterns)
    solution = solve_with_probes(still, readings, _INITIAL_RATIO * still.typical_power)
    uniform, curved = (select_parameters(order, count, window is None and not is_adapted) for count in (1, order))
    start = (zeros := np.zeros((3, order))), uniform, PathPrior(has_rotation=first_prior.has_rotation)
    yield (fit := _run_fisher_scoring(still, readings, solution, start, _COARSE_ITERATIONS))
    if window is not None or not (fit.is_significant or first_prior.curve_std):
        return
    model = fit.model if is_adapted else fit.model.reset_prior()  # an adapted prior hides part of the evidence
    tested = solve_with_probes(model, readings, max(fit.solution.ratio, _MIN_TEST_RATIO * model.typical_power))
    prior = expand_likelihood(model, tested, fit.parameters, curved, _INFORMATION_ITERATIONS).select_prior()
    if prior.curve_std or (first_prior.curve_std and fit.posterior.evidence < _CONCLUSIVE_EVIDENCE):
        # The uniform path is then a false maximum, so the curved one starts from a still scene.
        prior = PathPrior(True, first_prior.has_rotation and prior.has_rotation, _CURVE_STD, _CURVE_BANDWIDTH)
        yield _run_fisher_scoring(still, readings, solution, (zeros, curved, prior), _COARSE_ITERATIONS)


def refine_path(fit: PathFit, model: GaussianModel, readings: NDArray) -> PathFit:
    """Fit the path again under another `model` of the scene, which has the poses of `fit`."""
    return _run_fisher_scoring(model, readings, fit.solution, (fit.parameters, fit.is_free, PathPrior()), 0)
