"""`Schedule`: patterns for video that change from frame to frame."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from singlepixel.arrays import Array, get_namespace, to_real_array
from singlepixel.errors import InputError
from singlepixel.patterns.base import Patterns
from singlepixel.patterns.concatenation import concatenate_patterns
from singlepixel.patterns.serialization import Serializable, deserialize_patterns
from singlepixel.validation import validate_integer

MAX_PERIOD = 4096


class Schedule(Serializable):
    """A periodic sequence of pattern sets for video: frame t uses ``schedule[t % schedule.period]``.

    ``len(schedule)`` is the number of readings per video frame. A schedule can be saved, exported and reconstructed
    like a single pattern set.

    Parameters
    ----------
    sets : list of Patterns
        Pattern sets of any families, with the same shape and length.

    Attributes
    ----------
    sets : list of Patterns
        The pattern sets.
    period : int
        Number of sets.

    Raises
    ------
    InputError
        If `sets` is empty or longer than 4096, or its items are not `Patterns` of one shape and length.

    Examples
    --------
    >>> schedule = sp.Schedule([sp.bernoulli(16, 0.25, seed=seed) for seed in range(3)])
    >>> schedule
    <64 bernoulli patterns of 16x16, in 3 sets>
    >>> sp.reconstruct(schedule.forward(np.ones((5, 16, 16))), schedule).shape
    (5, 16, 16)
    """

    family = "schedule"

    def __init__(self, sets: Iterable[Patterns]) -> None:
        self.sets = list(sets) if isinstance(sets, Iterable) else []
        if not self.sets or not all(isinstance(patterns, Patterns) for patterns in self.sets):
            raise InputError("a schedule takes a list of pattern sets; convert each array of masks with custom(masks)")
        self.shape, self.period = self.sets[0].shape, validate_period(len(self.sets))
        for index, patterns in enumerate(self.sets):
            if (patterns.shape, len(patterns)) != (self.shape, len(self)):
                raise InputError(f"the sets differ in shape or length: set 0 is {self[0]}, set {index} is {patterns}")

    @staticmethod
    def cut(patterns: "Patterns | Schedule", frame_length: int) -> "Schedule":
        """Split the patterns that a display loops over into video frames of equal length.

        Parameters
        ----------
        patterns : Patterns or Schedule
            One full display cycle.
        frame_length : int
            Number of readings per video frame.

        Returns
        -------
        Schedule
            One set for each video frame of the cycle.

        Raises
        ------
        InputError
            If `frame_length` does not divide the cycle, or splits the readings of one pattern.

        Examples
        --------
        >>> sp.Schedule.cut(sp.bernoulli(16, count=400), 100)
        <100 bernoulli patterns of 16x16, in 4 sets>
        """
        cycle = patterns.cycle
        period, remainder = divmod(len(cycle), validate_integer(frame_length, "`frame_length=`"))
        if remainder or frame_length % cycle.frames_per_pattern:
            lengths = np.arange(0, len(cycle), cycle.frames_per_pattern) + cycle.frames_per_pattern
            lengths = lengths[len(cycle) % lengths == 0]
            raise InputError(
                f"{cycle} do not divide into frames of {frame_length} readings; "
                f"the nearest valid length is `frame_length={lengths[np.abs(lengths - frame_length).argmin()]}`"
            )
        frame_indices = np.arange(len(cycle)) // frame_length
        return Schedule(cycle.chosen(frame_indices == index) for index in range(validate_period(period)))

    @cached_property
    def cycle(self) -> Patterns:
        """The concatenated sets, which a display loops over."""
        return concatenate_patterns(self.sets)

    def __len__(self) -> int:
        return len(self.sets[0])

    def __getitem__(self, index: int) -> Patterns:
        return self.sets[index]

    def __iter__(self) -> Iterator[Patterns]:
        return iter(self.sets)

    def __repr__(self) -> str:
        height, width = self.shape
        return f"<{len(self)} {self._describe_families()} patterns of {height}x{width}, in {self.period} sets>"

    def _describe_families(self) -> str:
        return " and ".join(dict.fromkeys(patterns.family for patterns in self.sets))

    def stored(self) -> dict[str, Any]:
        """Return the arrays of the pattern file by name. Each set's have its index as a prefix, as in ``0.masks``."""
        return {"family": "schedule", "period": self.period} | {
            f"{index}.{name}": value for index, patterns in enumerate(self) for name, value in patterns.stored().items()
        }

    @classmethod
    def from_fields(cls, **fields: Any) -> Self:
        sets: dict[str, dict[str, Any]] = {str(index): {} for index in range(validate_period(fields.pop("period")))}
        for key, value in fields.items():
            index, _, name = key.partition(".")
            sets[index][name] = value
        return cls(map(deserialize_patterns, sets.values()))

    def forward(self, frames: Array) -> Array:
        """Apply the forward model: compute the noiseless readings of a video, with each frame's own pattern set.

        Parameters
        ----------
        frames : array or tensor of shape (T, H, W)
            The video, starting at set 0.

        Returns
        -------
        array or tensor of shape (T, len)
            The readings of each frame.

        Raises
        ------
        InputError
            If `frames` is not real and finite, or has another shape.
        """
        frames = to_real_array(frames, "the frames")
        if frames.ndim != 3:
            raise InputError(f"a schedule takes (T, H, W) frames, not {tuple(frames.shape)}")
        return get_namespace(frames).stack([self[t % self.period].forward(frame) for t, frame in enumerate(frames)])


def validate_period(period: object) -> int:
    """Return `period` as an int, provided that it is an integer from 1 to `MAX_PERIOD`."""
    if (set_count := validate_integer(period, "the period")) > MAX_PERIOD:
        raise InputError(f"a schedule of {set_count} sets exceeds the limit of {MAX_PERIOD}")
    return set_count
