"""Tests on the levels in a slot's windows: which window is lit, and which slots or windows contain an edge."""

import itertools
from dataclasses import replace

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.timing.chunked_signal import ChunkedSignal, choose_decimation_factor
from singlepixel.timing.clock import PatternClock
from singlepixel.timing.trace import Readout
from singlepixel.timing.window_fit import MIN_BLOCKS_PER_SLOT, WindowFit

_MIN_SNR_RATIO = 2.0
"""How many times the other's signal-to-noise ratio a window needs to count as lit without a test of the patterns."""
_MIN_BLANK_DEPTH = 5.0
"""In units of the patterns' contrast. A shallower blank could be one frame of a complementary pair."""
_OUTLIER_THRESHOLD, _MAX_OUTLIER_FRACTION = 100.0, 0.005
"""A slot is an outlier if its misfit is this many standard deviations, far beyond noise and an error in the time
constant. A larger fraction of such slots is a property of the window, which must then avoid their edges."""
_HARMONIC_TOLERANCE = 2e-3
"""The relative width of a spectral line."""
_MIN_COVERAGE = 0.6
"""The fraction of a slot that is clearly more than one frame of a pair."""


def _estimate_robust_std(values: NDArray) -> float:
    """Return the standard deviation from the 95% quantile, which ignores a few background values."""
    deviations = np.abs(values - np.median(values))
    return float(np.quantile(deviations, 0.95)) / 2


class SlotWindows:
    """The steady windows of a clock's slots: a single one, or the light and the blank."""

    def __init__(self, signal: ChunkedSignal, clock: PatternClock) -> None:
        self._signal, self._ticks = signal, clock.reliable_ticks
        self._readouts = readouts = WindowFit(signal, self._ticks, clock.period, is_robust=True).find_steady_windows()
        self._blank_depth = self._contrast = 0.0
        if len(readouts) == 2:
            steps = self._read_levels(readouts[0]) - readouts[0].estimate_baselines(signal, self._ticks, readouts[1])
            self._blank_depth, self._contrast = abs(float(np.median(steps))), _estimate_robust_std(steps)

    def _read_levels(self, readout: Readout) -> NDArray:
        return readout.estimate_levels(self._signal, self._ticks)

    def _estimate_snr(self, readout: Readout) -> float:
        """Return the ratio of the level's slot-to-slot changes to those that noise alone would make."""
        return _estimate_robust_std(np.diff(self._read_levels(readout))) / (2 * readout.variance) ** 0.5

    def select_lit_windows(self) -> list[Readout]:
        """Return the readouts that could contain the light, the most probable first.

        If the two windows are correlated, as under hum or AC coupling, each gets the other as its baseline.
        """
        if len(readouts := self._readouts) < 2:
            return readouts
        # Subtracting a baseline adds its noise, so it must remove half of the variance.
        min_std = min(_estimate_robust_std(self._read_levels(readout)) for readout in readouts)
        if self._contrast < min(self._blank_depth, min_std / 2**0.5):
            readouts = [replace(readout, blank=other) for readout, other in (readouts, readouts[::-1])]
        snr = {readout: self._estimate_snr(readout) for readout in readouts}
        lit, other = sorted(readouts, key=snr.__getitem__, reverse=True)
        return [lit] if snr[lit] > _MIN_SNR_RATIO * max(1, snr[other]) else [lit, other]

    def is_harmonic(self, period: float) -> bool:
        """Return whether a shorter `period` is only a harmonic: a slot is one flash and one blank, or has no edge."""
        main = self._readouts[0]
        order, widths = main.period / period, [readout.window[1] - readout.window[0] for readout in self._readouts]
        is_unresolved = order > MIN_BLOCKS_PER_SLOT / 2  # the blocks of a slot cannot show edges this close
        if abs(order - round(order)) > _HARMONIC_TOLERANCE * order or is_unresolved:
            return False
        if self._blank_depth > _MIN_BLANK_DEPTH * self._contrast:
            return sum(widths) > _MIN_COVERAGE
        quarters = itertools.pairwise(main.center + np.arange(5) / 4 / order)
        decimation = choose_decimation_factor(period, MIN_BLOCKS_PER_SLOT)
        levels = [self._read_levels(Readout(main.period, window, decimation)) for window in quarters]
        # At least one step between the four quarters of a short slot is pure noise. Edges would double its variance.
        noise_variance = min(map(_estimate_robust_std, np.diff(levels, axis=0))) ** 2 / 2
        return widths[0] > _MIN_COVERAGE and main.variance * widths[0] < 2 * noise_variance / 4 / order


def reject_outlier_ticks(readout: Readout, signal: ChunkedSignal, ticks: NDArray) -> NDArray:
    """Return `ticks` without the few whose window halves disagree: one spike would bias the fit of every window."""
    halves = itertools.pairwise([readout.window[0], readout.center, readout.window[1]])
    early, late = (replace(readout, window=half, blank=None).estimate_levels(signal, ticks) for half in halves)
    misfits = np.abs(early - late - np.median(early - late))
    threshold = max(np.quantile(misfits, 1 - _MAX_OUTLIER_FRACTION), _OUTLIER_THRESHOLD * _estimate_robust_std(misfits))
    return ticks[misfits <= threshold]
