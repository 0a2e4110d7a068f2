"""Properties that every pattern family must have."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import singlepixel as sp
from tests.pattern_cases import FULLY_SAMPLED_PATTERNS, UNDERSAMPLED_PATTERNS

parametrize_families = pytest.mark.parametrize("patterns", UNDERSAMPLED_PATTERNS.values(), ids=UNDERSAMPLED_PATTERNS)


def has_exact_basis(patterns):
    basis = patterns.basis()
    return basis and not (basis.is_oblique or basis.is_approximate)


@parametrize_families
def test_forward_and_adjoint_match_explicit_masks(patterns, rng):
    images, readings = rng.normal(size=(2, 3, *patterns.shape)), rng.normal(size=(2, 3, len(patterns)))
    masks = patterns.masks()
    assert_allclose(patterns.forward(images), np.einsum("khw,abhw->abk", masks, images), atol=1e-5)
    assert_allclose(patterns.adjoint(readings), np.einsum("khw,abk->abhw", masks, readings), atol=1e-5)
    assert_allclose(np.vdot(patterns.forward(images), readings), np.vdot(images, patterns.adjoint(readings)))
    assert_array_equal(patterns.masks(3, 7), masks[3:7])


@parametrize_families
def test_forward_torch_matches_numpy_and_gradient_is_adjoint(patterns, rng):
    image, weights = rng.normal(size=patterns.shape), rng.normal(size=len(patterns))
    tensor = torch.tensor(image, requires_grad=True)
    readings = patterns.forward(tensor)
    readings.backward(torch.tensor(weights))
    assert_allclose(readings.detach().numpy(), patterns.forward(image), atol=1e-8)
    assert_allclose(tensor.grad.numpy(), patterns.adjoint(torch.tensor(weights)).numpy(), atol=1e-8)


@pytest.mark.parametrize(
    "patterns",
    list(filter(has_exact_basis, (*UNDERSAMPLED_PATTERNS.values(), *FULLY_SAMPLED_PATTERNS.values()))),
    ids=repr,
)
def test_basis_is_orthonormal_and_decodes_readings(patterns, rng):
    basis = patterns.basis()
    coefficients, images = rng.normal(size=(2, len(basis.noise_variances))), rng.normal(size=(2, *patterns.shape))
    synthesized, analyzed = basis.synthesize_images(coefficients), basis.analyze_images(images)
    assert_allclose(basis.analyze_images(synthesized), coefficients, atol=1e-8)
    assert_allclose(np.vdot(analyzed, coefficients), np.vdot(images, synthesized))
    assert_allclose(basis.decode_readings(patterns.measure(images)), analyzed, atol=1e-8)
    sample_variances = basis.decode_readings(rng.normal(size=(200, len(patterns)))).var(axis=0)
    assert 0.5 < np.median(sample_variances / basis.noise_variances) < 2.1


@parametrize_families
def test_save_round_trip_preserves_masks(patterns, tmp_path):
    patterns.save(tmp_path / "patterns")
    loaded = sp.load_patterns(tmp_path / "patterns")
    assert loaded.family == patterns.family
    assert_array_equal(loaded.masks(), patterns.masks())
