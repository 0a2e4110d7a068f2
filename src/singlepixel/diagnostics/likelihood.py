"""The likelihood of a time series under the null hypothesis that there is no fault.

Linear maps take the samples to independent blocks of residuals:

- the *modes* of the image prior, whose variances fall with spatial frequency down to a noise floor;
- the *redundancy* (parity) residuals, in the left null space of the measurement matrix, which no image explains: the
  sums of pairs, surplus phase steps and repeats;
- the sums of signed masks that are split into two frames, which also count as redundancy.

Each block has its own Student-t distribution, so sums that depend on the pattern do not down-weight the differences.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import lru_cache
from typing import Self

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.corrections import Corrections
from singlepixel.diagnostics.sample_index_map import SampleIndexMap
from singlepixel.diagnostics.student_t import StudentTFit, StudentTModel
from singlepixel.inference.modes import Modes, get_modes
from singlepixel.patterns.blurred import BlurredPatterns

_SUBSAMPLE_SIZE = 2**13
"""The number of values that suffice to estimate their distribution."""
RELATIVE_NOISE_FLOOR = 1e-5
"""No detector has less noise, relative to its signal. The floor keeps the likelihood of exact readings finite."""
LIGHT_TAIL_DOF = 5
"""The dof above which residuals count as Gaussian. Noise has 12 or more, even with a few faults left in it."""
_SPECTRAL_EXPONENTS = (0.75, 1.1, 1.7)
"""Candidate powers of the prior spectrum: textured scenes are flatter than photographs, and beams are steeper."""
_NOISE_LEVEL_COUNT = 18
"""Candidate noise levels: one for each factor of 2 or 3, which is about the likelihood's resolution."""
_OVERLOAD_VALUE = 9e37
"""Instruments write at least this for a value that is out of range."""
_MAX_DYNAMIC_RANGE = 1e12
"""Values that are this many times smaller than the largest are rounding errors of exact zeros."""
_MIN_REDUNDANCY_COUNT = 8
"""Fewer residuals cannot determine their own distribution."""

type Derivatives = tuple[NDArray, NDArray]
"""The gradient of a cost, and the diagonal of its Hessian."""


class ResidualBlock(ABC):
    """Residuals with one fitted distribution."""

    weight = 1.0
    """The effective number of independent samples per residual."""

    @abstractmethod
    def compute_residuals(self, index_map: SampleIndexMap, series: NDArray, coefficients: NDArray) -> NDArray:
        """Return the (runs, size) residuals of (runs, length) `series`, whose mode `coefficients` are given."""

    @abstractmethod
    def compute_derivatives(self, index_map: SampleIndexMap, residuals: NDArray, fit: StudentTFit) -> Derivatives:
        """Return the derivatives of the Gaussian NLL in each sample, from the (size,) residuals of one run."""

    def fit_distribution(self, squares: NDArray) -> StudentTFit:
        """Fit the block's distribution to (runs, size) squared residuals."""
        return StudentTModel(np.ones((1, squares.shape[1]))).fit_residuals(squares)


def _map_to_samples(index_map: SampleIndexMap, gradient: NDArray, curvature: NDArray) -> Derivatives:
    """Convert derivatives with respect to the readings into derivatives with respect to the samples."""
    scale, signs = index_map.playlist.scale, index_map.frame_signs
    return index_map.scatter_readings(scale * signs * gradient), index_map.scatter_readings(scale**2 * curvature)


class ModeBlock(ResidualBlock):
    """The noise-whitened mode coefficients. Mode i has the variance ``scale * (1 + (snr[i] / level) ** exponent)``."""

    def __init__(self, modes: Modes) -> None:
        self.modes, self.noise_std = modes, np.sqrt(modes.noise_variance.value)
        self._log_snr = np.log(modes.snr.value)
        # The subsample is denser among the strongest modes, which span as many octaves as all the rest.
        ranks = np.linspace(0, 1, _SUBSAMPLE_SIZE) ** 2 * (modes.rank - 1)
        self._indices = np.argsort(-self._log_snr)[np.unique(ranks.astype(int))]
        # The levels range from no noise in the weakest modes to only noise in the strongest.
        low, high = np.quantile(self._log_snr, (0.05, 1))
        grids = np.meshgrid(_SPECTRAL_EXPONENTS, np.linspace(low - 3, high + 3, _NOISE_LEVEL_COUNT))
        self._exponents, self._log_levels = (grid.reshape(-1, 1) for grid in grids)
        log_snr = self._exponents * (self._log_snr[self._indices] - self._log_levels)
        self._model = StudentTModel(1 + np.exp(log_snr))

    def compute_snr(self, fit: StudentTFit) -> NDArray:
        """Return the fitted (runs, rank) signal-to-noise ratio of every mode."""
        exponents, log_levels = self._exponents[fit.profile_index], self._log_levels[fit.profile_index]
        log_snr = exponents * (self._log_snr - log_levels)
        return np.exp(log_snr)

    def fit_distribution(self, squares: NDArray) -> StudentTFit:
        fit = self._model.fit_residuals(squares.take(self._indices, axis=1))
        profiles = 1 + self.compute_snr(fit)
        fit = replace(fit, variances=profiles * fit.variances[:, :1] / profiles[:, self._indices[:1]])
        return replace(fit, nll=fit.compute_nll(squares))

    def compute_residuals(self, index_map: SampleIndexMap, series: NDArray, coefficients: NDArray) -> NDArray:
        return coefficients / self.noise_std

    def compute_derivatives(self, index_map: SampleIndexMap, residuals: NDArray, fit: StudentTFit) -> Derivatives:
        """Whitened modes are orthonormal, so encoding is their adjoint. The diagonal is Hutchinson's estimate."""
        patterns, weights = self.modes.patterns, 1 / fit.variances[0]
        probe_cost = max(len(patterns), patterns.pixels * (not patterns.is_unstructured and patterns.tiles is None))
        signs = np.random.default_rng(0).integers(0, 2, (np.clip(2**16 // probe_cost, 1, 32), len(weights))) * 2 - 1
        rows = np.vstack([residuals * weights, signs * np.sqrt(weights)])
        encoded = self.modes.encode_coefficients(rows * self.noise_std)
        return _map_to_samples(index_map, encoded[0], np.mean(encoded[1:] ** 2, axis=0))


class RedundancyBlock(ResidualBlock):
    """The projection of the readings onto the left null space of the measurement matrix, where it can be nonzero."""

    def __init__(self, modes: Modes) -> None:
        self._modes, count = modes, len(modes.patterns)
        probe = np.random.default_rng(0).standard_normal((1, count))
        projection = probe - modes.encode_coefficients(modes.decode_readings(probe))
        self._support = np.flatnonzero(np.abs(projection[0]) > 1e-6)
        self.weight = min(1.0, (count - modes.rank) / len(self._support))

    def compute_residuals(self, index_map: SampleIndexMap, series: NDArray, coefficients: NDArray) -> NDArray:
        projection = index_map.to_readings(series) - self._modes.encode_coefficients(coefficients)
        return projection.take(self._support, axis=1) / self.weight**0.5

    def compute_derivatives(self, index_map: SampleIndexMap, residuals: NDArray, fit: StudentTFit) -> Derivatives:
        derivatives = np.zeros((2, len(index_map.patterns)))
        derivatives[0, self._support], derivatives[1, self._support] = residuals * self.weight**0.5, self.weight
        return _map_to_samples(index_map, *derivatives / fit.variances[0, 0])


class SplitSumBlock(ResidualBlock):
    """The sum of the two frames of each +1/-1 mask, which equals the scene's total intensity for every mask."""

    def compute_residuals(self, index_map: SampleIndexMap, series: NDArray, coefficients: NDArray) -> NDArray:
        return series.take(index_map.sample_indices, axis=1).sum(axis=1) / 2**0.5

    def compute_derivatives(self, index_map: SampleIndexMap, residuals: NDArray, fit: StudentTFit) -> Derivatives:
        precision = 1 / fit.variances[0, 0]
        return index_map.scatter_readings(precision * residuals / 2**0.5), index_map.scatter_readings(precision / 2)


@lru_cache(maxsize=2)
def _build_blocks(modes: Modes, is_split: bool) -> tuple[ModeBlock, list[ResidualBlock], int]:
    """Return the mode block, the redundancy blocks that these patterns have, and the dimension of those."""
    patterns, blocks, dimension = modes.patterns, list[ResidualBlock](), 0
    if len(patterns) - modes.rank >= _MIN_REDUNDANCY_COUNT:
        blocks, dimension = [RedundancyBlock(modes)], len(patterns) - modes.rank
    if is_split and len(patterns) >= _MIN_REDUNDANCY_COUNT:
        totals = patterns.light(np.random.default_rng(0).random((1, *patterns.shape)))
        if np.ptp(totals) <= RELATIVE_NOISE_FLOOR * totals.max():
            blocks, dimension = [*blocks, SplitSumBlock()], dimension + len(patterns)
    return ModeBlock(modes), blocks, dimension


def estimate_robust_scale(values: NDArray) -> float:
    """Return the unit in which fits work: the 80th percentile of the magnitudes, which spikes do not move.

    It is rounded to a power of two, so that dividing by it is exact.
    """
    magnitudes = np.abs(values.ravel())
    quantile = np.quantile(magnitudes[:: 1 + len(magnitudes) // _SUBSAMPLE_SIZE], 0.8)
    peak = magnitudes.max(initial=0, where=magnitudes < _OVERLOAD_VALUE)
    scale = quantile if quantile > peak / _MAX_DYNAMIC_RANGE else peak or 1
    return float(2 ** np.round(np.log2(scale)))


def normalize_values(values: NDArray, scale: float) -> NDArray:
    """Return ``values / scale``, with overload codes reduced so that subtracting them leaves significant digits."""
    return np.where(np.abs(values) < _OVERLOAD_VALUE, values / scale, _MAX_DYNAMIC_RANGE**0.5)


class ResidualLikelihood:
    """The product of the blocks' likelihoods, for the time series of `index_map`.

    `adc_noise` is the normalized quantization noise, which counts even where it leaves residuals of exactly 0.
    `template` is a likelihood for the same patterns, whose modes are reused.
    """

    def __init__(self, index_map: SampleIndexMap, adc_noise: float = 0.0, template: Self | None = None) -> None:
        self.index_map, self.adc_noise = index_map, adc_noise
        self.variance_floor = RELATIVE_NOISE_FLOOR**2 + adc_noise**2
        # A blurred scene is a scene too, and the sharp patterns' modes need no iterations.
        patterns = index_map.patterns.sharp if isinstance(index_map.patterns, BlurredPatterns) else index_map.patterns
        self.modes: Modes = template.modes if template else get_modes(patterns)
        self.mode_block, redundancy_blocks, dimension = _build_blocks(self.modes, index_map.playlist.split)
        self.blocks: list[ResidualBlock] = [self.mode_block, *redundancy_blocks]
        self.has_redundancy, self.redundancy_fraction = dimension > 0, dimension / index_map.length
        self.effective_count = self.modes.rank + dimension
        """The effective number of independent samples."""
        self.uses_diagonal_approximation = not (self.modes.is_exact or self.modes.is_iterative)
        """Whether the model ignores correlations between modes, which statistics of the image can detect cheaply."""

    @property
    def is_linear(self) -> bool:
        """Whether the residuals are a fixed linear function of the time series, unlike under the image prior."""
        return self.blocks[0] is self.mode_block

    def copy_with_wiring(self, wiring: Corrections) -> "ResidualLikelihood":
        """Return the likelihood of the same run under another `wiring`, or raise InputError if that cannot apply."""
        index_map = self.index_map.copy_with_corrections(wiring)
        template = self if index_map.patterns is self.index_map.patterns else None
        return ResidualLikelihood(index_map, self.adc_noise, template)

    def compute_residuals(self, series: NDArray) -> list[NDArray]:
        """Return the (runs, size) residuals of each block, for (runs, length) time `series`."""
        coefficients = self.modes.decode_readings(self.index_map.to_readings(series))
        return [block.compute_residuals(self.index_map, series, coefficients) for block in self.blocks]

    def fit_distributions(self, residuals: list[NDArray]) -> tuple[list[StudentTFit], NDArray]:
        """Return each block's distribution, fitted to its `residuals`, and the (runs,) total NLL."""
        pairs = zip(self.blocks, residuals, strict=True)
        fits = [block.fit_distribution(values**2 + self.variance_floor) for block, values in pairs]
        return fits, np.sum([block.weight * fit.nll for block, fit in zip(self.blocks, fits, strict=True)], axis=0)
