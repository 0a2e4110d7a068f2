"""The modes of a growing stack of masks, from Gram matrices that each batch extends."""

import numpy as np

from singlepixel.arrays import Array, NDArray, flatten_batch
from singlepixel.inference.modes.adaptive import AdaptiveModes
from singlepixel.inference.prior import BAND_COUNT, apply_prior_covariance, compute_band_weights, compute_prior_spectrum
from singlepixel.patterns.dct import apply_dct
from singlepixel.patterns.dense import DensePatterns
from singlepixel.validation import Shape

_RANK_TOLERANCE = 1e-13


def _extend_gram(gram: NDArray, new_rows: NDArray) -> NDArray:
    """Return the symmetric matrix whose leading block is `gram` and whose last rows are `new_rows`."""
    return np.block([[gram, new_rows[:, : len(gram)].T], [new_rows]])


class GramFactorization:
    """``A C A' = U diag(eigenvalues) U'`` for the masks A so far and the stationary prior C.

    `add_masks` computes only the new masks' products with the pixels, which dominate the cost of an `Eigensystem`.
    """

    def __init__(self, shape: Shape) -> None:
        self.shape, self.rows = shape, np.zeros((0, shape[0] * shape[1]))
        self._covariance = self.mask_gram = self.eigenvectors = np.zeros((0, 0))
        self.eigenvalues, self.leverage, self.band_coverage = np.zeros(0), np.zeros(shape), np.zeros(BAND_COUNT)

    def _decompose_covariance(self, covariance: NDArray) -> tuple[NDArray, NDArray]:
        """Return the eigenvalues of `covariance` that exceed rounding error, largest first, and their eigenvectors."""
        values, vectors = np.linalg.eigh(covariance)
        indices = np.flatnonzero(values > _RANK_TOLERANCE * self._covariance.trace())[::-1]
        return values[indices], vectors[:, indices]

    def add_masks(self, masks: NDArray) -> None:
        """Append (n, H, W) `masks`."""
        masks, old_rows = masks.astype(float), self.rows
        rows, old_count = flatten_batch(masks), len(old_rows)
        self.rows = np.concat([old_rows, rows])
        covariance = flatten_batch(apply_prior_covariance(masks)) @ self.rows.T
        self._covariance = _extend_gram(self._covariance, covariance)
        self.mask_gram = _extend_gram(self.mask_gram, rows @ self.rows.T)

        # Block Gram-Schmidt: the leverage and the band coverage are sums over any C-orthonormal basis of the masks.
        projections = covariance[:, :old_count] @ self.eigenvectors
        weights = projections / self.eigenvalues
        values, vectors = self._decompose_covariance(covariance[:, old_count:] - weights @ projections.T)
        basis = (vectors / np.sqrt(values)).T @ (rows - weights @ self.eigenvectors.T @ old_rows)
        basis = basis.astype(np.float32).reshape(-1, *self.shape)
        spectra, prior_spectrum = apply_dct(basis), compute_prior_spectrum(self.shape).astype(np.float32)
        self.leverage = self.leverage + (basis * apply_dct(spectra * prior_spectrum, inverse=True)).sum(axis=0)
        power = (spectra**2).sum(axis=0) * prior_spectrum
        self.band_coverage = self.band_coverage + np.tensordot(compute_band_weights(self.shape), power)
        self.eigenvalues, self.eigenvectors = self._decompose_covariance(self._covariance)


class IncrementalModes(AdaptiveModes):
    """The exact modes of the masks that `factorization` holds now, applied through those masks. NumPy only."""

    is_exact = uses_prior_weighting = True

    def __init__(self, factorization: GramFactorization) -> None:
        self._rows, self._vectors, values = factorization.rows, factorization.eigenvectors, factorization.eigenvalues
        patterns = DensePatterns(self._rows.astype(np.int8).reshape(-1, *factorization.shape))
        # Each band's total is exact. It is shared among consecutive modes, since stronger modes are coarser.
        coverage = factorization.band_coverage
        mode_counts = coverage / flatten_batch(compute_band_weights(patterns.shape)).max(axis=1)
        bounds = np.cumsum([0, *mode_counts]) * len(values) / mode_counts.sum()
        edges = np.arange(len(values) + 1)[:, None].clip(bounds[:-1], bounds[1:])
        overlaps = np.diff(edges, axis=0)
        band_fractions = overlaps * coverage / overlaps.sum(axis=0).clip(1e-12, None)
        self._gram = self._vectors.T @ factorization.mask_gram @ self._vectors
        leverage, squared_norms = factorization.leverage, self._gram.diagonal()
        super().__init__(patterns, values, np.ones_like(values), band_fractions, leverage, squared_norms)

    def compute_gram(self) -> NDArray:
        return self._gram

    def decode_readings(self, readings: Array) -> Array:
        return (readings @ self._vectors).astype(readings.dtype)

    def encode_coefficients(self, coefficients: Array) -> Array:
        return (coefficients @ self._vectors.T).astype(coefficients.dtype)

    def analyze_images(self, images: Array) -> Array:
        return (flatten_batch(images) @ self._rows.T @ self._vectors).astype(images.dtype)

    def apply_adjoint(self, coefficients: Array) -> Array:
        images = (coefficients @ self._vectors.T @ self._rows).reshape(-1, *self.patterns.shape)
        return images.astype(coefficients.dtype)

    def synthesize_images(self, coefficients: Array) -> Array:
        images = apply_prior_covariance(self.apply_adjoint(coefficients / self.signal_variance.value))
        return images.astype(coefficients.dtype)
