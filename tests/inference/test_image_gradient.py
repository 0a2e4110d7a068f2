"""The image gradient and its adjoint."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from singlepixel.inference.image_gradient import apply_gradient_adjoint, compute_image_gradient

parametrize_shapes = pytest.mark.parametrize("shape", [(3, 5, 7), (2, 1, 4), (2, 4, 1)])


@parametrize_shapes
def test_compute_image_gradient_matches_forward_differences(shape, rng):
    images = rng.standard_normal(shape)
    expected = [np.diff(images, axis=axis, append=images.take([-1], axis)) for axis in (1, 2)]
    assert_array_equal(compute_image_gradient(images), np.stack(expected, axis=1))


@parametrize_shapes
def test_apply_gradient_adjoint_passes_dot_test(shape, rng):
    images, field = rng.standard_normal(shape), compute_image_gradient(rng.standard_normal(shape))
    assert_allclose(np.vdot(compute_image_gradient(images), field), np.vdot(images, apply_gradient_adjoint(field)))
