"""Behavior that `Reconstructor` gives to every method."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.simulation.scenes import render_character
from tests.pattern_cases import FULLY_SAMPLED_PATTERNS
from tests.solvers.helpers import assert_close

GENERAL_METHODS = [method for method in sp.METHODS if method not in ("bcs-unet", "spi-gan")]
SINGLE_METHODS = [method for method in GENERAL_METHODS if method != "auto"]
parametrize_methods = pytest.mark.parametrize("method", GENERAL_METHODS)
HADAMARD = sp.hadamard(32, 0.25)
SCALE_FACTORS = np.array([1, 1e-30, 1e-9, -3, 1e9, 1e30])


@pytest.mark.parametrize("patterns", FULLY_SAMPLED_PATTERNS.values(), ids=FULLY_SAMPLED_PATTERNS)
@pytest.mark.parametrize("method", ["best", "pinv"])
def test_reconstruct_is_exact_at_full_sampling(patterns, method, rng):
    image = rng.random(patterns.shape)
    assert_close(sp.reconstruct(sp.simulate(image, patterns), patterns, method, noise=0), image, atol=1e-6)


@parametrize_methods
def test_reconstruct_handles_zero_uniform_and_integer_readings(method, load_test_image):
    assert not sp.reconstruct(np.zeros(len(HADAMARD)), HADAMARD, method).any()
    assert_close(sp.reconstruct(HADAMARD.forward(np.full((32, 32), 0.3)), HADAMARD, method), 0.3, atol=1e-4)
    counts = sp.simulate(np.round(255 * load_test_image()), HADAMARD).round()
    assert_array_equal(*(sp.reconstruct(counts.astype(dtype), HADAMARD, method) for dtype in (np.uint32, float)))


def simulate_scaled_readings(seed):
    """Return the readings of one run, multiplied by each of `SCALE_FACTORS`."""
    return np.outer(SCALE_FACTORS, sp.simulate(render_character("K", 32), HADAMARD, noise=0.3, seed=seed))


def assert_scale_equivariant(images):
    normalized = images / SCALE_FACTORS[:, None, None]
    assert_close(normalized[1:], np.broadcast_to(normalized[0], normalized[1:].shape), atol=1e-3)


@pytest.mark.parametrize(("seed", "method"), list(enumerate(SINGLE_METHODS)))
def test_reconstructor_is_scale_equivariant(seed, method):
    assert_scale_equivariant(sp.Reconstructor(HADAMARD, method)(simulate_scaled_readings(seed)))


def test_reconstruct_with_check_is_scale_equivariant():
    assert_scale_equivariant(np.stack([sp.reconstruct(row, HADAMARD) for row in simulate_scaled_readings(9)]))


@pytest.mark.parametrize(
    "patterns", [sp.hadamard(64), sp.hadamard(32, coding="pairs"), sp.haar(32), sp.bernoulli(32, 1)], ids=repr
)
def test_reconstruct_preserves_point_sources_at_full_sampling(patterns, rng):
    spots = np.zeros(patterns.shape)
    spots.flat[rng.choice(np.arange(1, patterns.pixels), 8, replace=False)] = 1
    readings = sp.simulate(spots, patterns)
    assert sp.reconstruct(readings, patterns)[spots > 0].min() > 0.95
    for method in ("fast", "wiener"):  # the check does not depend on the method
        assert sp.Reconstructor(patterns, method)(readings)[spots > 0].min() > 0.95


@pytest.mark.parametrize(
    "patterns",
    [
        sp.hadamard(32),
        sp.hadamard(32, 0.5, coding="pairs"),
        sp.fourier(32, 0.5),
        sp.bernoulli(32, 0.5),
        sp.bernoulli(16, 2),
    ],
    ids=repr,
)
def test_reconstructor_estimates_noise_and_offset(patterns, load_test_image):
    image, solve = load_test_image(patterns.shape), sp.Reconstructor(patterns)
    readings = sp.simulate(image, patterns, noise=2, offset=400)
    with_known_noise = sp.Reconstructor(patterns, noise=2, offset=400)(readings)
    assert compute_psnr(solve(readings), image) > compute_psnr(with_known_noise, image) - 1
    assert solve.noise_used == pytest.approx(2, rel=0.25)
    assert solve.offset_used == pytest.approx(400, rel=0.1)


def test_reconstructor_finds_no_offset_in_block_aligned_grating():
    row, column = np.indices((32, 32))
    solve = sp.Reconstructor(sp.block(32, 1))
    grating = (row % 4 == 0) * 0.5 + (column % 4 == 0) * 0.5
    assert compute_psnr(solve(solve.patterns.forward(grating)), grating) > 35
    assert solve.offset_used == 0


def test_reconstruct_treats_leading_axes_as_independent_images(load_test_image):
    readings = sp.simulate(
        np.stack([load_test_image(), 50 * render_character("A", 32)] * 3).reshape(3, 2, 32, 32), HADAMARD, 0.1
    )
    batched = sp.reconstruct(readings, HADAMARD)
    assert batched.shape == (3, 2, 32, 32)
    assert_close(batched[2, 0], sp.reconstruct(readings[2, 0], HADAMARD), atol=1e-3)


def test_reconstruct_returns_tensor_for_tensor_input(load_test_image):
    readings = sp.simulate(torch.tensor(load_test_image(), dtype=torch.float32), HADAMARD)
    result = sp.reconstruct(readings, HADAMARD)
    assert isinstance(result, torch.Tensor)
    assert_close(result, sp.reconstruct(readings.numpy(), HADAMARD))


def test_reconstruct_does_not_import_torch():
    script = "import sys, singlepixel.cli, singlepixel as sp; sp.reconstruct([1.0] * 64, sp.hadamard(8)); "
    script += "assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones(10), sp.hadamard(4)), "10 readings but 16 patterns"),
        ((np.array([1, np.nan, 2, 3]), sp.hadamard(2)), "NaN .* index 1"),
        (([], sp.hadamard(2)), "empty"),
        ((["a"] * 4, sp.hadamard(2)), "real numbers"),
        ((np.ones(4), np.ones((4, 2, 2))), "custom"),
        ((np.ones(4), sp.hadamard(2), "magic"), "unknown method"),
        ((np.ones(4), sp.hadamard(2), "missing.onnx"), "cannot read the model"),
        ((np.ones(4), sp.hadamard(2), "best", -1), "noise"),
    ],
)
def test_reconstruct_rejects_invalid_arguments(arguments, message):
    with pytest.raises(sp.InputError, match=message):
        sp.reconstruct(*arguments)


def test_reconstruct_returns_zero_mean_for_zero_mean_masks(load_test_image, rng):
    masks, image = rng.random((200, 16, 16), np.float32), load_test_image((16, 16))
    patterns = sp.custom(masks - masks.mean(axis=(1, 2), keepdims=True))
    result = sp.reconstruct(patterns.forward(image), patterns)
    assert abs(result.mean()) < 1e-6
    assert np.std(result - image) < 0.05
