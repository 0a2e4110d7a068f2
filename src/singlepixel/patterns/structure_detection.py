"""Detection of Hadamard structure in explicit masks, so that they can use the fast transform."""

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.patterns.base import Patterns
from singlepixel.patterns.hadamard import HadamardPatterns
from singlepixel.patterns.walsh import build_walsh_matrix


def _match_sequencies(lines: NDArray, walsh_matrix: NDArray) -> NDArray:
    """Return the sequency of the Walsh function that correlates best with each of the (n, side) boolean `lines`."""
    return np.argmax((2.0 * lines - 1) @ walsh_matrix.T, axis=1)


def detect_hadamard(patterns: Patterns) -> HadamardPatterns | None:
    """Return the Hadamard patterns whose masks equal those of `patterns` exactly, or None if there are none."""
    if patterns.peak != 1:
        return None
    coding = "signed" if patterns.is_signed else "pairs" if patterns.frames_per_pattern == 2 else "binary"
    (vertical, horizontal), indices = map(build_walsh_matrix, patterns.shape), []
    for masks in patterns.chunks(np.arange(0, len(patterns), 1 + (coding == "pairs"))):
        u, v = _match_sequencies(masks[:, :, 0] > 0, vertical), _match_sequencies(masks[:, 0] > 0, horizontal)
        is_on = (vertical[u] > 0)[:, :, None] == (horizontal[v] > 0)[:, None]
        if not np.array_equal(masks, np.where(is_on, 1, -patterns.is_signed)):
            return None
        indices.append(np.stack([u, v], axis=1))
    return HadamardPatterns(patterns.shape, np.concat(indices), coding)
