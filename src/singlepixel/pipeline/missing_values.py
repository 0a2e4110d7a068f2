"""Missing readings: NaN or an overload code in the place of a value. They are estimated before any other step."""

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.corrections import Corrections
from singlepixel.diagnostics.missing_samples import impute_missing_samples
from singlepixel.errors import InputError
from singlepixel.io.text.line_format import OVERLOAD_THRESHOLD
from singlepixel.pipeline.acquisition_config import AcquisitionConfig

_WIRING_KEYWORDS = ("lag", "wrap", "partial", "pairing", "order", "steps")


def mark_missing_values(values: NDArray) -> NDArray:
    """Return `values` with NaN in place of infinities and of the instruments' overload code."""
    return np.where(np.abs(values) < OVERLOAD_THRESHOLD, values, np.nan)


class MissingValueImputer:
    """Estimates the NaN values of the successive frames of a video.

    The image prior is applied to a frame's difference from the last one with the same patterns, which is 0 for a
    still scene and has no offset. `corrections` are those that remain after framing. `dark_level` is the raw value
    without light, if it is known and not in `config`.
    """

    def __init__(self, config: AcquisitionConfig, corrections: Corrections, dark_level: float | None = None) -> None:
        self._config, self._is_table = config, corrections.table
        self._wiring = Corrections(**{name: getattr(corrections, name) for name in _WIRING_KEYWORDS})
        dark = dark_level if config.calibration.dark is None else config.calibration.dark
        self._dark_level = 0.0 if dark is None or np.ndim(dark) or config.is_differential else float(dark)
        self._previous_frames: dict[int, NDArray] = {}

    def impute_frame(self, values: NDArray, frame_index: int | None = None) -> NDArray:
        """Return the raw (..., n) `values` without NaN. With no `frame_index`, they are not part of the video."""
        set_index = (frame_index or 0) % self._config.patterns.period
        if (is_missing := np.isnan(values)).any():
            if self._is_table:
                raise InputError("a table of coefficients must have no missing value: replace each with 0")
            previous_frames = {} if frame_index is None else self._previous_frames
            baseline = previous_frames.get(set_index, self._dark_level)
            differences, patterns = values - baseline, self._config.patterns.sets[set_index]
            for row in map(tuple, np.argwhere(is_missing.any(axis=-1))):
                differences[row] = impute_missing_samples(
                    differences[row], patterns, self._config.frame_playlist, self._wiring
                )
            imputed = baseline + differences
            values = np.where(is_missing, imputed, values)
        if frame_index is not None:
            self._previous_frames[set_index] = values
        return values

    def impute_frames(self, frames: NDArray, is_video: bool) -> NDArray:
        """Return `frames` without NaN. If `is_video`, their first axis is time."""
        if not np.isnan(frames).any():
            return frames
        if not is_video:
            return self.impute_frame(frames)
        return np.stack([self.impute_frame(frame, index) for index, frame in enumerate(frames)])
