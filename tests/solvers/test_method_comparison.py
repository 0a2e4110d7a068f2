"""The folds on which methods are selected."""

import numpy as np

import singlepixel as sp
from singlepixel.solvers.method_comparison import create_selection_folds
from tests.solvers.helpers import parametrize_undersampled


@parametrize_undersampled
def test_create_selection_folds_are_disjoint_sets_of_whole_patterns(patterns):
    folds = np.reshape(create_selection_folds(patterns), (-1, len(patterns)))
    assert np.all(folds.sum(axis=0) <= 1)
    assert np.array_equal(folds, folds[:, :: patterns.frames_per_pattern].repeat(patterns.frames_per_pattern, axis=1))


def test_create_selection_folds_hold_out_only_fine_patterns():
    patterns = sp.hadamard(32, 0.25)
    is_held_out = np.any(create_selection_folds(patterns), axis=0)
    assert 95 < is_held_out.sum() < 110
    assert patterns.indices[is_held_out].max(axis=1).min() >= 4
