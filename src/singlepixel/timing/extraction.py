"""`from_trace`: one reading for each frame, from a raw recording with many samples per frame."""

import numpy as np

from singlepixel.arrays import Array, NDArray
from singlepixel.errors import InputError
from singlepixel.patterns import Patterns
from singlepixel.preprocessing.display_sequence import Playlist
from singlepixel.timing.alignment import Alignment
from singlepixel.timing.chunked_signal import ChunkedSignal, as_signal
from singlepixel.timing.clock import PatternClock, estimate_mean_period
from singlepixel.timing.likelihood import RunLikelihood
from singlepixel.timing.search import TimingSearch
from singlepixel.timing.trace import Readout, Trace, Window
from singlepixel.timing.trigger import generate_trigger_clocks

_MAX_ERROR_PROBABILITY = 0.45
"""Just under the 0.5 of two equally probable timings, between which a choice would be arbitrary."""


def _validate_timing(length: int, count: int, start: float | None, period: float | None, window: Window | None) -> None:
    """Raise `InputError` unless the user's timing is possible for `count` frames in `length` samples."""
    if window is not None and not (np.shape(window) == (2,) and 0 <= window[0] < window[1] <= 1):
        raise InputError(f"`window=` must be two increasing fractions of a period, such as 0.4,0.9, got {window}")
    if period is not None and not 1 <= period < np.inf:
        raise InputError(f"`period=` must be at least 1 sample, got {period}")
    if start is not None and not 0 <= start < length:
        raise InputError(f"`start=` must be inside the trace's {length} samples, got {start}")
    if (start or 0) + (period or 1) * (count - 1) >= length:
        details = (f" of `period={period:g}`" if period else "") + (f" from `start={start:g}`" if start else "")
        raise InputError(f"the trace's {length} samples are too few for {count} frames{details}")


def _describe_pauses(runs: NDArray, ticks: NDArray, period: float) -> list[str]:
    """Return a note for each pause, given the slot indices and the ticks of the runs, both (runs, frames)."""
    pauses = np.argwhere((np.diff(runs) > 1) | (np.diff(ticks) > 2 * period))
    return [f"skipped a pause after frame {frame} at sample {ticks[run, frame] + period:.0f}" for run, frame in pauses]


def _describe_ambiguity(alignments: list[Alignment], onsets: NDArray) -> str | None:
    """Return a description of the least certain of `alignments`, or None. `onsets` is each slot's first sample.

    Raise `InputError` if that alignment is about as likely to be wrong as right.
    """
    worst = max(alignments, key=lambda alignment: alignment.error_probability)
    if worst.alternative is None:
        return None
    frame = int(np.argmax(worst.run != worst.alternative))
    slots = worst.run[frame], worst.alternative[frame]
    selected, other = (max(0, round(onsets[slot])) for slot in slots)
    problem = f"frame {frame} may begin at sample {selected} or at sample {other}, which gives a different image"
    remedy = "give `trigger=`, with exactly one pulse for each frame"
    if frame:
        problem += ", since a pause near there resembles the frames beside it"
    else:
        remedy += ", or the first sample as `start=`"
    if worst.error_probability > _MAX_ERROR_PROBABILITY:
        raise InputError(f"the timing is ambiguous: {problem}. To resolve it, {remedy}")
    return f"The timing is ambiguous: {problem}. The former is more probable, and is used. To be certain, {remedy}."


def from_trace(
    samples: Array | ChunkedSignal,
    patterns: Patterns,
    *,
    trigger: Array | ChunkedSignal | None = None,
    start: float | None = None,
    period: float | None = None,
    window: Window | None = None,
    playlist: Playlist | None = None,
    video: bool = False,
) -> Trace:
    """Extract one reading for each frame from a raw recording with many samples per frame.

    The clock, the start of the run, any pauses, the integration window and the detector's time constant are chosen to
    maximize the likelihood of the samples as a run of `patterns`. Without a trigger, the clock's period comes from
    Welch's periodogram of the signal's edges, and its phase from the Viterbi algorithm.

    Parameters
    ----------
    samples : (n,) array
        The detector's recording. It may be a memory map, which is read in chunks.
    patterns : Patterns
        The patterns that were shown.
    trigger : (n,) array, optional
        A channel with one pulse for each frame. Without it, the clock is recovered from the edges in `samples`.
    start : float, optional
        The index of the first sample of the first frame.
    period : float, optional
        The samples per frame. By itself it may be wrong by 2%; with `start`, it is taken as exact.
    window : (float, float), optional
        The part of each period to average, such as (0.4, 0.9).
    playlist : Playlist, optional
        The display sequence of an export. There is then one reading for each of its frames, in display order.
    video : bool
        Keep repeated runs separate, even if they agree.

    Returns
    -------
    Trace
        Its ``readings`` have shape (frames,). Repeated runs are averaged if they agree, and are otherwise the rows of
        (runs, frames). ``ticks``, ``period``, ``window``, ``time_constant`` and ``notes`` describe the timing, and
        ``apply(samples)`` extracts another channel with the same timing. ``ambiguity`` is None unless a less probable
        timing that gives a different image cannot be excluded.

    Raises
    ------
    InputError
        If `start`, `period` or `window` is out of range, if the trigger has too few pulses, or if no single timing
        explains the samples.

    References
    ----------
    P. D. Welch, "The use of fast Fourier transform for the estimation of power spectra", IEEE Transactions on Audio
    and Electroacoustics 15(2), 1967.

    G. D. Forney, "The Viterbi algorithm", Proceedings of the IEEE 61(3), 1973.

    Examples
    --------
    >>> patterns = sp.hadamard(16, coding="pairs")
    >>> readings = patterns.forward(np.tri(16))
    >>> flashes = np.outer(readings, [1, 1, 1, 1, 1, 1, 0, 0, 0, 0]).ravel()
    >>> trace = sp.from_trace(np.pad(flashes, 137), patterns)
    >>> round(trace.period), np.allclose(trace.readings, readings)
    (10, True)
    """
    signal, playlist = as_signal(samples, "the trace"), playlist or Playlist(len(patterns))
    likelihood, clocks = RunLikelihood(patterns, playlist), []
    _validate_timing(signal.length, playlist.frames, start, period, window)
    window = None if window is None else (float(window[0]), float(window[1]))
    if trigger is not None:
        clocks = generate_trigger_clocks(as_signal(trigger, "the trigger"), playlist.frames)
    elif start is not None and period is not None:
        clocks = [PatternClock.from_ticks(np.arange(start, signal.length, period), period, is_exact=True)]
    search = TimingSearch(signal, likelihood, start, window if clocks else None)
    timing = search.select_clock(clocks) if clocks else search.search_recovered_clocks(period)
    timing, alignments = search.refine_timing(timing)

    clock, onset = timing.clock, timing.clock.find_onset_phase(timing.readout.window)
    runs, onsets = np.array([alignment.run for alignment in alignments]), timing.ticks + onset * clock.period
    ticks, ambiguity = onsets[runs], _describe_ambiguity(alignments, onsets)
    period = estimate_mean_period(ticks[0]) if clock.edge_phases else clock.period
    readout = Readout(period, window) if window else timing.readout.shift_origin(onset).convert_to_period(period)
    levels, notes = readout.estimate_levels(signal, ticks), [*clock.notes, *_describe_pauses(runs, ticks, clock.period)]
    if len(levels) == 1 or not (video or likelihood.has_distinct_scenes(levels)):
        return Trace(levels.mean(axis=0), ticks, readout, notes, ambiguity)
    return Trace(levels, ticks, readout, [f"the {len(levels)} runs are the frames of a video", *notes], ambiguity)
