"""Separable patterns: outer products of a vertical and a horizontal function with values +1 and -1."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np

from singlepixel.arrays import Array, NDArray, flatten_batch
from singlepixel.patterns import separable_basis
from singlepixel.patterns.base import Patterns
from singlepixel.patterns.basis import Basis
from singlepixel.patterns.coding import encode_adjoint, encode_readings, get_frame_count, select_complete_patterns
from singlepixel.validation import Shape, validate_indices, validate_shape


class SeparablePatterns(Patterns):
    """Pattern k has the vertical and horizontal sequencies (counts of sign changes) ``indices[k]``."""

    permutation: NDArray | None = None
    per_pattern_field = "indices"
    peak, is_grey, is_unstructured, is_orthogonal = 1.0, False, False, False

    def __init__(self, shape: Shape, indices: NDArray, coding: str) -> None:
        self.indices = validate_indices(indices, validate_shape(shape))
        self.coding, self.frames_per_pattern = coding, get_frame_count(coding)
        super().__init__(shape, len(self.indices) * self.frames_per_pattern)

    @staticmethod
    @abstractmethod
    def build_axis_functions(side: int) -> NDArray:
        """Return a (side, side) matrix of +1 and -1 whose row u has sequency u."""

    def build_transform(self, indices: NDArray) -> separable_basis.PatternTransform:
        """Return the linear operator of the signed patterns with the (K, 2) sequencies `indices`."""
        return separable_basis.SeparableTransform(self._axes, indices, self.permutation)

    @cached_property
    def _axes(self) -> list[NDArray]:
        """The vertical and the horizontal functions, up to the highest sequency in use."""
        counts = self.indices.max(axis=0) + 1
        return [self.build_axis_functions(side)[:count] for side, count in zip(self.shape, counts, strict=True)]

    @cached_property
    def _transform(self) -> separable_basis.PatternTransform:
        return self.build_transform(self.indices)

    def fields(self) -> dict[str, Any]:
        scrambling = {} if self.permutation is None else {"permutation": self.permutation}
        return {"shape": self.shape, "indices": self.indices, "coding": self.coding, **scrambling}

    def select_with_coding(self, selection: slice | NDArray, coding: str) -> Self:
        """Return the patterns at ``indices[selection]``, in `coding`."""
        indices = self.indices[selection]
        return self.from_fields(**self.fields() | {"indices": indices, "coding": coding})

    def subset(self, kept: NDArray) -> Patterns | None:
        is_kept = select_complete_patterns(kept, self.frames_per_pattern)
        return None if is_kept is None else self.select_with_coding(is_kept, self.coding)

    def in_pairs(self, count: int) -> Patterns:
        return self.select_with_coding(slice(count), "pairs")

    def measure(self, images: Array) -> Array:
        total = flatten_batch(images).sum(axis=1, keepdims=True)
        return encode_readings(self._transform.analyze_images(images), total, self.coding)

    def backproject(self, readings: Array) -> Array:
        signed, support = encode_adjoint(readings, self.coding)
        return self._transform.synthesize_images(signed) + support.sum(axis=1)[:, None, None]

    def render_masks(self, indices: NDArray) -> NDArray:
        pattern_indices, frame_indices = np.divmod(indices, self.frames_per_pattern)
        u, v = self.indices[pattern_indices].T
        vertical, horizontal = self._axes[0][u] > 0, self._axes[1][v] > 0
        is_on = (vertical ^ (frame_indices == 1)[:, None])[:, :, None] == horizontal[:, None, :]
        if self.permutation is not None:
            is_on = is_on.reshape(-1, self.pixels)[:, self.permutation].reshape(is_on.shape)
        masks = is_on.astype(np.float32)
        return 2 * masks - 1 if self.coding == "signed" else masks

    def light(self, images: Array) -> Array:
        readings = self.measure(images)
        return 0 * readings + images.sum(axis=(1, 2))[:, None] if self.coding == "signed" else readings

    def basis(self) -> Basis:
        decoder = separable_basis.SignedReadingDecoder(self.shape, self.indices, self.coding)
        axes, transform = self._axes, self.build_transform(decoder.indices)
        return separable_basis.build_separable_basis(decoder, axes, transform, self.permutation, self.is_orthogonal)
