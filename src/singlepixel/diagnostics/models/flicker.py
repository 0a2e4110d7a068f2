"""Flicker and hum: a sinusoid and its second harmonic, which multiply the signal or are added to it."""

from collections.abc import Iterator
from itertools import product
from typing import Self

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.base import DiagnosisState, FaultModel, FitInput, SimulationInput
from singlepixel.diagnostics.report import Finding
from singlepixel.diagnostics.score_test import ScoreStatistics
from singlepixel.diagnostics.terms import DEFAULT_PENALTY_NATS, Term, WaveformTerm

_PRIOR_STD = 0.01 * np.array([1, 1, 0.3, 0.3])
"""Of the cosine and sine amplitudes at f, then at 2f."""
_FREQUENCY_PRIOR_STD = 0.3
"""The error of the periodogram's peak frequency, in cycles per run."""
_MIN_CYCLES_PER_RUN = 2.0
"""The drift model covers anything slower."""
_BAND_COUNT = 8
"""Periodogram bands with separate noise floors, since the sums of pairs are more sensitive to low frequencies."""
_PEAK_THRESHOLD_NATS = 7.0
"""The margin over the highest peak expected by chance, from which a term is proposed."""


class SinusoidTerm(WaveformTerm):
    """A sinusoid near `frequency` cycles per reading. The last parameter offsets the frequency, in cycles per run."""

    kind = "flicker"

    def __init__(self, frequency: float, length: int, scale: float, is_gain: bool) -> None:
        self._initial_cycles, self._times = frequency * length, np.arange(length) / length - 0.5
        prior_std = np.append(_PRIOR_STD * (1 if is_gain else scale), _FREQUENCY_PRIOR_STD)
        super().__init__(self._build_basis(0.0), prior_std, np.arange(5) < 4, is_gain)
        self.is_amplitude, self.is_linear = self.has_ard_prior, False
        self.penalty = DEFAULT_PENALTY_NATS + float(np.log(length))

    @property
    def frequency(self) -> float:
        """The fitted frequency in cycles per reading, aliased to the range 0 to 0.5."""
        frequency = float(self._initial_cycles + self.parameters[-1]) / len(self._times)
        return abs(frequency - round(frequency))

    def _build_basis(self, frequency_offset: float) -> NDArray:
        phases = 2 * np.pi * (self._initial_cycles + frequency_offset) * self._times
        cos, sin = np.cos(phases), np.sin(phases)
        harmonic_cos, harmonic_sin = cos**2 - sin**2, 2 * cos * sin
        basis = np.stack([cos, sin, harmonic_cos, harmonic_sin, np.zeros_like(cos)])
        return basis - basis.mean(axis=1, keepdims=True)  # at the Nyquist frequency, the harmonic is a constant gain

    def copy_with_parameters(self, parameters: NDArray, ard_precision: NDArray | float) -> Self:
        term = super().copy_with_parameters(parameters, ard_precision)
        term.basis = self._build_basis(parameters[-1])
        return term

    def compute_jacobian(self, values: NDArray) -> NDArray:
        jacobian = super().compute_jacobian(values)
        # The derivative with respect to phase exchanges each cosine with its sine.
        quadrature = self.parameters[[1, 0, 3, 2]] * [1, -1, 2, -2]
        jacobian[-1] = 2 * np.pi * self._times * (quadrature @ jacobian[:-1])
        return jacobian


def _find_peak_frequency(series: NDArray, weight: float) -> float | None:
    """Return the frequency of the periodogram's highest peak in cycles per sample, or None if it is not significant.

    The peak's height is multiplied by `weight` for the test.
    """
    fft_size = 1 << (4 * len(series) - 1).bit_length()
    power = np.abs(np.fft.rfft(series.astype(np.float32), fft_size)) ** 2
    bands = power[1:].reshape(_BAND_COUNT, -1)
    floors = np.median(bands[:, ::4], axis=1, keepdims=True) / np.log(2)
    ratios = bands / (floors + 0.1 * floors.mean() + 1e-30)
    heights = np.append(0, ratios)
    heights[: int(_MIN_CYCLES_PER_RUN * fft_size / len(series))] = 0
    if heights.max() * weight < np.log(len(series)) + _PEAK_THRESHOLD_NATS:
        return None
    return int(np.argmax(power * (heights > heights.max() / 4))) / fft_size  # a strong peak raises its band's floor


class FlickerModel(FaultModel):
    simulation_keywords = (("flicker", "Relative amplitude and cycles per reading, such as 0.01,0.37."),)

    def simulate_fault(self, signal: NDArray, simulation: SimulationInput) -> NDArray:
        amplitude, frequency = simulation.parse_option("flicker", "a relative amplitude", "cycles per reading")
        cycles = frequency * np.arange(len(signal)) + simulation.rng.random()
        return signal * (1 + amplitude * np.sin(2 * np.pi * cycles))

    def create_forced_terms(self, run: FitInput) -> Iterator[Term]:
        for frequency, is_gain in product(run.corrections.flicker, run.index_map.gain_options):
            yield SinusoidTerm(frequency, run.length, run.scale, is_gain).mark_forced()

    def propose_terms(self, scores: ScoreStatistics) -> Iterator[list[Term]]:
        peaks = (_find_peak_frequency(block.gradient, scores.weight) for block in scores.blocks)
        if (peak := next(filter(None, peaks), None)) is None:
            return
        # The redundancy is sampled once per pattern, so it cannot distinguish a frequency from its aliases.
        group_size, length = scores.index_map.group_size, scores.length
        alias_count = group_size if scores.fit.likelihood.has_redundancy and group_size <= 4 else 1
        aliases = (peak + np.arange(alias_count) / group_size) % 1
        for frequency, is_gain in product(np.minimum(aliases, 1 - aliases), scores.index_map.gain_options):
            if frequency * length >= _MIN_CYCLES_PER_RUN:
                yield [SinusoidTerm(frequency, length, scores.scale, is_gain)]

    def create_finding(self, state: DiagnosisState) -> Finding | None:
        if not (terms := state.get_detected_terms(SinusoidTerm)):
            return None
        depths = {term: np.ptp(term.compute_relative_waveform(state.fit.corrected_series)) / 2 for term in terms}
        text = " and ".join(f"{depth:.2%} at {term.frequency:.4g} cycles a reading" for term, depth in depths.items())
        digits = len(str(state.fit.index_map.length)) + 2  # a resolution of 0.01 cycles per run
        fix = {"flicker": (*state.user_corrections.flicker, *(round(term.frequency, digits) for term in terms))}
        return Finding("flicker", f"The light flickers or the detector hums: {text}.", fix, "correct")
