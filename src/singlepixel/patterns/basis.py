"""Orthonormal bases of the row space of a structured measurement matrix."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from singlepixel.arrays import Array, Constant, NDArray, Selection, to_float32, to_float64
from singlepixel.patterns.dct import get_dct_matrix


class Basis(ABC):
    """A (rank, pixels) matrix Q with orthonormal rows that span the same space as the masks."""

    noise_variances: NDArray
    """The (rank,) variances of the decoded coefficients when every reading has variance 1."""

    shared_noise_variance = 0.0
    """The variance of an error that is common to all coefficients, and acts as an offset."""

    is_scrambled = False
    """Whether every coefficient weights all spatial frequencies equally."""

    is_oblique = False
    """Whether the rows of Q have unit norm but are only approximately orthogonal."""

    is_approximate = False
    """Whether `decode_readings` estimates a coefficient that the readings do not determine exactly."""

    @property
    def group_labels(self) -> NDArray:
        """A label per coefficient. Different labels are uncorrelated under any prior that is diagonal in the DCT."""
        return np.zeros(len(self.noise_variances), np.int64)

    @property
    def separable_factors(self) -> tuple[Sequence[NDArray], NDArray] | None:
        """Orthonormal `axes` and (rank, 2) `indices`, if Q gives those entries of ``axes[0] @ image @ axes[1].T``."""
        return None

    @abstractmethod
    def analyze_images(self, images: Array) -> Array:
        """Apply the analysis operator Q: (batch, H, W) to (batch, rank)."""

    @abstractmethod
    def synthesize_images(self, coefficients: Array) -> Array:
        """Apply the synthesis operator Q': (batch, rank) to (batch, H, W)."""

    @abstractmethod
    def decode_readings(self, readings: Array) -> Array:
        """Return the coefficients Q x from the readings A x: (batch, len) to (batch, rank)."""

    def encode_coefficients(self, coefficients: Array) -> Array | None:
        """Return the noiseless readings that decode to `coefficients`, or None if there is no direct formula."""
        return None

    @abstractmethod
    def compute_variances(self, spectra: NDArray) -> NDArray:
        """Return the (n, rank) variances of the coefficients of images with (n, H, W) DCT power `spectra`."""


class DerivedBasis(Basis):
    """The Q of `parent`, for other readings. `noise_divisor` scales the noise variances; subclasses decode."""

    def __init__(self, parent: Basis, noise_divisor: float) -> None:
        self._parent, self.noise_variances = parent, parent.noise_variances / noise_divisor

    def analyze_images(self, images: Array) -> Array:
        return self._parent.analyze_images(images)

    def synthesize_images(self, coefficients: Array) -> Array:
        return self._parent.synthesize_images(coefficients)

    def compute_variances(self, spectra: NDArray) -> NDArray:
        return self._parent.compute_variances(spectra)


def compute_separable_variances(vertical: NDArray, horizontal: NDArray, spectra: NDArray) -> NDArray:
    """Return the variance of each entry of ``vertical @ image @ horizontal.T`` for (n, H, W) DCT power `spectra`."""
    # Every term is positive, so float32 suffers no cancellation.
    left, right = (to_float32(abs(rows @ get_dct_matrix(rows.shape[1]).T) ** 2) for rows in (vertical, horizontal))
    return to_float64(left @ to_float32(spectra) @ right.T)


class DuplicateAverager:
    """Averages repeated measurements, identified by equal `keys`. The attribute `keys` holds the sorted unique ones."""

    def __init__(self, keys: NDArray) -> None:
        self.keys, inverse, self.counts = np.unique(keys, return_inverse=True, return_counts=True)
        self._groups, self._weights = Selection(inverse, len(self.keys)), Constant(1 / self.counts)

    def compute_means(self, values: Array) -> Array:
        """Return the mean for each unique key, along the last axis of `values`."""
        return self._groups.scatter_add(values) * self._weights.cast_like(values)

    def repeat_values(self, values: Array) -> Array:
        """Return each measurement's entry of `values`, which hold one entry for each unique key along the last axis."""
        return self._groups.gather_values(values)
