"""Model selection among the timing hypotheses of a trace: candidate clocks, and the steady windows of their slots."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.timing.alignment import Alignment, RunAligner
from singlepixel.timing.chunked_signal import ChunkedSignal
from singlepixel.timing.clock import PatternClock
from singlepixel.timing.clock_recovery import recover_clock
from singlepixel.timing.likelihood import MARGIN_NATS, RunLikelihood, select_first_within_margin
from singlepixel.timing.pause_detection import SlotSeries
from singlepixel.timing.period_estimation import MIN_PERIOD, estimate_clock_periods
from singlepixel.timing.segmentation import RunFinder
from singlepixel.timing.slot_windows import SlotWindows, reject_outlier_ticks
from singlepixel.timing.trace import Readout, Window
from singlepixel.timing.window_fit import WindowFit

_MAX_EXTRA_SLOTS = 2**16
"""Once a clock explains the trace, weaker spectral lines are tried up to this many slots in total: a few seconds."""
_PERIOD_TOLERANCE = 1.02
"""The factor by which a period computed from the settings of two instruments may be wrong."""
_MIN_SCAN_CLOCK_NATS = 0.25
"""The log odds per frame that a clock needs if the masks are local, so that the image cannot confirm it. The harmonics
and sidebands of the few edges of an object on black reach 0.1; a frame with a clear edge has about 3."""
_MANUAL_TIMING_HINT = "give `trigger=`, or `period=` and `start=`"


def _find_nearest_ticks(ticks: NDArray, times: NDArray | float) -> NDArray:
    """Return the index of the tick that is nearest to each of `times`."""
    return np.round(np.interp(times, ticks, np.arange(len(ticks)))).astype(int)


@dataclass
class TimingHypothesis:
    """A clock, a window of its slots, and the slot indices of the most probable run in their levels."""

    clock: PatternClock
    readout: Readout
    ticks: NDArray
    finder: RunFinder
    run: NDArray

    @property
    def levels(self) -> NDArray:
        """The dithered level of each frame of the run."""
        return self.finder.levels[self.run]

    def align_run(self, run: NDArray, is_start_known: bool) -> Alignment:
        """Return the most probable alignment near `run`."""
        return RunAligner(self.finder.likelihood, self.finder.slots, run, is_start_known).find_alignment()

    def is_complete(self, run: NDArray, is_required: bool) -> bool:
        """Return whether `run` has no idle end. Raise `InputError` instead of returning False if it `is_required`."""
        if not len(idle := self.finder.find_unexplained_idle_slots(run)):
            return True
        if not is_required:
            return False
        first, last = self.ticks[idle[[0, -1]]]
        raise InputError(
            f"no timing explains the trace: the most probable run of {len(run)} frames is idle from sample "
            f"{first:.0f} to {last:.0f}. Check whether the patterns stopped early or the recording started late"
        )


@dataclass
class TimingSearch:
    """Searches for the timing under which `signal` is most probable as a run of the patterns."""

    signal: ChunkedSignal
    likelihood: RunLikelihood
    start: float | None
    """The user's first sample of the first frame."""
    window: Window | None
    """The user's window, but only if the ticks are known too: a recovered clock's slots have no known origin yet."""

    @property
    def _frame_count(self) -> int:
        return self.likelihood.playlist.frames

    def _create_finder(self, clock: PatternClock, readout: Readout, ticks: NDArray) -> RunFinder:
        centers, levels = ticks + readout.center * clock.period, readout.estimate_levels(self.signal, ticks)
        reliable, jumps = _find_nearest_ticks(ticks, clock.reliable_ticks), np.searchsorted(centers, clock.jumps)
        slots = SlotSeries(levels, readout.variance**0.5, clock.interpolate_log_odds(centers), reliable, jumps)
        return RunFinder(self.likelihood, slots, can_pause=not clock.is_exact)

    def _fit_timing(self, clock: PatternClock, readouts: list[Readout]) -> TimingHypothesis | None:
        """Return the most probable run under `clock`, in whichever of `readouts` contains the light."""
        timings = []
        for readout in readouts:
            if len(ticks := clock.select_ticks(readout.window, self.signal.length)) < self._frame_count:
                continue
            first = 0 if clock.is_exact else None
            if self.start is not None:
                onsets = ticks + clock.find_onset_phase(readout.window) * clock.period
                first = _find_nearest_ticks(onsets, self.start).item()
            finder = self._create_finder(clock, readout, ticks)
            if (run := finder.find_best_run(first)) is not None:
                timings.append(TimingHypothesis(clock, readout, ticks, finder, run))
        if len(timings) < 2:
            return timings[0] if timings else None
        # A knife edge has only a few informative readings, so the non-robust score counts too, up to a limit.
        levels = np.array([timing.levels for timing in timings])
        scores = self.likelihood.compute_log_ratio(levels).clip(0, 3 * MARGIN_NATS)
        return timings[select_first_within_margin(scores + list(map(self.likelihood.compute_robust_log_ratio, levels)))]

    def select_clock(self, clocks: list[PatternClock]) -> TimingHypothesis:
        """Return the timing under the first of `clocks` that no other beats by `MARGIN_NATS`."""
        timings = []
        for clock in clocks:
            user_readouts = [Readout(clock.period, self.window)] if self.window else []
            if timing := self._fit_timing(clock, user_readouts or SlotWindows(self.signal, clock).select_lit_windows()):
                timings.append(timing)
        if not timings:
            raise InputError(f"the trace ends before all {self._frame_count} frames were shown")
        if len(timings) == 1:
            return timings[0]
        scores = self.likelihood.compute_log_ratio(np.array([timing.levels for timing in timings]), use_structure=True)
        return timings[select_first_within_margin(scores)]

    def _propose_periods(self, period: float | None) -> list[float]:
        """Return the candidate clock periods, or one refinement of the user's `period`."""
        signal, count = self.signal, self._frame_count
        if (max_period := period or signal.length / max(count - 1, 1)) < MIN_PERIOD:
            raise InputError(f"under {MIN_PERIOD} samples per frame are too few to show a clock: {_MANUAL_TIMING_HINT}")
        if period:
            lines = estimate_clock_periods(signal, period * _PERIOD_TOLERANCE, period / _PERIOD_TOLERANCE)
            return lines[:1] or [period]
        if lines := estimate_clock_periods(signal, max_period):
            return lines
        problem = f"the trace shows no pattern clock that fits {count} frames into its {signal.length} samples"
        raise InputError(f"{problem}: {_MANUAL_TIMING_HINT}")

    def search_recovered_clocks(self, period: float | None) -> TimingHypothesis:
        """Return the best timing among the clocks recovered from the signal's edges, near `period` if it is known."""
        best, slot_count, tried, rejected = None, 0.0, list[SlotWindows](), list[TimingHypothesis]()
        for candidate in self._propose_periods(period):
            if best and (slot_count := slot_count + self.signal.length / candidate) > _MAX_EXTRA_SLOTS:
                break
            if any(windows.is_harmonic(candidate) for windows in tried):
                continue
            clock = recover_clock(self.signal, candidate, self._frame_count)
            tried.append(SlotWindows(self.signal, clock))
            if not (timing := self._fit_timing(clock, tried[-1].select_lit_windows())):
                continue
            if self._is_better(timing, best):
                best = timing
            else:
                rejected.append(timing)
        if not best and rejected:  # under the strongest clock, short pauses may have hidden the image
            aligned = replace(rejected[0], run=rejected[0].align_run(rejected[0].run, is_start_known=False).run)
            best = aligned if self.likelihood.is_valid_run(aligned.levels) else None
        if not best:
            raise InputError(
                f"no timing explains the trace as a run of these {self._frame_count} frames. Check that they were "
                f"shown, and that the recording contains them all; or {_MANUAL_TIMING_HINT}"
            )
        is_clock_weak = best.finder.slots.log_odds[best.run].mean() < _MIN_SCAN_CLOCK_NATS
        if period is None and is_clock_weak and self.likelihood.has_local_masks:
            raise InputError(
                f"the period is ambiguous: too few frames have edges to confirm {best.clock.period:.2f} samples, and "
                "with these patterns a wrong period also gives an image. Give `period=` or `trigger=`"
            )
        return best

    def _is_better(self, timing: TimingHypothesis, best: TimingHypothesis | None) -> bool:
        # A harmonic reads the run's coarse first frames several times and scores about as well, hence the factor 2.
        score = self.likelihood.compute_robust_log_ratio
        if best and score(timing.levels) < 2 * (score(best.levels) + MARGIN_NATS):
            return False
        return self.start is not None or self.likelihood.is_valid_run(timing.levels)

    def _refit_readout(self, initial: Readout, ticks: NDArray) -> Readout:
        """Fit the window and the time constant again, using only the (runs, frames) `ticks` of the runs."""
        shift = initial.center - 0.5  # centering keeps the window in its slot, in whichever direction it moves
        inliers = reject_outlier_ticks(initial, self.signal, ticks.ravel())
        fit = WindowFit(self.signal, inliers + shift * initial.period, initial.period)
        centered = fit.refine_window(initial.shift_origin(shift))
        readouts = [replace(readout.shift_origin(-shift), blank=initial.blank) for readout in centered]
        if len(readouts) == 1:
            return readouts[0]
        levels = np.stack([readout.estimate_levels(self.signal, ticks[0]) for readout in readouts])
        return readouts[select_first_within_margin(self.likelihood.compute_log_ratio(levels))]

    def refine_timing(self, timing: TimingHypothesis) -> tuple[TimingHypothesis, list[Alignment]]:
        """Find the repeats and refit `timing` to them. Also return the alignment of each run."""
        clock, readout, ticks, count = timing.clock, timing.readout, timing.ticks, self._frame_count
        if clock.is_exact and self.start is None:  # a trigger with a whole number of runs
            runs = np.arange(len(ticks) // count * count).reshape(-1, count)
        else:
            repeats = timing.finder.find_repeats(timing.run, include_earlier=self.start is None)
            ordered = sorted([timing.run, *repeats], key=lambda run: run[0])
            runs = np.array(ordered)
        reference_index, is_pause = int(np.argmax(runs[:, 0] == timing.run[0])), np.diff(runs.ravel()) > 1
        if clock.edge_phases and is_pause.any():
            times: NDArray = ticks[runs.ravel()] + readout.center * clock.period
            midpoints: NDArray = (times[:-1] + times[1:]) / 2
            clock = recover_clock(self.signal, clock.period, count, midpoints[is_pause])
            ticks = clock.select_ticks(readout.window, self.signal.length)
            runs = _find_nearest_ticks(ticks, timing.ticks[runs])
        if not self.window:
            readout = self._refit_readout(readout, ticks[runs])
        finder = self._create_finder(clock, readout, ticks)
        timing = TimingHypothesis(clock, readout, ticks, finder, runs[reference_index])
        if clock.is_exact:
            return timing, [Alignment(run) for run in runs]
        alignments = enumerate(self._align_runs(timing, runs))
        return timing, [item for index, item in alignments if timing.is_complete(item.run, index == reference_index)]

    def _align_runs(self, timing: TimingHypothesis, runs: NDArray) -> Iterator[Alignment]:
        """Yield the alignment of each of the (runs, frames) `runs`."""
        gaps = runs[1:, 0] - runs[:-1, 0] - self._frame_count
        is_contiguous, shift = np.isin(gaps, (0, self.likelihood.playlist.padding)), 0
        for index, run in enumerate(runs):
            follows_previous = index > 0 and is_contiguous[index - 1]
            if follows_previous and run[-1] + shift < len(timing.ticks):
                run = run + shift
            if follows_previous and index < len(gaps) and is_contiguous[index]:  # no slot is left for a pause
                yield Alignment(run)
                continue
            alignment = timing.align_run(run, is_start_known=index == 0 and self.start is not None)
            shift = alignment.run[-1] - runs[index, -1]
            yield alignment
