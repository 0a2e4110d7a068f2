"""A stream that did not begin at the first pattern."""

import numpy as np
import pytest

import singlepixel as sp
from singlepixel.diagnostics.report import Finding
from singlepixel.pipeline.acquisition_config import AcquisitionConfig
from singlepixel.pipeline.frame_start import FrameStartLocator
from singlepixel.pipeline.options import RunOptions

SCANS = [sp.raster(32), sp.block(64, 0.25), sp.cyclic((31, 33)), sp.cyclic(32), sp.cyclic(32, 0.4)]


def locate_start(patterns, values, findings=()):
    locator = FrameStartLocator(AcquisitionConfig(patterns, None, RunOptions({})))
    return locator.diagnose_frame(values, 0, lambda _: list(findings))


@pytest.mark.parametrize("patterns", SCANS, ids=repr)
def test_diagnose_frame_finds_start_of_scan(patterns, load_test_image):
    values = sp.simulate(load_test_image(patterns.shape), patterns, noise=0.02)
    assert locate_start(patterns, values) == []
    (finding,) = locate_start(patterns, np.roll(values, -300))
    assert (finding.fix, "300 readings into a frame" in finding.message) == ({"lag": len(patterns) - 300}, True)


@pytest.mark.parametrize("patterns", SCANS, ids=repr)
def test_diagnose_frame_straight_edge_is_not_seam(patterns):
    rows, columns = np.indices(patterns.shape)
    for scene in (columns > 11, (columns > 11) & (rows > 5) & (columns < rows + 8), rows > 20, rows < 0):
        assert locate_start(patterns, sp.simulate(1.0 * scene, patterns, noise=0.02)) == []


def test_diagnose_frame_names_late_start_for_lag_within_block():
    patterns = sp.block(16, 0.25)
    (finding,) = locate_start(patterns, np.ones(len(patterns)), [Finding("lag", "A late trigger.", {"lag": 1}, "stop")])
    assert finding.message.endswith("restart it at the first pattern.")


@pytest.mark.parametrize(
    "schedule", [sp.rotating(32, 0.25), sp.Schedule(sp.bernoulli(16, 1, seed=seed) for seed in range(3))], ids=repr
)
@pytest.mark.parametrize("start", [300, 512])
def test_stream_fixes_reach_start_of_schedule(schedule, start, load_test_image):
    scene = load_test_image(schedule.shape)
    values = np.tile(sp.simulate(np.stack([scene] * schedule.period), schedule, noise=0.02).ravel(), 4)[start:]
    stream = sp.Stream(schedule, "wiener")
    for _ in range(3):
        frame = values[stream.framer.lag + len(schedule) :][: len(schedule)]
        if not (fixes := [finding.fix for finding in stream.diagnose(frame, 1) if finding.action == "stop"]):
            break
        stream = stream.replace(**fixes[0])
    assert (fixes, (start + stream.framer.lag) % len(schedule.cycle)) == ([], 0)
