"""The folds and the loss of K-fold cross-validation over a set of patterns."""

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.patterns import Patterns

_FOLD_COUNT = 6
_MIN_HELD_OUT_COUNT = 400
"""A long run uses only enough folds to hold out this many patterns, which resolve a 7% change in the error."""


def create_folds(patterns: Patterns, is_complete: bool = False) -> list[NDArray]:
    """Return disjoint (len,) boolean masks of the readings to hold out.

    The frames of a pattern stay together, and the pattern that best measures the mean is never held out. Each run of
    six patterns is spread over all the folds. Every tile of a block pattern holds out the same masks.
    A long run has fewer folds, unless `is_complete`.
    """
    group_size, period = patterns.frames_per_pattern, len(patterns if patterns.tiles is None else patterns.tiles)
    keys = np.random.default_rng(0).random((-(-period // group_size // _FOLD_COUNT), _FOLD_COUNT))
    labels = np.argsort(keys, axis=1).ravel()[: period // group_size]
    labels[np.argmax(np.abs(patterns.sums[:period])) // group_size] = -1
    labels = np.tile(labels.repeat(group_size), len(patterns) // period)
    fold_count = -(-_FOLD_COUNT * _MIN_HELD_OUT_COUNT * group_size // len(patterns))
    return [labels == label for label in np.unique(labels[labels >= 0])[: None if is_complete else fold_count]]


def compute_log_losses(residuals: NDArray, variance_floor: float = 1e-30) -> NDArray:
    """Return a robust loss in nats for each of the (patterns, frames per pattern) held-out `residuals`.

    The sum and the differences of a pattern's frames are scored separately, since the sum is far more predictable.
    Each has its median removed, and a tenth of its median square added, which bounds the gain from an exact match.
    """
    spectrum = np.fft.fft(residuals, norm="ortho")
    components = spectrum.real - spectrum.imag  # the Hartley transform, which also isolates surplus phase steps
    squares = (components - np.median(components, axis=0)) ** 2 + variance_floor
    return np.log(squares + 0.1 * np.median(squares, axis=0)) / 2
