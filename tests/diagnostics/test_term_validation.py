"""Rejection of terms that the scene itself explains."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import singlepixel as sp
from tests.target_cases import get_fault_kinds, simulate_target


@pytest.mark.parametrize("period", [4.3, 7.1, 11.6, 23.0])
@pytest.mark.parametrize("noise", [0.5, 2])
def test_diagnose_noisy_grating_has_no_outliers(period, noise):
    patterns, grating = sp.hadamard(64), (1 + np.cos(2 * np.pi * np.arange(64) / period + 1)) / 2 + np.zeros((64, 1))
    report = sp.diagnose(sp.simulate(grating, patterns, noise), patterns)
    assert "outliers" not in [finding.kind for finding in report.findings]


@pytest.mark.parametrize("target", ["edge", "slit", "narrow bars"])
def test_validate_terms_rejects_spikes_in_sparse_spectrum(target):
    patterns = sp.hadamard(32, 0.3)
    assert get_fault_kinds(simulate_target(target, patterns, 0.1), patterns) == []


def test_validate_terms_rejects_terms_that_model_pattern_order():
    """A square-law detector makes the sums of pairs depend on the pattern, and so vary with time."""
    patterns = sp.haar(32, 0.3, coding="pairs")
    kinds = get_fault_kinds(simulate_target("edge", patterns, 0.1) ** 2, patterns)
    assert not {"drift", "flicker", "fluctuation", "lag"} & set(kinds)


def get_actions(readings, patterns):
    return {finding.kind: finding.action for finding in sp.diagnose(readings, patterns).findings}


def test_validate_terms_rejects_response_for_cyclic_bars(rng):
    patterns = sp.cyclic((15, 17), 0.6)
    readings = rng.normal(patterns.forward(np.indices(patterns.shape)[0] // 4 % 2), 0.05)
    assert "correct" not in get_actions(readings, patterns).values()


def test_validate_terms_rejects_response_for_continuous_cyclic_scan(load_test_image, rng):
    patterns = sp.cyclic((15, 17))
    signal = patterns.forward(load_test_image(patterns.shape))
    readings = rng.normal(0.75 * signal + 0.125 * (np.roll(signal, 1) + np.roll(signal, -1)), 0.05)
    assert "correct" not in get_actions(readings, patterns).values()


def test_validate_terms_keeps_and_reports_grating_on_photo(load_test_image, rng):
    patterns = sp.hadamard(32, 0.5)
    readings = rng.normal(patterns.forward(load_test_image() + 0.15 * (np.arange(32) // 2 % 2)), 0.05)
    result = sp.Run(readings, patterns).reconstruct("wiener")
    assert [(finding.kind, finding.action) for finding in result.report.findings] == [("outliers", "report")]
    assert_array_equal(result.measurements.readings, readings)


def test_validate_terms_removes_spikes_from_stripes():
    patterns = sp.hadamard(32, 0.5)
    readings = simulate_target("narrow bars", patterns, 0.05) + 60 * np.isin(np.arange(512), (100, 250, 400))
    assert sp.diagnose(readings, patterns).fix == {"drop": (100, 250, 400)}


def test_validate_terms_rejects_offset_from_noisy_masks(load_test_image, rng):
    frequencies, scene = np.fft.fftfreq(16), load_test_image((16, 16))
    pupil = np.hypot(*np.meshgrid(frequencies, frequencies)) < 0.25
    speckle = np.abs(np.fft.ifft2(pupil * np.exp(2j * np.pi * rng.random((150, 16, 16))))) ** 2
    speckle /= speckle.mean()
    result = sp.Run(np.tensordot(speckle, scene), sp.custom(rng.normal(speckle, 0.05))).reconstruct("wiener")
    assert result.offset == 0
    assert result.image.mean() == pytest.approx(scene.mean(), rel=0.02)


def test_validate_terms_rejects_response_that_whitens_vibration(load_test_image, rng):
    patterns = sp.hadamard(32, 0.5, coding="pairs")
    vibration = 0.02 * np.sin(2 * np.pi * np.cumsum(np.linspace(0.07, 0.11, len(patterns))))
    readings = rng.normal(patterns.forward(load_test_image()) * (1 + vibration), 0.05)
    assert "response" not in get_actions(readings, patterns)


def test_validate_terms_rejects_spikes_that_erase_grating(rng):
    """A photoresistor's hysteresis disturbs the largest pairs. Imputing those would also make a false lag fit."""
    patterns = sp.hadamard(16, 0.5, coding="pairs")
    readings = patterns.forward(np.cos(np.tensordot([0.5, 0.9], np.indices((16, 16)), 1)) / 2 + 0.5)
    for index in range(1, len(readings)):
        change = readings[index] - readings[index - 1]
        readings[index] -= (0.25 if change < 0 else 0.05) * change
    assert "stop" not in get_actions(rng.normal(readings, 0.02), patterns).values()


@pytest.mark.parametrize("noise", [0.02, 0.3])
def test_diagnose_true_offset_is_not_nonlinearity(noise):
    patterns = sp.hadamard(32, 0.3)
    readings = simulate_target("slit", patterns, noise)
    assert get_fault_kinds(readings + 0.1 * readings.mean(), patterns) == ["offset"]


def test_reconstruct_keeps_ramp_under_cyclic_masks(rng):
    """The readings of a ramp are a smooth curve in time, like drift."""
    patterns = sp.cyclic((15, 17), 0.5)
    readings = rng.normal(patterns.forward(np.indices(patterns.shape) / 16), 0.02)
    assert_array_equal(sp.Run(readings, patterns, motion=False).reconstruct("wiener").measurements.readings, readings)
