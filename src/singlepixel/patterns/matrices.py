"""Explicit measurement matrices with one mask per row, stored as numbers or, if two-level, as packed bits."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property

import numpy as np

from singlepixel.arrays import Array, Constant, NDArray, get_namespace, is_tensor
from singlepixel.errors import InputError
from singlepixel.validation import check_mask_size

MAX_UNPACKED_VALUES = 2**23
"""Up to this size, a matrix caches a floating-point copy and is never bit-packed."""

_VALUES_PER_BLOCK = 2**22
_BYTE_BITS = Constant(np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1))
_LOOKUP_TILE_SHAPE = (16, 8192)
"""The number of lookup tables, and of lookups per table, that fit in a CPU cache together."""
_LOOKUP_BATCH_SIZE = 8
_PARTITION_COUNT = 8


def to_smallest_dtype(values: NDArray) -> NDArray:
    """Return a copy of `values` in the first of int8, int16, float32 and float64 that represents them exactly."""
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in (np.int8, np.int16, np.float32):
            if np.array_equal(copy := values.astype(dtype, order="C"), values):
                return copy
    return values.astype(np.float64, order="C")


class MaskMatrix:
    """A (rows, columns) matrix in a compact dtype. Products convert a large one block by block, to bound the memory."""

    def __init__(self, values: NDArray) -> None:
        self.values, self.shape = values, values.shape
        self._floats = Constant(values)

    def get_rows(self, indices: slice | NDArray) -> NDArray:
        return self.values[indices]

    def select_rows(self, is_kept: NDArray) -> "MaskMatrix":
        """Return the matrix of the rows where the boolean array `is_kept` is True."""
        chunks = (self.get_rows(np.flatnonzero(is_kept[rows]) + rows.start) for rows in self.get_row_slices())
        return build_mask_matrix(chunks)

    def get_row_slices(self) -> list[slice]:
        """Return slices that partition the rows into blocks of about `_VALUES_PER_BLOCK` values."""
        step = max(1, _VALUES_PER_BLOCK // self.shape[1])
        return [slice(start, start + step) for start in range(0, self.shape[0], step)]

    @cached_property
    def value_range(self) -> NDArray:
        """The minimum and maximum value."""
        return np.array([self.values.min(), self.values.max()], float)

    def iter_blocks(self, like: Array) -> Iterator[tuple[slice, Array]]:
        """Yield each slice of rows and its values, with the device and dtype of `like`."""
        if self.shape[0] * self.shape[1] <= MAX_UNPACKED_VALUES:
            yield slice(None), self._floats.cast_like(like)
        else:
            yield from ((rows, Constant(self.get_rows(rows)).cast_like(like)) for rows in self.get_row_slices())

    def multiply_vectors(self, vectors: Array) -> Array:
        """Apply the matrix: (batch, columns) to (batch, rows)."""
        return get_namespace(vectors).concat([vectors @ block.T for _, block in self.iter_blocks(vectors)], axis=1)

    def multiply_transposed(self, vectors: Array) -> Array:
        """Apply the transpose: (batch, rows) to (batch, columns)."""
        return sum(vectors[:, rows] @ block for rows, block in self.iter_blocks(vectors))


class BitMatrix(MaskMatrix):
    """The two-level matrix ``levels[bits]``, where `bits` is (rows, ceil(columns / 8)) bytes from ``np.packbits``.

    Products use the method of the Four Russians: each byte indexes a table of the 256 subset sums of eight vector
    entries. This is as fast as a float32 matrix, which takes 32 times the memory.
    """

    def __init__(self, bits: NDArray, column_count: int, levels: NDArray) -> None:
        if bits.dtype != np.uint8 or bits.shape[1:] != (-(-column_count // 8),) or np.shape(levels) != (2,):
            raise InputError(f"{bits.shape} bytes with the levels {levels} are not masks of {column_count} pixels")
        self.bits, self.levels = np.asfortranarray(bits), to_smallest_dtype(levels)
        self.shape, self.value_range = (len(bits), column_count), np.sort(levels).astype(float)

    def _unpack_rows(self, indices: slice | NDArray) -> NDArray:
        packed = self.bits[indices]
        return np.unpackbits(np.ascontiguousarray(packed), axis=1, count=self.shape[1])

    def get_rows(self, indices: slice | NDArray) -> NDArray:
        bits, (off, on) = self._unpack_rows(indices), self.levels
        return bits.view(np.int8) if (off, on) == (0, 1) else np.where(bits, on, off)

    def iter_blocks(self, like: Array) -> Iterator[tuple[slice, Array]]:
        return ((rows, Constant(self.get_rows(rows)).cast_like(like)) for rows in self.get_row_slices())

    @cached_property
    def _column_packed_bits(self) -> NDArray:
        """The bits packed along each column, as (ceil(rows / 8), columns) bytes."""
        packed = np.zeros((-(-self.shape[0] // 8), self.shape[1]), np.uint8)
        for start in range(0, self.shape[0], 64):
            bits = self._unpack_rows(slice(start, start + 64))
            for bit_index in range(8):
                rows = bits[bit_index::8]
                packed[start // 8 :][: len(rows)] |= rows * np.uint8(128 >> bit_index)
        return packed

    def multiply_vectors(self, vectors: Array) -> Array:
        if is_tensor(vectors):
            return super().multiply_vectors(vectors)
        return self._multiply_by_lookup(self.bits.T, vectors)

    def multiply_transposed(self, vectors: Array) -> Array:
        if is_tensor(vectors):
            return super().multiply_transposed(vectors)
        return self._multiply_by_lookup(self._column_packed_bits, vectors)

    def _multiply_by_lookup(self, bits: NDArray, vectors: NDArray) -> NDArray:
        """Return the (batch, outputs) product for (groups, outputs) bytes that each select among 8 vector entries."""
        if len(vectors) > _LOOKUP_BATCH_SIZE:
            batches = np.split(vectors, range(_LOOKUP_BATCH_SIZE, len(vectors), _LOOKUP_BATCH_SIZE))
            return np.concat([self._multiply_by_lookup(bits, batch) for batch in batches])
        width = 1 << (len(vectors) - 1).bit_length()  # NumPy copies rows of a power-of-two size fastest
        entries = np.zeros((8 * len(bits), width), vectors.dtype)
        entries[: vectors.shape[1], : len(vectors)] = vectors.T
        # A fixed partition makes the rounding independent of the thread count.
        partitions = [np.array_split(array, _PARTITION_COUNT) for array in (bits, entries.reshape(-1, 8, width))]
        with ThreadPoolExecutor(_get_thread_count()) as pool:
            sums = np.sum(list(pool.map(_sum_lookups, *partitions)), axis=0)
        off, on = map(float, self.levels)
        products, totals = sums.T[: len(vectors)], vectors.sum(axis=1, keepdims=True)
        return off * totals + (on - off) * products


@cache
def _get_thread_count() -> int:
    """Return the thread limit of the BLAS and OpenMP libraries, which the user controls."""
    from threadpoolctl import threadpool_info

    return max((int(library["num_threads"]) for library in threadpool_info()), default=1)


def _sum_lookups(bits: NDArray, entries: NDArray) -> NDArray:
    """Return the (outputs, width) sums of the (groups, 8, width) `entries` that (groups, outputs) bytes select."""
    (group_step, output_step), width = _LOOKUP_TILE_SHAPE, entries.shape[2]
    sums, offsets = np.zeros((bits.shape[1], width), entries.dtype), 256 * np.arange(group_step)[:, None]
    for group in range(0, len(bits), group_step):
        tables = (_BYTE_BITS.cast_like(entries) @ entries[group : group + group_step]).reshape(-1, width)
        for start in range(0, len(sums), output_step):
            tile = bits[group : group + group_step, start : start + output_step]
            sums[start : start + output_step] += tables.take(tile + offsets[: len(tile)], 0, mode="wrap").sum(axis=0)
    return sums


def build_mask_matrix(chunks: Iterable[NDArray]) -> MaskMatrix:
    """Stack (n, columns) `chunks` into a matrix. Two-level chunks are packed on arrival, so they need little memory."""
    parts: list[MaskMatrix] = []
    levels, row_count, column_count = np.empty(0), 0, 0
    for chunk in filter(len, chunks):
        row_count, column_count = row_count + len(chunk), chunk.shape[1]
        if len(levels) <= 2:
            off, on = chunk.min(), chunk.max()
            bits = chunk == on
            levels = np.union1d(levels, [off, on]) if (bits | (chunk == off)).all() else np.empty(3)
        check_mask_size(row_count, column_count, is_two_level=len(levels) <= 2)
        if len(levels) <= 2:
            parts.append(BitMatrix(np.packbits(bits, axis=1), column_count, np.array([off, on])))
        else:
            parts.append(MaskMatrix(to_smallest_dtype(chunk)))
    if not any(part.value_range.any() for part in parts):
        raise InputError("the masks are all zero, so they measure nothing" if parts else "there are no masks")
    if len(levels) == 2 and row_count * column_count > MAX_UNPACKED_VALUES:
        # A constant chunk has all its bits set, so clear them if its value is the lower level.
        packed = [part.bits * (part.levels[1] == levels[1]) for part in parts if isinstance(part, BitMatrix)]
        return BitMatrix(np.concat(packed), column_count, levels)
    values = np.empty((row_count, column_count), np.result_type(*{part.get_rows(slice(0)).dtype for part in parts}))
    while parts:  # frees each part after it is copied
        part = parts.pop()
        row_count -= part.shape[0]
        values[row_count : row_count + part.shape[0]] = part.get_rows(slice(None))
    return MaskMatrix(values)
