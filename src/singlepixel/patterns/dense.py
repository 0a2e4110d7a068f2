"""Unstructured patterns, stored as an explicit matrix: Bernoulli masks and custom masks."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from singlepixel.arrays import Array, NDArray, flatten_batch, get_namespace, to_numpy, to_real_array, warn_if_detached
from singlepixel.errors import InputError
from singlepixel.patterns.base import Patterns
from singlepixel.patterns.coding import encode_masks, get_frame_count, infer_frame_count
from singlepixel.patterns.learnable import LearnablePatterns
from singlepixel.patterns.matrices import BitMatrix, MaskMatrix, build_mask_matrix
from singlepixel.patterns.structure_detection import detect_hadamard
from singlepixel.validation import Shape, check_mask_size, create_rng, resolve_count, validate_shape

_VALUES_PER_CHUNK = 2**22


def bernoulli(
    shape: int | Shape, rate: float | None = None, *, count: int | None = None, seed: int = 0, coding: str = "binary"
) -> "DensePatterns":
    """Create random Bernoulli patterns: each pixel is on with probability 0.5. The sampling rate may exceed 1.

    Parameters
    ----------
    shape : int or (int, int)
        Side of a square image, or (height, width).
    rate : float, optional
        Sampling rate: the number of measurements as a fraction of the pixel count (0.1 is 10%).
    count : int, optional
        Number of measurements, instead of `rate`. If both are None, sampling is full.
    seed : int
        Seed for the masks.
    coding : {"binary", "pairs", "signed"}
        Masks of 0 and 1; each such mask followed by its complement; or masks of +1 and -1, for differential readings.

    Returns
    -------
    Patterns
        The measurement matrix.

    Raises
    ------
    InputError
        If an argument is out of range, or the masks would have more than 2^34 values.

    Examples
    --------
    >>> sp.bernoulli(32, rate=0.5, seed=7)
    <512 bernoulli patterns of 32x32>
    """
    shape = validate_shape(shape)
    pixel_count = math.prod(shape)
    count = resolve_count(pixel_count, rate, count, max_rate=math.inf)
    check_mask_size(count * get_frame_count(coding), pixel_count, is_two_level=True)
    # The generator produces four int8 values at a time, so chunks of a multiple of 4 masks equal a single draw.
    rng, step = create_rng(seed), 4 * max(1, _VALUES_PER_CHUNK // (4 * pixel_count))
    chunks = (rng.integers(0, 2, (min(step, count - start), *shape), np.int8) for start in range(0, count, step))
    return BernoulliPatterns(encode_masks(masks, coding) for masks in chunks).record_seed(seed)


def custom(masks: ArrayLike | Iterator[ArrayLike]) -> Patterns:
    """Create patterns from explicit masks. Masks that equal Hadamard patterns use the fast Hadamard transform.

    Large sets with only two distinct values, such as 0 and 1, are stored as one bit per pixel. They may have 2^34
    values in total, and other sets 2^31.

    Parameters
    ----------
    masks : array of shape (K, H, W), or iterator
        Real mask values, used unchanged. For a set that is too large to load, pass a memory map, an HDF5 dataset, or
        an iterator of single masks or of small stacks. A tensor that requires gradients is kept by reference, and
        receives them through `Patterns.forward` and `Patterns.adjoint` of tensors.

    Returns
    -------
    Patterns
        The measurement matrix.

    Raises
    ------
    InputError
        If the masks are empty, all zero, not finite, of different shapes or too large.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> sp.custom(rng.random((50, 8, 12)))
    <50 custom patterns of 8x12>
    >>> sp.custom(rng.random((8, 12)) > 0.5 for _ in range(50))
    <50 custom patterns of 8x12>
    """
    if getattr(masks, "requires_grad", False):
        return LearnablePatterns(masks, custom)
    patterns = DensePatterns(masks)
    return detect_hadamard(patterns) or patterns


def validate_masks(masks: ArrayLike) -> NDArray:
    """Return a validated (K, H, W) copy of `masks`, in the smallest dtype that represents them exactly."""
    patterns = DensePatterns(masks)
    return patterns.matrix.get_rows(slice(None)).reshape(-1, *patterns.shape)


def _to_mask_array(masks: object) -> NDArray:
    try:
        warn_if_detached(masks, "the masks")
        return to_numpy(masks)
    except ValueError as error:
        raise InputError("the masks must all have the same size") from error


def _iter_mask_chunks(masks: Any) -> Iterator[Any]:
    """Iterate over slices of a (K, H, W) array, so that an array on disk is never fully loaded."""
    masks = masks if hasattr(masks, "shape") else _to_mask_array(masks)
    if len(masks.shape) != 3:
        raise InputError(f"the masks must be a (K, H, W) array, not of shape {tuple(masks.shape)}")
    pixel_count = math.prod(validate_shape(masks.shape[1:]))
    check_mask_size(len(masks), pixel_count, is_two_level=True)
    step = max(1, _VALUES_PER_CHUNK // pixel_count)
    return (masks[start : start + step] for start in range(0, len(masks), step))


def _iter_validated_rows(chunks: Iterator[NDArray], shape: Shape) -> Iterator[NDArray]:
    """Validate each mask or stack of masks in `chunks` against `shape`, and yield it as (n, pixels) rows."""
    start = 0
    for chunk in chunks:
        if chunk.shape[-2:] != shape or chunk.ndim > 3:
            raise InputError(f"the masks must all have the same size, but mask {start} is {chunk.shape}, not {shape}")
        masks = (chunk.view(np.int8) if chunk.dtype.kind == "b" else chunk).reshape(-1, *shape)
        name = f"the masks, counting from index {start}," if start else "the masks"
        yield flatten_batch(masks if masks.dtype.kind in "iu" else to_real_array(masks, name))
        start += len(masks)


def _build_matrix(masks: ArrayLike | Iterator[ArrayLike]) -> tuple[MaskMatrix, Shape]:
    """Return the matrix of `masks`, and the shape of one mask."""
    chunks = map(_to_mask_array, masks if isinstance(masks, Iterator) else _iter_mask_chunks(masks))
    if (first := next(chunks, None)) is None:
        raise InputError("the masks are empty")
    shape = validate_shape(first.shape[-2:])
    return build_mask_matrix(_iter_validated_rows(itertools.chain([first], chunks), shape)), shape


class DensePatterns(Patterns):
    """Explicit masks. `shape` is required only if `masks` is a `MaskMatrix`."""

    family = "custom"
    is_unstructured = True

    def __init__(self, masks: ArrayLike | Iterator[ArrayLike] | MaskMatrix, shape: Shape = (0, 0)) -> None:
        self.matrix, shape = (masks, shape) if isinstance(masks, MaskMatrix) else _build_matrix(masks)
        super().__init__(shape, self.matrix.shape[0])
        self.peak, self.is_signed = float(np.abs(self.matrix.value_range).max()), bool(self.matrix.value_range[0] < 0)

    def fields(self) -> dict[str, Any]:
        if isinstance(self.matrix, BitMatrix):
            return {"shape": self.shape, "bits": self.matrix.bits, "levels": self.matrix.levels}
        return {"masks": self.matrix.values.reshape(-1, *self.shape)}

    @classmethod
    def from_fields(cls, **fields: Any) -> Self:
        if "masks" in fields:
            return cls(fields["masks"])
        shape = validate_shape(fields["shape"])
        return cls(BitMatrix(fields["bits"], math.prod(shape), fields["levels"]), shape)

    @cached_property
    def frames_per_pattern(self) -> int:
        chunks = (self.matrix.get_rows(slice(start, start + 64)) for start in range(0, len(self), 64))
        return 2 if all(infer_frame_count(rows, self.matrix.value_range[1]) == 2 for rows in chunks) else 1

    @cached_property
    def is_grey(self) -> bool:
        chunks = [self.matrix.levels] if isinstance(self.matrix, BitMatrix) else self.chunks()
        return not all(np.isin(np.abs(values, dtype=float), (0, self.peak)).all() for values in chunks)

    def subset(self, kept: NDArray) -> Patterns:
        return type(self)(self.matrix.select_rows(kept), self.shape)

    def mapped(self, function: Callable[[NDArray], NDArray]) -> Patterns:
        if not isinstance(self.matrix, BitMatrix):
            return super().mapped(function)
        levels = function(self.matrix.levels.astype(float))
        return DensePatterns(BitMatrix(self.matrix.bits, self.pixels, levels), self.shape)

    def measure(self, images: Array) -> Array:
        return self.matrix.multiply_vectors(flatten_batch(images))

    def backproject(self, readings: Array) -> Array:
        return self.matrix.multiply_transposed(readings).reshape(-1, *self.shape)

    def light(self, images: Array) -> Array:
        if not self.is_signed:
            return self.measure(images)
        products = [flatten_batch(images) @ abs(rows).T for _, rows in self.matrix.iter_blocks(images)]
        return get_namespace(images).concat(products, axis=1)

    def render_masks(self, indices: NDArray) -> NDArray:
        masks = self.matrix.get_rows(indices).reshape(-1, *self.shape)
        return masks.astype(np.result_type(masks, np.float32), copy=False)


class BernoulliPatterns(DensePatterns):
    """Explicit masks that `bernoulli` drew. Only the family name differs from `DensePatterns`."""

    family = "bernoulli"
