"""Joint reconstruction of channels, including complex fields."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image
from skimage import data

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.simulation.scenes import render_character
from singlepixel.solvers.spectral.subspace import estimate_subspace
from tests.solvers.helpers import (
    assert_close,
    compute_total_rms,
)

PAIRS, BINARY = sp.hadamard(32, 0.3, coding="pairs"), sp.hadamard(32, 0.3)


@pytest.fixture
def cube(load_test_image):
    """Three materials in 48 bands."""
    spectra = np.exp(-0.5 * ((np.arange(48)[:, None] - [8, 25, 40]) / 12) ** 2)
    return (
        np.tensordot(spectra, [load_test_image(), load_test_image(name="astronaut"), render_character("K", 32)], 1) / 2
    )


def create_beam(charge=0):
    """Return a curved Gaussian beam with the topological `charge`, as a complex field."""
    position = np.add.outer(1j * np.linspace(-1, 1, 32), np.linspace(-1, 1, 32))
    return position**charge * np.exp(-(3 - 4j) * abs(position) ** 2)


@pytest.mark.parametrize(("patterns", "method"), [(PAIRS, "best"), (BINARY, "fast"), (BINARY, "tv"), (PAIRS, "pinv")])
def test_joint_solver_beats_independent_channels(patterns, method, cube, rng):
    sigma = rng.uniform(1, 4, (48, 1))
    readings = patterns.forward(cube) + sigma * rng.standard_normal((48, len(patterns)))
    result = sp.Run(readings, patterns, channels=True).reconstruct(method, check=False)
    independent = sp.Reconstructor(patterns, method)(readings[::4])
    assert compute_total_rms(result.image[::4] - cube[::4]) < 0.87 * compute_total_rms(independent - cube[::4])
    assert_close(result.image.mean(axis=(1, 2)), cube.mean(axis=(1, 2)), atol=0.02)
    if method != "pinv":
        assert_close(result.noise, sigma[:, 0], rtol=0.3)


@pytest.mark.parametrize("patterns", [PAIRS, BINARY], ids=["pairs", "binary"])
def test_joint_solver_takes_each_mean_from_all_readings(patterns, cube):
    noise = 3
    image = sp.reconstruct(sp.simulate(cube, patterns, noise), patterns, "fast", channels=True, check=False)
    assert np.std((image - cube).mean(axis=(1, 2))) < 0.3 * noise / patterns.pixels  # the all-on reading alone gives 1


def test_estimate_subspace_ignores_small_errors_of_noise_levels(rng):
    mode_count, sigma = 2**16, np.linspace(0.96, 1.04, 16)
    centered = np.outer(np.arange(16), rng.standard_normal(mode_count)) + rng.standard_normal((16, mode_count))
    assert estimate_subspace(centered, np.ones(mode_count), sigma, False).vectors.shape == (16, 1)


@pytest.mark.parametrize("height", [0.35, 0.6, 2])
def test_restore_lines_preserves_emission_line_of_small_source(height, cube):
    spot = np.exp(-np.sum((np.indices((32, 32)).T - [9, 22]) ** 2, axis=-1) / 4.5)
    with_line = cube.copy()
    with_line[17] += height * spot
    readings = sp.simulate(with_line, PAIRS, 2)
    joint, independent = sp.reconstruct(readings, PAIRS, channels=True)[17], sp.reconstruct(readings[17], PAIRS)
    assert np.vdot(joint - cube[17], spot) > 0.95 * min(
        np.vdot(independent - cube[17], spot), height * np.vdot(spot, spot)
    )


def test_joint_solver_preserves_noiseless_readings_and_zero_channels(cube):
    patterns, cube[5], cube[6] = sp.hadamard(32), 0, cube[7]
    assert_close(sp.reconstruct(patterns.forward(cube), patterns, noise=0, channels=True), cube, atol=1e-5)
    assert_close(sp.reconstruct(patterns.forward(cube), patterns, channels=True), cube, atol=2e-3)
    assert not sp.reconstruct(np.zeros((20, 1024)), patterns, channels=True).any()


def test_joint_solver_removes_per_channel_offsets(cube, rng):
    for patterns in (PAIRS, BINARY):
        readings, dark = sp.simulate(cube, patterns, 0.5), rng.uniform(50, 300, (48, 1))
        clean, with_offsets = (sp.reconstruct(y, patterns, "fast", channels=True) for y in (readings, readings + dark))
        assert compute_total_rms(with_offsets - cube) < 1.1 * compute_total_rms(clean - cube)


@pytest.mark.parametrize(("noise", "gain"), [(0.01, -0.05), (2, 0.4)])
def test_joint_solver_psnr_gain_on_rgb_image(noise, gain):
    scene = np.moveaxis(np.asarray(Image.fromarray(data.astronaut()).resize((64, 64), Image.BICUBIC)), 2, 0) / 255
    readings = sp.simulate(scene, patterns := sp.hadamard(64, 0.2), noise)
    joint, independent = (sp.reconstruct(readings, patterns, channels=is_enabled) for is_enabled in (True, False))
    assert compute_psnr(joint, scene).mean() > compute_psnr(independent, scene).mean() + gain


@pytest.mark.parametrize("source", [BINARY, sp.rotating(32, 0.3)], ids=repr)
def test_joint_solver_accepts_framed_or_concatenated_video(source, cube):
    video = np.stack([np.roll(cube[::2], t, axis=2) for t in range(3)])
    readings = np.stack([sp.simulate(video[:, c], source, 2, seed=c) for c in range(24)], axis=1)
    framed, concatenated = (
        sp.reconstruct(y, source, "fast", channels=True, check=False) for y in (readings, np.hstack(readings))
    )
    assert_close(framed, concatenated)
    assert compute_total_rms(framed[:, 9] - video[:, 9]) < 0.9 * compute_total_rms(
        sp.reconstruct(readings[:, 9], source, "fast") - video[:, 9]
    )


def test_joint_solver_error_map_is_calibrated(cube):
    result = sp.Run(sp.simulate(cube, PAIRS, 2), PAIRS, channels=True).reconstruct()
    assert 0.6 < compute_total_rms(result.error) / compute_total_rms(result.image - cube) < 1.6


@settings(max_examples=10)
@given(st.floats(0, 6.3), st.sampled_from(["best", "tv", "pinv"]), st.integers(0, 1))
def test_joint_solver_is_equivariant_to_global_phase(angle, method, charge):
    patterns, field = sp.hadamard(32, 0.4, coding="signed"), create_beam(charge)
    readings = sp.simulate(field.real, patterns, 0.05) + 1j * sp.simulate(field.imag, patterns, 0.05, seed=1)
    baseline, phase_shifted = (sp.reconstruct(readings * np.exp(1j * a), patterns, method) for a in (0, angle))
    assert compute_total_rms(baseline - field) < 0.2 * compute_total_rms(field)
    assert_close(phase_shifted, baseline * np.exp(1j * angle), atol=2e-3)


@pytest.mark.parametrize("steps", [3, 4])
def test_cli_reconstructs_field_from_phase_steps(steps, run_cli):
    patterns = sp.hadamard(32, coding="signed")
    patterns.save("p.npz")
    readings = -np.tensordot(patterns.masks(), create_beam())
    columns = [500 + (readings * np.exp(2j * np.pi * k / steps)).real for k in range(steps)]
    np.savetxt("steps.csv", np.c_[np.arange(1024), np.transpose(columns)], delimiter=",")
    np.save("complex.npy", readings)
    for line in ("steps.csv --field", "complex.npy"):
        run_cli(f"reconstruct {line} -p p.npz -o x.npy --noise 0")
        assert_close(np.load("x.npy"), -create_beam(), atol=1e-5)


def test_load_run_preserves_channel_names_and_wavelengths(cube, tmp_path):
    header = ",".join(f"{400 + 5 * band}" for band in range(48))
    np.savetxt(tmp_path / "y.csv", PAIRS.forward(cube).T, delimiter=",", header=header, comments="")
    sp.load_run(tmp_path / "y.csv", PAIRS, column="all").save(tmp_path / "run.h5")
    axis = sp.load_run(tmp_path / "run.h5").reconstruct("pinv", check=False).channel_axis
    assert axis.names == header.split(",")
    assert_array_equal(axis.wavelengths, 400 + 5 * np.arange(48))


@pytest.mark.parametrize("method", ["wiener", "tv", "fast"])
def test_joint_solver_recovers_imaginary_field(method):
    patterns = sp.hadamard(16, 0.9, coding="pairs")
    assert (
        compute_total_rms(sp.reconstruct(2j * patterns.forward(np.tri(16)), patterns, method) - 2j * np.tri(16)) < 0.2
    )


def test_reconstruct_removes_spikes_from_all_channels(cube, rng):
    readings = sp.simulate(cube, PAIRS, 0.5)
    with_spikes = readings.copy()
    with_spikes[np.arange(0, 48, 3), rng.integers(20, len(PAIRS), 16)] += 200
    clean, corrected = (sp.reconstruct(y, PAIRS, "fast", channels=True) for y in (readings, with_spikes))
    assert compute_total_rms(corrected - cube) < 1.1 * compute_total_rms(clean - cube)
