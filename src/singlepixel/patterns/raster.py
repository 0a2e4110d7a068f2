"""Raster scanning: one illuminated spot per reading."""

from typing import Any

import numpy as np

from singlepixel.arrays import Array, Constant, NDArray, flatten_batch
from singlepixel.errors import InputError
from singlepixel.patterns.base import Patterns
from singlepixel.patterns.basis import Basis, compute_separable_variances
from singlepixel.patterns.dct import apply_dct, get_dct_matrix
from singlepixel.validation import Shape, resolve_count, validate_shape


def raster(shape: int | Shape, rate: float | None = None, *, count: int | None = None) -> "RasterPatterns":
    """Create a raster scan: one spot per reading, in row-major order. It is the baseline for multiplexed patterns.

    At full sampling, each spot is one pixel. At lower rates, larger spots tile the image in the grid whose size is
    nearest to `count`.

    Parameters
    ----------
    shape : int or (int, int)
        Side of a square image, or (height, width).
    rate : float, optional
        Sampling rate: the number of measurements as a fraction of the pixel count (0.1 is 10%).
    count : int, optional
        Number of measurements, instead of `rate`. If both are None, sampling is full.

    Returns
    -------
    Patterns
        The measurement matrix. Its attribute ``grid`` is the (rows, columns) of spots.

    Raises
    ------
    InputError
        If an argument is out of range, or both `rate` and `count` are given.

    Examples
    --------
    >>> scan = sp.raster(32, rate=0.25)
    >>> scan, scan.grid
    (<256 raster patterns of 32x32>, (16, 16))
    """
    height, width = validate_shape(shape)
    count = resolve_count(height * width, rate, count)
    row_count = int(np.clip(round((count * height / width) ** 0.5), 1, min(count, height)))
    return RasterPatterns((height, width), (row_count, min(round(count / row_count), width)))


class RasterPatterns(Patterns):
    """Rectangular spots that tile the image, in a `grid` of (rows, columns)."""

    family = "raster"
    peak, is_grey, is_signed, is_unstructured = 1.0, False, False, False

    def __init__(self, shape: Shape, grid: Shape) -> None:
        self.grid = validate_shape(grid)
        super().__init__(shape, self.grid[0] * self.grid[1])
        if np.any(np.greater(self.grid, self.shape)):
            raise InputError(f"the grid of {self.grid} spots exceeds the image shape {self.shape}")
        self.binning_matrices = [
            Constant(1.0 * (np.arange(spot_count)[:, None] == (2 * np.arange(side) + 1) * spot_count // (2 * side)))
            for spot_count, side in zip(self.grid, self.shape, strict=True)
        ]
        """For each axis, the (spots, side) matrix of 0 and 1 that sums pixels into spots."""

    def fields(self) -> dict[str, Any]:
        return {"shape": self.shape, "grid": self.grid}

    def measure(self, images: Array) -> Array:
        if self.grid == self.shape:
            return 1 * flatten_batch(images)  # a copy, in NumPy and in torch
        vertical, horizontal = (matrix.cast_like(images) for matrix in self.binning_matrices)
        return flatten_batch(vertical @ images @ horizontal.T)

    def light(self, images: Array) -> Array:
        return self.measure(images)

    def backproject(self, readings: Array) -> Array:
        spots = readings.reshape(-1, *self.grid)
        if self.grid == self.shape:
            return 1 * spots
        vertical, horizontal = (matrix.cast_like(readings) for matrix in self.binning_matrices)
        return vertical.T @ spots @ horizontal

    def basis(self) -> Basis:
        return _RasterDctBasis(self)


class _RasterDctBasis(Basis):
    """The DCT of the unit-norm spots. It decorrelates them: neighbouring spots are strongly correlated in any scene."""

    def __init__(self, patterns: RasterPatterns) -> None:
        widths = [matrix.value.sum(axis=1) for matrix in patterns.binning_matrices]
        self._patterns, self._scales = patterns, Constant(np.outer(*widths).ravel() ** -0.5)
        transforms = [get_dct_matrix(len(axis_widths)) / axis_widths**0.5 for axis_widths in widths]
        self._axes = [rows @ matrix.value for rows, matrix in zip(transforms, patterns.binning_matrices, strict=True)]
        self.noise_variances = np.outer(*((rows**2).sum(axis=1) for rows in transforms)).ravel()

    def analyze_images(self, images: Array) -> Array:
        return self.decode_readings(self._patterns.measure(images))

    def synthesize_images(self, coefficients: Array) -> Array:
        spots = apply_dct(coefficients.reshape(-1, *self._patterns.grid), inverse=True)
        return self._patterns.backproject(flatten_batch(spots) * self._scales.cast_like(spots))

    def decode_readings(self, readings: Array) -> Array:
        return flatten_batch(apply_dct((readings * self._scales.cast_like(readings)).reshape(-1, *self._patterns.grid)))

    def compute_variances(self, spectra: NDArray) -> NDArray:
        return flatten_batch(compute_separable_variances(self._axes[0], self._axes[1], spectra))
