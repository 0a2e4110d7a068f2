"""Statistics of masks that are available only as an operator, estimated from a few probe images."""

import numpy as np

from singlepixel.arrays import Array, Constant, NDArray, to_float32
from singlepixel.inference.conjugate_gradients import solve_cg
from singlepixel.inference.modes.base import TINY
from singlepixel.inference.modes.rotation import Rotation
from singlepixel.inference.prior import compute_band_weights, compute_prior_spectrum, get_spectrum_like
from singlepixel.patterns import Patterns
from singlepixel.patterns.dct import apply_dct

SIGNS = np.array([-1, 1], np.float32)
_COARSE_PROBE_COUNT, _RANDOM_PROBE_COUNT = 64, 16
_MIN_WHITE_POWER = 0.6
"""Masks count as white if they have this fraction of their mean power at high frequencies and at every position."""


def compute_local_power(images: NDArray, kernel_sigma: float) -> NDArray:
    """Return the (H, W) mean square over a batch of `images`, smoothed by a Gaussian of `kernel_sigma` pixels."""
    from scipy.ndimage import gaussian_filter

    return gaussian_filter((images**2).mean(axis=0), kernel_sigma)


def _estimate_shrunk_variances(samples: NDArray) -> NDArray:
    """Return the variance of each column of `samples`, with James-Stein shrinkage of the logarithms to their mean."""
    power = (samples**2).mean(axis=0)
    logs, sampling_variance = np.log(power + 1e-6 * power.mean() + TINY), 2 / (len(samples) - 1)
    if logs.var() < 1.5 * sampling_variance:
        return np.full_like(power, power.mean() + TINY)
    return np.exp(logs.mean() + (logs - logs.mean()) * (1 - sampling_variance / logs.var()) + sampling_variance / 2)


class ProbedMasks:
    """The operator ``B = U' A``, where the rotation U puts the responses to the 64 coarsest DCT basis images first.

    Those images hold most of a scene's variance, and cause nearly all of the correlation between readings. The
    contribution of higher frequencies to each coordinate is estimated from random probes.
    """

    def __init__(self, patterns: Patterns) -> None:
        self._patterns, shape, rng = patterns, patterns.shape, np.random.default_rng(0)
        variances = compute_prior_spectrum(shape).ravel()
        coarse_indices = np.argsort(-variances, kind="stable")[:_COARSE_PROBE_COUNT]
        # The probes' DCTs: coarse basis images, then fine detail from the prior, then white fine detail.
        splits = [len(coarse_indices), len(coarse_indices) + _RANDOM_PROBE_COUNT]
        probes = np.zeros((splits[1] + _RANDOM_PROBE_COUNT, patterns.pixels), np.float32)
        probes[splits[0] :] = rng.choice(SIGNS, (2 * _RANDOM_PROBE_COUNT, patterns.pixels))
        probes[splits[0] : splits[1]] *= np.sqrt(variances)
        probes[:, coarse_indices] = np.eye(len(probes), len(coarse_indices))
        chunks = (apply_dct(chunk.reshape(-1, *shape), inverse=True) for chunk in np.array_split(probes, 12))
        readings = np.concat([patterns.measure(chunk) for chunk in chunks]).astype(float)
        readings[0] = patterns.sums / patterns.pixels**0.5  # the response to the mean is too large for float32

        is_paired = patterns.frames_per_pattern == 2 and _has_equal_pair_sums(readings[splits[1] :])
        self.rotation = Rotation(readings[: splits[0]] * np.sqrt(variances[coarse_indices, None]), is_paired)
        z_coarse, z_prior, z_white = np.split(self.rotation(readings), splits)
        self.signal_variance = variances[coarse_indices] @ z_coarse**2 + _estimate_shrunk_variances(z_prior)
        """The diagonal of B C B', for the prior covariance C."""
        self.squared_norms = (z_coarse**2).sum(axis=0) + _estimate_shrunk_variances(z_white)
        """The diagonal of B B'."""

        # 0/1 masks measure the mean thousands of times better than anything else, which would slow convergence.
        weights = (np.median(self.squared_norms) / self.squared_norms).clip(None, 1)
        samples = self.apply_adjoint(to_float32(rng.standard_normal((4, len(weights))) * weights**0.5))
        spectrum, coverage = compute_local_power(apply_dct(samples), 2), compute_local_power(samples, 4)
        self._weights, self._mask_spectrum = Constant(weights), Constant(spectrum)
        self.band_power = np.tensordot(compute_band_weights(shape), spectrum / spectrum.mean())
        """The masks' power in each frequency band, relative to their mean power."""
        self.is_white = bool(min(self.band_power[-2], np.quantile(coverage, 0.05) / coverage.mean()) > _MIN_WHITE_POWER)
        """Whether the masks, like Bernoulli masks, measure all frequencies and all positions about equally."""

    def apply_forward(self, images: Array) -> Array:
        """Return ``B x`` for (batch, H, W) `images`."""
        return self.rotation(self._patterns.measure(images))

    def apply_adjoint(self, coefficients: Array) -> Array:
        """Return ``B' z`` for (batch, rank) `coefficients`."""
        return self._patterns.backproject(self.rotation.apply_adjoint(coefficients))

    def to_images(self, whitened: Array) -> Array:
        """Return ``C^(1/2) u`` for `whitened` DCT coefficients u, in units of the prior's standard deviations."""
        return apply_dct(whitened * get_spectrum_like(whitened, self._patterns.shape) ** 0.5, inverse=True)

    def solve_whitened(self, z: Array, ratio: Array, max_iterations: int) -> Array:
        """Return the (batch, H, W) minimizer u of ``|u|^2 + |B C^(1/2) u - z|^2 / ratio``, by conjugate gradients.

        The preconditioner approximates B'B by the masks' power spectrum.
        """
        variances, weights = get_spectrum_like(ratio, self._patterns.shape), self._weights.cast_like(ratio) / ratio

        def backproject_weighted(values: Array) -> Array:
            return variances**0.5 * apply_dct(self.apply_adjoint(weights * values))

        def apply_hessian(u: Array) -> Array:
            return u + backproject_weighted(self.apply_forward(self.to_images(u)))

        preconditioner = 1 / (1 + variances * self._mask_spectrum.cast_like(ratio) / ratio[..., None])
        return solve_cg(apply_hessian, backproject_weighted(z), max_iterations, 1e-4, preconditioner)


def _has_equal_pair_sums(readings: NDArray) -> bool:
    """Return whether all pairs of `readings` in a row have the same sum, as complementary masks give."""
    sums = readings[:, 0::2] + readings[:, 1::2]
    return bool(np.ptp(sums, axis=1).max() <= 1e-3 * np.abs(readings).max())
