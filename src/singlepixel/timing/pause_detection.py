"""Hypotheses about which slots of a recording are idle, while a DMD receives its next upload."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from singlepixel.arrays import NDArray

_LENGTH_THRESHOLD_COUNT = 4
"""Dark frames also make idle intervals, though shorter ones. This many gaps between lengths are tried as thresholds."""
_MAX_JUMP_DISTANCE = 6
"""How many slots from its pause the phase jump of a weak clock may be located."""
_MIN_HOLD_LENGTH = 4
"""In slots. Fine patterns repeat a level two or three times by chance."""
_OUTLIER_SIGMAS = 6.0
"""Noise does not exceed this in a million slots."""
_EQUAL_LEVEL_SIGMAS = 2.5
"""Noise exceeds this at one end of a pause in a hundred."""
_MAX_LEAKAGE = 0.3
"""The fraction of a frame's light that may reach the window of an adjacent idle slot."""
_IDLE_LEVEL_COUNT = 2
"""The level of the pauses, and one of the background or of a coarse pattern that may rank above it."""


@dataclass
class SlotSeries:
    """The levels of all slots of a recording, including the background and the pauses."""

    levels: NDArray
    noise: float
    """The standard deviation of a level."""
    log_odds: NDArray
    """The log odds, from its edges, that each slot is in phase with the clock."""
    reliable: NDArray
    """The indices of slots in which patterns were most probably being shown."""
    jumps: NDArray
    """The indices of the slots before which the clock's phase jumps."""

    def compute_tolerance(self, sigma_count: float) -> float:
        """Return `sigma_count` noise deviations plus the rounding error of a level."""
        return sigma_count * self.noise + 1e-9 * self._peak + 1e-300

    @cached_property
    def _peak(self) -> float:
        return float(np.abs(self.levels).max())

    @property
    def tolerance(self) -> float:
        """The largest difference between two levels that noise or rounding explains."""
        return self.compute_tolerance(_OUTLIER_SIGMAS)

    @cached_property
    def mean_step(self) -> float:
        """The mean absolute difference between consecutive frames. It is never 0."""
        differences = np.diff(self.levels, prepend=self.levels[0])
        steps = np.abs(differences)
        return float(steps[self.reliable].mean()) + 1e-6 * self._peak + 1e-100

    def standardize_levels(self, levels: NDArray, reference: NDArray) -> NDArray:
        """Center `levels` on the median of `reference`, and scale them so that outliers exceed 1 in magnitude."""
        steps = np.diff(reference, prepend=reference[0])
        std = np.quantile(np.abs(steps), 0.68) / 2**0.5
        return (levels - np.median(reference)) / (_OUTLIER_SIGMAS * std + self.tolerance)

    def find_idle_end(self, run: NDArray) -> NDArray:
        """Return the slots of the longer end of `run` that is constant at an outlying level for longer than chance."""
        offsets = self.standardize_levels(self.levels[run], self.levels[run])
        lengths = _find_plateaus(offsets)[1][[0, -1]]
        head, tail = lengths * (np.abs(offsets[[0, -1]]) > 1) * (lengths >= _MIN_HOLD_LENGTH)
        return run[:head] if head > tail else run[len(run) - tail :]


def find_intervals(is_continuation: NDArray) -> tuple[NDArray, NDArray]:
    """Return the start and length of each interval, given whether each slot after the first continues an interval."""
    starts = np.flatnonzero(np.append(True, ~is_continuation))
    return starts, np.diff(starts, append=len(is_continuation) + 1)


def _find_plateaus(offsets: NDArray) -> tuple[NDArray, NDArray]:
    """Return the start and length of each interval in which the standardized levels are nearly constant."""
    return find_intervals(np.abs(np.diff(offsets)) <= _MAX_LEAKAGE * np.abs(offsets[1:]))


def _iter_pause_masks(is_idle: NDArray, jumps: NDArray, min_length: int) -> Iterator[NDArray]:
    """Yield masks of the idle intervals at a phase jump, and of the others above ever lower length thresholds."""
    starts, lengths = find_intervals(is_idle[1:] == is_idle[:-1])
    idle_lengths, has_jump = lengths * is_idle[starts], np.zeros(len(starts), bool)
    windows = jumps[:, None] + np.arange(-_MAX_JUMP_DISTANCE, _MAX_JUMP_DISTANCE)
    nearby_slots = np.maximum(windows, 0)
    nearby = np.searchsorted(starts, nearby_slots, "right") - 1
    has_jump[nearby[np.arange(len(nearby)), idle_lengths[nearby].argmax(axis=1)]] = True
    interior = idle_lengths[1:-1]
    long_lengths = interior[interior >= min_length]
    distinct = np.unique([min_length - 0.5, *long_lengths])
    widest_gaps = np.argsort(distinct[:-1] / distinct[1:])[:_LENGTH_THRESHOLD_COUNT]
    for threshold in sorted([np.inf, *distinct[widest_gaps + 1], min_length], reverse=True):
        yield is_idle & np.repeat(has_jump | (lengths >= threshold), lengths)


def _iter_idle_level_masks(slots: SlotSeries) -> Iterator[NDArray]:
    """Yield a mask of the slots at each candidate idle level: a long, outlying plateau between the patterns."""
    offsets = slots.standardize_levels(slots.levels, slots.levels[slots.reliable])
    starts, lengths = _find_plateaus(offsets)
    middles = starts + lengths // 2
    scores = np.abs(offsets[middles]) * lengths * ((np.abs(offsets[middles]) > 1) & (starts > slots.reliable[0]))
    # A dimmer scene in a video still has a clock. A short plateau cannot be tested: it has its neighbors' edges.
    has_no_clock = np.add.reduceat(slots.log_odds, starts) <= lengths * slots.log_odds[slots.reliable].mean() / 2
    scores *= has_no_clock | (lengths < 2 * _MIN_HOLD_LENGTH)
    scores[-1] = 0  # the background after the run
    scores = scores + scores.max() * (scores > 0) * (starts < slots.reliable[-1])
    for _ in range(_IDLE_LEVEL_COUNT):
        if scores.any():
            idle_level = offsets[middles[np.argmax(scores)]]
            yield (is_idle := np.abs(offsets - idle_level) <= _MAX_LEAKAGE * abs(idle_level))
            scores[is_idle[middles]] = 0


def _find_held_slots(slots: SlotSeries) -> NDArray:
    """Return a mask of the slots that only repeat the previous frame."""
    levels, indices = slots.levels, np.arange(len(slots.levels))
    starts, lengths = find_intervals(np.abs(np.diff(levels)) <= slots.tolerance)
    # The wide tolerance keeps noise from splitting an interval, but admits similar frames at its ends. Trim those.
    means = np.repeat(np.add.reduceat(levels, starts) / lengths, lengths)
    deviations = np.abs(levels - means)
    is_equal = deviations <= slots.tolerance * _EQUAL_LEVEL_SIGMAS / _OUTLIER_SIGMAS
    first = np.minimum.reduceat(np.where(is_equal, indices, len(levels)), starts)
    last = np.maximum.reduceat(np.where(is_equal, indices, -1), starts)
    return (indices > np.repeat(first, lengths)) & (indices <= np.repeat(last, lengths))


def generate_pause_hypotheses(slots: SlotSeries) -> list[NDArray]:
    """Return the indices of the active slots under each distinct hypothesis, starting with that of no pauses.

    During an upload, a DMD either goes to an idle level, normally dark, or holds its last frame.
    """
    masks = [np.zeros(len(slots.levels), bool)]
    for is_idle in _iter_idle_level_masks(slots):
        masks += _iter_pause_masks(is_idle, slots.jumps, 1)
    masks += _iter_pause_masks(_find_held_slots(slots), slots.jumps, _MIN_HOLD_LENGTH)
    return [np.flatnonzero(~mask) for mask in {mask.tobytes(): mask for mask in masks}.values()]
