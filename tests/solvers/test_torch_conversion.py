"""Gradients: `to_torch`, learnable masks, and the warning wherever a gradient is discarded."""

import copy

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import singlepixel as sp

HADAMARD, PAIRS, BERNOULLI = sp.hadamard(16, 0.3), sp.hadamard(16, 0.3, coding="pairs"), sp.bernoulli(16, 0.3)


@pytest.mark.parametrize(
    ("patterns", "method", "noise"),
    [
        (HADAMARD, "best", "auto"),
        (BERNOULLI, "fast", 0),
        (PAIRS, "wiener", "auto"),
        (BERNOULLI, "wiener", "auto"),
        (sp.fourier(16, 0.3), sp.TV(iterations=10, nonnegative=True), 0.1),
        (BERNOULLI, "pinv", "auto"),
    ],
    ids=["best", "fast", "wiener-pairs", "wiener-bernoulli", "tv", "pinv"],
)
def test_to_torch_matches_reconstructor_and_finite_differences(patterns, method, noise, load_test_image, rng):
    values = sp.simulate(load_test_image((16, 16))[None], patterns, noise=0.1)
    module, readings = sp.to_torch(patterns, method, noise), torch.tensor(values, requires_grad=True)
    images = module(readings)
    assert_allclose(images.detach(), sp.Reconstructor(patterns, method, noise)(values), atol=2e-4)
    (gradient,) = torch.autograd.grad(images, readings, weights := torch.tensor(rng.normal(size=images.shape)))
    # Part of the step follows the gradient, so that the derivative is large against float32 rounding.
    step = 2e-3 * (gradient / gradient.norm() + torch.tensor(rng.normal(size=values.shape)) / len(patterns) ** 0.5)
    with torch.no_grad():
        difference = ((module(readings + step) - module(readings - step)) * weights).sum() / 2
    assert_allclose(difference, (gradient * step).sum(), rtol=0.03)


def test_to_torch_gradient_is_finite_for_blank_scenes():
    readings = torch.tensor(HADAMARD.forward(np.ones((2, 16, 16))) * [[0], [1]], requires_grad=True)
    sp.to_torch(HADAMARD, "wiener")(readings).sum().backward()
    assert readings.grad.isfinite().all()


def test_to_torch_weight_gradient_matches_finite_difference(load_test_image):
    scene = torch.tensor(load_test_image((16, 16)))[None, None]
    original, readings = sp.to_torch(HADAMARD, "fast", 0), HADAMARD.forward(scene)
    module = copy.deepcopy(original)

    def compute_loss(model):
        return (model(readings, None, update_parameters=True) - scene).square().sum()  # deepinv's calling convention

    (initial := compute_loss(module)).backward()
    weight, losses = module.network.stages[-1].stem.weight, []
    with torch.no_grad():
        for size in (1e-3, -2e-3):
            weight += size * weight.grad / weight.grad.norm()
            losses.append(compute_loss(module))
        assert compute_loss(original) == initial
    assert_allclose((losses[0] - losses[1]) / 2e-3, weight.grad.norm(), rtol=0.03)


def test_custom_propagates_gradients_to_masks():
    masks, image = (torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in ((3, 2, 4), (2, 4)))
    assert torch.autograd.gradcheck(lambda m, x: sp.custom(m).adjoint(sp.custom(m).forward(x)), (masks, image))


def test_custom_follows_updates_of_learnable_masks(tmp_path):
    masks = torch.rand(20, 4, 4, requires_grad=True)
    patterns = sp.custom(masks)
    sp.Reconstructor(patterns, "pinv")
    with torch.no_grad():
        masks.square_()
    patterns.save(tmp_path / "p.npz")
    assert_array_equal(sp.load_patterns(tmp_path / "p.npz").masks(), masks.detach())
    readings = patterns.forward(torch.eye(4)).detach()
    assert_allclose(sp.reconstruct(readings, patterns, "pinv", 0), np.eye(4), atol=1e-4)


@pytest.mark.parametrize("function", [sp.reconstruct, lambda readings, patterns: sp.Reconstructor(patterns)(readings)])
def test_reconstruct_warns_when_detaching(function):
    with pytest.warns(UserWarning, match="the readings require gradients.*to_torch"):
        function(HADAMARD.forward(torch.ones(16, 16, requires_grad=True)), HADAMARD)


def test_to_torch_rejects_what_has_no_gradient():
    with pytest.raises(sp.InputError, match="no gradient to the masks"):
        sp.to_torch(sp.custom(torch.rand(3, 4, 4, requires_grad=True)))
    with pytest.raises(sp.InputError, match="discrete choice"):
        sp.to_torch(HADAMARD, "auto")
