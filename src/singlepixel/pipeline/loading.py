"""Load a `Run`, or its patterns, from files."""

import io
import logging
import os
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from singlepixel.atomic_write import PathLike
from singlepixel.errors import InputError, rename_error_keywords
from singlepixel.io import run_file
from singlepixel.io.dmd_export import MANIFEST_FILENAME, load_export
from singlepixel.io.masks import AmbiguousMaskAxisError, read_masks
from singlepixel.io.onepix import read_onepix
from singlepixel.io.recorder import find_sidecar_file, read_status_note, read_text_recording
from singlepixel.io.spas import read_spas
from singlepixel.patterns import Patterns, Schedule
from singlepixel.patterns.block import BlockPatterns
from singlepixel.patterns.pattern_file import NotAPatternFileError, read_patterns
from singlepixel.pipeline.legacy_recordings import has_ambiguous_dark, resolve_dark_sign
from singlepixel.pipeline.measurement_files import MeasurementFileReader, is_path
from singlepixel.pipeline.options import (
    FILE_OPTION_GROUPS,
    RUN_OPTION_GROUPS,
    MaskFileOptions,
    ReadingsFileOptions,
    RunOptions,
    parse_options,
    reject_unknown_options,
    select_options,
)
from singlepixel.pipeline.run import Run
from singlepixel.preprocessing.display_sequence import Playlist
from singlepixel.preprocessing.mask_axis import select_matching_masks
from singlepixel.solvers.pretrained import load_patterns
from singlepixel.solvers.reconstructor import validate_source
from singlepixel.validation import Shape, validate_shape

PatternSource = Patterns | Schedule
_LOGGER = logging.getLogger("singlepixel.io")


def parse_size(size: str | int | Shape) -> Shape:
    """Return (height, width) from text such as "64" or "48x64", a side length, or a shape."""
    if not isinstance(size, str):
        return validate_shape(size)
    if not (match := re.fullmatch(r"\s*(\d+)(?:\s*[xX,]\s*(\d+))?\s*", size)):
        raise InputError(f"the size must be like 64 or 48x64, got {size!r}")
    return int(match[1]), int(match[2] or match[1])


@lru_cache(maxsize=1)  # runs with the same patterns then share their precomputation
def _deserialize_patterns(content: bytes) -> PatternSource:
    return read_patterns(io.BytesIO(content))


def _read_run_arguments(path: PathLike) -> dict[str, Any]:
    """Return the arguments of the `Run` in a run file."""
    content = run_file.read_run_file(path)
    try:
        playlist = Playlist(**content["playlist"] | {"order": content["playlist"]["order"].tolist()})
        arguments = {"values": content["values"], "names": content["names"], "allow_missing": True}
        arguments["notes"] = dict(content["notes"]) | read_status_note(content)
        patterns = _deserialize_patterns(content["patterns"].tobytes())
        return arguments | content["keywords"] | {"patterns": patterns, "playlist": playlist}
    except (KeyError, TypeError) as error:
        raise InputError(f"the run file {path} is damaged: {error} is missing") from error


def open_patterns(
    source: PathLike | PatternSource, options: MaskFileOptions | None = None
) -> tuple[PatternSource, Playlist | None]:
    """Load patterns from a pattern file, a model, an export, a run file or custom masks, with any stored playlist."""
    if not isinstance(source, str | os.PathLike):
        return source, None
    options, path = options or MaskFileOptions(), Path(source)
    shape = parse_size(options.size) if options.size else None
    if (path / MANIFEST_FILENAME).is_file():
        return load_export(path)
    if run_file.is_run_file(path):
        return (stored := _read_run_arguments(path))["patterns"], stored["playlist"]
    if not path.is_dir():
        try:
            patterns = load_patterns(source)
        except NotAPatternFileError:
            pass
        else:
            if shape not in (None, patterns.shape):
                raise InputError(f"{source} contains {patterns}, which contradicts `size={options.size!r}`")
            if options.column_major and isinstance(patterns, BlockPatterns):
                patterns = patterns.transpose_masks()
            return patterns, None
    with rename_error_keywords(variable="masks_variable", shape="size"):
        masks = read_masks(
            path, shape, variable=options.masks_variable, column_major=options.column_major, mask_axis=options.mask_axis
        )
    return masks, None


def _open_run_patterns(
    paths: list[PathLike], source: PathLike | PatternSource, keywords: dict[str, Any]
) -> tuple[PatternSource, Playlist | None]:
    """Open the patterns of the run in `paths`. Its readings decide which axis of a square array counts the masks."""
    try:
        return open_patterns(source, parse_options(MaskFileOptions, keywords))
    except AmbiguousMaskAxisError as error:
        readings = load_run(paths, error.candidates["first"], **keywords).readings
        if not (axis := select_matching_masks(readings, error.candidates)):
            raise
        _LOGGER.info("Using `mask_axis=%r` for %s, which fits the readings", axis, source)
        return error.candidates[axis], None


def _read_stored_arguments(path: PathLike) -> dict[str, Any]:
    """Return the arguments of `Run` in a file or directory that includes its patterns, and {} for any other."""
    if sidecar := find_sidecar_file(path):  # a text recording from the live view
        arguments = _read_run_arguments(sidecar)
        return arguments | {"values": read_text_recording(path, arguments["notes"])}
    if run_file.is_run_file(path):
        return _read_run_arguments(path)
    return read_onepix(Path(path)) or read_spas(Path(path)) or {}


def _choose_playlist(patterns: PatternSource, exported: Playlist | None, stored: Playlist | None) -> Playlist | None:
    """Return the playlist that came with `patterns`, or else the run file's if it fits: a shuffle must not be lost."""
    return exported or (stored if stored and stored.patterns == len(validate_source(patterns).cycle) else None)


def _read_measurement_files(
    paths: list[PathLike], arguments: dict[str, Any], keywords: dict[str, Any]
) -> dict[str, Any]:
    """Return the `arguments` of `Run`, updated with the values in `paths`, the `keywords`, and the files they name."""
    options, file_options = RunOptions(arguments | keywords), parse_options(ReadingsFileOptions, keywords)
    reader = MeasurementFileReader(arguments["patterns"], arguments.get("playlist"), options, file_options)
    loaded = {}
    if "values" not in arguments:
        loaded = reader.load_values(paths[0]) if len(paths) == 1 else reader.load_parts(paths)
    # Keywords override the file's metadata, but a column's samples replace the keyword that names the column.
    columns = {name: loaded[name] for name in ("trigger", "reference") if name in loaded}
    arguments = arguments | loaded | select_options(keywords, *RUN_OPTION_GROUPS) | columns
    return arguments | reader.load_calibration_files(RunOptions(arguments), arguments["values"]).keywords


def load_run(
    path: PathLike | Sequence[PathLike], patterns: PathLike | PatternSource | None = None, **keywords: Any
) -> Run:
    """Load a run from a run file, or from a file of detector values and its patterns.

    Parameters
    ----------
    path : path or list of path
        A run file; a ONE-PIX or spas directory; or readings or a raw trace in any format that `read` accepts. With
        ``pairing="halves"``, a list of the files of positive and of negative readings, or of one for each phase step.
    patterns : path, Patterns or Schedule, optional
        A pattern file, an export directory or custom masks. Required unless `path` includes its patterns.
    **keywords
        The keywords of `Run`, and the options for reading the files. Calibration may be given as files, and `trigger`
        and `reference` as columns. They override the values in a run file.

    Returns
    -------
    Run
        The values with their patterns and options.

    Raises
    ------
    InputError
        If a file is unreadable or ambiguous, the patterns are missing, or a keyword is unknown or invalid.

    Examples
    --------
    >>> patterns = sp.hadamard(32, 0.25)
    >>> patterns.save("p.npz")
    >>> np.savetxt("volts.txt", -patterns.forward(np.tri(32)))
    >>> sp.load_run("volts.txt", "p.npz", invert=True).reconstruct().image.shape
    (32, 32)
    """
    overrides = {name: keywords.pop(name) for name in ("playlist", "names", "notes") if keywords.get(name) is not None}
    specified = {name: value for name, value in keywords.items() if value is not None}
    reject_unknown_options(specified, *RUN_OPTION_GROUPS, *FILE_OPTION_GROUPS)
    if not (paths := [path] if isinstance(path, str | os.PathLike) else list(path)):
        raise InputError("`path` is an empty list")
    arguments = _read_stored_arguments(paths[0]) if len(paths) == 1 else {}
    if patterns is not None:
        source, playlist = _open_run_patterns(paths, patterns, keywords)
        arguments |= {"patterns": source, "playlist": _choose_playlist(source, playlist, arguments.get("playlist"))}
    elif not arguments:
        raise InputError(f"{paths[0]} is not a run file, so it needs its patterns: specify `patterns=`")
    is_dark_ambiguous = has_ambiguous_dark(arguments)
    if keywords.get("allow_missing"):
        overrides["allow_missing"] = True
    run = Run(**_read_measurement_files(paths, arguments | overrides, keywords))
    named_paths = (Path(item) for item in (*paths, patterns, *keywords.values()) if is_path(item))
    run.sources = [item for item in named_paths if item.exists()]
    return resolve_dark_sign(run, "dark" in specified) if is_dark_ambiguous else run
