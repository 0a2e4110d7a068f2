"""Conversion of a run's readings, whatever their axes, to real rows that each hold one frame."""

from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.pipeline.acquisition_config import AcquisitionConfig, RawFrames
from singlepixel.pipeline.count_mismatch import create_count_error
from singlepixel.pipeline.missing_values import MissingValueImputer
from singlepixel.preprocessing import channels
from singlepixel.preprocessing.calibration import normalize_reference
from singlepixel.preprocessing.framing import has_multiple_cycles


class FrameArray:
    """A run's readings as real frames: a continuous run is split, and complex readings become two channels.

    `has_cycle_axis` states that the first axis of `values` counts consecutive cycles of the patterns.
    """

    def __init__(
        self,
        config: AcquisitionConfig,
        values: NDArray,
        background: Any,
        reference: Any,
        has_cycle_axis: bool,
        repairs_slips: bool,
    ) -> None:
        self.config, has_channels = config, config.has_channels
        if config.axes.field:
            values = channels.demodulate_phase_steps(values)
            background = None if background is None else channels.demodulate_phase_steps(background)
        if has_channels and values.ndim < 2:
            raise InputError("`channels=True` needs one row of readings for each channel, and there is only one row")
        self.channel_count = values.shape[-2] if has_channels else 1
        self.is_video = has_cycle_axis or config.axes.video or config.patterns.period > 1
        arrays: list[Any] = [values, background, None if reference is None else normalize_reference(reference)]
        if has_cycle_axis and config.patterns.period > 1:
            arrays = [None if array is None else np.concat(list(array), axis=-1) for array in arrays]
        self.trailing_count = 0
        """The number of values after the last complete frame."""
        self.framer, corrections = config.create_framer(repairs_slips), config.corrections
        if self._is_continuous_run(arrays[0]):
            frames, background, reference = self._split_continuous_run(arrays)
            self.is_video, corrections = True, config.post_framing_corrections
        else:
            frames, background, reference = self._validate_rows(*arrays)
        self._phase = channels.estimate_global_phase(np.nan_to_num(values)) if np.iscomplexobj(values) else None
        if self._phase is not None:
            if config.calibration.dark is not None or config.calibration.floor:
                raise InputError("complex readings are differential, and accept no `dark=` or `floor=`")
            frames = channels.as_real_channels(frames / self._phase, has_channels)
            if background is not None:
                background = channels.as_real_channels(background / self._phase, has_channels)
        self.is_complex = self._phase is not None
        self.has_channel_axis = self.is_complex or has_channels
        """Whether the second-to-last axis of `frames` is channels."""
        if self.has_channel_axis and np.ndim(reference) == frames.ndim - 1 and len(reference) == len(frames):
            reference = reference[..., None, :]  # all channels share one light source
        self.is_missing = np.isnan(frames)
        """Which values of `frames` were not recorded, and are estimates."""
        frames = MissingValueImputer(config, corrections).impute_frames(frames, self.is_video)
        self.frames = RawFrames(frames, background, reference, corrections)

    def _split_continuous_run(self, arrays: list[Any]) -> list[Any]:
        """Split [values, background, reference] into frames. A signal of another length applies to every cycle."""
        is_synchronous = [np.shape(array)[-1:] == arrays[0].shape[-1:] for array in arrays]
        pairs = zip(arrays, is_synchronous, strict=True)
        values, background, reference = (self._split_signal(array) if is_split else array for array, is_split in pairs)
        if background is not None and not is_synchronous[1]:
            background = self.config.average_background_cycles(background)
        elif self.config.has_channels and np.ndim(background) == 2:
            background = background[:, None]
        return [values, background, reference]

    def _validate_rows(self, values: NDArray, background: Any, reference: Any) -> list[Any]:
        """Check values that already have one frame per row, and reshape the background to match them."""
        config, count, length = self.config, values.shape[-1], self.framer.length
        corrections, period = config.corrections, config.patterns.period
        if corrections.partial and background is not None and period == 1:
            background = background[..., :count]
        elif background is not None and period > 1 and background.ndim == 1:
            if background.size != period * count:
                raise InputError(f"`background=` has {background.size} readings, but needs {period * count}")
            background = background.reshape(period, *[1] * config.has_channels, count)
        is_mismatch = abs(count - length) > abs(corrections.lag) + config.playlist.padding
        if is_mismatch and not (corrections.partial or corrections.table):
            if values.shape[-2:-1] == (length,):
                raise InputError(
                    f"the readings have shape {values.shape}, but the last axis must be the {length} patterns"
                )
            if corrections.pairing != "pairs":  # which takes its number of patterns from the readings
                raise create_count_error(values, config, length)
        is_single_frame = self.is_video and values.ndim == 1 + config.has_channels
        return [values[None] if is_single_frame else values, background, reference]

    def _is_continuous_run(self, values: NDArray) -> bool:
        """Return whether the last axis of `values` holds several consecutive frames."""
        config, length = self.config, self.framer.length
        if config.corrections.table or values.ndim > 1 + config.has_channels or values.shape[-1] <= length:
            return False
        is_declared = self.is_video or config.axes.average
        return is_declared or has_multiple_cycles(values, length * config.patterns.period, config.playlist.padding)

    def _split_signal(self, signal: NDArray) -> NDArray:
        """Split one signal into frames. The first call detects slips, and later calls repeat its repairs."""
        lag, wrap, framer = self.config.corrections.lag, self.config.corrections.wrap, self.framer
        split = framer.split_auxiliary_signal if framer.frame_count else framer.push
        frames = split(np.concat([signal, signal[..., :lag]], axis=-1) if wrap and lag > 0 else signal)
        if not len(frames):
            raise InputError(f"{signal.shape[-1]} readings with `lag={lag}` do not fill a frame of {framer.length}")
        self.trailing_count = framer.pending_count
        return frames

    def restore_complex_images(self, images: NDArray) -> NDArray:
        """Recombine the real and imaginary channels of `images` if the readings were complex."""
        return images if self._phase is None else self._phase * channels.as_complex(images, self.config.has_channels)
