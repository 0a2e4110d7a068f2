"""The derivatives of the log marginal likelihood by the parameters of a path.

For a parameter with ``D = dK/dparameter``, and ``w = K^-1 y``, the score is ``(w' D w / scale - tr(K^-1 D)) / 2``. The
average information ``(D w)' K^-1 (D w) / (2 scale)`` is both its variance and its slope. The trace is the mean of
``w' D w`` over simulated readings. For a still scene under the stationary prior and masks that cover it, it vanishes.

Gilmour, Thompson and Cullis, "Average information REML", Biometrics 51, 1995.
"""

import numpy as np

from singlepixel.arrays import NDArray, to_float32
from singlepixel.motion.path_prior import QuadraticLikelihood
from singlepixel.motion.posterior import GaussianModel, PosteriorMean, build_time_basis
from singlepixel.motion.warps import differentiate_by_pose

_BIAS_PER_PATTERN = 0.012
"""Still photos reach 0.009, and a motion of 4 pixels gives about 0.1."""


def expand_likelihood(
    model: GaussianModel, solution: PosteriorMean, parameters: NDArray, is_tested: NDArray, iteration_count: int
) -> QuadraticLikelihood:
    """Return the log likelihood to second order in those of the model's (3, order) `parameters` where `is_tested`.

    The first row of `solution` is that of the readings. Any others are those of simulated readings with a scale of 1.
    """
    operator, projection, shape = model.operator.moving_part, model.projection, model.operator.patterns.shape
    is_function_used, scale = is_tested.any(axis=0), model.estimate_scale(solution)
    basis = to_float32(build_time_basis(projection.times, is_tested.shape[1])[is_function_used])
    backprojections = operator.apply_adjoint(basis * solution.weights[0])
    scores, products = [], []
    for axis in map(int, np.flatnonzero(is_tested.any(axis=1))):
        slopes = operator.measure_canvas(differentiate_by_pose(solution.coefficients, axis, shape))
        is_used = is_tested[axis, is_function_used]
        scores.append((slopes * solution.weights) @ basis[is_used].T)
        adjoints = differentiate_by_pose(backprojections[is_used], axis, shape, transpose=True)
        responses = model.predict_readings(model.prior.apply_adjoint(adjoints))
        products.append(basis[is_used] * slopes[0] + responses)
    observed, *simulated = np.concat(scores, axis=1).astype(float)
    # Stopping the solver early overestimates the information, which makes steps and tests conservative.
    solved = model.solve_posterior(projection(np.concat(products)), solution.ratio, iteration_count)
    score = observed / scale - sum(simulated) / max(len(simulated), 1)
    information = solved.compute_gram_matrix() / (2 * scale)
    max_bias = _BIAS_PER_PATTERN * len(model.operator.patterns) / model.operator.patterns.frames_per_pattern
    efficiency = len(simulated) / (1 + len(simulated)) or 1.0  # the simulated scores add their variance
    return QuadraticLikelihood(parameters, is_tested, efficiency * score, efficiency * information, max_bias)
