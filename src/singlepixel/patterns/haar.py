"""Haar wavelet patterns."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from singlepixel import validation
from singlepixel.arrays import Array, Constant, NDArray, Selection, flatten_batch, get_namespace
from singlepixel.errors import InputError
from singlepixel.patterns.base import Patterns
from singlepixel.patterns.basis import Basis, compute_separable_variances
from singlepixel.patterns.coding import compute_signed_readings, encode_adjoint, encode_readings, get_frame_count
from singlepixel.patterns.orders import compute_dither
from singlepixel.validation import Shape

# Filter banks on a 2x2 cell. The rows of the first are the sum, left minus right, top minus bottom and the diagonal.
_WAVELET_FILTERS = Constant(np.kron([[1.0, 1.0], [1.0, -1.0]], [[1.0, 1.0], [1.0, -1.0]]))
_SUPPORT_FILTERS = Constant(np.ones((4, 4)))
_BINARY_SYNTHESIS_FILTERS = Constant(np.linalg.inv((1 + _WAVELET_FILTERS.value) / 2).T)


def haar(
    shape: int | Shape,
    rate: float | None = None,
    *,
    count: int | None = None,
    levels: int | None = None,
    order: ArrayLike | None = None,
    coding: str = "binary",
) -> "HaarPatterns":
    """Create Haar wavelet patterns, ordered from coarse to fine.

    A signed wavelet is +1 on the first half of its square support, -1 on the second half and 0 elsewhere. The coding
    "binary" shows the first half, and "pairs" shows one half and then the other.

    Parameters
    ----------
    shape : int or (int, int)
        Side of a square image, or (height, width).
    rate : float, optional
        Sampling rate: the number of measurements as a fraction of the pixel count (0.1 is 10%).
    count : int, optional
        Number of measurements, instead of `rate`. If both are None, sampling is full.
    levels : int, optional
        Number of decomposition levels. The default is the number of times that both sides can be halved.
    order : array of shape (K, 2), optional
        Explicit (row, column) indices of the wavelets in the Mallat layout, in display order.
    coding : {"binary", "pairs", "signed"}
        Masks of 0 and 1; each such mask followed by its complement; or masks of +1 and -1, for differential readings.

    Returns
    -------
    Patterns
        The measurement matrix.

    Raises
    ------
    InputError
        If an argument is out of range, or the sides are not multiples of ``2**levels``.

    References
    ----------
    S. Mallat, "A theory for multiresolution signal decomposition: the wavelet representation", IEEE Transactions on
    Pattern Analysis and Machine Intelligence 11(7), 1989.

    Examples
    --------
    >>> sp.haar(32, rate=0.25, levels=3)
    <256 haar patterns of 32x32>
    """
    shape = validation.validate_shape(shape)
    pixel_count, levels = shape[0] * shape[1], _validate_levels(shape, levels)
    if order is None:
        indices = _sort_wavelets(shape, levels)[: validation.resolve_count(pixel_count, rate, count)]
    else:
        indices = validation.select_prefix(validation.validate_indices(order, shape), pixel_count, rate, count)
    return HaarPatterns(shape, indices, levels, coding)


def _validate_levels(shape: Shape, levels: int | None) -> int:
    """Return the number of decomposition levels: `levels`, or the maximum for `shape` if it is None."""
    max_levels = min((side & -side).bit_length() - 1 for side in shape)
    if levels is not None and validation.validate_integer(levels, "levels", minimum=0) > max_levels:
        raise InputError(f"{levels} levels need sides that are multiples of 2^{levels}, not {shape[0]}x{shape[1]}")
    return max_levels if levels is None else int(levels)


def _build_level_map(shape: Shape, levels: int) -> NDArray:
    """Return log2 of the wavelet's side at each index of the Mallat layout, or levels + 1 for a scaling function."""
    level_map = np.ones(shape, np.int64)
    for level in range(1, levels + 1):
        level_map[: shape[0] >> level, : shape[1] >> level] += 1
    return level_map


def _sort_wavelets(shape: Shape, levels: int) -> NDArray:
    """Return all (row, column) indices of the Mallat layout from coarse to fine, with each diagonal subband last."""
    level_map = _build_level_map(shape, levels)
    subband_shapes = np.reshape(shape, (2, 1, 1)) >> np.minimum(level_map, levels)
    (is_lower, is_right), (row, column) = np.divmod(np.indices(shape), subband_shapes)
    dither = compute_dither(row, column)  # so that a truncated level still covers the image uniformly
    order = np.lexsort([key.ravel() for key in (is_lower, dither, is_lower & is_right, -level_map)])
    return np.stack(np.divmod(order, shape[1]), axis=1)


def _decompose_images(images: Array, levels: int, filters: Constant) -> Array:
    """Apply the (4, 4) `filters` to each 2x2 cell, and recursively to the first subband, giving the Mallat layout."""
    if not levels:
        return images
    xp = get_namespace(images)
    height, width = images.shape[1] // 2, images.shape[2] // 2
    cells = xp.permute_dims(images.reshape(-1, height, 2, width, 2), (0, 2, 4, 1, 3)).reshape(-1, 4, height * width)
    subbands = (filters.cast_like(images) @ cells).reshape(-1, 4, height, width)
    top = xp.concat([_decompose_images(subbands[:, 0], levels - 1, filters), subbands[:, 1]], axis=2)
    return xp.concat([top, xp.concat([subbands[:, 2], subbands[:, 3]], axis=2)], axis=1)


def _compose_images(coefficients: Array, levels: int, filters: Constant) -> Array:
    """Apply the adjoint of `_decompose_images` to (batch, H, W) `coefficients` in the Mallat layout."""
    if not levels:
        return coefficients
    xp = get_namespace(coefficients)
    height, width = coefficients.shape[1] // 2, coefficients.shape[2] // 2
    top, bottom = coefficients[:, :height], coefficients[:, height:]
    coarse = _compose_images(top[..., :width], levels - 1, filters)
    subbands = xp.stack([coarse, top[..., width:], bottom[..., :width], bottom[..., width:]], axis=1)
    cells = filters.cast_like(coefficients).T @ subbands.reshape(-1, 4, height * width)
    return xp.permute_dims(cells.reshape(-1, 2, 2, height, width), (0, 3, 1, 4, 2)).reshape(-1, 2 * height, 2 * width)


class HaarPatterns(Patterns):
    """Pattern k is the wavelet at ``indices[k]`` in the Mallat layout, with a square support of side ``sides[k]``.

    An orthonormal Haar coefficient is the signed reading divided by that side.
    """

    family, per_pattern_field = "haar", "indices"
    peak, is_grey = 1.0, False

    def __init__(self, shape: Shape, indices: NDArray, levels: int, coding: str) -> None:
        shape = validation.validate_shape(shape)
        self.indices, self.frames_per_pattern = validation.validate_indices(indices, shape), get_frame_count(coding)
        super().__init__(shape, len(self.indices) * self.frames_per_pattern)
        self.levels, self.coding = _validate_levels(shape, levels), coding
        self.flat_indices = np.ravel_multi_index(tuple(self.indices.T), shape)
        pattern_levels = _build_level_map(shape, self.levels).flat[self.flat_indices]
        self.sides = 2.0 ** np.minimum(pattern_levels, self.levels)
        self._selection = Selection(self.flat_indices, self.pixels)

    def fields(self) -> dict[str, Any]:
        return {"shape": self.shape, "indices": self.indices, "levels": self.levels, "coding": self.coding}

    def apply_filters(self, images: Array, filters: Constant) -> Array:
        """Decompose (batch, H, W) `images` with the filter bank `filters`, and return the values at `indices`."""
        return self._selection.gather_values(flatten_batch(_decompose_images(images, self.levels, filters)))

    def apply_filters_adjoint(self, weights: Array, filters: Constant) -> Array:
        """Apply the adjoint of `apply_filters`: (batch, K) to (batch, H, W)."""
        return _compose_images(self._selection.scatter_add(weights).reshape(-1, *self.shape), self.levels, filters)

    def first(self, count: int) -> Patterns:
        return HaarPatterns(self.shape, self.indices[: count // self.frames_per_pattern], self.levels, self.coding)

    def measure(self, images: Array) -> Array:
        signed, support = self.apply_filters(images, _WAVELET_FILTERS), self.apply_filters(images, _SUPPORT_FILTERS)
        return encode_readings(signed, support, self.coding)

    def backproject(self, readings: Array) -> Array:
        signed, support = encode_adjoint(readings, self.coding)
        images = self.apply_filters_adjoint(signed, _WAVELET_FILTERS)
        return images + self.apply_filters_adjoint(support, _SUPPORT_FILTERS)

    def light(self, images: Array) -> Array:
        return self.apply_filters(images, _SUPPORT_FILTERS) if self.coding == "signed" else self.measure(images)

    def basis(self) -> Basis | None:
        level_map = _build_level_map(self.shape, self.levels).ravel()
        counts = np.bincount(self.flat_indices, minlength=self.pixels)
        # Half a wavelet determines its coefficient only if the coarser levels determine the sum over its support.
        has_coarser_levels = counts[level_map > level_map[self.flat_indices].min()].all()
        return _HaarBasis(self) if counts.max() == 1 and (has_coarser_levels or self.coding == "signed") else None


class _HaarBasis(Basis):
    """The measured wavelets, normalized."""

    def __init__(self, patterns: HaarPatterns) -> None:
        self._patterns, self._norms = patterns, Constant(patterns.sides)
        # A binary coefficient is twice its reading (variance 4) minus a support sum whose variance converges to 1.
        self.noise_variances = {"signed": 1, "pairs": 2, "binary": 5}[patterns.coding] / patterns.sides**2
        if patterns.coding == "binary":
            levels = _build_level_map(patterns.shape, patterns.levels).flat[patterns.flat_indices]
            self.noise_variances[levels > patterns.levels] /= 5  # scaling functions are measured directly

    def analyze_images(self, images: Array) -> Array:
        return self._patterns.apply_filters(images, _WAVELET_FILTERS) / self._norms.cast_like(images)

    def synthesize_images(self, coefficients: Array) -> Array:
        weights = coefficients / self._norms.cast_like(coefficients)
        return self._patterns.apply_filters_adjoint(weights, _WAVELET_FILTERS)

    def decode_readings(self, readings: Array) -> Array:
        if self._patterns.coding == "binary":
            return self.analyze_images(self._patterns.apply_filters_adjoint(readings, _BINARY_SYNTHESIS_FILTERS))
        return compute_signed_readings(readings, self._patterns.coding) / self._norms.cast_like(readings)

    def compute_variances(self, spectra: NDArray) -> NDArray:
        scaling_rows = [np.eye(side) for side in self._patterns.shape]
        variances = np.ones_like(spectra) * spectra.mean(axis=(1, 2), keepdims=True)
        for level in range(1, self._patterns.levels + 1):
            row_pairs = [(rows[0::2], rows[1::2]) for rows in scaling_rows]
            left, right = (np.concat([even + odd, even - odd]) / 2**0.5 for even, odd in row_pairs)
            if 2**level >= self._patterns.sides.min():
                variances[:, : len(left), : len(right)] = compute_separable_variances(left, right, spectra)
            scaling_rows = [left[: len(left) // 2], right[: len(right) // 2]]
        return flatten_batch(variances)[:, self._patterns.flat_indices]
