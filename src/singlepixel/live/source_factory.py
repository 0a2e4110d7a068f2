"""Construction of the readings source and the matching `Stream` from the arguments of `watch`."""

import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from singlepixel.atomic_write import PathLike
from singlepixel.errors import InputError
from singlepixel.hardware.base import DeviceOptions
from singlepixel.hardware.camera import Camera, open_camera
from singlepixel.hardware.registry import DetectorLike, DisplayLike
from singlepixel.io.columns import is_multi_column, parse_column_spec
from singlepixel.io.text.stream_parser import LineReader
from singlepixel.live.recording import RecordingOverrides
from singlepixel.live.sources import ReadingsChunk, poll_file, read_pipe, simulate_readings, wrap_arrays
from singlepixel.pipeline import options
from singlepixel.pipeline.acquisition_config import AcquisitionConfig
from singlepixel.pipeline.loading import PatternSource, open_patterns
from singlepixel.pipeline.measurement_files import is_path, load_run_options
from singlepixel.pipeline.stream import Stream
from singlepixel.validation import validate_finite

_DEFAULT_SIMULATED_RATE = 20_000.0


class LiveSource(NamedTuple):
    """An open source of readings, and the stream that reconstructs the mean of its channels."""

    chunks: Iterator[ReadingsChunk]
    stream: Stream
    recording_overrides: RecordingOverrides


def _open_text(
    path: PathLike, text: options.ReadingsFileOptions, frames_per_pattern: int, stop: threading.Event
) -> Iterator[ReadingsChunk]:
    """Follow the text file at `path`, or standard input if `path` is "-"."""
    create_reader = partial(LineReader, text.column, decimal=text.decimal, encoding=text.encoding)
    create_reader = partial(create_reader, keep_missing=True, frames_per_pattern=frames_per_pattern)
    if str(path) == "-":
        return read_pipe(sys.stdin.fileno(), create_reader(), stop)
    if not Path(path).is_file():
        raise InputError(f"there is no file {path} to follow")
    return poll_file(Path(path), create_reader, stop)


def _get_camera_arguments(camera: Camera, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return `arguments` on top of the camera's calibration. An explicit offset replaces the measured dark level."""
    has_offset = arguments.get("offset", "auto") != "auto"
    return camera.run_keywords | ({"dark": None} if has_offset else {}) | arguments


@contextmanager
def open_source(
    readings: Any,
    patterns: PatternSource | PathLike,
    display: DisplayLike | None,
    detector: DetectorLike | None,
    keywords: Mapping[str, Any],
    stop: threading.Event,
) -> Iterator[LiveSource]:
    """Open the source that the arguments of `watch` select; with no readings and no devices, a simulated scene."""
    source, exported_playlist = open_patterns(patterns, options.parse_options(options.MaskFileOptions, keywords))
    keywords = {**keywords, "column": parse_column_spec(keywords.get("column"))}
    arguments = options.omit_options(keywords, DeviceOptions, *options.FILE_OPTION_GROUPS)
    playlist = arguments.pop("playlist", None) or exported_playlist
    run_options = load_run_options(source, playlist, keywords)
    arguments |= run_options.keywords
    has_channels = arguments.pop("channels", False) or is_multi_column(keywords["column"])
    device_keywords, overrides = options.select_options(keywords, DeviceOptions), RecordingOverrides()
    with ExitStack() as devices:
        if display and detector:
            camera = devices.enter_context(open_camera(source, display, detector, playlist, **device_keywords))
            source, playlist, readings = camera.patterns, camera.playlist, camera.iter_values()
            arguments = _get_camera_arguments(camera, arguments)
            has_channels, overrides["notes"] = camera.channels is not None, camera.notes
            if camera.channels:
                overrides["names" if isinstance(camera.channels[0], str) else "wavelengths"] = camera.channels
        elif readings is None:
            rate = validate_finite(device_keywords.get("pattern_rate", _DEFAULT_SIMULATED_RATE), "`pattern_rate=`", 0)
            framing = options.RunOptions({"frame_length": run_options.axes.frame_length})
            readings = simulate_readings(AcquisitionConfig(source, playlist, framing), rate)
        for name in ("dark", "bright", "background"):
            if has_channels and np.ndim(arguments.get(name, 0)):
                overrides[name], arguments[name] = arguments[name], np.mean(arguments[name], axis=0)
        if is_path(readings):
            text_options = options.parse_options(options.ReadingsFileOptions, keywords)
            chunks = _open_text(readings, text_options, source.sets[0].frames_per_pattern, stop)
        else:
            chunks = wrap_arrays(readings, has_channels, stop)
        yield LiveSource(chunks, Stream(source, playlist=playlist, **arguments), overrides)
