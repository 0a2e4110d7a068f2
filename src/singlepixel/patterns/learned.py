"""Learned patterns: outer products of square waves, in an order that was optimized for the default network."""

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.patterns.orders import sort_table_indices
from singlepixel.patterns.separable import SeparablePatterns
from singlepixel.patterns.walsh import is_dyadic
from singlepixel.validation import Shape, resolve_count, validate_shape

# Fitted by benchmarks/learn_order.py.
_BOUNDARY_WEIGHTS = (0.24, 0.03)
_GROUP_LOG_PENALTIES = (
    (0.77, -0.07, 0.24, 0.06, 0.57),
    (-0.01, 0.59, 0.31, 0.92, 0.76),
    (0.42, 1.12, 0.04, 0.08, 0.17),
    (0.65, 0.32, 0.96, 0.56, 0.09),
    (-0.21, 0.13, 1.12, 0.57, -0.13),
)
ORDER_WEIGHTS = np.append(_BOUNDARY_WEIGHTS, _GROUP_LOG_PENALTIES)
"""The log cross term and log aspect ratio of the sampled region's boundary, then a log penalty per pair of groups."""


def learned(
    shape: int | Shape, rate: float | None = None, *, count: int | None = None, coding: str = "binary"
) -> "LearnedPatterns":
    """Create binary patterns that are optimized for the method "best".

    They are outer products of square waves. At low noise they give a sharper image than as many Hadamard patterns.

    Parameters
    ----------
    shape : int or (int, int)
        Side of a square image, or (height, width).
    rate : float, optional
        Sampling rate: the number of measurements as a fraction of the pixel count (0.1 is 10%).
    count : int, optional
        Number of measurements, instead of `rate`. If both are None, sampling is full.
    coding : {"binary", "pairs", "signed"}
        Masks of 0 and 1; each such mask followed by its complement; or masks of +1 and -1, for differential readings.

    Returns
    -------
    Patterns
        The measurement matrix.

    Raises
    ------
    InputError
        If an argument is out of range, or both `rate` and `count` are given.

    Examples
    --------
    >>> sp.learned((64, 64), rate=0.1)
    <410 learned patterns of 64x64>
    """
    shape = validate_shape(shape)
    count = resolve_count(shape[0] * shape[1], rate, count)
    return LearnedPatterns(shape, compute_wave_order(shape, ORDER_WEIGHTS)[:count], coding)


def _compute_wave_groups(sequencies: NDArray) -> NDArray:
    """Return 0 for sequency 0, else 1 plus the number of factors of 2 in the sequency, capped at the last group."""
    return np.minimum(np.frexp(sequencies & -sequencies)[1], len(_GROUP_LOG_PENALTIES) - 1)


def compute_wave_order(shape: Shape, weights: NDArray) -> NDArray:
    """Return all (u, v) sequencies from coarse to fine, for `weights` laid out like `ORDER_WEIGHTS`.

    A square wave has only odd harmonics, so if the sides are powers of two, waves of different groups are orthogonal.
    Each pair of groups can then have its own boundary, and every prefix of the order still has a fast basis.
    """
    u, v = np.ogrid[: shape[0], : shape[1]]
    fy, fx = u / shape[0], v / shape[1]
    cross_weight, aspect_ratio = np.exp(weights[:2])
    cost = fy**2 * aspect_ratio + fx**2 / aspect_ratio + 1.7 * cross_weight * fy * fx
    log_penalties = weights[2:].reshape(len(_GROUP_LOG_PENALTIES), -1)[_compute_wave_groups(u), _compute_wave_groups(v)]
    return sort_table_indices(cost * np.exp(log_penalties * is_dyadic(shape)))


class LearnedPatterns(SeparablePatterns):
    """Outer products of square waves."""

    family = "learned"

    @staticmethod
    def build_axis_functions(side: int) -> NDArray:
        """Return the signs of the rows of the DCT matrix. A pixel on a zero crossing takes the following sign."""
        sequency, pixel = np.ogrid[:side, :side]
        return np.where((sequency * (2 * pixel + 1) + side) % (4 * side) < 2 * side, 1.0, -1.0)
