"""A run's patterns, display sequence and options, and the calibration and correction steps that they define."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.corrections import Corrections
from singlepixel.diagnostics.detection import CorrectedReadings, check_readings
from singlepixel.diagnostics.online_correction import OnlineCorrector
from singlepixel.errors import InputError
from singlepixel.patterns import Patterns, Schedule
from singlepixel.pipeline.options import RunOptions
from singlepixel.pipeline.slip_validation import SlipValidator
from singlepixel.preprocessing.calibration import (
    calibrate,
    correct_dead_time,
    validate_auxiliary_signal,
    validate_level,
)
from singlepixel.preprocessing.display_sequence import Playlist
from singlepixel.preprocessing.framing import Framer
from singlepixel.preprocessing.optics import apply_optics
from singlepixel.solvers.reconstructor import validate_source


@dataclass(frozen=True)
class RawFrames:
    """Uncalibrated values of shape (..., n), one per displayed mask in display order, with their auxiliary signals."""

    values: NDArray
    background: NDArray | None
    reference: NDArray | None
    """The source monitor's signal, divided by its mean over the whole run."""
    corrections: Corrections
    """The corrections that have not been applied yet."""

    def select_set(self, set_index: int, period: int) -> "RawFrames":
        """Return the video frames that use set `set_index` of a schedule of `period` pattern sets."""

        def select_rows(array: Any) -> Any:
            return array[set_index::period] if period > 1 and np.ndim(array) == self.values.ndim else array

        values, background, reference = map(select_rows, (self.values, self.background, self.reference))
        return RawFrames(values, background, reference, self.corrections)


class AcquisitionConfig:
    """Everything that describes a run except its values. `Run` and `Stream` both preprocess through it."""

    def __init__(self, patterns: Patterns | Schedule, playlist: Playlist | None, options: RunOptions) -> None:
        self.nominal_patterns, self.options = validate_source(patterns), options
        self.axes, self.calibration, self.corrections = options.axes, options.calibration, options.corrections
        self.playlist = playlist or Playlist(len(patterns.cycle))
        if self.playlist.patterns != len(patterns.cycle):
            raise InputError(f"the playlist is for {self.playlist.patterns} patterns, not for {patterns}")
        if self.axes.frame_length is not None:
            patterns = Schedule.cut(patterns, self.axes.frame_length)
        if options.optics.blur is not None or options.optics.gamma is not None:
            sets = [apply_optics(pattern_set, **vars(options.optics)) for pattern_set in patterns.sets]
            patterns = Schedule(sets) if patterns.period > 1 else sets[0]
        self.patterns = patterns
        """The effective patterns at the scene: split into video frames, with blur and gamma applied."""
        self.frame_playlist = self.playlist.get_set_playlist(patterns.period)
        self.has_channels = self.axes.has_channels
        self.is_differential = patterns.cycle.is_signed and not self.playlist.split
        """Whether each value is the difference of two frames, in which the dark level has canceled."""
        self.post_framing_corrections = replace(self.corrections, lag=0, wrap=False, partial=False)
        """The corrections that remain after a `Framer` has aligned the frames."""

    def _correct_dead_time(self, values: Any) -> Any:
        """Return the counts of an ideal photon counter, or `values` itself if it is None or there is no dead time."""
        if values is None or not self.calibration.dead_time:
            return values
        return correct_dead_time(np.asarray(values), self.calibration.dead_time, self.is_differential)

    def average_background_cycles(self, background: NDArray) -> NDArray:
        """Frame a separately recorded background with the run's lag, and return its mean frame for each pattern set."""
        framer, period = self.create_framer(), self.patterns.period
        wrapped = background[..., : max(framer.lag, 0)]
        frames = framer.push(np.concat([background, wrapped], axis=-1))
        if len(frames) < period:
            raise InputError(f"`background=` has {background.shape[-1]} readings, but needs {period * framer.length}")
        cycle = np.stack([frames[set_index::period].mean(axis=0) for set_index in range(period)])
        return cycle[:, None] if self.has_channels and cycle.ndim == 2 else cycle

    def _calibrate_values(self, frames: RawFrames) -> NDArray:
        """Correct the dead time, subtract the background or dark level, and divide by the reference signal."""
        values = np.asarray(self._correct_dead_time(frames.values), float)
        dark, background = map(self._correct_dead_time, (self.calibration.dark, frames.background))
        if background is not None:
            values = values - validate_auxiliary_signal(background, "the background readings", values)
        elif dark is not None and not self.is_differential:
            values = values - validate_level(dark, "dark", values.shape[:-1])
        elif self.playlist.calibration and frames.reference is not None:  # subtract the dark frame before dividing
            values = values - values.take([frames.corrections.lag], axis=-1, mode="wrap")
        if frames.reference is None:
            return values
        return values / validate_auxiliary_signal(frames.reference, "the reference readings", values)

    def create_framer(self, repairs_slips: bool = True) -> Framer:
        """Return a new `Framer` that splits this acquisition's values into video frames."""
        length = self.frame_playlist.frames * (2 if self.corrections.pairing == "pairs" else 1)
        cycle_length = length * self.patterns.period
        validator = SlipValidator(self.patterns, self.frame_playlist, self.post_framing_corrections, length)
        is_supported = validator.is_supported if repairs_slips else None
        return Framer(length, cycle_length, self.playlist.padding, self.corrections.lag, is_supported)

    def convert_offset_sign(self, level: float) -> float:
        """Convert between `offset`, which is subtracted after `invert`, and the raw dark level, subtracted before."""
        return -level if self.corrections.invert else level

    def get_residual_offset(self, offset: float | None) -> float | None:
        """Return the detector offset that remains after calibration, or None if it must be estimated."""
        if self.calibration.dark is not None and offset is not None:
            raise InputError("`dark=` and `offset=` both specify the detector's offset; use one")
        is_measured = self.calibration.dark is not None or self.calibration.background is not None
        return 0.0 if offset is None and (is_measured or self.playlist.calibration) else offset

    def preprocess_frames(
        self,
        frames: RawFrames,
        set_index: int,
        detect_faults: bool,
        noise: float | None,
        offset: float | None,
        corrector: OnlineCorrector | None = None,
    ) -> CorrectedReadings:
        """Calibrate and correct frames of pattern set `set_index`, and return their readings in pattern order.

        `noise` and `offset` are None if unknown. `corrector` is as for `check_readings`.
        """
        values = self._calibrate_values(frames)
        is_single_frame = values.size == np.prod(values.shape[-2:])
        corrected = check_readings(
            values,
            self.patterns.sets[set_index],
            self.frame_playlist,
            frames.corrections,
            detect_faults=detect_faults,
            noise=noise,
            offset=self.get_residual_offset(offset),
            raw_values=frames.values,
            corrector=corrector,
            channels=self.has_channels and is_single_frame and frames.corrections.clip is None,  # a mean hides clipping
        )
        if noise is not None:
            corrected = replace(corrected, noise=noise * self.frame_playlist.noise_gain)
        if not (floor := self.calibration.floor):
            return corrected
        return replace(corrected, readings=calibrate(corrected.readings, corrected.patterns, floor=floor))

    @property
    def intensity_scale(self) -> NDArray | float:
        """The divisor of the images, ``(bright - dark) / pixels - floor``, of shape (..., 1, 1); 1 without `bright`."""
        if self.calibration.bright is None:
            return 1.0
        bright, dark = map(self._correct_dead_time, (self.calibration.bright, self.calibration.dark))
        signal = np.asarray(bright) - (0 if dark is None else dark)
        signal = -signal if self.corrections.invert else signal
        if not np.all(scale := signal / self.patterns.cycle.pixels - self.calibration.floor):
            raise InputError("the bright reading equals the dark reading, so the intensity scale is 0")
        return scale[..., None, None]
