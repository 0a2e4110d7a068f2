"""Exact modes for a fast basis with few members, from the prior's correlations between those members."""

from functools import lru_cache

import numpy as np

from singlepixel.arrays import Array, Constant, Selection, flatten_batch
from singlepixel.inference.modes.base import Modes
from singlepixel.inference.modes.orthonormal import OrthonormalModes
from singlepixel.inference.prior import apply_prior_covariance

# These limits keep the setup to about 0.1 s.
_MAX_GROUP_SIZE = 448
_MAX_PROBE_PIXELS = 2**21


class CorrelatedModes(Modes):
    """The eigenvectors of ``Q C Q'`` for the `source` basis Q. Unlike dense modes, they keep its fast transform."""

    is_exact = uses_prior_weighting = True

    def __init__(self, source: OrthonormalModes) -> None:
        self._source, labels, whitening = source, source.group_labels, source.noise_variance.value**-0.5
        groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        max_size = max(map(len, groups))
        # Groups are mutually uncorrelated, so each probe can contain one member of every group.
        probes = np.zeros((max_size, source.rank))
        for group in groups:
            probes[np.arange(len(group)), group] = whitening[group]
        covariance = source.analyze_images(apply_prior_covariance(source.apply_adjoint(probes))) * whitening
        signal, bands = np.empty(source.rank), np.empty_like(source.band_fractions.value)
        blocks, padded_indices = np.zeros((len(groups), max_size, max_size)), np.empty_like(labels)
        for index, group in enumerate(groups):
            size = len(group)
            signal[group], eigenvectors = np.linalg.eigh(covariance[:size, group])
            weights = whitening[group, None]
            blocks[index, :size, :size] = weights * eigenvectors
            group_fractions = source.band_fractions.value[group]
            bands[group] = eigenvectors.T**2 @ group_fractions
            padded_indices[group] = index * max_size + np.arange(size)
        super().__init__(source.patterns, signal, np.ones_like(signal), bands)
        self.median_snr, self.median_noise_gain = source.median_snr, source.median_noise_gain
        self._blocks, self._transposed_blocks = Constant(blocks), Constant(blocks.mT)
        self._selection = Selection(padded_indices, len(groups) * max_size)

    def _multiply_blocks(self, coefficients: Array, blocks: Constant) -> Array:
        """Multiply `coefficients` by the block-diagonal matrix whose zero-padded `blocks` are (groups, n, n)."""
        grouped = self._selection.scatter_add(coefficients).reshape(-1, *blocks.value.shape[:2]).swapaxes(0, 1)
        return self._selection.gather_values(flatten_batch((grouped @ blocks.cast_like(coefficients)).swapaxes(0, 1)))

    def convert_coefficients(self, coefficients: Array) -> Array:
        """Convert `coefficients` of the source modes to coefficients of these modes."""
        return self._multiply_blocks(coefficients, self._blocks)

    def decode_readings(self, readings: Array) -> Array:
        return self.convert_coefficients(self._source.decode_readings(readings))

    def analyze_images(self, images: Array) -> Array:
        return self.convert_coefficients(self._source.analyze_images(images))

    def apply_adjoint(self, coefficients: Array) -> Array:
        return self._source.apply_adjoint(self._multiply_blocks(coefficients, self._transposed_blocks))

    def synthesize_images(self, coefficients: Array) -> Array:
        return apply_prior_covariance(self.apply_adjoint(coefficients / self.signal_variance.cast_like(coefficients)))


@lru_cache(maxsize=2)
def get_correlated_modes(modes: Modes) -> CorrelatedModes | None:
    """Return the exact form of `modes`, or None unless they ignore correlations and that form is cheap to compute."""
    if not isinstance(modes, OrthonormalModes) or modes.is_complete or modes.initial_iteration_count:
        return None
    max_size = np.bincount(modes.group_labels).max()
    is_cheap = max_size <= _MAX_GROUP_SIZE and max_size * modes.patterns.pixels <= _MAX_PROBE_PIXELS
    return CorrelatedModes(modes) if is_cheap else None
