"""The input options and auxiliary outputs that `reconstruct` and `diagnose` share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from singlepixel.atomic_write import validate_output_paths
from singlepixel.cli.common import PATTERNS_HELP, print_stderr
from singlepixel.io.readings_output import protect_other_readings, write_readings
from singlepixel.pipeline.run import Run
from singlepixel.reporting.run_plots import plot_trace

READINGS_HELP = "A run file; a ONE-PIX or spas directory; or text, .xlsx, .npy, .npz, .mat, .h5, .tdms or .wav."
RunPatternsOption = Annotated[str | None, Option("--patterns", "-p", help=f"{PATTERNS_HELP} A run file needs none.")]
TracePlotOption = Annotated[Path | None, Option(help="Write a PNG of the trace and its averaging windows.")]
SaveReadingsOption = Annotated[Path | None, Option(help="Write the readings, as loaded or extracted from the trace.")]
SaveRunOption = Annotated[Path | None, Option(help="Write a run file (.h5) with the values, patterns and options.")]


def write_auxiliary_outputs(
    run: Run, plot_path: Path | None, readings_path: Path | None, run_path: Path | None, overwrite: bool
) -> None:
    """Print the recovered timing if `run` is a trace, and write each output whose path is given."""
    validate_output_paths([plot_path, readings_path, run_path], run.sources)
    if trace := run.trace:
        summary = f"Trace: {len(trace.ticks)} run(s) from sample {trace.ticks[0, 0]:.1f}, period {trace.period:.4f}"
        print_stderr("; ".join([f"{summary}, window {trace.window[0]:.2f},{trace.window[1]:.2f}", *trace.notes[:10]]))
    if plot_path:
        plot_trace(run, plot_path)
    if readings_path:
        if not overwrite:
            protect_other_readings(readings_path, run.readings)
        write_readings(readings_path, run.readings)
    if run_path:
        run.save(run_path, overwrite=overwrite)
