"""The interface through which solvers use any family of patterns, and the default Gaussian solvers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from singlepixel.arrays import Array, Constant, NDArray, compute_dot
from singlepixel.inference.conjugate_gradients import solve_least_squares
from singlepixel.inference.modes.covariance import ModeCovariance
from singlepixel.inference.prior import apply_prior_covariance, compute_prior_spectrum
from singlepixel.patterns import Patterns
from singlepixel.patterns.blurred import BlurredPatterns
from singlepixel.patterns.dct import apply_dct_filter

TINY = 1e-30
"""Added to denominators and to arguments of logarithms. It is a normal number in float32."""
_PSEUDOINVERSE_ITERATIONS, _PSEUDOINVERSE_TOLERANCE = 40, 1e-11


class Modes(ABC):
    """Linear combinations of the readings in which both the signal and the noise are nearly uncorrelated.

    The coefficients of an image x are ``z = B x + noise``, with a diagonal noise covariance N. With the prior
    covariance C, the Wiener filter is then close to one gain per mode, ``snr / (snr + ratio)``, where `ratio` is the
    variance of a reading's noise divided by the prior's scale. Each subclass overrides the methods for which its
    structure gives a better algorithm, so that callers need not choose one.

    Coefficients are (batch, rank), images are (batch, H, W), and ratios are (batch, 1) or (batch, rank).

    Parameters
    ----------
    patterns : Patterns
    signal_variance, noise_variance : (rank,) arrays
        Each mode's variance under the unit prior, and under reading noise of unit variance.
    band_fractions : (rank, BAND_COUNT) array or None
        The fraction of each frequency band that each mode measures; None if a subclass computes it on demand.
    leverage : (H, W) array, optional
        How far the readings determine each pixel, from 0 to 1; uniform by default.
    squared_norms : (rank,) array or float
        The squared norms of the rows of B.
    """

    is_exact = False
    """Whether the modes are exactly uncorrelated under the prior."""

    is_scrambled = False
    """Whether every mode mixes low and high spatial frequencies equally."""

    is_iterative = False
    """Whether `synthesize_images` runs an iterative solver, with many products with the masks."""

    initial_iteration_count = 0
    """The iterations that an adequate initial image needs. It is 0 unless the modes are strongly correlated."""

    uses_prior_weighting = False
    """Whether `synthesize_images` returns the most probable image under the prior, not the minimum-norm image."""

    shared_noise_variance = 0.0
    """The variance of the apparent offset that reading noise of unit variance causes."""

    def __init__(
        self,
        patterns: Patterns,
        signal_variance: NDArray,
        noise_variance: NDArray,
        band_fractions: NDArray | None,
        leverage: NDArray | None = None,
        squared_norms: NDArray | float = 1.0,
    ) -> None:
        self.patterns, self.rank = patterns, len(signal_variance)
        self.signal_variance, self.noise_variance = Constant(signal_variance), Constant(noise_variance)
        self.snr = Constant(signal_variance / noise_variance)
        if band_fractions is not None:
            self.band_fractions = Constant(band_fractions)
        self.squared_norms = Constant(squared_norms * np.ones_like(signal_variance))
        self.noise_gain = Constant(noise_variance / squared_norms)
        """Each mode's noise variance in image units, for reading noise of unit variance."""
        self.is_complete, self.sampling_rate = self.rank == patterns.pixels, min(1.0, self.rank / patterns.pixels)
        self.leverage = Constant(np.full(patterns.shape, self.sampling_rate) if leverage is None else leverage)
        self.median_snr = float(np.median(self.snr.value))
        self.median_noise_gain = float(np.median(self.noise_gain.value))

    @abstractmethod
    def decode_readings(self, readings: Array) -> Array:
        """Convert (batch, len) `readings` to coefficients."""

    @abstractmethod
    def analyze_images(self, images: Array) -> Array:
        """Return ``B x``: the coefficients of noiseless readings of `images`."""

    @abstractmethod
    def apply_adjoint(self, coefficients: Array) -> Array:
        """Return ``B' z``, the adjoint of `analyze_images`."""

    @abstractmethod
    def synthesize_images(self, coefficients: Array) -> Array:
        """Return images that have these `coefficients`: a right inverse of `analyze_images`."""

    def encode_coefficients(self, coefficients: Array) -> Array:
        """Return the (batch, len) noiseless readings that decode to `coefficients`."""
        return self.patterns.measure(self.synthesize_images(coefficients))

    def compute_gain(self, ratio: Array) -> Array:
        """Return each mode's Wiener gain at the noise-to-signal `ratio`."""
        snr = self.snr.cast_like(ratio)
        return snr / (snr + ratio)

    def compute_correction(self, residual: Array, gain: Array) -> Array:
        """Return the image update that removes the fraction `gain` of each coefficient's `residual`."""
        return self.synthesize_images(gain * residual)

    def filter_residual(self, residual: Array, ratio: Array) -> Array:
        """Return the image update of one data-consistency step: an inexpensive Wiener filter of `residual`."""
        return self.compute_correction(residual, self.compute_gain(ratio))

    def compute_initial_image(self, coefficients: Array, ratio: Array) -> tuple[Array, Array]:
        """Return an inexpensive Wiener estimate of zero-mean scenes, and the residual that it leaves in each mode."""
        images = self.apply_wiener_filter(coefficients, ratio, self.initial_iteration_count)
        if self.initial_iteration_count:
            return images, coefficients - self.analyze_images(images)
        return images, (1 - self.compute_gain(ratio)) * coefficients

    def solve_dual_weights(self, coefficients: Array, ratio: Array, max_iterations: int, tolerance: float) -> Array:
        """Return ``(B C B' + ratio N)^-1 z``, by preconditioned conjugate gradients."""
        noise = ratio * self.noise_variance.cast_like(coefficients)
        return self.prior_covariance.solve_weights(coefficients, noise, max_iterations, tolerance)

    def create_covariance(self, spectrum: NDArray, variances: NDArray) -> ModeCovariance:
        """Return the modes' covariance for images with the (H, W) DCT power `spectrum`.

        `variances` approximate its diagonal, for modes that cannot compute it.
        """
        power = Constant(spectrum)

        def apply_covariance(weights: Array) -> Array:
            return self.analyze_images(apply_dct_filter(self.apply_adjoint(weights), power.cast_like(weights)))

        return ModeCovariance(apply_covariance, variances)

    @cached_property
    def prior_covariance(self) -> ModeCovariance:
        """``B C B'``."""
        return self.create_covariance(compute_prior_spectrum(self.patterns.shape), self.signal_variance.value)

    def apply_wiener_filter(self, z: Array, ratio: Array, max_iterations: int, tolerance: float = 0.0) -> Array:
        """Return the posterior mean ``C B' (B C B' + ratio N)^-1 z`` of zero-mean scenes with coefficients `z`.

        The iterations account for correlations between modes; with `max_iterations` of 0 these are ignored.
        """
        if self.is_exact or not max_iterations:
            return self.compute_correction(z, self.compute_gain(ratio))
        weights = self.solve_dual_weights(z, ratio, max_iterations, tolerance)
        images = apply_prior_covariance(self.apply_adjoint(weights))
        if not self.is_complete:
            return images
        # Fine texture converges last, and at full sampling the remaining residual would be the entire error.
        residual = z - self.analyze_images(images) - ratio * self.noise_variance.cast_like(weights) * weights
        return images + self.compute_correction(residual, self.compute_gain(ratio))

    def apply_pseudoinverse(self, readings: Array) -> Array:
        """Return ``A^+ y`` for (batch, len) `readings`. The modes must have been built with the identity prior."""
        images = self.synthesize_images(self.decode_readings(readings))
        if self.uses_prior_weighting or len(self.patterns) <= self.rank:
            return images
        # A fast basis decodes only the differences of redundant readings; least squares also uses their sums.
        return solve_least_squares(self.patterns, readings, _PSEUDOINVERSE_ITERATIONS, _PSEUDOINVERSE_TOLERANCE, images)

    def refine_noise(self, centered: Array, diagonal_noise: Array, compute_max_ratio: Callable[[], Array]) -> Array:
        """Return the (batch, 1) maximum-likelihood noise level, using the modes' correlations where they matter.

        `diagonal_noise` is the estimate that treats the `centered` coefficients as independent. `compute_max_ratio`
        returns an upper bound on the noise-to-signal ratio, for algorithms that need a starting point.
        """
        return diagonal_noise

    def compute_offset_inflation(self, centered: Array, variances: Array) -> Array | float:
        """Return the factor by which structure in the `centered` coefficients inflates a fitted offset's variance."""
        return 1.0

    @property
    def value_count(self) -> int:
        """The approximate size in memory of the modes and their patterns, in numbers."""
        return len(self.patterns) * self.patterns.pixels

    @property
    def unblurred(self) -> "Modes":
        """The modes that treat the blurred scene as the unknown, where the blur is applied as a separate operator."""
        return self

    @property
    def is_blurred(self) -> bool:
        """Whether the patterns include an optical blur, which reconstruction inverts."""
        return isinstance(self.patterns, BlurredPatterns)

    @property
    def is_orthonormal(self) -> bool:
        """Whether `synthesize_images` equals `apply_adjoint`, so that ``B' B`` projects onto the measured subspace."""
        return not (self.uses_prior_weighting or (self.initial_iteration_count and not self.is_scrambled))

    @property
    def has_resolved_spectrum(self) -> bool:
        """Whether the modes resolve the scene's power spectrum. Scrambled modes and those of a small tile do not."""
        tiles = self.patterns.tiles
        return not (self.is_scrambled or self.is_iterative or (tiles is not None and len(tiles) <= 8))

    @cached_property
    def uniform_response(self) -> Constant:
        """The (rank,) coefficients of a scene that is 1 everywhere."""
        return Constant(self.decode_readings(self.patterns.sums[None])[0])

    @cached_property
    def is_mean_observable(self) -> bool:
        """False for zero-mean masks, even if rounding has left them a small mean."""
        snr = self.uniform_response.value**2 / self.signal_variance.value
        return bool(np.sum(snr) > 1e-3)

    def fit_residual_mean(self, coefficients: Array, images: Array) -> Array:
        """Return the (batch, 1, 1) constant that, added to `images`, fits `coefficients` best in least squares."""
        weights, weight_image = (constant.cast_like(images) for constant in self._mean_weights)
        return compute_dot(coefficients, weights)[..., None] - compute_dot(images, weight_image)

    @cached_property
    def _mean_weights(self) -> tuple[Constant, Constant]:
        """The (1, rank) weights that give the least-squares level of a uniform scene, and ``B'`` applied to them."""
        weights = self.uniform_response.value[None] / self.noise_variance.value
        weights = weights / (weights @ self.uniform_response.value + TINY)
        return Constant(weights), Constant(self.apply_adjoint(weights))

    @cached_property
    def offset_response(self) -> Constant:
        """The (rank,) coefficients of an offset of 1 in every reading."""
        return Constant(self.decode_readings(np.ones((1, len(self.patterns))))[0])
