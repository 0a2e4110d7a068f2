"""Fluctuation: correlated noise from ambient light, a turbid medium or the source, as a Gaussian process in time.

The samples have the covariance ``A C A' + D K D + sigma^2 I``. K is a stationary kernel, and D is I for ambient light
or ``diag(y)`` for a gain. K is nearly diagonal in the cosine basis, so the process is a regression on the slowest
cosines, with the kernel's spectrum as their prior. Omitting the constant centers it, so that the scene keeps its mean.
Drift is the special case of a smooth curve, for which a few Legendre polynomials are the better basis.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Self

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.base import DiagnosisState, FaultModel, FitInput, SimulationInput
from singlepixel.diagnostics.regression import CHUNK_SIZE
from singlepixel.diagnostics.report import Finding
from singlepixel.diagnostics.score_test import SCORE_THRESHOLD, ScoreStatistics
from singlepixel.diagnostics.terms import WEAK_PENALTY_NATS, Term, WaveformTerm
from singlepixel.validation import validate_finite

_INITIAL_COSINE_COUNT, _MAX_COSINE_COUNT = 128, 512
"""The cost is quadratic in the count. The solver treats the rest of the process as white noise."""
_DRIFT_PRIOR_STD = 0.02
"""Of the linear coefficient. That of degree d is smaller by d^2, as for a smooth curve."""
_DRIFT_DEGREE = 8
"""Enough for a warm-up and two oscillations."""


def _limit_cosine_count(length: int, count: int = _INITIAL_COSINE_COUNT) -> int:
    return max(1, min(count, length // 4, 2 * CHUNK_SIZE // length))


@lru_cache(maxsize=2)
def _build_cosine_basis(length: int, count: int) -> NDArray:
    """Return the (count, length) slowest cosines that have zero mean, with an RMS of 1."""
    orders, times = np.arange(1, count + 1), np.arange(length) + 0.5
    phases = np.pi / length * np.outer(orders, times)
    return 2**0.5 * np.cos(phases)


@lru_cache(maxsize=2)
def _build_spectra(count: int) -> NDArray:
    """Return the (kernels, count) unit-power spectra: exponential, squared-exponential and 1/f, at 20 time scales."""
    corners = np.geomspace(0.5, count, 20)[:, None]
    squares = (np.arange(1, count + 1) / corners) ** 2
    leakage = 0.5 / corners / (1 + squares) ** 2  # from the slope at both ends of the run, where cosines have none
    spectra = np.concat([1 / (1 + squares), np.exp(-squares / 2) + leakage, (1 + squares) ** -0.5])
    return spectra / spectra.sum(axis=1, keepdims=True)


class PolynomialDriftTerm(WaveformTerm):
    """The Legendre polynomials of degrees 1 to `degree`."""

    kind, superseded_kinds = "drift", ("fluctuation",)
    penalty = 0.0  # the more useful diagnosis, if it fits about as well as correlated noise

    def __init__(self, length: int, degree: int, scale: float, is_gain: bool) -> None:
        prior_std = _DRIFT_PRIOR_STD * (1 if is_gain else scale) / np.arange(1, degree + 1) ** 2
        basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, length), degree).T[1:]
        super().__init__(basis, prior_std, is_gain=is_gain)


class FluctuationTerm(WaveformTerm):
    """The first `count` cosines of a series of `length`."""

    kind, is_noise_model = "fluctuation", True
    superseded_kinds = ("fluctuation", "drift", "response")  # the others also reduce correlated noise
    penalty = WEAK_PENALTY_NATS  # the term is part of the null model, so this is only the cost of choosing a kernel

    def __init__(self, length: int, count: int, is_gain: bool) -> None:
        super().__init__(_build_cosine_basis(length, count), 1.0, is_gain=is_gain)
        self.ard_precision = 100.0 * np.arange(1, count + 1)

    @property
    def extra_cost(self) -> float:
        """The negative log determinant of the Jacobian."""
        return float(np.log(self._gains).sum())

    def estimate_precision(self, standardized: NDArray, variances: NDArray) -> NDArray | float:
        """Choose the kernel and its power by marginal likelihood, with the posterior's correlations ignored."""
        # Divide the posterior by the prior, for what the data alone say of each coefficient.
        data_precision, min_precision = 1 / variances - self.ard_precision, 1e-10 * self.ard_precision
        noise = 1 / np.maximum(data_precision, min_precision)
        squares, spectra = (standardized * noise / variances) ** 2, _build_spectra(self.size)
        spectra = spectra * (standardized @ standardized + 1e-14)
        for _ in range(6):  # MacKay's fixed point, for each kernel's power
            gains = spectra / (totals := spectra + noise)
            spectra = spectra * ((gains * squares / totals).sum(axis=1) / gains.sum(axis=1)).clip(0.01, 100)[:, None]
        costs = np.sum(np.log(spectra + noise) + squares / (spectra + noise), axis=1)
        return 1 / (spectra[np.argmin(costs)] + 1e-20)

    def copy_with_prior(self, mean: NDArray | float, std: NDArray | float = 0.0) -> Self:
        return self.copy_with_parameters(np.zeros(self.size), self.ard_precision)  # only the kernel persists


def _compute_max_deviance(powers: NDArray) -> float:
    """Return the largest deviance, over m, for a mean above 1 in the first m `powers`."""
    counts = np.arange(1, len(powers) + 1)
    ratios = np.maximum(np.cumsum(powers) / counts, 1)
    return float(np.max(counts * (ratios - 1 - np.log(ratios))))


def _estimate_evidence(scores: ScoreStatistics, start: int, stop: int) -> float:
    """Return the score test's log likelihood ratio for excess power in the cosines from `start` to m < `stop`."""
    fit, spectra = scores.fit, []
    for block in scores.blocks:
        mirrored = np.concat([block.gradient, block.gradient[::-1]])  # whose DFT has the magnitudes of the DCT
        coefficients = np.fft.rfft(mirrored)[start + 1 : stop + 1]
        spectra.append(np.abs(coefficients) ** 2 / (2 * block.precision.sum()))
    if not (start or fit.likelihood.has_redundancy or fit.likelihood.modes.shared_noise_variance):
        # The scene's own signal may be correlated in time, as under cyclic masks, so weight each cosine exactly.
        rows = fit.likelihood.compute_residuals(_build_cosine_basis(scores.length, stop // 4 + 1))[0]
        weights = 1 / fit.distributions[0].variances[0]
        spectra.append((rows @ (weights * fit.residuals[0])) ** 2 / (rows**2 @ weights + 1e-300))
    return scores.weight * max(map(_compute_max_deviance, spectra)) / 2


class FluctuationModel(FaultModel):
    simulation_keywords = (("drift", "The source brightens by this fraction over the run, such as 0.04."),)

    def simulate_fault(self, signal: NDArray, simulation: SimulationInput) -> NDArray:
        warm_up = -np.expm1(-2 * np.linspace(0, 1, len(signal)))
        return signal * (1 + validate_finite(simulation.options["drift"], "`drift=`", -1) * warm_up / -np.expm1(-2))

    def create_forced_terms(self, run: FitInput) -> Iterator[Term]:
        if name := run.corrections.fluctuation:
            yield FluctuationTerm(run.length, _limit_cosine_count(run.length), name == "gain").mark_forced()
        for is_gain in run.index_map.gain_options if run.corrections.drift else ():
            yield PolynomialDriftTerm(run.length, run.corrections.drift, run.scale, is_gain).mark_forced()

    def propose_terms(self, scores: ScoreStatistics) -> Iterator[list[Term]]:
        """Propose both terms or, on a long run whose residuals are still correlated, twice as many cosines."""
        fit, length, start, gain_options = scores.fit, scores.length, 0, scores.index_map.gain_options
        count = _limit_cosine_count(length)
        for term in fit.get_terms(FluctuationTerm):
            start, gain_options = term.size, (term.is_gain,)
            count = 0 if term.is_forced else _limit_cosine_count(length, min(2 * start, _MAX_COSINE_COUNT, length // 8))
        is_correlated = count > start and _estimate_evidence(scores, start, count) > SCORE_THRESHOLD
        for is_gain in gain_options:
            if is_correlated:
                yield [FluctuationTerm(length, count, is_gain)]
            if count and (is_correlated or start) and not fit.get_terms(PolynomialDriftTerm):
                yield [PolynomialDriftTerm(length, min(_DRIFT_DEGREE, length // 8), scores.scale, is_gain)]

    def create_finding(self, state: DiagnosisState) -> Finding | None:
        for term in state.get_detected_terms(FluctuationTerm):
            std = term.compute_relative_waveform(state.fit.corrected_series).std()
            cause = "the source or the medium" if term.is_gain else "ambient light or the detector's zero"
            message = f"The readings fluctuate at random by {std:.2%} of their level, as if from {cause}."
            return Finding("fluctuation", message, {"fluctuation": "gain" if term.is_gain else "ambient"}, "correct")
        for drift in state.get_detected_terms(PolynomialDriftTerm):
            depth = np.ptp(drift.compute_relative_waveform(state.fit.corrected_series))
            message = f"The readings drift by {depth:.1%} of their level during the run."
            return Finding("drift", message, {"drift": drift.size}, "correct")
        return None
