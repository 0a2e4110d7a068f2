"""One object that moves over a still background: the scene moves only inside a soft round window."""

from collections.abc import Sequence

import numpy as np

from singlepixel.arrays import Array, NDArray, to_float32
from singlepixel.inference.modes.base import TINY
from singlepixel.motion.forward_model import MotionOperator, create_scene_operator, create_still_operator
from singlepixel.motion.posterior import GaussianModel, PosteriorMean
from singlepixel.motion.warps import differentiate_by_pose
from singlepixel.patterns import Patterns
from singlepixel.patterns.dct import apply_dct
from singlepixel.validation import Shape

_RELATIVE_RADII = (0.16, 0.22, 0.31)
"""As fractions of the image's side."""
_RELATIVE_EDGE_WIDTH = 0.5
_RELATIVE_DAMPING = 0.1
"""Of a window's gradient energy, relative to its mean. It keeps a flat region from being selected."""


class _WindowedPatterns(Patterns):
    """The masks of `patterns`, multiplied by the (H, W) `window`."""

    def __init__(self, patterns: Patterns, window: NDArray) -> None:
        super().__init__(patterns.shape, len(patterns))
        self._patterns, self._window, self.is_unstructured = patterns, window, patterns.is_unstructured

    def measure(self, images: Array) -> Array:
        return self._patterns.measure(images * self._window)

    def backproject(self, readings: Array) -> Array:
        return self._patterns.backproject(readings) * self._window

    def render_masks(self, indices: NDArray) -> NDArray:
        return self._patterns.render_masks(indices) * self._window


class MovingObjectOperator(MotionOperator):
    """The sum of the `moving` operator of the (H, W) `window`, and the `still` operator of its complement."""

    min_ratio = 0.03  # the window only approximates the object's outline

    def __init__(self, patterns: Patterns, window: NDArray, moving: MotionOperator, still: MotionOperator) -> None:
        super().__init__(patterns, moving.poses, moving.canvas_shape)
        self.window, self._moving, self._still = window, moving, still
        self.matrix = None if moving.matrix is None or still.matrix is None else moving.matrix + still.matrix

    @property
    def moving_part(self) -> MotionOperator:
        return self._moving

    def replace_poses(self, poses: NDArray) -> MotionOperator:
        moving, still = self._moving.replace_poses(poses), self._still
        if moving.canvas_shape != still.canvas_shape:
            still = create_scene_operator(still.patterns, still.poses, min_canvas_shape=moving.canvas_shape)
        return MovingObjectOperator(self.patterns, self.window, moving, still)

    def measure_canvas(self, coefficients: NDArray) -> NDArray:
        return self._moving.measure_canvas(coefficients) + self._still.measure_canvas(coefficients)

    def apply_adjoint(self, readings: NDArray) -> NDArray:
        return self._moving.apply_adjoint(readings) + self._still.apply_adjoint(readings)


def create_object_operator(patterns: Patterns, window: NDArray) -> MovingObjectOperator:
    """Return the operator of an object at rest in the (H, W) `window`, on a canvas that is the field of view."""
    moving, still = (create_still_operator(_WindowedPatterns(patterns, part)) for part in (window, 1 - window))
    return MovingObjectOperator(patterns, window, moving, still)


def _draw_window(shape: Shape, centre: Sequence[float], radius: float) -> NDArray:
    """Return a disc with a soft edge in an image of this `shape`."""
    distances = np.hypot(np.arange(shape[0])[:, None] - centre[0], np.arange(shape[1]) - centre[1]) / radius
    return to_float32((1 - distances) / _RELATIVE_EDGE_WIDTH + 0.5).clip(0, 1)


def _sum_windows(images: NDArray, kernel: NDArray) -> NDArray:
    """Return the sums of (batch, H, W) `images` weighted by the (2 H, 2 W) `kernel`, centred on each pixel."""
    spectra = np.fft.rfft2(images, kernel.shape) * np.fft.rfft2(kernel)
    return np.fft.irfft2(spectra, kernel.shape)[:, images.shape[1] :, images.shape[2] :]


def locate_object(still: GaussianModel, solution: PosteriorMean) -> NDArray:
    """Return the (H, W) window in which uniform motion would best explain the residuals of a `still` scene.

    The score of a window is the sum over it of the image's gradient times the backprojected, time-weighted residuals.
    Its variance is about proportional to the window's structure tensor, as in Lucas-Kanade optical flow.
    """
    patterns, shape = still.operator.patterns, still.operator.patterns.shape
    changes = patterns.backproject(still.projection(still.projection.times * solution.weights[:1]))[0]
    down, right = (apply_dct(differentiate_by_pose(solution.coefficients[0], axis, shape), True) for axis in (0, 1))
    candidates = []
    for radius in np.multiply(_RELATIVE_RADII, patterns.pixels**0.5):
        kernel = _draw_window((2 * shape[0], 2 * shape[1]), shape, radius)
        score_y, score_x = _sum_windows(np.stack([down, right]) * changes, kernel)
        yy, xy, xx = _sum_windows(np.stack([down**2, down * right, right**2]), kernel**2)
        damping = _RELATIVE_DAMPING * np.mean(yy + xx)
        yy, xx = yy + damping, xx + damping
        numerators = xx * score_y**2 - 2 * xy * score_y * score_x + yy * score_x**2
        statistics = numerators / (yy * xx - xy**2 + TINY)
        candidates.append((statistics.max(), divmod(int(statistics.argmax()), shape[1]), radius))
    _, centre, radius = max(candidates)
    return _draw_window(shape, centre, radius)
