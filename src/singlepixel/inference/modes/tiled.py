"""Modes from an eigendecomposition, of either a dense measurement matrix or the masks of one block."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from singlepixel.arrays import Array, Constant, compute_dot, flatten_batch, get_namespace, to_float32
from singlepixel.inference.modes.base import Modes
from singlepixel.inference.modes.eigensystem import Eigensystem
from singlepixel.inference.modes.projected_cg import solve_projected_cg
from singlepixel.inference.prior import apply_prior_covariance
from singlepixel.patterns import Patterns


def _multiply_matrix(vectors: Array, matrix: Constant, transpose: bool = False) -> Array:
    """Return ``vectors @ matrix``, computed in float32 if `matrix` is float32, to avoid a float64 copy of it."""
    operand = to_float32(vectors) if matrix.value.dtype == np.float32 else vectors
    values = matrix.cast_like(operand)
    return get_namespace(vectors).astype(operand @ (values.T if transpose else values), vectors.dtype, copy=False)


def _create_zeros(batch: Array, shape: tuple[int, ...]) -> Array:
    """Return zeros of shape ``(len(batch), *shape)``, with the dtype and device of `batch`."""
    return get_namespace(batch).zeros((len(batch), *shape), dtype=batch.dtype, device=batch.device)


def _concatenate_regions(parts: list[Array], batch_size: int) -> Array:
    """Combine each region's (batch * tiles, modes per tile) coefficients into one (batch, rank) array."""
    parts = [part.reshape(batch_size, -1) for part in parts]
    return parts[0] if len(parts) == 1 else get_namespace(parts[0]).concat(parts, axis=1)


@dataclass
class _TileRegion:
    """A rectangle of tiles of one size: the complete blocks, or those that an edge or the corner truncates."""

    system: Eigensystem
    block_slices: tuple[slice, slice]
    pixel_slices: tuple[slice, slice]
    grid_shape: tuple[int, int]
    mode_slice: slice

    def extract_tiles(self, images: Array) -> Array:
        """Return this region's (batch * tiles, h, w) tiles of (batch, H, W) `images`."""
        (row_count, column_count), (height, width) = self.grid_shape, self.system.leverage.shape
        tiles = images[:, *self.pixel_slices].reshape(-1, row_count, height, column_count, width)
        return tiles.swapaxes(2, 3).reshape(-1, height, width)

    def write_tiles(self, tiles: Array, images: Array) -> None:
        """Write `tiles` into this region of `images`: the inverse of `extract_tiles`."""
        (row_count, column_count), (height, width) = self.grid_shape, self.system.leverage.shape
        rows = tiles.reshape(-1, row_count, column_count, height, width).swapaxes(2, 3)
        images[:, *self.pixel_slices] = rows.reshape(-1, row_count * height, column_count * width)

    def select_coefficients(self, coefficients: Array) -> Array:
        """Return this region's (batch * tiles, modes per tile) part of (batch, rank) `coefficients`."""
        return coefficients[:, self.mode_slice].reshape(-1, len(self.system.eigenvalues))


def _split_axis(length: int, tile_side: int) -> list[tuple[Any, ...]]:
    """Return (block slice, pixel slice, tile count, tile side) for the complete tiles and any truncated tile."""
    count, remainder = divmod(length, tile_side)
    complete = (slice(0, count), slice(0, count * tile_side), count, tile_side)
    truncated = (slice(count, count + 1), slice(count * tile_side, length), 1, remainder)
    return [span for span in (complete, truncated) if span[2] * span[3]]


class TiledModes(Modes):
    """The exact modes of each tile, ignoring the prior's correlations between tiles.

    Dense patterns are the case of a single tile. With `use_identity_prior`, `synthesize_images` is the pseudoinverse.
    """

    uses_prior_weighting = True

    def __init__(self, patterns: Patterns, use_identity_prior: bool = False) -> None:
        masks = patterns.masks() if patterns.tiles is None else patterns.tiles
        rows, columns = map(_split_axis, patterns.shape, masks.shape[1:])
        self._readings_shape = (rows[-1][0].stop, columns[-1][0].stop, len(masks))
        self.is_exact = len(masks) == len(patterns)
        # If the tile side is a power of two, the borders lie on the network's own grid and it removes the seams itself.
        self._has_seams = not self.is_exact and masks.shape[1].bit_count() != 1
        self._regions: list[_TileRegion] = []
        variances, bands, norms, leverage, rank = [], [], [], np.zeros(patterns.shape), 0
        for row_span, column_span in product(rows, columns):
            block_slices, pixel_slices, grid_shape, (height, width) = zip(row_span, column_span, strict=True)
            if not masks[:, :height, :width].any():
                continue
            system = Eigensystem(masks[:, :height, :width], self.is_exact, use_identity_prior)
            tile_count = math.prod(grid_shape)
            variances.append(np.tile(system.eigenvalues, tile_count))
            norms.append(np.tile(system.squared_norms, tile_count))
            bands.append(np.tile(system.band_fractions * height * width / patterns.pixels, (tile_count, 1)))
            leverage[pixel_slices] = np.tile(system.leverage, grid_shape)
            start, rank = rank, rank + len(variances[-1])
            self._regions.append(_TileRegion(system, block_slices, pixel_slices, grid_shape, slice(start, rank)))
        signal = np.concat(variances)
        super().__init__(patterns, signal, np.ones_like(signal), np.concat(bands), leverage, np.concat(norms))
        self._signal_std = Constant(np.sqrt(signal))

    def decode_readings(self, readings: Array) -> Array:
        grid = readings.reshape(-1, *self._readings_shape)
        parts = [
            _multiply_matrix(grid[:, *region.block_slices].reshape(-1, grid.shape[-1]), region.system.eigenvectors)
            for region in self._regions
        ]
        return _concatenate_regions(parts, len(readings))

    def encode_coefficients(self, coefficients: Array) -> Array:
        grid = _create_zeros(coefficients, self._readings_shape)
        for region in self._regions:
            tiles = _multiply_matrix(region.select_coefficients(coefficients), region.system.eigenvectors, True)
            grid[:, *region.block_slices] = tiles.reshape(len(grid), *region.grid_shape, -1)
        return flatten_batch(grid)

    def analyze_images(self, images: Array) -> Array:
        parts = [
            _multiply_matrix(flatten_batch(region.extract_tiles(images)), region.system.analysis, transpose=True)
            for region in self._regions
        ]
        return _concatenate_regions(parts, len(images)) * self._signal_std.cast_like(images)

    def apply_adjoint(self, coefficients: Array) -> Array:
        matrices = [region.system.analysis for region in self._regions]
        return self._assemble_images(coefficients * self._signal_std.cast_like(coefficients), matrices)

    def synthesize_images(self, coefficients: Array) -> Array:
        matrices = [region.system.synthesis for region in self._regions]
        return self._assemble_images(coefficients / self._signal_std.cast_like(coefficients), matrices)

    def filter_residual(self, residual: Array, ratio: Array) -> Array:
        if self._has_seams:
            return solve_projected_cg(self, self._apply_tile_covariance, residual, ratio)
        return super().filter_residual(residual, ratio)

    def compute_initial_image(self, coefficients: Array, ratio: Array) -> tuple[Array, Array]:
        if not self._has_seams:
            return super().compute_initial_image(coefficients, ratio)
        images = self.filter_residual(coefficients, ratio)
        return images, coefficients - self.analyze_images(images)

    def compute_offset_inflation(self, centered: Array, variances: Array) -> Array | float:
        """Return how many times more than by chance the scene repeats from tile to tile, as an offset does."""
        if self.is_exact:
            return 1.0
        region = self._regions[0]
        tile_count, mode_count = math.prod(region.grid_shape), len(region.system.eigenvalues)
        tile_mean = (centered / variances**0.5)[:, region.mode_slice].reshape(-1, tile_count, mode_count).mean(axis=1)
        return (tile_count * compute_dot(tile_mean, tile_mean) / max(1, mode_count - 2)).clip(1, None)

    def _assemble_images(self, coefficients: Array, matrices: list[Constant]) -> Array:
        """Return the images whose tiles are each region's `coefficients` times that region's entry of `matrices`."""
        images = _create_zeros(coefficients, self.patterns.shape)
        for region, matrix in zip(self._regions, matrices, strict=True):
            region.write_tiles(_multiply_matrix(region.select_coefficients(coefficients), matrix), images)
        return images

    def _apply_tile_covariance(self, images: Array) -> Array:
        """Multiply `images` by the block-diagonal covariance that these modes assume: the prior's within each tile."""
        result = _create_zeros(images, self.patterns.shape)
        for region in self._regions:
            region.write_tiles(apply_prior_covariance(region.extract_tiles(images)), result)
        return result
