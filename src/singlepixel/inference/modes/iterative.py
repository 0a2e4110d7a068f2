"""Matrix-free modes for sets of masks that are too large to factorize."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from singlepixel.arrays import Array, Constant, compute_dot, compute_max_abs, flatten_batch, get_namespace, to_float32
from singlepixel.inference.modes.base import TINY, Modes
from singlepixel.inference.modes.randomized_probing import SIGNS, ProbedMasks, compute_local_power
from singlepixel.inference.prior import compute_band_weights
from singlepixel.patterns import Patterns
from singlepixel.patterns.dct import apply_dct

_WHITE_ITERATIONS, _COLORED_ITERATIONS = 24, 50
_MIN_RATIO_FACTOR = 68.0
"""n iterations converge for noise-to-signal ratios of at least ``_MIN_RATIO_FACTOR * median_snr / n^2``."""
_CORRECTION_TOLERANCE, _MAX_ITERATIONS = 0.05, 30
"""A data-consistency step may be inexact, because the next step corrects its residual."""
_TEXTURE_MARGIN = 1.1
"""Many scenes have this much more fine detail than their coarse detail predicts, which must not count as noise."""


class IterativeModes(Modes):
    """The readings themselves, rotated to separate the strongest modes. Every inverse is computed iteratively.

    Masks with a white spectrum, such as Bernoulli masks, are treated as scrambled: a correction is the minimum-norm
    update, which takes about three iterations. For other masks (speckle, a beam profile, more masks than pixels) it
    is a Wiener filter, as for factorized masks, and takes fifty. With `use_identity_prior` it always has minimum norm.
    """

    is_iterative = True

    def __init__(self, patterns: Patterns, use_identity_prior: bool = False) -> None:
        self._masks = masks = ProbedMasks(patterns)
        self._use_identity_prior, rank = use_identity_prior, len(masks.signal_variance)
        bands = np.tile((masks.band_power / patterns.pixels).clip(None, 1 / rank), (rank, 1))
        super().__init__(patterns, masks.signal_variance, np.ones(rank), bands, squared_norms=masks.squared_norms)
        self.is_complete = False  # as many masks as pixels need not have full rank
        self.is_scrambled = masks.is_white and rank < patterns.pixels
        self.uses_prior_weighting = not (use_identity_prior or self.is_scrambled)
        # The problem becomes ill-conditioned as the number of readings approaches the number of pixels.
        self.initial_iteration_count = round(_WHITE_ITERATIONS / (1.1 - min(self.sampling_rate, 0.8)))
        if self.uses_prior_weighting:
            self.initial_iteration_count = _COLORED_ITERATIONS
            recovered = self._simulated_energies[0][:-1]
            fractions = np.tensordot(compute_band_weights(patterns.shape), (recovered**2).mean(axis=0)).clip(0, 1)
            local_power = compute_local_power(apply_dct(recovered, inverse=True), 6)
            self.band_fractions = Constant(np.tile(fractions / rank, (rank, 1)))
            self.leverage = Constant((local_power * self.sampling_rate / local_power.mean()).clip(0, 1))

    def decode_readings(self, readings: Array) -> Array:
        return self._masks.rotation(readings)

    def encode_coefficients(self, coefficients: Array) -> Array:
        return self._masks.rotation.apply_adjoint(coefficients)

    def analyze_images(self, images: Array) -> Array:
        return self._masks.apply_forward(images)

    def apply_adjoint(self, coefficients: Array) -> Array:
        return self._masks.apply_adjoint(coefficients)

    def synthesize_images(self, coefficients: Array) -> Array:
        if self._use_identity_prior and coefficients.dtype.itemsize == 8:  # the pseudoinverse needs full accuracy
            return self._solve_min_norm(coefficients, 0, 1e-10, 1000)
        return self._solve_min_norm(coefficients, 0, 1e-3, _MAX_ITERATIONS)

    def compute_correction(self, residual: Array, gain: Array) -> Array:
        inverse_snr = 1 / gain.clip(1e-12, None) - 1
        if self.uses_prior_weighting:
            ratio = inverse_snr[:, -1:] * self.snr.cast_like(gain)[-1]
            return self.apply_wiener_filter(residual, ratio, self.initial_iteration_count)
        damping = inverse_snr * self.squared_norms.cast_like(gain)
        return self._solve_min_norm(residual, damping, _CORRECTION_TOLERANCE, _MAX_ITERATIONS)

    def apply_wiener_filter(self, z: Array, ratio: Array, max_iterations: int, tolerance: float = 0.0) -> Array:
        """Solve in the image domain. `ratio` is raised until `max_iterations` suffice, and `tolerance` is unused."""
        ratio = ratio.clip(self._compute_min_ratio(max_iterations), None)
        return self._masks.to_images(self._masks.solve_whitened(z, ratio, max_iterations))

    def refine_noise(self, centered: Array, diagonal_noise: Array, compute_max_ratio: Callable[[], Array]) -> Array:
        return self.estimate_ml_noise(centered)

    def estimate_ml_noise(self, centered: Array) -> Array:
        """Return the (batch, 1) standard deviation of the noise in `centered` coefficients, by Rao's MINQUE.

        The energies of the Wiener image and of its residual are both linear in the prior's scale and in the noise
        variance. Simulated scenes and noise give the four factors, and the two equations are solved for the variance.
        """
        scale, degrees_of_freedom = compute_max_abs(centered), self.rank - self.patterns.pixels
        z = to_float32(centered / scale)
        if degrees_of_freedom > 0.1 * self.rank:  # overdetermined, so the least-squares residual is noise for any scene
            residual = z - self.analyze_images(self._solve_min_norm(z, 0, 1e-5, 3 * _MAX_ITERATIONS))
            return scale * (compute_dot(residual, residual) / degrees_of_freedom) ** 0.5
        image_energy, residual_energy = self._compute_energies(z)[1:]
        (scene_image, noise_image), (scene_residual, noise_residual) = (
            (float(energies[:-1].mean()), energies[-1].item()) for energies in self._simulated_energies[1:]
        )
        leakage = scene_residual / scene_image
        excess = residual_energy - _TEXTURE_MARGIN * leakage * image_energy
        return scale * (excess / max(noise_residual - leakage * noise_image, TINY)).clip(0, None) ** 0.5

    def _compute_min_ratio(self, iteration_count: int) -> float:
        return _MIN_RATIO_FACTOR * self.median_snr / max(iteration_count, 1) ** 2

    def _compute_energies(self, z: Array) -> tuple[Array, Array, Array]:
        """Return the whitened Wiener images at the minimum ratio, their (batch, 1) energies, and their residuals'."""
        iteration_count = 2 * self.initial_iteration_count // 3  # the energies converge faster than the images
        ratio = get_namespace(z).full_like(z[:, :1], self._compute_min_ratio(iteration_count))
        whitened = self._masks.solve_whitened(z, ratio, iteration_count)
        residual = z - self.analyze_images(self._masks.to_images(whitened))
        return whitened, compute_dot(flatten_batch(whitened), flatten_batch(whitened)), compute_dot(residual, residual)

    @cached_property
    def _simulated_energies(self) -> tuple[Array, Array, Array]:
        """`_compute_energies` for a batch of three scenes from the unit prior, followed by unit noise."""
        rng = np.random.default_rng(1)
        whitened = rng.choice(SIGNS, (3, *self.patterns.shape))
        whitened[:, 0, 0] = 0
        noise = rng.choice(SIGNS, (1, self.rank))
        return self._compute_energies(np.concat([self.analyze_images(self._masks.to_images(whitened)), noise]))

    def _solve_min_norm(self, rhs: Array, damping: Array | float, tolerance: float, max_iterations: int) -> Array:
        """Return ``B' (B B' + damping)^-1 rhs``, by the conjugate residual method, which allows inconsistent `rhs`.

        The solution x and the search direction p are accumulated as images; q is the system matrix times p.
        """
        xp, scaling = get_namespace(rhs), (self.squared_norms.cast_like(rhs) + damping) ** -0.5
        rhs_scale = compute_max_abs(rhs * scaling)
        r = rhs * scaling / rhs_scale
        r_squared = compute_dot(r, r)
        x, p, q, rho, threshold = 0.0, 0.0, 0.0, xp.ones_like(r_squared), tolerance**2 * r_squared
        for _ in range(max_iterations):
            backprojection = self.apply_adjoint(r * scaling)
            operator_r = (self.analyze_images(backprojection) + damping * scaling * r) * scaling
            previous_rho, rho = rho, compute_dot(r, operator_r)
            beta = rho / (previous_rho + TINY)
            p, q = backprojection + beta[..., None] * p, operator_r + beta * q
            # Once rho is at the level of rounding error, r is the part of `rhs` that no image explains.
            is_active = (r_squared > threshold) & (rho > 10 * xp.finfo(r.dtype).eps * r_squared)
            alpha = is_active * rho / (compute_dot(q, q) + TINY)
            x, r = x + alpha[..., None] * p, r - alpha * q
            r_squared = compute_dot(r, r)
            if not xp.any(is_active & (r_squared > threshold)):
                break
        return x * rhs_scale[..., None]
