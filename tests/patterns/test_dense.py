"""The storage of large explicit mask sets, forced on small ones by lowering its thresholds."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import singlepixel as sp
from singlepixel.patterns import dense, matrices


@given(st.sampled_from([(0, 1), (-1, 1), (0, 255), (0.25, 0.7)]), st.integers(2, 70), st.integers(1, 11), st.booleans())
def test_custom_packs_two_levels_losslessly(tmp_path_factory, levels, count, batch_size, is_streamed):
    rng, path = np.random.default_rng(count), tmp_path_factory.mktemp("bits") / "p.npz"
    masks = rng.choice(levels, (count, 5, 7))
    masks[0] = levels[count % 2]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matrices, "MAX_UNPACKED_VALUES", 0)
        sp.custom(iter(masks) if is_streamed else masks).save(path)
        patterns, is_kept = sp.load_patterns(path), np.arange(count) % 3 > 0
        assert_array_equal(patterns.subset(is_kept).masks(), masks[is_kept])
    images, readings = rng.normal(size=(batch_size, 5, 7)), rng.normal(size=(batch_size, count))
    assert np.load(path)["bits"].shape == (count, 5)
    assert_array_equal(patterns.masks(), masks)
    assert_allclose(patterns.forward(images), np.einsum("khw,bhw->bk", masks, images), atol=1e-8)
    assert_allclose(patterns.forward(torch.tensor(images)).numpy(), patterns.forward(images), atol=1e-8)
    assert_allclose(patterns.adjoint(readings), np.tensordot(readings, masks, 1), atol=1e-8)
    assert_allclose(patterns.light(images), patterns.mapped(np.abs).forward(images), atol=1e-8)


def test_custom_preserves_third_level_in_late_chunk(monkeypatch):
    monkeypatch.setattr(matrices, "MAX_UNPACKED_VALUES", 0)
    masks = sp.bernoulli(4, count=9).masks()
    masks[7, 0, 0] = 0.5
    patterns = sp.custom(iter(masks))
    assert_array_equal(patterns.masks(), masks)
    assert_allclose(patterns.adjoint(np.ones(9)), masks.sum(axis=0))


def test_bernoulli_is_independent_of_chunk_size(monkeypatch):
    monkeypatch.setattr(dense, "_VALUES_PER_CHUNK", 1)
    expected = np.random.default_rng(3).integers(0, 2, (30, 3, 5), np.int8)
    assert_array_equal(sp.bernoulli((3, 5), count=30, seed=3).masks(), expected)
