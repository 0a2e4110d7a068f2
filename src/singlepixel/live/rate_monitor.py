"""Measurement of the input rate, and stall detection."""

import time
from collections import deque

import numpy as np

_MIN_GAP_SECONDS = 0.1
"""Readings that arrive within this interval are merged into one arrival."""
_MIN_STALL_SECONDS = 2.0
_STALL_GAP_FACTOR = 3


class RateMonitor:
    """Tracks the total `count` of readings, and the (time, cumulative count) of recent arrivals."""

    def __init__(self) -> None:
        self.count, self._last_time = 0, time.monotonic()
        self._arrivals: deque[tuple[float, int]] = deque(maxlen=16)

    def add_readings(self, count: int) -> None:
        """Register that `count` readings have just arrived."""
        if count:
            self.count, self._last_time = self.count + count, time.monotonic()
            if not self._arrivals or self._last_time - self._arrivals[-1][0] > _MIN_GAP_SECONDS:
                self._arrivals.append((self._last_time, self.count))
            else:
                self._arrivals[-1] = self._arrivals[-1][0], self.count

    @property
    def readings_per_second(self) -> float:
        """The recent input rate; 0 before the second arrival."""
        if len(self._arrivals) < 2:
            return 0.0
        last = -2 if len(self._arrivals) > 2 else -1  # the newest arrival may be incomplete
        (start_time, start_count), (end_time, end_count) = self._arrivals[0], self._arrivals[last]
        return (end_count - start_count) / (end_time - start_time)

    @property
    def stall_seconds(self) -> int:
        """The whole seconds since the last reading if they far exceed the median gap between arrivals; otherwise 0."""
        gaps = np.diff([timestamp for timestamp, _ in self._arrivals])
        threshold = max(_MIN_STALL_SECONDS, _STALL_GAP_FACTOR * np.median(gaps) if len(gaps) else 0)
        idle_seconds = time.monotonic() - self._last_time
        return int(idle_seconds) if idle_seconds > threshold else 0
