"""Splitting of a continuous run of values into the frames of a video."""

from collections.abc import Callable

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.preprocessing import frame_sync
from singlepixel.preprocessing.frame_sync import Slip

_MIN_COMPARED_VALUES = 16
"""Fewer values after a complete frame may be due to a lag, and can correlate by chance."""
_MAX_COMPARED_CYCLES = 32
_MAX_MISSING_FRACTION = 0.1
"""With more missing values than this, a comparison of two cycles is not reliable."""

type SlipTest = Callable[[NDArray, NDArray, int, int], bool]
"""Given a frame, its repair, the lost count and the frame's index, returns whether to apply the repair."""


def _fill_missing_values(values: NDArray) -> NDArray:
    """Return `values` with their median in place of each NaN, for a comparison of cycles."""
    if not (is_missing := np.isnan(values)).any():
        return values
    return np.where(is_missing, 0 if is_missing.all() else np.median(values[~is_missing]), values)


def _compute_cycle_correlation(run: NDArray, stride: int) -> float:
    """Return the median Pearson correlation between consecutive blocks of `stride` values; the last may be partial."""
    run, correlations = run.reshape(-1, run.shape[-1])[:, : _MAX_COMPARED_CYCLES * stride], []
    for start in range(stride, run.shape[-1] - min(_MIN_COMPARED_VALUES, stride) + 1, stride):
        current = run[:, start : start + stride]
        previous = run[:, start - stride :][:, : current.shape[-1]]
        is_missing = np.isnan(previous + current)  # a spike, such as the all-on reading, must be left out of both
        blocks = (_fill_missing_values(np.where(is_missing, np.nan, block)) for block in (previous, current))
        first, second = (block - block.mean(axis=1, keepdims=True) for block in blocks)
        correlations.append(np.vdot(first, second).real / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-300))
    return float(np.median(correlations or [0]))


def has_multiple_cycles(run: NDArray, cycle_length: int, padding: int) -> bool:
    """Return whether `run` repeats with a period of `cycle_length` values, or of that plus `padding`."""
    if run.shape[-1] < 2 * cycle_length and (run.shape[-1] - cycle_length - padding) < _MIN_COMPARED_VALUES:
        return False
    correlations = (_compute_cycle_correlation(run, stride) for stride in (cycle_length, cycle_length + padding))
    return max(correlations) > frame_sync.MIN_CYCLE_CORRELATION


def _find_early_loss(frame: NDArray, first_cycle: NDArray) -> Slip | None:
    """Return the slip at the start of `frame` that a loss of s readings at index p of the first cycle causes.

    Only p - s readings of `frame` match the first cycle when shifted, since the next s are the lost ones. But all p
    readings before the loss match the latest cycle. In reversed time, that is an ordinary loss in the first frame.
    """
    length = len(frame)
    slip = frame_sync.find_slip(first_cycle[:length][::-1], np.concat([frame[::-1], first_cycle[length:][::-1]]))
    return Slip(0, slip.lost_count) if slip and slip.position and slip.lost_count > 0 else None


class Framer:
    """Splits values, which arrive in chunks of any length, into frames of `length` along the last axis.

    After each `cycle_length` values a DMD may display `padding` dark masks; autocorrelation shows whether it does.
    The first `lag` values belong to no frame. If `slip_test` is given, the framer resynchronizes after lost or extra
    readings, and fills lost ones from the previous cycle. The frames do not depend on the chunk boundaries.
    """

    def __init__(
        self, length: int, cycle_length: int, padding: int = 0, lag: int = 0, slip_test: SlipTest | None = None
    ) -> None:
        self.length, self.period, self.lag = length, cycle_length // length, lag
        self._cycle_length, self._padding, self._slip_test = cycle_length, padding, slip_test
        self._stride, self._is_stride_known = cycle_length + padding, not padding
        self._buffer: list[NDArray] = []
        self._start, self._size = lag, 0
        """The index of the next frame's first value in the buffer, and the number of buffered values."""
        self._next_sync_frame = self.period
        """The first frame that can be tested for a slip: earlier ones have no reliable previous cycle."""
        self._received_count = self.frame_count = 0
        self.slips: dict[int, Slip] = {}
        """The detected slips, by frame index."""

    @property
    def pending_count(self) -> int:
        """The number of values of the next frame that have arrived."""
        return max(0, self._size - self._start)

    @property
    def missing_count(self) -> int:
        """The number of further values that are needed to complete the next frame."""
        if self._start < 0:
            return self._cycle_length - self._size
        if self._is_at_first_padding:
            return self._start - self._padding + max(self.length, 2 * self._padding) - self._size
        return self._start + self.length - self._size

    @property
    def _is_at_first_padding(self) -> bool:
        return not self._is_stride_known and self.frame_count == self.period

    @property
    def is_between_cycles(self) -> bool:
        """Whether the next frame is known to begin a cycle, at the position that `get_partial_frame` returns."""
        return self.frame_count % self.period == 0 and not self._is_at_first_padding

    def get_partial_frame(self) -> tuple[NDArray, int]:
        """Return the values of the next frame that have arrived, and the lag of a run that would begin with them."""
        values = np.concat(self._buffer, axis=-1) if self._buffer else np.zeros(0)
        first = min(max(self._start, 0), self._size)
        return values[..., first:], self._start - first

    def resume_from(self, other: "Framer") -> None:
        """Continue from the position of `other`, but with this framer's lag and length."""
        if (self.length, self._cycle_length) != (other.length, other._cycle_length):
            self._start = (self.lag - other._received_count) % self._stride
            return
        lag = self.lag
        vars(self).update(vars(other), lag=lag, _buffer=list(other._buffer), slips=dict(other.slips))
        self._start += lag - other.lag

    def split_auxiliary_signal(self, signal: NDArray) -> NDArray:
        """Split a whole `signal` that was recorded in sync with the pushed values, repairing the same slips."""
        framer = Framer(self.length, self._cycle_length, self._stride - self._cycle_length, self.lag)
        framer._is_stride_known, framer.slips = True, dict(self.slips)
        return framer.push(signal)

    def _detect_slip(self, values: NDArray) -> Slip | None:
        """Return the slip in the next frame of the buffered `values`, unless a change of the scene could explain it."""
        if self.frame_count < self._next_sync_frame or self._start < self._stride:
            return None
        if self._slip_test is None:
            return self.slips.get(self.frame_count)
        recent = values[..., self._start - self._stride : self._start + self.length]
        signal = recent.real.reshape(-1, recent.shape[-1]).mean(axis=0, dtype=float)
        if np.isnan(signal).mean() > _MAX_MISSING_FRACTION:
            return None
        previous_cycle, frame = np.split(_fill_missing_values(signal), [self._stride])
        slip = frame_sync.find_slip(frame, previous_cycle)
        if slip is None and self.frame_count == self.period:
            slip = _find_early_loss(frame, previous_cycle)
        if slip is None:
            return None
        repaired = frame_sync.repair_slip(frame, *slip, previous_cycle[slip.position :])
        # After extra readings, the frame's last values have not arrived yet.
        repaired = np.append(repaired, previous_cycle[len(repaired) :])[: self.length]
        return slip if self._slip_test(frame, repaired, slip.lost_count, self.frame_count) else None

    def push(self, chunk: NDArray) -> NDArray:
        """Append `chunk`, of shape (..., n), and return the frames that it completes, as (count, ..., length)."""
        if count := chunk.shape[-1]:
            self._buffer.append(np.array(chunk))  # copy, since a driver may reuse its buffer
            self._size, self._received_count = self._size + count, self._received_count + count
        if self.missing_count > 0:
            return np.zeros((0, *chunk.shape[:-1], self.length))
        values, frames, cycle_length = np.concat(self._buffer, axis=-1), [], self._cycle_length
        while self.missing_count <= 0:
            if self._start < 0:  # a negative lag lost the first values: fill them from the next cycle
                next_cycle_values = values[..., cycle_length + self._start : cycle_length]
                values = np.concat([next_cycle_values, values], axis=-1)
                self._start = 0
            elif self._is_at_first_padding:
                run = values[..., max(self._start - self._stride, 0) :][..., : self._stride + cycle_length]
                stride = max(self._stride, cycle_length, key=lambda stride: _compute_cycle_correlation(run, stride))
                self._start, self._stride, self._is_stride_known = self._start + stride - self._stride, stride, True
            elif slip := self._detect_slip(values):
                self.slips[self.frame_count], self._next_sync_frame = slip, self.frame_count + self.period
                index = self._start + slip.position
                values = frame_sync.repair_slip(values, index, slip.lost_count, values[..., index - self._stride :])
            else:
                frames.append(values[..., self._start : self._start + self.length])
                self.frame_count += 1
                self._start += self.length + (self._stride - cycle_length) * (self.frame_count % self.period == 0)
            self._size = values.shape[-1]
        expired_count = min(max(0, self._start - 2 * self._stride), self._size)
        self._buffer = [values[..., expired_count:].copy()]
        self._start, self._size = self._start - expired_count, self._size - expired_count
        return np.stack(frames) if frames else np.zeros((0, *values.shape[:-1], self.length))
