"""Outliers: spikes in single samples, steps and bursts of ambient light, and corrupted samples in a raster scan."""

from collections.abc import Iterator

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.base import DiagnosisState, FaultModel, FitInput, SimulationInput
from singlepixel.diagnostics.report import Finding
from singlepixel.diagnostics.sample_index_map import SampleIndexMap
from singlepixel.diagnostics.score_test import SCORE_THRESHOLD, BlockScores, ScoreStatistics
from singlepixel.diagnostics.terms import DEFAULT_PENALTY_NATS, MissingSamplesTerm, Stage, Term, WaveformTerm
from singlepixel.errors import InputError
from singlepixel.patterns.raster import RasterPatterns

_PRIOR_STD = 0.3
"""Of an outlier's amplitude, relative to the scale, with heavy tails."""
_OVERLOAD_FACTOR = 30
"""A sample this many times the scale is treated as entirely spike."""
SPIKE_SIGMAS = 4.0
"""The z-score from which a sample is proposed as a spike. Noise reaches it once in 16,000 samples."""
_MAX_SPIKE_COUNT, _MAX_JACOBIAN_SIZE = 48, 2**21
"""The limits on the spikes in one proposal, and on their number times the length of the time series."""


class SpikeTerm(MissingSamplesTerm):
    """An additive outlier in sample `index` of `series`. Each outlier among its two neighbours lowers its penalty."""

    kind, stage = "outliers", Stage.AMBIENT_LIGHT

    def __init__(self, index: int, series: NDArray, scale: float, neighbour_count: int) -> None:
        # IRLS cannot converge to an overload from 0.
        initial = float(series[index]) * bool(abs(series[index]) > _OVERLOAD_FACTOR * scale)
        super().__init__(np.array([index]), len(series), max(_PRIOR_STD * scale, abs(initial)), has_ard_prior=True)
        self.parameters = np.array([initial])
        isolated_penalty = DEFAULT_PENALTY_NATS / 2 + float(np.log(len(series)))  # spikes rarely occur singly
        self.penalty = isolated_penalty * (1 - neighbour_count / 2)


class JumpTerm(WaveformTerm):
    """A step function that starts at sample `start_index`."""

    kind, stage = "outliers", Stage.AMBIENT_LIGHT

    def __init__(self, start_index: int, length: int, scale: float) -> None:
        super().__init__((np.arange(length) >= start_index)[None], _PRIOR_STD * scale)
        self.start_index, self.penalty = start_index, DEFAULT_PENALTY_NATS + float(np.log(length))


class ImpulseTerm(WaveformTerm):
    """Subtracts each corrupted sample's difference from the median of its neighbours."""

    kind, stage = "outliers", Stage.CONVERTER


def create_spike_terms(scores: ScoreStatistics) -> list[Term]:
    """Return a term for each outlying sample that is not yet imputed, by decreasing magnitude of z-score."""
    fit, magnitudes = scores.fit, np.abs(scores.z_scores) * scores.weight**0.5
    is_outlier = magnitudes > SPIKE_SIGMAS
    is_outlier[fit.imputed_indices] = True
    # The neighbours are in the adjacent patterns. A sample between two outliers can look normal by chance.
    counts = np.sum([np.roll(is_outlier, sign * scores.index_map.group_size) for sign in (1, -1)], axis=0)
    if fit.likelihood.has_redundancy:  # which cannot tell the frames at either end of a burst apart
        counts[is_outlier & (counts > 0)] = 2
    indices = np.setdiff1d(np.flatnonzero(is_outlier | (counts == 2)), fit.imputed_indices)
    max_count = min(_MAX_SPIKE_COUNT, max(2, _MAX_JACOBIAN_SIZE // scores.length), scores.length // 10)
    indices = indices[np.argsort(-magnitudes[indices])[:max_count]]
    return [SpikeTerm(index, fit.corrected_series, scores.scale, counts[index]) for index in indices]


def _find_change_points(block: BlockScores, weight: float) -> frozenset[int]:
    """Return the ends of the interval whose level differs most from the rest, by CUSUM, if that is significant."""
    cusum, precision = (np.append(0, np.cumsum(values)) for values in (block.gradient, block.precision))
    ends = [int(cusum.argmin()), int(cusum.argmax())]
    inner_precision = np.ptp(precision[ends])
    gain = np.ptp(cusum) ** 2 / (inner_precision * (1 - inner_precision / precision[-1]) + 1e-9 * precision[-1]) / 2
    return frozenset(ends if gain * weight > SCORE_THRESHOLD + np.log(len(cusum)) else ())


class OutlierModel(FaultModel):
    simulation_keywords = (
        ("spikes", "This many spikes, of about this fraction of the mean reading, such as 5,0.5."),
        ("jump", "The ambient light steps up by this fraction of the mean reading, such as 0.2."),
    )

    def simulate_fault(self, signal: NDArray, simulation: SimulationInput) -> NDArray:
        ambient, length, rng = np.zeros(len(signal)), len(signal), simulation.rng
        if "spikes" in simulation.options:
            count, amplitude = simulation.parse_option("spikes", "a count", "a relative amplitude")
            if not 0 <= count <= length:
                raise InputError(f"the count in `spikes=` must be from 0 to {length}, not {count:g}")
            ambient[rng.choice(length, int(count), replace=False)] = amplitude * rng.uniform(0.5, 1.5, int(count))
        if "jump" in simulation.options:
            ambient[int(length * rng.uniform(0.2, 0.8)) :] += simulation.parse_option("jump", "a fraction")[0]
        return signal + np.abs(signal).mean() * ambient

    def create_forced_terms(self, run: FitInput) -> Iterator[Term]:
        index_map, drop, jumps = run.index_map, list(run.corrections.drop), list(run.corrections.jumps)
        if any(not 0 <= index < len(index_map.patterns) for index in drop):
            raise InputError(f"`drop=` takes indices from 0 to {len(index_map.patterns) - 1}, not {drop}")
        if any(not 0 < index < index_map.sample_count for index in jumps):
            raise InputError(f"`jumps=` takes indices from 1 to {index_map.sample_count - 1}, not {jumps}")
        if drop:
            indices = np.unique(index_map.sample_indices[:, drop])
            yield MissingSamplesTerm(indices, run.length, 2 * run.peak).mark_forced()
        yield from (JumpTerm(index, index_map.length, run.scale).mark_forced() for index in jumps)

    def propose_terms(self, scores: ScoreStatistics) -> Iterator[list[Term]]:
        if spikes := create_spike_terms(scores):
            yield spikes
        excluded = {0, scores.length, *(jump.start_index for jump in scores.fit.get_terms(JumpTerm))}
        for indices in filter(None, {_find_change_points(block, scores.weight) - excluded for block in scores.blocks}):
            yield [JumpTerm(index, scores.length, scores.scale) for index in indices]

    def create_finding(self, state: DiagnosisState) -> Finding | None:
        spikes = [index for term in state.get_detected_terms(SpikeTerm) for index in term.sample_indices]
        jumps = sorted(term.start_index for term in state.get_detected_terms(JumpTerm))
        causes = [f"{len(spikes)} reading(s) lie far from what the rest predict"] if spikes else []
        causes += [f"the level steps at reading {', '.join(map(str, jumps))}"] if jumps else []
        spikes = spikes if causes else state.fit.undecided_indices.tolist()
        drop = np.flatnonzero(np.isin(state.fit.index_map.sample_indices, spikes).any(axis=0)).tolist()
        fix = {"drop": tuple(sorted({*state.user_corrections.drop, *drop}))} if drop else {}
        fix |= {"jumps": tuple(sorted({*state.user_corrections.jumps, *jumps}))} if jumps else {}
        if fix and not causes:
            message = f"{len(spikes)} reading(s) are either spikes or a grating in the scene, and are kept."
            return Finding("outliers", f"{message} Patterns in pairs would tell which.", fix)
        return Finding("outliers", f"Spikes or stray light: {', and '.join(causes)}.", fix, "correct") if fix else None


def _compare_with_neighbours(index_map: SampleIndexMap, series: NDArray) -> tuple[NDArray, NDArray, NDArray] | None:
    """Return a raster's readings, their differences from a 3x3 median, and which are isolated; None for other masks.

    A reading is isolated if it is further from all of its neighbours but one than those are from each other, and by
    more than half of the image's interquartile range.
    """
    if not (isinstance(patterns := index_map.patterns, RasterPatterns) and index_map.is_detection_enabled):
        return None
    readings = index_map.to_readings(series)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(readings.reshape(patterns.grid), 1, "reflect"), (3, 3))
    ranked = np.sort(np.delete(windows.reshape(-1, 9), 4, axis=1))
    low, high = ranked[:, 1], ranked[:, -2]
    half_iqr = np.ptp(np.quantile(readings, (0.25, 0.75))) / 2
    is_isolated = np.maximum(readings - high, low - readings) > np.maximum(high - low, half_iqr)
    return readings, readings - np.median(ranked, axis=1), is_isolated


class ImpulseModel(FaultModel):
    """In a raster scan, each corrupted sample changes one pixel and so resembles a point source."""

    def create_forced_terms(self, run: FitInput) -> Iterator[Term]:
        """Remove salt-and-pepper noise: mostly isolated readings that tie at the extremes of a noisy scan."""
        if not (comparison := _compare_with_neighbours(run.index_map, run.series)):
            return
        readings, differences, is_isolated = comparison
        rails = [readings == level for level in (readings.min(), readings.max())]
        is_low, is_high = (rail & (rail.sum() > 2 and is_isolated[rail].mean() > 0.5) for rail in rails)
        # Without dropouts, saturated point sources would look the same. So would the specks of a binary target.
        if is_low.any() and np.mean(rails[0] | rails[1]) < 0.5:
            waveform = run.index_map.scatter_readings(differences * (is_low | is_high))
            yield ImpulseTerm(waveform[None], 1.0, has_ard_prior=False).copy_with_prior(1.0).mark_forced()

    def create_finding(self, state: DiagnosisState) -> Finding | None:
        for term in state.fit.get_terms(ImpulseTerm):
            message = f"{np.count_nonzero(term.basis)} isolated reading(s) are stuck at the lowest or highest level."
            return Finding("outliers", message, action="correct")
        comparison = _compare_with_neighbours(state.fit.index_map, state.fit.series)
        # Gaussian noise isolates under 1% of the readings.
        if comparison and (is_isolated := comparison[2]).mean() > 0.015:
            message = f"{is_isolated.sum()} readings are far from their neighbours: corrupted samples, or else specks."
            return Finding("outliers", f"{message} They are kept; a second scan would tell which.")
        return None
