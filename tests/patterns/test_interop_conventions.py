from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import singlepixel as sp


def test_interop_matches_deepinv_and_spyrit_conventions(rng):
    patterns, image = sp.hadamard(8, 0.4), rng.random((8, 8))
    mask, measurements = sp.to_deepinv(patterns, patterns.forward(image))
    sylvester = scipy.linalg.hadamard(8)
    assert_allclose(measurements, mask[0, 0] * (sylvester @ image @ sylvester) / 8, rtol=1e-5, atol=1e-8)
    imported, readings = sp.from_deepinv(SimpleNamespace(mask=mask), measurements)
    assert_allclose(readings, imported.forward(image), rtol=1e-5, atol=1e-8)
    order, count, pairs = sp.to_spyrit(patterns, patterns.forward(image))
    operator = SimpleNamespace(indices=np.argsort(-order.ravel(), kind="stable"), M=count, meas_shape=(8, 8))
    assert_allclose(pairs, sp.from_spyrit(operator).forward(image), rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("attributes", [{"fast": False}, {}])
def test_from_deepinv_rejects_singular_values(attributes, rng):
    with pytest.raises(sp.InputError, match="fast=True"):
        sp.from_deepinv(SimpleNamespace(mask=1 + rng.random((1, 64)), **attributes))
