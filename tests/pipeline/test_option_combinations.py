"""Combinations of options in one run, against readings computed directly from the masks."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr

PAIRS = sp.hadamard(16, 0.9, coding="pairs")
SCHEDULE = sp.Schedule([sp.bernoulli(16, 0.9, seed=seed) for seed in range(2)])


def compute_readings(scenes, masks):
    return np.tensordot(scenes, masks, ((-2, -1), (1, 2)))


def reconstruct_wiener(values, patterns=PAIRS, **keywords):
    return sp.reconstruct(values, patterns, "wiener", check=False, **keywords)


@pytest.fixture
def scene(load_test_image):
    return load_test_image((16, 16))


@pytest.fixture
def rgb_scene(scene):
    return np.stack([scene, scene.T, scene[::-1]])


@pytest.mark.parametrize(("coding", "calibration"), [("signed", False), ("signed", True), ("binary", True)])
def test_reconstruct_subtracts_dark_before_dividing_by_reference(coding, calibration, scene, rng, tmp_path):
    sp.export(sp.hadamard(16, 0.9, coding=coding), tmp_path / "dmd", "16x16", calibration=calibration)
    patterns, playlist = sp.load_export(tmp_path / "dmd")
    source = 1 + 0.05 * rng.standard_normal(playlist.frames)
    values = 200 + compute_readings(scene, np.stack(list(playlist.iter_frame_masks(patterns)))) * source
    image = reconstruct_wiener(values, patterns, playlist=playlist, reference=source, dark=None if calibration else 200)
    assert compute_psnr(image / source.mean(), scene) > 30


@pytest.mark.parametrize("patterns", [PAIRS, SCHEDULE])
@pytest.mark.parametrize("lag", [-1, 0, 2])
def test_reconstruct_tiles_lagged_background_over_long_run(patterns, lag, scene):
    background = np.roll(7 + compute_readings(scene.T, patterns.cycle.masks()), lag)
    run = np.tile(np.roll(compute_readings(scene, patterns.cycle.masks()), lag) + background, 3)
    assert (
        compute_psnr(
            reconstruct_wiener(run, patterns, background=background, lag=lag, wrap=True, video=True), scene
        ).min()
        > 28
    )
    streamed = sp.Stream(patterns, "wiener", background=background, lag=lag).push(run)
    assert compute_psnr(np.stack(streamed), scene).min() > 28


def test_reconstruct_truncates_background_for_partial_run(scene):
    background = compute_readings(scene.T, PAIRS.masks())
    values = (compute_readings(scene, PAIRS.masks()) + background)[:400]
    assert compute_psnr(reconstruct_wiener(values, background=background, partial=True), scene) > 28


def test_reconstruct_shares_reference_level_across_schedule(scene):
    source = np.repeat([1.2, 0.8] * 2, len(SCHEDULE))
    values = np.tile(compute_readings(scene, SCHEDULE.cycle.masks()), 2) * source
    assert compute_psnr(reconstruct_wiener(values, SCHEDULE, reference=source), scene).min() > 28


def test_reconstruct_multichannel_video_with_reference_and_background(rgb_scene, rng):
    background, source = (
        compute_readings(rgb_scene[::-1], PAIRS.masks()),
        1 + 0.05 * rng.standard_normal(3 * len(PAIRS)),
    )
    values = np.tile(compute_readings(rgb_scene, PAIRS.masks()), 3) * source + np.tile(background, 3)
    video = reconstruct_wiener(values, channels=True, video=True, reference=source, background=background)
    assert compute_psnr(video / source.mean(), rgb_scene).min() > 28


def test_stream_multichannel_with_flat_field(rgb_scene):
    beam = np.broadcast_to(1 + np.outer(np.hanning(16), np.hanning(16)), rgb_scene.shape)
    stream = sp.Stream(PAIRS, "wiener", channels=True, bright=compute_readings(beam, PAIRS.masks()))
    assert compute_psnr(stream.push(compute_readings(rgb_scene * beam, PAIRS.masks()))[0], rgb_scene).min() > 28


def test_reconstruct_trace_with_dark_first_channel(rgb_scene, rng):
    rgb_scene[0] = 0
    samples = np.pad(np.repeat(compute_readings(rgb_scene, PAIRS.masks()), 10, axis=1), ((0, 0), (37, 50)))
    cube = reconstruct_wiener(samples + rng.normal(0, 0.01, samples.shape), trace=True, channels=True)
    assert compute_psnr(cube[1:], rgb_scene[1:]).min() > 28


def test_reconstruct_rejects_mismatched_shapes(rgb_scene):
    values = compute_readings(rgb_scene, PAIRS.masks())
    with pytest.raises(sp.InputError, match="last axis must be the"):
        reconstruct_wiener(values.T, channels=True)
    with pytest.raises(sp.InputError, match="`dark=` must be one number"):
        reconstruct_wiener(values[0], dark=np.ones(len(PAIRS)))
    with pytest.raises(sp.InputError, match="`bright=` is neither"):
        reconstruct_wiener(values[0], bright=np.ones(7))


@pytest.fixture(scope="module")
def simulate_spectrometer(load_test_image):
    """A cached function that returns a cube of three spectra, its noisy readings, and their result after saturation."""
    scene = load_test_image((16, 16))

    @cache
    def simulate(channel_count):
        spectra = np.exp(-(((np.linspace(0, 1, channel_count)[:, None] - [0, 0.5, 1]) / 0.4) ** 2)) * [1, 0.5, 0.2]
        cube = np.tensordot(spectra, np.stack([scene, scene.T, scene[::-1]]), 1)
        values = np.random.default_rng(0).normal(compute_readings(cube, PAIRS.masks()), 0.01)
        run = sp.Run(np.minimum(values, np.quantile(values[0], 0.97)), PAIRS, channels=True)
        return cube, values, run.reconstruct("wiener")

    return simulate


@pytest.mark.parametrize("channel_count", [3, 40])
def test_repair_saturated_bands_preserves_image_quality(channel_count, simulate_spectrometer):
    cube, values, result = simulate_spectrometer(channel_count)
    assert "clipping" in {finding.kind for finding in result.report.findings}
    assert compute_psnr(result.image, cube).min() > 27
    assert not sp.diagnose(np.round(20 * values), PAIRS, channels=True).findings


@pytest.mark.parametrize("channel_count", [3, 40])
def test_repair_saturated_bands_reports_only_clipping(channel_count, simulate_spectrometer):
    findings = simulate_spectrometer(channel_count)[2].report.findings
    assert {finding.kind for finding in findings} - {"offset"} == {"clipping"}


def test_reconstruct_complex_field_matches_real_image_quality(load_test_image, rng):
    patterns = sp.hadamard(32, 0.3)
    values = patterns.forward(load_test_image()) + rng.normal(0, 0.02, (len(patterns), 2)) @ [1, 1j]
    assert (
        compute_psnr(reconstruct_wiener(values, patterns).real, load_test_image())
        > compute_psnr(reconstruct_wiener(values.real, patterns), load_test_image()) - 0.3
    )


@pytest.mark.parametrize("is_whole_run", [False, True])
def test_reconstruct_divides_by_complex_beam(is_whole_run, scene, tmp_path):
    beam = np.full(scene.shape, 2j)
    bright = compute_readings(beam, PAIRS.masks()) if is_whole_run else complex(beam.sum())
    sp.Run(compute_readings(scene * beam, PAIRS.masks()), PAIRS, bright=bright, notes={"by": tmp_path}).save(
        tmp_path / "r.h5"
    )
    assert np.abs(sp.load_run(tmp_path / "r.h5").reconstruct("fast").image - scene).mean() < 0.03


def test_reconstruct_trace_keeps_repeats_separate_with_video(scene, rng):
    samples = rng.normal(np.repeat(np.tile(compute_readings(scene, PAIRS.masks()), 3), 10), 0.01)
    trigger = np.tile([1] * 5 + [0] * 5, 3 * len(PAIRS))
    assert reconstruct_wiener(samples, trace=True, trigger=trigger).shape == (16, 16)
    assert reconstruct_wiener(samples, trace=True, trigger=trigger, video=True).shape == (3, 16, 16)


@pytest.mark.parametrize("shape", [(3,), (1, 3), (9, 3)])
@pytest.mark.parametrize("source", ["y.csv", "y.h5"])
def test_load_run_dark_file_per_channel(shape, source, rgb_scene, tmp_path):
    dark = np.array([1.0, 20, 300])
    values = compute_readings(rgb_scene, PAIRS.masks()) + dark[:, None]
    np.savetxt(tmp_path / "y.csv", values.T, delimiter=",")
    sp.Run(values, PAIRS, channels=True).save(tmp_path / "y.h5")
    np.savetxt(tmp_path / "dark.csv", np.broadcast_to(dark, shape), delimiter=",")
    run = sp.load_run(tmp_path / source, PAIRS, dark=tmp_path / "dark.csv", column="all" if "csv" in source else None)
    assert_allclose(run.keywords["dark"], np.broadcast_to(dark, np.shape(run.keywords["dark"])), rtol=1e-5, atol=1e-8)


def test_load_run_excludes_reference_column_from_channels(rgb_scene, rng, tmp_path):
    source = 1 + 0.05 * rng.standard_normal(len(PAIRS))
    table = np.c_[compute_readings(rgb_scene, PAIRS.masks()).T * source[:, None], source]
    np.savetxt(tmp_path / "y.csv", table, delimiter=",", header="R,G,B,lamp", comments="")
    run = sp.load_run(tmp_path / "y.csv", PAIRS, column="all", reference="lamp")
    assert run.names == ["R", "G", "B"]
    assert compute_psnr(run.reconstruct("wiener").image / source.mean(), rgb_scene).min() > 28


def test_load_run_flat_field_repeated_or_truncated(scene, tmp_path):
    beam = 1 + np.outer(np.hanning(16), np.hanning(16))
    np.save(tmp_path / "y.npy", compute_readings(scene * beam, PAIRS.masks()))
    np.save(tmp_path / "repeated.npy", np.tile(compute_readings(beam, PAIRS.masks()), 3))
    np.save(tmp_path / "short.npy", compute_readings(beam, PAIRS.masks())[:-1])
    run = sp.load_run(tmp_path / "y.npy", PAIRS, bright=tmp_path / "repeated.npy")
    assert compute_psnr(run.reconstruct("wiener").image, scene) > 28
    with pytest.raises(sp.InputError, match="`bright=` is neither"):
        sp.load_run(tmp_path / "y.npy", PAIRS, bright=tmp_path / "short.npy").reconstruct("wiener")


def test_load_run_keeps_playlist_with_explicit_patterns(scene, tmp_path):
    sp.export(PAIRS, tmp_path / "dmd", "16x16", shuffle=1)
    playlist = sp.load_export(tmp_path / "dmd")[1]
    sp.Run(compute_readings(scene, np.stack(list(playlist.iter_frame_masks(PAIRS)))), PAIRS, playlist=playlist).save(
        tmp_path / "r.h5"
    )
    assert compute_psnr(sp.load_run(tmp_path / "r.h5", PAIRS).reconstruct("wiener").image, scene) > 28


def test_repair_saturated_bands_all_bands_saturated(rgb_scene, rng):
    cube = np.tensordot(0.3 + 0.1 * rng.random((30, 3)), rgb_scene, 1)
    values = rng.normal(compute_readings(cube, PAIRS.masks()), 0.01)
    assert (
        compute_psnr(sp.reconstruct(values.clip(max=0.7 * values.max()), PAIRS, "wiener", channels=True), cube).min()
        > 27
    )
    with pytest.raises(sp.FaultError, match=r"30 channel\(s\) saturate"):
        sp.reconstruct(values.clip(max=np.quantile(values, 0.9)), PAIRS, "wiener", channels=True)


def test_repair_saturated_bands_ignores_white_region_under_raster(rgb_scene):
    page, patterns = np.minimum(3 * rgb_scene, 1), sp.raster(16)
    assert (
        compute_psnr(
            sp.reconstruct(compute_readings(page, patterns.masks()), patterns, "pinv", channels=True), page
        ).min()
        > 50
    )
