"""Patterns whose masks are scaled by one weight each, which turns weighted least squares into ordinary."""

import numpy as np

from singlepixel.arrays import Array, Constant, NDArray
from singlepixel.patterns.base import Patterns
from singlepixel.patterns.basis import Basis, DerivedBasis

_PROBE_COUNT = 32


class _WeightedBasis(DerivedBasis):
    """The `parent` basis for readings that were multiplied by `weights`."""

    is_approximate = True  # the decoder is unweighted, so small problems are factorized instead

    def __init__(self, parent: Basis, weights: NDArray) -> None:
        probes = np.random.default_rng(0).choice([-1.0, 1.0], (_PROBE_COUNT, len(weights)))
        white, scaled = (np.mean(parent.decode_readings(noise) ** 2, axis=0) for noise in (probes, probes / weights))
        super().__init__(parent, 1.0)
        self.noise_variances = parent.noise_variances * scaled / white
        self.is_scrambled, self.is_oblique, self._weights = parent.is_scrambled, parent.is_oblique, Constant(weights)

    def decode_readings(self, readings: Array) -> Array:
        return self._parent.decode_readings(readings / self._weights.cast_like(readings))


class WeightedPatterns(Patterns):
    """The measurement matrix ``diag(weights) A``, for the matrix A of `parent` and (len,) positive `weights`."""

    family = "weighted"

    def __init__(self, parent: Patterns, weights: NDArray) -> None:
        super().__init__(parent.shape, len(parent))
        self._parent, self._weights, self.frames_per_pattern = parent, Constant(weights), parent.frames_per_pattern

    def measure(self, images: Array) -> Array:
        return self._parent.measure(images) * self._weights.cast_like(images)

    def light(self, images: Array) -> Array:
        return self._parent.light(images) * self._weights.cast_like(images)

    def backproject(self, readings: Array) -> Array:
        return self._parent.backproject(readings * self._weights.cast_like(readings))

    def render_masks(self, indices: NDArray) -> NDArray:
        return self._parent.render_masks(indices) * self._weights.value[indices, None, None]

    def subset(self, kept: NDArray) -> Patterns | None:
        parent = self._parent.subset(kept)
        return None if parent is None else WeightedPatterns(parent, self._weights.value[kept])

    def basis(self) -> Basis | None:
        parent = self._parent.basis()
        return parent and _WeightedBasis(parent, self._weights.value)
