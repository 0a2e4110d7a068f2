"""Convert readings that are stored by position or by frequency to one value for each displayed mask."""

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.patterns import Patterns, Schedule
from singlepixel.patterns.block import BlockPatterns
from singlepixel.patterns.fourier import FourierPatterns
from singlepixel.patterns.raster import RasterPatterns


def get_position_grid(patterns: Patterns | Schedule | None) -> tuple[int, ...]:
    """Return (rows, columns) of the spots of a raster scan, (rows, columns, masks) of block patterns, or else ()."""
    if isinstance(patterns, BlockPatterns):
        return (*patterns.grid, len(patterns.block_masks))
    return patterns.grid if isinstance(patterns, RasterPatterns) else ()


def get_grid_layouts(patterns: Patterns | Schedule | None) -> dict[tuple[int, ...], tuple[int, ...]]:
    """Return the shapes in which one run can be stored by position, each with the axis order that gives display order.

    Where two layouts have the same shape, the one that is already in display order applies.
    """
    match get_position_grid(patterns):
        case (rows, columns):
            return {(columns, rows): (1, 0), (rows, columns): (0, 1)}
        case (rows, columns, count):
            transposed = {(count, rows * columns): (1, 0), (count, rows, columns): (1, 2, 0)}
            return transposed | {(rows * columns, count): (0, 1), (rows, columns, count): (0, 1, 2)}
    return {}


def _synthesize_phase_steps(coefficients: NDArray, patterns: FourierPatterns) -> NDArray:
    """Return the readings of all phase steps from (..., K) DFT coefficients, with the sign convention of NumPy."""
    if not (is_zero := ~np.any(patterns.frequencies % patterns.shape, axis=1)).any():
        raise InputError("complex Fourier coefficients must include the frequency (0, 0), which is the image's sum")
    total = coefficients[..., is_zero].real.mean(axis=-1)[..., None, None]
    modulation = np.stack([coefficients.real, coefficients.imag], axis=-1) @ patterns.phasors.value
    return ((total + modulation) / 2).reshape(*coefficients.shape[:-1], -1)


def arrange_readings(values: NDArray, patterns: Patterns | Schedule | None) -> NDArray:
    """Return (..., len) readings if the last axes of `values` are a grid of positions or Fourier coefficients.

    Any other array is returned unchanged.
    """
    if patterns is None or values.shape[-1:] == (len(patterns),):
        return values
    if isinstance(patterns, FourierPatterns) and np.iscomplexobj(values):
        is_spectrum = values.shape[-1:] == (len(patterns.frequencies),)
        return _synthesize_phase_steps(values, patterns) if is_spectrum else values
    for shape, axes in get_grid_layouts(patterns).items():
        if values.shape[-len(shape) :] == shape:
            start = values.ndim - len(shape)
            return values.transpose(*range(start), *(start + axis for axis in axes)).reshape(*values.shape[:start], -1)
    return values
