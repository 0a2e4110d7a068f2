"""The folds and the loss of cross-validation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import singlepixel as sp
from singlepixel.inference.folds import compute_log_losses, create_folds


@pytest.mark.parametrize("patterns", [sp.hadamard(16), sp.hadamard(16, coding="pairs"), sp.fourier(16, 0.5)], ids=repr)
def test_create_folds_holds_out_every_pattern_once_except_the_mean(patterns):
    folds = create_folds(patterns)
    counts = np.sum(folds, axis=0)
    assert len(folds) == 6
    assert_array_equal(np.flatnonzero(counts != 1), np.arange(patterns.frames_per_pattern))
    assert all(patterns.subset(~fold) for fold in folds)


def test_create_folds_keeps_block_structure():
    patterns = sp.block(32, 0.25)
    assert all(patterns.subset(~fold).tiles is not None for fold in create_folds(patterns))


def test_create_folds_long_run_has_one_fold():
    (fold,) = create_folds(sp.hadamard(64))
    assert fold.mean() == pytest.approx(1 / 6, abs=0.001)


def test_compute_log_losses_ignores_offset_and_follows_scale(rng):
    residuals = rng.standard_normal((50, 2))
    assert_allclose(compute_log_losses(3 * residuals + 7), compute_log_losses(residuals) + np.log(3))
