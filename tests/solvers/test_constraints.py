"""Constraints, bases and stopping rules of the iterative solvers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

import singlepixel as sp
from singlepixel.inference.modes import IterativeModes
from singlepixel.solvers.debiasing import debias_images
from singlepixel.solvers.wavelets import analyze_wavelets, synthesize_wavelets
from tests.solvers.helpers import build_measurement_matrix, compute_total_rms

PATTERNS = sp.bernoulli(16, 0.25)


def test_sparse_pixel_matches_linear_program(rng):
    readings = PATTERNS.forward(rng.random((16, 16)) ** 8)
    expected = linprog(np.ones(256), A_eq=build_measurement_matrix(PATTERNS), b_eq=readings)
    solver = sp.Sparse(iterations=1500, basis="pixel", nonnegative=True, debias=False)
    image = sp.Reconstructor(PATTERNS, solver, 0)(readings)
    assert image.min() == 0
    assert image.sum() == pytest.approx(expected.fun, rel=2e-3)
    assert_allclose(PATTERNS.forward(image), readings, rtol=5e-3)


def test_sparse_pixel_debiasing_recovers_signed_points_exactly():
    scene = np.zeros((16, 16))
    scene[[2, 7, 12, 13], [3, 11, 5, 14]] = 1, -0.4, 0.7, 0.2
    assert_allclose(sp.Reconstructor(PATTERNS, sp.Sparse(basis="pixel"), 0)(PATTERNS.forward(scene)), scene, atol=1e-9)


def test_debias_images_removes_shrinkage_with_iterative_modes():
    scenes = np.zeros((1, 16, 16))
    scenes[0, [2, 7, 12], [3, 11, 5]] = 1, 0.4, 0.7
    modes = IterativeModes(PATTERNS, use_identity_prior=True)
    assert_allclose(debias_images(modes, PATTERNS.forward(scenes), 0.8 * scenes, abs), scenes, atol=0.01)


def test_tv_support_determines_texture_with_fewer_pixels_than_readings(rng):
    aperture = np.hypot(*np.indices((16, 16)) - 7.5) < 3
    scene = aperture * rng.random((16, 16))
    image = sp.Reconstructor(PATTERNS, sp.TV(iterations=600, support=aperture), 0)(PATTERNS.forward(scene))
    assert_array_equal(image[~aperture], 0)
    assert_allclose(image, scene, atol=5e-3)


def test_tv_nonnegative_holds_at_full_sampling(rng):
    patterns = sp.hadamard(8)
    assert sp.Reconstructor(patterns, sp.TV(nonnegative=True), 0)(patterns.forward(rng.normal(size=(8, 8)))).min() == 0


def test_synthesize_wavelets_is_adjoint_of_analysis(rng):
    images, details = rng.normal(size=(2, 7, 10)), rng.normal(size=(9, 2, 7, 10))
    assert np.vdot(analyze_wavelets(images), details) == pytest.approx(np.vdot(images, synthesize_wavelets(details)))


def test_sparse_wavelet_recovers_rectangle():
    scene = np.pad(np.full((6, 8), 0.9), [(3, 7), (5, 3)], constant_values=0.2)
    image = sp.Reconstructor(PATTERNS, sp.Sparse(basis="wavelet"), 0)(PATTERNS.forward(scene))
    assert compute_total_rms(image - scene) < 0.01


@pytest.mark.parametrize("solver_type", [sp.TV, sp.Sparse, sp.AP, sp.CGD])
def test_solver_stops_at_tolerance_and_reports_residual(solver_type):
    run = sp.Run(PATTERNS.forward(np.tri(16, k=-10)), PATTERNS)
    early, late = (run.reconstruct(solver_type(iterations=3000, tolerance=value), 0) for value in (1e-2, 1e-3))
    assert late.residual <= 1e-3 < early.residual <= 1e-2
    assert late.record["residual"] == late.residual


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"basis": "curvelet"}, "dct, wavelet, pixel, got 'curvelet'"),
        ({"tolerance": -1}, "tolerance"),
        ({"support": np.zeros((16, 16))}, "0 everywhere"),
        ({"support": np.ones((8, 16))}, r"shape \(8, 16\), but the patterns are \(16, 16\)"),
    ],
)
def test_sparse_rejects_invalid_parameters(keywords, message):
    with pytest.raises(sp.InputError, match=message):
        sp.Reconstructor(PATTERNS, sp.Sparse(**keywords))


def test_sparse_pixel_selects_sparsest_of_images_with_equal_readings():
    rng, patterns, scene = np.random.default_rng(5), sp.hadamard(32, 0.2), np.zeros((32, 32))
    scene.flat[rng.choice(scene.size, 14, replace=False)] = rng.uniform(0.3, 1, 14)
    solver = sp.Sparse(basis="pixel", nonnegative=True, iterations=300, debias=False)
    readings = sp.simulate(scene, patterns, noise=0.01)
    assert abs(sp.Reconstructor(patterns, solver)(readings) - scene).max() > 0.1
    solver.debias = True
    assert_allclose(sp.Reconstructor(patterns, solver)(readings), scene, atol=0.01)
