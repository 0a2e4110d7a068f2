import numpy as np
import pytest
from numpy.testing import assert_allclose

import singlepixel as sp
from singlepixel.motion.canvas_prior import CanvasPrior
from singlepixel.motion.forward_model import KeyPoseOperator, ShiftedMaskOperator
from singlepixel.motion.posterior import GaussianModel, TrendProjection


@pytest.mark.parametrize("support_shape", [None, (7, 9)])
def test_canvas_prior_adjoint_matches_synthesis(support_shape, rng):
    prior = CanvasPrior((16, 16), support_shape).adapt_to_canvas(rng.random((7, 9)))
    x, y = rng.normal(size=(2, 1, 16, 16))
    assert_allclose(np.vdot(prior.synthesize_canvas(x), y), np.vdot(x, prior.apply_adjoint(y)), rtol=1e-5)


def test_solve_posterior_exact_matches_iterative_on_fold(rng):
    patterns = sp.bernoulli(8, 0.75)
    times, readings = np.linspace(-1, 1, len(patterns)), patterns.forward(rng.random((1, 8, 8)))
    arguments = patterns, np.outer(times, [1, -1, 0]), (16, 16), "linear"
    solutions = []
    for operator_type in ShiftedMaskOperator, KeyPoseOperator:
        model = GaussianModel(operator_type(*arguments), TrendProjection(patterns, times, 2))
        assert model.is_exact == (operator_type is ShiftedMaskOperator)
        model = model.select_readings(np.arange(len(patterns)) % 6 > 0)
        solutions.append(model.solve_posterior(model.projection(readings), 1.0, 100).coefficients)
    assert_allclose(*solutions, atol=0.01 * abs(solutions[0]).max())
