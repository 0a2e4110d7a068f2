"""The covariance matrix of modes under a prior that is diagonal in the DCT basis, and preconditioned solves with it."""

import math
from collections.abc import Sequence

import numpy as np

from singlepixel.arrays import Array, Constant, NDArray, Selection, flatten_batch
from singlepixel.inference.conjugate_gradients import LinearOperator, solve_cg
from singlepixel.patterns.dct import get_dct_matrix

_SLICE_POSITION = 0.45
"""Where the spectrum is sliced for each axis, relative to the root of the mode count: amid the measured modes."""
_MIN_RELATIVE_POWER = 1e-5
"""Added to each slice, so that whitening stays accurate in float32 even if a blur removes some frequencies."""
_MAX_WHITENED_POWER = 3.0
"""Whitening should leave a power of 1. It leaves more if the lower orders of many modes are not measured."""


class ModeCovariance:
    """A covariance matrix, given by its product `multiply` with (batch, rank) weights and its (rank,) `variances`."""

    def __init__(self, multiply: LinearOperator, variances: NDArray) -> None:
        self.multiply, self._variances = multiply, Constant(variances)

    def solve_weights(self, rhs: Array, ridge: Array, max_iterations: int, tolerance: float) -> Array:
        """Return ``(covariance + diag(ridge))^-1 rhs`` for (batch, rank) arrays, with a Jacobi preconditioner."""
        preconditioner = 1 / (self._variances.cast_like(rhs) + ridge)
        return solve_cg(lambda w: self.multiply(w) + ridge * w, rhs, max_iterations, tolerance, preconditioner)


def _split_blocks(matrix: NDArray, period: int) -> NDArray:
    """Return the (period, period, h, w) submatrices ``matrix[i::period, j::period]``, padded with zeros."""
    padded = np.pad(matrix, [(0, -side % period) for side in matrix.shape])
    return padded.reshape(len(padded) // period, period, -1, period).transpose(1, 3, 0, 2)


def _compute_whitening(blocks: NDArray, power: NDArray) -> NDArray:
    """Return the inverse Cholesky factors of the covariances of (period, h, n) `blocks`, for a `power` spectrum."""
    power = _split_blocks(power[None] / power.max(), len(blocks))[0]
    covariances = (blocks * power) @ blocks.mT + _MIN_RELATIVE_POWER * np.eye(blocks.shape[1])
    return np.linalg.inv(np.linalg.cholesky(covariances))


class _BlockTransform:
    """``V T H'`` for (batch, period, period, h, w) tables T, given the diagonal blocks of V and H."""

    def __init__(self, vertical: NDArray, horizontal: NDArray) -> None:
        self._factors = Constant(vertical[:, None]), Constant(horizontal.mT)
        self._adjoint_factors = Constant(vertical[:, None].mT), Constant(horizontal)

    def __call__(self, tables: Array, adjoint: bool = False) -> Array:
        left, right = self._adjoint_factors if adjoint else self._factors
        return left.cast_like(tables) @ tables @ right.cast_like(tables)


class SeparableCovariance(ModeCovariance):
    """The covariance of the entries at (rank, 2) `indices` of ``axes[0] @ image @ axes[1].T``.

    The rows of `axes` are orthonormal, and the image has the (H, W) DCT power `spectrum`. If that were an outer
    product, a Cholesky factor for each axis would decorrelate the modes exactly, provided that the lower orders of
    each mode are measured too. As a preconditioner, these factors need a sixth of the iterations of Jacobi's.
    """

    def __init__(self, axes: Sequence[NDArray], indices: NDArray, spectrum: NDArray) -> None:
        rows = [functions @ get_dct_matrix(functions.shape[1]).T for functions in axes]
        # Even functions have only even frequencies and odd functions only odd ones, which halves the arithmetic.
        period = 2 if all(abs(_split_blocks(matrix, 2)[[0, 1], [1, 0]]).max() < 1e-9 for matrix in rows) else 1
        vertical, horizontal = (_split_blocks(matrix, period)[range(period), range(period)] for matrix in rows)
        self._table_shape = (period, period, vertical.shape[1], horizontal.shape[1])
        flat_indices = np.ravel_multi_index((*indices.T % period, *indices.T // period), self._table_shape)
        self._selection = Selection(flat_indices, math.prod(self._table_shape))
        spectra = _split_blocks(spectrum, period)[None]
        self._transform, self._spectra = _BlockTransform(vertical, horizontal), Constant(spectra)

        def compute_variances(left: NDArray, right: NDArray, powers: NDArray) -> NDArray:
            return self._gather_modes(_BlockTransform(left**2, right**2)(powers))[0]

        super().__init__(self._multiply_weights, compute_variances(vertical, horizontal, spectra))
        position, last_indices = int(_SLICE_POSITION * len(indices) ** 0.5), np.subtract(spectrum.shape, 1)
        row, column = np.minimum(position, last_indices)
        left, right = _compute_whitening(vertical, spectrum[:, column]), _compute_whitening(horizontal, spectrum[row])
        self._whitening = _BlockTransform(left, right)
        self._whitened_variances = Constant(compute_variances(left @ vertical, right @ horizontal, spectra))
        self._ridge_gains = Constant(compute_variances(left, right, np.ones((1, *self._table_shape))))
        signs = np.random.default_rng(0).choice([-1.0, 1.0], spectra.shape)
        whitened = self._whiten_modes(self._gather_modes(self._transform(signs * spectra**0.5)))
        self._is_whitening_accurate = np.mean(whitened**2 / self._whitened_variances.value) < _MAX_WHITENED_POWER

    def _scatter_modes(self, coefficients: Array) -> Array:
        return self._selection.scatter_add(coefficients).reshape(-1, *self._table_shape)

    def _gather_modes(self, tables: Array) -> Array:
        return self._selection.gather_values(flatten_batch(tables))

    def _whiten_modes(self, coefficients: Array, adjoint: bool = False) -> Array:
        return self._gather_modes(self._whitening(self._scatter_modes(coefficients), adjoint))

    def _multiply_weights(self, weights: Array) -> Array:
        spectra = self._transform(self._scatter_modes(weights), adjoint=True) * self._spectra.cast_like(weights)
        return self._gather_modes(self._transform(spectra))

    def solve_weights(self, rhs: Array, ridge: Array, max_iterations: int, tolerance: float) -> Array:
        if not self._is_whitening_accurate:
            return super().solve_weights(rhs, ridge, max_iterations, tolerance)
        # Modes that `ridge` dominates are uncorrelated already, so they get more of the Jacobi preconditioner.
        variances = self._variances.cast_like(rhs)
        weights = (variances / (variances + ridge)) ** 0.25
        diagonal = (1 - weights**2) / (variances + ridge)
        precisions = 1 / (self._whitened_variances.cast_like(rhs) + ridge * self._ridge_gains.cast_like(rhs))

        def apply_preconditioner(r: Array) -> Array:
            return weights * self._whiten_modes(precisions * self._whiten_modes(weights * r), True) + diagonal * r

        return solve_cg(lambda w: self.multiply(w) + ridge * w, rhs, max_iterations, tolerance, apply_preconditioner)
