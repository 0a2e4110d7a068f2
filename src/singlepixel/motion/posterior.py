"""The Gaussian model of a moving scene's readings, and its posterior mean.

With the forward model B, the image prior's covariance C and the noise-to-signal ratio r, the readings have a
covariance proportional to ``K = B C B' + r I``. The scene's mean and any slow trend in time are projected out. A
drifting lamp therefore gives no evidence of motion, although under 0/1 masks motion looks much like drift.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray, flatten_batch, to_float32
from singlepixel.inference.conjugate_gradients import solve_cg
from singlepixel.inference.modes import Modes, get_modes
from singlepixel.inference.modes.base import TINY
from singlepixel.inference.modes.cache import MODES_CACHE
from singlepixel.inference.modes.randomized_probing import SIGNS
from singlepixel.motion.canvas_prior import CanvasPrior
from singlepixel.motion.forward_model import MAX_FACTORIZED_COUNT, MotionOperator, create_still_operator
from singlepixel.patterns import Patterns
from singlepixel.patterns.dct import apply_dct

UNIFORM_TOLERANCE = 1e-6
"""Projected readings below this fraction of the largest reading are those of a uniform scene."""
MIN_TREND_ORDER = 5
_LARGE_MATRIX_SIZE = 2**25
"""Each iteration reads the whole matrix twice, so a larger one gets half the iterations."""
_TOLERANCE, _LONG_RUN_LENGTH = 1e-4, 4000


def select_iteration_count(patterns: Patterns, short_run_count: int) -> int:
    """Return the CG iterations of a test: `short_run_count`, or half for a long run, which has power to spare."""
    return short_run_count // 2 if len(patterns) > _LONG_RUN_LENGTH else short_run_count


def build_time_basis(times: NDArray, order: int) -> NDArray:
    """Return (order, len) smooth functions of `times` in [-1, 1], which are 0 at time 0 and have variance 1.

    The first is linear and the second is quadratic. Each further function has one more half cycle.
    """
    times = np.append(times, 0)
    phases = np.pi / 2 * np.arange(3, order + 1)[:, None] * (times + 1)
    cosines = np.cos(phases)
    monomials = times ** np.arange(3)[:, None]
    functions = np.vstack([monomials, cosines])[: order + 1]
    basis = np.linalg.qr(functions.T)[0].T[1:] * len(times) ** 0.5
    return basis[:, :-1] - basis[:, -1:]


class TrendProjection:
    """Removes the response to a uniform scene, a constant, and `order` functions of `build_time_basis`.

    Readings where `is_used` is False are set to 0, and do not affect the fit.
    """

    def __init__(self, patterns: Patterns, times: NDArray, order: int, is_used: NDArray | None = None) -> None:
        self.times, self.order = times, order
        self._is_used = np.ones(len(times), bool) if is_used is None else is_used
        max_sum = float(abs(patterns.sums).max())
        is_mean_observable = max_sum > 1e-6 * abs(patterns.render_masks(np.array([0]))).sum()
        self.uniform_level = 1 / max_sum if is_mean_observable else 0.0
        """The level of the uniform scene whose readings are the first of the `regressors`."""
        uniform = patterns.sums * self.uniform_level
        self.regressors = np.vstack([uniform, np.ones(len(times)), build_time_basis(times, self.order)])
        used_regressors = self.regressors * self._is_used
        _, values, vectors = np.linalg.svd(used_regressors, full_matrices=False)
        self._basis = vectors[values > 1e-6 * values[0]]
        self._basis32 = to_float32(self._basis)
        self.rank = int(self._is_used.sum()) - len(self._basis)

    def __call__(self, readings: NDArray) -> NDArray:
        """Return the float32 residuals of (batch, len) `readings`, computed in their own precision."""
        basis = self._basis32 if readings.dtype == np.float32 else self._basis
        return to_float32(readings * self._is_used - readings @ basis.T @ basis)

    def project_columns(self, matrix: NDArray) -> NDArray:
        """Return the projection of each column of the (len, n) `matrix`, in its own precision."""
        return matrix * self._is_used[:, None] - self._basis32.T @ (self._basis32 @ matrix)

    def predict_trend(self, readings: NDArray, is_used: NDArray) -> NDArray:
        """Return the trend at every reading that fits the (batch, len) `readings` where `is_used` is True."""
        coefficients = np.linalg.lstsq(self.regressors[:, is_used].T, readings[:, is_used].T, rcond=1e-6)[0]
        return coefficients.T @ self.regressors


@dataclass(frozen=True)
class PosteriorMean:
    """The solutions for a batch of readings y at the noise-to-signal `ratio`."""

    coefficients: NDArray
    """The DCT coefficients of the canvases, without their means."""
    whitened: NDArray
    """The white noise that the prior maps to `coefficients`."""
    weights: NDArray
    """``K^-1 y``, which is the residual divided by `ratio`."""
    ratio: float

    def compute_gram_matrix(self) -> NDArray:
        """Return ``y_i' K^-1 y_j``, in a form whose error is quadratic in the solver's error."""
        whitened, weights = flatten_batch(self.whitened).astype(float), self.weights.astype(float)
        return whitened @ whitened.T + self.ratio * weights @ weights.T


class GaussianModel:
    """Solves for the canvas of `operator` by conjugate gradients."""

    def __init__(self, operator: MotionOperator, projection: TrendProjection, prior: CanvasPrior | None = None) -> None:
        self.operator, self.projection, self.prior = operator, projection, prior or CanvasPrior(operator.canvas_shape)
        self._cholesky: tuple[float, Any] = 0.0, None

    def replace_operator(self, operator: MotionOperator) -> "GaussianModel":
        """Return the model of another `operator`, under the stationary prior with the same support."""
        return GaussianModel(operator, self.projection, CanvasPrior(operator.canvas_shape, self.prior.support_shape))

    def add_margins(self) -> "GaussianModel":
        """Return this model of a still scene on a canvas with margins, as a moving scene has."""
        return self.replace_operator(self.operator.replace_poses(self.operator.poses))

    def reset_prior(self) -> "GaussianModel":
        """Return the model under the stationary prior with the same support."""
        return self.replace_operator(self.operator)

    def adapt_prior(self, solution: PosteriorMean) -> "GaussianModel":
        """Return the model whose prior is adapted to the first canvas of `solution`."""
        canvas = apply_dct(solution.coefficients[0], inverse=True)
        return GaussianModel(self.operator, self.projection, self.prior.adapt_to_canvas(canvas))

    def select_readings(self, is_used: NDArray) -> "GaussianModel":
        """Return the model that ignores the readings where the (len,) `is_used` is False."""
        projection = TrendProjection(self.operator.patterns, self.projection.times, self.projection.order, is_used)
        model = GaussianModel(self.operator, projection, self.prior)
        if self.is_exact:  # the new projection removes all that this one does
            model._signal_covariance = projection.project_columns(projection.project_columns(self._signal_covariance).T)
        return model

    def estimate_scale(self, solution: PosteriorMean) -> float:
        """Return the most likely factor on K for the first readings of `solution`."""
        whitened, weights = solution.whitened[0].astype(float), solution.weights[0].astype(float)
        return float(np.sum(whitened**2) + solution.ratio * np.sum(weights**2)) / self.projection.rank

    def predict_readings(self, whitened: NDArray) -> NDArray:
        """Return the projected readings of (batch, *canvas_shape) `whitened` coefficients."""
        return self.projection(self.operator.measure_canvas(self.prior.synthesize_canvas(whitened)))

    def _backproject_readings(self, readings: NDArray) -> NDArray:
        return self.prior.apply_adjoint(self.operator.apply_adjoint(readings))

    @cached_property
    def _signal_power(self) -> NDArray:
        """The diagonal of ``C^1/2 B' B C^1/2``, from random probes."""
        probes = np.random.default_rng(0).choice(SIGNS, (2, len(self.operator.patterns)))
        power = np.mean(self.operator.apply_adjoint(self.projection(probes)) ** 2, axis=0)
        for _ in range(2):  # a box filter on each axis; importing SciPy would cost a still scene more than its test
            padded = np.pad(power, [(3, 3), (0, 0)], "symmetric")
            shifted = [padded[start : start + len(power)] for start in range(7)]
            power = np.mean(shifted, axis=0).T
        return np.ascontiguousarray(power * self.prior.std**2)

    @cached_property
    def typical_power(self) -> float:
        """About the median eigenvalue of ``B C B'``: the unit in which a noise-to-signal ratio is large or small."""
        patterns = self.operator.patterns
        index = min(len(patterns) // patterns.frames_per_pattern, patterns.pixels) // 2
        return max(float(-np.partition(-self._signal_power.ravel(), index)[index]), TINY)

    @property
    def is_exact(self) -> bool:
        """Whether K is small enough to factorize, which is faster than iterating and more accurate."""
        matrix = self.operator.matrix
        return matrix is not None and len(matrix) <= MAX_FACTORIZED_COUNT

    @cached_property
    def _signal_covariance(self) -> NDArray:
        """``B C B'``, after the projection."""
        assert self.operator.matrix is not None
        rows = self.projection.project_columns(self.operator.matrix).reshape(-1, *self.prior.shape)
        factor = flatten_batch(self.prior.apply_adjoint(rows)).astype(float)  # so that the product is semidefinite
        return factor @ factor.T

    def _solve_exactly(self, readings: NDArray, ratio: float) -> PosteriorMean:
        from scipy.linalg import cho_factor, cho_solve

        if (cholesky := self._cholesky)[0] != ratio:
            covariance = self._signal_covariance + ratio * np.eye(readings.shape[1])
            self._cholesky = cholesky = ratio, cho_factor(covariance, overwrite_a=True, check_finite=False)
        weights = self.projection(cho_solve(cholesky[1], readings.T, check_finite=False).T)
        whitened = self._backproject_readings(weights)
        return PosteriorMean(self.prior.synthesize_canvas(whitened), whitened, weights, ratio)

    def solve_posterior(
        self, readings: NDArray, ratio: float, iteration_count: int, initial: NDArray | None = None
    ) -> PosteriorMean:
        """Solve for (batch, len) projected `readings`, starting from the whitened coefficients `initial`."""
        if self.is_exact:
            return self._solve_exactly(readings, ratio)
        if self.operator.matrix is not None and self.operator.matrix.size > _LARGE_MATRIX_SIZE:
            iteration_count = -(-iteration_count // 2)

        def apply_hessian(whitened: NDArray) -> NDArray:
            return ratio * whitened + self._backproject_readings(self.predict_readings(whitened))

        # Only strong frequencies are equalized. Otherwise early iterates would fill the null space with white noise.
        preconditioner = 1 / (max(ratio, self.typical_power) + self._signal_power)
        rhs = self._backproject_readings(readings)
        whitened = solve_cg(apply_hessian, rhs, iteration_count, _TOLERANCE, preconditioner, initial)
        coefficients = self.prior.synthesize_canvas(whitened)
        residuals = readings - self.projection(self.operator.measure_canvas(coefficients))
        return PosteriorMean(coefficients, whitened, residuals / ratio, ratio)


def _create_still_model(modes: Modes, times: bytes, order: int) -> GaussianModel:
    return GaussianModel(
        create_still_operator(modes.patterns), TrendProjection(modes.patterns, np.frombuffer(times), order)
    )


def get_still_model(patterns: Patterns, times: NDArray, trend_order: int) -> GaussianModel:
    """Return the cached model of a still scene, for readings at the (len,) `times`."""
    return MODES_CACHE.get_derived(_create_still_model, get_modes(patterns), times.astype(float).tobytes(), trend_order)
