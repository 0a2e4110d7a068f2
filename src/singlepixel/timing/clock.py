"""The pattern clock of a recording: one tick for each slot in which a frame may have been shown."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.timing.trace import Window

_MAX_TRACKING_ERROR = 0.25
"""How far, in periods, the estimated phase can lag behind a clock that drifts quickly."""


@dataclass
class PatternClock:
    """The ticks of a whole recording, in samples, including the background and the pauses."""

    period: float
    segments: list[NDArray]
    """The ticks between consecutive phase jumps, extended a little past both."""
    jumps: NDArray
    """The samples at which one segment ends and the next begins."""
    reliable_ticks: NDArray
    """The ticks at which patterns were most probably being shown."""
    edge_phases: tuple[float, ...] = ()
    """The phases at which the signal rises and falls. Only a recovered clock has them: its ticks mark either edge."""
    notes: Sequence[str] = ()
    is_exact: bool = False
    """Whether every tick from the first is known to be a frame."""
    log_odds: NDArray = field(default_factory=lambda: np.zeros(1))
    """The log odds, at each multiple of the period, that the signal's edges are in phase with the clock."""

    @classmethod
    def from_ticks(cls, ticks: NDArray, period: float, notes: Sequence[str] = (), is_exact: bool = False) -> Self:
        """Create a clock with known ticks and no phase jumps."""
        return cls(period, [ticks], np.zeros(0), ticks, notes=notes, is_exact=is_exact)

    def select_ticks(self, window: Window, length: int) -> NDArray:
        """Return the ticks whose `window` is centered inside a recording of `length` samples and clear of any jump."""
        center, jump_margin = self.period * sum(window) / 2, self.period * (window[1] - window[0]) / 4
        selected, margins = [], [0.0]
        for earlier, later in itertools.pairwise(self.segments):
            # A window that overlaps the end of a pause can be mistaken for a frame. A small jump may be no pause.
            cycles = (later[0] - earlier[-1]) / self.period
            margins.append(jump_margin * (abs(cycles - round(cycles)) > _MAX_TRACKING_ERROR))
        limits = itertools.pairwise(zip([0, *self.jumps, length], [*margins, 0.0], strict=True))
        for ticks, ((start, start_margin), (stop, stop_margin)) in zip(self.segments, limits, strict=True):
            centers = ticks + center
            selected.append(ticks[(centers >= start + start_margin) & (centers < stop - stop_margin)])
        return np.concat(selected)

    def interpolate_log_odds(self, times: NDArray) -> NDArray:
        """Return `log_odds` at `times`, which are in samples."""
        return np.interp(times / self.period, np.arange(len(self.log_odds)), self.log_odds)

    def find_onset_phase(self, window: Window) -> float:
        """Return the phase, in periods, at which the light in `window` was switched on."""
        if not self.edge_phases:
            return 0.0
        center = sum(window) / 2
        return min(window[0], center - min((center - edge) % 1 for edge in self.edge_phases))


def estimate_mean_period(ticks: NDArray) -> float:
    """Return the mean interval between consecutive ticks, excluding pauses."""
    intervals = np.diff(ticks)
    return float(intervals[intervals < 1.5 * np.median(intervals)].mean())
