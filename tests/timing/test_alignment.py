"""Short pauses and dark frames in untriggered traces: `from_trace` aligns them, or reports the ambiguity."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import singlepixel as sp

PERIOD, LEAD_LENGTH = 12, 137
ROWS, COLUMNS = np.indices((32, 32))
DISC = 1.0 * (np.hypot(ROWS / 32 - 0.48, COLUMNS / 32 - 0.53) < 0.3)


def simulate_trace(readings, pause_frames=(), pause_length=0, is_held=True):
    """Return an unblanked trace with a pause of `pause_length` slots before each of `pause_frames`."""
    frames = np.repeat(np.array(pause_frames, int), pause_length)
    levels = np.insert(readings, frames, readings[frames - 1] * is_held)
    samples = np.pad(np.repeat(levels, PERIOD), (LEAD_LENGTH, 211))
    return samples + np.random.default_rng(0).normal(0, 3e-4 * readings.max(), len(samples))


@pytest.mark.parametrize(
    ("patterns", "scene_name", "pause_frames", "pause_length", "is_held"),
    [
        (sp.hadamard(32, 0.25), "disc", [100], 2, True),
        (sp.hadamard(32, 0.25, coding="pairs"), "disc", [100], 2, True),
        (sp.hadamard(32, 0.25), "photo", [70, 140, 210], 1, True),
        (sp.bernoulli(32, 0.25), "photo", [170], 2, True),
        (sp.fourier(32, 0.25), "photo", [193, 386], 3, True),
        (sp.haar(32, 0.25), "disc", [106, 212], 5, False),
        (sp.block(32, 0.25), "photo", [126, 252], 4, False),
        (sp.raster(32, 0.25), "photo", [176], 3, True),
    ],
    ids=str,
)
def test_from_trace_skips_short_pauses(patterns, scene_name, pause_frames, pause_length, is_held, load_test_image):
    readings = patterns.forward(DISC if scene_name == "disc" else load_test_image())
    trace = sp.from_trace(simulate_trace(readings, pause_frames, pause_length, is_held), patterns)
    assert_allclose(trace.readings, readings, atol=1e-3 * readings.max())


def test_from_trace_skips_short_pause_in_each_repeat(load_test_image):
    patterns = sp.hadamard(32, 0.25)
    readings = patterns.forward(load_test_image())
    trace = sp.from_trace(simulate_trace(np.tile(readings, 3), [100, 356, 612], 2), patterns)
    assert (len(trace.ticks), trace.ambiguity) == (3, None)
    assert_allclose(trace.readings, readings, atol=1e-3 * readings.max())


def test_from_trace_keeps_equal_frames_without_pause():
    patterns = sp.hadamard(32, 0.25)
    readings = patterns.forward(DISC)
    samples = simulate_trace(np.append(readings, [readings[-1]] * 40))  # the display holds its last frame
    trace = sp.from_trace(samples, patterns)
    assert (trace.notes, trace.ambiguity) == ([], None)
    assert_allclose(trace.readings, readings, atol=1e-3 * readings.max())


def test_from_trace_ambiguous_start_requires_start():
    patterns = sp.block(32, 0.25)
    samples = simulate_trace(readings := patterns.forward(DISC))
    with pytest.raises(sp.InputError, match=r"ambiguous: frame 0 may begin at sample \d+ or at sample \d+.*`start=`"):
        sp.from_trace(samples, patterns)
    assert_allclose(sp.from_trace(samples, patterns, start=LEAD_LENGTH).readings, readings, atol=0.02)


def test_from_trace_ambiguous_period_requires_period():
    patterns = sp.raster(32, 0.25)
    samples = simulate_trace(readings := patterns.forward(DISC))
    with pytest.raises(sp.InputError, match="`period=`"):
        sp.from_trace(samples, patterns, start=LEAD_LENGTH)
    assert_allclose(sp.from_trace(samples, patterns, start=LEAD_LENGTH, period=PERIOD).readings, readings, atol=0.01)


@pytest.mark.parametrize("check", [None, False])
def test_reconstruct_reports_ambiguous_pause(check, load_test_image):
    patterns = sp.hadamard(32, 0.25)
    readings = patterns.forward(load_test_image())
    readings[200] = readings[199]  # equal frames, which resemble the pause 15 frames later
    result = sp.Run(simulate_trace(readings, [215], 1), patterns, trace=True).reconstruct("wiener", check=check)
    assert any(remark.startswith("timing: The timing is ambiguous") for remark in result.remarks)
