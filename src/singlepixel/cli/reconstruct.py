"""`singlepixel reconstruct`."""

import sys
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from singlepixel.atomic_write import begin_write_transaction, validate_output_paths
from singlepixel.cli import input_options
from singlepixel.cli.common import OverwriteOption, parse_number_or_auto, print_stderr, track_progress
from singlepixel.cli.flags import add_option_flags, replace_keywords_with_flags
from singlepixel.errors import InputError
from singlepixel.io.image_writers import list_output_files
from singlepixel.io.images import read_greyscale_image, validate_output_suffix
from singlepixel.io.readings import read
from singlepixel.io.video import VIDEO_OUTPUT_SUFFIXES
from singlepixel.overwrite_protection import get_record_path, protect_existing_files
from singlepixel.pipeline.batch import FileBatch
from singlepixel.pipeline.loading import load_run
from singlepixel.pipeline.options import FILE_OPTION_GROUPS, RUN_OPTION_GROUPS
from singlepixel.pipeline.result_writer import RESULT_SUFFIXES
from singlepixel.reporting.rendering import HTML_SUFFIXES
from singlepixel.reporting.result_report import write_report
from singlepixel.solvers.registry import METHODS, create_solver

_OUTPUT_HELP = ".png, .mp4 or .gif; or .tiff, .npy, .mat, .h5 or .hdr, which keep the values. A directory for a batch."
_MAX_LISTED_FAILURES = 10


def _print_result(output: Path, description: str, remarks: list[str], prefix: str = "") -> None:
    for remark in remarks:
        print_stderr(prefix + replace_keywords_with_flags(remark))
    echo(f"Wrote {output}: {description}", sys.stdout)


def _parse_noise(text: str, keywords: dict[str, Any]) -> tuple[Any, Path | None]:
    """Return the value of --noise, and its file if it has one. A number or "auto" is never a file name."""
    try:
        return parse_number_or_auto(text, "--noise"), None
    except InputError:
        if not Path(text).is_file():
            raise
    return read(text, decimal=keywords.get("decimal"), encoding=keywords.get("encoding")), Path(text)


def _reconstruct_batch(paths: list[Path], directory: Path, patterns: str | None, **keywords: Any) -> None:
    """Reconstruct each file into `directory`. Raise `InputError` at the end if any of them failed."""
    batch, failed, counts = FileBatch(paths, patterns, directory, **keywords), [], Counter[str]()
    with closing(batch.iter_outcomes()) as outcomes:
        for path, output, outcome in track_progress(outcomes, len(batch.output_paths), "Reconstructing"):
            counts[outcome.status] += 1
            if outcome.error:
                print_stderr(f"Error in {path}: {replace_keywords_with_flags(str(outcome.error))}")
                failed.append(str(path))
            elif outcome.status == "ok":
                _print_result(output, outcome.description, outcome.remarks, f"{path}: ")
    echo(f"Wrote {batch.summary.path}: {', '.join(f'{count} {status}' for status, count in counts.items())}")
    if failed:
        names = ", ".join(failed[:_MAX_LISTED_FAILURES]) + ", ..." * (len(failed) > _MAX_LISTED_FAILURES)
        raise InputError(f"{len(failed)} of {counts.total()} files failed: {names}")


@add_option_flags(*FILE_OPTION_GROUPS, *RUN_OPTION_GROUPS)
def reconstruct_images(
    keywords: dict[str, Any],
    readings: Annotated[list[Path], Argument(help=f"{input_options.READINGS_HELP} Several form a batch.")],
    output: Annotated[Path, Option("--output", "-o", help=_OUTPUT_HELP)],
    patterns: input_options.RunPatternsOption = None,
    method: Annotated[str, Option("--method", "-m", help=f"{', '.join(METHODS)}, or a model file.")] = "best",
    model: Annotated[Path | None, Option(help="A custom model file for best or fast.")] = None,
    weight: Annotated[float | None, Option(help="tv, sparse: the regularization weight, such as 0.02.")] = None,
    iterations: Annotated[int | None, Option(help="tv, sparse, cgd, ap: the maximum iteration count.")] = None,
    tolerance: Annotated[float | None, Option(help="tv, sparse, cgd, ap: the residual at which to stop.")] = None,
    nonnegative: Annotated[bool, Option("--nonnegative", help="tv, sparse: allow no negative pixel.")] = False,
    support: Annotated[Path | None, Option(help="tv, sparse: an image that is black where the scene is 0.")] = None,
    basis: Annotated[str | None, Option(help="sparse: dct (the default), wavelet or pixel.")] = None,
    noise: Annotated[str, Option(help="The noise standard deviation, or a file with each reading's.")] = "auto",
    offset: Annotated[str, Option(help="The detector's dark offset.")] = "auto",
    check: Annotated[bool, Option(help="Detect faults in the readings, and correct disturbances.")] = True,
    flip: Annotated[str | None, Option(help="horizontal, vertical or both.")] = None,
    rotate: Annotated[int, Option(help="Degrees anticlockwise, a multiple of 90; after any flip.")] = 0,
    temporal: Annotated[bool | None, Option(help="Use earlier frames as a prior; default for a schedule.")] = None,
    fps: Annotated[float, Option(help="Frames per second of an .mp4 or .gif.")] = 15.0,
    format: Annotated[str | None, Option(help="The image format for a batch: png (the default), tiff, npy...")] = None,
    jobs: Annotated[int, Option("--jobs", "-j", help="The number of worker processes for a batch.")] = 1,
    skip_existing: Annotated[bool, Option("--skip-existing", help="Skip each file whose output exists.")] = False,
    device: Annotated[str, Option(help="cpu or cuda.")] = "cpu",
    error: Annotated[Path | None, Option(help="Write the map of expected RMS error: .png, .tiff or .npy.")] = None,
    report: Annotated[Path | None, Option(help="Write a quality report for the image: .html.")] = None,
    depth: Annotated[Path | None, Option(help="For time bins: write the depth map, in metres.")] = None,
    intensity: Annotated[Path | None, Option(help="For time bins: write the intensity of the return pulse.")] = None,
    lifetime: Annotated[Path | None, Option(help="For time bins: write the fluorescence lifetime, in seconds.")] = None,
    trace_plot: input_options.TracePlotOption = None,
    save_readings: input_options.SaveReadingsOption = None,
    save_run: input_options.SaveRunOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Reconstruct an image from readings. The provenance is written to OUTPUT.json.

    \b
    Examples:
      singlepixel reconstruct run.h5 -o image.png
      singlepixel reconstruct readings.csv -p p.npz -o image.png
      singlepixel reconstruct run.mat -p masks.mat --size 32 -o image.tiff --method tv
      singlepixel reconstruct trace.csv --trace --column 0 -p p.npz -o image.npy
      singlepixel reconstruct rgb.csv --column R,G,B -p p.npz -o colour.png
      singlepixel reconstruct positive.txt negative.txt --pairing halves -p p.npz -o image.png
      singlepixel reconstruct frames.npy -p p.npz --temporal -o video.mp4
      singlepixel reconstruct monday/*.csv -p p.npz -o images/ --jobs 4 --skip-existing
    """
    parameters: dict[str, Any] = {"weight": weight, "iterations": iterations, "tolerance": tolerance, "basis": basis}
    parameters |= {"nonnegative": nonnegative or None, "support": support and read_greyscale_image(support)}
    has_solver_options = any(value is not None for value in parameters.values())
    noise_value, noise_path = _parse_noise(noise, keywords)
    settings: dict[str, Any] = {
        "method": create_solver(method, **parameters) if has_solver_options else method,
        "noise": noise_value,
        "offset": parse_number_or_auto(offset, "--offset"),
    }
    settings |= {"check": check, "negative": False, "temporal": temporal, "model": model}
    settings |= {"flip": flip, "rotate": rotate, "device": device}
    map_options: dict[Any, Path | None] = {"error": error, "depth": depth, "intensity": intensity, "lifetime": lifetime}
    maps = {name: path for name, path in map_options.items() if path}
    auxiliary_paths = (trace_plot, save_readings, save_run)
    if output.suffix.lower() in VIDEO_OUTPUT_SUFFIXES or f".{format}" in VIDEO_OUTPUT_SUFFIXES:
        keywords["video"] = True
    is_one_run = len(readings) == 1 or keywords.get("pairing") == "halves"
    if not is_one_run or format or output.is_dir() or not output.suffix:
        if maps or report or any(auxiliary_paths) or (output.suffix.lower() in RESULT_SUFFIXES and not output.is_dir()):
            raise InputError(
                "a batch needs a directory as --output, and takes no other output options. "
                "For the positive and the negative readings of one run, add --pairing halves"
            )
        settings |= {"format": format or "png", "fps": fps, "overwrite": overwrite, "skip_existing": skip_existing}
        _reconstruct_batch(readings, output, patterns, jobs=jobs, **keywords, **settings)
        return
    if skip_existing and output.is_file():
        echo(f"Skipped {readings[0]}: {output} exists")
        return
    validate_output_suffix(output, RESULT_SUFFIXES)
    if report:
        validate_output_suffix(report, HTML_SUFFIXES)
    output_paths = [output, get_record_path(output), *maps.values(), report, *auxiliary_paths]
    validate_output_paths(output_paths, [*readings, patterns, method, model, support, noise_path])
    for path in () if overwrite else (output, *maps.values()):  # before a long reconstruction
        protect_existing_files(list_output_files(path))
    run = load_run(readings, patterns, **keywords)
    with begin_write_transaction():
        input_options.write_auxiliary_outputs(run, *auxiliary_paths, overwrite)
        result = run.reconstruct(**settings)
        progress = partial(track_progress, description="Reconstructing")
        result.save(output, fps=fps, progress=progress, overwrite=overwrite, show_lifetime=bool(lifetime))
        for name, path in maps.items():
            result.save_map(name, path, overwrite=overwrite)
        if report:
            write_report(result, report)
    _print_result(output, str(result), result.remarks)
    if error:
        echo(f"Wrote {error}: expect a PSNR of {result.expected_psnr:.1f} dB")
    if report:
        echo(f"Wrote {report}")
