"""Frame synchronization: detection of lost or extra readings (slips), by comparing a frame with the previous cycle.

If s readings are lost at position p, then ``frame[k] = previous[k + s]`` for k >= p. If they were lost in the previous
cycle, that holds for the frame's first readings instead. A reading votes for or against a shift if its residual under
one of the two alignments is much larger than under the other. Unlike squared errors, votes are robust to outliers.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from singlepixel.arrays import NDArray

MIN_CYCLE_CORRELATION = 0.5
"""The autocorrelation at one cycle above which a run is a video. Video gives nearly 1; a raw trace, or differential
pairs that are read as single masks, nearly 0."""
_VOTE_RATIO = 3
"""The ratio of residuals that casts a vote, and also the weight of a vote against a shift."""
_MIN_VOTE_MARGIN = 12
"""Unrelated values reach this margin over one alternative with probability under 0.001, and there are several."""
_MIN_SINGLE_SLIP_MARGIN = 6
"""Lower, since a single lost or extra reading has by far the highest prior probability."""
_PREDICTOR_ORDER = 4
"""Sufficient to predict a sinusoid and one harmonic."""


class Slip(NamedTuple):
    """A loss of `lost_count` readings at index `position` of a frame. A negative count means extra readings."""

    position: int
    lost_count: int


def _standardize_frames(frame: NDArray, previous: NDArray) -> tuple[NDArray, NDArray]:
    """Remove the median and the scale, which vary with the light. The scale ignores the largest 5% of magnitudes."""
    frame, previous = frame - np.median(frame), previous - np.median(previous[: len(frame)])
    scales = (np.sort(np.abs(row))[: -1 - len(frame) // 20].mean() or 1 for row in (frame, previous[: len(frame)]))
    return frame / next(scales), previous / next(scales)


def _propose_shifts(frame: NDArray, previous: NDArray) -> NDArray:
    """Return 0 and then the candidates: ±1, ±2, and the cross-correlation peaks of the frame, its start and its end."""
    n, max_extra_count, indices = len(frame), len(frame) // 8, np.arange(len(frame))
    segments = np.arcsinh(frame) * [indices < n, indices < n // 6, indices > n - n // 6]
    spectra = np.fft.rfft(np.arcsinh(previous)) * np.fft.rfft(segments, len(previous)).conj()
    # Extra lines arrive a few at a time, whereas a buffer overflow can lose any fraction of a frame.
    allowed = np.r_[-max_extra_count:0, 1 : n - max_extra_count]
    correlations = np.fft.irfft(spectra, len(previous))[:, allowed]
    peaks = allowed[np.argmax(correlations, axis=1)]
    return np.r_[0, np.unique(np.r_[1, 2, -1, -2, peaks])]


def _compute_votes(errors: NDArray, other_errors: NDArray, error_floor: float) -> NDArray:
    """Return each reading's vote for the alignment with absolute residuals `errors`, against `other_errors`."""
    wins = other_errors > _VOTE_RATIO * np.maximum(errors, error_floor)
    reference_errors = np.maximum(other_errors, error_floor)
    return wins - _VOTE_RATIO * (errors > _VOTE_RATIO * reference_errors)


def _compute_prediction_error(residuals: NDArray) -> NDArray:
    """Return the absolute error of a robust autoregressive fit to each row, which removes flicker and drift."""
    windows = sliding_window_view(np.pad(residuals, ((0, 0), (_PREDICTOR_ORDER, 0))), _PREDICTOR_ORDER + 1, axis=1)
    weights = 1 / (np.abs(windows).max(axis=2, keepdims=True) + np.median(np.abs(residuals)) + 1e-6)
    coefficients = np.linalg.pinv((windows * weights)[..., :-1]) @ (windows * weights)[..., -1:]
    return np.abs(residuals - (windows[..., :-1] @ coefficients)[..., 0])


def find_slip(frame: NDArray, previous: NDArray) -> Slip | None:
    """Return the slip in `frame`, or None. `previous` is the whole cycle that ends where `frame` begins."""
    if (n := len(frame)) < _MIN_VOTE_MARGIN:
        return None
    frame, previous = _standardize_frames(frame, previous)
    shifts = _propose_shifts(frame, previous)
    expected = previous.take(shifts[:, None] + np.arange(n), mode="wrap")
    errors = np.abs(frame - expected)
    votes = _compute_votes(errors, errors[0], np.median(errors, axis=1).min() + 1e-6)
    prefix_sums, suffix_sums = votes.cumsum(axis=1), votes[:, ::-1].cumsum(axis=1)[:, ::-1]
    margins = np.maximum(prefix_sums, suffix_sums).max(axis=1)
    thresholds = np.where(np.abs(shifts) == 1, _MIN_SINGLE_SLIP_MARGIN, _MIN_VOTE_MARGIN)
    if margins[best := int(np.argmax(margins - thresholds))] < thresholds[best]:
        return None
    if suffix_sums[best].max() > prefix_sums[best].max():
        # Readings that cast no vote are assigned to the alignment with the smaller total error.
        starts = np.flatnonzero(suffix_sums[best] == margins[best])
        gains = np.cumsum((errors[0] - errors[best])[::-1])[::-1]
        span = slice(int(starts[np.argmax(gains[starts])]), n)
    else:
        span = slice(0, int(np.argmax(prefix_sums[best])) + 1)
    observed, predicted = np.diff(frame[span]), np.diff(expected[best, span])  # differences ignore a common drift
    if observed @ predicted <= MIN_CYCLE_CORRELATION * np.linalg.norm(observed) * np.linalg.norm(predicted):
        return None
    # Some shift always aligns the phase of a flicker, so part of the margin must remain after whitening.
    errors = _compute_prediction_error(frame[span] - expected[:, span])
    votes = _compute_votes(errors[best], np.delete(errors, best, axis=0), np.median(errors[best]) + 1e-6)
    if votes.sum(axis=1).min() < max(thresholds[best] / 2, margins[best] / 5):
        return None
    return Slip(min(span.start, n + min(int(shifts[best]), 0)), int(shifts[best]))


def repair_slip(values: NDArray, index: int, lost_count: int, fill_values: NDArray) -> NDArray:
    """Insert the first `lost_count` of `fill_values` at `index` of the last axis; if negative, delete that many."""
    tail = values[..., index - min(lost_count, 0) :]
    return np.concat([values[..., :index], fill_values[..., : max(lost_count, 0)], tail], axis=-1)
