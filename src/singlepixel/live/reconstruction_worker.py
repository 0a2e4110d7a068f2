"""The background threads that reconstruct queued frames and schedule their diagnostics."""

import itertools
import threading
import time
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.report import Finding
from singlepixel.errors import InputError
from singlepixel.live.diagnostics_worker import DiagnosticsWorker
from singlepixel.pipeline.stream import Stream

_MAX_QUEUE_SECONDS = 0.25
"""A frame that has been queued for longer than this is dropped if a newer one is available."""
_MAX_QUEUED_FRAMES = 64
_DIAGNOSIS_INTERVAL_SECONDS = 3.0
_ERROR_MAP_INTERVAL_SECONDS = 0.1
_TIMING_WINDOW_SECONDS = 2.0


@dataclass(frozen=True)
class LiveFrame:
    """The raw values of one frame, averaged over channels."""

    index: int
    values: NDArray
    lag: int
    """The lag with which the frame was split from the input."""
    arrival_time: float

    def shift_to_lag(self, lag: int) -> "LiveFrame":
        """Approximate the frame as split with `lag`, by a circular shift."""
        return self if lag == self.lag else replace(self, values=np.roll(self.values, self.lag - lag), lag=lag)


@dataclass(frozen=True)
class ReconstructedFrame:
    """An image with its inputs. `serial` increases with every reconstruction, even of the same frame."""

    serial: int
    frame: LiveFrame
    stream: Stream
    readings: NDArray
    image: NDArray
    error: NDArray | None = None


class ReconstructionWorker:
    """Reconstructs submitted frames in a thread, and drops frames if it falls behind."""

    def __init__(self, stream: Stream) -> None:
        self.stream, self._serials = stream, itertools.count(1)
        self._queue: deque[LiveFrame] = deque()
        self._last_submitted: LiveFrame | None = None
        self._last_attempted: LiveFrame | None = None
        self._condition, self._stop_event = threading.Condition(), threading.Event()
        self._timings: deque[tuple[float, float]] = deque(maxlen=4096)
        """The completion time and the latency of recent frames."""
        self._is_stale = self.is_paused = self.is_error_map_enabled = False
        self.latest: ReconstructedFrame | None = None
        self.latest_with_error: ReconstructedFrame | None = None
        self.findings: list[Finding] = []
        self.reconstructed_count = self.dropped_count = 0
        self.failure = self.diagnostics_failure = ""
        self._diagnostics = DiagnosticsWorker()
        loops = (self._run_reconstruction_loop, self._run_diagnostics_loop)
        self._threads = [threading.Thread(target=loop, daemon=True) for loop in loops]
        for thread in self._threads:
            thread.start()

    def submit_frame(self, frame: LiveFrame) -> None:
        """Queue `frame` unless paused. A full queue drops its oldest frame."""
        with self._condition:
            self._last_submitted = frame
            if not self.is_paused:
                if len(self._queue) == _MAX_QUEUED_FRAMES:
                    self._drop_oldest_frame()
                self._queue.append(frame)
                self._condition.notify()

    def set_stream(self, stream: Stream) -> None:
        """Switch to `stream`, and reconstruct the current frame again, since the next may take long to arrive."""
        with self._condition:
            self.stream, self._is_stale, self.findings = stream, True, []
            self._condition.notify()

    def set_paused(self, is_paused: bool) -> None:
        """Pause and clear the queue, or resume with the newest frame."""
        with self._condition:
            self.is_paused = is_paused
            if is_paused:
                self._queue.clear()
            elif self._last_submitted and self._last_submitted is not self._last_attempted and not self._queue:
                self.submit_frame(self._last_submitted)

    def close(self) -> None:
        """Finish the queued frames, and stop the threads and the subprocess."""
        with self._condition:
            self._stop_event.set()
            self._condition.notify()
        self._diagnostics.kill_process()
        for thread in self._threads:
            thread.join()
        self._diagnostics.close()

    def _drop_oldest_frame(self) -> None:
        self._queue.popleft()
        self.dropped_count += 1

    def _wait_for_frame(self) -> LiveFrame | None:
        """Return the next queued frame, the previous one if the stream has changed, or None once stopped."""
        is_stopped = self._stop_event.is_set
        with self._condition:
            self._condition.wait_for(lambda: self._queue or (self._is_stale and self._last_attempted) or is_stopped())
            while len(self._queue) > 1 and time.monotonic() - self._queue[0].arrival_time > _MAX_QUEUE_SECONDS:
                self._drop_oldest_frame()
            self._is_stale = False
            return self._queue.popleft() if self._queue else None if is_stopped() else self._last_attempted

    def _run_reconstruction_loop(self) -> None:
        while frame := self._wait_for_frame():
            stream, is_new, self._last_attempted = self.stream, frame is not self._last_attempted, frame
            if len(frame.values) != stream.framer.length:
                continue
            frame = frame.shift_to_lag(stream.framer.lag)
            try:
                corrected = stream.checked(frame.values, frame.index)
                image = stream.reconstruct_frame(corrected, frame.index)
            except Exception as error:  # the page displays it, and the next frame may succeed
                self.failure = f"Frame {frame.index + 1} could not be reconstructed: {error}"
                self.dropped_count += is_new
                continue
            self.latest = ReconstructedFrame(next(self._serials), frame, stream, corrected.readings, image)
            self.failure = ""
            if is_new:
                self.reconstructed_count, now = self.reconstructed_count + 1, time.monotonic()
                self._timings.append((now, now - frame.arrival_time))

    def _run_diagnostics_loop(self) -> None:
        """Diagnose the latest frame periodically and after a stream change, and compute its error map if enabled."""
        last_diagnosed, last_mapped, due_time = None, None, 0.0
        while not self._stop_event.wait(_ERROR_MAP_INTERVAL_SECONDS):
            if (latest := self.latest) is None:
                continue
            job = latest.stream, latest.frame.values, latest.frame.index
            try:
                is_due = time.monotonic() > due_time or not last_diagnosed or last_diagnosed.stream is not latest.stream
                if latest is not last_diagnosed and is_due:
                    last_diagnosed, due_time = latest, time.monotonic() + _DIAGNOSIS_INTERVAL_SECONDS
                    findings = self._diagnostics.diagnose_frame(*job)
                    with self._condition:
                        self.findings = findings if latest.stream is self.stream else []
                    self.diagnostics_failure, due_time = "", time.monotonic() + _DIAGNOSIS_INTERVAL_SECONDS
                if self.is_error_map_enabled and latest is not last_mapped:
                    last_mapped = latest
                    error_map = self._diagnostics.compute_error_map(*job, latest.readings)
                    self.latest_with_error = replace(latest, error=error_map)
            except InputError as error:
                self.diagnostics_failure = "" if self._stop_event.is_set() else f"The check failed: {error}"

    def get_timing_statistics(self) -> dict[str, Any]:
        """Return the recent frame rate, which is 0 for a short burst, and the median and maximum latency."""
        start_time = time.monotonic() - _TIMING_WINDOW_SECONDS
        recent = np.array([timing for timing in self._timings.copy() if timing[0] > start_time])
        times, latencies = recent.reshape(-1, 2).T
        span = np.ptp(times) if len(recent) else 0
        return {
            "frames_per_second": (len(recent) - 1) / span if span > _TIMING_WINDOW_SECONDS / 2 else 0,
            "latency_ms": 1000 * np.median(latencies) if len(recent) else 0,
            "max_latency_ms": 1000 * latencies.max() if len(recent) else 0,
        }
