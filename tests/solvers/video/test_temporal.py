"""Video reconstruction with temporal filtering."""

import av
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.simulation.moving_scene import MovingScene
from tests.solvers.helpers import assert_close

SCHEDULE, FIXED_PATTERNS = sp.rotating(32, 0.15), sp.hadamard(32, 0.15)
RANDOM_SCHEDULE = sp.Schedule([sp.bernoulli(32, 0.15, seed=seed) for seed in range(4)])
MIXED_SCHEDULE = sp.Schedule(
    [sp.hadamard(32, count=154), RANDOM_SCHEDULE[0], sp.hadamard(32, count=154, order="scrambled")]
)


def reconstruct_with_and_without_filter(readings, source, method="best", **keywords):
    """Return the default video with temporal filtering, and each frame reconstructed from its own readings alone."""
    solvers = [sp.Reconstructor(patterns, method, **keywords) for patterns in source.sets]
    independent = np.stack([solvers[t % source.period](row) for t, row in enumerate(readings)])
    return sp.reconstruct(readings, source, method, temporal=True, **keywords), independent


@pytest.fixture
def frames(load_test_image):
    scene = MovingScene(0.7 * load_test_image(name="astronaut"))
    return np.stack([scene.render_frame(t / 60) for t in range(12)])


@pytest.mark.parametrize(
    "schedule", [SCHEDULE, sp.rotating((12, 20), 0.7, coding="pairs"), sp.rotating(8, 1)], ids=repr
)
def test_schedule_cycles_through_sets_after_round_trip(schedule, rng, tmp_path):
    schedule.save(tmp_path / "s.npz")
    loaded, frames = sp.load_patterns(tmp_path / "s.npz"), rng.random((9, *schedule.shape))
    expected = [np.tensordot(loaded[t % loaded.period].masks(), frame) for t, frame in enumerate(frames)]
    assert_close(sp.simulate(frames, schedule), expected)
    assert all(len(np.unique(schedule[t].indices, axis=0)) == len(schedule[t].indices) for t in range(schedule.period))
    assert np.isfinite(sp.reconstruct(expected, loaded, "fast")).all()


def test_video_reconstructor_is_causal_and_beats_fixed_patterns(frames):
    readings = sp.simulate(frames, SCHEDULE)
    video = sp.reconstruct(readings, SCHEDULE)
    fixed = sp.Reconstructor(FIXED_PATTERNS)(sp.simulate(frames[5:], FIXED_PATTERNS))
    assert compute_psnr(video, frames)[5:].mean() > compute_psnr(fixed, frames[5:]).mean() + 1
    assert_array_equal(video[:6], sp.reconstruct(readings[:6].ravel(), SCHEDULE))


@pytest.mark.parametrize(
    ("schedule", "method"), [(RANDOM_SCHEDULE, "best"), (RANDOM_SCHEDULE, "pinv"), (MIXED_SCHEDULE, "tv")]
)
def test_video_reconstructor_beats_independent_frames_for_any_schedule(frames, schedule, method):
    readings = 1e-6 * sp.simulate(frames, schedule)
    filtered, independent = (
        1e6 * sp.reconstruct(readings, schedule, method, noise=0, temporal=t) for t in (True, False)
    )
    assert compute_psnr(filtered, frames)[4:].mean() > compute_psnr(independent, frames)[4:].mean() + 1.5


@pytest.mark.parametrize("source", [RANDOM_SCHEDULE, SCHEDULE, sp.rotating((1, 16), 0.5), sp.block(8, 0.25)], ids=repr)
def test_video_reconstructor_preserves_zero_and_uniform_frames(source, rng):
    levels = np.array([0, 0, 1, 1, 0, 0.5])[:, None, None] * np.ones(source.shape)
    solve = sp.VideoReconstructor(source, "fast")
    assert_close([solve(readings) for readings in source.forward(levels)], levels, atol=0.01)


@pytest.mark.parametrize("schedule", [SCHEDULE, RANDOM_SCHEDULE], ids=repr)
def test_video_reconstructor_recovers_from_scene_cut(frames, load_test_image, schedule):
    frames[6:] = load_test_image()
    readings = sp.simulate(frames, schedule)
    filtered, independent = reconstruct_with_and_without_filter(readings, schedule)
    assert (compute_psnr(filtered, frames) - compute_psnr(independent, frames)).min() > -0.5


def test_video_reconstructor_does_not_degrade_fast_simple_scene():
    row, column = np.indices((32, 32))
    frames = np.stack([1.0 * (np.hypot(row - 16 - 8 * np.sin(t), column - 16 - 8 * np.cos(t)) < 5) for t in range(10)])
    filtered, independent = (
        sp.reconstruct(RANDOM_SCHEDULE.forward(frames), RANDOM_SCHEDULE, noise=0, temporal=is_enabled)
        for is_enabled in (True, False)
    )
    assert compute_psnr(filtered, frames).mean() > compute_psnr(independent, frames).mean() - 0.3


def test_video_reconstructor_reduces_noise(frames):
    readings = sp.simulate(frames, FIXED_PATTERNS, noise=4)
    filtered, independent = reconstruct_with_and_without_filter(readings, FIXED_PATTERNS)
    assert compute_psnr(filtered, frames)[4:].mean() > compute_psnr(independent, frames)[4:].mean() + 0.5


def test_video_reconstructor_keeps_iterates_of_latest_set_only(frames):
    solve, reconstructors = sp.VideoReconstructor(SCHEDULE, "fast"), []
    for readings in SCHEDULE.forward(frames[:3]):
        solve(readings)
        reconstructors.append(solve.latest)
    assert [reconstructor.solver._cache is None for reconstructor in reconstructors] == [True, True, False]


def test_simulate_interpolates_motion_within_frame(frames):
    moving, still = (sp.simulate(frames, FIXED_PATTERNS, moving=is_enabled) for is_enabled in (True, False))
    assert_close(moving[:, 0], still[:, 0])
    assert_close(moving[:-1, -1], still[1:, -1], rtol=1e-3)


def test_stream_push_accepts_chunks_of_any_length(frames):
    readings, stream = sp.simulate(frames, SCHEDULE), sp.Stream(SCHEDULE)
    images = [image for chunk in np.split(readings.ravel(), [0, 1, 100, 900, 901]) for image in stream.push(chunk)]
    assert_array_equal(images, sp.reconstruct(readings, SCHEDULE, "fast"))


def test_cli_simulates_and_reconstructs_video(run_cli, frames):
    np.save("frames.npy", frames)
    run_cli("patterns rotating --size 32 --rate 0.15 -o s.npz")
    run_cli("export s.npz --device 64x64 -o shown")
    run_cli("simulate frames.npy -p s.npz -o y.csv")
    np.savetxt("long.txt", np.r_[0, sp.read("y.csv").ravel()])
    run_cli("reconstruct long.txt --lag 1 -p shown -m fast -o x.tiff")
    video = tifffile.imread("x.tiff")
    assert_close(video, sp.reconstruct(sp.simulate(frames, SCHEDULE), SCHEDULE, "fast"), atol=1e-5)
    for name in ("x.gif", "x.mp4"):
        run_cli(f"reconstruct y.csv -p s.npz -m fast -o {name}")
        with av.open(name) as movie:
            means = [frame.to_ndarray(format="gray").mean() for frame in movie.decode(video=0)]
        assert len(means) == 12
        assert np.ptp(means) < 3
    assert "12 x 154 readings" in run_cli("simulate x.mp4 -p s.npz --moving -o again.npy")


def test_video_reconstructor_reduces_flicker_and_preserves_motion_in_real_data(reference_data_directory):
    corner = np.indices((32, 32)).reshape(2, -1).T[:, ::-1]

    def reconstruct_videos(recording_id, indices):
        patterns = sp.hadamard(32, order=indices, coding="signed")
        readings = sp.read(reference_data_directory / f"real/hands/touch-hand32x32_22cm_20fps_{recording_id}.mat")
        return [sp.reconstruct(readings, patterns, temporal=is_enabled) for is_enabled in (True, False)]

    filtered, independent = (np.std(np.diff(video, axis=0)) for video in reconstruct_videos(2007, corner))
    assert filtered < 0.9 * independent
    filtered, independent = (
        video - video.mean(axis=0) for video in reconstruct_videos(1927, corner[corner.sum(axis=1) <= 30])
    )
    assert np.vdot(filtered, independent) / np.vdot(independent, independent) > 0.8


def test_cli_splits_long_run_into_frames_and_rejects_raw_trace(run_cli, frames):
    FIXED_PATTERNS.save("p.npz")
    readings = sp.simulate(frames, FIXED_PATTERNS)
    np.save("long.npy", readings.ravel())
    assert "12x32x32" in run_cli("reconstruct long.npy -p p.npz -m pinv -o x.tiff")
    np.save("trace.npy", np.repeat(readings[0], 5))
    assert "--trace" in run_cli("reconstruct trace.npy -p p.npz -o y.tiff", fails=True)
