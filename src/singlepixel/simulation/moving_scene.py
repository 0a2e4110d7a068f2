"""A synthetic moving scene, for demonstrations and tests without a camera."""

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.simulation.scenes import render_character
from singlepixel.validation import Shape


class MovingScene:
    """A letter that follows a Lissajous curve, with a period of `period_seconds`, over a static (H, W) `background`."""

    def __init__(self, background: NDArray, period_seconds: float = 6.0) -> None:
        self._background, self._period_seconds = background, period_seconds
        self.shape: Shape = (background.shape[0], background.shape[1])
        side = max(2, min(self.shape) // 2)
        self._letter = np.zeros(self.shape)
        self._letter[:side, :side] = render_character("S", side)[: self.shape[0], : self.shape[1]]
        free_space = np.array(self.shape) - side
        self._max_shift = np.maximum(free_space, 0)

    def render_frame(self, seconds: float) -> NDArray:
        """Return the (H, W) scene at the time `seconds`."""
        from scipy.ndimage import shift

        angle = 2 * np.pi * seconds / self._period_seconds
        offset = self._max_shift * (1 + np.array([0.6 * np.sin(2 * angle), np.sin(angle)])) / 2
        alpha = shift(self._letter, offset, order=1)
        return self._background * (1 - alpha) + alpha
