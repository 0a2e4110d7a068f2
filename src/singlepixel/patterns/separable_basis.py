"""Transforms and bases for separable patterns: outer products of a vertical and a horizontal function."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from singlepixel.arrays import Array, Constant, NDArray, Selection, flatten_batch, get_namespace
from singlepixel.patterns.basis import Basis, DuplicateAverager, compute_separable_variances
from singlepixel.patterns.coding import compute_signed_readings, encode_readings
from singlepixel.validation import Shape

_ZERO_TOLERANCE = 1e-9


class PatternTransform(Protocol):
    """A fast linear operator for K signed patterns."""

    def analyze_images(self, images: Array) -> Array:
        """Return the (batch, K) inner products of (batch, H, W) `images` with the patterns."""

    def synthesize_images(self, weights: Array) -> Array:
        """Apply the adjoint of `analyze_images`."""


class SeparableTransform:
    """The entries at (K, 2) `indices` of ``axes[0] @ image @ axes[1].T``, after any `permutation` of the pixels."""

    def __init__(self, axes: Sequence[NDArray], indices: NDArray, permutation: NDArray | None = None) -> None:
        self._vertical, self._horizontal = map(Constant, axes)
        self._table_shape = (len(axes[0]), len(axes[1]))
        self._selection = Selection(indices @ (len(axes[1]), 1), len(axes[0]) * len(axes[1]))
        self._permutation = None if permutation is None else Selection(permutation, len(permutation))

    def to_tables(self, values: Array) -> Array:
        """Scatter (batch, K) `values` to their indices in (batch, len(axes[0]), len(axes[1])) arrays of zeros."""
        return self._selection.scatter_add(values).reshape(-1, *self._table_shape)

    def analyze_images(self, images: Array) -> Array:
        if self._permutation:
            images = self._permutation.scatter_add(flatten_batch(images)).reshape(images.shape)
        tables = self._vertical.cast_like(images) @ images @ self._horizontal.cast_like(images).T
        return self._selection.gather_values(flatten_batch(tables))

    def synthesize_images(self, weights: Array) -> Array:
        images = self._vertical.cast_like(weights).T @ self.to_tables(weights) @ self._horizontal.cast_like(weights)
        if self._permutation:
            images = self._permutation.gather_values(flatten_batch(images)).reshape(images.shape)
        return images


class SignedReadingDecoder:
    """Converts readings in any coding to one signed reading per distinct pattern, in the row-major order `indices`.

    Unsigned frames also measure the image sum, so the all-on pattern is estimated and included if it was not shown.
    """

    def __init__(self, shape: Shape, indices: NDArray, coding: str) -> None:
        self._coding, self._averager = coding, DuplicateAverager(np.ravel_multi_index(tuple(indices.T), shape))
        flat_indices = self._averager.keys
        self.noise_variances = {"signed": 1, "pairs": 2, "binary": 4}[coding] / self._averager.counts
        self.is_total_estimated = coding != "signed" and flat_indices[0] != 0
        if self.is_total_estimated:
            # A pair sums to the total. A single frame of high sequency measures almost exactly half of it.
            frequency = (indices / shape).sum(axis=1)
            is_used = np.ones(2 * len(indices)) if coding == "pairs" else frequency >= np.median(frequency)
            self._total_weights = Constant(2 * is_used[:, None] / is_used.sum())
            flat_indices = np.append(0, flat_indices)
            self.noise_variances = np.append(4 / is_used.sum(), self.noise_variances)
        elif coding == "binary":
            self.noise_variances[0] /= 4
        # With binary frames, every signed reading subtracts the same total and so shares its error.
        self.shared_noise_variance = 4 * float(self.noise_variances[0]) * (coding == "binary")
        self.indices = np.stack(np.divmod(flat_indices, shape[1]), axis=1)

    def __call__(self, readings: Array) -> Array:
        values = self._averager.compute_means(compute_signed_readings(readings, self._coding))
        if self.is_total_estimated:
            values = get_namespace(values).concat([readings @ self._total_weights.cast_like(readings), values], axis=1)
        return 2 * values - values[:, :1] if self._coding == "binary" else values

    def encode_values(self, values: Array) -> Array:
        """Return the noiseless readings that decode to the (batch, len(indices)) signed `values`."""
        signed = self._averager.repeat_values(values[:, int(self.is_total_estimated) :])
        return encode_readings(signed, values[:, :1], self._coding)


class _NormalizedBasis(Basis):
    """The signed patterns of `transform`, scaled to unit norm. `axes` holds their axis functions at unit norm."""

    def __init__(self, decoder: SignedReadingDecoder, axes: Sequence[NDArray], transform: PatternTransform) -> None:
        self._decoder, self._axes, self._transform = decoder, axes, transform
        self._norm = (axes[0].shape[1] * axes[1].shape[1]) ** 0.5
        self.noise_variances = decoder.noise_variances / self._norm**2
        self.shared_noise_variance, self.is_approximate = decoder.shared_noise_variance, decoder.is_total_estimated

    @property
    def group_labels(self) -> NDArray:
        """The parity on each axis: even and odd functions about the centre share no DCT frequency."""
        has_parity = [np.allclose(rows[:, ::-1], rows * (-1) ** np.arange(len(rows))[:, None]) for rows in self._axes]
        return self._decoder.indices % 2 * has_parity @ (2, 1) * (not self.is_scrambled)

    @property
    def separable_factors(self) -> tuple[Sequence[NDArray], NDArray] | None:
        return None if self.is_scrambled or self.is_oblique else (self._axes, self._decoder.indices)

    def analyze_images(self, images: Array) -> Array:
        return self._transform.analyze_images(images) / self._norm

    def synthesize_images(self, coefficients: Array) -> Array:
        return self._transform.synthesize_images(coefficients / self._norm)

    def decode_readings(self, readings: Array) -> Array:
        return self._decoder(readings) / self._norm

    def encode_coefficients(self, coefficients: Array) -> Array | None:
        return self._decoder.encode_values(coefficients * self._norm)

    def compute_variances(self, spectra: NDArray) -> NDArray:
        if self.is_scrambled:
            return spectra.mean(axis=(1, 2))[:, None] * np.ones(len(self.noise_variances))
        u, v = self._decoder.indices.T
        return compute_separable_variances(self._axes[0], self._axes[1], spectra)[:, u, v]


class _GramSchmidtBasis(_NormalizedBasis):
    """The patterns, orthonormalized along each axis: ``axes[i]`` is ``factors[i]`` times the unit-norm functions."""

    def __init__(
        self,
        decoder: SignedReadingDecoder,
        axes: Sequence[NDArray],
        factors: Sequence[NDArray],
        permutation: NDArray | None,
    ) -> None:
        transform = SeparableTransform([rows * rows.shape[1] ** 0.5 for rows in axes], decoder.indices, permutation)
        super().__init__(decoder, axes, transform)
        self._orthogonalizer = SeparableTransform(factors, decoder.indices)
        squared = SeparableTransform([factor**2 for factor in factors], decoder.indices)
        self.noise_variances = squared.analyze_images(squared.to_tables(self.noise_variances[None]))[0]

    def decode_readings(self, readings: Array) -> Array:
        return self._orthogonalizer.analyze_images(self._orthogonalizer.to_tables(super().decode_readings(readings)))

    def encode_coefficients(self, coefficients: Array) -> None:
        return None


def _is_downward_closed(indices: NDArray, factors: Sequence[NDArray]) -> bool:
    """Return whether every pattern that the Gram-Schmidt `factors` mix into one of `indices` is also in `indices`."""
    support = SeparableTransform([(abs(factor) > _ZERO_TOLERANCE).astype(float) for factor in factors], indices)
    return np.count_nonzero(support.synthesize_images(np.ones((1, len(indices))))) == len(indices)


def build_separable_basis(
    decoder: SignedReadingDecoder,
    functions: Sequence[NDArray],
    transform: PatternTransform,
    permutation: NDArray | None,
    is_orthogonal: bool,
) -> Basis:
    """Return the basis of the patterns at ``decoder.indices``, given their vertical and horizontal `functions`.

    Functions that are not orthogonal are orthonormalized if the indices are downward closed (a staircase). Otherwise
    the basis is oblique.
    """
    axes = [rows / rows.shape[1] ** 0.5 for rows in functions]
    basis = _NormalizedBasis(decoder, axes, transform)
    if not is_orthogonal:
        decompositions = [np.linalg.qr(rows.T) for rows in axes]
        factors = [np.linalg.inv(r.T) for _, r in decompositions]
        if _is_downward_closed(decoder.indices, factors):
            basis = _GramSchmidtBasis(decoder, [q.T for q, _ in decompositions], factors, permutation)
        else:
            basis.is_oblique = True
    basis.is_scrambled = permutation is not None
    return basis
