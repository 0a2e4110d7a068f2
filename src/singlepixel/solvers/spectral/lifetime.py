"""Fluorescence lifetime from time bins, by the ratio of two weighted time gates.

Near the scene's mean lifetime, nearly all information about a pixel's amplitude and lifetime is in two projections of
its decay: I on the mean decay, and J on that decay's derivative with respect to the lifetime. The decay model converts
the ratio ``r = J / I`` to a lifetime. This is rapid lifetime determination (Ballew and Demas, Analytical Chemistry 61,
1989) with weighted instead of rectangular gates.

Two estimates of r are averaged. The ratio of the reconstructed images has the method's resolution, but is unstable in
dim pixels. A regularized fit of ``A (I r)`` to the readings of J is stable, and gains weight as the noise increases.
"""

from collections.abc import Sequence

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.inference.conjugate_gradients import solve_cg
from singlepixel.inference.image_gradient import apply_gradient_adjoint, compute_image_gradient
from singlepixel.inference.modes import Modes, get_modes
from singlepixel.patterns import Patterns
from singlepixel.solvers.spectral.decay_model import compute_lifetime_grid, fit_templates, normalize_rows, whiten_decays
from singlepixel.solvers.spectral.subspace import WhitenedModes

_MIN_BIN_COUNT = 6
_VARIANCE_FLOOR = 0.01
"""Relative to the noisiest bin. It bounds the weight of empty bins."""
_MAX_ITERATIONS, _TOLERANCE = 150, 1e-4
_MEAN_PENALTY = 100.0
"""The weight of the mean, relative to that of a typical measured mode."""
# Tuned on simulated cells at 32x32, with 100 to 10,000 photons per pixel. The "strength" of the regularization is the
# square root of a pixel's noise over the RMS intensity, so that exact readings are not regularized.
_RIDGE_FACTOR, _EQUAL_WEIGHT_STRENGTH = 0.1, 0.4
_GRADIENT_VARIANCE, _CORRELATION_LENGTH = 0.16, 0.22
"""The prior of r: the variance of a difference between neighbors, and a length relative to the image's side."""


def _compute_bin_width(times: NDArray) -> float:
    if len(times) < _MIN_BIN_COUNT:
        raise InputError(f"a lifetime needs at least {_MIN_BIN_COUNT} time bins, got {len(times)}")
    uniform_times, width = np.linspace(times[0], times[-1], len(times), retstep=True)
    if width <= 0 or np.abs(times - uniform_times).max() > width / 4:
        raise InputError("a lifetime needs increasing, evenly spaced `times=`")
    return float(width)


def _divide_images(intensity: NDArray, contrast: NDArray, strength: float) -> NDArray:
    """Return r by local ridge regression of J on I. Dim pixels tend to their neighbors' value, and then to 0."""
    from scipy.ndimage import gaussian_filter

    products = intensity * np.stack([contrast, intensity])
    covariance, power = products + strength * gaussian_filter(products, (1 + strength) / 2, axes=(1, 2))
    return covariance / (power + (_RIDGE_FACTOR * strength**2 + 1e-6) * power.mean())


def _fit_ratio(intensity: NDArray, readings: NDArray, mean_contrast: float, modes: Modes) -> NDArray:
    """Return the posterior mean of r under a Gaussian Markov random field, given `readings` of J with unit noise.

    `WhitenedModes` omits an image's mean, so `mean_contrast`, the mean of J, is imposed by a penalty.
    """
    whitened, precision = WhitenedModes(modes), 1 / (_CORRELATION_LENGTH**2 * intensity.size)
    penalty = _MEAN_PENALTY / modes.median_noise_gain

    def apply_normal_matrix(ratio: NDArray) -> NDArray:
        prior = (apply_gradient_adjoint(compute_image_gradient(ratio)) + precision * ratio) / _GRADIENT_VARIANCE
        contrast = intensity * ratio
        data_term = whitened.apply_adjoint(whitened.analyze_images(contrast)) + penalty * contrast.mean()
        return intensity * data_term + prior

    rhs = intensity * (whitened.apply_adjoint(whitened.decode_readings(readings[None])) + penalty * mean_contrast)
    return solve_cg(apply_normal_matrix, rhs, _MAX_ITERATIONS, _TOLERANCE)[0]


def _estimate_ratio(images: NDArray, readings: NDArray, noise: float, patterns: Patterns) -> NDArray:
    """Return r from the (2, H, W) `images` I and J, and the `readings` of J, whose standard deviation is `noise`."""
    intensity, contrast = images[0].clip(0), images[1]
    if not (scale := float(np.sqrt(np.mean(intensity**2)))):
        return np.zeros_like(intensity)
    if not noise:
        return _divide_images(intensity / scale, contrast / scale, 0)
    modes = get_modes(patterns)
    strength = (noise * modes.median_noise_gain**0.5 / scale) ** 0.5
    quotient = _divide_images(intensity / scale, contrast / scale, strength)
    weight = strength / (strength + _EQUAL_WEIGHT_STRENGTH)
    fitted = _fit_ratio(intensity / noise, readings / noise, float(contrast.mean()) / noise, modes)
    return quotient + weight * (fitted - quotient)


def estimate_lifetime(
    cube: NDArray, readings: NDArray, noise: NDArray, sets: Sequence[Patterns], times: NDArray, irf: object = None
) -> NDArray:
    """Return the (..., H, W) lifetime in the unit of `times`, the centers of the bins.

    `cube` is the (..., bins, H, W) reconstruction of the (..., bins, len) `readings`, whose frames cycle through the
    pattern `sets` and whose standard deviation is the (..., bins) `noise`. `irf` is the instrument response in the same
    bins; if it is None, a Gaussian is fitted.
    """
    lifetimes = _compute_bin_width(times) * compute_lifetime_grid(bin_count := len(times))
    decays = np.moveaxis(cube, -3, -1).reshape(-1, bin_count) / (float(np.abs(cube).max()) or 1.0)
    squared_noise = noise.reshape(-1, bin_count) ** 2
    variance = np.mean(squared_noise, axis=0)
    weights = 1 / (variance / (variance.max() or 1) + _VARIANCE_FLOOR)
    templates = fit_templates(decays.astype(float, copy=False), weights, irf)
    index = (templates @ whiten_decays(decays.sum(axis=0), weights)).argmax().clip(1, len(templates) - 2)
    mean_decay, derivative = templates[index], templates[index + 1] - templates[index - 1]
    basis = np.stack([mean_decay, normalize_rows(derivative - mean_decay * (mean_decay @ derivative))])
    gates, ratios = basis * weights**0.5, np.empty((*cube.shape[:-3], *cube.shape[-2:]))
    for frame_index, row in enumerate(np.ndindex(cube.shape[:-3])):
        images, gate_noise = np.tensordot(gates, cube[row], 1), float(np.linalg.norm(gates[1] * noise[row]))
        ratios[row] = _estimate_ratio(images, gates[1] @ readings[row], gate_noise, sets[frame_index % len(sets)])
    intensities, contrasts = (templates @ vector for vector in basis)
    template_angles = np.arctan2(contrasts, intensities)
    angles = np.maximum.accumulate(template_angles)
    return np.interp(np.arctan(ratios), angles, lifetimes)
