"""Linear operators that render the field of view of a displaced scene from the DCT coefficients of a padded canvas.

A *pose* is (down, right, angle): a displacement in pixels, after an anticlockwise rotation about the image's centre.
The angle is stored as the RMS displacement in pixels that it causes, so that all three axes have the same unit.
"""

from functools import lru_cache
from typing import Literal

import numpy as np

from singlepixel.arrays import Array, NDArray, to_float32
from singlepixel.patterns.dct import apply_dct, get_dct_matrix
from singlepixel.validation import Shape

type Interpolation = Literal["sinc", "spline", "linear"]
"""How a scene varies between pixel centres: band-limited, as a cubic spline, or as uniform square pixels."""


def get_pixels_per_radian(shape: Shape) -> float:
    """Return the RMS distance of the pixels from the image's centre."""
    return float(np.hypot(*shape) / 12**0.5)


def crop_centre(canvases: Array, shape: Shape) -> Array:
    """Return the field of view of this `shape` at pose 0, from the last two axes of `canvases`."""
    top, left = (canvases.shape[-2] - shape[0]) // 2, (canvases.shape[-1] - shape[1]) // 2
    return canvases[..., top : top + shape[0], left : left + shape[1]]


def _compute_spline_weights(distances: NDArray) -> NDArray:
    """Return the cubic B-spline at `distances` from 0 to 2."""
    return ((2 - distances) ** 3 - 4 * (1 - distances).clip(0) ** 3) / 6


def _compute_spline_prefilter(side: int) -> NDArray:
    """Return the gains that turn the DCT of samples into that of their spline coefficients."""
    return 3 / (2 + np.cos(np.pi * np.arange(side) / side))


def _compute_shift_response(side: int, shifts: NDArray, interpolation: Interpolation) -> NDArray:
    """Return the (len(shifts), side) complex gain of each DCT frequency, for a delay by each of the `shifts`."""
    frequencies, whole = np.pi * np.arange(side) / side, np.floor(shifts)
    taps, gains = np.arange(-1, 3), 1.0
    distances = abs((shifts - whole)[:, None] - taps)
    if interpolation == "sinc":
        whole = shifts
    elif interpolation == "linear":
        gains = (1 - distances).clip(0) @ np.exp(-1j * np.outer(taps, frequencies))
    else:
        gains = _compute_spline_weights(distances) @ np.exp(-1j * np.outer(taps, frequencies))
        gains *= _compute_spline_prefilter(side)
    phases = to_float32(np.outer(whole, frequencies))
    return gains * (np.cos(phases) - 1j * np.sin(phases))


def sample_cosines(side: int, canvas_side: int, shifts: NDArray, interpolation: Interpolation) -> NDArray:
    """Return the (len(shifts), side, canvas_side) DCT basis of the canvas, at the pixels of each shifted view."""
    frequencies = np.pi * np.arange(canvas_side) / canvas_side
    phases = to_float32(np.outer(np.arange(side) + (canvas_side - side) // 2 + 0.5, frequencies))
    scale = np.where(frequencies > 0, 2 / canvas_side, 1 / canvas_side) ** 0.5
    response = (scale * _compute_shift_response(canvas_side, shifts, interpolation))[:, None]
    return np.cos(phases) * to_float32(response.real) - np.sin(phases) * to_float32(response.imag)


class IdentityWarp:
    """The one view of a still scene whose canvas is the field of view. It has `TranslationWarp`'s methods."""

    def render_views(self, coefficients: NDArray) -> NDArray:
        return apply_dct(coefficients, inverse=True)[:, None]

    def apply_adjoint(self, views: NDArray) -> NDArray:
        return apply_dct(views[:, 0])


class TranslationWarp:
    """Interpolation at the (count, 2) `shifts`, as one matrix product per axis."""

    def __init__(self, shape: Shape, canvas_shape: Shape, shifts: NDArray, interpolation: Interpolation) -> None:
        self._vertical, self._horizontal = map(sample_cosines, shape, canvas_shape, shifts.T, [interpolation] * 2)

    def render_views(self, coefficients: NDArray) -> NDArray:
        """Map (batch, *canvas_shape) DCT coefficients to (batch, count, H, W) views."""
        count, height, canvas_height = self._vertical.shape
        rows = self._vertical.reshape(-1, canvas_height) @ coefficients
        return rows.reshape(len(coefficients), count, height, -1) @ self._horizontal.mT

    def apply_adjoint(self, views: NDArray) -> NDArray:
        """Apply the adjoint of `render_views`."""
        rows = (views @ self._horizontal).reshape(len(views), -1, self._horizontal.shape[2])
        return self._vertical.reshape(-1, self._vertical.shape[2]).T @ rows


def _compute_spline_taps(positions: NDArray, side: int) -> tuple[NDArray, NDArray]:
    """Return the (..., 4) indices and weights of the cubic B-splines that cover `positions`, mirrored at the edges."""
    indices = np.floor(positions)[..., None].astype(np.int32) + np.arange(-1, 3, dtype=np.int32)
    weights = _compute_spline_weights(to_float32(abs(positions[..., None] - indices)))
    indices %= 2 * side
    mirrored = 2 * side - 1 - indices
    return np.minimum(indices, mirrored), weights


class RigidWarp:
    """Cubic spline interpolation at the (count, 3) `poses`, as a sparse matrix. It has `TranslationWarp`'s methods."""

    def __init__(self, shape: Shape, canvas_shape: Shape, poses: NDArray) -> None:
        from scipy.sparse import csr_array

        self._shape, self._canvas_shape = shape, canvas_shape
        centre, margins = (np.array(shape) - 1) / 2, np.subtract(canvas_shape, shape) // 2
        y, x = np.indices(shape).reshape(2, 1, -1) - (centre + poses[:, :2]).T[..., None]
        angles = poses[:, 2:] / get_pixels_per_radian(shape)
        positions = np.cos(angles) * y + np.sin(angles) * x, np.cos(angles) * x - np.sin(angles) * y
        (rows, row_weights), (columns, column_weights) = (
            _compute_spline_taps(positions[axis] + centre[axis] + margins[axis], canvas_shape[axis]) for axis in (0, 1)
        )
        indices = (rows[..., None] * canvas_shape[1] + columns[..., None, :]).ravel()
        weights = (row_weights[..., None] * column_weights[..., None, :]).ravel()
        row_starts = np.arange(0, len(indices) + 1, 16, dtype=np.int32)
        self._matrix = csr_array((weights, indices, row_starts), (len(row_starts) - 1, np.prod(canvas_shape)))
        self._prefilter = to_float32(np.outer(*map(_compute_spline_prefilter, canvas_shape)))

    def render_views(self, coefficients: NDArray) -> NDArray:
        splines = apply_dct(coefficients * self._prefilter, inverse=True).reshape(len(coefficients), -1)
        return (self._matrix @ splines.T).T.reshape(len(coefficients), -1, *self._shape)

    def apply_adjoint(self, views: NDArray) -> NDArray:
        splines = (self._matrix.T @ views.reshape(len(views), -1).T).T
        return apply_dct(splines.reshape(-1, *self._canvas_shape)) * self._prefilter


def create_warp(
    shape: Shape, canvas_shape: Shape, poses: NDArray, interpolation: Interpolation = "spline"
) -> IdentityWarp | TranslationWarp | RigidWarp:
    """Return the fastest operator for the (count, 3) `poses`. With rotation, the `interpolation` is a spline."""
    if canvas_shape == shape and not poses.any():
        return IdentityWarp()
    if poses[:, 2].any():
        return RigidWarp(shape, canvas_shape, poses)
    return TranslationWarp(shape, canvas_shape, poses[:, :2], interpolation)


@lru_cache(maxsize=8)
def _get_axis_operators(side: int) -> tuple[NDArray, NDArray]:
    """Return the matrices on DCT coefficients that differentiate, and that multiply by the centred position."""
    dct, frequencies, positions = get_dct_matrix(side), np.pi * np.arange(side) / side, np.arange(side) + 0.5
    slopes = -((2 / side) ** 0.5) * frequencies * np.sin(positions[:, None] * frequencies)
    return to_float32(dct @ slopes), to_float32(dct * (positions - side / 2) @ dct.T)


def differentiate_by_pose(coefficients: NDArray, axis: int, shape: Shape, transpose: bool = False) -> NDArray:
    """Return the derivative of a canvas's DCT `coefficients` by one `axis` of its pose, or apply the adjoint.

    `shape` is that of the field of view.
    """
    (d_y, y), (d_x, x) = map(_get_axis_operators, coefficients.shape[-2:])
    d_y, d_x = (d_y.T, d_x.T) if transpose else (d_y, d_x)
    if axis < 2:
        return -(coefficients @ d_x.T if axis else d_y @ coefficients)
    return (d_y @ coefficients @ x - y @ coefficients @ d_x.T) / get_pixels_per_radian(shape)
