"""The forward model of a cyclic mask that slides continuously over a still scene, as on a spinning disc.

A mask that is ahead of its nominal shift by d pixels reads what a scene displaced to the right by d would, except
that the rows wrap around. Between whole shifts, the reading of square pixels is linear in the shift.
"""

from typing import TypeGuard

import numpy as np

from singlepixel.arrays import NDArray, to_float32
from singlepixel.errors import InputError
from singlepixel.motion.forward_model import MotionOperator
from singlepixel.patterns import Patterns, Schedule
from singlepixel.patterns.cyclic import CyclicPatterns
from singlepixel.patterns.dct import apply_dct
from singlepixel.validation import validate_finite

_MAX_SWEEP = 8.0


def can_slide(patterns: Patterns) -> TypeGuard[CyclicPatterns]:
    """Return whether one strip of masks could show these `patterns`."""
    return isinstance(patterns, CyclicPatterns) and patterns.coding != "pairs"


def validate_sliding_mask(source: Patterns | Schedule, sweep: object, path: NDArray | None) -> float:
    """Return `sweep` as a float. Raise `InputError` unless `source` can slide so far, along the `path` if given."""
    if (distance := validate_finite(sweep, "`sweep=`", 0, inclusive=True)) > _MAX_SWEEP:
        raise InputError(f"`sweep=` must be at most {_MAX_SWEEP:g} pixels, not {distance:g}")
    if not all(map(can_slide, source.sets)):
        raise InputError(f"a sliding mask needs cyclic patterns without pairs or blur, not {source}")
    if path is not None and (extent := abs(path[..., ::2]).max()):
        raise InputError(f"for a sliding mask, `motion=` must be horizontal, but its other columns reach {extent:g}")
    return distance


def _compute_sweep_weights(distances: NDArray, sweep: float) -> NDArray:
    """Return the weight of a whole shift at these `distances` from the centre of a reading's `sweep`, in pixels."""
    if sweep < 1e-6:
        return (1 - abs(distances)).clip(0)
    # The mean of the triangle over the sweep is a difference of its integral.
    ends = np.clip([distances + sweep / 2, distances - sweep / 2], -1, 1)
    return np.subtract(*(ends - ends * abs(ends) / 2)) / sweep


class SlidingMaskOperator(MotionOperator):
    """Interpolates between the readings at whole shifts. The mask slides `sweep` pixels during each reading."""

    min_ratio = 1e-4

    def __init__(self, patterns: Patterns, sweep: float, poses: NDArray | None = None) -> None:
        from scipy.sparse import csr_array

        assert isinstance(patterns, CyclicPatterns)
        super().__init__(patterns, np.zeros((len(patterns), 3)) if poses is None else poses, patterns.shape)
        self._sweep, self.shifts, length = sweep, patterns.shifts, len(patterns.sequence)
        self._cycle = CyclicPatterns(patterns.shape, patterns.sequence, np.arange(length), patterns.coding)
        centres, radius = (self.shifts + self.poses[:, 1])[:, None], int(np.ceil(sweep / 2))
        taps = np.floor(centres).astype(int) + np.arange(-radius, radius + 2)
        weights, rows = to_float32(_compute_sweep_weights(taps - centres, sweep)), np.indices(taps.shape)[0]
        self._matrix = csr_array((weights.ravel(), (rows.ravel(), taps.ravel() % length)), (len(patterns), length))

    def replace_poses(self, poses: NDArray) -> MotionOperator:
        return SlidingMaskOperator(self.patterns, self._sweep, poses)

    def measure_canvas(self, coefficients: NDArray) -> NDArray:
        return (self._matrix @ self._cycle.measure(apply_dct(coefficients, inverse=True)).T).T

    def apply_adjoint(self, readings: NDArray) -> NDArray:
        return apply_dct(self._cycle.backproject((self._matrix.T @ readings.T).T))
