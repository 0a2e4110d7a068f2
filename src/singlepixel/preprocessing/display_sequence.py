"""The frames of a run in display order, and the conversion between their values and the patterns' readings."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.patterns import Patterns


@dataclass
class Playlist:
    """The display sequence of a run. The field names are keys in run files and exports."""

    patterns: int
    """The number of patterns."""
    split: bool = False
    """Whether each signed mask is shown as two frames: its positive part, then its negative part."""
    scale: float = 1.0
    """The mask value of a fully lit pixel."""
    calibration: bool = False
    """Whether the run starts with an all-off and an all-on frame."""
    order: list[int] = field(default_factory=list)
    """The pattern indices in display order, or an empty list if they are not shuffled."""
    padding: int = 0
    """The dark frames that fill the last packed image. Recorded values may include them or not."""

    @property
    def frames(self) -> int:
        """The number of frames, excluding the padding."""
        return self.patterns * (1 + self.split) + 2 * self.calibration

    @property
    def is_identity(self) -> bool:
        """Whether the frames are exactly the patterns, in order."""
        return self == Playlist(self.patterns)

    @property
    def noise_gain(self) -> float:
        """The standard deviation of a reading's noise over that of one frame's value."""
        return self.scale * 2 ** (self.split / 2)

    def get_set_playlist(self, period: int) -> "Playlist":
        """Return the playlist of one pattern set, where this is the playlist of a schedule of `period` sets."""
        if period == 1:
            return self
        if self.order or self.calibration:
            raise InputError("a schedule is shown as one plain cycle: no shuffle and no calibration frames")
        return replace(self, patterns=self.patterns // period, padding=0)

    def compute_frame_values(self, light: NDArray, unsigned: NDArray | None, total: NDArray) -> NDArray:
        """Return the light in each displayed frame, including the padding. This is the inverse of `readings`.

        `light` holds the (..., patterns) readings, `unsigned` the sum of both frames of each signed pattern, and
        `total` the (...) light of an all-on frame.
        """
        frames = np.stack([unsigned + light, unsigned - light], -1) / 2 if self.split else light[..., None]
        frames = (frames[..., self.order, :] if self.order else frames).reshape(*total.shape, -1) / self.scale
        calibration_values = total[..., None] * [0, 1][: 2 * self.calibration]
        return np.concat([calibration_values, frames, np.zeros((*total.shape, self.padding))], axis=-1)

    def measure_scenes(self, patterns: Patterns, scenes: NDArray) -> NDArray:
        """Return the noiseless `compute_frame_values` of (n, H, W) `scenes`."""
        unsigned = patterns.light(scenes) if self.split else None
        return self.compute_frame_values(patterns.forward(scenes), unsigned, scenes.sum(axis=(1, 2)))

    def iter_frame_masks(self, patterns: Patterns) -> Iterator[NDArray]:
        """Yield the (H, W) mask of each frame, in [0, 1] and in display order."""
        if self.calibration:
            yield from (np.zeros(patterns.shape), np.ones(patterns.shape))
        for masks in patterns.chunks(np.array(self.order) if self.order else None):
            yield from ((sign * mask / self.scale).clip(0, 1) for mask in masks for sign in (1, -1)[: 1 + self.split])

    def readings(self, shown: NDArray, lag: int = 0) -> NDArray:
        """Convert one value for each displayed frame to the readings of the patterns.

        Parameters
        ----------
        shown : array of shape (..., lag + frames)
            The values in display order, with or without those of the padding.
        lag : int
            The number of values that precede the first frame.

        Returns
        -------
        array of shape (..., patterns)
            The readings in pattern order.

        Raises
        ------
        InputError
            If the number of values does not match the number of frames.
        """
        if lag < 0 or shown.shape[-1] - lag not in (self.frames, self.frames + self.padding):
            actual = f"{shown.shape[-1]} readings" + f" with a lag of {lag}" * (lag != 0)
            raise InputError(f"there are {actual} but {self.frames} exported frames")
        shown = shown[..., lag : lag + self.frames]
        values = shown[..., 2 * self.calibration :]
        if self.split:
            values = values[..., 0::2] - values[..., 1::2]
        elif self.calibration:
            values = values - shown[..., :1]
        return self.scale * (values[..., np.argsort(self.order)] if self.order else values)
