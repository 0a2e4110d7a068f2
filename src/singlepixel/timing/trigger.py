"""Candidate pattern clocks from a recorded trigger channel, with doubled and dropped pulses repaired."""

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.timing.chunked_signal import ChunkedSignal
from singlepixel.timing.clock import PatternClock, estimate_mean_period

_HYSTERESIS = (0.4, 0.6)
"""The Schmitt thresholds, as fractions of the trigger's range. Noise of a tenth of the range then makes no edge."""
_MAX_DROPPED_PULSES = 4
"""In a row. A longer gap is a pause, or a fault that the user should see."""
_MAX_JITTER = 0.2
"""The largest timing error of a pulse, in periods."""


def _find_edges(trigger: ChunkedSignal) -> tuple[NDArray, NDArray]:
    """Return the sample indices of the rising and of the falling edges, found by a Schmitt trigger."""
    extremes = np.array([(chunk.min(), chunk.max()) for chunk in trigger.iter_chunks()], float)
    low, high = np.interp(_HYSTERESIS, [0, 1], [extremes.min(), extremes.max()]).tolist()
    rises, falls, state, start = [], [], False, 0
    for chunk in trigger.iter_chunks():
        is_high = chunk > high
        outside_band = np.flatnonzero(is_high | (chunk < low))
        states = np.append(state, is_high[outside_band])
        is_rise = states[1:] & ~states[:-1]
        rises.append(start + outside_band[is_rise])
        is_fall = ~states[1:] & states[:-1]
        falls.append(start + outside_band[is_fall])
        state, start = states[-1], start + len(chunk)
    return np.concat(rises).astype(float), np.concat(falls).astype(float)


def _remove_doubled_pulses(ticks: NDArray, period: float) -> tuple[NDArray, list[str]]:
    """Return the ticks with one of each pair that is under about half a period apart removed, and a note for each."""
    notes = []
    while len(pairs := np.flatnonzero(np.diff(ticks) < (0.5 + _MAX_JITTER / 4) * period)):
        pairs = pairs[np.diff(pairs, prepend=-3) > 2]
        # The spurious pulse of a pair is the one that is further out of phase with a neighbor.
        following = np.minimum(pairs + 2, len(ticks) - 1)
        previous_ticks, following_ticks = ticks[pairs - 1], ticks[following]
        neighbors = np.where(pairs > 0, previous_ticks, following_ticks)
        phase_errors = np.abs(((ticks[[pairs, pairs + 1]] - neighbors) / period + 0.5) % 1 - 0.5)
        spurious = pairs + (phase_errors[1] >= phase_errors[0])
        notes += [f"removed a doubled trigger at sample {sample:.0f}" for sample in ticks[spurious]]
        ticks = np.delete(ticks, spurious)
    return ticks, notes


def _generate_repaired_clocks(ticks: NDArray, frame_count: int) -> list[PatternClock]:
    """Return clocks with and without the dropped pulses restored, since a short pause looks like dropped pulses."""
    period = float(np.median(np.diff(ticks)))
    ticks, notes = _remove_doubled_pulses(ticks, period)
    candidates, gaps = [(ticks, notes)], np.diff(ticks) / period
    period, cycles = estimate_mean_period(ticks), gaps.round()
    has_dropped = (np.abs(gaps - cycles) < _MAX_JITTER) & (cycles > 1) & (cycles <= _MAX_DROPPED_PULSES + 1)
    if len(ticks) % frame_count and has_dropped.any():
        indices = np.append(0, np.cumsum(np.where(has_dropped, cycles, 1)))
        repairs = [f"restored a dropped trigger after sample {sample:.0f}" for sample in ticks[:-1][has_dropped]]
        candidates.insert(0, (np.interp(np.arange(indices[-1] + 1), indices, ticks), notes + repairs))
    for ticks, notes in list(candidates):
        if len(ticks) % frame_count == frame_count - 1:  # the readings decide later which end lost the pulse
            extended = np.concat([[ticks[0] - period], ticks, [ticks[-1] + period]])
            candidates.append((extended, [*notes, "restored a dropped trigger at one end"]))
    candidates = [(ticks, notes) for ticks, notes in candidates if len(ticks) >= frame_count]
    return [PatternClock.from_ticks(ticks, period, notes, not len(ticks) % frame_count) for ticks, notes in candidates]


def generate_trigger_clocks(trigger: ChunkedSignal, frame_count: int) -> list[PatternClock]:
    """Return the candidate clocks with at least `frame_count` ticks: on rising edges first, then on falling ones."""
    rises, falls = _find_edges(trigger)
    if min(len(rises), len(falls)) < 3:
        raise InputError(f"the trigger has only {len(rises)} pulse(s) for {frame_count} patterns")
    if clocks := _generate_repaired_clocks(rises, frame_count) + _generate_repaired_clocks(falls, frame_count):
        return clocks
    gaps = np.diff(rises)
    raise InputError(
        f"the trigger has {len(rises)} pulses for {frame_count} patterns; its longest gap, "
        f"{gaps.max() / np.median(gaps):.1f} periods, follows sample {rises[np.argmax(gaps)]:.0f}"
    )
