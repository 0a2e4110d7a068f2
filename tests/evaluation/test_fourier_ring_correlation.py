import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from singlepixel.evaluation.fourier_ring_correlation import compute_frc
from singlepixel.patterns.dct import apply_dct


@given(st.integers(24, 70), st.integers(24, 70), st.floats(3, 6))
def test_compute_frc_finds_cutoff_of_shared_band(height, width, period):
    first, second = np.random.default_rng(0).standard_normal((2, 20, height, width))
    is_shared = np.hypot(np.arange(height)[:, None] / height, np.arange(width) / width) / 2 < 1 / period
    images = (apply_dct(spectrum, inverse=True) for spectrum in (first, np.where(is_shared, first, second)))
    assert_allclose(compute_frc(*images).find_cutoff_period(0.5), period, rtol=0.1)
