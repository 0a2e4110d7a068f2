import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import singlepixel as sp

PATTERN_SETS = [
    sp.hadamard(8, count=16),
    sp.hadamard(8, count=8, order="scrambled", coding="pairs"),
    sp.hadamard(8, count=16, order="scrambled", seed=1),
    sp.bernoulli(8, count=16),
    sp.fourier(8, count=8),
    sp.block(8, 0.25),
    sp.haar(8, count=16),
    sp.custom(np.random.default_rng(0).normal(size=(16, 8, 8))),
]


@given(st.lists(st.sampled_from(PATTERN_SETS), min_size=1, max_size=3))
def test_schedule_round_trip_with_mixed_families(tmp_path_factory, sets):
    path = tmp_path_factory.mktemp("schedule") / "s.npz"
    sp.Schedule(sets).save(path)
    loaded, masks = sp.load_patterns(path), np.concat([patterns.masks() for patterns in sets])
    assert [patterns.family for patterns in loaded] == [patterns.family for patterns in sets]
    assert_allclose(loaded.cycle.masks(), masks, atol=1e-6)
    assert loaded.cycle.is_grey == any(patterns.is_grey for patterns in sets)
    weights = np.arange(len(masks))
    assert_allclose(loaded.cycle.adjoint(weights), np.tensordot(weights, masks, 1), rtol=1e-5, atol=1e-8)
    frames = np.random.default_rng(0).random((4, 8, 8))
    expected = [np.tensordot(sets[index % len(sets)].masks(), frame) for index, frame in enumerate(frames)]
    assert_allclose(loaded.forward(frames), expected, atol=1e-5)


@pytest.mark.parametrize("patterns", PATTERN_SETS, ids=repr)
def test_cut_splits_masks_into_frames(patterns):
    schedule = sp.Schedule.cut(patterns, 4)
    assert_array_equal([frame_patterns.masks() for frame_patterns in schedule], patterns.masks().reshape(4, 4, 8, 8))


@pytest.mark.parametrize(
    ("create_schedule", "message"),
    [
        (lambda: sp.Schedule([]), "list of pattern sets"),
        (lambda: sp.Schedule(PATTERN_SETS[0]), "list of pattern sets"),
        (lambda: sp.Schedule(np.ones((2, 3, 4, 4))), "custom"),
        (lambda: sp.Schedule([PATTERN_SETS[0], sp.hadamard(8)]), "set 1 is <64"),
        (lambda: sp.Schedule.cut(PATTERN_SETS[0], 7), "frame_length=8"),
        (lambda: sp.Schedule.cut(PATTERN_SETS[1], 1), "frame_length=2"),
    ],
)
def test_schedule_rejects_invalid_argument(create_schedule, message):
    with pytest.raises(sp.InputError, match=message):
        create_schedule()
