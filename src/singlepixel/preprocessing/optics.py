"""The optical part of the forward model: the display's gamma, the point-spread function (PSF) and the beam profile."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from singlepixel.arrays import Array, Constant, NDArray, to_numpy, to_real_array
from singlepixel.errors import InputError
from singlepixel.patterns import Patterns
from singlepixel.patterns.blurred import BlurredPatterns
from singlepixel.validation import Shape, validate_finite

_TRUNCATION_SIGMAS = 4.0
"""The radius of a Gaussian PSF, beyond which lies 0.01% of the light."""
_MIN_GAMMA, _MAX_GAMMA = 0.2, 5.0
"""Displays have a gamma of 1 to 3, and their inverse lookup tables down to a third."""
_MAX_CURVE_DECREASE = 0.1
"""As a fraction of a measured tone curve's range: more than its noise, and less than in a reversed curve."""


def _apply_exponent(levels: NDArray, exponent: NDArray) -> NDArray:
    return levels**exponent


def build_psf(blur: ArrayLike, shape: Shape) -> NDArray:
    """Return a PSF that sums to 1, for images of `shape`. `blur` is a Gaussian's sigma in pixels, or a measured PSF."""
    psf, size = to_numpy(to_real_array(blur, "the values of `blur=`")).astype(float), f"{shape[0]}x{shape[1]}"
    if psf.ndim == 0:
        sigma = validate_finite(float(psf), "`blur=`", 0, inclusive=True)
        if sigma > max(shape) / _TRUNCATION_SIGMAS:
            raise InputError(f"a `blur=` of {sigma:g} is too wide for a {size} image: its unit is the image's pixels")
        radii = [min(round(_TRUNCATION_SIGMAS * sigma), side - 1) for side in shape]
        offsets = [np.arange(-radius, radius + 1) / (sigma or 1) for radius in radii]
        vertical, horizontal = (np.exp(-0.5 * offset**2) for offset in offsets)
        psf = np.outer(vertical, horizontal)
    if psf.ndim != 2 or psf.shape[0] > 2 * shape[0] or psf.shape[1] > 2 * shape[1]:
        raise InputError(f"`blur=` must be a width, or a 2-D PSF of up to twice {size} pixels, got shape {psf.shape}")
    if psf.sum() <= 0:
        raise InputError(f"the PSF in `blur=` must have a positive sum, got {psf.sum():g}")
    return psf / psf.sum()


def build_tone_curve(gamma: ArrayLike) -> Callable[[NDArray], NDArray]:
    """Return the function from displayed level to light, both in [0, 1].

    `gamma` is an exponent, the light at evenly spaced levels, or a table of (level, light). The light at level 0 is
    subtracted: it is the same in every frame, and so acts as an offset.
    """
    table = to_numpy(to_real_array(gamma, "the values of `gamma=`")).astype(float).squeeze()
    if table.ndim == 0:
        if not _MIN_GAMMA <= table <= _MAX_GAMMA:
            raise InputError(f"`gamma=` must be from {_MIN_GAMMA:g} to {_MAX_GAMMA:g}, got {table:g}")
        return partial(_apply_exponent, exponent=table)
    if table.ndim == 1:
        table = np.stack([np.arange(len(table)), table], axis=1)
    if table.ndim != 2 or 2 not in table.shape:
        raise InputError(f"a curve for `gamma=` needs one column of light, or level and light, got shape {table.shape}")
    levels, light = table.T if table.shape[1] == 2 else table
    levels, indices = np.unique(levels, return_inverse=True)
    light = np.bincount(indices, light) / np.bincount(indices)
    if len(levels) < 3 or levels[0] != 0 or light[-1] == light[0]:
        raise InputError("a curve for `gamma=` needs three levels or more, from 0 to full, and light that changes")
    light = (light - light[0]) / (light[-1] - light[0])
    running_max = np.maximum.accumulate(light)
    if (decrease := np.max(running_max - light)) > _MAX_CURVE_DECREASE:
        raise InputError(f"the curve for `gamma=` must be monotonic, but it reverses by {decrease:.0%} of its range")
    from scipy.interpolate import PchipInterpolator

    return PchipInterpolator(levels / levels[-1], light)


def apply_beam_profile(images: Array, beam: ArrayLike | None) -> Array:
    """Scale (..., H, W) images by `beam`: an (H, W) profile, or the 1/e^2 radius in pixels of a centered Gaussian."""
    if beam is None:
        return images
    images, profile = to_real_array(images, "the images"), to_numpy(to_real_array(beam, "the values of `beam=`"))
    shape = tuple(images.shape[-2:])
    if profile.ndim == 0:
        radius = validate_finite(float(profile), "`beam=`", 0)
        profile = np.exp(-2 * np.sum([(axis - axis.mean()) ** 2 for axis in np.indices(shape)], axis=0) / radius**2)
    if profile.shape != shape:
        raise InputError(f"`beam=` must be a radius or a profile of the images' shape {shape}, got {profile.shape}")
    return images * Constant(profile).cast_like(images)


def _apply_tone_curve(curve: Callable[[NDArray], NDArray], peak: float, masks: NDArray) -> NDArray:
    return np.sign(masks) * peak * curve(abs(masks) / peak)


def apply_optics(patterns: Patterns, blur: ArrayLike | None = None, gamma: ArrayLike | None = None) -> Patterns:
    """Return the patterns as they reach the scene: mapped by the tone curve of `gamma`, then convolved with `blur`.

    A signed mask is displayed as two frames, so the tone curve applies to its magnitude.
    """
    if gamma is not None:
        curve = build_tone_curve(gamma)
        if patterns.is_grey:
            patterns = patterns.mapped(partial(_apply_tone_curve, curve, patterns.peak))  # unlike a lambda, it pickles
    if blur is not None and (psf := build_psf(blur, patterns.shape)).size > 1:
        patterns = BlurredPatterns(patterns, psf)
    return patterns
