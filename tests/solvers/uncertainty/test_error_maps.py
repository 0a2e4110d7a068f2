"""Calibration and invariances of error maps."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import singlepixel as sp
from singlepixel.inference.hyperparameters import HyperparameterEstimator
from singlepixel.inference.modes import get_modes
from singlepixel.solvers.uncertainty import posterior_variance
from singlepixel.solvers.uncertainty.coarse_gaps import compute_gap_fraction
from singlepixel.solvers.uncertainty.error_maps import predict_error
from tests.solvers.helpers import assert_close, compute_dense_posterior, compute_total_rms, create_random_blocks

SMALL_PATTERNS = sp.hadamard((12, 20), 0.3)


@pytest.mark.parametrize("method", ["best", "fast", "tv", "pinv"])
@pytest.mark.parametrize(("family", "noise"), [(sp.hadamard, 0), (sp.hadamard, 1), (sp.bernoulli, 0.3)])
def test_error_map_predicts_magnitude_and_location_of_error(method, family, noise, load_test_image):
    scenes, patterns = (
        np.stack([load_test_image((40, 40), name) for name in ("camera", "astronaut", "coffee")]),
        family(40, 0.2),
    )
    solve, readings = sp.Reconstructor(patterns, method), sp.simulate(scenes, patterns, noise)
    actual, predicted = np.abs(solve(readings) - scenes), sp.error_map(solve, readings)
    assert 0.8 < np.mean(actual < 1.645 * predicted) < 0.97
    assert compute_total_rms(predicted) == pytest.approx(compute_total_rms(actual), rel=0.35)
    assert compute_total_rms(actual[predicted > np.median(predicted)]) > 1.4 * compute_total_rms(
        actual[predicted < np.median(predicted)]
    )


def test_error_map_flags_aliased_grating():
    row, column = np.indices((64, 64))
    scene, patterns = 0.5 + 0.4 * np.cos(0.9 * row + 0.7 * column), sp.hadamard(64, 0.1)
    solve, readings = sp.Reconstructor(patterns), patterns.forward(scene)
    assert compute_total_rms(sp.error_map(solve, readings)) > compute_total_rms(solve(readings) - scene) / 3 > 0.03


@settings(max_examples=10)
@given(st.sampled_from(["best", "fast", "wiener", "cgd"]), st.integers(-9, 9), st.sampled_from([-1, 1]))
def test_error_map_is_scale_equivariant(method, power, sign):
    readings, solve = SMALL_PATTERNS.forward(np.tri(12, 20)), sp.Reconstructor(SMALL_PATTERNS, method)
    scaled = sp.error_map(solve, sign * 10.0**power * readings, noise=0.1 * 10.0**power)
    assert_close(scaled / 10.0**power, sp.error_map(solve, readings, noise=0.1), rtol=1e-2)


def test_error_map_is_independent_of_previous_calls(load_test_image):
    first, second = SMALL_PATTERNS.forward(np.stack([load_test_image((12, 20)), np.tri(12, 20)]))
    solve = sp.Reconstructor(SMALL_PATTERNS, "fast")
    both = sp.error_map(solve, np.stack([first, second])[:, None])
    assert both.shape == (2, 1, 12, 20)
    for previous, noise in ((first, None), (second, None), (first, 3.0)):
        solve(previous, noise)
        assert_close(sp.error_map(solve, first), both[0, 0], rtol=1e-3)


def test_error_map_reuses_cached_stages(load_test_image, monkeypatch):
    solve, readings = sp.Reconstructor(SMALL_PATTERNS), SMALL_PATTERNS.forward(load_test_image((12, 20)))
    solve(readings)
    monkeypatch.setattr(solve.model, "run_stage", None)
    assert sp.error_map(solve, readings).min() > 0


@pytest.mark.parametrize("method", ["best", "wiener"])
def test_error_map_agrees_for_tensors(method, load_test_image):
    solve, readings = (
        sp.Reconstructor(SMALL_PATTERNS, method, 0.1),
        SMALL_PATTERNS.forward(load_test_image((12, 20)))[None],
    )
    expected = sp.error_map(solve, readings)
    assert_close(sp.error_map(solve, torch.tensor(readings)), expected)
    modes = solve.solver.modes
    estimate = HyperparameterEstimator(modes)(torch.tensor(readings), torch.tensor([[0.1]], dtype=torch.float64))
    on_device = (
        solve.solver.predict_error(estimate)
        if method == "best"
        else posterior_variance.compute_posterior_std(modes, estimate)
    )
    assert_close(on_device, expected, rtol=1e-2)


@pytest.mark.parametrize("method", ["best", "wiener", "pinv"])
def test_error_map_equals_noise_at_full_sampling(method, load_test_image):
    patterns = sp.hadamard(16, coding="signed")
    solve, readings = sp.Reconstructor(patterns, method), patterns.forward(load_test_image((16, 16)))
    assert sp.error_map(solve, readings, 0).max() < 1e-9
    assert compute_total_rms(sp.error_map(solve, readings, 1e-4)) == pytest.approx(1e-4 / 16, rel=0.1)
    assert not sp.error_map(solve, 0 * readings).any()


def test_error_map_is_nonzero_when_inferred_noise_is_zero(load_test_image):
    patterns = sp.hadamard(16, coding="signed")
    solve, readings = sp.Reconstructor(patterns), patterns.forward(load_test_image((16, 16)))
    assert sp.expected_psnr(sp.error_map(solve, readings), solve(readings)) < 75


@pytest.mark.parametrize("patterns", [sp.hadamard(16, 0.3, coding="signed"), create_random_blocks(16, 5, 0.2)], ids=str)
def test_compute_posterior_std_matches_dense_posterior(patterns, load_test_image, monkeypatch):
    readings, solve = patterns.forward(load_test_image((16, 16))), sp.Reconstructor(patterns, "wiener", 0.2, 0)
    estimate = HyperparameterEstimator(get_modes(patterns))(readings[None], np.array([[0.2]]))
    variance = estimate.prior_scale.item() * np.diag(
        compute_dense_posterior(patterns, estimate.noise_to_signal_ratio.item())[1]
    )
    assert_close(predict_error(solve, readings).ravel(), variance**0.5, rtol=1e-3)
    monkeypatch.setattr(posterior_variance, "_MAX_MATRIX_SIZE", 0)
    assert compute_total_rms(predict_error(solve, readings).ravel() / variance**0.5 - 1) < 0.2
    assert compute_total_rms(predict_error(solve, readings)) == pytest.approx(variance.mean() ** 0.5, rel=0.05)


def test_compute_gap_fraction_is_positive_only_for_orders_that_omit_coarse_patterns():
    for order in ("natural", "sequency", "random"):
        assert compute_gap_fraction(get_modes(sp.hadamard(32, 0.25, order=order))) > 0
    for patterns in (sp.hadamard(32, 0.25), sp.fourier(32, 0.1), sp.block(32, 0.25), sp.bernoulli(16, 0.6)):
        assert compute_gap_fraction(get_modes(patterns)) == 0


def test_error_map_is_inflated_only_if_held_out_readings_contradict_it(load_test_image, monkeypatch):
    scene, patterns = load_test_image(), sp.bernoulli(32, 0.3)
    solve, readings = sp.Reconstructor(patterns, "fast", 0), patterns.forward(scene)
    calibrated = sp.error_map(solve, readings)
    assert_array_equal(sp.error_map(solve, readings, validate=True), calibrated)
    run_head = solve.model.run_error_head
    monkeypatch.setattr(solve.model, "run_error_head", lambda *arguments: run_head(*arguments) - np.log(20))
    assert 0.3 < compute_total_rms(sp.error_map(solve, readings, validate=True)) / compute_total_rms(calibrated) < 1.2


def test_error_map_of_more_accurate_method_is_below_that_of_best(load_test_image):
    scene, patterns = load_test_image(), sp.bernoulli(32, 0.3)
    best, readings = sp.Reconstructor(patterns, noise=0), patterns.forward(scene)

    class OracleSolver(sp.Solver):
        """Has a quarter of the error of "best", as a model tuned to the specimen might."""

        def __call__(self, rows):
            scale = rows[0, 0] / readings[0]
            return 0.75 * scale * scene + 0.25 * sp.Reconstructor(self.patterns, noise=0)(rows)

    solve = sp.Reconstructor(patterns, OracleSolver(), 0)
    assert_close(sp.error_map(solve, readings), sp.error_map(best, readings) / 4, rtol=0.05)


def test_expected_psnr_matches_definition():
    errors, images = np.stack([np.full((4, 4), 0.1), np.zeros((4, 4))]), -10 * np.ones((2, 4, 4))
    assert sp.expected_psnr(errors, images).tolist() == [pytest.approx(40), np.inf]
    assert sp.expected_psnr(errors[0], images[0], peak=1) == pytest.approx(20)
