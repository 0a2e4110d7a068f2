"""Concatenation of pattern sets: stacking their measurement matrices."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from singlepixel.arrays import Array, NDArray, get_namespace
from singlepixel.errors import InputError
from singlepixel.patterns.base import Patterns


def concatenate(sets: Iterable[Patterns]) -> Patterns:
    """Concatenate pattern sets, so that their readings form one run.

    Parameters
    ----------
    sets : list of Patterns
        Patterns of one shape and any families. Slices of one Hadamard or Fourier set keep its fast transform.

    Returns
    -------
    Patterns
        The stacked measurement matrix.

    Raises
    ------
    InputError
        If `sets` is empty, or its items are not `Patterns` of one shape.

    Examples
    --------
    >>> patterns = sp.hadamard(16, 0.5)
    >>> sp.concatenate([patterns[:50], patterns[100:]])
    <78 hadamard patterns of 16x16>
    >>> len(sp.concatenate([patterns[:50], sp.bernoulli(16, count=20)]))
    70
    """
    parts = [sets] if isinstance(sets, Patterns) else list(sets)
    if not parts or not all(isinstance(part, Patterns) for part in parts):
        raise InputError("concatenate takes a list of pattern sets; convert each array of masks with custom(masks)")
    for index, part in enumerate(parts):
        if part.shape != parts[0].shape:
            raise InputError(f"the sets differ in shape: set 0 is {parts[0]}, set {index} is {part}")
    return concatenate_patterns(parts)


def concatenate_patterns(sets: Sequence[Patterns]) -> Patterns:
    """Concatenate `sets` of one shape. If they differ only in their `per_pattern_field`, the family is preserved."""
    first, field_name = sets[0], sets[0].per_pattern_field
    if len(sets) == 1:
        return first
    if not field_name or any(type(patterns) is not type(first) for patterns in sets):
        return ConcatenatedPatterns(sets)
    set_fields = [patterns.fields() for patterns in sets]
    rows, common = [fields.pop(field_name) for fields in set_fields], set_fields[0]
    for fields in set_fields:
        if fields.keys() != common.keys() or not all(np.array_equal(fields[key], common[key]) for key in common):
            return ConcatenatedPatterns(sets)
    return first.from_fields(**common, **{field_name: np.concat(rows)})


class ConcatenatedPatterns(Patterns):
    """Pattern sets of one shape and any families, in sequence."""

    family = "joined"

    def __init__(self, parts: Sequence[Patterns]) -> None:
        self._parts, self._starts = parts, np.cumsum([0, *map(len, parts)]).tolist()
        super().__init__(parts[0].shape, self._starts[-1])
        self.peak, self.is_signed = max(part.peak for part in parts), any(part.is_signed for part in parts)

    @cached_property
    def is_grey(self) -> bool:
        return any(part.is_grey or part.peak != self.peak for part in self._parts)

    @cached_property
    def frames_per_pattern(self) -> int:
        return math.gcd(*(part.frames_per_pattern for part in self._parts))

    def measure(self, images: Array) -> Array:
        return get_namespace(images).concat([part.measure(images) for part in self._parts], axis=1)

    def light(self, images: Array) -> Array:
        return get_namespace(images).concat([part.light(images) for part in self._parts], axis=1)

    def backproject(self, readings: Array) -> Array:
        spans = zip(self._parts, self._starts, strict=False)
        return sum(part.backproject(readings[:, start : start + len(part)]) for part, start in spans)

    def render_masks(self, indices: NDArray) -> NDArray:
        masks = np.empty((len(indices), *self.shape), np.float32)
        part_indices = np.searchsorted(self._starts, indices, side="right") - 1
        for part_index in np.unique(part_indices).tolist():
            is_in_part = part_indices == part_index
            masks[is_in_part] = self._parts[part_index].render_masks(indices[is_in_part] - self._starts[part_index])
        return masks
