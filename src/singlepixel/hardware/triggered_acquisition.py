"""Playback at a fixed rate: DMD sequences that are read by their sync pulses, or recorded by another instrument."""

import itertools
import math
import time
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.hardware import watchdog
from singlepixel.hardware.base import (
    NO_RESPONSE_MESSAGE,
    DeviceConfig,
    DeviceError,
    Digitizer,
    Display,
    SequencedDisplay,
)
from singlepixel.hardware.software_timed_acquisition import wait_until
from singlepixel.hardware.step_response import FLASH_CODE, is_correlated_with_code

_DEFAULT_DMD_RATE, _DEFAULT_SCREEN_RATE = 1000.0, 10.0
_MAX_SEQUENCE_SECONDS = 2.0
"""A sequence's values are valid only once all its pulses have arrived, so an interruption loses at most this much."""
_MAX_SEQUENCE_VALUES = 2**27
_SAMPLES_PER_FRAME, _MIN_SAMPLES_PER_FRAME = 50, 6
_BLOCK_SECONDS = 0.1
_SYNC_THRESHOLD_VOLTS = 1.2
"""Low enough for 1.8 V logic."""
_WINDOW = (0.4, 0.95)
"""The part of a frame's lit time that is averaged."""
_CALIBRATION_FRAMES, _SETTLING_FRAMES = 24, 8


def _get_max_sequence_length(display: SequencedDisplay, config: DeviceConfig) -> int:
    """Return the number of frames that fit both in the display and in the host's memory limit."""
    return max(1, min(display.capacity, _MAX_SEQUENCE_VALUES // math.prod(config.shape)))


def play_masks(display: Display, masks: Iterable[NDArray], config: DeviceConfig) -> Iterator[int]:
    """Show `masks` at the pattern rate without a detector, and yield the number shown since the previous yield."""
    if isinstance(display, SequencedDisplay):
        period = 1 / (config.pattern_rate or _DEFAULT_DMD_RATE)
        for sequence in itertools.batched(masks, _get_max_sequence_length(display, config)):
            display.load_sequence(sequence, period)
            display.start_sequence()
            wait_until(display, time.perf_counter() + 1.01 * period * len(sequence) + _BLOCK_SECONDS)
            yield len(sequence)
        return
    if (rate := config.pattern_rate or _DEFAULT_SCREEN_RATE) > (max_rate := display.max_pattern_rate):
        raise DeviceError(
            f"the screen's refresh rate limits it to {max_rate:g} frames/s, so it would skip frames at "
            f"`pattern_rate={rate:g}`"
        )
    period = 1 / rate
    display.show_mask(np.zeros(config.shape))
    wait_until(display, start := time.perf_counter() + 10 * period)  # a window takes a while to appear
    for count, mask in enumerate(masks, 1):
        display.show_mask(mask)
        # After a pause of the host, the late frames must still last until the screen has refreshed.
        wait_until(display, max(start + count * period, time.perf_counter() + 0.5 / max_rate))
        yield 1


class TriggeredReader:
    """Plays one sequence after another, and averages the digitizer's samples in a window after each sync pulse."""

    def __init__(self, display: SequencedDisplay, digitizer: Digitizer, config: DeviceConfig) -> None:
        self._display, self._digitizer = display, digitizer
        self._pattern_rate = pattern_rate = config.pattern_rate or _DEFAULT_DMD_RATE
        min_rate = (_MIN_SAMPLES_PER_FRAME + 1) * pattern_rate  # the device may round the rate down
        self._sample_rate = digitizer.configure_clock(_SAMPLES_PER_FRAME * pattern_rate, min_rate)
        self._period = self._sample_rate / pattern_rate
        """In samples."""
        if self._period < _MIN_SAMPLES_PER_FRAME:
            raise DeviceError(
                f"the detector takes {self._sample_rate:g} samples per second, and a frame needs "
                f"{_MIN_SAMPLES_PER_FRAME}: lower `pattern_rate=` to {self._sample_rate // _MIN_SAMPLES_PER_FRAME:g}"
            )
        max_length = max(1, round(_MAX_SEQUENCE_SECONDS * pattern_rate))
        self._sequence_length = min(_get_max_sequence_length(display, config), max_length)
        self._loaded_masks: Sequence[NDArray] = []
        self._duty_cycle = 1.0
        self.notes = {"pattern_rate": pattern_rate, "sample_rate": self._sample_rate}
        flashes = self._measure_masks(np.full(config.shape, float(state)) for state in FLASH_CODE for _ in range(4))
        if not is_correlated_with_code(levels := flashes[3::4]):
            raise DeviceError(NO_RESPONSE_MESSAGE.format(*levels[:2].mean(axis=1)))

    def _find_rising_edges(self, sync: NDArray) -> NDArray:
        """Return the first sample index of each pulse, ignoring any ringing just after one."""
        is_high = sync > _SYNC_THRESHOLD_VOLTS
        edges = np.flatnonzero(is_high[1:] & ~is_high[:-1]) + 1
        return edges[np.diff(edges, prepend=-self._period) > self._period / 4]

    def _record_sequence(self, frame_count: int) -> tuple[NDArray, NDArray]:
        """Play the uploaded sequence. Return the (channels, n) samples, and the index at which each frame starts."""
        block_size = round(min(_BLOCK_SECONDS * self._sample_rate, (frame_count / 2 + 2) * self._period)) + 1
        self._digitizer.start_sampling()
        start = time.perf_counter()
        blocks = [self._digitizer.read_block(2)]  # the idle sync level, so that the first pulse has an edge
        self._display.start_sequence()
        timeout_samples = (time.perf_counter() - start + watchdog.TIMEOUT_SECONDS / 5) * self._sample_rate
        while True:
            blocks.append(self._digitizer.read_block(block_size))
            edges = self._find_rising_edges(sync := np.concat([block[-1] for block in blocks]))
            last_sample = edges[-1] + 2 * self._period if len(edges) else timeout_samples
            if len(edges) > frame_count or len(sync) > last_sample:
                break
        self._digitizer.stop_sampling()
        if not len(edges):
            raise DeviceError("no sync pulse arrived: wire the DMD's sync output to the next input, or give `sync=`")
        if len(edges) != frame_count or np.any(np.abs(np.diff(edges) - self._period) > 1 + self._period / 4):
            counts = f"{len(edges)} pulses for {frame_count} frames"
            raise DeviceError(f"the DMD's sync gave {counts}, or irregular pulses: check its cable")
        return np.concat(blocks, axis=1)[:-1], edges

    def _measure_sequence(self, masks: Sequence[NDArray]) -> NDArray:
        """Return the (channels, frames) values of one sequence, which is uploaded only if it has changed."""
        if len(masks) != len(self._loaded_masks) or not all(map(np.array_equal, masks, self._loaded_masks)):
            self._duty_cycle, self._loaded_masks = self._display.load_sequence(masks, 1 / self._pattern_rate), masks
        samples, edges = self._record_sequence(len(masks))
        # A pulse starts up to one sample before it is detected, so the window ends one sample early.
        lit_samples = self._duty_cycle * self._period
        first, last = math.ceil(_WINDOW[0] * lit_samples), int(_WINDOW[1] * lit_samples)
        windows = samples[:, edges[:, None] + np.arange(first, max(first + 1, last))]
        self._digitizer.check_unclipped(windows)
        return windows.mean(axis=-1)

    def _measure_masks(self, masks: Iterable[NDArray]) -> NDArray:
        """Return the values of all `masks`, as (frames, channels)."""
        return np.concat(list(self.iter_values(masks)), axis=1).T

    def sample_mask(self, mask: NDArray) -> NDArray:
        """Show `mask`, and return several values for it, as (values, channels)."""
        return self._measure_masks([mask] * _CALIBRATION_FRAMES)[_SETTLING_FRAMES:]

    def iter_values(self, masks: Iterable[NDArray]) -> Iterator[NDArray]:
        """Play `masks`, and yield the values of each sequence, as (channels, frames)."""
        return map(self._measure_sequence, itertools.batched(masks, self._sequence_length))
