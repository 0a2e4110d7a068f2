"""A run as a sequence of DMD uploads, and its neighbors in the local search for the positions of the pauses."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from singlepixel.arrays import NDArray

_SHIFTS = (1, -1, 2, -2, 3, -3, 4, -4)
"""In slots: this many consecutive fine patterns may look like the frame that is held during a pause."""


@dataclass
class UploadSegments:
    """The first slot and the length of each uninterrupted part of a run. The last part takes the remaining frames."""

    starts: NDArray
    lengths: NDArray

    @classmethod
    def from_slots(cls, slots: NDArray, jumps: ArrayLike = ()) -> "UploadSegments":
        """Split the slot indices of a run where slots are skipped, and before each slot in `jumps`."""
        indices = np.flatnonzero(np.append(True, (np.diff(slots) != 1) | np.isin(slots[1:], jumps)))
        return cls(slots[indices], np.diff(indices, append=len(slots)))

    def to_slots(self, frame_count: int) -> NDArray:
        """Return the slot index of each of `frame_count` frames."""
        lengths = np.append(self.lengths[:-1], frame_count)
        return (np.repeat(self.starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum()))[:frame_count]

    @property
    def irregular_pause_count(self) -> int:
        """The number of pauses that follow a different number of frames than the previous pause did."""
        return int(np.count_nonzero(np.diff(self.lengths[:-1], prepend=0)))

    def _is_valid(self) -> bool:
        # A phase jump can remove a slot, so two segments may overlap by one.
        return bool(self.lengths.min() > 0 and np.all(self.starts[1:] >= (self.starts + self.lengths - 1)[:-1]))

    def _iter_edits(self) -> Iterator["UploadSegments"]:
        indices, complete = np.arange(len(self.starts)), self.lengths[:-1]
        median = int(np.median(complete))
        for length in dict.fromkeys([median, complete.max(), complete.max() + 1, median - 1]):
            lengths = np.append(np.full(len(complete), length), self.lengths[-1])
            yield UploadSegments(self.starts, lengths)  # equal lengths, keeping the starts and then the ends
            yield UploadSegments(self.starts + (self.lengths - lengths) * (indices > 0), lengths)
        for shift in _SHIFTS:
            for index in np.argsort(self.lengths == median, kind="stable"):  # irregular segments first
                change = shift * (indices == index)
                if index < len(complete):
                    yield UploadSegments(self.starts, self.lengths + change)
                if index > 0:
                    yield UploadSegments(self.starts + change, self.lengths)
                    yield UploadSegments(self.starts + change, self.lengths - change)

    def iter_neighbors(self) -> Iterator["UploadSegments"]:
        """Yield the valid variants with all lengths made equal, or with one segment moved or resized at one end."""
        return filter(UploadSegments._is_valid, self._iter_edits() if len(self.starts) > 1 else ())
