"""A display and a detector as one calibrated camera, which yields a raw value for each frame."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.atomic_write import raise_exit_on_signals
from singlepixel.errors import InputError
from singlepixel.hardware import base
from singlepixel.hardware.base import SATURATION_MESSAGE, DeviceConfig, DeviceError, DeviceOptions, SequencedDisplay
from singlepixel.hardware.level_calibration import measure_gamma, measure_levels
from singlepixel.hardware.registry import DetectorLike, DisplayLike, open_detector, open_display
from singlepixel.hardware.software_timed_acquisition import SoftwareTimedReader
from singlepixel.hardware.triggered_acquisition import TriggeredReader, play_masks
from singlepixel.patterns import Patterns, Schedule
from singlepixel.pipeline.options import reject_unknown_options, select_options
from singlepixel.preprocessing.display_sequence import Playlist
from singlepixel.preprocessing.dmd_geometry import quantize_patterns

_MAX_FILL_IF_CLIPPED = 0.75
"""Patterns that light at most this fraction of the display can use a detector that an all-on frame saturates."""
_MIN_HEADROOM = 0.002
"""The fraction of its range by which a value must stay below the level at which the detector clips."""


class Camera:
    """The open devices and their calibration. Create it with `open_camera`."""

    def __init__(
        self, source: Patterns | Schedule, playlist: Playlist | None, display: base.Display, config: DeviceConfig
    ) -> None:
        self._display, self._config = display, config
        self._reader: SoftwareTimedReader | TriggeredReader | None = None
        self.set_patterns(source, playlist)
        self.channels: list[str | float] | None = None
        """The names or wavelengths of the channels, if there is more than one."""
        self.run_keywords: dict[str, Any] = {}
        """The calibration results that reconstruction needs, as keywords of `Run`."""
        self.notes: dict[str, Any] = {}
        """The other calibration results."""

    def set_patterns(self, source: Patterns | Schedule, playlist: Playlist | None = None) -> None:
        """Choose the patterns to show next. The calibration is kept."""
        display, cycle = self._display, source.cycle
        self._cycle = cycle
        self.playlist = replace(playlist or Playlist(len(cycle), cycle.is_signed, cycle.peak), padding=0)
        self.patterns = source
        """The patterns as displayed: a DMD quantizes grey levels to whole mirrors."""
        if isinstance(display, SequencedDisplay) and cycle.is_grey:
            sets = [quantize_patterns(patterns, display.geometry, self.playlist.scale)[0] for patterns in source.sets]
            self.patterns = Schedule(sets) if source.period > 1 else sets[0]

    def run_calibration(self, detector: base.Detector) -> None:
        """Attach `detector`, and measure the timing, the levels and any gamma. Raise `DeviceError` at saturation."""
        display, config = self._display, self._config
        reader: SoftwareTimedReader | TriggeredReader
        if isinstance(display, SequencedDisplay) and isinstance(detector, base.Digitizer):
            reader = TriggeredReader(display, detector, config)
        else:
            reader = SoftwareTimedReader(display, detector, config)
        levels = measure_levels(reader.sample_mask, config.shape)
        needs_gamma = self._cycle.is_grey and not isinstance(display, SequencedDisplay)
        if levels.is_clipped.any() and (needs_gamma or self._compute_max_fill() > _MAX_FILL_IF_CLIPPED):
            raise DeviceError(SATURATION_MESSAGE.format(levels.bright[levels.is_clipped][0]))
        if len(levels.dark) > 1:
            self.channels = list(detector.channels or map(str, range(len(levels.dark))))
        self._reader, self.levels = reader, levels
        self.run_keywords = {"dark": levels.dark if self.channels else levels.dark.item()}
        if levels.is_inverted:
            self.run_keywords["invert"] = True
        self.notes = reader.notes | {
            "bright": levels.bright.squeeze().tolist(),
            "noise": levels.noise.squeeze().tolist(),
        }
        if needs_gamma and (gamma := measure_gamma(reader.sample_mask, config.shape, levels)) is not None:
            self.run_keywords["gamma"] = gamma

    def _compute_max_fill(self) -> float:
        """Return the largest fraction of the display that any frame lights."""
        cycle = self._cycle
        unsigned_sums = cycle.light(np.ones((1, *cycle.shape)))[0]
        return float((unsigned_sums + np.abs(cycle.sums)).max() / (2 * self.playlist.scale * cycle.pixels))

    @property
    def has_detector(self) -> bool:
        return self._reader is not None

    def iter_values(self, repeats: int | None = None) -> Iterator[NDArray]:
        """Yield chunks of raw values in display order, as (n,) or (channels, n), for `repeats` cycles or endlessly."""
        if self._reader is None:
            raise InputError('`detector="none"` gives no values')
        levels = self.levels
        for _ in itertools.count() if repeats is None else range(repeats):
            for chunk in self._reader.iter_values(self.playlist.iter_frame_masks(self._cycle)):
                for channel in np.flatnonzero(levels.is_clipped):
                    if np.any((levels.bright[channel] - chunk[channel]) / levels.span[channel] < _MIN_HEADROOM):
                        raise DeviceError(SATURATION_MESSAGE.format(levels.bright[channel]))
                yield chunk if self.channels else chunk[0]

    def check_illumination(self) -> None:
        """Raise `DeviceError` if the light has halved. A failed lamp or a disconnected photodiode causes no timeout."""
        if self._reader and self.levels.has_faded(self._reader.sample_mask(np.ones(self._config.shape))):
            raise DeviceError(
                "the detector now receives less than half the light that it did before the run, so the later values "
                "are unreliable: check the lamp, and the cables of the display and the detector"
            )

    def play_frames(self, repeats: int) -> Iterator[int]:
        """Show the frames for another instrument to record, and yield the number shown since the previous yield."""
        masks = (mask for _ in range(repeats) for mask in self.playlist.iter_frame_masks(self._cycle))
        return play_masks(self._display, masks, self._config)


def _call_ignoring_errors(function: Callable[..., None], *args: Any) -> None:
    """Run a cleanup step. A failed device fails again on release, which must not hide the original error."""
    with suppress(Exception):
        function(*args)


@contextmanager
def open_camera(
    patterns: Patterns | Schedule,
    display: DisplayLike,
    detector: DetectorLike,
    playlist: Playlist | None = None,
    **options: Any,
) -> Iterator[Camera]:
    """Open and calibrate the devices. However the block ends, the display goes dark and both devices are released.

    `options` are the fields of `DeviceOptions`. Use the camera in the thread that opened it.
    """
    reject_unknown_options(options, DeviceOptions)
    config = DeviceConfig(shape=patterns.shape, **select_options(options, DeviceOptions))
    with raise_exit_on_signals(), ExitStack() as cleanup:
        # The detector opens first, so that a wrong port is reported before a window covers the terminal.
        if detector_driver := open_detector(detector, config):
            cleanup.callback(_call_ignoring_errors, detector_driver.close)
        display_driver = open_display(display, config)
        cleanup.callback(_call_ignoring_errors, display_driver.close)
        cleanup.callback(_call_ignoring_errors, display_driver.show_mask, np.zeros(config.shape))
        camera = Camera(patterns, playlist, display_driver, config)
        if detector_driver:
            camera.run_calibration(detector_driver)
        yield camera
