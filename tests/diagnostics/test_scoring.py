"""Goodness of fit between samples and their patterns."""

import numpy as np

import singlepixel as sp
from singlepixel.diagnostics.scoring import RunScorer
from tests.disturbance_cases import PAIRS


def test_run_scorer_prefers_true_start(load_test_image, rng):
    trace, scorer = (
        np.r_[np.full(5, 250), sp.simulate(load_test_image(), PAIRS, 0.1), np.full(5, 250)],
        RunScorer(PAIRS),
    )
    runs = np.lib.stride_tricks.sliding_window_view(trace, len(PAIRS))
    assert np.argmin(scorer.compute_approximate_scores(runs)) == 5
    assert scorer.has_structure(runs[5])
    assert not scorer.has_structure(rng.permutation(runs[5]))
