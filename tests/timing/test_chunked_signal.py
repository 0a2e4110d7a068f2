"""`ChunkedSignal` against the same operations on an array."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from singlepixel.timing.chunked_signal import as_signal


@given(st.integers(1, 60), st.integers(1, 5), st.integers(-9, 70), st.integers(1, 20))
def test_iter_windows_of_block_means_matches_array(length, factor, start, width):
    samples = np.random.default_rng(length).normal(size=length * factor + factor // 2)
    means = samples[: length * factor].reshape(-1, factor).mean(axis=1)
    rows = np.concat(
        list(as_signal(samples, "x").to_block_means(factor).iter_windows(np.array([start, start + 3]), width))
    )
    assert_allclose(rows, means.take(start + np.add.outer([0, 3], np.arange(width)), mode="clip"), rtol=1e-5, atol=1e-8)
