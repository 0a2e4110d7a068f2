"""Image-domain evidence: real scenes have sparse gradients and are nonnegative.

The modes' likelihood hardly constrains a coarse coefficient, but an error in one adds a whole pattern to the image.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from singlepixel.arrays import NDArray, compute_max_abs, flatten_batch, to_float32
from singlepixel.diagnostics.likelihood import RELATIVE_NOISE_FLOOR, Derivatives, ModeBlock, ResidualBlock
from singlepixel.diagnostics.sample_index_map import SampleIndexMap
from singlepixel.diagnostics.student_t import StudentTFit
from singlepixel.inference.conjugate_gradients import solve_cg
from singlepixel.inference.image_gradient import apply_gradient_adjoint, compute_image_gradient

MIN_STRUCTURE_SCORE = 12.0
"""The `structure_score`, in nats, that shuffled readings and noise do not reach."""
MIN_LOG_TV_RATIO = 0.15
"""The `log_tv_ratio` from which an image is a scene. Photos and binary targets have 0.25 or more; shuffled, 0.05."""
LOW_NEGATIVE_FRACTION = 0.03
"""The fraction of a real scene's energy that noise and ringing typically leave below 0."""
HIGH_NEGATIVE_FRACTION = 0.15
"""The fraction that they never reach, even for point sources at a low sampling rate."""
_EXPONENT = 0.7
"""Of the hyper-Laplacian prior. Below 1, one sharp edge costs less than the ringing that would replace it."""
_SMOOTHING = 0.15
"""Gradients below this fraction of the mean count as flat, which keeps the weighted system well conditioned."""
_SAMPLES_PER_MODE = 0.25
"""The effective number of independent gradients per mode. At this value, fault-free scenes select no term."""
_OUTLIER_SIGMAS = 4.0
"""The z-score that one noise value in 16,000 reaches."""
_CG_ITERATIONS, _IRLS_ITERATIONS = 8, 2
"""For the null-space component. Each solve is warm-started from the previous one, so a few iterations suffice."""
_MAX_NULL_SPACE_SIZE = 2**30
"""Pixels times images times modes. Above it the null-space component stays 0: many modes determine the terms."""


def _compute_squared_magnitudes(squares: NDArray) -> NDArray:
    """Return each pixel's smoothed squared gradient magnitude, from the (runs, 2 * pixels) squared components."""
    sums = squares.reshape(len(squares), 2, -1).sum(axis=1)
    return sums + (_SMOOTHING * np.sqrt(sums).mean(axis=1, keepdims=True)) ** 2


@dataclass(frozen=True)
class _HyperLaplacianFit(StudentTFit):
    """Gradients g have the density ``exp(-|g / scale|^p)``, and count as `effective_count` independent samples."""

    effective_count: float

    def compute_weights(self, squares: NDArray) -> NDArray:
        squares = _compute_squared_magnitudes(squares)
        return np.tile(self.effective_count * squares ** (_EXPONENT / 2 - 1) / np.sum(squares ** (_EXPONENT / 2)), 2)

    def compute_nll(self, squares: NDArray) -> NDArray:
        """The scale is that of maximum likelihood."""
        moments = np.mean(_compute_squared_magnitudes(squares) ** (_EXPONENT / 2), axis=1)
        return self.effective_count * np.log(moments) / _EXPONENT


class ImageGradientBlock(ResidualBlock):
    """Replaces `mode_block` with the gradient of the reconstructed image, under a hyper-Laplacian prior.

    The image's unmeasured (null-space) component is chosen by IRLS to keep the first run's edges sharp.
    `compute_residuals` stores that run's image in `image`.
    """

    def __init__(self, mode_block: ModeBlock, mode_fit: StudentTFit) -> None:
        self.modes, self._mode_block, self._mode_fit = mode_block.modes, mode_block, mode_fit
        self._null_image = np.zeros((1, *self.modes.patterns.shape), np.float32)

    def _project_to_null_space(self, images: NDArray) -> NDArray:
        return images - self.modes.apply_adjoint(self.modes.analyze_images(images))

    def _solve_null_images(self, images: NDArray, guide: NDArray, x0: NDArray | None) -> NDArray:
        """Return the null-space components that minimize the squared gradient of `images` where `guide` is flat."""
        squares = _compute_squared_magnitudes(flatten_batch(compute_image_gradient(guide)) ** 2 + 1e-12)
        weights = squares ** (_EXPONENT / 2 - 1)
        weights = (weights / weights.mean()).reshape(images.shape[1:])

        def apply_laplacian(x: NDArray) -> NDArray:
            return self._project_to_null_space(apply_gradient_adjoint(weights * compute_image_gradient(x)))

        def apply_operator(x: NDArray) -> NDArray:
            return apply_laplacian(self._project_to_null_space(x)) + 1e-4 * x  # positive definite despite rounding

        return self._project_to_null_space(solve_cg(apply_operator, -apply_laplacian(images), _CG_ITERATIONS, x0=x0))

    def compute_residuals(self, index_map: SampleIndexMap, series: NDArray, coefficients: NDArray) -> NDArray:
        modes, scales = self.modes, compute_max_abs(coefficients)
        images = modes.synthesize_images(to_float32(coefficients / scales))
        if modes.is_orthonormal and not modes.is_complete and images.size * modes.rank <= _MAX_NULL_SPACE_SIZE:
            for _ in range(_IRLS_ITERATIONS * (1 if self._null_image.any() else 2)):
                self._null_image = self._solve_null_images(images[:1], images[:1] + self._null_image, self._null_image)
            images[:1] += self._null_image
            images[1:] += self._solve_null_images(images[1:], images[:1], None)
        self.image = images[0] * scales[0]
        return flatten_batch(compute_image_gradient(images)) * (scales * modes.median_noise_gain**-0.5)

    def fit_distribution(self, squares: NDArray) -> StudentTFit:
        fit = _HyperLaplacianFit(**vars(self._mode_fit), effective_count=_SAMPLES_PER_MODE * self.modes.rank)
        return replace(fit, nll=fit.compute_nll(squares))

    def compute_derivatives(self, index_map: SampleIndexMap, residuals: NDArray, fit: StudentTFit) -> Derivatives:
        weighted = fit.compute_weights(residuals[None] ** 2 + 1e-20) * residuals
        images = apply_gradient_adjoint(weighted.reshape(1, 2, *index_map.patterns.shape))
        gradient = self.modes.analyze_images(images)[0] * self._mode_block.noise_std / self.modes.median_noise_gain**0.5
        return self._mode_block.compute_derivatives(index_map, gradient * self._mode_fit.variances[0], self._mode_fit)


class ImageStatistics:
    """Statistics of the Wiener-filtered image of whitened (rank,) mode `residuals`, whose mean pixel is `mean`."""

    def __init__(self, block: ModeBlock, residuals: NDArray, distribution: StudentTFit, mean: float) -> None:
        snr, self._modes, self._mean = block.compute_snr(distribution)[0], block.modes, mean
        residuals = residuals * (np.abs(residuals) > RELATIVE_NOISE_FLOOR)  # floating-point error is structured too
        # A mode far above the noise is kept, however small its prior variance.
        noise = distribution.variances[0] / (1 + snr)
        outlier_gains = 1 - _OUTLIER_SIGMAS**2 * noise / (residuals**2 + 1e-300)
        power_gains = np.maximum(snr / (1 + snr), outlier_gains)
        self._gains = np.sqrt(power_gains)
        self._coefficients = residuals * block.noise_std * self._gains

    @property
    def structure_score(self) -> float:
        """The evidence, in nats, that the image has less total variation (TV) than with its modes' signs randomized.

        Shuffled readings score about 0. So does a grating, whose few modes give a similar image with any signs.
        """
        return self._randomization_test[0]

    @property
    def log_tv_ratio(self) -> float:
        """The log of the ratio of the TV with randomized signs to the actual TV."""
        return self._randomization_test[1]

    @property
    def has_structure(self) -> bool:
        return self.structure_score > MIN_STRUCTURE_SCORE

    @cached_property
    def _randomization_test(self) -> tuple[float, float]:
        results = [self._run_randomization_test(self._coefficients, np.sum(self._gains**2))]  # noise is filtered out
        if self._gains.min() < 0.5:  # apparent noise may be points
            results.append(self._run_randomization_test(self._coefficients / self._gains, len(self._gains)))
        return max(results)

    def _run_randomization_test(self, coefficients: NDArray, max_count: float) -> tuple[float, float]:
        """Return the `structure_score` and `log_tv_ratio` of `coefficients`, counted as at most `max_count` modes."""
        coefficients = coefficients / (np.abs(coefficients).max() or 1)
        signs = np.random.default_rng(0).integers(0, 2, len(coefficients)) * 2 - 1
        images = self._modes.synthesize_images(to_float32(np.stack([coefficients, np.abs(coefficients) * signs])))
        gradient = compute_image_gradient(images)
        actual_tv, random_tv = np.sqrt(gradient[:, 0] ** 2 + gradient[:, 1] ** 2).mean(axis=(1, 2)) + 1e-20
        energies = coefficients**2 / self._modes.signal_variance.value
        count = min(3 * energies.sum() ** 2 / (energies @ energies + 1e-300), max_count)  # 3: a Gaussian's kurtosis
        log_ratio = float(np.log(random_tv / actual_tv))
        return log_ratio * float(count), log_ratio

    @cached_property
    def pixels(self) -> NDArray:
        """The (H, W) Wiener-filtered image."""
        coefficients = to_float32(self._coefficients * self._gains)
        return self._mean + self._modes.synthesize_images(coefficients[None])[0].astype(float)

    @cached_property
    def negative_fraction(self) -> float:
        """The fraction of the image's energy that is in negative pixels."""
        return float(np.sum(np.minimum(self.pixels, 0) ** 2) / (np.sum(self.pixels**2) + 1e-300))

    @property
    def minority_sign_fraction(self) -> float:
        """The energy fraction of the rarer sign: 0 for an image of one sign, and at most 0.5."""
        return min(self.negative_fraction, 1 - self.negative_fraction)

    @property
    def has_one_sign(self) -> bool:
        """Whether the image, or its negative, is as nonnegative as a typical scene."""
        return self.minority_sign_fraction < LOW_NEGATIVE_FRACTION

    @property
    def has_mixed_signs(self) -> bool:
        """Whether neither the image nor its negative could be a scene. An image can have neither this nor one sign."""
        return self.minority_sign_fraction > HIGH_NEGATIVE_FRACTION

    @property
    def has_point_source(self) -> bool:
        """Whether one bright peak dominates the unfiltered image, as a pinhole dominates its sidelobes."""
        image = self._mean + self._modes.synthesize_images(to_float32(self._coefficients / self._gains)[None])
        mean_square = np.mean(image**2)
        sidelobe_level = max(-image.min(), _OUTLIER_SIGMAS * np.sqrt(mean_square))
        return bool(image.max() > 2 * sidelobe_level)

    def has_worse_signs(self, other: Self) -> bool:
        """Return whether this image has clearly more energy of the wrong sign than `other`. Light cannot have any."""
        return self.minority_sign_fraction > other.minority_sign_fraction + LOW_NEGATIVE_FRACTION
