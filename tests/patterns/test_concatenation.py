"""Indexing and concatenation of patterns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import singlepixel as sp
from tests.pattern_cases import UNDERSAMPLED_PATTERNS


@pytest.mark.parametrize("name", UNDERSAMPLED_PATTERNS)
def test_getitem_matches_masks(name, rng):
    patterns = UNDERSAMPLED_PATTERNS[name]
    masks, image = patterns.masks(), rng.random(patterns.shape)
    assert_array_equal(patterns[-1], masks[-1])
    for key in (slice(12), slice(1, -2, 3), slice(None, None, -1), [4, 4, 0], np.arange(len(masks)) > 11):
        assert_allclose(patterns[key].forward(image), np.tensordot(masks[key], image), atol=1e-4)


def test_getitem_rejects_empty_selection():
    with pytest.raises(sp.InputError, match="must select one or more"):
        sp.hadamard(8)[5:5]


def test_patterns_convert_to_masks():
    patterns = sp.hadamard(8, 0.5)
    assert_array_equal(np.asarray(patterns), patterns.masks())
    assert_array_equal(list(patterns), patterns.masks())


def test_concatenate_keeps_family_of_slices():
    patterns = sp.hadamard(8, coding="pairs")
    joined = sp.concatenate([patterns[:10], patterns[10:]])
    assert joined.family == "hadamard"
    assert_array_equal(joined.masks(), patterns.masks())


def test_concatenate_families_saves_and_reconstructs(tmp_path):
    joined = sp.concatenate([sp.hadamard(8)[:30], sp.bernoulli(8, count=50)])
    joined.save(tmp_path / "p.npz")
    image = sp.reconstruct(joined.forward(np.tri(8)), sp.load_patterns(tmp_path / "p.npz"), "pinv", noise=0)
    assert_allclose(image, np.tri(8), atol=1e-3)


@pytest.mark.parametrize(
    ("sets", "message"),
    [([], "list of pattern sets"), ([np.ones((2, 8, 8))], "custom"), ([sp.hadamard(8), sp.hadamard(4)], "set 1 is")],
)
def test_concatenate_rejects_invalid_sets(sets, message):
    with pytest.raises(sp.InputError, match=message):
        sp.concatenate(sets)
