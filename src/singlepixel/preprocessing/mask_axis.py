"""Decide from the readings which of several interpretations of an array of masks was displayed."""

from collections.abc import Mapping

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.patterns import Patterns
from singlepixel.patterns.dct import get_dct_matrix

_MAX_FREQUENCY_COUNT = 8
_MIN_READINGS_PER_PARAMETER = 8
_MAX_RESIDUAL_RATIO = 0.6
"""The wrong masks explain about an eighth of the variance or less, by chance. The right ones explain most of it."""


def _compute_residual(readings: NDArray, patterns: Patterns) -> float:
    """Return the residual sum of squares of the least-squares fit of an offset and the scene's lowest DCT modes."""
    count = int(np.clip((len(patterns) / _MIN_READINGS_PER_PARAMETER) ** 0.5, 1, _MAX_FREQUENCY_COUNT))
    vertical, horizontal = (get_dct_matrix(side)[:count] for side in patterns.shape)
    modes = np.einsum("ay,bx->abyx", vertical, horizontal).reshape(-1, *patterns.shape)
    design, targets = np.vstack([patterns.measure(modes), np.ones(len(patterns))]).T, readings.T
    return float(np.sum(np.abs(targets - design @ np.linalg.lstsq(design, targets)[0]) ** 2))


def select_matching_masks(readings: NDArray, candidates: Mapping[str, Patterns]) -> str | None:
    """Return the key of the one of two `candidates` that explains (..., len) `readings`, or None if neither does."""
    if any(len(patterns) != readings.shape[-1] for patterns in candidates.values()):
        return None
    rows = readings.reshape(-1, readings.shape[-1])[:16]
    rows = np.where(np.isfinite(rows), rows, np.nanmedian(rows))
    (best, key), (other, _) = sorted((_compute_residual(rows, patterns), key) for key, patterns in candidates.items())
    return key if best < _MAX_RESIDUAL_RATIO * other else None
