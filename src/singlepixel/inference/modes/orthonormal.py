"""Modes of patterns that have a fast orthonormal basis."""

from collections.abc import Callable
from functools import cached_property

from singlepixel.arrays import Array, Constant, NDArray, compute_rms, to_float32
from singlepixel.inference.conjugate_gradients import solve_cg
from singlepixel.inference.modes.base import TINY, Modes
from singlepixel.inference.modes.covariance import ModeCovariance, SeparableCovariance
from singlepixel.inference.modes.message_passing import run_vamp
from singlepixel.inference.prior import compute_band_weights, compute_prior_spectrum
from singlepixel.patterns import Patterns
from singlepixel.patterns.basis import Basis

_MAX_CG_ITERATIONS, _MAX_VAMP_ITERATIONS = 200, 30
_SCRAMBLED_ITERATIONS, _OBLIQUE_ITERATIONS = 10, 60


class OrthonormalModes(Modes):
    """The members of `basis` as modes, ignoring the prior's correlations between them."""

    def __init__(self, patterns: Patterns, basis: Basis) -> None:
        variances = basis.compute_variances(compute_prior_spectrum(patterns.shape)[None])[0]
        super().__init__(patterns, variances, basis.noise_variances, None)
        self._basis, self.shared_noise_variance = basis, basis.shared_noise_variance
        self.is_scrambled = basis.is_scrambled
        if basis.is_scrambled or basis.is_oblique:
            self.initial_iteration_count = _SCRAMBLED_ITERATIONS if basis.is_scrambled else _OBLIQUE_ITERATIONS

    @property
    def value_count(self) -> int:
        return 8 * self.patterns.pixels + 32 * self.rank

    @cached_property
    def band_fractions(self) -> Constant:  # type: ignore[override, unused-ignore]
        """Computed on demand, because it is most of the set-up and only the network needs it."""
        return Constant(self._basis.compute_variances(compute_band_weights(self.patterns.shape)).T)

    @cached_property
    def group_labels(self) -> NDArray:
        """A (rank,) label for each mode. Modes with different labels are uncorrelated under the prior."""
        return self._basis.group_labels

    def decode_readings(self, readings: Array) -> Array:
        return self._basis.decode_readings(readings)

    def encode_coefficients(self, coefficients: Array) -> Array:
        readings = self._basis.encode_coefficients(coefficients)
        return super().encode_coefficients(coefficients) if readings is None else readings

    def analyze_images(self, images: Array) -> Array:
        return self._basis.analyze_images(images)

    def apply_adjoint(self, coefficients: Array) -> Array:
        return self._basis.synthesize_images(coefficients)

    def synthesize_images(self, coefficients: Array) -> Array:
        z = coefficients
        if self._basis.is_oblique:
            tolerance = 1e-4 if z.dtype.itemsize == 4 else 1e-9
            z = solve_cg(lambda w: self.analyze_images(self.apply_adjoint(w)), z, _MAX_CG_ITERATIONS, tolerance)
        return self.apply_adjoint(z)

    def create_covariance(self, spectrum: NDArray, variances: NDArray) -> ModeCovariance:
        if factors := self._basis.separable_factors:
            return SeparableCovariance(*factors, spectrum)
        return super().create_covariance(spectrum, self._basis.compute_variances(spectrum[None])[0])

    def apply_wiener_filter(self, z: Array, ratio: Array, max_iterations: int, tolerance: float = 0.0) -> Array:
        if self.is_scrambled and max_iterations:
            return run_vamp(self, z, ratio, min(max_iterations, _MAX_VAMP_ITERATIONS))[0]
        return super().apply_wiener_filter(z, ratio, max_iterations, tolerance)

    def refine_noise(self, centered: Array, diagonal_noise: Array, compute_max_ratio: Callable[[], Array]) -> Array:
        if not self.is_scrambled:
            return diagonal_noise
        # Scrambled modes have equal variances, so only their correlations distinguish the noise from the scene.
        scale = compute_rms(centered, floor=TINY)
        return scale * run_vamp(self, to_float32(centered / scale), None, self.initial_iteration_count)[1] ** 0.5
