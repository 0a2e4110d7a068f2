"""The masks of each family, compared with their definitions."""

import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import singlepixel as sp
from singlepixel.patterns.coding import CODINGS
from singlepixel.patterns.cyclic import CONSTRUCTIONS
from singlepixel.patterns.orders import ORDERS


def count_sign_changes(rows):
    return (np.diff(rows, axis=-1) != 0).sum(axis=-1)


def build_reference_walsh_matrix(side):
    size = 1 << (side - 1).bit_length()
    rows = scipy.linalg.hadamard(size)
    return rows[np.argsort(count_sign_changes(rows))][:side, ((np.arange(side) + 0.5) * size / side).astype(int)]


def build_signed_masks(order, shape=8):
    return sp.hadamard(shape, order=order, coding="signed").masks()


@given(st.integers(1, 20), st.integers(1, 20), st.floats(0.001, 1), st.sampled_from(["auto", "zigzag", "xy", "random"]))
def test_hadamard_masks_are_outer_products_of_walsh_functions(height, width, rate, order):
    patterns = sp.hadamard((height, width), rate, order=order, coding="signed")
    assert len(patterns) == max(1, round(rate * (height * width)))
    u, v = patterns.indices.T
    expected = build_reference_walsh_matrix(height)[u, :, None] * build_reference_walsh_matrix(width)[v, None]
    assert_array_equal(patterns.masks(), expected)


@pytest.mark.parametrize("order", ORDERS)
def test_hadamard_order_is_complete_and_starts_with_all_on(order):
    masks = build_signed_masks(order, (8, 16)).reshape(128, 128)
    assert_array_equal(masks @ masks.T, 128 * np.eye(128))
    assert masks[0].min() == 1


def test_hadamard_orders_match_definitions():
    walsh_matrix = build_reference_walsh_matrix(8)
    assert_array_equal(build_signed_masks("natural", (4, 8)).reshape(32, 32), scipy.linalg.hadamard(32))
    assert_array_equal(count_sign_changes(build_signed_masks("sequency").reshape(64, 64)), np.arange(64))
    assert_array_equal(build_signed_masks("walsh-2d").reshape(64, 64), np.kron(walsh_matrix, walsh_matrix))
    region_counts = [
        scipy.ndimage.label(mask > 0)[1] + scipy.ndimage.label(mask < 0)[1]
        for mask in build_signed_masks("cake-cutting")
    ]
    assert region_counts == sorted(region_counts)
    first_quarter = build_signed_masks("russian-doll")[:16]
    assert_array_equal(first_quarter, np.kron(first_quarter[:, ::2, ::2], np.ones((2, 2))))


def test_hadamard_row_indices_select_sylvester_rows():
    rows = [5, 0, 31, 12]
    assert_array_equal(build_signed_masks(rows, (4, 8)).reshape(4, 32), scipy.linalg.hadamard(32)[rows])


@given(st.integers(1, 40) | st.sampled_from([16, 32]), st.integers(1, 40) | st.just(32), st.floats(0.001, 1))
def test_learned_is_binary_and_every_prefix_has_exact_basis(height, width, rate):
    patterns = sp.learned((height, width), rate)
    masks, basis = patterns.masks(), patterns.basis()
    assert len(patterns) == max(1, round(rate * (height * width)))
    assert set(np.unique(masks)) <= {0, 1}
    assert_array_equal(np.c_[count_sign_changes(masks[:, :, 0]), count_sign_changes(masks[:, 0])], patterns.indices)
    assert_array_equal(patterns.indices, sp.learned((height, width)).indices[: len(patterns)])
    assert not basis.is_oblique
    assert not basis.is_approximate


@pytest.mark.parametrize("factory", [sp.hadamard, sp.bernoulli, sp.block])
def test_codings_are_consistent(factory):
    binary, pairs, signed = (factory(8, 0.5, coding=coding).masks() for coding in ("binary", "pairs", "signed"))
    assert set(np.unique(binary)) == {0, 1}
    assert_array_equal(pairs[0::2], binary)
    assert_array_equal(pairs[0::2] - pairs[1::2], signed)


def test_bernoulli_is_unbiased_and_seeded():
    masks = sp.bernoulli(32, count=200, seed=3).masks()
    assert abs(masks.mean() - 0.5) < 0.005
    assert_array_equal(masks, sp.bernoulli(32, count=200, seed=3).masks())
    assert not np.array_equal(masks, sp.bernoulli(32, count=200, seed=4).masks())


@given(st.integers(1, 12), st.integers(1, 12), st.sampled_from(list(CONSTRUCTIONS)), st.sampled_from(CODINGS))
def test_cyclic_masks_form_invertible_s_matrix(height, width, construction, coding):
    patterns = sp.cyclic((height, width), construction=construction, coding=coding)
    n, image = len(patterns.sequence), np.random.default_rng(0).random((1, height, width))
    matrix = np.array([np.roll(patterns.sequence, -shift) for shift in range(n)], float)
    assert_array_equal(matrix @ matrix.T, (n + 1) / 4 * (np.eye(n) + 1))
    assert_array_equal(patterns.masks()[:: patterns.frames_per_pattern].reshape(n, -1) > 0, matrix[:, : image.size])
    basis = patterns.basis()
    assert_allclose(basis.synthesize_images(basis.decode_readings(patterns.forward(image))), image, atol=1e-8)


@given(st.integers(1, 30), st.integers(1, 30), st.floats(0.001, 1))
def test_raster_covers_each_pixel_once(height, width, rate):
    masks = sp.raster((height, width), rate).masks()
    assert_array_equal(masks.sum(axis=0), np.ones((height, width)))
    assert masks.any(axis=(1, 2)).all()
    assert abs(len(masks) - rate * height * width) <= 1 + max(height, width) / 2
    assert_array_equal(sp.raster((height, width)).masks().reshape(height * width, -1), np.eye(height * width))


@pytest.mark.parametrize("steps", [3, 4, 6, [0, 180, 270, 90], [10, -75.5, 130], [0, 90]])
def test_fourier_masks_are_phase_shifted_cosines(steps):
    patterns = sp.fourier((6, 10), count=21, steps=steps)
    row, column = np.indices((6, 10))
    offsets = np.divide(steps, 360) if np.ndim(steps) else np.arange(steps) / steps
    cycles = [fy * row / 6 + fx * column / 10 + offset for fy, fx in patterns.frequencies for offset in offsets]
    assert len(patterns) == 11 * len(offsets)
    assert_allclose(patterns.masks(), (1 + np.cos(2 * np.pi * np.array(cycles))) / 2, atol=1e-6)
    assert patterns.masks().min() >= 0


def test_block_mask_index_varies_fastest(rng):
    image = rng.random((8, 12))
    expected = np.einsum("iajb,kab->ijk", image.reshape(2, 4, 3, 4), sp.BCS_UNET_MASKS[:3]).ravel()
    assert_allclose(sp.block((8, 12), 0.15, masks=sp.BCS_UNET_MASKS).forward(image), expected)
    assert sp.BCS_UNET_MASKS.sum(axis=(1, 2)).tolist() == [8, 7, 6, 8]


def test_haar_quarter_rate_spans_half_resolution(rng):
    patterns, image = sp.haar(16, 0.25, levels=3, coding="signed"), rng.random((16, 16))
    orthonormal = patterns.masks() / patterns.sides[:, None, None]
    projected = np.einsum("khw,kij,ij->hw", orthonormal, orthonormal, image)
    assert_allclose(projected, np.kron(image.reshape(8, 2, 8, 2).mean(axis=(1, 3)), np.ones((2, 2))))
    assert_array_equal(sp.haar(16, 0.25, levels=3).masks(), patterns.masks() > 0)


@pytest.mark.parametrize(
    ("create_patterns", "message"),
    [
        (lambda: sp.hadamard(64, rate=0), "rate must be a number above 0"),
        (lambda: sp.hadamard(64, rate=float("nan")), "rate"),
        (lambda: sp.hadamard(64, rate=10), "above 1"),
        (lambda: sp.hadamard(8, count=65), "more than the 64"),
        (lambda: sp.hadamard(8, rate=0.5, count=3), "not both"),
        (lambda: sp.hadamard(100_000, rate=0.1), "limit of 2048"),
        (lambda: sp.hadamard(12, order="natural"), "powers of two"),
        (lambda: sp.hadamard(8, order="best"), "unknown order"),
        (lambda: sp.hadamard(8, order=[(0, 8)]), "outside"),
        (lambda: sp.hadamard(8, order=[(0, 0.5)]), "integers, not 0.5"),
        (lambda: sp.hadamard(8, order=[3, 64]), "from 0 to 63"),
        (lambda: sp.hadamard(8, coding="grey"), "unknown coding"),
        (lambda: sp.bernoulli(1024, rate=0.1), "scrambled"),
        (lambda: sp.fourier(8, steps=2), "3 or more"),
        (lambda: sp.fourier(8, steps=np.pi * np.arange(4) / 2), "degrees"),
        (lambda: sp.cyclic(8, sequence=[1, 1, 0]), "too short"),
        (lambda: sp.cyclic((1, 3), sequence=[1, -1, 1]), "0 and 1"),
        (lambda: sp.cyclic(8, construction="disc"), "twin-prime"),
        (lambda: sp.haar(12, levels=3), "multiples"),
        (lambda: sp.block(8, stride=5), "gaps"),
        (lambda: sp.custom(np.ones((4, 4))), "K, H, W"),
        (lambda: sp.custom(np.full((2, 4, 4), np.nan)), "NaN"),
    ],
)
def test_factory_rejects_invalid_argument(create_patterns, message):
    with pytest.raises(sp.InputError, match=message):
        create_patterns()
