"""The Gaussian image prior: its covariance C is diagonal in the DCT basis, with a power-law spectrum."""

from functools import cache, lru_cache
from itertools import pairwise

import numpy as np

from singlepixel.arrays import Array, Constant, NDArray
from singlepixel.patterns.dct import apply_dct, apply_dct_filter
from singlepixel.validation import Shape

# Fitted to the mean spectrum of the validation photos. Frequencies are in cycles per pixel.
_SPECTRAL_EXPONENT = 2.35
_CORNER_FREQUENCY = 1 / 100
_DIAGONAL_PENALTY = 1.7
"""Lowers the power of diagonal frequencies, because most edges are horizontal or vertical."""
_GAUSSIAN_ROLLOFF = 4.0
"""Models the attenuation of the finest detail by lenses and pixels."""
_REFERENCE_SHAPE = (256, 256)

BAND_EDGES = (0, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 3 / 8, 1)
BAND_COUNT = len(BAND_EDGES) - 1


def _compute_frequencies(shape: Shape) -> tuple[NDArray, NDArray]:
    """Return the (H, 1) vertical and (W,) horizontal DCT frequencies, in cycles per pixel."""
    return np.arange(shape[0])[:, None] / (2 * shape[0]), np.arange(shape[1]) / (2 * shape[1])


def _compute_power(shape: Shape) -> NDArray:
    """Return the unnormalized (H, W) power spectrum."""
    fy, fx = _compute_frequencies(shape)
    squared_radius = fy**2 + fx**2
    power = (_CORNER_FREQUENCY**2 + squared_radius + _DIAGONAL_PENALTY * fy * fx) ** (-_SPECTRAL_EXPONENT / 2)
    return power * np.exp(-_GAUSSIAN_ROLLOFF * squared_radius)


@cache
def _compute_reference_variance() -> float:
    """Return the pixel variance of a large image under the unnormalized spectrum."""
    return float(_compute_power(_REFERENCE_SHAPE).mean())


def compute_prior_spectrum(shape: Shape) -> NDArray:
    """Return the variance of each DCT coefficient of an image or tile of `shape`, for a pixel variance of about 1."""
    spectrum = _compute_power(shape) / _compute_reference_variance()
    # The power of frequencies too low for a small tile to resolve goes into its DC coefficient.
    ac_power = spectrum.flat[1:]
    max_dc_power = max(spectrum.size - ac_power.sum(), ac_power.max(initial=0))
    spectrum[0, 0] = min(spectrum[0, 0], max_dc_power)
    return spectrum


@lru_cache(maxsize=16)
def _get_cached_spectrum(shape: Shape) -> Constant:
    return Constant(compute_prior_spectrum(shape))


def get_spectrum_like(array: Array, shape: Shape) -> Array:
    """Return the cached prior spectrum for `shape`, on the device and in the precision of `array`."""
    return _get_cached_spectrum(shape).cast_like(array)


def apply_prior_covariance(images: Array) -> Array:
    """Return ``C x`` for each of the (batch, H, W) `images` x."""
    return apply_dct_filter(images, get_spectrum_like(images, images.shape[1:]))


def apply_prior_precision(images: Array) -> Array:
    """Return ``C^-1 x`` for each of the (batch, H, W) `images` x."""
    return apply_dct(apply_dct(images) / get_spectrum_like(images, images.shape[1:]), inverse=True)


def compute_band_weights(shape: Shape) -> NDArray:
    """Return (BAND_COUNT, H, W) weights that average DCT coefficients over each radial frequency band."""
    height, width = shape
    # Oversampling keeps the narrow bands from being empty in small tiles.
    row_factor, column_factor = -(-64 // height), -(-64 // width)
    radius = np.hypot(*_compute_frequencies((height * row_factor, width * column_factor)))
    bands = np.stack([(low <= radius) & (radius < high) for low, high in pairwise(BAND_EDGES)])
    counts = bands.reshape(BAND_COUNT, height, row_factor, width, column_factor).sum(axis=(2, 4))
    return counts / counts.sum(axis=(1, 2), keepdims=True)
