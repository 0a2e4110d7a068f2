"""The derivatives of the regression terms."""

import numpy as np
from numpy.testing import assert_allclose

from singlepixel.diagnostics.models.filters import HighPassTerm, LowPassTerm
from singlepixel.diagnostics.models.flicker import SinusoidTerm
from singlepixel.diagnostics.models.fluctuation import PolynomialDriftTerm
from singlepixel.diagnostics.models.nonlinearity import DeadTimeTerm
from singlepixel.diagnostics.terms import apply_inverses, compute_value_and_jacobian


def test_compute_value_and_jacobian_matches_finite_differences(rng):
    values = 1 + 0.1 * rng.standard_normal(60)
    terms = [
        DeadTimeTerm(values),
        HighPassTerm(60, 1),
        LowPassTerm(60, 1),
        *(PolynomialDriftTerm(60, 3, 1, is_gain) for is_gain in (False, True)),
        *(SinusoidTerm(0.2, 60, 1, is_gain) for is_gain in (False, True)),
    ]
    terms = [term.copy_with_parameters(0.3 * term.prior_std * rng.random(term.size), 1) for term in terms]
    jacobian_rows = iter(compute_value_and_jacobian(values, terms)[1:])
    for index, term in enumerate(terms):
        for step in 1e-7 * np.eye(term.size):
            perturbed = [*terms[:index], term.copy_with_parameters(term.parameters + step, 1), *terms[index + 1 :]]
            difference = (apply_inverses(values, perturbed) - apply_inverses(values, terms)) / 1e-7
            assert_allclose(difference, next(jacobian_rows), rtol=1e-3, atol=1e-3)
