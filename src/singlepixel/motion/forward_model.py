"""The forward model of a scene that moves while the patterns are shown, without a matrix.

Reading k is mask k times the scene at pose k. The view depends smoothly on the pose, so it is interpolated between a
few key poses: ``y_k = sum_s weight[k, s] (A view_s)_k``. That takes one fast transform per key pose, and about one
key pose per pixel of the path's length.
"""

from abc import ABC, abstractmethod
from functools import lru_cache

import numpy as np

from singlepixel.arrays import NDArray, flatten_batch, to_float32
from singlepixel.motion.warps import Interpolation, create_warp, sample_cosines
from singlepixel.patterns import Patterns
from singlepixel.solvers.data_consistency import SIZE_MULTIPLE
from singlepixel.validation import Shape

_MAX_KEY_POSES, _MAX_VIEW_VALUES = 128, 2**26
MAX_FACTORIZED_COUNT, _MAX_SMALL_MATRIX_SIZE, MAX_UNSTRUCTURED_MATRIX_SIZE = 1100, 2**23, 2**28
_KERNEL_SCALES, _KERNEL_VARIANCES = np.array([0.8, 3.0, 30.0]), np.array([1.0, 30.0, 1e4])
"""A sum of Gaussians that resembles a photo's autocorrelation, by distance in pixels."""
_MIN_PATH_EXTENT = 1e-3
_INTERPOLATION_TOLERANCE = 2e-3
"""The variance of the interpolation error, relative to that of the kernel's finest scale."""


def select_key_poses(poses: NDArray) -> tuple[NDArray, NDArray]:
    """Return the key poses among the (len, 3) `poses`, and the (count, len) weights that interpolate between them.

    This is kriging, with the key poses chosen by a pivoted Cholesky factorization of the scene's autocorrelation.
    """
    if np.ptp(poses, axis=0).max() < _MIN_PATH_EXTENT:
        return poses[:1], np.ones((1, len(poses)))
    variances, factor = np.full(len(poses), _KERNEL_VARIANCES.sum()), np.empty((0, len(poses)))
    pivots: list[int] = []
    while len(pivots) < 2 or (variances.max() > _INTERPOLATION_TOLERANCE and len(pivots) <= _MAX_KEY_POSES):
        pivot = int(np.argmax(variances))
        squared_distances = np.sum((poses - poses[pivot]) ** 2, axis=1)
        exponents = -squared_distances / (2 * _KERNEL_SCALES[:, None] ** 2)
        covariances = _KERNEL_VARIANCES @ np.exp(exponents)
        row = (covariances - factor[:, pivot] @ factor) / variances[pivot] ** 0.5
        variances, factor = variances - row**2, np.vstack([factor, row])
        pivots.append(pivot)
    weights = np.linalg.solve(factor[:, pivots], factor)
    return poses[pivots], weights / weights.sum(axis=0)


def _select_whole_shifts(poses: NDArray) -> tuple[NDArray, NDArray]:
    """Return as `select_key_poses` does, for linear interpolation, which is exact between whole shifts."""
    corners = np.floor(poses)[:, None] + [[0, 0, 0], [0, 1, 0], [1, 0, 0], [1, 1, 0]]
    key_poses = np.unique(corners.reshape(-1, 3), axis=0)
    weights = np.prod((1 - abs(key_poses[:, None] - poses)).clip(0), axis=2)
    is_used = weights.any(axis=1)
    return key_poses[is_used], weights[is_used]


def get_max_key_poses(shape: Shape, poses: NDArray) -> int:
    """Return the limit that time and memory set. A rotated view needs a sparse matrix, which is far larger."""
    view_size = shape[0] * shape[1] * (8 if poses[:, 2].any() else 1)
    return min(_MAX_KEY_POSES, _MAX_VIEW_VALUES // view_size)


def is_path_supported(shape: Shape, poses: NDArray) -> bool:
    """Return whether every view overlaps the one at pose 0, and the path needs few enough key poses."""
    is_in_range = bool((abs(poses) <= (*shape, max(shape))).all())
    return is_in_range and len(select_key_poses(poses)[0]) <= get_max_key_poses(shape, poses)


def compute_canvas_shape(shape: Shape, poses: NDArray) -> Shape:
    """Return a shape that holds every view, with sides that the network needs no padding for."""
    # Along each axis, a rotation moves the corners about 1.3 times as far as it moves the RMS pixel.
    max_shifts, max_rotation = abs(poses[:, :2]).max(axis=0), abs(poses[:, 2]).max()
    margins = np.ceil(max_shifts + 1.3 * max_rotation + 0.5).astype(int)
    height, width = -(-(shape + 2 * margins) // SIZE_MULTIPLE) * SIZE_MULTIPLE
    return int(height), int(width)


class MotionOperator(ABC):
    """Maps a canvas's DCT coefficients to the readings of `patterns`, at one of the (len, 3) `poses` for each."""

    min_ratio: float
    """The least noise-to-signal ratio to assume, which covers the model's own error, in units of `typical_power`."""
    matrix: NDArray | None = None
    """The (len, canvas pixels) matrix of the operator, if it is stored."""

    def __init__(self, patterns: Patterns, poses: NDArray, canvas_shape: Shape) -> None:
        self.patterns, self.poses, self.canvas_shape = patterns, poses, canvas_shape

    @property
    def moving_part(self) -> "MotionOperator":
        """The term of this operator that depends on the poses."""
        return self

    @abstractmethod
    def replace_poses(self, poses: NDArray) -> "MotionOperator":
        """Return the operator for other `poses`, on a canvas that is at least as large."""

    @abstractmethod
    def measure_canvas(self, coefficients: NDArray) -> NDArray:
        """Map (batch, *canvas_shape) DCT coefficients to (batch, len) readings."""

    @abstractmethod
    def apply_adjoint(self, readings: NDArray) -> NDArray:
        """Apply the adjoint of `measure_canvas`."""


class SceneOperator(MotionOperator):
    """The operator of a rigid scene."""

    min_ratio = 0.005  # real scenes have detail that is too fine to interpolate

    def __init__(self, patterns: Patterns, poses: NDArray, canvas_shape: Shape, interpolation: Interpolation) -> None:
        super().__init__(patterns, poses, canvas_shape)
        self.interpolation = interpolation

    def replace_poses(self, poses: NDArray) -> MotionOperator:
        return create_scene_operator(self.patterns, poses, self.interpolation, self.canvas_shape)


class KeyPoseOperator(SceneOperator):
    """Measures the view at each key pose with the patterns' own transform."""

    def __init__(self, patterns: Patterns, poses: NDArray, canvas_shape: Shape, interpolation: Interpolation) -> None:
        super().__init__(patterns, poses, canvas_shape, interpolation)
        key_poses, weights = _select_whole_shifts(poses) if interpolation == "linear" else select_key_poses(poses)
        self._weights = to_float32(weights)
        self._warp = create_warp(patterns.shape, canvas_shape, key_poses, interpolation)

    def measure_canvas(self, coefficients: NDArray) -> NDArray:
        readings = self.patterns.measure(self._warp.render_views(coefficients).reshape(-1, *self.patterns.shape))
        return np.einsum("bsk,sk->bk", readings.reshape(-1, *self._weights.shape), self._weights)

    def apply_adjoint(self, readings: NDArray) -> NDArray:
        views = self.patterns.backproject((readings[:, None] * self._weights).reshape(-1, len(self.patterns)))
        return self._warp.apply_adjoint(views.reshape(len(readings), -1, *self.patterns.shape))


@lru_cache(maxsize=1)
def _render_cached_masks(patterns: Patterns) -> NDArray:
    return to_float32(patterns.masks())


class ShiftedMaskOperator(SceneOperator):
    """Stores each mask shifted by its own pose. That is faster for small runs, and for masks without a transform."""

    def __init__(self, patterns: Patterns, poses: NDArray, canvas_shape: Shape, interpolation: Interpolation) -> None:
        super().__init__(patterns, poses, canvas_shape, interpolation)
        is_small = len(patterns) * patterns.pixels <= _MAX_SMALL_MATRIX_SIZE
        rows, start = np.empty((len(patterns), *canvas_shape), np.float32), 0
        for masks in [_render_cached_masks(patterns)] if is_small else patterns.chunks():
            chunk = slice(start, start := start + len(masks))
            shifts = poses[chunk, :2].T
            vertical, horizontal = map(sample_cosines, patterns.shape, canvas_shape, shifts, [interpolation] * 2)
            np.matmul(vertical.mT, to_float32(masks) @ horizontal, out=rows[chunk])
        self.matrix: NDArray = flatten_batch(rows)

    def measure_canvas(self, coefficients: NDArray) -> NDArray:
        return (self.matrix @ flatten_batch(to_float32(coefficients)).T).T

    def apply_adjoint(self, readings: NDArray) -> NDArray:
        return (to_float32(readings) @ self.matrix).reshape(-1, *self.canvas_shape)


def create_still_operator(patterns: Patterns) -> SceneOperator:
    """Return the operator of a still scene, whose canvas is the field of view."""
    return KeyPoseOperator(patterns, np.zeros((len(patterns), 3)), patterns.shape, "spline")


def create_scene_operator(
    patterns: Patterns, poses: NDArray, interpolation: Interpolation = "spline", min_canvas_shape: Shape = (0, 0)
) -> SceneOperator:
    """Return the faster operator of a rigid scene at the (len, 3) `poses`."""
    height, width = map(max, min_canvas_shape, compute_canvas_shape(patterns.shape, poses))
    if poses[:, 2].any():
        return KeyPoseOperator(patterns, poses, (height, width), "spline")
    size = len(patterns) * height * width
    is_small = len(patterns) <= MAX_FACTORIZED_COUNT and size <= _MAX_SMALL_MATRIX_SIZE
    is_explicit = is_small or (patterns.is_unstructured and size <= MAX_UNSTRUCTURED_MATRIX_SIZE)
    return (ShiftedMaskOperator if is_explicit else KeyPoseOperator)(patterns, poses, (height, width), interpolation)
