"""One channel of a raw recording, read in chunks so that it need not fit in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from singlepixel.arrays import Array, NDArray, to_real_array
from singlepixel.errors import InputError

CHUNK_SIZE = 2**21
"""The maximum number of samples that are held in memory at once."""


@dataclass
class ChunkedSignal:
    """A 1-D signal of `length` samples, of which `read` returns a slice on demand."""

    length: int
    read: Callable[[slice], NDArray]
    _decimated_cache: dict[int, "ChunkedSignal"] = field(default_factory=dict, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the samples, because `read` may refer to an open file."""
        return as_signal, (np.concat(list(self.iter_chunks())), "the trace")

    def iter_chunks(self, factor: int = 1, start: int = 0, stop: int | None = None) -> Iterator[NDArray]:
        """Yield the samples from `start` to `stop` in consecutive chunks, as means of blocks of `factor` samples."""
        stop, size = min(stop or self.length, self.length), max(1, CHUNK_SIZE // factor) * factor
        for first in range(start, stop, size):
            chunk = self.read(slice(first, min(first + size, stop)))
            blocks = chunk[: len(chunk) // factor * factor].reshape(-1, factor)
            yield chunk if factor == 1 else np.einsum("ij->i", blocks, dtype=float) / factor

    def to_block_means(self, factor: int) -> "ChunkedSignal":
        """Return the signal decimated to float64 means of `factor` samples.

        A result that fits in one chunk is cached, and coarser decimations are computed from it.
        """
        if factor in self._decimated_cache:
            return self._decimated_cache[factor]
        divisor = max((cached for cached in self._decimated_cache if factor % cached == 0), default=1)
        source, step, length = self._decimated_cache.get(divisor, self), factor // divisor, self.length // factor

        def read_means(indices: slice) -> NDArray:
            start, stop, _ = indices.indices(length)
            return np.concat(list(source.iter_chunks(step, start * step, stop * step)), dtype=float)

        if length > CHUNK_SIZE:
            return ChunkedSignal(length, read_means)
        return self._decimated_cache.setdefault(factor, ChunkedSignal(length, read_means(slice(None)).__getitem__))

    def read_padded(self, start: int, stop: int) -> NDArray:
        """Return the samples from `start` to `stop`, with edge padding outside the signal."""
        first, last = (min(max(index, 0), self.length - 1) for index in (start, stop - 1))
        samples = self.read(slice(first, last + 1))
        return samples if len(samples) == stop - start else samples.take(np.arange(start, stop) - first, mode="clip")

    def iter_windows(self, starts: NDArray, width: int) -> Iterator[NDArray]:
        """Yield the `width` samples from each of the ascending `starts`, in batches of shape (windows, width)."""
        for batch in np.split(starts, np.flatnonzero(np.diff(starts // CHUNK_SIZE)) + 1):
            first = int(batch.min())
            yield sliding_window_view(self.read_padded(first, int(batch.max()) + width), width)[batch - first]


def as_signal(samples: Array | ChunkedSignal, name: str) -> ChunkedSignal:
    """Wrap a 1-D array or memory map without reading it. `name` identifies it in error messages."""
    if isinstance(samples, ChunkedSignal):
        return samples
    array = samples if hasattr(samples, "shape") else np.asarray(samples)
    if len(array.shape) != 1 or not len(array):
        raise InputError(f"{name} must be one-dimensional and not empty, got shape {array.shape}")
    return ChunkedSignal(len(array), lambda indices: np.asarray(to_real_array(array[indices], f"{name}'s samples")))


def choose_decimation_factor(period: float, min_blocks: float) -> int:
    """Return the largest power of two that leaves `min_blocks` blocks in `period` samples, or 1.

    Powers of two let `ChunkedSignal.to_block_means` reuse its cache.
    """
    return 2 ** max(0, int(np.log2(period / min_blocks)))
