"""Block compressive sensing: one small set of masks, applied to each block of the image."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from singlepixel.arrays import Array, Constant, NDArray, Selection, flatten_batch, pad_zeros
from singlepixel.errors import InputError
from singlepixel.patterns.base import Patterns
from singlepixel.patterns.coding import encode_masks, infer_frame_count
from singlepixel.patterns.dense import validate_masks
from singlepixel.patterns.hadamard import hadamard
from singlepixel.validation import Shape, select_prefix, validate_integer, validate_rate, validate_shape

MAX_BLOCK_SIZE = 64
MAX_BLOCK_VALUES = 2**26


def _parse_hex_masks(digits: str) -> NDArray:
    """Return (K, 4, 4) binary masks from one hexadecimal digit per row."""
    return np.unpackbits(np.frombuffer(bytes.fromhex(digits), np.uint8)).reshape(-1, 4, 4).astype(np.int8)


BCS_UNET_MASKS = _parse_hex_masks("ccaa a21d c00f e998")
"""The (4, 4, 4) masks of the authors of BCS-UNet. The first 1, 2, 3 or 4 give their four sampling rates."""

# By mask count: local minima of the mean squared error under the Gaussian prior (benchmarks/search_block_masks.py).
_OPTIMIZED_MASKS = {
    2: "4ade 7350",
    4: "ec00 3730 0037 0cec",
    5: "7722 04ee c003 8df8 0133",
    7: "0ff0 c899 7339 fc67 666c 007f 18cc",
    8: "f37c cccc ff01 9999 ce73 e00f 6e89 1fc7",
}


def _build_default_masks(size: int, count: int | None) -> NDArray:
    """Return `count` masks for a block of side `size`: optimized ones if available, else low-sequency Walsh masks."""
    if size == 4 and count in _OPTIMIZED_MASKS:
        return _parse_hex_masks(_OPTIMIZED_MASKS[count])
    return hadamard(size, count=count, order="xy").masks()


def block(
    shape: int | Shape,
    rate: float | None = None,
    *,
    masks: ArrayLike | None = None,
    size: int | None = None,
    stride: int | None = None,
    coding: str = "binary",
) -> "BlockPatterns":
    """Create patterns for block compressive sensing: the same masks on each block of the image.

    Blocks are in row-major order, and the mask index varies fastest. Blocks that extend beyond the image are cropped.

    Parameters
    ----------
    shape : int or (int, int)
        Side of a square image, or (height, width).
    rate : float, optional
        Sampling rate, which gives ``ceil(rate * size**2)`` masks per block. The default is all masks.
    masks : array of shape (K, B, B), optional
        Custom masks, of which `rate` selects the first. The default is the Walsh patterns of lowest sequency, or
        optimized masks for some rates with 4x4 blocks.
    size : int, optional
        Side of a block in pixels, at most 64. The default is 4, or the side of `masks`.
    stride : int, optional
        Step between blocks in pixels. The default is `size`; a smaller stride makes blocks overlap.
    coding : {"binary", "pairs", "signed"}
        Masks of 0 and 1; each such mask followed by its complement; or masks of +1 and -1, for differential readings.

    Returns
    -------
    Patterns
        The measurement matrix.

    Raises
    ------
    InputError
        If an argument is out of range, `masks` are not square or contradict `size`, or `stride` exceeds `size`.

    References
    ----------
    L. Gan, "Block compressed sensing of natural images", International Conference on Digital Signal Processing, 2007.

    Examples
    --------
    >>> sp.block((96, 96), rate=0.25)
    <2304 block patterns of 96x96>
    """
    user_masks = None if masks is None else validate_masks(masks)
    if user_masks is not None and size not in (None, user_masks.shape[1]):
        raise InputError(f"the block size {size} contradicts the masks, which are {user_masks.shape[1]} pixels high")
    side = _validate_block_size((4 if size is None else size) if user_masks is None else user_masks.shape[1])
    # Rounding first keeps 0.28 * 25 = 7.000000000000001 from giving eight masks.
    count = None if rate is None else max(1, math.ceil(round(validate_rate(rate, 1) * side**2, 9)))
    masks = _build_default_masks(side, count) if user_masks is None else select_prefix(user_masks, 0, None, count)
    return BlockPatterns(validate_shape(shape), encode_masks(masks, coding), side if stride is None else stride)


def _validate_block_size(size: int) -> int:
    if validate_integer(size, "the block size") > MAX_BLOCK_SIZE:
        raise InputError(f"the block size {size} exceeds the limit of {MAX_BLOCK_SIZE}")
    return size


class BlockPatterns(Patterns):
    """The (K, B, B) `masks`, applied to blocks `stride` pixels apart. `grid` is the (rows, columns) of blocks."""

    family = "block"

    def __init__(self, shape: Shape, masks: ArrayLike, stride: int) -> None:
        shape = validate_shape(shape)
        self.block_masks = validate_masks(masks)
        count, size, width = self.block_masks.shape
        if size != width:
            raise InputError(f"block masks must be square, not {size}x{width}")
        self.size, self.stride = _validate_block_size(size), validate_integer(stride, "the stride")
        if stride > size:
            raise InputError(f"the stride {stride} would leave gaps between blocks of size {size}")
        row_count, column_count = (max(0, math.ceil((side - size) / stride)) + 1 for side in shape)
        if row_count * column_count * size**2 > MAX_BLOCK_VALUES:
            raise InputError(f"the stride {stride} is too small: the blocks would exceed the limit of 2^26 pixels")
        super().__init__(shape, row_count * column_count * count)
        self.grid = (row_count, column_count)
        self._padded_shape = ((row_count - 1) * stride + size, (column_count - 1) * stride + size)
        pixel_indices = np.arange(math.prod(self._padded_shape)).reshape(self._padded_shape)
        windows = np.lib.stride_tricks.sliding_window_view(pixel_indices, (size, size))[::stride, ::stride]
        self._blocks, self._matrix = Selection(windows, pixel_indices.size), Constant(flatten_batch(self.block_masks))
        magnitudes = np.abs(self.block_masks.astype(float))
        self.peak = float(magnitudes.max())
        self.is_grey = not np.isin(magnitudes, (0, self.peak)).all()
        self.frames_per_pattern = infer_frame_count(self.block_masks, self.block_masks.max())

    def fields(self) -> dict[str, Any]:
        return {"shape": self.shape, "masks": self.block_masks, "stride": self.stride}

    @property
    def tiles(self) -> NDArray | None:
        return self.block_masks if self.stride == self.size else None

    def subset(self, kept: NDArray) -> Patterns | None:
        rows = kept.reshape(-1, len(self.block_masks))
        return BlockPatterns(self.shape, self.block_masks[rows[0]], self.stride) if (rows == rows[0]).all() else None

    def transpose_masks(self) -> Patterns:
        """Return the patterns with the rows and columns of every block mask exchanged."""
        return BlockPatterns(self.shape, self.block_masks.mT, self.stride)

    def mapped(self, function: Callable[[NDArray], NDArray]) -> Patterns:
        return BlockPatterns(self.shape, function(self.block_masks.astype(float)), self.stride)

    def measure(self, images: Array) -> Array:
        blocks = self._blocks.gather_values(flatten_batch(pad_zeros(images, self._padded_shape)))
        return (blocks.reshape(-1, self.size**2) @ self._matrix.cast_like(images).T).reshape(-1, len(self))

    def light(self, images: Array) -> Array:
        return self.mapped(np.abs).measure(images)

    def backproject(self, readings: Array) -> Array:
        blocks = readings.reshape(-1, len(self.block_masks)) @ self._matrix.cast_like(readings)
        padded = self._blocks.scatter_add(blocks.reshape(len(readings), -1)).reshape(-1, *self._padded_shape)
        return padded[:, : self.shape[0], : self.shape[1]]
