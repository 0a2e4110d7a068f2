"""The primal-dual hybrid gradient (Chambolle-Pock) iteration that `TV` and `Sparse` share."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar

import numpy as np

from singlepixel.arrays import (
    Array,
    Constant,
    compute_max_abs,
    compute_rms,
    get_namespace,
    to_float32,
    to_numpy,
    to_real_array,
)
from singlepixel.errors import InputError
from singlepixel.inference.hyperparameters import SceneEstimate
from singlepixel.inference.modes import get_orthonormal_modes
from singlepixel.patterns import Patterns
from singlepixel.solvers.base import NoiseAwareSolver
from singlepixel.solvers.wiener import compute_normalized_wiener_image
from singlepixel.validation import validate_finite, validate_integer

_RHO = 1.8
"""The over-relaxation parameter. Any value below 2 converges."""
_SHOT_NOISE_EXPONENT = 0.25
"""Bright regions have more shot noise, but also more contrast. Weights that follow the variance would flatten them."""
_CONVERGENCE_TEST_INTERVAL = 10


@dataclass
class PrimalDual(NoiseAwareSolver):
    """Minimizes ``|K x|_1 + f(x)``, with ``f(x) = sum_i (q_i' x - z_i)^2 / (2 w_i)``. Subclasses define K.

    The q_i are orthonormal modes with measured coefficients z_i. w_i is `weight` times the image's maximum or, without
    a `weight`, `regularization_strength` times the noise variance of mode i, so that noiseless readings are a hard
    constraint. Starting from the Wiener image, and in units of its contrast, it repeats::

        x~ = prox_{tau f}(x - tau K' u)
        u~ = project(u + sigma K (2 x~ - x))             sigma = 1 / (tau |K|^2)
        (x, u) += rho * ((x~, u~) - (x, u))

    Constraints add an identity block to K, whose dual variable v follows from the projection onto the feasible set by
    Moreau's identity. The residual is the larger RMS of the primal step and of the dual step's effect on the image.

    `TV` lists the references.
    """

    weight: float | None = None
    iterations: int = 100
    _: KW_ONLY
    tolerance: float = 0.0
    nonnegative: bool = False
    support: Array | None = field(default=None, repr=False)

    tau: ClassVar[float]
    """The primal step size."""
    regularization_strength: ClassVar[float]
    """The weight of the l1 norm relative to the negative log-likelihood of the readings."""
    squared_operator_norm: ClassVar[float]
    """An upper bound on ``|K|^2``."""

    def __post_init__(self) -> None:
        validate_integer(self.iterations, "`iterations=`")
        if self.weight is not None:
            validate_finite(self.weight, "`weight=`", 0, inclusive=True)
        validate_finite(self.tolerance, "`tolerance=`", 0, inclusive=True)
        if self.support is not None:
            self.support = to_numpy(to_real_array(self.support, "the values of `support=`")) != 0
            if not self.support.any():
                raise InputError("`support=` is 0 everywhere; it must be nonzero where the scene may be")

    @property
    def _is_constrained(self) -> bool:
        return self.nonnegative or self.support is not None

    @property
    def penalizes_mean(self) -> bool:
        """Whether K of a uniform image is nonzero."""
        return False

    @property
    def fits_exact_readings(self) -> bool:
        return not (self.weight or self._is_constrained)

    def prepare(self, patterns: Patterns) -> None:
        if self.support is not None and self.support.shape != patterns.shape:
            raise InputError(f"`support=` has shape {self.support.shape}, but the patterns are {patterns.shape}")
        super().prepare(patterns)
        self._orthonormal_modes = get_orthonormal_modes(self.modes)
        self._support = None if self.support is None else Constant(self.support.astype(np.float32))

    def constrain_images(self, images: Array) -> Array:
        """Project (batch, H, W) `images` onto the feasible set."""
        images = images.clip(0, None) if self.nonnegative else images
        return images if self._support is None else images * self._support.cast_like(images)

    @abstractmethod
    def transform(self, images: Array) -> Array:
        """Return ``K x`` for (batch, H, W) `images`."""

    @abstractmethod
    def transform_adjoint(self, duals: Array) -> Array:
        """Return the (batch, H, W) images ``K' u``."""

    @abstractmethod
    def project(self, duals: Array) -> Array:
        """Project `duals` onto the unit ball of the regularizer's dual norm. The argument may be overwritten."""

    def __call__(self, readings: Array, estimate: SceneEstimate) -> Array:
        xp, modes, tau = get_namespace(readings), self._orthonormal_modes, self.tau
        sigma = 1 / (tau * (self.squared_operator_norm + self._is_constrained))
        x = compute_normalized_wiener_image(self.modes, estimate, self.modes.initial_iteration_count)
        contrast = compute_rms(x, floor=1e-3)
        x, scale = x / contrast, estimate.prior_scale**0.5 * contrast[:, 0]
        z = modes.decode_readings(readings) - estimate.mean * modes.uniform_response.cast_like(readings)
        z, level = to_float32(z / scale), to_float32((estimate.mean / scale).clip(-1e9, 1e9))[..., None]
        if self.weight is None:
            w = self.regularization_strength * to_float32((estimate.noise / scale).clip(None, 1e9)) ** 2
            w = w * modes.noise_gain.cast_like(z) * estimate.compute_noise_profile(modes, _SHOT_NOISE_EXPONENT)
        else:
            w = self.weight * compute_max_abs(x + level)[:, 0]
        prox_gain, u, v = tau / (tau + w), 0 * self.transform(x), 0 * x
        for iteration in range(1, self.iterations + 1):
            x_tilde = x - tau * self.transform_adjoint(u)
            if self._is_constrained:
                x_tilde -= tau * v
            x_tilde = x_tilde + modes.compute_correction(z - modes.analyze_images(x_tilde), prox_gain)
            delta_x = x_tilde - x
            ascent = x_tilde + delta_x
            ascent = sigma * (ascent + level if self._is_constrained or self.penalizes_mean else ascent)
            # In place, because allocating the arrays would take longer than the arithmetic.
            delta_u = self.transform(ascent)
            delta_u += u
            delta_u = self.project(delta_u)
            delta_u -= u
            delta_v = ascent - self.constrain_images(v + ascent) if self._is_constrained else v
            if iteration == self.iterations or (self.tolerance and iteration % _CONVERGENCE_TEST_INTERVAL == 0):
                steps = (delta_x, tau * (self.transform_adjoint(delta_u) + delta_v))
                residual = xp.maximum(*map(compute_rms, steps))[:, 0, 0]
                if xp.all(residual <= self.tolerance):
                    break
            delta_u *= _RHO
            u += delta_u
            x += _RHO * delta_x
            if self._is_constrained:
                v = v + _RHO * delta_v
        self.batch_info = {"residual": residual}
        return self.constrain_images(estimate.mean[..., None] + scale[..., None] * x_tilde)
