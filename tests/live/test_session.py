"""`Session` and `watch`: recordings reconstruct to the frames that were displayed."""

import threading
import time
from contextlib import closing
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import singlepixel as sp
from singlepixel.diagnostics.report import Finding
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.live.diagnostics_worker import DiagnosticsWorker
from singlepixel.live.session import Session
from singlepixel.live.sources import ReadingsChunk
from tests.stream_cases import create_panning_video, inject_slip

PATTERNS = sp.hadamard(32, 0.25)
LENGTH = len(PATTERNS)


@pytest.fixture(autouse=True)
def diagnostics_worker(monkeypatch):
    """A stub with no findings, which saves a subprocess for each session. test_app.py runs the real worker."""
    worker = Mock(DiagnosticsWorker, diagnose_frame=lambda *_: [])
    monkeypatch.setattr("singlepixel.live.reconstruction_worker.DiagnosticsWorker", lambda: worker)
    return worker


@pytest.mark.parametrize(
    ("source", "start", "slip", "keywords"),
    [
        (PATTERNS, 0, (3 * LENGTH + 60, 1), {"dark": 0.5, "bright": 900.0}),
        (PATTERNS, 300, (2 * LENGTH + 60, 1), {"offset": 0.5}),  # in the recording's first frame
        (PATTERNS, 300, (2 * LENGTH - 3, 1), {"lag": 2}),  # too near the end of the previous frame to be detected in it
        (sp.rotating(32, 0.25), 300, (9 * LENGTH + 60, -1), {"temporal": False}),
        (sp.rotating(32, 0.25), 0, (0, 0), {}),
    ],
)
def test_start_recording_reconstructs_to_displayed_frames(source, start, slip, keywords, load_test_image, tmp_path):
    values = inject_slip(
        sp.simulate(create_panning_video(load_test_image(), 12, 0.03), source, noise=0.02).ravel(), *slip
    )[:-40]
    values = np.r_[np.zeros(keywords.get("lag", 0)), values]
    displayed = sp.Stream(source, "wiener", **keywords).push(values)
    for name in ("run.txt", "run.h5"):
        with closing(Session(sp.Stream(source, "wiener", **keywords), {}, print)) as session:
            session.pictures.set_paused(True)  # `displayed` has the images already
            session.process_chunk(ReadingsChunk(values[:start]))
            session.start_recording(tmp_path / name)
            for chunk in np.array_split(values[start:], 30):
                session.process_chunk(ReadingsChunk(chunk))
        video = sp.load_run(tmp_path / name).reconstruct("wiener", temporal=keywords.get("temporal")).image
        assert len(video) == 11 - -(-start // len(source.cycle)) * source.period
        assert_allclose(video, displayed[-len(video) :], atol=1e-6, err_msg=name)


def test_apply_fix_late_lag_rotates_recording(load_test_image, tmp_path, diagnostics_worker):
    diagnostics_worker.diagnose_frame = sp.Stream.diagnose
    frame, session = PATTERNS.forward(load_test_image()), Session(sp.Stream(PATTERNS, "wiener"), {}, print)
    with closing(session):
        session.start_recording(tmp_path / "run.txt")
        session.process_chunk(
            ReadingsChunk(np.r_[frame, np.zeros(2 * LENGTH + 1), frame, frame[:9]])
        )  # a slip is undetectable in darkness
        deadline = time.monotonic() + 90
        while not any(finding.kind == "lag" for finding in session.pictures.findings):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        session.apply_fix("lag")
        session.process_chunk(ReadingsChunk(np.r_[frame[9:], frame]))
    before, after = (sp.load_run(tmp_path / name).layout.frames.values for name in ("run.txt", "run-2.txt"))
    assert_array_equal([before[0], *after], [frame] * 3)


@pytest.mark.parametrize("coding", ["signed", "binary"])
def test_watch_export_matches_offline_reconstruction(coding, load_test_image, tmp_path, run_cli):
    sp.export(sp.hadamard(16, 0.8, coding=coding), "dmd", "16x16", shuffle=1, calibration=True, format="packed")
    values = sp.simulate(create_panning_video(load_test_image((16, 16)), 3), "dmd").ravel()
    session = sp.watch(np.array_split(values, 20), "dmd", port=0, seconds=1, record="run.txt")
    run_cli("reconstruct run.txt -p dmd -m fast -o video.npy")
    assert_allclose(np.load("video.npy")[session.pictures.latest.frame.index], session.pictures.latest.image, atol=1e-4)


def test_watch_displays_channel_mean_and_records_all_channels(load_test_image, tmp_path):
    values = np.tile(PATTERNS.forward(load_test_image()), 2) * [[1], [3]] + [[5], [9]]
    session = sp.watch(
        [values], PATTERNS, channels=True, dark=np.array([5, 9]), port=0, seconds=1, record=tmp_path / "r.txt"
    )
    cubes = sp.load_run(tmp_path / "r.txt").reconstruct("fast").image
    assert cubes.shape == (2, 2, 32, 32)
    assert np.abs(cubes[1].mean(axis=0) - session.pictures.latest.image).mean() < 0.02


def test_watch_records_missing_readings_as_received(load_test_image, tmp_path):
    raster, values = sp.raster(16), np.tile(load_test_image((16, 16)).ravel(), 2)
    values[[30, 300, 301]] = np.nan, 9.9e37, np.inf
    chunks = np.split(values, [30, 400])
    session = sp.watch(chunks, raster, method="pinv", port=0, seconds=0.5, record=tmp_path / "r.txt")
    video = sp.load_run(tmp_path / "r.txt").reconstruct("pinv", check=False).image
    assert session.garbled == 3
    assert_array_equal(np.loadtxt(tmp_path / "r.txt"), values)
    assert_allclose(video[1], session.pictures.latest.image, atol=1e-8)
    assert np.count_nonzero(np.abs(video - load_test_image((16, 16))) > 1e-6) <= 3


def test_watch_rejects_existing_file_and_ignores_stale_sidecar(load_test_image, run_cli):
    sp.watch([-PATTERNS.forward(load_test_image())], PATTERNS, invert=True, port=0, seconds=0.1, record="run.txt")
    assert "exists" in run_cli("live --simulate --record run.txt", fails=True)
    np.savetxt("run.txt", PATTERNS.forward(load_test_image()))
    assert not sp.load_run("run.txt", PATTERNS).keywords.get("invert")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--seconds 1", "--patterns"),
        ("--simulate --display sim --detector sim", "one source"),
        ("--simulate --pattern-rate 0", "--pattern-rate"),
        ("--simulate --port 70000", "--port"),
        ("--simulate --method none", "unknown method"),
    ],
)
def test_cli_live_rejects_invalid_options(arguments, message, run_cli):
    assert message in run_cli(f"live {arguments}", fails=True)


@pytest.mark.parametrize("name", ["run.txt", "run.h5"])
@pytest.mark.parametrize("has_background", [False, True])
def test_start_recording_inverted_offset_and_failure(load_test_image, tmp_path, name, has_background):
    background = -PATTERNS.forward(np.tri(32)) if has_background else None
    values = 3000 - PATTERNS.forward(load_test_image()) + (background if has_background else 0)
    stream = sp.Stream(PATTERNS, "wiener", offset=-3000, invert=True, background=background)
    with closing(Session(stream, {}, print)) as session:
        session.start_recording(tmp_path / name)
        session.process_chunk(ReadingsChunk(values))
        session.finish_input("the board was disconnected")
    result = sp.load_run(tmp_path / name).reconstruct("wiener", check=False)
    assert compute_psnr(result.image, load_test_image()) > 23
    assert_allclose(result.image, session.pictures.latest.image, atol=1e-4)
    assert result.remarks == ["acquisition: The acquisition failed after 256 values: the board was disconnected."]


def test_stop_recording_waits_for_fix_in_progress(tmp_path, monkeypatch):
    with closing(Session(sp.Stream(PATTERNS, "wiener"), {}, print)) as session:
        session.start_recording(tmp_path / "run.txt")
        session.process_chunk(ReadingsChunk(-PATTERNS.forward(np.tri(32))[:100]))
        session.pictures.findings, is_applying = [Finding("polarity", "", {"invert": True})], threading.Event()
        monkeypatch.setattr(sp.Stream, "warm_up", lambda _: is_applying.set() or time.sleep(0.2))
        (thread := threading.Thread(target=session.apply_fix, args=["polarity"])).start()
        is_applying.wait()
        session.stop_recording()
        thread.join()
    assert sp.load_run(tmp_path / "run.txt").keywords["invert"]
