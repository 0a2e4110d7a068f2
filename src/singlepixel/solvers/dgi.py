"""Reconstruction by ghost imaging."""

from dataclasses import dataclass

import numpy as np

from singlepixel.arrays import Array, Constant, compute_dot, get_namespace
from singlepixel.patterns import Patterns
from singlepixel.solvers.base import Solver

_EPSILON = 1e-300


@dataclass
class DGI(Solver):
    """Differential ghost imaging: the correlation between the readings and the masks.

    For masks p with sums r and readings y, where ``<.>`` is the mean over the masks, the ghost image is::

        g = <y p> - <y> / <r> <r p>

    There is no iteration. The correlation has an arbitrary scale, so the result is ``a g + b``, where the scalars
    a and b minimize ``|A (a g + b) - y|^2`` for the measurement matrix A.

    Parameters
    ----------
    differential : bool
        False gives the conventional ghost image, ``g = <y p> - <y> <p>``.

    References
    ----------
    F. Ferri, D. Magatti, L. A. Lugiato and A. Gatti, "Differential ghost imaging", Physical Review Letters 104, 2010.

    Examples
    --------
    >>> sp.Reconstructor(sp.bernoulli(8, 2), sp.DGI(differential=False))(np.arange(128)).shape
    (8, 8)
    """

    name = "dgi"
    differential: bool = True

    def prepare(self, patterns: Patterns) -> None:
        """Precompute the reference signal: the sum of each mask of `patterns`."""
        super().prepare(patterns)
        self._sums = Constant(patterns.sums[None])
        reference = self._sums.value if self.differential else np.ones_like(self._sums.value)
        is_balanced = abs(reference.mean()) <= 0.1 * np.abs(reference).mean()  # +-1 masks have no background to remove
        self._background = Constant(0 * reference if is_balanced else reference / reference.mean())

    def __call__(self, readings: Array) -> Array:
        sums, mean = self._sums.cast_like(readings), get_namespace(readings).mean(readings, axis=1, keepdims=True)
        correlation = self.patterns.backproject(readings - mean * self._background.cast_like(readings))

        def fit_brightness(values: Array) -> Array:
            return compute_dot(values, sums) / (compute_dot(sums, sums) + _EPSILON)

        predicted = self.patterns.measure(correlation)
        regressor, target = (values - fit_brightness(values) * sums for values in (predicted, readings))
        scale = compute_dot(regressor, target) / (compute_dot(regressor, regressor) + _EPSILON)
        return scale[..., None] * correlation + fit_brightness(readings - scale * predicted)[..., None]
