"""Matrix-free modes of blurred patterns, built from the modes of the sharp patterns."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from singlepixel.arrays import (
    Array,
    Constant,
    NDArray,
    compute_dot,
    compute_rms,
    flatten_batch,
    get_namespace,
    to_float32,
)
from singlepixel.inference.modes.base import TINY, Modes
from singlepixel.inference.modes.covariance import ModeCovariance
from singlepixel.inference.prior import apply_prior_covariance, compute_band_weights, compute_prior_spectrum
from singlepixel.patterns.blurred import BlurredPatterns

_MAX_ITERATIONS = 100
_TOLERANCE_BY_ITEMSIZE = {4: 1e-2, 8: 1e-8}
"""Loose for float32, which solvers use: each of their iterations corrects the residual of the previous one."""
_MIN_TRANSMISSION = 1e-8
"""The smallest fraction of a mode's power that the blur transmits, which is about the rounding error."""
_FIXED_POINT_ITERATIONS, _FIXED_POINT_CG_ITERATIONS = 5, 60
"""Starting from a ratio that is too high, these give an image within 0.2 dB of that for the true ratio."""


class BlurredModes(Modes):
    """The `sharp` modes Q applied to the blurred scene: ``B = Q H'`` for the blur H. Its rows are not orthogonal."""

    has_resolved_spectrum = False  # the modes leak into each other

    def __init__(self, patterns: BlurredPatterns, sharp: Modes, use_identity_prior: bool) -> None:
        self._sharp, self._blur, (height, width) = sharp, patterns.blur, patterns.shape
        # The squared transfer function at the DCT frequencies, averaged over both diagonal orientations.
        power = abs(np.fft.fft2(self._blur.psf, (2 * height, 2 * width))) ** 2
        mirrored_rows = -np.arange(height)
        mirrored_power = power[mirrored_rows, :width]
        transfer = ((power[:height, :width] + mirrored_power) / 2).ravel()
        bands = flatten_batch(compute_band_weights(patterns.shape))
        prior = compute_prior_spectrum(patterns.shape).ravel()
        energy = sharp.band_fractions.value / bands.max(axis=1)  # the fraction of each mode's energy in each band

        def compute_transmission(spectrum: Array) -> Array:
            return (energy @ (bands @ (spectrum * transfer)) / (energy @ (bands @ spectrum))).clip(_MIN_TRANSMISSION)

        norms = sharp.squared_norms.value * compute_transmission(np.ones_like(prior))
        signal, noise = sharp.signal_variance.value * compute_transmission(prior), sharp.noise_variance.value
        super().__init__(patterns, signal, noise, sharp.band_fractions.value, sharp.leverage.value, norms)
        self.uses_prior_weighting, self.shared_noise_variance = not use_identity_prior, sharp.shared_noise_variance
        self._diagonal = Constant(norms if use_identity_prior else signal)

    @property
    def value_count(self) -> int:
        return 2 * self._sharp.value_count

    @property
    def unblurred(self) -> Modes:
        return self._sharp

    def decode_readings(self, readings: Array) -> Array:
        return self._sharp.decode_readings(readings)

    def encode_coefficients(self, coefficients: Array) -> Array:
        return self._sharp.encode_coefficients(coefficients)

    def analyze_images(self, images: Array) -> Array:
        return self._sharp.analyze_images(self._blur.apply_adjoint(images))

    def apply_adjoint(self, coefficients: Array) -> Array:
        return self._blur(self._sharp.apply_adjoint(coefficients))

    def create_covariance(self, spectrum: NDArray, variances: NDArray) -> ModeCovariance:
        if (gains := self._blur.dct_gains) is None:
            return super().create_covariance(spectrum, variances)
        return self._sharp.create_covariance(spectrum * (gains.value**2 + _MIN_TRANSMISSION**2), variances)

    @cached_property
    def _correction_covariance(self) -> ModeCovariance:
        """``B C B'``, or ``B B'`` under the identity prior."""
        if self.uses_prior_weighting:
            return self.prior_covariance
        return self.create_covariance(np.ones(self.patterns.shape), self._diagonal.value)

    def synthesize_images(self, coefficients: Array) -> Array:
        return self.compute_correction(coefficients, 1.0)

    def compute_correction(self, residual: Array, gain: Array) -> Array:
        """Return ``C B' (B C B' + R)^-1 residual``, with the diagonal R that gives `gain` for uncorrelated modes.

        C is the identity under the identity prior. A plain gain per mode would amplify the noise between modes.
        """
        diagonal, gain = self._diagonal.cast_like(residual), gain + _MIN_TRANSMISSION
        ridge, tolerance = diagonal * abs(1 - gain) / gain, _TOLERANCE_BY_ITEMSIZE[residual.dtype.itemsize]
        images = self.apply_adjoint(
            self._correction_covariance.solve_weights(residual, ridge, _MAX_ITERATIONS, tolerance)
        )
        return apply_prior_covariance(images) if self.uses_prior_weighting else images

    def refine_noise(self, centered: Array, diagonal_noise: Array, compute_max_ratio: Callable[[], Array]) -> Array:
        """Maximize the marginal likelihood by MacKay's fixed-point iteration.

        With ``w = (B C B' + ratio N)^-1 z``, the noise variance is the energy of the residual ``ratio N w`` divided
        by its degrees of freedom ``tr(ratio N (B C B' + ratio N)^-1)``, which one Hutchinson probe estimates.
        """
        xp, scale, batch_size = get_namespace(centered), compute_rms(centered, floor=TINY), len(centered)
        z, ratio = to_float32(centered / scale), to_float32(compute_max_ratio())
        noise = self.noise_variance.cast_like(z)
        probe = 0 * z + Constant(np.random.default_rng(0).choice([-1.0, 1.0], self.rank)).cast_like(z) * noise**0.5
        for _ in range(_FIXED_POINT_ITERATIONS):
            w = self.solve_dual_weights(xp.concat([z, probe]), xp.concat([ratio] * 2), _FIXED_POINT_CG_ITERATIONS, 0.01)
            w, trace = w[:batch_size], (ratio * compute_dot(probe, w[batch_size:])).clip(1e-6, self.rank - 1)
            variance = ratio**2 * compute_dot(w, noise * w) / trace
            ratio = variance * (self.rank - trace) / abs(compute_dot(w, z - ratio * noise * w)).clip(TINY, None)
        return scale * variance**0.5
