"""Diagnostic plots of a run: the detected faults, and the averaging windows of a raw trace."""

from pathlib import Path

import numpy as np

from singlepixel.atomic_write import PathLike, validate_output_paths, write_bytes
from singlepixel.diagnostics.report import Report
from singlepixel.errors import InputError
from singlepixel.io.figures import create_figure, encode_figure_png
from singlepixel.io.images import validate_output_suffix
from singlepixel.pipeline.run import Run

_DETAIL_SLOT_COUNT = 12
_OVERVIEW_POINT_COUNT = 4000


def _validate_plot_path(run: Run, path: PathLike) -> None:
    validate_output_suffix(Path(path), (".png",))
    validate_output_paths([path], run.sources)


def plot_diagnosis(run: Run, report: Report, path: PathLike) -> None:
    """Plot the readings against time, and the image before and after the report's corrections.

    Parameters
    ----------
    run : Run
        The run that was diagnosed.
    report : Report
        From ``run.diagnose()``.
    path : path
        The output file, ending in .png.

    Raises
    ------
    InputError
        If `path` has another suffix, or is one of the run's input files.

    Examples
    --------
    >>> patterns = sp.hadamard(16, 0.5)
    >>> run = sp.Run(-patterns.forward(np.tri(16)), patterns)
    >>> sp.plot_diagnosis(run, run.diagnose(), "report.png")
    """
    _validate_plot_path(run, path)
    figure = create_figure(12, 4)
    series, before, after = figure.subplots(1, 3, width_ratios=(2, 1, 1))
    rows = run.layout.frames.values.reshape(-1, run.layout.frames.values.shape[-1]).real
    max_range_index = int(np.argmax(np.ptp(rows, axis=1)))
    series.plot(rows.ravel() if run.config.corrections.table else rows[max_range_index], linewidth=0.6)
    series.set(xlabel="reading", title=", ".join(finding.kind for finding in report.findings) or "no fault detected")
    if report.corrections.clip is not None:
        series.axhline(report.corrections.clip, color="red", linewidth=0.8)
    runs = {"uncorrected": run, "corrected": run.replace(**report.corrections)}
    for axes, (title, variant) in zip((before, after), runs.items(), strict=True):
        result = variant.reconstruct("fast", check=False)
        image = next(result.frames()) if len(result.shape) > 2 else result.image
        axes.imshow(image.real.reshape(-1, *image.shape[-2:]).mean(axis=0), cmap="gray")
        axes.set(title=title, xticks=[], yticks=[])
    write_bytes(path, encode_figure_png(figure))


def plot_trace(run: Run, path: PathLike) -> None:
    """Plot a raw trace with the run shaded, and the averaging windows at the run's start and end.

    Parameters
    ----------
    run : Run
        A run with ``trace=True``.
    path : path
        The output file, ending in .png.

    Raises
    ------
    InputError
        If `run` is not a trace, or `path` has another suffix or is one of the run's input files.

    Examples
    --------
    >>> patterns = sp.hadamard(16, 0.5)
    >>> samples = np.repeat(patterns.forward(np.tri(16)), 10)
    >>> sp.plot_trace(sp.Run(samples, patterns, trace=True, start=0, period=10), "windows.png")
    """
    _validate_plot_path(run, path)
    if (trace := run.trace) is None:
        raise InputError("a plot of the trace requires `trace=True`")
    signal = run.liveliest
    figure = create_figure(12, 6)
    axes = figure.subplot_mosaic([["all", "all"], ["start", "end"]])
    decimation = max(1, signal.length // _OVERVIEW_POINT_COUNT)
    overview = np.concat(list(signal.iter_chunks(decimation)))
    axes["all"].plot(decimation * np.arange(len(overview)), overview, linewidth=0.5)
    axes["all"].axvspan(trace.ticks.min(), trace.ticks.max() + trace.period, color="orange", alpha=0.2)
    axes["all"].set(xlabel="sample", title=f"{len(trace.ticks)} run(s), period {trace.period:.4f} samples")
    starts, stops = trace.bounds()
    for name, slots in (("start", slice(_DETAIL_SLOT_COUNT)), ("end", slice(-_DETAIL_SLOT_COUNT, None))):
        margin = int(2 * trace.period)
        slot_starts, slot_stops = starts[slots], stops[slots]
        span = slice(max(0, slot_starts[0] - margin), min(signal.length, slot_stops[-1] + margin))
        axes[name].plot(np.arange(span.start, span.stop), signal.read(span), ".-", linewidth=0.6, markersize=2)
        for start, stop in zip(slot_starts, slot_stops, strict=True):
            axes[name].axvspan(start - 0.5, stop - 0.5, color="orange", alpha=0.4)
        axes[name].set(xlabel="sample", title=name)
    write_bytes(path, encode_figure_png(figure))
