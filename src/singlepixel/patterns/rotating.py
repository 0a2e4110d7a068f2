"""A Hadamard schedule for video, with the high sequencies interleaved across frames."""

from typing import Any, Self

import numpy as np

from singlepixel.errors import InputError
from singlepixel.patterns.hadamard import HadamardPatterns, hadamard
from singlepixel.patterns.schedule import Schedule, validate_period
from singlepixel.validation import Shape, check_reading_count, resolve_count, validate_shape


def rotating(
    shape: int | Shape,
    rate: float | None = None,
    *,
    count: int | None = None,
    period: int = 4,
    fixed: float = 0.5,
    coding: str = "binary",
) -> Schedule:
    """Create a Hadamard schedule for video: low sequencies in every frame, and higher ones interleaved across frames.

    Parameters
    ----------
    shape : int or (int, int)
        Side of a square image, or (height, width).
    rate : float, optional
        Sampling rate of each video frame, as a fraction of the pixel count (0.1 is 10%).
    count : int, optional
        Number of measurements per video frame, instead of `rate`. If both are None, sampling is full.
    period : int
        Number of pattern sets that alternate.
    fixed : float
        Fraction of a frame's patterns that every frame repeats, in (0, 1].
    coding : {"binary", "pairs", "signed"}
        Masks of 0 and 1; each such mask followed by its complement; or masks of +1 and -1, for differential readings.

    Returns
    -------
    Schedule
        The `period` pattern sets.

    Raises
    ------
    InputError
        If an argument is out of range, or both `rate` and `count` are given.

    Examples
    --------
    >>> sp.rotating((64, 64), rate=0.1)
    <410 rotating patterns of 64x64, in 4 sets>
    """
    shape = validate_shape(shape)
    pixel_count = shape[0] * shape[1]
    count, period = resolve_count(pixel_count, rate, count), validate_period(period)
    if not 0 < fixed <= 1:
        raise InputError(f"the fixed fraction must be above 0 and at most 1, not {fixed}")
    check_reading_count(count * period)
    fixed_count = max(1, round(fixed * count))
    rotating_count = min((count - fixed_count) * period, pixel_count - fixed_count)
    indices = hadamard(shape, count=fixed_count + rotating_count).indices
    # Round-robin assignment gives every set the same range of sequencies.
    assignments = np.arange((count - fixed_count) * period).reshape(-1, period).T
    if rotating_count < assignments.size:  # patterns must repeat, so consecutive ranges keep each set duplicate-free
        assignments = np.arange(assignments.size).reshape(period, -1) % rotating_count
    selections = (np.r_[:fixed_count, fixed_count + assignment] for assignment in assignments)
    index_sets = (indices[selection] for selection in selections)
    return RotatingSchedule(HadamardPatterns(shape, set_indices, coding) for set_indices in index_sets)


class RotatingSchedule(Schedule):
    """The schedule that `rotating` creates. Its file stores the indices of the full cycle in one array."""

    family = "rotating"

    def _describe_families(self) -> str:
        return self.family

    def stored(self) -> dict[str, Any]:
        return self.cycle.stored() | {"family": self.family, "period": self.period}

    @classmethod
    def from_fields(cls, **fields: Any) -> Self:
        period, cycle = validate_period(fields.pop("period")), HadamardPatterns(**fields)
        if len(cycle.indices) % period:
            raise InputError(f"{cycle} do not divide into {period} equal sets")
        return cls(Schedule.cut(cycle, len(cycle) // period))
