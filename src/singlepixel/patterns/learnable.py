"""Patterns whose masks are a torch tensor that requires gradients."""

from collections.abc import Callable
from typing import Any

import numpy as np

from singlepixel.arrays import Array, NDArray, flatten_batch, is_tensor, to_numpy
from singlepixel.patterns.base import Patterns


def _create_property(name: str) -> Any:
    """Return a property that reads `name` from the patterns of the current masks, instead of caching it."""
    return property(lambda patterns: getattr(patterns.cycle, name))


class LearnablePatterns(Patterns):
    """The (K, H, W) tensor `masks`, by reference. Products with tensors propagate gradients to it.

    Everything else uses the constant patterns that `create_patterns` makes from the tensor's current values.
    """

    family = "learnable"
    sums, peak, is_grey = map(_create_property, ("sums", "peak", "is_grey"))
    is_signed, frames_per_pattern = map(_create_property, ("is_signed", "frames_per_pattern"))

    def __init__(self, masks: Array, create_patterns: Callable[[NDArray], Patterns]) -> None:
        self._masks, self._create_patterns, self._values = masks, create_patterns, to_numpy(masks).copy()
        self._snapshot = create_patterns(self._values)
        super().__init__(self._snapshot.shape, len(self._snapshot))

    @property
    def cycle(self) -> Patterns:
        if not np.array_equal(values := to_numpy(self._masks), self._values):  # an optimizer updates them in place
            self._snapshot, self._values = self._create_patterns(values), values.copy()
        return self._snapshot

    @property
    def sets(self) -> list[Patterns]:
        return [self.cycle]

    def stored(self) -> dict[str, Any]:
        return self.cycle.stored()

    def render_masks(self, indices: NDArray) -> NDArray:
        return self.cycle.render_masks(indices)

    def measure(self, images: Array) -> Array:
        if not is_tensor(images):
            return self.cycle.measure(images)
        return flatten_batch(images) @ flatten_batch(self._masks).to(images).T

    def backproject(self, readings: Array) -> Array:
        if not is_tensor(readings):
            return self.cycle.backproject(readings)
        return (readings @ flatten_batch(self._masks).to(readings)).reshape(-1, *self.shape)
