"""`Stream`: online reconstruction and correction."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from tests.stream_cases import create_panning_video

PATTERNS = sp.hadamard(32, 0.25)
LENGTH = len(PATTERNS)


def test_push_stays_synchronized_after_rejected_chunk(load_test_image):
    patterns = sp.hadamard(32, 0.3)
    readings, stream = patterns.forward(load_test_image()), sp.Stream(patterns)
    with pytest.raises(sp.InputError, match="NaN"):
        stream.push(np.r_[readings[:9], np.nan])
    (image,) = stream.push(np.r_[readings[10:], readings])
    assert compute_psnr(image, load_test_image()) > 24


@pytest.mark.parametrize("kind", ["flicker", "response"])
def test_push_estimates_and_removes_disturbance(kind, load_test_image):
    scenes = create_panning_video(load_test_image(), 8)
    values = sp.simulate(scenes, PATTERNS, noise=0.05).ravel()
    flickering, slow = values * (1 + 0.02 * np.sin(0.7 * np.arange(len(values)))), lfilter([0.7], [1, -0.3], values)
    stream, disturbed = sp.Stream(PATTERNS), flickering if kind == "flicker" else slow
    baseline_psnr, corrected_psnr = (
        compute_psnr(images[-1], scenes[-1]) for images in (sp.Stream(PATTERNS).push(values), stream.push(disturbed))
    )
    assert kind in [finding.kind for finding in stream.removed]
    assert (
        compute_psnr(sp.Reconstructor(PATTERNS, "fast")(disturbed[-LENGTH:]), scenes[-1]) + 3
        < baseline_psnr
        < corrected_psnr + 1
    )


def test_replace_applies_fix_mid_stream(load_test_image):
    values, stream = np.r_[0, -np.tile(PATTERNS.forward(load_test_image()), 3)], sp.Stream(PATTERNS)
    stream.push(values[:300])
    images = stream.replace(lag=1, invert=True).push(values[300:])
    assert_allclose(images, [sp.reconstruct(PATTERNS.forward(load_test_image()), PATTERNS, "fast")] * 2, atol=1e-4)


@pytest.mark.parametrize(
    "patterns", [sp.hadamard(32, 0.5), sp.hadamard(32, 0.25, coding="pairs"), sp.bernoulli(32, 0.5)], ids=repr
)
def test_diagnose_finds_start_within_frame(patterns, load_test_image):
    values = np.roll(sp.simulate(load_test_image(), patterns, noise=0.05), -300)
    (finding,) = sp.Stream(patterns, "wiener").diagnose(values, 0)
    assert (finding.fix, "began 300 readings into a frame" in finding.message) == ({"lag": 212}, True)


def test_diagnose_spike_is_not_frame_start(load_test_image):
    values = sp.simulate(load_test_image(), PATTERNS, noise=0.05)
    values[100] += 2000
    assert "lag" not in [finding.kind for finding in sp.Stream(PATTERNS, "wiener").diagnose(values, 0)]
