"""The joint fit of disturbances, for exports, partial runs and several rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import singlepixel as sp
from singlepixel.diagnostics.corrections import Corrections
from singlepixel.diagnostics.detection import check_readings
from singlepixel.preprocessing.display_sequence import Playlist
from tests.disturbance_cases import BINARY, PAIRS, apply_disturbances, compute_relative_error


@pytest.mark.parametrize("patterns", [BINARY, PAIRS, sp.fourier(32, 0.3), sp.bernoulli(20, 0.9)], ids=repr)
@pytest.mark.parametrize("names", [("flicker", "drift"), ("outliers", "response"), ("coupling",)], ids=str)
def test_check_readings_removes_combined_disturbances(names, patterns, load_test_image, rng):
    signal = patterns.forward(load_test_image(patterns.shape))
    readings = apply_disturbances(signal, names, rng)
    result = check_readings(readings, patterns, None, Corrections())
    assert set(names) <= {finding.kind for finding in result.report.findings if finding.action == "correct"}
    assert compute_relative_error(result.readings, signal) < 0.06
    corrected, corrected_patterns = sp.correct(readings, patterns, **result.report.corrections)
    assert compute_relative_error(corrected, corrected_patterns.forward(load_test_image(patterns.shape))) < 0.08


@pytest.mark.parametrize(("coding", "calibration"), [("signed", False), ("binary", True)])
def test_check_readings_fits_disturbances_in_acquisition_order(coding, calibration, load_test_image, rng):
    patterns, scene = sp.hadamard(32, 0.4, coding=coding), load_test_image()
    playlist = Playlist(len(patterns), coding == "signed", 1.0, calibration, rng.permutation(len(patterns)).tolist())
    samples = np.tensordot(np.array(list(playlist.iter_frame_masks(patterns))), scene)
    delayed = apply_disturbances(np.r_[0, samples[:-1]], ["flicker", "response"], rng)
    assert check_readings(delayed, patterns, playlist, Corrections()).report.fix["lag"] == 1
    assert (
        compute_relative_error(
            check_readings(delayed, patterns, playlist, Corrections(lag=1)).readings, patterns.forward(scene)
        )
        < 0.06
    )


@settings(max_examples=25)
@given(split=st.booleans(), calibration=st.booleans(), count=st.integers(6, 66), seed=st.integers(0, 99))
def test_check_readings_partial_shuffled_run(split, calibration, count, seed):
    rng, patterns = np.random.default_rng(seed), sp.hadamard(8, 0.5, coding="signed" if split else "binary")
    scene, playlist = rng.random((8, 8)), Playlist(32, split, 1.0, calibration, rng.permutation(32).tolist())
    samples = np.tensordot(np.array(list(playlist.iter_frame_masks(patterns))), scene)[:count]
    result = check_readings(samples, patterns, playlist, Corrections(partial=True), detect_faults=False)
    assert_allclose(result.readings, result.patterns.forward(scene), rtol=1e-5, atol=1e-8)
    assert len(result.patterns) == (len(samples) - 2 * calibration) // (1 + split)


@settings(max_examples=20)
@given(count=st.integers(1, 64), coding=st.sampled_from(["binary", "pairs", "signed"]), power=st.integers(-12, 12))
def test_check_readings_preserves_short_fault_free_run_at_any_scale(count, coding, power, load_test_image):
    patterns = sp.hadamard(8, count=count, coding=coding)
    readings = 10.0**power * sp.simulate(load_test_image((8, 8)), patterns, 0.01)
    result = check_readings(readings, patterns, None, Corrections())
    assert_array_equal(result.readings, readings)
    assert all(finding.action != "stop" for finding in result.report.findings)


def test_check_readings_corrects_every_row(load_test_image, rng):
    signal = np.tile(PAIRS.forward(load_test_image()), (12, 1))
    readings = apply_disturbances(signal, ["flicker"], rng)
    readings[7, 100] = 1e9
    result = check_readings(readings, PAIRS, None, Corrections(), noise=0.05, offset=0.0)
    assert np.abs(result.readings - signal).max() < 0.5


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"steps": (0, 90, 180, 270)}, "`steps=` needs Fourier patterns"),
        ({"response": 1}, "`response=` must be less than 1, not 1"),
        ({"coupling": 0.5}, "`coupling=` must be 0 or a time constant .* not 0.5"),
        ({"drop": [-1]}, r"`drop=` takes indices from 0 .* not \[-1\]"),
        ({"lag": 0.5}, "`lag=` takes integers, not 0.5"),
        ({"drift": 99}, "`drift=` must be a degree from 0 to 32, not 99"),
        ({"lags": 1}, "unknown correction 'lags'"),
    ],
)
def test_correct_rejects_invalid_keyword(keywords, message):
    with pytest.raises(sp.InputError, match=message):
        sp.correct(np.ones(len(BINARY)), BINARY, **keywords)
