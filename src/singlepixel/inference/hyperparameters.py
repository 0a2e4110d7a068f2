"""Empirical Bayes estimation of the scene's mean and variance, the noise level and the detector offset.

The model of the readings is::

    y = A x + offset + noise * N(0, I),        x ~ N(mean, prior_scale * C)

where C is the prior covariance. In modes, y splits into two independent parts:

- The redundancy residuals, which no scene explains: the sums of pairs, phase steps and repeats. With enough degrees
  of freedom, they measure the noise and the offset (`residuals.py`).
- The coefficients z, with ``var(z_i) = prior_scale * signal_variance_i + noise^2 * noise_variance_i``. Their marginal
  likelihood is maximized over the remaining unknowns (`likelihood.py`).

C models natural images, so the marginal likelihood attributes beads, spokes and speckle to noise. Without residuals,
its estimate is therefore only an upper bound, and solvers use the part that no scene explains (`noise_bounds.py`).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from singlepixel.arrays import Array, Constant, compute_dot, get_namespace, is_tensor, to_float32
from singlepixel.inference.likelihood import GlsFit, MarginalLikelihood
from singlepixel.inference.modes import Modes
from singlepixel.inference.modes.base import TINY
from singlepixel.inference.modes.cache import MODES_CACHE
from singlepixel.inference.noise_bounds import NoiseBounds
from singlepixel.inference.noise_statistics import estimate_quantization_noise
from singlepixel.inference.residuals import RedundancyResiduals
from singlepixel.inference.shot_noise import (
    MIN_NORMAL_COUNT,
    compute_flux,
    compute_mode_variances,
    detect_counter_gain,
    has_smooth_regions,
    has_uneven_flux,
    is_consistent_with_noise,
    is_dominated_by_shot_noise,
)

_OFFSET_THRESHOLD_SIGMAS = 5.0
"""Higher than the threshold for residuals, because scenes have heavier tails than a Gaussian."""
_RESIDUAL_BOUND_FACTOR = 1.5
"""Residuals may exceed the noise's upper bound by this factor. More is a disturbance that cancels in the image."""
_MAX_TOTAL_ERROR_SIGMAS = 6.0
"""Readings that contradict the all-on reading by more than this contain an offset. In counts, it is 4.2 of that
reading's own standard deviations."""


@dataclass
class SceneEstimate:
    """The estimated hyperparameters of a batch of scenes. Fields are (batch, 1) unless stated otherwise."""

    centered_coefficients: Array
    """The (batch, rank) coefficients with the mean and the offset subtracted."""
    mean: Array
    prior_scale: Array
    """The factor on the prior covariance, which is about the variance of a pixel."""
    offset: Array
    noise: Array
    """The standard deviation of a reading's noise: specified, measured, or the part that cannot be texture."""
    natural_image_estimate: tuple[Array, Array]
    """The maximum-likelihood `noise` and `prior_scale` if the scene is a natural image."""
    is_noise_inferred: Array
    """True where the noise was inferred from the scene's statistics, rather than specified or measured."""
    is_noise_ambiguous: Array
    """True where most modes could be either noise or texture, and were kept as texture."""
    relative_variances: Array | None = None
    """For shot noise, the (batch, len) variance of each reading divided by ``noise^2``."""
    measured_noise: Array | None = None
    """The standard deviation of a reading where residuals measure it, including disturbances that cancel."""
    mean_correction: Array | float = 0.0
    """The part of `mean` that corrects the noise of the all-on reading, from the other readings."""

    @property
    def noise_to_signal_ratio(self) -> Array:
        """``noise^2 / prior_scale``, clipped so that it does not overflow float32 for a uniform scene."""
        return (self.noise**2 / self.prior_scale).clip(None, 1e18)

    @property
    def noise_upper_bound(self) -> Array:
        """The noise level if all fine detail that could be noise is noise."""
        return get_namespace(self.noise).maximum(self.noise, self.natural_image_estimate[0])

    @property
    def reported_noise(self) -> Array:
        """The standard deviation of one reading, which is the same for every method; for shot noise, its RMS.

        Unless it is specified or measured, it is the maximum-likelihood value, which can include fine texture.
        """
        if self.measured_noise is not None:
            return self.measured_noise
        noise, variances = self.noise_upper_bound, self.relative_variances
        return noise if variances is None else noise * variances.mean(axis=1, keepdims=True) ** 0.5

    @property
    def with_natural_image_prior(self) -> Self:
        """A copy that uses `natural_image_estimate`. The network was trained on it, and separates texture itself."""
        return replace(self, noise=self.natural_image_estimate[0], prior_scale=self.natural_image_estimate[1])

    def compute_noise_profile(self, modes: Modes, exponent: float = 1.0) -> Array:
        """Return the factor by which shot noise scales each mode's noise variance: 1, or (batch, rank) in float32.

        An `exponent` below 1 compresses the factors towards their mean.
        """
        if self.relative_variances is None:
            return 1.0
        profile = to_float32(compute_mode_variances(modes, self.relative_variances))
        weights = modes.noise_variance.cast_like(profile)[None]
        return profile**exponent * (compute_dot(profile, weights) / weights.sum()) ** (1 - exponent)


class HyperparameterEstimator:
    """Computes a `SceneEstimate` from readings taken with one set of `modes`.

    Without `estimate_noise`, each call should specify the noise. Without `estimate_offset`, the offset is taken as 0.
    """

    def __init__(self, modes: Modes, estimate_noise: bool = False, estimate_offset: bool = False) -> None:
        self.modes = modes
        self._measures_noise = estimate_noise and self._residuals.is_noise_identifiable
        self._measures_offset = estimate_offset and self._residuals.is_offset_identifiable
        self._fits_offset = estimate_offset and not self._measures_offset
        has_offset = self._fits_offset or modes.shared_noise_variance > 0
        self._likelihood = MODES_CACHE.get_derived(MarginalLikelihood, modes, has_offset)
        self._mask_sums, self._max_mask_sum = Constant(modes.patterns.sums), float(abs(modes.patterns.sums).max())

    @cached_property
    def _residuals(self) -> RedundancyResiduals:
        return MODES_CACHE.get_derived(RedundancyResiduals, self.modes)

    @cached_property
    def noise_bounds(self) -> NoiseBounds:
        return MODES_CACHE.get_derived(NoiseBounds, self.modes)

    @cached_property
    def _has_uneven_flux(self) -> bool:
        return not self.modes.is_iterative and has_uneven_flux(self.modes.patterns)

    def __call__(self, readings: Array, noise: Array | None) -> SceneEstimate:
        """Estimate from (batch, len) float64 `readings`. `noise` is (batch, 1), or None to estimate it too."""
        xp, modes = get_namespace(readings), self.modes
        offset = r = xp.zeros_like(readings[:, :1])
        is_redundant = (noise is None or self._measures_offset or xp.any(noise)) and len(modes.patterns) > modes.rank
        if is_redundant:
            fitted_offset, r = self._residuals.fit_offset(readings)
            offset = fitted_offset * self._measures_offset * self._residuals.is_offset_significant(fitted_offset, r)
        z = modes.decode_readings(readings - offset)
        if noise is not None:
            estimate = self.from_coefficients(z, noise)
        elif self._measures_noise:
            estimate = self._estimate_from_residuals(readings - offset, z, r)
        else:
            estimate = self._estimate_from_spectrum(readings, z)
        # The decoded total flux is that of the all-on pattern alone, although every reading measures it.
        max_error = _MAX_TOTAL_ERROR_SIGMAS * estimate.noise
        if modes.shared_noise_variance:
            # An error of -e in the all-on reading was fitted as an offset of e and a total that is lower by 2 e.
            is_noise = 2 * abs(estimate.offset) < modes.shared_noise_variance**0.5 * max_error
            correction = 2 * estimate.offset * is_noise / modes.patterns.pixels
        elif is_redundant:
            correction = self._residuals.fit_mean(fitted_offset, r)
            correction = correction * (abs(correction) * self._max_mask_sum < max_error)
        else:
            correction = 0 * offset
        mean, offset = estimate.mean + correction, estimate.offset + offset
        return replace(estimate, mean=mean, offset=offset, mean_correction=correction)

    def correct_readings(self, readings: Array, estimate: SceneEstimate) -> Array:
        """Return the (batch, len) `readings` without their offset, and with the total flux of `estimate`."""
        return readings - estimate.offset + estimate.mean_correction * self._mask_sums.cast_like(readings)

    def _estimate_from_residuals(self, readings: Array, z: Array, r: Array) -> SceneEstimate:
        """Estimate with the noise that the redundancy residuals `r` measure. `z` are the decoded `readings`."""
        xp, residuals = get_namespace(z), self._residuals
        measured_noise = residuals.estimate_noise(r)
        upper_bound = self.noise_bounds.compute_upper_bound(z, estimate_quantization_noise(readings))
        estimate = self.from_coefficients(z, xp.minimum(measured_noise, _RESIDUAL_BOUND_FACTOR * upper_bound))
        if self._has_uneven_flux and xp.any(is_shot := residuals.detect_shot_noise(readings, r)):
            flux = self._predict_flux(estimate)
            estimate = self._refit_shot_noise(z, estimate, is_shot, residuals.estimate_noise(r, flux) ** 2 * flux)
            measured_noise = xp.where(is_shot, estimate.reported_noise, measured_noise)
        return replace(estimate, measured_noise=measured_noise)

    def _estimate_from_spectrum(self, readings: Array, z: Array) -> SceneEstimate:
        """Estimate without redundancy: with Poisson noise if the `readings` are counts, and else from the bounds."""
        xp, modes, quantization = get_namespace(z), self.modes, estimate_quantization_noise(readings)
        estimate = self.from_coefficients(z, 0 * quantization, quantization >= 0, quantization)
        if not xp.any(gain := detect_counter_gain(readings, 12**0.5 * quantization)):
            return estimate
        if self._has_uneven_flux:
            variances = gain * self._predict_flux(estimate) + TINY
            is_shot = self._detect_uneven_counts(readings, z, estimate, gain, variances)
            return self._refit_shot_noise(z, estimate, is_shot, variances) if xp.any(is_shot) else estimate
        # Dark counts have shot noise too. The mean of signed readings is near 0, so they fail the test.
        noise = (gain * abs(readings.mean(axis=1, keepdims=True))) ** 0.5
        centered, upper_bound = estimate.centered_coefficients, estimate.noise_upper_bound
        is_shot = is_dominated_by_shot_noise(modes, centered, noise, gain, upper_bound)
        return self.from_coefficients(z, noise, ~is_shot, quantization) if xp.any(is_shot) else estimate

    def _detect_uneven_counts(
        self, readings: Array, z: Array, estimate: SceneEstimate, gain: Array, variances: Array
    ) -> Array:
        """Return a (batch, 1) mask: whether integer `readings` of uneven flux have Poisson noise of `variances`."""
        modes, centered, polarity = self.modes, estimate.centered_coefficients, 1 - 2.0 * (estimate.mean < 0)
        is_noisy, is_exact = self.noise_bounds.check_nonnegativity(polarity * z, gain * abs(readings))
        is_low_count = variances.mean(axis=1, keepdims=True) < MIN_NORMAL_COUNT * gain**2
        is_shot = is_consistent_with_noise(modes, centered, variances, is_noisy & is_low_count) & ~is_exact
        return is_shot & ~has_smooth_regions(modes, centered, gain * abs(readings)) if is_shot.any() else is_shot

    def from_coefficients(
        self, z: Array, noise: Array, is_inferred: Array | None = None, quantization: Array | float = 0.0
    ) -> SceneEstimate:
        """Estimate from (batch, rank) coefficients `z` and the (batch, 1) standard deviation `noise`.

        Where the (batch, 1) mask `is_inferred` is true, `noise` is ignored and inferred from `z`. `quantization` is
        the standard deviation of the readings' quantization noise.
        """
        xp, likelihood, ml_noise = get_namespace(z), self._likelihood, noise
        grid = likelihood.fit_grid(z)
        if is_inferred is not None:
            noise, ml_noise = (xp.where(is_inferred, std, noise) for std in self._infer_noise(z, grid, quantization))
            if self.modes.is_blurred:  # deblurring amplifies any noise that the network keeps as possible texture
                is_inferred, ml_noise = is_inferred & (noise < ml_noise), xp.maximum(noise, ml_noise)
        ratio = likelihood.estimate_ml_ratio(grid, ml_noise**2)
        fit, scale = likelihood.fit_all(z, ratio) if likelihood.is_subsampled else likelihood.select_fit(grid, ratio)
        # With 0/1 masks, the noise of the all-on reading acts as an offset. This is its posterior mean.
        offset_snr = self.modes.shared_noise_variance * ml_noise**2 * fit.offset_precision / scale
        offset = fit.offset * offset_snr / (1 + offset_snr)
        if self._fits_offset:
            offset = xp.where(self._is_offset_significant(z, fit, scale, ratio), fit.offset, offset)
        centered, mean = likelihood.subtract_mean(z, fit, offset)
        ml_estimate = (ml_noise, scale + TINY)
        if is_inferred is None:
            is_inferred = noise < 0  # all false
        else:
            scale = likelihood.select_fit(grid, likelihood.estimate_ml_ratio(grid, noise**2))[1]
        is_ambiguous = (ml_noise > 2 * noise) & (ratio > self.modes.median_snr)
        return SceneEstimate(centered, mean, scale + TINY, offset, noise, ml_estimate, is_inferred, is_ambiguous)

    def _infer_noise(self, z: Array, grid: GlsFit, quantization: Array | float) -> tuple[Array, Array]:
        """Return the noise's (batch, 1) lower bound, and its maximum-likelihood value for a natural image."""
        ratio = self._likelihood.estimate_ml_ratio(grid)
        fit, scale = self._likelihood.select_fit(grid, ratio)
        offset = fit.offset * self._is_offset_significant(z, fit, scale, ratio)
        centered, mean = self._likelihood.subtract_mean(z, fit, offset)

        def compute_max_ratio() -> Array:
            return self.noise_bounds.compute_upper_bound(centered, quantization) ** 2 / scale + TINY

        ml_noise = self.modes.refine_noise(centered, (ratio * scale) ** 0.5, compute_max_ratio)
        return self.noise_bounds(centered, mean, ml_noise, quantization)

    def _predict_flux(self, estimate: SceneEstimate) -> Array:
        """Return the (batch, len) light in each reading, predicted from the diagonal Wiener filter's image."""
        estimate = estimate.with_natural_image_prior
        gain = self.modes.compute_gain(estimate.noise_to_signal_ratio)
        images = estimate.mean[..., None] + self.modes.compute_correction(estimate.centered_coefficients, gain)
        return compute_flux(self.modes.patterns, images)

    def _refit_shot_noise(self, z: Array, estimate: SceneEstimate, is_shot: Array, variances: Array) -> SceneEstimate:
        """Repeat the white-noise `estimate`, with the readings' (batch, len) `variances` known where `is_shot`."""
        xp, profile = get_namespace(z), compute_mode_variances(self.modes, variances)
        # The network receives one noise level. It is that of the bright regions, which hold most of the noise energy.
        energies = profile * self.modes.noise_variance.cast_like(z) + TINY
        mean_variance = compute_dot(profile, energies) / energies.sum(axis=1, keepdims=True) + TINY
        noise = xp.where(is_shot, mean_variance**0.5, estimate.noise)
        refitted = self.from_coefficients(z, noise, estimate.is_noise_inferred & ~is_shot)
        # White noise of that level would explain a small object too, so the other methods' prior uses the RMS level.
        rms_scale = self.from_coefficients(z, variances.mean(axis=1, keepdims=True) ** 0.5).prior_scale
        prior_scale = xp.where(is_shot, rms_scale, refitted.prior_scale)
        relative_variances = xp.where(is_shot, variances / mean_variance, 1.0)
        return replace(refitted, prior_scale=prior_scale, relative_variances=relative_variances)

    def _is_offset_significant(self, z: Array, fit: GlsFit, scale: Array, ratio: Array) -> Array:
        """Return the (batch, 1) outcome of a Wald test that ``fit.offset`` is not caused by the scene."""
        modes, score = self.modes, fit.offset**2 * fit.offset_precision / (_OFFSET_THRESHOLD_SIGMAS**2 * scale)
        if not is_tensor(z) and not (score > 1).any():  # for a tensor, the test would synchronize with the GPU
            return score > 1
        raw, corrected = (self._likelihood.subtract_mean(z, fit, offset)[0] for offset in (0 * ratio, fit.offset))
        variances = scale * (modes.signal_variance.cast_like(z) + ratio * modes.noise_variance.cast_like(z))
        score = score / modes.compute_offset_inflation(corrected, variances)
        # A checkerboard raises some modes equally. Subtracting that as an offset would fill the modes that are 0, so
        # the offset must also reduce the weighted l1 norm.
        return (score > 1) & (compute_dot(abs(raw) - abs(corrected), variances**-0.5) > 0)
