"""Acquisition without a trigger: show a frame, wait until the detector has settled, and read it."""

import itertools
import math
import time
from collections.abc import Iterable, Iterator

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.hardware.base import NO_RESPONSE_MESSAGE, Detector, DeviceConfig, DeviceError, Display
from singlepixel.hardware.step_response import FLASH_CODE, FlashRecording, StepResponse, fit_step_response

DEFAULT_AVERAGING_SECONDS = 0.05
"""A whole number of periods of a 60 Hz projector, and of lamps on 50 or 60 Hz mains."""
_FLASH_TRIALS = ((0, 1), (0.02, 1), (0.07, 1), (0, 2), (0, 4), (0.25, 1), (0.6, 1), (1.5, 1))
"""The seconds per flash, and how often its frame is sent: a buffered display shows a frame only when more follow."""
_UNTHROTTLED_READS, _POLL_SECONDS = 8, 0.0005
_CALIBRATION_SECONDS, _MAX_CALIBRATION_VALUES = 0.2, 256


def wait_until(display: Display, deadline: float) -> None:
    """Sleep until `time.perf_counter` reaches `deadline`, while processing the display's events."""
    while (remaining := deadline - time.perf_counter()) > 0:
        time.sleep(min(remaining, 0.02))
        display.process_events()


class SoftwareTimedReader:
    """Measures the step response on construction, and then waits for that long after showing each frame."""

    def __init__(self, display: Display, detector: Detector, config: DeviceConfig) -> None:
        self._display, self._detector, self._config = display, detector, config
        self._send_count = 1
        self._show_mask(np.zeros(config.shape))
        detector.tune_exposure(lambda: self._show_mask(np.ones(config.shape)))
        self._sample_shape = detector.read_sample().shape
        seconds, samples = self._measure_step_response()
        self.notes = {"delay": seconds.delay, "settling": seconds.end - seconds.delay}
        self._settle_seconds, self._stale_count = config.settle or 0.0, int(detector.is_free_running)
        if config.settle is None:
            self._settle_seconds = seconds.wait_time
            self._stale_count += math.ceil(samples.end + (samples.end - samples.delay) / 2)

    def _measure_step_response(self) -> StepResponse:
        """Try ever longer flashes until the detector follows them. A trial ends at its first failed fit."""
        for index, (seconds, send_count) in enumerate(_FLASH_TRIALS):
            self._send_count = send_count
            seconds, min_count = max(seconds, 2 * (self._config.settle or 0)), 8 if index else 4
            flashes = [self._record_flash(state, seconds, min_count) for state in FLASH_CODE[:2]]
            if np.array_equal(flashes[0].tail.mean(axis=0), flashes[1].tail.mean(axis=0)):
                continue
            for state in FLASH_CODE[2:]:
                flashes.append(self._record_flash(state, seconds, min_count))
                if not (response := fit_step_response(flashes)):
                    break
            if response:
                return response
        self._detector.check_unclipped(flashes[1].tail)
        raise DeviceError(NO_RESPONSE_MESSAGE.format(*(flash.tail.mean() for flash in flashes[:2])))

    def _show_mask(self, mask: NDArray) -> float:
        """Show `mask`, drop the samples that were queued before it, and return the time at which it was first sent."""
        self._display.show_mask(mask)
        start = time.perf_counter()
        for _ in range(self._send_count - 1):
            self._display.show_mask(mask)
        self._detector.record_shown_mask(mask)
        self._detector.discard_samples()
        return start

    def _iter_samples(self, start: float, min_seconds: float, min_count: int) -> Iterator[tuple[float, NDArray]]:
        """Yield (seconds since `start`, sample) until both `min_seconds` and `min_count` are reached."""
        for index in itertools.count():
            if (elapsed := time.perf_counter() - start) >= min_seconds and index >= min_count:
                return
            if (sample := self._detector.read_sample()).shape != self._sample_shape:
                raise DeviceError(f"the detector returned {len(sample)} channels, expected {self._sample_shape[0]}")
            yield elapsed, sample
            self._display.process_events()
            if index >= _UNTHROTTLED_READS and time.perf_counter() - start - elapsed < _POLL_SECONDS:
                time.sleep(_POLL_SECONDS)

    def _record_flash(self, state: int, min_seconds: float, min_count: int) -> FlashRecording:
        start = self._show_mask(np.full(self._config.shape, float(state)))
        return FlashRecording(*map(np.array, zip(*self._iter_samples(start, min_seconds, min_count), strict=True)))

    def _show_and_settle(self, mask: NDArray, factor: int = 1) -> None:
        """Show `mask`, and discard samples for `factor` times the settling time."""
        for _ in self._iter_samples(self._show_mask(mask), factor * self._settle_seconds, factor * self._stale_count):
            pass
        self._detector.discard_samples()

    def _read_value(self) -> NDArray:
        """Return the (channels,) mean of the samples in the detector's averaging time."""
        timed_samples = self._iter_samples(time.perf_counter(), self._detector.averaging_seconds, 1)
        samples = np.array([sample for _, sample in timed_samples])
        self._detector.check_unclipped(samples)
        return samples.mean(axis=0)

    def sample_mask(self, mask: NDArray) -> NDArray:
        """Show `mask`, and return several values for it, as (values, channels)."""
        self._show_and_settle(mask, factor=1 if mask.any() else 3)  # an error in the dark level affects every reading
        values, deadline = [self._read_value()], time.perf_counter() + _CALIBRATION_SECONDS
        while len(values) < 3 or (len(values) < _MAX_CALIBRATION_VALUES and time.perf_counter() < deadline):
            values.append(self._read_value())
        return np.array(values)

    def iter_values(self, masks: Iterable[NDArray]) -> Iterator[NDArray]:
        """Show `masks` no faster than the pattern rate, and yield the value of each, as (channels, 1)."""
        period, deadline = 1 / (self._config.pattern_rate or math.inf), time.perf_counter()
        for mask in masks:
            wait_until(self._display, deadline)
            deadline = max(deadline, time.perf_counter() - period) + period
            self._show_and_settle(mask)
            yield self._read_value()[:, None]
