"""Detection of shot noise, ``var(y_k) = gain * flux_k``.

Texture also grows with the flux, so the spread of the readings alone cannot reveal shot noise. Redundancy residuals
can. So can the integer readings of a photon counter, because their step is the `gain`, which determines the variance.
"""

import math

import numpy as np

from singlepixel.arrays import Array, Constant, compute_dot, compute_rms, get_namespace
from singlepixel.inference.modes import Modes
from singlepixel.inference.modes.base import TINY
from singlepixel.inference.noise_statistics import compute_cell_means, compute_trimmed_std
from singlepixel.patterns import Patterns

MIN_NORMAL_COUNT = 4
"""Below this mean count, Poisson noise fails tests that assume a normal distribution."""
_PROBE_COUNT = 16
_MIN_FLUX_SPREAD = 0.4
"""Relative to the median. Under Hadamard, Fourier and Bernoulli masks the flux varies far less: the noise is white."""
_BACKGROUND_FRACTION = 0.03
"""The fraction of the mean that is added everywhere, for dark counts and for the error in the darkest regions."""
_INLIER_FRACTION, _CENTRAL_FRACTION = 0.87, 0.43
"""Noise and a few edges leave 87% of the modes within 2 sigma; of those within 1.5 sigma, 43% are within 0.5 sigma."""
_FRACTION_TOLERANCE_RANGE = (0.07, 0.14)
_MAX_INLIER_FRACTION = 0.995
"""Noise is unbounded, unlike the exact readings of a binary scene."""
_STD_TOLERANCE = 0.15
"""Relative to Poisson noise. Exact readings of a binary scene under random masks are binomial, and have 0.71."""
_MIN_GEARY_RATIO = 0.76
"""The mean magnitude over the RMS, which is 0.80 for a normal distribution and 0.71 for a Laplacian."""
_MODES_PER_CELL, _CELL_POWER_FLOOR = 4, 0.05
"""The floor is relative to the mean power of the noise. It keeps black cells from dominating the statistic."""
_SMOOTHNESS_THRESHOLD_SIGMAS = 6.0
"""The mean and the standard deviation come from few probes, so true counts reach about 4."""


def has_uneven_flux(patterns: Patterns) -> bool:
    """Return whether the flux from a ramp image varies widely, as under blocks, wavelets and sparse masks."""
    flux = patterns.light(np.linspace(0, 1, patterns.pixels).reshape(1, *patterns.shape))
    low, median, high = np.quantile(flux, (0.16, 0.5, 0.84))
    return bool(high - low > _MIN_FLUX_SPREAD * median)


def detect_counter_gain(readings: Array, step: Array) -> Array:
    """Return the (batch, 1) `step` where the `readings` differ by integer multiples of it, and 0 elsewhere."""
    xp, multiples = get_namespace(readings), (readings[:, 1:] - readings[:, :-1]) / (step + TINY)
    # Arbitrary numbers are 1/4 from the nearest integer on average.
    return step * (abs(multiples - xp.round(multiples)).sum(axis=1, keepdims=True) < multiples.shape[1] / 8)


def compute_flux(patterns: Patterns, images: Array) -> Array:
    """Return the (batch, len) flux from approximate `images`. Unlike the readings, it has little of their noise."""
    mean = images.mean(axis=(1, 2), keepdims=True)
    return patterns.light((images * get_namespace(mean).sign(mean)).clip(0) + _BACKGROUND_FRACTION * abs(mean)) + TINY


def is_proportional_to_flux(residuals: Array, flux: Array) -> Array:
    """Return the (batch, 1) outcome of a likelihood-ratio test: variance proportional to `flux`, against constant."""
    xp, squares = get_namespace(flux), residuals**2 + TINY
    flux = flux + _BACKGROUND_FRACTION * flux.mean(axis=1, keepdims=True) + TINY
    log_ratio = xp.log(squares.mean(axis=1) / (squares / flux).mean(axis=1)) - xp.log(flux).mean(axis=1)
    return log_ratio[:, None] > 0


def _create_probes(readings: Array) -> Array:
    """Return reproducible (probe count, len) standard normal noise, with the dtype and device of `readings`."""
    return Constant(np.random.default_rng(0).standard_normal((_PROBE_COUNT, readings.shape[1]))).cast_like(readings)


def compute_mode_variances(modes: Modes, variances: Array) -> Array:
    """Return the (batch, rank) noise variances, relative to ``modes.noise_variance``, for (batch, len) `variances`.

    Each is the mean over the readings that the mode combines, from decoding random probes with and without scaling.
    """
    probes = _create_probes(variances)
    white_power = (modes.decode_readings(probes) ** 2).sum(axis=0)
    return sum(modes.decode_readings(probe * variances**0.5) ** 2 for probe in probes) / white_power


def is_dominated_by_shot_noise(modes: Modes, centered: Array, noise: Array, gain: Array, upper_bound: Array) -> Array:
    """Return a (batch, 1) mask: whether white shot `noise` explains nearly all of the `centered` coefficients.

    This is a dispersion test for readings of equal flux. It includes the coarse modes, because the fine texture of an
    8-bit photograph is often as strong as the shot noise that its integer readings would have.
    """
    xp, whitened = get_namespace(noise), centered / modes.noise_variance.cast_like(centered) ** 0.5
    low, high = (1 - _STD_TOLERANCE) * noise, (1 + _STD_TOLERANCE) * noise
    has_poisson_variance = (compute_rms(whitened) > low) & (compute_trimmed_std(whitened) < high)
    # Texture of the same power has heavier tails, or smooth regions.
    magnitudes = xp.minimum(abs(whitened), 3 * noise)
    is_normal = magnitudes.mean(axis=1, keepdims=True) > _MIN_GEARY_RATIO * compute_rms(magnitudes)
    return has_poisson_variance & ((is_normal & (upper_bound > low)) | (noise**2 < MIN_NORMAL_COUNT * gain**2))


def is_consistent_with_noise(modes: Modes, centered: Array, variances: Array, is_discrete: Array) -> Array:
    """Return a (batch, 1) mask: whether the fine `centered` coefficients are distributed as noise of `variances`.

    The levels of an ADC or of an 8-bit scene are integers too. Texture may then have the same total power as shot
    noise, but its smooth regions leave too many modes near 0. So do counts that are mostly 0: where the (batch, 1)
    mask `is_discrete` is true, only an excess of large modes is rejected. Modes are weighted by their flux.
    """
    profile = compute_mode_variances(modes, variances)
    squares = centered**2 / (profile * modes.noise_variance.cast_like(centered))
    weights = profile * (modes.snr.cast_like(centered) <= modes.median_snr)
    central, bulk, inliers = (compute_dot(squares < sigmas**2, weights) for sigmas in (0.5, 1.5, 2))
    total = weights.sum(axis=1, keepdims=True)
    # Three standard errors of a fraction. A small object on black leaves few modes with any weight.
    tolerance = (1.5 * compute_dot(weights, weights) ** 0.5 / total).clip(*_FRACTION_TOLERANCE_RANGE)
    is_normal = (inliers < _MAX_INLIER_FRACTION * total) & (central < (_CENTRAL_FRACTION + tolerance) * bulk)
    return (inliers > (_INLIER_FRACTION - tolerance) * total) & (is_normal | is_discrete)


def has_smooth_regions(modes: Modes, centered: Array, variances: Array) -> Array:
    """Return a (batch, 1) mask: whether regions have less fine detail than noise of these `variances` alone gives.

    A scene can only add power to the noise, so such regions exclude it. The statistic is the mean squared deficit in
    the log power of the image's cells, and simulated noise calibrates it.
    """
    xp, snr, patterns = get_namespace(centered), modes.snr.value, modes.patterns
    is_fine = snr <= np.quantile(snr, 0.25)
    side = min(math.ceil((_MODES_PER_CELL * patterns.pixels / is_fine.sum()) ** 0.5), *patterns.shape)
    probes = [modes.decode_readings(probe * variances**0.5) for probe in _create_probes(variances)]
    weights = Constant(is_fine.astype(float)).cast_like(centered)
    power = xp.stack([compute_cell_means(modes.synthesize_images(weights * z) ** 2, side) for z in (centered, *probes)])
    power = power + _CELL_POWER_FLOOR * power[1:].mean(axis=(0, 2), keepdims=True) + TINY
    log_ratios = xp.log(power / power[1:].mean(axis=0)).clip(None, 0)
    deficits = (log_ratios**2).mean(axis=2, keepdims=True)
    return deficits[0] > deficits[1:].mean(axis=0) + _SMOOTHNESS_THRESHOLD_SIGMAS * xp.std(deficits[1:], axis=0)
