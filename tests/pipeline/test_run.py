"""`Run`, `reconstruct` and the command, from raw values to an image."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image

import singlepixel as sp
from singlepixel.cli.flags import replace_keywords_with_flags
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.preprocessing.display_sequence import Playlist

PATTERNS = sp.hadamard(32, 0.3)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    coding=st.sampled_from(["binary", "pairs", "signed"]),
    options=st.sets(st.sampled_from(["--shuffle", "--calibration", "--invert", "--format packed"])),
    split_index=st.integers(0, 200),
)
def test_reconstruct_export_agrees_with_cli_and_stream(
    coding, options, split_index, run_cli, load_test_image, tmp_path_factory
):
    export_directory, scene = tmp_path_factory.mktemp("bench") / "dmd", load_test_image((16, 16))
    sp.hadamard(16, 0.8, coding=coding).save("p.npz")
    np.save("scene.npy", scene)
    run_cli(f"export p.npz --device 16x16 {' '.join(options)} -o {export_directory}")
    run_cli(f"simulate scene.npy -p {export_directory} -o y.csv")
    run_cli(f"reconstruct y.csv -p {export_directory} -m fast -o x.npy")
    image, values, stream = np.load("x.npy"), sp.read("y.csv"), sp.Stream(export_directory)
    patterns, playlist = sp.load_export(export_directory)
    assert compute_psnr(image, scene) > 33
    assert_allclose(sp.Run(values, patterns, playlist=playlist).reconstruct("fast").image, image, atol=1e-6)
    streamed = [frame for chunk in np.split(np.tile(values, 3), [split_index]) for frame in stream.push(chunk)]
    assert len(streamed) == 3
    assert_allclose(streamed, [image] * 3, atol=1e-4)


def test_simulate_export_matches_frame_files(load_test_image, tmp_path):
    sp.export(sp.hadamard(8, coding="signed"), tmp_path / "dmd", "8x8", shuffle=1, calibration=True)
    frames = [np.asarray(Image.open(path)) for path in sorted(tmp_path.glob("dmd/frame_*"))]
    assert_allclose(
        sp.simulate(load_test_image((8, 8)), tmp_path / "dmd"), np.tensordot(frames, load_test_image((8, 8))), atol=1e-8
    )


def test_reconstruct_wiring_fault_raises_with_fix(load_test_image):
    readings = -np.roll(sp.simulate(load_test_image(), PATTERNS, 0.05), 1)
    with pytest.raises(sp.FaultError, match="lag=1") as raised:
        sp.reconstruct(readings, PATTERNS)
    error, report = pickle.loads(pickle.dumps(raised.value)), sp.diagnose(readings, PATTERNS)
    assert "--" not in str(error) + str(report)
    for image in (
        sp.reconstruct(readings, PATTERNS, **error.fix),
        sp.Run(readings, PATTERNS).replace(**error.fix).reconstruct().image,
        sp.reconstruct(*sp.correct(readings, PATTERNS, report.corrections)),
    ):
        assert compute_psnr(image, load_test_image()) > 25
    assert sp.Run(readings, PATTERNS).reconstruct(check=False).report is None
    assert sp.Run(readings, PATTERNS).reconstruct(noise=0).report is None


def test_reconstruct_accepts_negative_image(load_test_image):
    run = sp.Run(-sp.simulate(load_test_image(), PATTERNS, 0.05), PATTERNS)
    result = run.reconstruct()
    assert compute_psnr(-result.image, load_test_image()) > 25
    assert [finding.kind for finding in result.report.findings] == ["polarity"]
    with pytest.raises(sp.FaultError, match="invert=True"):
        run.reconstruct(negative=False)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Add `lag=-1, invert=True` or `check=False`.", "Add --lag -1 --invert or --no-check."),
        ("choose with `column=`; `column='all'`", "choose with --column; --column all"),
        ("`drop=(3, 40)` `dead_time=` `decimal=','`", "--drop 3,40 --dead-time --decimal ,"),
        ("`best` needs x=1", "`best` needs x=1"),
    ],
)
def test_replace_keywords_with_flags_in_messages(message, expected):
    assert replace_keywords_with_flags(message) == expected


@pytest.mark.parametrize("trailing_count", [0, 5, 100])
def test_reconstruct_continuous_run_reports_incomplete_frame(trailing_count, load_test_image):
    scenes = np.stack([np.roll(load_test_image(), shift, 1) for shift in range(4)])
    readings = sp.simulate(scenes, PATTERNS, 0.02)
    result = sp.Run(np.r_[0, readings[:3].ravel(), readings[3, :trailing_count]], PATTERNS, lag=1).reconstruct("fast")
    assert compute_psnr(result.image, scenes[:3]).min() > 23
    assert ("incomplete" in [finding.kind for finding in result.report.findings]) == bool(trailing_count)


def test_reconstruct_continuous_run_fix_includes_applied_lag(load_test_image):
    run = sp.Run(np.r_[0, 0, sp.simulate(np.stack([load_test_image()] * 3), PATTERNS, 0.05).ravel()], PATTERNS, lag=1)
    with pytest.raises(sp.FaultError) as raised:
        run.reconstruct()
    assert compute_psnr(run.replace(**raised.value.fix).reconstruct().image, load_test_image()).min() > 25


def test_reconstruct_averages_repeats(load_test_image):
    readings = sp.simulate(np.stack([load_test_image()] * 8), PATTERNS, 2)
    single, averaged = sp.reconstruct(readings[0], PATTERNS), sp.reconstruct(readings.ravel(), PATTERNS, average=True)
    assert compute_psnr(averaged, load_test_image()) > compute_psnr(single, load_test_image()) + 2
    assert sp.Run(readings, PATTERNS, average=True).reconstruct("tv").noise == pytest.approx(2, rel=0.1)


def test_reconstruct_multichannel_trace_with_reference(load_test_image, rng):
    scenes, source = (
        np.stack([load_test_image(), load_test_image(name="astronaut")]),
        1 + 0.2 * rng.random(len(PATTERNS)),
    )
    samples, trigger = (
        np.repeat(PATTERNS.forward(scenes) * source, 10, axis=1),
        np.tile([1] * 5 + [0] * 5, len(PATTERNS)),
    )
    run = sp.Run(samples, PATTERNS, trace=True, trigger=trigger, reference=np.repeat(source, 10))
    assert compute_psnr(run.reconstruct().image / source.mean(), scenes).min() > 22


def test_cli_reconstruct_failure_preserves_outputs(run_cli, load_test_image):
    PATTERNS.save("p.npz")
    np.save("late.npy", np.roll(sp.simulate(load_test_image(), PATTERNS, 0.05), 1))
    Path("kept.csv").write_text("old")
    run_cli("reconstruct late.npy -p p.npz -o x.png --save-readings kept.csv", fails=True)
    assert Path("kept.csv").read_text() == "old"


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"lga": 1}, "unknown keyword 'lga'"),
        ({"period": 10}, "`period=` requires `trace=True`"),
        ({"channels": True}, "only one row"),
        ({"playlist": Playlist(5)}, "playlist is for 5"),
        ({"dark": 1, "offset": 1}, "use one"),
        ({"rotate": 45}, "multiple of 90"),
    ],
)
def test_reconstruct_rejects_invalid_keywords(keywords, message, load_test_image):
    with pytest.raises(sp.InputError, match=message):
        sp.reconstruct(PATTERNS.forward(load_test_image()), PATTERNS, **keywords)


def test_cli_reconstruct_infers_frame_length(run_cli, load_test_image):
    masks = sp.bernoulli(24, count=4 * 250).masks()
    np.save("all.npy", masks)
    np.save("first.npy", masks[:250])
    np.save("y.npy", np.tile(np.tensordot(masks, load_test_image((24, 24))), 2).reshape(8, 250))
    assert "--frame-length 250" in run_cli("reconstruct y.npy -p first.npy -o x.npy", fails=True)
    run_cli("reconstruct y.npy -p all.npy -m fast -o x.npy")
    assert compute_psnr(np.load("x.npy"), load_test_image((24, 24))).min() > 22


@pytest.mark.parametrize(
    ("flags", "kind"),
    [("--flicker 0.02,0.31", "flicker"), ("--response 0.3", "response"), ("--lag 1", "lag"), ("--drift 0.05", "drift")],
)
def test_cli_diagnose_detects_simulated_fault(flags, kind, run_cli, load_test_image):
    PATTERNS.save("p.npz")
    np.save("scene.npy", load_test_image())
    run_cli(f"simulate scene.npy -p p.npz -o y.npy --noise 0.05 {flags}")
    assert kind in [finding["kind"] for finding in json.loads(run_cli("diagnose y.npy -p p.npz --json"))["findings"]]
