"""Bounds on the noise of readings without redundancy, where noise must be distinguished from the scene's texture.

Noise is present everywhere, so the part of the readings or of the image with the least power gives an upper bound.
Texture can be just as uniform, so the lower bound counts only what no scene explains: a spectrum that stops
decaying, and negative pixels.
"""

import math
from statistics import NormalDist
from typing import Self

import numpy as np

from singlepixel.arrays import Array, Constant, NDArray, compute_rms, get_namespace, take_indices, to_float32
from singlepixel.inference.modes import Modes
from singlepixel.inference.modes.base import TINY
from singlepixel.inference.noise_statistics import compute_abs_quantile, compute_cell_means, compute_trimmed_std

_MIN_SAMPLES, _MAX_SAMPLES = 16, 1024
_HALF_NORMAL_MEAN, _HALF_NORMAL_QUARTILE = math.sqrt(2 / math.pi), 0.319
_HIDDEN_NOISE_FACTOR = 5.4
"""Noise of up to this multiple of the quantization noise leaves a quarter of the modes at exactly 0."""
_UPPER_BOUND_FACTOR = 1.15
"""The upper bound is itself a noisy estimate. This factor keeps it above the true noise."""

_SPECTRAL_EXPONENTS = (-0.3, 0.0, 0.25, 0.5, 0.75, 1.0, 1.4, 2.0, 3.0)
"""Relative to a natural image's exponent: from a Siemens star, through speckle, to a smooth beam."""
_NOISE_GRID = np.r_[0, np.geomspace(1e-2, 1e3, 19)]
_MAX_BINS = 128
_DEVIANCE_THRESHOLD = 3.0
"""Twice the log-likelihood by which the bound may fall short of the maximum; 2.7 is one-sided 95% confidence."""
_ALL_NOISE_PENALTY = 40.0
"""The deviance added for attributing all variation of the readings to noise, since few scenes are empty."""

_LOW_TAIL_RANKS = (1, 16)
"""Ranks among the sorted cells. Rank 0 is skipped, because it may hold the remainder of an offset."""
_TAIL_WIDTH_FACTOR = 2.5
"""A safety factor: the distance that noise puts between those ranks varies by about 30%."""
_NORMAL_QUANTILES = (0.023, 0.159, 0.5)
"""The quantiles at -2, -1 and 0 standard deviations."""
_PEAK_THRESHOLD_SIGMAS = 7.0
"""More than Gaussian noise reaches in millions of pixels."""


def _sample_indices(indices: NDArray, max_count: int = _MAX_SAMPLES) -> NDArray:
    """Return a reproducible random subset of `indices`."""
    return np.random.default_rng(0).permutation(indices)[:max_count].astype(np.int64)


class _SpectralBound:
    """A lower confidence bound on sigma, from the profile likelihood of ``var(z_i) = a w_i s_i^exponent + sigma^2``.

    z_i is mode i divided by its noise; w_i is its variance for a white scene, and w_i s_i that for a natural image.
    With the exponent free, only a plateau that no power law explains counts as noise. z_i is modeled as Laplacian,
    because the few large modes of an edge or a grating would dominate a Gaussian fit.
    """

    def __init__(self, modes: Modes) -> None:
        snr, w = modes.snr.value, 1 / modes.noise_gain.value
        mean_index = np.argmax(modes.uniform_response.value**2 / modes.signal_variance.value) if modes.rank > 1 else -1
        indices = _sample_indices(np.flatnonzero(np.arange(modes.rank) != mean_index), 4 * _MAX_SAMPLES)
        # Modes of similar SNR are binned, which loses no accuracy.
        self._bin_size = size = -(-len(indices) // _MAX_BINS)
        indices = indices[np.argsort(snr[indices], kind="stable")][len(indices) % size :]
        self._indices, self._whitening = Constant(indices), Constant(modes.noise_variance.value[indices] ** -0.5)
        selected = (v[indices] for v in (w, snr / w))
        log_w, log_s = (np.log(v).reshape(-1, size).mean(axis=1)[:, None] for v in selected)
        exponent, noise = (grid.ravel() for grid in np.meshgrid(_SPECTRAL_EXPONENTS, _NOISE_GRID))
        noise = noise ** np.maximum(exponent, 1)
        variances = np.exp(log_w - np.median(log_w) + exponent * (log_s - np.median(log_s))) + noise
        self._weights = Constant(variances**-0.5 / len(indices) / _HALF_NORMAL_MEAN)
        self._noise_std, self._log_determinants = Constant(noise**0.5), Constant(size * np.log(variances).sum(axis=0))

    def compute_lower_bound(self, centered: Array) -> Array:
        """Return the (batch, 1) bound for (batch, rank) `centered` coefficients."""
        xp, z = get_namespace(centered), take_indices(centered, self._indices) * self._whitening.cast_like(centered)
        scale = abs(z).reshape(len(z), -1, self._bin_size).sum(axis=2) @ self._weights.cast_like(z) + TINY
        sigma, count = scale * self._noise_std.cast_like(z), z.shape[1]
        penalty = _ALL_NOISE_PENALTY * count / ((z**2).sum(axis=1, keepdims=True) + TINY) * sigma**2
        cost = 2 * count * xp.log(scale) + self._log_determinants.cast_like(z) + penalty
        is_plausible = cost <= xp.min(cost, axis=1, keepdims=True) + _DEVIANCE_THRESHOLD
        return xp.min(xp.where(is_plausible, sigma, math.inf), axis=1, keepdims=True)


class _HistogramBound:
    """Bounds from the histogram of the smallest cells whose means the readings determine.

    Such means have no ringing that could be mistaken for noise. `noise_images` are synthesized from unit noise.
    """

    def __init__(self, side: int, noise_images: NDArray) -> None:
        cells = compute_cell_means(noise_images, side)
        self._side, self._unit_noise_std = side, float(np.abs(cells).mean()) / _HALF_NORMAL_MEAN
        self._indices = Constant(_sample_indices(np.arange(cells.shape[1]), 4 * _MAX_SAMPLES))
        first, last = (NormalDist().inv_cdf((rank + 0.6) / len(self._indices.value)) for rank in _LOW_TAIL_RANKS)
        self._unit_tail_width = last - first

    @classmethod
    def from_modes(cls, modes: Modes, noise_images: NDArray) -> Self | None:
        """Return None unless `modes` determine cells of one of the two smallest sizes that their rank allows."""
        probe = np.random.default_rng(0).standard_normal((1, *modes.patterns.shape))
        unmeasured = 0 * probe if modes.is_complete else probe - modes.synthesize_images(modes.analyze_images(probe))
        min_side = 2 ** math.ceil(math.log(1 / modes.sampling_rate, 4))
        for side in (min_side, 2 * min_side):
            cell_count = (probe.shape[1] // side) * (probe.shape[2] // side)
            if cell_count > 2 * _LOW_TAIL_RANKS[1] and np.abs(compute_cell_means(unmeasured, side)).max() < 1e-4:
                return cls(side, noise_images)
        return None

    def compute_bounds(self, images: Array, mean: Array, upper: Array, ml_noise: Array) -> tuple[Array, Array]:
        """Return a lower bound and a tightened `upper` bound, from zero-mean `images` and the scenes' `mean`."""
        xp = get_namespace(images)
        # A negative mean indicates an inverted detector.
        cells = (compute_cell_means(images, self._side) + mean) * ((1 - 2.0 * (mean < 0)) / self._unit_noise_std)
        ordered = xp.sort(take_indices(cells, self._indices), axis=1, stable=False)
        # Intensity is nonnegative, so negative values are noise.
        negative = xp.minimum((-ordered[:, 1:]).clip(0, None), 3 * upper)
        lower = negative.sum(axis=1, keepdims=True) / ((negative > 0).sum(axis=1, keepdims=True) + TINY)
        lower, limit = lower / _HALF_NORMAL_MEAN, _UPPER_BOUND_FACTOR * upper
        lower = lower * (lower < limit)  # a larger value indicates a signed scene
        if self._side == 1:
            # A Gaussian spread about a uniform background is noise too, if the image has a significant peak.
            two_below, one_below, median = (ordered[:, int(q * ordered.shape[1]), None] for q in _NORMAL_QUANTILES)
            std, maximum = (median - two_below) / 2, xp.max(cells, axis=1, keepdims=True)
            is_gaussian = (_UPPER_BOUND_FACTOR * (one_below - two_below) > std) & (std < limit)
            lower = xp.maximum(lower, std * is_gaussian * (maximum - median > _PEAK_THRESHOLD_SIGMAS * std))
        # Noise widens the histogram's low tail, which is sharp for speckle, gratings and checkerboards.
        width = (ordered[:, _LOW_TAIL_RANKS[1], None] - ordered[:, _LOW_TAIL_RANKS[0], None]) / self._unit_tail_width
        is_texture = 10 * width < ml_noise  # not a natural image, so most of the width is due to the texture too
        return lower, xp.minimum(upper, xp.where(is_texture, xp.maximum(lower, width / 2), _TAIL_WIDTH_FACTOR * width))

    def check_nonnegativity(self, images: Array, noise_images: Array) -> tuple[Array, Array]:
        """Return (batch, 1) masks: a cell is negative; none is, although many are 0 where `noise_images` are not."""
        cells, noise = (compute_cell_means(batch, self._side) for batch in (images, noise_images))
        tolerance = 1e-4 * compute_rms(cells)  # rounding
        zero_count = ((abs(cells) < tolerance) & (abs(noise) > tolerance)).sum(axis=1, keepdims=True)
        has_negative_cell = (cells < -tolerance).sum(axis=1, keepdims=True) > 0
        return has_negative_cell, (zero_count >= _MIN_SAMPLES) & ~has_negative_cell


class NoiseBounds:
    """Bounds on the standard deviation of a reading's noise, from the (batch, rank) centered coefficients of `modes`.

    All bounds and noise levels are (batch, 1).
    """

    def __init__(self, modes: Modes) -> None:
        fine = _sample_indices(np.argsort(modes.snr.value, kind="stable")[: (modes.rank + 1) // 2])
        self._fine_indices, self._whitening = Constant(fine), Constant(modes.noise_variance.value[fine] ** -0.5)
        self._spectral_bound = _SpectralBound(modes) if modes.has_resolved_spectrum else None
        # The blurred image is as informative as the deblurred one, and needs no iterations.
        self._modes = modes = modes.unblurred

        # Corners of squares about as wide as the finest detail that the patterns resolve.
        (height, width), lag = modes.patterns.shape, math.ceil(modes.sampling_rate**-0.5)
        corners = np.arange(height * width).reshape(height, width)[: max(0, height - lag), : max(0, width - lag)]
        corners = _sample_indices(corners.ravel())
        self._corners = Constant((corners + np.array([[0], [lag], [lag * width], [lag * width + lag]])).ravel())
        self._unit_roughness, self._histogram_bound = 0.0, None
        if len(corners) >= _MIN_SAMPLES and not modes.is_iterative:
            samples = np.random.default_rng(1).standard_normal((int(np.clip(2048 // modes.rank, 1, 16)), modes.rank))
            noise_images = modes.synthesize_images(samples * modes.noise_variance.value**0.5)
            low, high = (self._compute_roughness(noise_images, quantile).mean() for quantile in (0.25, 0.9))
            self._unit_roughness = float(low * (low > 1e-3 * high))
            self._histogram_bound = _HistogramBound.from_modes(modes, noise_images)

    def _compute_roughness(self, images: Array, quantile: float = 0.25) -> Array:
        """Return a `quantile` of the magnitudes of the mixed second differences of (batch, H, W) `images`."""
        pixels = take_indices(images.reshape(len(images), -1), self._corners).reshape(len(images), 4, -1)
        return compute_abs_quantile(pixels[:, 0] - pixels[:, 1] - pixels[:, 2] + pixels[:, 3], quantile)

    def compute_upper_bound(self, centered: Array, quantization: Array | float, images: Array | None = None) -> Array:
        """Return the largest noise level that the finest modes and the smoothest image regions allow.

        `quantization` is the quantization noise, which is present even in modes that are exactly 0. `images` are
        synthesized from `centered` unless they are passed.
        """
        xp = get_namespace(centered)
        fine = take_indices(centered, self._fine_indices) * self._whitening.cast_like(centered)
        # A grating leaves many modes at 0. The lower quartile detects that, with a relative error of 1.7 / sqrt(n).
        quartile = compute_abs_quantile(fine, 0.25) * ((1 + 5 / fine.shape[1] ** 0.5) / _HALF_NORMAL_QUARTILE)
        upper = xp.minimum(compute_trimmed_std(fine), quartile + _HIDDEN_NOISE_FACTOR * quantization)
        upper = xp.maximum(upper, quantization + 0 * upper)
        if self._unit_roughness:
            images = self._modes.synthesize_images(to_float32(centered)) if images is None else images
            upper = xp.minimum(upper, self._compute_roughness(images) / self._unit_roughness)
        return _UPPER_BOUND_FACTOR * upper

    def check_nonnegativity(self, z: Array, variances: Array) -> tuple[Array, Array]:
        """Return two (batch, 1) masks: the coefficients `z` require noise; they exclude these (batch, len) `variances`.

        Noise makes about half of the image's black cells negative. Exact readings of a binary scene, which are
        integers like counts, leave them all at 0.
        """
        if not self._histogram_bound:
            return (z[:, :1] < -math.inf,) * 2
        modes, probe = self._modes, Constant(np.random.default_rng(0).standard_normal(variances.shape[1]))
        noise_images = modes.synthesize_images(modes.decode_readings(probe.cast_like(z) * variances**0.5))
        return self._histogram_bound.check_nonnegativity(modes.synthesize_images(z), noise_images)

    def __call__(
        self, centered: Array, mean: Array, ml_noise: Array, quantization: Array | float
    ) -> tuple[Array, Array]:
        """Return the lower bound, and the natural-image estimate `ml_noise` clipped to the bounds."""
        xp = get_namespace(centered)
        images = self._modes.synthesize_images(to_float32(centered)) if self._histogram_bound else None
        lower, upper = 0 * mean, self.compute_upper_bound(centered, quantization, images)
        if self._histogram_bound:
            lower, upper = self._histogram_bound.compute_bounds(images, mean, upper, ml_noise)
        ml_noise = xp.minimum(xp.maximum(ml_noise, lower), upper)
        if self._spectral_bound:
            plateau = self._spectral_bound.compute_lower_bound(centered)
        else:  # accept `ml_noise` if it explains less than half of the variance
            total_std = compute_rms(centered / self._modes.noise_variance.cast_like(centered) ** 0.5)
            plateau = ml_noise * (2 * ml_noise**2 < total_std**2)
        return xp.minimum(xp.maximum(lower, plateau), upper), ml_noise
