"""Array operations that run on both NumPy arrays and torch tensors."""

import warnings
from typing import Any

import array_api_compat
import numpy as np
import numpy.typing as npt

from singlepixel.errors import InputError

type Array = Any
"""A NumPy array or a torch tensor."""

type NDArray = npt.NDArray[Any]
"""A NumPy array of any dtype."""

_NAMESPACES: dict[type, Any] = {np.ndarray: np}  # NumPy 2 implements the array API without a wrapper


def get_namespace(array: Array) -> Any:
    """Return the array API namespace of `array`."""
    # Cached by type, because a lookup costs as much as a small array operation.
    if type(array) not in _NAMESPACES:
        _NAMESPACES[type(array)] = array_api_compat.array_namespace(array)
    return _NAMESPACES[type(array)]


def is_tensor(array: object) -> bool:
    """Return whether `array` is a torch tensor, without importing torch."""
    return array_api_compat.is_torch_array(array)


def to_numpy(array: Array) -> NDArray:
    """Convert an array-like, or a tensor on any device, to a NumPy array."""
    return np.asarray(array.detach().cpu() if is_tensor(array) else array)


def warn_if_detached(array: object, name: str) -> None:
    """Warn if `array` is a tensor that requires gradients, which the caller discards. `name` is its plural noun."""
    if getattr(array, "requires_grad", False):
        message = f"{name} require gradients, which this call discards; pass .detach(), or see to_torch and custom"
        warnings.warn(message, stacklevel=3)


def to_real_array(values: object, name: str) -> Array:
    """Convert `values` to float64, or keep float32, on the same device.

    Raise `InputError` if they are ragged, not real, empty or not finite. `name` is their plural noun in the message.
    """
    try:
        array: Array = values if is_tensor(values) else np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} must be a rectangular array of numbers") from error
    xp = get_namespace(array)
    # `isdtype` is measurably slow for a small frame, so float64 skips it.
    if array.dtype != xp.float64 and not xp.isdtype(array.dtype, ("bool", "integral", "real floating")):
        raise InputError(f"{name} must be real numbers, not {array.dtype}")
    if 0 in array.shape:
        raise InputError(f"{name} are empty")
    if array.dtype != xp.float32:
        array = xp.astype(array, xp.float64, copy=False)
    if not (is_finite := xp.isfinite(array)).all():
        invalid_indices = np.argwhere(~to_numpy(is_finite))
        index = ", ".join(map(str, invalid_indices[0]))
        raise InputError(f"{name} contain {len(invalid_indices)} NaN or infinite value(s), the first at index {index}")
    return array


class Constant:
    """A NumPy array with a cached copy for each device and dtype on which it is used."""

    def __init__(self, value: NDArray) -> None:
        self.value = value
        self._copies: dict[tuple[Any, Any], Array] = {}

    def __reduce__(self) -> tuple[type, tuple[NDArray]]:
        return type(self), (self.value,)  # the copies may be tensors on a GPU

    def cast_like(self, array: Array) -> Array:
        """Return the value with the device and dtype of `array`. An int64 value holds indices and stays int64."""
        key = (array.dtype, array.device)
        if key not in self._copies:
            xp = get_namespace(array)
            dtype = xp.int64 if self.value.dtype == np.int64 else array.dtype
            value = np.require(self.value, requirements=["C", "W"])
            self._copies[key] = xp.asarray(value, dtype=dtype, device=array.device)
        return self._copies[key]


class Selection:
    """The linear operator ``array[..., indices]`` on a last axis of length `size`, and its adjoint."""

    def __init__(self, indices: NDArray, size: int) -> None:
        indices = np.asarray(indices, dtype=np.int64).ravel()
        self.size, self._indices = size, Constant(indices)
        # `output[indices] += values` drops duplicate indices, so pass n adds the nth occurrence of each index.
        order = np.argsort(indices, kind="stable")
        sorted_indices = indices[order]
        occurrence = np.arange(len(order)) - np.searchsorted(sorted_indices, sorted_indices)
        passes = [order[occurrence == n] for n in range(occurrence.max() + 1)] if occurrence.any() else []
        self._passes = [(Constant(positions), Constant(indices[positions])) for positions in passes]

    def gather_values(self, array: Array) -> Array:
        """Select the entries at the indices: (..., size) to (..., len(indices))."""
        return take_indices(array, self._indices)

    def scatter_add(self, values: Array) -> Array:
        """Apply the adjoint of `gather_values`: add each value at its index in a (..., size) array of zeros."""
        output = get_namespace(values).zeros((*values.shape[:-1], self.size), dtype=values.dtype, device=values.device)
        if not self._passes:
            output[..., self._indices.cast_like(values)] = values
        for positions, indices in self._passes:
            output[..., indices.cast_like(values)] += take_indices(values, positions)
        return output


def take_indices(array: Array, indices: Constant, axis: int = -1) -> Array:
    """Return the entries of `array` at the non-negative `indices` along `axis`."""
    # index_select has a much cheaper gradient than indexing, and does not check for negative indices.
    if is_tensor(array):
        return array.index_select(axis, indices.cast_like(array))
    return array.take(indices.cast_like(array), axis)


def to_float32(array: Array) -> Array:
    return get_namespace(array).astype(array, get_namespace(array).float32, copy=False)


def to_float64(array: Array) -> Array:
    return get_namespace(array).astype(array, get_namespace(array).float64, copy=False)


def compute_max_abs(batch: Array) -> Array:
    """Return the maximum magnitude of each batch item, or 1 for an all-zero item, with shape (batch, 1, ...)."""
    xp = get_namespace(batch)
    max_abs = xp.max(xp.abs(batch), axis=tuple(range(1, batch.ndim)), keepdims=True)
    return max_abs + (max_abs == 0)


def flatten_batch(images: Array) -> Array:
    """Reshape (batch, ...) to (batch, n)."""
    return images.reshape(images.shape[0], -1)


def compute_dot(first: Array, second: Array) -> Array:
    """Return the inner product of each pair of batch items, with shape (batch, 1, ...)."""
    return (first * second).sum(axis=tuple(range(1, first.ndim)), keepdims=True)


def compute_rms(batch: Array, floor: float = 0.0) -> Array:
    """Return ``sqrt(mean(item**2) + floor**2)`` for each batch item, with shape (batch, 1, ...)."""
    mean_square = compute_dot(batch, batch) / flatten_batch(batch).shape[1] + floor**2
    if getattr(mean_square, "requires_grad", False):  # the root's derivative at 0 would make the gradient NaN
        mean_square = mean_square.clip(get_namespace(batch).finfo(mean_square.dtype).tiny, None)
    return mean_square**0.5


def pad_zeros(images: Array, shape: tuple[int, int]) -> Array:
    """Pad (batch, H, W) images to `shape` with zeros at the bottom and right."""
    if tuple(images.shape[1:]) == shape:
        return images
    padded = get_namespace(images).zeros((images.shape[0], *shape), dtype=images.dtype, device=images.device)
    padded[:, : images.shape[1], : images.shape[2]] = images
    return padded


def pad_edges(images: Array, multiple: int) -> Array:
    """Pad the last two axes to a multiple of `multiple` by replicating the last row and column."""
    xp = get_namespace(images)
    if row_count := -images.shape[-2] % multiple:
        images = xp.concat([images] + [images[..., -1:, :]] * row_count, axis=-2)
    if column_count := -images.shape[-1] % multiple:
        images = xp.concat([images] + [images[..., -1:]] * column_count, axis=-1)
    return images
