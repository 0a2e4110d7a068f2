import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.motion.detection import MotionDetector
from singlepixel.motion.identifiability import explain_unsupported_patterns
from singlepixel.preprocessing.display_sequence import Playlist

PATTERNS, SMALL = sp.hadamard(32, 0.4), sp.hadamard(16, 0.5)


def create_path(patterns, end):
    return np.linspace(-1, 1, len(patterns))[:, None] * end


def get_kinds(report):
    return [finding.kind for finding in report.findings]


@pytest.fixture(scope="module")
def canvas(load_test_image):
    return load_test_image((40, 40), "astronaut")


@pytest.fixture(scope="module")
def small_scene(load_test_image):
    return load_test_image((16, 16), "astronaut")


def test_reconstruct_detects_translation_in_each_row(canvas):
    path, scene = create_path(PATTERNS, [1.2, -1.6]), canvas[4:-4, 4:-4]
    views = [ndimage.shift(canvas, shift, mode="reflect")[4:-4, 4:-4] for shift in path[2::5]]
    readings = np.stack([np.sum(PATTERNS.masks() * np.repeat(views, 5, axis=0), axis=(1, 2)), PATTERNS.forward(scene)])
    result = sp.Run(3 + readings, PATTERNS).reconstruct()
    assert set(get_kinds(result.report)) - {"offset"} == {"motion"}  # the check alone reports drift
    assert "in 1 of 2 frames" in result.report.findings[-1].message
    assert_allclose(result.motion[0], path, atol=0.35)
    assert not result.motion[1].any()
    assert result.rotation is None
    moving_psnr, still_psnr = compute_psnr(result.image, np.stack([scene, scene]))
    assert moving_psnr > still_psnr - 3.5
    assert 0.6 < np.sqrt(np.mean(result.error[0] ** 2) / np.mean((result.image[0] - scene) ** 2)) < 1.5


def test_diagnose_reports_motion_with_flicker(canvas):
    readings = sp.simulate(canvas, PATTERNS, 0.02, motion=create_path(PATTERNS, [0, 2]))
    flicker = 4 * np.sin(2 * np.pi * 0.37 * np.arange(len(PATTERNS)))
    assert {"flicker", "motion"} <= set(get_kinds(sp.diagnose(readings + flicker, PATTERNS)))


def test_reconstruct_estimates_rotation(canvas):
    path = create_path(PATTERNS, [0, 0, 6])
    result = sp.Run(sp.simulate(canvas, PATTERNS, 0.02, motion=path), PATTERNS, motion=True).reconstruct("fast")
    assert_allclose(result.rotation, path[:, 2], atol=1.5)
    assert_allclose(result.motion, 0, atol=0.4)


def test_reconstruct_estimates_breathing(load_test_image):
    patterns, canvas = sp.bernoulli(16, 1.0), load_test_image((24, 24), "astronaut")
    path = np.sin(np.pi * create_path(patterns, [1, 1])) * [0.5, 1]
    result = sp.Run(sp.simulate(canvas, patterns, 0.01, motion=path), patterns).reconstruct()
    assert np.std(result.motion - path) < 0.2


def test_reconstruct_estimates_translation_under_fourier_patterns():
    patterns, scene = sp.fourier(16, 0.8, steps=3), np.pad(np.tri(8), 4)
    path = create_path(patterns, [1, -1])
    result = sp.Run(sp.simulate(scene, patterns, 0.01, motion=path), patterns).reconstruct()
    assert_allclose(result.motion, path, atol=0.25)


def test_reconstruct_estimates_moving_object(small_scene):
    patterns = sp.bernoulli(16, 0.8)
    path, (rows, columns) = create_path(patterns, [0, 1.5]), np.indices((16, 16))
    opacity = (3.5 - np.hypot(rows - 7, columns - 9 - path[:, 1, None, None])).clip(0, 1)
    views = small_scene + opacity * (1.5 - small_scene)
    readings, scene = np.sum(patterns.masks() * views, axis=(1, 2)), views[len(views) // 2]
    result = sp.Run(readings, patterns, motion=True).reconstruct()
    assert result.report.findings[-1].message.startswith("An object moved")
    assert_allclose(result.motion, path, atol=0.5)
    assert np.std(result.image - scene) < 0.85 * np.std(sp.reconstruct(readings, patterns, check=False) - scene)


def test_known_path_selects_linear_interpolation_and_black_surround(small_scene):
    patterns = sp.hadamard(16, 0.75)
    path = create_path(patterns, [1.5, -1])
    views = [ndimage.shift(small_scene, shift, order=1, mode="grid-constant") for shift in path]
    readings = np.sum(patterns.masks() * views, axis=(1, 2))
    detector = MotionDetector(patterns, np.linspace(-1, 1, len(patterns)))
    model = detector.apply_path(np.pad(path, [(0, 0), (0, 1)]), readings, readings).model
    assert (model.operator.interpolation, model.prior.support_shape) == ("linear", (16, 16))


@pytest.mark.parametrize("scene_name", ["photo", "bars"])
def test_reconstruct_still_scene_is_unchanged(scene_name, canvas):
    scene = {"photo": canvas[4:-4, 4:-4], "bars": np.indices((32, 32)).sum(axis=0) // 4 % 2}
    readings = sp.simulate(scene[scene_name], PATTERNS, 0.05)
    result = sp.Run(readings, PATTERNS).reconstruct("fast")
    assert result.motion is None
    assert_array_equal(result.image, sp.reconstruct(readings, PATTERNS, "fast", motion=False))


def test_known_path_follows_display_order_and_is_saved(small_scene, tmp_path, rng):
    path, playlist = (
        create_path(SMALL, [1, -1.5]) + 0.5,
        Playlist(128, calibration=True, order=list(rng.permutation(128))),
    )
    values = sp.simulate(small_scene, SMALL, playlist=playlist, motion=path)
    sp.Run(values, SMALL, playlist=playlist, motion=path).save(tmp_path / "run.h5")
    run = sp.load_run(tmp_path / "run.h5")
    result = run.reconstruct("tv", check=False)
    assert_array_equal(pickle.loads(pickle.dumps(result)).motion, path)
    run.replace(motion=False).save(tmp_path / "still.h5")
    ignored = sp.load_run(tmp_path / "still.h5").reconstruct("tv", check=False)
    assert ignored.motion is None
    assert compute_psnr(result.image, small_scene) > compute_psnr(ignored.image, small_scene) + 3


def test_known_path_applies_to_channels_of_raster_scan(small_scene):
    patterns, scenes = sp.raster(16), np.stack([small_scene, 2 * small_scene.T])
    readings = sp.simulate(scenes, patterns, motion=(path := create_path(patterns, [0, 1.5])))
    images = [sp.reconstruct(readings, patterns, "pinv", 0, channels=True, motion=motion) for motion in (path, False)]
    assert np.std(images[0] - scenes) < 0.4 * np.std(images[1] - scenes)


def test_reconstruct_estimates_disc_speed(load_test_image):
    patterns, scene = sp.cyclic((31, 33)), load_test_image((31, 33))
    result = sp.Run(sp.simulate(scene, patterns, 0.02, speed_error=0.003, sweep=1), patterns, sweep=1).reconstruct()
    assert "0.30% faster" in result.report.findings[-1].message
    assert compute_psnr(result.image, scene) > 42
    assert "motion" not in get_kinds(sp.diagnose(sp.simulate(scene, patterns, 0.02), patterns))


def test_reconstruct_video_removes_change_within_frames(canvas):
    patterns = sp.bernoulli(16, 0.6)
    frames = np.stack([canvas[12:28, start : start + 16] for start in range(6, 15)])
    scenes, readings = (frames[:-1] + frames[1:]) / 2, sp.simulate(frames, patterns, moving=True)[:-1]
    result = sp.Run(readings, patterns, video=True).reconstruct("wiener")
    ignored = sp.reconstruct(readings, patterns, "wiener", video=True, motion=False)
    assert "motion" in get_kinds(result.report)
    assert compute_psnr(result.image, scenes).mean() > compute_psnr(ignored, scenes).mean() + 0.5
    assert "motion" not in get_kinds(sp.diagnose(sp.simulate(scenes, patterns), patterns, video=True))


def test_acquire_simulated_detector_drifts():
    still, moving = (sp.acquire(SMALL, "sim", name, pattern_rate=1e5).values for name in ("sim", "sim:@0,0.02"))
    differences = abs(moving - still)
    assert differences[-32:].mean() > 2 * differences[:32].mean() > 0
    with pytest.raises(sp.InputError, match=r"DOWN,RIGHT.*'1,2,3'"):
        sp.acquire(SMALL, "sim", "sim:@1,2,3")


def test_commands_simulate_and_compensate_motion(small_scene, run_cli):
    SMALL.save("p.npz")
    np.save("scene.npy", small_scene)
    np.savetxt("path.csv", create_path(SMALL, [0, 1.5]), delimiter=",", header="down,right", comments="")
    run_cli("simulate scene.npy -p p.npz --motion 0,3 -o y.npy")
    run_cli("reconstruct y.npy -p p.npz --no-check --motion path.csv -o known.npy")
    run_cli("reconstruct y.npy -p p.npz --no-check --no-motion -o ignored.npy")
    assert compute_psnr(np.load("known.npy"), small_scene) > compute_psnr(np.load("ignored.npy"), small_scene) + 3
    assert "contradicts" in run_cli("reconstruct y.npy -p p.npz --no-motion --estimate-motion -o x.npy", fails=True)


@pytest.mark.parametrize(
    ("patterns", "keywords", "message"),
    [
        (SMALL, {"motion": np.zeros((127, 2))}, r"shape \(127, 2\), but needs \(128, 2\)"),
        (SMALL, {"motion": np.zeros((2, 128))}, r"shape \(2, 128\)"),
        (SMALL, {"motion": np.zeros((3, 128, 2))}, r"shape \(3, 128, 2\), but the readings' frames have shape \(\)"),
        (SMALL, {"motion": np.full((128, 2), np.nan)}, "NaN or infinite value.*index 0, 0"),
        (SMALL, {"motion": np.full((128, 2), 500)}, "spans 500 to 500"),
        (SMALL, {"motion": "fast"}, "not 'fast'"),
        (SMALL, {"sweep": 1}, "needs cyclic patterns.*hadamard"),
        (sp.cyclic((5, 7)), {"sweep": -1}, "sweep.*-1"),
        (sp.cyclic((5, 7)), {"sweep": 1, "motion": np.ones((35, 2))}, "must be horizontal.*reach 1"),
        (sp.raster(16), {"motion": True}, "cannot be estimated from.*raster.*fewer than 24 pixels"),
        (sp.hadamard(16, count=63), {"motion": True}, "63 hadamard.*at least 64 patterns"),
    ],
)
def test_run_invalid_motion_raises(patterns, keywords, message):
    with pytest.raises(sp.InputError, match=message):
        sp.Run(patterns.sums, patterns, **keywords).reconstruct(check=False)


def test_explain_unsupported_patterns_names_size_limit():
    assert explain_unsupported_patterns(sp.hadamard((8, 2048), count=64)) is None
    assert explain_unsupported_patterns(sp.hadamard((256, 2048), count=64)) == "the limit is 262144 pixels"


def test_stream_rejects_known_path():
    with pytest.raises(sp.InputError, match="accepts no `motion=`"):
        sp.Stream(SMALL, motion=create_path(SMALL, [1, 1]))
