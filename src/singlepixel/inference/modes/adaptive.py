"""Modes of adaptive masks, which concentrate on the part of the image that has the most detail."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from singlepixel.arrays import Array, Constant, NDArray
from singlepixel.inference.modes.base import Modes
from singlepixel.inference.modes.tiled import TiledModes
from singlepixel.patterns.dct import apply_dct_filter, compute_gaussian_gain

# Chosen on the validation photos.
_WEIGHT_PER_CONCENTRATION, _MAX_MINIMUM_NORM_WEIGHT = 10.0, 0.75
_HALF_WEIGHT_RATIO = 0.01
"""The noise-to-signal ratio of the median mode at which the weight is halved."""
_SMOOTHING_STD = 1.5
"""In pixels. Finer variations of the leverage are due to the masks' edges."""


class AdaptiveModes(Modes):
    """Exact modes whose data-consistency step can be blended with the minimum-norm step, ``B' (B B')^-1``.

    The prior is stationary, so its step moves a residual into the regions that the masks neglect, at coarse scales.
    With exact readings, the network has too few stages to remove it from there. In noise, the prior's step is better.
    """

    @abstractmethod
    def compute_gram(self) -> NDArray:
        """Return the (rank, rank) float64 matrix ``B B'``."""

    @cached_property
    def _inverse_gram(self) -> Constant:
        return Constant(np.linalg.inv(self.compute_gram()))

    @cached_property
    def _concentration(self) -> float:
        """The variance of the smoothed leverage over its squared mean. It is 0 if the masks treat all regions alike."""
        leverage = self.leverage.value
        smoothed = apply_dct_filter(leverage, compute_gaussian_gain(leverage.shape, _SMOOTHING_STD))
        return float(smoothed.var() / leverage.mean() ** 2)

    def compute_minimum_norm_weight(self, relative_ratio: Array) -> Array:
        """Return the weight of the minimum-norm step, at the noise-to-signal `relative_ratio` of the median mode."""
        noiseless_weight = min(_WEIGHT_PER_CONCENTRATION * self._concentration, _MAX_MINIMUM_NORM_WEIGHT)
        return noiseless_weight / (1 + relative_ratio / _HALF_WEIGHT_RATIO)

    def blend_steps(self, residual: Array, ratio: Array, weight: Array) -> Array:
        """Return `filter_residual`, with the (batch, 1) fraction `weight` of it replaced by the minimum-norm update."""
        coefficients = self.compute_gain(ratio) * residual
        dual_coefficients = (weight * coefficients) @ self._inverse_gram.cast_like(coefficients)
        return self.synthesize_images((1 - weight) * coefficients) + self.apply_adjoint(dual_coefficients)


class DenseAdaptiveModes(AdaptiveModes, TiledModes):
    """The modes of `AdaptivePatterns`, from one eigendecomposition."""

    def compute_gram(self) -> NDArray:
        rows, std = self._regions[0].system.analysis.value, self._signal_std.value
        return std[:, None] * (rows @ rows.T) * std
