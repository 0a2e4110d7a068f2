"""The Gaussian prior of a canvas, as a linear map from white noise to DCT coefficients.

The stationary prior knows only the power spectrum. The adapted prior also scales the fine detail by the local size of
an estimate's gradients, as a Gaussian scale mixture does. It favours paths that keep edges sharp and flat regions flat.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from singlepixel.arrays import NDArray, to_float32
from singlepixel.inference.modes.base import TINY
from singlepixel.inference.modes.randomized_probing import SIGNS
from singlepixel.inference.prior import get_spectrum_like
from singlepixel.motion.warps import crop_centre
from singlepixel.patterns.dct import apply_dct, apply_dct_filter, compute_gaussian_gain
from singlepixel.validation import Shape

_COARSE_FREQUENCY = 0.04
"""In cycles per pixel. Coarser detail stays stationary."""
_SMOOTHING, _VARIANCE_FLOOR = 1.1, 0.1
"""The standard deviation in pixels of the window for the local variance, and its minimum relative to its mean."""


@lru_cache(maxsize=4)
def _get_filters(shape: Shape) -> tuple[NDArray, NDArray]:
    """Return the DCT gains of the three bands (coarse, vertical detail, horizontal detail), and of the smoothing."""
    vertical, horizontal = (np.indices(shape) / (2 * np.reshape(shape, (2, 1, 1)))) ** 2
    squared_radius = vertical + horizontal
    coarse = np.exp(-squared_radius / (2 * _COARSE_FREQUENCY**2))
    detail = (1 - coarse) / (squared_radius + TINY)
    smoothing = compute_gaussian_gain(shape, _SMOOTHING)
    return to_float32(np.stack([coarse, detail * vertical, detail * horizontal])), to_float32(smoothing)


@dataclass(frozen=True)
class CanvasPrior:
    """The prior of a canvas of this `shape`, without its mean."""

    shape: Shape
    support_shape: Shape | None = None
    """If given, the canvas is uniform outside this central region, like a print in front of a black screen."""
    gains: NDArray | None = None
    """The (3, *shape) local gain of each band; None for the stationary prior."""

    @cached_property
    def std(self) -> NDArray:
        """The standard deviation of each DCT coefficient under the stationary prior."""
        std = get_spectrum_like(SIGNS, self.shape) ** 0.5
        # With a support, the first coefficient is the step at its border. Otherwise it is the mean, which is projected
        # out, and whose rounding error would swamp the rest.
        std[0, 0] = 2 * std.size**0.5 if self.support_shape else 0
        return std

    @cached_property
    def _support(self) -> NDArray:
        support = np.zeros(self.shape, np.float32)
        crop_centre(support, self.support_shape or self.shape)[:] = 1
        return support

    @cached_property
    def _bands(self) -> tuple[NDArray, NDArray]:
        """The DCT gains and the pixel gains of each band."""
        if self.gains is None:
            return self.std[None], self._support[None]
        return self.std * _get_filters(self.shape)[0], self.gains * self._support

    def synthesize_canvas(self, whitened: NDArray) -> NDArray:
        """Map (batch, *shape) `whitened` coefficients, which have variance 1, to DCT coefficients."""
        if self.gains is None and not self.support_shape:
            return whitened * self.std
        filters, gains = self._bands
        return apply_dct(np.sum(gains * apply_dct(whitened[:, None] * filters, inverse=True), axis=1))

    def apply_adjoint(self, coefficients: NDArray) -> NDArray:
        """Apply the adjoint of `synthesize_canvas`."""
        if self.gains is None and not self.support_shape:
            return coefficients * self.std
        filters, gains = self._bands
        return np.sum(filters * apply_dct(gains * apply_dct(coefficients, inverse=True)[:, None]), axis=1)

    def adapt_to_canvas(self, canvas: NDArray) -> "CanvasPrior":
        """Return the prior whose detail follows that of the 2D `canvas`, which is extended or cropped to `shape`."""
        excess = np.subtract(self.shape, canvas.shape).clip(0)
        canvas = crop_centre(np.pad(canvas, np.transpose([excess // 2, excess - excess // 2]), "edge"), self.shape)
        gradients = np.array(np.gradient(canvas))
        energies = apply_dct_filter(gradients**2, _get_filters(self.shape)[1]).clip(0)
        variances = (energies / (energies.mean() + TINY) + _VARIANCE_FLOOR) / (1 + _VARIANCE_FLOOR)
        return replace(self, gains=to_float32(np.concat([np.ones((1, *self.shape)), variances**0.5])))
