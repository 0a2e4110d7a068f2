"""Read the files of one run with the same options: its detector values and its calibration files."""

import copy
import os
from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.atomic_write import PathLike
from singlepixel.errors import InputError
from singlepixel.io import run_file
from singlepixel.io.columns import ColumnSpec, is_multi_column, parse_column_spec
from singlepixel.io.images import IMAGE_SUFFIXES, read_greyscale_image
from singlepixel.io.matrices import read_displacements, read_matrix
from singlepixel.io.readings import load_readings, open_trace, read
from singlepixel.io.table import ParseHints
from singlepixel.io.text.line_format import omit_missing_reading_hint
from singlepixel.patterns import Patterns, Schedule
from singlepixel.pipeline.options import ReadingsFileOptions, RunOptions, TimingOptions, parse_options, select_options
from singlepixel.pipeline.run import Run
from singlepixel.preprocessing.display_sequence import Playlist
from singlepixel.preprocessing.framing import has_multiple_cycles

_COUNT_TOLERANCE = 0.02
"""A file within this fraction of a run's length is a run with lost or extra readings, not samples of one level."""


def is_path(value: object) -> TypeGuard[PathLike]:
    return isinstance(value, str | os.PathLike)


def _count_channels(values: Any) -> int | None:
    """Return the number of channels in a list of trace signals or a (..., channels, n) array, or else None."""
    if isinstance(values, list):
        return len(values)
    return values.shape[-2] if getattr(values, "ndim", 1) > 1 else None


def _select_channels(arguments: dict[str, Any], indices: list[int]) -> dict[str, Any]:
    """Restrict the per-channel arguments of `Run` to `indices`. A single channel loses its channel metadata."""
    if len(indices) == 1:
        return {"values": arguments["values"][indices[0]]}
    return {name: np.asarray(value)[indices] if np.ndim(value) else value for name, value in arguments.items()}


def _add_reference(arguments: dict[str, Any], reference: NDArray) -> dict[str, Any]:
    """Return the `arguments` of `Run` with `reference`. A value whose reference is missing is itself missing."""
    is_missing = np.isnan(reference)
    if not is_missing.any() or is_missing.all() or reference.shape != arguments["values"].shape[-1:]:
        return arguments | {"reference": reference}
    # The estimate of a missing value is for the mean illumination.
    reference = np.where(is_missing, np.nanmean(reference), reference)
    values = np.where(is_missing, np.nan, arguments["values"])
    return arguments | {"values": values, "reference": reference, "allow_missing": True}


class MeasurementFileReader:
    """Reads the values and the calibration files of a run of `patterns`, displayed in the order of `playlist`."""

    def __init__(
        self, patterns: Patterns | Schedule, playlist: Playlist | None, options: RunOptions, file: ReadingsFileOptions
    ) -> None:
        self._patterns, self._playlist, self._options = patterns, playlist or Playlist(len(patterns.cycle)), options
        self._file_hints = select_options(vars(file), ReadingsFileOptions)
        self._column = parse_column_spec(self._file_hints.pop("column", "all" if options.axes.field else None))
        self._text_hints: dict[str, Any] = {"decimal": file.decimal, "encoding": file.encoding}
        """The hints that also apply to calibration files with another layout."""
        sequence, lag = self._playlist.get_set_playlist(patterns.period), options.corrections.lag
        frames = options.axes.frame_length or sequence.frames * (2 if options.corrections.pairing == "pairs" else 1)
        self._counts = sorted({frames + padding + extra for padding in (0, sequence.padding) for extra in (0, lag)})
        """The possible numbers of values for one image."""

    def _get_channel_arguments(self, names: list[str], wavelengths: NDArray | None = None) -> dict[str, Any]:
        """Return the arguments of `Run` that declare columns as channels, unless they are phase steps of a field."""
        if (axes := self._options.axes).field:
            return {}
        has_time_bins = axes.times is not None or axes.bin_width is not None
        return {"channels": True, "names": names, "wavelengths": None if has_time_bins else wavelengths}

    def _load_trace(self, path: PathLike, reference: ColumnSpec) -> dict[str, Any]:
        """Return the arguments of `Run` for a raw trace, including any trigger and reference columns."""
        selector = open_trace(path, **self._file_hints)
        roles = {"trigger": self._options.timing.trigger, "reference": reference}
        auxiliary = {role: selector.find_column(name) for role, name in roles.items() if isinstance(name, str | int)}
        selector.log_selection(indices := selector.select_columns(self._column, exclude=auxiliary.values()))
        arguments: dict[str, Any] = {role: selector.get_signal(index) for role, index in auxiliary.items()}
        if len(signals := list(map(selector.get_signal, indices))) == 1:
            return arguments | {"values": signals[0]}
        return arguments | {"values": signals} | self._get_channel_arguments([selector.names[n] for n in indices])

    def _load_readings(self, path: PathLike, column: ColumnSpec, hints: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments of `Run` for a file with one value per frame."""
        if self._options.corrections.table:
            return {"values": read(path, column=column, **hints)}
        load = partial(load_readings, path, self._patterns, count=self._counts, column=column)
        arguments: dict[str, Any] = {}
        try:
            readings = load(**hints)
        except InputError:  # a malformed line does not matter if `drop` excludes its reading
            if not (drop := self._options.corrections.drop):
                raise
            readings, arguments = load(**hints | {"allow_missing": True}), {"allow_missing": True}
            if not (missing := set(np.nonzero(np.isnan(readings.values))[-1])) or not missing <= set(drop):
                raise
        arguments["values"] = readings.values
        if readings.leading_axis != "channels":
            return arguments
        return arguments | self._get_channel_arguments(readings.names, readings.wavelengths)

    def load_values(self, path: PathLike) -> dict[str, Any]:
        """Return the arguments of `Run` that the file provides: the values, channel metadata and auxiliary columns."""
        if run_file.is_run_file(path):
            return {"values": run_file.read_run_file(path)["values"]}
        source = self._options.calibration.reference
        reference_column = source if isinstance(source, str | int) and not Path(str(source)).is_file() else None
        if self._options.timing.trace:
            return self._load_trace(path, reference_column)
        arguments = self._load_readings(path, self._column, self._file_hints)
        if reference_column is None:
            return arguments
        reference = self._load_readings(path, reference_column, self._file_hints)["values"]
        if self._column == "all":  # the reference is not a channel
            indices = [
                index
                for index, row in enumerate(arguments["values"])
                if not np.array_equal(row, reference, equal_nan=True)
            ]
            arguments = _select_channels(arguments, indices)
        return _add_reference(arguments, reference)

    def load_parts(self, paths: Sequence[PathLike]) -> dict[str, Any]:
        """Return the arguments of `Run` for one file for each frame of a pattern, such as positive and negative."""
        patterns, options = self._patterns.sets[0], self._options
        if options.corrections.pairing != "halves" or options.timing.trace:
            raise InputError("several files are one run only with `pairing='halves'`, and only if they are not traces")
        if len(paths) != patterns.frames_per_pattern:
            raise InputError(
                f"{patterns} need {patterns.frames_per_pattern} file(s), one for each frame, got {len(paths)}"
            )
        reader = copy.copy(self)
        reader._counts = [count // len(paths) for count in self._counts]
        parts = list(map(reader.load_values, paths))
        if len(set(shapes := [part["values"].shape for part in parts])) > 1:
            listed = ", ".join(f"{path} has {shape}" for path, shape in zip(paths, shapes, strict=True))
            raise InputError(f"the files of one run must have the same number of readings, but {listed}")
        signals = parts[0].keys() & {"values", "reference"}
        return dict(ChainMap(*parts)) | {name: np.concat([part[name] for part in parts], axis=-1) for name in signals}

    def _load_calibration_run(self, path: PathLike) -> NDArray:
        """Return the readings of another run with the same patterns and timing, such as a background."""
        arguments = select_options(self._options.keywords, TimingOptions) | self.load_values(path)
        values = arguments["values"]
        if not self._options.timing.trace and len(missing := np.nonzero(np.isnan(values))[-1]):
            raise InputError(f"the calibration run {path} must be complete, but reading {missing[0]} is missing")
        return Run(patterns=self._patterns, playlist=self._playlist, **arguments).readings

    def _load_level(self, path: PathLike, channel_count: int | None) -> Any:
        """Return the mean of a file, per channel if the run has channels. One value per channel is a spectrum."""
        has_columns = is_multi_column(self._column)
        if channel_count is None and (not has_columns or self._options.axes.field):
            try:
                return read(path, **self._text_hints).mean()
            except InputError:  # the file may have several detector columns, as the run's file does
                if self._column is None or has_columns:
                    raise
                return read(path, column=self._column, **self._text_hints).mean()
        values = np.squeeze(read(path, column=self._column if has_columns else "all", **self._text_hints))
        if values.shape[-1:] == (channel_count,) and values.shape[:-1] != (channel_count,):
            return values.reshape(-1, values.shape[-1]).mean(axis=0)
        return np.atleast_1d(values).mean(axis=-1)

    def _load_bright(self, path: PathLike, channel_count: int | None) -> Any:
        """Return a flat-field run if the file is about one run long, repeats of a run or a trace; else a level."""
        with suppress(InputError):
            values, cycle_length = self._load_calibration_run(path), self._playlist.frames
            count = values.shape[-1]
            is_one_run = any(abs(count - n) <= _COUNT_TOLERANCE * n for n in (*self._counts, cycle_length))
            is_repeated = count % cycle_length == 0 and has_multiple_cycles(values, cycle_length, 0)
            if (is_one_run or is_repeated) and values.shape != (channel_count,):
                return values
        return self._load_level(path, channel_count)

    def _load_array(self, path: PathLike) -> NDArray:
        if Path(path).suffix.lower() in IMAGE_SUFFIXES:
            return read_greyscale_image(path)
        return np.squeeze(read_matrix(Path(path), ParseHints(**self._text_hints)).values[...])

    @omit_missing_reading_hint()
    def load_calibration_files(self, options: RunOptions, values: Any = None) -> RunOptions:
        """Return `options` with paths and comma-separated numbers replaced by arrays. `values` are those of the run."""
        channel_count = _count_channels(values) if options.axes.has_channels else None
        loaders = dict.fromkeys(("blur", "gamma", "wavelengths", "times"), self._load_array)
        loaders["motion"] = lambda path: read_displacements(Path(path), ParseHints(**self._text_hints))
        loaders["irf"] = partial(read, **self._text_hints)
        loaders["dark"] = partial(self._load_level, channel_count=channel_count)
        loaders["bright"] = partial(self._load_bright, channel_count=channel_count)
        loaders["background"] = self._load_calibration_run
        loaders["reference"] = lambda path: self._load_readings(path, None, self._text_hints)["values"]

        def load_option(name: str) -> Any:
            try:
                return np.array(os.fspath(options.keywords[name]).split(","), float).squeeze()[()]
            except ValueError:
                return loaders[name](options.keywords[name])

        return options.replace(**{name: load_option(name) for name in loaders if is_path(options.keywords.get(name))})


def load_run_options(
    patterns: Patterns | Schedule, playlist: Playlist | None, keywords: Mapping[str, Any]
) -> RunOptions:
    """Parse the run options among `keywords`, and load the calibration files that they name."""
    options, file_options = RunOptions(keywords), parse_options(ReadingsFileOptions, keywords)
    return MeasurementFileReader(patterns, playlist, options, file_options).load_calibration_files(options)
