"""`Patterns`, the base class of every measurement matrix."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self, cast, overload

import numpy as np

from singlepixel.arrays import Array, Constant, NDArray, Selection, flatten_batch, get_namespace, to_real_array
from singlepixel.errors import InputError
from singlepixel.patterns.basis import Basis
from singlepixel.patterns.serialization import (
    EXTERNAL_PREFIX,
    PATTERN_CLASSES,
    SEED_KEY,
    Serializable,
    create_probe_image,
)
from singlepixel.validation import Shape, check_mask_size, check_reading_count, validate_shape

MAX_MASK_VALUES = 2**30
_MAX_FALLBACK_MASK_VALUES = 2**28
_VALUES_PER_CHUNK = 2**21


class Patterns(Serializable):
    """A sequence of masks as a measurement matrix A: reading k is ``(masks()[k] * image).sum()``.

    Indexing follows that of ``masks()``: an integer gives one mask, and a slice, an array of indices or a boolean array
    gives `Patterns`. A selection of whole patterns in their original order keeps any fast transform.

    A subclass must implement `measure` and `backproject`. It is saved as explicit masks unless it implements `fields`,
    in which case it loads as an instance of its class wherever that is defined. Implementing `basis` makes
    reconstruction fast for large images.

    Parameters
    ----------
    shape : int or (int, int)
        Side of a square image, or (height, width).
    length : int
        Number of readings per image, which is ``len(patterns)``.

    Raises
    ------
    InputError
        If a side is not an integer from 1 to 2048, or `length` exceeds 2^25.

    Examples
    --------
    >>> class Rows(sp.Patterns):
    ...     def __init__(self, shape):
    ...         super().__init__(shape, shape[0])
    ...     def measure(self, images):
    ...         return images.sum(axis=2)
    ...     def backproject(self, readings):
    ...         return readings[:, :, None] * np.ones(self.shape)
    ...     def fields(self):
    ...         return {"shape": self.shape}
    >>> Rows((8, 4)).save("rows.npz")
    >>> sp.load_patterns("rows.npz")
    <8 Rows patterns of 8x4>
    """

    period = 1
    """Number of pattern sets that alternate in a video. Only a `Schedule` has more than 1."""
    orders: tuple[str, ...] = ()
    """Names of the orders that `reordered` accepts."""
    phases: tuple[float, ...] = ()
    """Phase steps of each frequency in degrees, for sinusoidal patterns."""
    generator_seed: int | None = None
    """Seed from which a family's function drew these patterns; None if they are not random, or it is unknown."""
    per_pattern_field = ""
    """Key of `fields`, if any, with one row per pattern. Sets whose other fields are equal concatenate along it."""

    def __init__(self, shape: int | Shape, length: int) -> None:
        check_reading_count(length)
        self.shape = validate_shape(shape)
        self.pixels = self.shape[0] * self.shape[1]
        self._length = length

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return f"<{len(self)} {self.family} patterns of {self.shape[0]}x{self.shape[1]}>"

    @overload
    def __getitem__(self, key: int) -> NDArray: ...

    @overload
    def __getitem__(self, key: slice | Sequence[int] | NDArray) -> "Patterns": ...

    def __getitem__(self, key: Any) -> "NDArray | Patterns":
        indices = np.arange(len(self))[key]
        if not indices.ndim:
            return self.render_masks(indices[None])[0]
        if indices.ndim > 1 or not indices.size:
            raise InputError(f"the index {key!r} must select one or more of {self}, along one axis")
        if (np.diff(indices) <= 0).any():
            return PatternSubset(self, indices)
        return self if len(indices) == len(self) else self.chosen(np.isin(np.arange(len(self)), indices))

    def __iter__(self) -> Iterator[NDArray]:
        return (mask for masks in self.chunks() for mask in masks)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        return np.array(self.masks(), dtype, copy=copy)

    @abstractmethod
    def measure(self, images: Array) -> Array:
        """Apply A without validation, as the core of `forward`: (batch, H, W) to (batch, len)."""

    @abstractmethod
    def backproject(self, readings: Array) -> Array:
        """Apply the transpose of A without validation, as the core of `adjoint`: (batch, len) to (batch, H, W)."""

    def fields(self) -> dict[str, Any]:
        """Return the constructor's arguments as numbers, strings and arrays. If empty, explicit masks are saved."""
        return {}

    def record_seed(self, seed: int) -> Self:
        """Set `generator_seed`, which the pattern file keeps and reports cite, and return these patterns."""
        self.generator_seed = int(seed)
        return self

    def stored(self) -> dict[str, Any]:
        """Return the arrays of the pattern file by name, including ``family``."""
        if not (fields := self.fields()):
            return self._to_dense(self.chunks()).stored()
        if not self.serialized_name.startswith(EXTERNAL_PREFIX):
            seed = {} if self.generator_seed is None else {SEED_KEY: str(self.generator_seed)}  # it may exceed 64 bits
            return {"family": self.serialized_name, **fields, **seed}
        # The masks let the file load where the class is missing, and the probe detects that the class has changed.
        fields = {name: value for name, value in fields.items() if not isinstance(value, Serializable)}
        fields = {name: value for name, value in fields.items() if np.asarray(value).dtype != object}
        masks = {"_masks": self.masks()} if len(self) * self.pixels <= _MAX_FALLBACK_MASK_VALUES else {}
        probe_readings = self.measure(create_probe_image(self.shape))
        return {"family": self.serialized_name, **fields, **masks, "_probe": probe_readings}

    @property
    def sets(self) -> list["Patterns"]:
        """Pattern sets that alternate in a video, as for a `Schedule`: only this one."""
        return [self]

    @property
    def cycle(self) -> "Patterns":
        """Patterns that a display loops over, as for a `Schedule`: these."""
        return self

    @property
    def tiles(self) -> NDArray | None:
        """The (K, h, w) masks of one block if A is block-diagonal with identical blocks, else None."""
        return None

    @cached_property
    def is_unstructured(self) -> bool:
        """Whether A has neither `tiles` nor a fast `basis`."""
        return self.tiles is None and self.basis() is None

    @cached_property
    def peak(self) -> float:
        """Maximum absolute value in any mask."""
        return max(float(np.abs(masks).max()) for masks in self.chunks())

    @cached_property
    def is_grey(self) -> bool:
        """Whether any absolute mask value lies strictly between 0 and `peak`."""
        return not all(np.isin(np.abs(masks), (0, self.peak)).all() for masks in self.chunks())

    def light(self, images: Array) -> Array:
        """Apply ``abs(A)``, which sums both frames of each signed reading: (batch, H, W) to (batch, len)."""
        magnitudes = (Constant(abs(flatten_batch(masks))).cast_like(images) for masks in self.chunks())
        return get_namespace(images).concat([flatten_batch(images) @ rows.T for rows in magnitudes], axis=1)

    @cached_property
    def frames_per_pattern(self) -> int:
        """Number of consecutive readings per pattern: 2 for complementary pairs, the phase step count, or 1."""
        return 1

    @cached_property
    def sums(self) -> NDArray:
        """Sum of each mask, with shape (len,)."""
        return self.measure(np.ones((1, *self.shape)))[0]

    @cached_property
    def is_signed(self) -> bool:
        """Whether any mask value is negative, so that each reading is the difference of two frames."""
        return not np.allclose(self.light(np.ones((1, *self.shape)))[0], self.sums)

    def first(self, count: int) -> "Patterns":
        """Return the complete patterns among the first `count` readings, for a run that stopped early."""
        count -= count % self.frames_per_pattern
        return self.chosen(np.arange(len(self)) < count)

    def chosen(self, kept: NDArray) -> "Patterns":
        """Return the rows of A where the (len,) boolean array `kept` is True, even if they lose their structure."""
        return self.subset(kept) or PatternSubset(self, np.flatnonzero(kept))

    def subset(self, kept: NDArray) -> "Patterns | None":
        """Return the rows of A where the (len,) boolean array `kept` is True, or None if they lose their structure."""
        return PatternSubset(self, np.flatnonzero(kept)) if self.is_unstructured else None

    def mapped(self, function: Callable[[NDArray], NDArray]) -> "Patterns":
        """Return these patterns with the elementwise `function` applied to the mask values."""
        return self._to_dense(function(masks).astype(masks.dtype) for masks in self.chunks())

    def _to_dense(self, chunks: Iterator[NDArray]) -> "Patterns":
        """Return `DensePatterns` with the masks in `chunks`. That subclass is available only through the registry."""
        check_mask_size(len(self), self.pixels, is_two_level=True)
        return cast(Patterns, PATTERN_CLASSES["custom"].from_fields(masks=chunks))

    def reordered(self, name: str) -> "Patterns":
        """Return as many patterns in the order `name`, one of `orders`. Raise `InputError` if unsupported."""
        raise InputError(f"`order=` needs Hadamard patterns, not {self}")

    def in_pairs(self, count: int) -> "Patterns":
        """Return the first `count` patterns, each followed by its complement. Raise `InputError` if unsupported."""
        raise InputError(f"`pairing='pairs'` needs Hadamard or learned patterns, not {self}")

    def from_table(self, values: NDArray) -> NDArray:
        """Return (..., len) readings from a table ``values[..., u, v]`` indexed by sequency. Hadamard patterns only."""
        raise InputError(f"`table=True` needs Hadamard patterns, not {self}")

    def basis(self) -> Basis | None:
        """Return an orthonormal basis of the row space of A with a fast transform, or None if there is none."""
        return None

    def forward(self, images: Array) -> Array:
        """Apply the forward model: compute the noiseless readings ``A x``.

        Parameters
        ----------
        images : array or tensor of shape (..., H, W)
            Real, finite images.

        Returns
        -------
        array or tensor of shape (..., len)
            One reading per mask.

        Raises
        ------
        InputError
            If `images` is not real and finite, or its last two axes differ from `shape`.
        """
        images = to_real_array(images, "the images")
        if tuple(images.shape[-2:]) != self.shape:
            raise InputError(f"the images have shape {tuple(images.shape)}, but the patterns are {self.shape}")
        return self.measure(images.reshape(-1, *self.shape)).reshape(*images.shape[:-2], len(self))

    def adjoint(self, readings: Array) -> Array:
        """Apply the transpose of A (backprojection): sum the masks, weighted by the readings.

        Parameters
        ----------
        readings : array or tensor of shape (..., len)
            One weight per mask.

        Returns
        -------
        array or tensor of shape (..., H, W)
            The weighted sum of the masks.

        Raises
        ------
        InputError
            If `readings` is not real and finite, or its last axis does not have one value per mask.
        """
        readings = self.checked_readings(readings)
        return self.backproject(readings.reshape(-1, len(self))).reshape(*readings.shape[:-1], *self.shape)

    def checked_readings(self, readings: object) -> Array:
        """Return `readings` as floats. Raise `InputError` unless they are finite and have shape (..., len)."""
        array = to_real_array(readings, "the readings")
        count = array.shape[-1] if array.ndim else 1
        if not array.ndim or count != len(self):
            hint = ' (for a frame and its complement, use patterns with the coding "pairs")' * (count == 2 * len(self))
            axis_note = f" along the last axis of {tuple(array.shape)}" if array.ndim > 1 else ""
            raise InputError(f"there are {count} readings{axis_note} but {len(self)} patterns{hint}")
        return array

    def masks(self, start: int = 0, stop: int | None = None) -> NDArray:
        """Return the masks as an explicit array.

        Parameters
        ----------
        start, stop : int, optional
            Range of reading indices, as in a slice. The default is all.

        Returns
        -------
        array of shape (stop - start, H, W)
            The rows of A as images.

        Raises
        ------
        InputError
            If the result would have more than 2^30 values.
        """
        indices = np.arange(len(self))[start:stop]
        if len(indices) * self.pixels > MAX_MASK_VALUES:
            raise InputError(f"{len(indices)} masks exceed the limit of 2^30 values; use masks(start, stop)")
        return self.render_masks(indices)

    def render_masks(self, indices: NDArray) -> NDArray:
        """Return the (len(indices), H, W) masks at `indices`. The default backprojects one-hot readings."""
        masks = np.empty((len(indices), *self.shape), np.float32)
        chunk_size = max(1, _VALUES_PER_CHUNK // max(self.pixels, len(self)))
        for start in range(0, len(indices), chunk_size):
            one_hot = indices[start : start + chunk_size, None] == np.arange(len(self))
            # Rounding keeps a transform's floating-point error from leaving [0, 1]. Adding 0 turns -0 into 0.
            masks[start : start + chunk_size] = self.backproject(one_hot.astype(float)).round(10) + 0.0
        return masks

    def chunks(self, numbers: NDArray | None = None) -> Iterator[NDArray]:
        """Iterate over the masks at the indices `numbers`, or over all masks, in (n, H, W) chunks of bounded size."""
        indices = np.arange(len(self)) if numbers is None else numbers
        chunk_size = max(1, _VALUES_PER_CHUNK // self.pixels)
        return (self.render_masks(indices[start : start + chunk_size]) for start in range(0, len(indices), chunk_size))


class PatternSubset(Patterns):
    """The rows of the `parent` measurement matrix at `indices`."""

    family = "chosen"

    def __init__(self, parent: Patterns, indices: NDArray) -> None:
        super().__init__(parent.shape, len(indices))
        self._parent, self._indices, self._selection = parent, indices, Selection(indices, len(parent))

    def measure(self, images: Array) -> Array:
        return self._selection.gather_values(self._parent.measure(images))

    def light(self, images: Array) -> Array:
        return self._selection.gather_values(self._parent.light(images))

    def backproject(self, readings: Array) -> Array:
        return self._parent.backproject(self._selection.scatter_add(readings))

    def render_masks(self, indices: NDArray) -> NDArray:
        return self._parent.render_masks(self._indices[indices])
