"""`singlepixel acquire`."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Exit, Option, echo

from singlepixel.atomic_write import write_bytes
from singlepixel.cli.common import PATTERNS_HELP, print_stderr
from singlepixel.cli.flags import add_option_flags
from singlepixel.errors import InputError
from singlepixel.hardware import acquisition
from singlepixel.hardware.base import DeviceOptions
from singlepixel.hardware.registry import DETECTORS, DISPLAYS
from singlepixel.patterns.coding import CODINGS
from singlepixel.pipeline.adaptive_sampler import DEFAULT_RATE, AdaptiveSampler, adaptive
from singlepixel.pipeline.loading import PatternSource, open_patterns, parse_size
from singlepixel.pipeline.options import MaskFileOptions, parse_options, select_options
from singlepixel.pipeline.run import Run
from singlepixel.preprocessing.display_sequence import Playlist

_SKETCH_PATH = "photodiode/photodiode.ino"


def _write_sketch(is_requested: bool) -> None:
    if not is_requested:
        return
    if Path(_SKETCH_PATH).exists():
        raise InputError(f"{_SKETCH_PATH} exists already")
    write_bytes(_SKETCH_PATH, files("singlepixel.hardware").joinpath(_SKETCH_PATH).read_bytes())
    echo(f"Wrote {_SKETCH_PATH}. Open it in the Arduino IDE, and upload it.")
    raise Exit


def _format_calibration(run: Run) -> str:
    """Describe the timing and the levels that were calibrated before the run."""
    notes, gamma = run.notes, run.keywords.get("gamma")
    parts = [f"{name} {1000 * notes[name]:.0f} ms" for name in ("delay", "settling") if name in notes]
    levels = {"dark": run.keywords["dark"], "bright": notes["bright"], "noise": notes["noise"]}
    parts += [f"{name} {np.mean(level):.4g}" for name, level in levels.items()]
    if gamma is not None:
        parts.append("gamma as a curve" if np.ndim(gamma) else f"gamma {gamma:.2f}")
    return f"Measured: {', '.join(parts)}." + " The detector polarity is inverted." * bool(run.keywords.get("invert"))


def _format_summary(run: Run) -> str:
    (output,) = run.sources
    is_stack = run.values.ndim > 1 or run.patterns.period > 1 or run.keywords.get("video")
    command = f"singlepixel reconstruct {output} -o image.{'tiff' if is_stack else 'png'}"
    return f"{_format_calibration(run)}\nWrote {run.values.shape[-1]} values to {output}. Next: {command}"


def _open_source(
    patterns: str | None, is_adaptive: bool, options: MaskFileOptions, sampler_arguments: dict[str, Any]
) -> tuple[PatternSource | AdaptiveSampler, Playlist | None]:
    """Return the patterns or the sampler that the flags specify. A flag that was omitted is None."""
    specified = {name: value for name, value in sampler_arguments.items() if value is not None}
    if is_adaptive == (patterns is not None):
        raise InputError("give exactly one of --patterns and --adaptive")
    if patterns is None:
        if options.size is None:
            raise InputError("--adaptive needs the image size, as in --size 64")
        return adaptive(parse_size(options.size), **specified), None
    if specified:
        raise InputError(f"--{min(specified).replace('_', '-')} applies only to --adaptive")
    return open_patterns(patterns, options)


@add_option_flags(DeviceOptions, MaskFileOptions)
def acquire_run(
    keywords: dict[str, Any],
    display: Annotated[str, Option(help=f"{', '.join(DISPLAYS)}.")],
    detector: Annotated[str, Option(help=f"{', '.join(DETECTORS)}.")],
    patterns: Annotated[str | None, Option("--patterns", "-p", help=PATTERNS_HELP)] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="A new run file, .h5.")] = None,
    repeats: Annotated[int, Option("--repeats", "--repeat", help="Number of pattern cycles to average.")] = 1,
    video: Annotated[bool, Option("--video", help="Keep the repeats as frames of a video.")] = False,
    until: Annotated[
        float | None, Option(metavar="DB", help="Stop a coarse-to-fine run at this expected PSNR.")
    ] = None,
    normalise: Annotated[bool, Option("--normalise", help="Scale the image to a mean of 1.")] = False,
    is_adaptive: Annotated[
        bool, Option("--adaptive", help="Design masks of --size from the readings so far, instead of using --patterns.")
    ] = False,
    rate: Annotated[float | None, Option(help=f"With --adaptive: the sampling rate. Default: {DEFAULT_RATE}.")] = None,
    count: Annotated[int | None, Option(help="With --adaptive: the number of masks, instead of --rate.")] = None,
    coding: Annotated[str | None, Option(help=f"With --adaptive: {', '.join(CODINGS)}. Default: binary.")] = None,
    batch_count: Annotated[int | None, Option(help="With --adaptive: the number of batches.")] = None,
    sketch: Annotated[
        bool, Option("--sketch", help="Write an Arduino sketch and exit.", is_eager=True, callback=_write_sketch)
    ] = False,
) -> None:
    """Display the patterns and record the detector. Ctrl-C or Escape stops, and keeps the readings so far.

    \b
    Examples:
      singlepixel acquire -p p.npz --display sim --detector sim -o run.h5
      singlepixel acquire -p p.npz --display screen --detector serial:COM3 -o run.h5
      singlepixel acquire -p p.npz --display alp --detector nidaq:Dev1/ai0 -o run.h5
      singlepixel acquire --adaptive --size 64 --rate 0.1 --display sim --detector sim -o run.h5
    """
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    is_display_only = detector.lower() == "none"
    if output is None and not is_display_only:
        raise InputError("specify the run file to write, as in -o run.h5")
    if until is not None and is_display_only:
        raise InputError("--until needs a detector")
    sampler_arguments = {"rate": rate, "count": count, "coding": coding, "batch_count": batch_count}
    source, playlist = _open_source(patterns, is_adaptive, parse_options(MaskFileOptions, keywords), sampler_arguments)
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    progress_bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task, reported_decile = progress_bar.add_task("Calibrating", total=None), 0

    def show_progress(completed: int, total: int) -> None:
        nonlocal reported_decile
        progress_bar.update(task, description="Displaying frames", completed=completed, total=total)
        seconds_left = progress_bar.tasks[0].time_remaining or 0
        if progress_bar.disable and reported_decile < 10 * completed // total and seconds_left > 1:
            reported_decile = 10 * completed // total
            print_stderr(f"{completed} of {total} frames, {seconds_left:.0f} s left")

    options = select_options(keywords, DeviceOptions)
    options |= {"repeats": repeats, "video": video, "normalise": normalise}
    options |= {"playlist": playlist, "progress": show_progress, "until": until}
    try:
        with progress_bar:
            run = acquisition.acquire(source, display, detector, output, **options)
    except BaseException as error:
        if output and hasattr(error, "run"):
            print_stderr(f"Stopped. {_format_summary(error.run)}")
        raise
    if is_display_only:
        pattern_path = output or (patterns if playlist or run.playlist.is_identity else None)
        command = f"singlepixel reconstruct RECORDING --trace -p {pattern_path} -o image.png"
        hint = f"Next: {command}" if pattern_path else "To reconstruct a recording, add -o shown.h5."
        echo(f"Played the frames. {hint}")
    elif output:
        if until is not None:
            psnr = run.reconstruct(check=False).expected_psnr
            echo(f"{'Reached' if psnr >= until else 'The patterns ran out at'} an expected PSNR of {psnr:.1f} dB.")
        echo(_format_summary(run))
