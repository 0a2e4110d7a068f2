"""The timing of a trace, and the estimator that reduces the samples of each slot to one level."""

from dataclasses import dataclass, replace

import numpy as np

from singlepixel.arrays import Array, NDArray
from singlepixel.errors import InputError
from singlepixel.timing.chunked_signal import ChunkedSignal, as_signal

Window = tuple[float, float]


@dataclass(frozen=True)
class Readout:
    """The least-squares estimator of a slot's level y under the model ``x[t] = y + a exp(-t / time_constant)``.

    The amplitude a is free in each slot, so y depends neither on the previous slot nor on the exact time of the edge.
    With a `time_constant` of 0, y is the mean of the window.
    """

    period: float
    """In samples."""
    window: Window
    """The start and end of the fitted samples, in periods from the slot's tick."""
    decimation: int = 1
    """The samples in each block that is averaged before the fit."""
    time_constant: float = 0.0
    """In samples."""
    variance: float = 0.0
    """The variance of a level, estimated from the residuals of the fit."""
    blank: "Readout | None" = None
    """The readout of each slot's dark part, if the detector's baseline drifts and must be subtracted."""

    @property
    def center(self) -> float:
        """The middle of the window, in periods from the tick."""
        return (self.window[0] + self.window[1]) / 2

    def shift_origin(self, phase: float) -> "Readout":
        """Return the readout of the same samples for ticks that are `phase` periods later."""
        window = (self.window[0] - phase, self.window[1] - phase)
        return replace(self, window=window, blank=self.blank and self.blank.shift_origin(phase))

    def convert_to_period(self, period: float) -> "Readout":
        """Return the readout of the same samples, with its window in fractions of a refined `period`."""
        first, last = (edge * self.period / period for edge in self.window)
        return replace(self, period=period, window=(first, last))

    def compute_window_bounds(self, ticks: NDArray, length: float = np.inf) -> tuple[NDArray, NDArray]:
        """Return the start and stop block index of each tick's window, in a recording of `length` blocks."""
        first, stop = (np.floor((ticks + edge * self.period) / self.decimation + 0.5) for edge in self.window)
        first = first.clip(0, length - 1)
        return first.astype(np.int64), stop.clip(first + 1, length).astype(np.int64)

    def _compute_weights(self, count: int) -> NDArray:
        """Return the weights of `count` blocks that sum to 1 and are orthogonal to the exponential decay."""
        if not self.time_constant or count == 1:
            return np.full(count, 1 / count)
        decay = np.exp(-np.arange(count) * self.decimation / self.time_constant)
        weights = 1 - decay * decay.sum() / (decay @ decay)
        return weights / weights.sum()

    def estimate_baselines(self, signal: ChunkedSignal, ticks: NDArray, blank: "Readout") -> NDArray:
        """Return the mean level of the `blank` windows before and after each tick's window."""
        shifts = np.floor(self.center - blank.center) + np.arange(2)
        return np.mean([blank.estimate_levels(signal, ticks + shift * self.period) for shift in shifts], axis=0)

    def estimate_levels(self, signal: ChunkedSignal, ticks: NDArray) -> NDArray:
        """Return the level of the slot at each of the ascending `ticks`, in the shape of `ticks`."""
        blocks = signal.to_block_means(self.decimation)
        first, stop = self.compute_window_bounds(ticks.ravel(), blocks.length)
        levels, counts, offset = np.empty(len(first)), stop - first, 0
        for windows in blocks.iter_windows(first, int(counts.max())):
            batch = slice(offset, offset + len(windows))
            for count in np.unique(counts[batch]):
                has_count = counts[batch] == count
                levels[batch][has_count] = windows[has_count, :count] @ self._compute_weights(count)
            offset = batch.stop
        if not self.blank:
            return levels.reshape(ticks.shape)
        baselines = self.estimate_baselines(signal, ticks, self.blank)
        # Only the baseline's variation is removed, so that a user's dark level stays valid.
        return levels.reshape(ticks.shape) - baselines + baselines.mean()


@dataclass
class Trace:
    """The readings and the timing that `from_trace` extracted from a recording."""

    readings: NDArray
    """One value for each frame shown: (frames,), or (runs, frames) where repeated runs disagree."""
    ticks: NDArray
    """The first sample of each slot, as (runs, frames)."""
    readout: Readout
    notes: list[str]
    """Messages about skipped pauses, repaired triggers and repeats."""
    ambiguity: str | None = None
    """A description of another timing that is nearly as probable and would give a different image, if there is one."""

    @property
    def period(self) -> float:
        """The samples per slot."""
        return self.readout.period

    @property
    def window(self) -> Window:
        """The part of each slot that was used, in fractions of the period."""
        return self.readout.window

    @property
    def time_constant(self) -> float:
        """The detector's time constant in samples, or 0 if each window was simply averaged."""
        return self.readout.time_constant

    def bounds(self) -> tuple[NDArray, NDArray]:
        """Return the start and stop sample index of each window, flattened over the runs."""
        first, stop = self.readout.compute_window_bounds(self.ticks.ravel())
        return first * self.readout.decimation, stop * self.readout.decimation

    def apply(self, samples: Array | ChunkedSignal) -> NDArray:
        """Extract the readings of another channel of the same recording, with the same timing.

        Parameters
        ----------
        samples : (n,) array
            The other channel, such as a reference photodiode.

        Returns
        -------
        ndarray
            An array with the shape of `readings`.

        Raises
        ------
        InputError
            If `samples` ends before the last frame.
        """
        signal = as_signal(samples, "the channel")
        if signal.length <= self.ticks.max():
            raise InputError(f"the channel has {signal.length} samples, but the run ends at {self.ticks.max():.0f}")
        levels = self.readout.estimate_levels(signal, self.ticks)
        return levels if self.readings.ndim > 1 else levels.mean(axis=0)
