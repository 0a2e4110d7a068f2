"""A permutation test for a video in which some frames showed other masks than the declared ones."""

import numpy as np

from singlepixel.arrays import NDArray, flatten_batch
from singlepixel.diagnostics.report import Finding
from singlepixel.inference.prior import compute_prior_spectrum
from singlepixel.patterns import Patterns
from singlepixel.patterns.dct import apply_dct

_MAX_FRAMES, _MAX_PIXELS = 12, 2**20
_PERMUTATION_COUNT = 4
_MAX_MISMATCH_SCORE, _MIN_MATCH_SCORE = 1.5, 3.0
"""Readings under other masks rarely exceed the first low-frequency score, and never reach the second."""
_MAX_MISMATCH_CORRELATION = 0.3
"""Two frames under the same masks correlate more than this, unless the scene changes completely."""


def _compute_low_frequency_scores(frames: NDArray, patterns: Patterns) -> NDArray:
    """Return the low-frequency energy of each unit-norm frame's backprojection, over that of permuted frames."""
    rng, variances = np.random.default_rng(0), compute_prior_spectrum(patterns.shape).ravel()
    variances[0] = 0
    # Capping the prior spreads the weight over enough frequencies to reduce the score's variance.
    count = min(max(8, len(patterns) // 16), len(variances))
    limit = np.sort(variances)[-count]
    weights = np.minimum(variances, limit)
    rows = np.concat([frames, rng.permuted(frames[np.arange(_PERMUTATION_COUNT) % len(frames)], axis=1)])
    scores = flatten_batch(apply_dct(patterns.backproject(rows))) ** 2 @ weights
    return scores[: len(frames)] / (scores[len(frames) :].mean() + 1e-300)


def detect_mask_mismatch(frames: NDArray, patterns: Patterns, is_video: bool) -> Finding | None:
    """Return a finding if one of the (T, len) `frames` shows a scene under `patterns` and many as strong do not."""
    frames = frames[: min(_MAX_FRAMES, max(3, _MAX_PIXELS // patterns.pixels))]
    if len(frames) < 2:
        return None
    basis = np.stack([patterns.sums, np.ones(len(patterns))], axis=1)  # the scene's mean, and an offset
    residuals = frames - (basis @ np.linalg.lstsq(basis, frames.T)[0]).T
    norms = np.linalg.norm(residuals, axis=1)
    residuals = residuals / (norms[:, None] + 1e-300)
    scores = _compute_low_frequency_scores(residuals, patterns)
    best = int(scores.argmax())
    correlations = np.abs(np.sum(residuals * np.roll(residuals, 1, axis=0), axis=1))
    is_mismatch = (scores < _MAX_MISMATCH_SCORE) & (correlations < _MAX_MISMATCH_CORRELATION)
    is_mismatch &= norms > norms[best] / 2  # a dark or uniform scene leaves only noise
    if scores[best] < _MIN_MATCH_SCORE or is_mismatch.mean() < 1 / 3:
        return None
    # Unrelated images can differ as much, so outside a video the mismatches must be periodic, like a mask schedule.
    cycles = (np.arange(len(frames)) % period > 0 for period in range(2, len(frames) + 1))
    if not (is_video or (len(frames) > 2 and any(np.array_equal(is_mismatch, cycle) for cycle in cycles))):
        return None
    message = (
        f"Frame {best} fits these masks, but frame {is_mismatch.argmax()} and others do not, as if they showed other "
        f"masks. Give the masks of every frame as one stack, with `frame_length={len(patterns)}`."
    )
    return Finding("masks", message, action="stop")
