from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import singlepixel as sp
from singlepixel.evaluation.holdout_validation import predict_holdout
from singlepixel.solvers.uncertainty.holdout import select_holdout


@pytest.mark.parametrize(
    "patterns",
    [sp.hadamard(32, 0.25, coding="pairs"), sp.fourier(32, 0.25), sp.block(32, 0.25), sp.bernoulli(32, 0.25)],
    ids=repr,
)
def test_predict_holdout_is_independent_of_held_out_readings(patterns, load_test_image, rng):
    result = sp.Run(sp.simulate(load_test_image(), patterns, 0.01), patterns).reconstruct("fast", check=False)
    batch, holdout = result.measurements, select_holdout(patterns)
    is_held_out = holdout.is_held_out
    assert_array_equal(np.ptp(is_held_out.reshape(-1, patterns.frames_per_pattern) * 1, axis=1), 0)
    corrupted_batch = replace(batch, readings=batch.readings + is_held_out * rng.normal(0, 100, len(is_held_out)))
    clean, corrupted = (predict_holdout(result, rows, [holdout], "fast") for rows in (batch, corrupted_batch))
    assert_array_equal(clean.predicted, corrupted.predicted)
    assert 0.01 < clean.relative_error < 0.9 < corrupted.relative_error
