"""`Framer`: frame boundaries, padding and slip detection."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import singlepixel as sp
from singlepixel.preprocessing.framing import Framer
from tests.stream_cases import create_panning_video, inject_slip

PATTERNS = sp.hadamard(32, 0.25)


def create_framer(source):
    return sp.Stream(source, "wiener").framer


@given(st.integers(0, 23), st.booleans(), st.integers(-3, 5), st.lists(st.integers(0, 300), max_size=5))
def test_push_any_padding_lag_and_chunking(padding, is_padded, lag, split_indices):
    frame = 1 + np.random.default_rng(0).random(60)
    run = np.tile(np.append(frame, np.zeros(padding * is_padded)), 4)
    run, framer = np.append(np.zeros(max(lag, 0)), run[max(-lag, 0) :]), Framer(60, 60, padding, lag)
    frames = np.concat([framer.push(chunk) for chunk in np.split(run, sorted(split_indices))])
    assert_array_equal(frames[1:], [frame] * 3)
    assert_array_equal(frames[0, max(-lag, 0) :], frame[max(-lag, 0) :])


@given(
    source=st.sampled_from([PATTERNS, sp.bernoulli(32, 0.2), sp.fourier(32, 0.2), sp.rotating(32, 0.25)]),
    index=st.integers(40, 1400),
    lost_count=st.sampled_from([1, 2, 37, -1, -3]),
    split_indices=st.lists(st.integers(0, 3000), max_size=6),
)
@example(source=PATTERNS, index=40, lost_count=37, split_indices=[])
@example(source=sp.rotating(32, 0.25), index=40, lost_count=37, split_indices=[])
def test_push_resynchronizes_after_slip(source, index, lost_count, split_indices, load_test_image):
    frames = sp.simulate(create_panning_video(load_test_image(), 14, 0.03), source, noise=0.02)
    values, framer = inject_slip(frames.ravel(), index, lost_count), create_framer(source)
    actual = np.concat([framer.push(chunk) for chunk in np.split(values, sorted(split_indices))])
    assert_array_equal(actual, create_framer(source).push(values))
    assert_array_equal(actual[-2:], frames[-2:])
    assert [slip.lost_count for slip in framer.slips.values()] == [lost_count]


@pytest.mark.parametrize("source", [PATTERNS, sp.raster(32), sp.cyclic(31), sp.rotating(32, 0.25)], ids=str)
def test_push_ignores_motion_cuts_darkness_and_flicker(source, load_test_image, rng):
    scene = load_test_image(source.shape)
    scenes = [
        *create_panning_video(scene, 8, 1),
        *create_panning_video(scene.T, 8, -0.4),
        *(0 * create_panning_video(scene, 4)),
        *create_panning_video(scene[::-1], 12),
    ]
    values = sp.simulate(np.stack(scenes), source, noise=0.02).ravel()
    values[20 * len(source) :] *= 1 + 0.05 * np.sin(0.37 * np.arange(12 * len(source)))
    assert_array_equal(create_framer(source).push(values).ravel(), values)


@pytest.mark.parametrize(
    "patterns", [sp.cyclic(32, 0.25), sp.cyclic(15), sp.raster(32, 0.25), sp.block(32, 0.25)], ids=str
)
def test_push_ignores_moving_spot(patterns):
    rows, columns = np.indices(patterns.shape)
    scenes = np.array([0.1 + np.exp(-((rows - 8) ** 2 + (columns - 2 * time) ** 2) / 8) for time in range(2, 14)])
    for seed in range(3):
        values = (patterns.forward(scenes) + np.random.default_rng(seed).normal(0, 0.01, (12, len(patterns)))).ravel()
        assert_array_equal(create_framer(patterns).push(values).ravel(), values)


def test_push_ignores_cut_under_block_patterns(load_test_image, rng):
    patterns, photo = sp.block(32, 0.25), load_test_image((128, 128))
    crops = [photo[row : row + 32, column : column + 32] for row in range(0, 96, 10) for column in range(0, 96, 10)]
    values = patterns.forward(np.repeat(rng.permutation(crops), 2, axis=0)).ravel()
    values += rng.normal(0, 0.01, len(values))
    assert_array_equal(create_framer(patterns).push(values).ravel(), values)


@pytest.mark.parametrize(
    "patterns",
    [sp.block(32, 0.25), sp.haar(32, 0.25), sp.cyclic(32, 0.25), sp.fourier(16, 0.25), sp.hadamard(16, coding="pairs")],
    ids=str,
)
@pytest.mark.parametrize("lost_count", [1, -1])
def test_push_repairs_slip_that_no_motion_explains(patterns, lost_count, load_test_image):
    frames = sp.simulate(create_panning_video(load_test_image(patterns.shape), 6, 0.03), patterns, noise=0.02)
    framer = create_framer(patterns)
    actual = framer.push(np.append(inject_slip(frames.ravel(), 5 * len(patterns) // 2, lost_count), 0))
    assert_array_equal(actual[-2:], frames[-2:])
    assert [slip.lost_count for slip in framer.slips.values()] == [lost_count]
