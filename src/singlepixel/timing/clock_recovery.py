"""Clock recovery: tracking the phase of the pattern clock through a raw trace, across drift and jumps at pauses.

The edges of each slot give a phase, modeled as wrapped Cauchy about the clock's phase, so that background and dark
frames have little influence. The Viterbi algorithm finds the most probable phase path, which is then smoothed between
its jumps.
"""

import itertools

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.timing.chunked_signal import ChunkedSignal, choose_decimation_factor
from singlepixel.timing.clock import PatternClock
from singlepixel.timing.period_estimation import compute_edge_energy
from singlepixel.timing.window_fit import MIN_BLOCKS_PER_SLOT

_STATE_COUNT = 64
"""The quantized phases of the Viterbi search, which are finer than the blocks of a slot."""
_DRIFT_NATS = np.array([0, 2.0, 4.0, 5.0, 6.0])
"""The cost of moving by 0 to 4 states in one step. A crystal hardly drifts; the long tail lets a computer's timer run
1.5% fast or slow for a while."""
_JUMP_NATS = 20.0
"""A jump has about 2^18 possible positions and phases, which is 12 nats. Adjacent slots have edges in common, which
overstates the evidence by half."""
_MARKED_JUMP_NATS = 6.0
"""The cost of a jump whose position is marked by a large edge, so that only its phase is free."""
_MARKER_ENERGY_RATIO = 30.0**2
"""The energy of the step down to dark, relative to the median step between fine patterns."""
_CONCENTRATION_RANGE = (0.15, 0.95)
"""A weaker clock shows no spectral line, and a sharper one falls between the states."""
_NEIGHBORHOOD = 33
"""Enough slots to detect a weak clock, and fewer than any DMD upload."""
_TARGET_PHASE_ERROR = 0.03
"""In radians: a fifth of the shortest block."""
_SMOOTHING_RANGE = (9, 257)
"""In slots: from a few sub-sample phases to nearly a whole upload."""
_EDGELESS_FRACTION = 0.1
"""The fraction of a run's frames that may be dark, or equal to the previous frame, and so have a random phase."""
_MIN_SEGMENT_LENGTH = 8
"""In slots with typical log odds. A few background edges can agree by chance."""
_SLOT_CHUNK_SIZE = 2**13


def _demodulate_edges(blocks: ChunkedSignal, start: int, stop: int, cycle: float) -> NDArray:
    """Return the rising and falling edge energy, (2, stop - start), times a complex carrier of period `cycle`."""
    radius = max(1, round(cycle / 3))  # long enough to suppress noise, and no longer than the shortest flash
    carrier = np.exp(-2j * np.pi / cycle * np.arange(start, stop))
    return compute_edge_energy(blocks.read_padded(start - radius - 1, stop + radius - 1), radius) * carrier


def _compute_slot_phasors(blocks: ChunkedSignal, cycle: float) -> NDArray:
    """Return the (2, slots) sums of the demodulated edges about each tick. Triangular weights split no edge."""
    borders = np.append(np.ceil(np.arange(0, blocks.length - 1, cycle)).astype(int), blocks.length)
    sums = np.zeros((2, len(borders)), complex)
    for first in range(0, len(borders) - 1, _SLOT_CHUNK_SIZE):
        chunk = borders[first : first + _SLOT_CHUNK_SIZE + 1]
        edges, ramp = _demodulate_edges(blocks, chunk[0], chunk[-1], cycle), np.arange(chunk[0], chunk[-1]) / cycle % 1
        for shift, weights in enumerate((1 - ramp, ramp)):
            sums[:, first + shift :][:, : len(chunk) - 1] += np.add.reduceat(edges * weights, chunk[:-1] - chunk[0], 1)
    return sums


def _apply_box_filter(values: NDArray, width: int, mode: str = "constant") -> NDArray:
    from scipy.ndimage import uniform_filter1d

    return uniform_filter1d(values, width, mode=mode)


def _normalize_phasors(phasors: NDArray) -> NDArray:
    return phasors / (np.abs(phasors) + 1e-300)


def _compute_cauchy_ratio(angles: NDArray, concentration: float) -> NDArray:
    """Return the likelihood ratio of the wrapped Cauchy distribution to the uniform one."""
    return (1 - concentration**2) / (1 + concentration**2 - 2 * concentration * np.cos(angles))


def _run_viterbi(phasors: NDArray, concentration: float, jump_nats: NDArray) -> tuple[NDArray, NDArray]:
    """Return each slot's most probable unwrapped phase, and the slots at which it jumps at a cost of `jump_nats`."""
    stride = int(np.clip(len(phasors) // 2**14, 4, _NEIGHBORHOOD))  # slots per step: more in a long trace, for speed
    states, state_angle = np.arange(_STATE_COUNT), 2 * np.pi / _STATE_COUNT
    steps = np.arange(len(phasors)) // stride
    bins = steps * _STATE_COUNT + np.round(np.angle(phasors) / state_angle).astype(int) % _STATE_COUNT
    histograms = np.bincount(bins, np.abs(phasors), (steps[-1] + 1) * _STATE_COUNT).reshape(-1, _STATE_COUNT)
    scores = histograms @ np.log(_compute_cauchy_ratio(state_angle * (states[:, None] - states), concentration))
    jump_costs = np.minimum.reduceat(jump_nats, np.arange(0, len(steps), stride))
    moves = np.arange(1 - len(_DRIFT_NATS), len(_DRIFT_NATS))
    predecessors, costs = (states[:, None] + moves) % _STATE_COUNT, _DRIFT_NATS[np.abs(moves)]
    for step in range(1, len(scores)):
        previous = scores[step - 1]
        drift_scores = (previous[predecessors] - costs).max(axis=1)
        jump_score = previous.max() - jump_costs[step]
        scores[step] += np.maximum(drift_scores, jump_score)
    path, jumps = [np.argmax(scores[-1])], []
    for step in range(len(scores) - 1, 0, -1):
        previous, adjacent = scores[step - 1], predecessors[path[-1]]
        if previous.max() - jump_costs[step] >= (previous[adjacent] - costs).max():
            jumps.append(stride * step)
            path.append(np.argmax(previous))
        else:
            path.append(adjacent[np.argmax(previous[adjacent] - costs)])
    return np.unwrap(state_angle * np.array(path[::-1]))[steps], np.array(jumps[::-1], int)


def _try_linear_fit(phases: NDArray, is_reliable: NDArray, error: float) -> NDArray:
    """Return a fitted line if the reliable `phases` follow it within `error`, as a crystal's do; else `phases`."""
    slots = np.arange(len(phases))
    if np.count_nonzero(is_reliable) < _NEIGHBORHOOD:
        return phases
    line = np.polyval(np.polyfit(slots[is_reliable], phases[is_reliable], 1), slots)
    deviations = phases - line
    errors = np.abs(deviations)[is_reliable]
    return line if np.quantile(errors, 0.95) < 2 * error else phases


class _PhaseDetector:
    """The phase of each slot's edges, as unit `phasors`, relative to a regular clock of `cycle` blocks.

    In the methods, `path` is the phase of each slot from `_run_viterbi`, and a segment is a (start, stop) of slots.
    """

    def __init__(self, blocks: ChunkedSignal, cycle: float, frame_count: int) -> None:
        self.blocks, self.cycle = blocks, cycle
        edge_phasors = _compute_slot_phasors(blocks, cycle)
        rises, falls = _apply_box_filter(_normalize_phasors(edge_phasors), _NEIGHBORHOOD)
        self.alignment = np.array([1, _normalize_phasors(np.vdot(falls, rises))])
        """The weights of the rising and falling edges that bring them into phase."""
        combined = self.alignment @ edge_phasors
        self.phasors, energies = _normalize_phasors(combined), np.abs(combined)
        local_coherence = np.abs(_apply_box_filter(self.phasors, _NEIGHBORHOOD))
        self.reliable_slots = np.sort(np.argsort(-local_coherence)[: (frame_count + 1) // 2])
        is_marked = energies > _MARKER_ENERGY_RATIO * np.median(energies[self.reliable_slots])
        self.jump_nats = np.where(is_marked, _MARKED_JUMP_NATS, _JUMP_NATS)
        # The mean resultant length, from a lag of 2 because adjacent slots have edges in common.
        self.coherence = float(np.sqrt(np.clip(self._compute_lag_products(2).mean().real, 1e-3, 1)))
        self.concentration = float(np.clip(self.coherence, *_CONCENTRATION_RANGE))

    def _compute_lag_products(self, lag: int) -> NDArray:
        return self.phasors[self.reliable_slots] * self.phasors.take(self.reliable_slots - lag, mode="clip").conj()

    def refine_cycle(self) -> float:
        """Return `cycle` corrected for any significant frequency offset. Frequent pauses split a spectral line."""
        products = self._compute_lag_products(lag := _MIN_SEGMENT_LENGTH)
        is_significant = abs(products.imag.mean()) > 5 * products.imag.std() / len(products) ** 0.5
        return self.cycle * (1 - is_significant * float(np.angle(products.mean())) / (2 * np.pi * lag))

    def compute_log_odds(self, path: NDArray) -> NDArray:
        """Return each slot's log likelihood ratio of being in phase with `path` to having a random phase."""
        ratios = _compute_cauchy_ratio(np.angle(self.phasors) - path, self.concentration)
        return np.log(_EDGELESS_FRACTION + (1 - _EDGELESS_FRACTION) * ratios)

    def select_segments(self, log_odds: NDArray, jumps: NDArray) -> list[tuple[int, int]]:
        """Return the segments between `jumps` that contain a clock. The path also jumps at random in the background."""
        segments = list(itertools.pairwise([0, *jumps, len(log_odds)]))
        partial_sums = [np.cumsum(log_odds[start:stop]) for start, stop in segments]
        sums = [np.append(0, cumulative) for cumulative in partial_sums]
        gains = [cumulative - np.minimum.accumulate(cumulative) for cumulative in sums]
        scores = [np.max(gain) for gain in gains]  # maximum subarray
        threshold = min(max(scores), max(_MIN_SEGMENT_LENGTH * log_odds[self.reliable_slots].mean(), _JUMP_NATS / 2))
        return [segment for segment, score in zip(segments, scores, strict=True) if score >= threshold]

    def locate_jump(self, path: NDArray, earlier: tuple[int, int], later: tuple[int, int], pauses: NDArray) -> int:
        """Return the block between two segments: the nearest of the known `pauses`, or else the phase change point."""
        middle, radius = (earlier[1] + later[0]) / 2, 2 * _NEIGHBORHOOD
        start = int(self.cycle * max(middle - radius, sum(earlier) / 2))
        stop = int(self.cycle * min(middle + radius, sum(later) / 2))
        if len(nearby := pauses[(pauses >= start) & (pauses < stop)]):
            return int(nearby[np.argmin(np.abs(nearby - middle * self.cycle))])
        change = np.exp(-1j * path[earlier[1] - 1]) - np.exp(-1j * path[later[0]])
        edges = self.alignment @ _demodulate_edges(self.blocks, start, stop, self.cycle)
        return start + int(np.argmax(np.cumsum((edges * change).real)))

    def compute_ticks(self, path: NDArray, segment: tuple[int, int], start: int, stop: int) -> NDArray:
        """Return the smoothed ticks of `segment`, in cycles, from just before block `start` to just after `stop`."""
        slots = np.arange(int(start / self.cycle) - 3, int(stop / self.cycle) + 4)
        phases = _apply_box_filter(path[slots.clip(segment[0], segment[1] - 1)], _NEIGHBORHOOD // 2, "nearest")
        residuals = self.phasors.take(slots, mode="clip") * np.exp(-1j * phases)
        odds, variance = _compute_cauchy_ratio(np.angle(residuals), self.concentration), -2 * np.log(self.coherence)
        width = int(np.clip(variance / _TARGET_PHASE_ERROR**2, *_SMOOTHING_RANGE)) | 1
        # The path itself has the weight of one slot, which decides where there are no edges.
        phases = phases + np.angle(_apply_box_filter(residuals * odds / (1 + odds), width) + 1 / width)
        error = max(_TARGET_PHASE_ERROR, (variance / width) ** 0.5)
        phases = _try_linear_fit(phases, _apply_box_filter(np.log(odds), _NEIGHBORHOOD) > 0, error)
        cycles = slots + phases / (2 * np.pi)
        return np.interp(np.arange(np.ceil(cycles[0]), cycles[-1]), cycles, slots)


def recover_clock(signal: ChunkedSignal, period: float, count: int, pauses: NDArray | None = None) -> PatternClock:
    """Recover the clock with approximately `period` samples per slot, from a trace of at least `count` frames.

    The phase may jump at no cost at `pauses`, the sample indices of any known pauses.
    """
    factor = choose_decimation_factor(period, MIN_BLOCKS_PER_SLOT)
    detector = _PhaseDetector(signal.to_block_means(factor), period / factor, count)
    if (cycle := detector.refine_cycle()) != detector.cycle:
        detector = _PhaseDetector(detector.blocks, cycle, count)
    pause_blocks = np.zeros(0) if pauses is None else pauses / factor
    pause_indices = np.round(pause_blocks / cycle).astype(int)
    detector.jump_nats[pause_indices] = 0
    path, jump_slots = _run_viterbi(detector.phasors, detector.concentration, detector.jump_nats)
    period, log_odds = factor * cycle, detector.compute_log_odds(path)
    segments = detector.select_segments(log_odds, jump_slots)
    jumps = [detector.locate_jump(path, *pair, pause_blocks) for pair in itertools.pairwise(segments)]
    limits = zip(segments, itertools.pairwise([0, *jumps, detector.blocks.length]), strict=True)
    ticks = [period * detector.compute_ticks(path, segment, *ends) for segment, ends in limits]
    edge_phases = (0.0, float(np.angle(detector.alignment[1])) / (2 * np.pi))
    clock = PatternClock(period, ticks, factor * np.array(jumps), np.zeros(0), edge_phases, log_odds=log_odds)
    # Both neighbors must be in phase too, or a slot could end a pause. Dropping a quarter covers uploads of 8 frames.
    min_odds = np.min([log_odds.take(detector.reliable_slots + shift, mode="clip") for shift in (-1, 0, 1)], axis=0)
    best_count = max(2, 3 * len(min_odds) // 4)
    best_indices = np.argsort(-min_odds)[:best_count]
    best_slots = detector.reliable_slots[best_indices]
    all_ticks = clock.select_ticks((0, 1), signal.length)
    indices = np.searchsorted(all_ticks, best_slots * period).clip(0, len(all_ticks) - 1)
    clock.reliable_ticks = all_ticks[np.unique(indices)]
    return clock
