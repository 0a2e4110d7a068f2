"""Output files of a result: its images, its derived maps and its record."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from singlepixel.arrays import NDArray
from singlepixel.atomic_write import open_atomic, validate_output_paths
from singlepixel.errors import InputError
from singlepixel.io.image_writers import IMAGE_OUTPUT_SUFFIXES, list_output_files, write_image_file
from singlepixel.io.images import to_uint8, validate_output_suffix
from singlepixel.io.video import VIDEO_OUTPUT_SUFFIXES, write_video
from singlepixel.overwrite_protection import DISPLAY_SUFFIXES, begin_recorded_output, get_record_path
from singlepixel.pipeline.result_data import ResultData

RESULT_SUFFIXES = IMAGE_OUTPUT_SUFFIXES + VIDEO_OUTPUT_SUFFIXES
ProgressCallback = Callable[[Iterable[NDArray], int], Iterable[NDArray]]
MapName = Literal["error", "measured", "depth", "intensity", "lifetime"]
_STREAMABLE_SUFFIXES = (".npy", ".tif", ".tiff")
_DISPLAY_RANGE_FRAME_COUNT = 16


def _list_input_files(result: ResultData) -> list[Any]:
    return [*result.run.sources, result.settings.model]


def write_map(result: ResultData, name: MapName, path: Path, overwrite: bool) -> None:
    """Write the attribute `name` of `result`; see `Result.save_map`."""
    images, suffix, output_files = getattr(result, name), path.suffix.lower(), list_output_files(path)
    validate_output_paths(output_files, _list_input_files(result))
    if name == "error" and suffix == ".png":
        rms = np.sqrt(np.mean(images.reshape(-1, *result.shape[-2:]) ** 2, axis=0))
        with open_atomic(path) as stream:
            Image.fromarray(to_uint8(rms, (0.0, float(rms.max()) or 1.0))).save(stream, "PNG")
        return
    output = begin_recorded_output(output_files, lambda: result.record | {"map": name}, overwrite)
    with nullcontext() if suffix in DISPLAY_SUFFIXES else output:
        write_image_file(path, images, result.channel_axis if images.shape == result.shape else None)


def _estimate_display_range(result: ResultData) -> tuple[float, float]:
    """Return one intensity range for a whole video, from evenly spaced frames and the brightest frame."""
    readings = result.measurements.readings
    indices = np.linspace(0, len(readings) - 1, _DISPLAY_RANGE_FRAME_COUNT).astype(int)
    brightest_index = np.argmax(readings.reshape(len(readings), -1).mean(axis=1))
    frames = (result.compute_preview(int(index)) for index in {*indices, brightest_index})
    quantiles = [np.quantile(frame, (0.001, 0.999)) for frame in frames]
    return float(np.min(quantiles)), float(np.max(quantiles))


def _validate_output(result: ResultData, path: Path, fps: float) -> None:
    """Raise `InputError` unless `path` can hold the images of `result` and is none of its inputs."""
    suffix, shape = path.suffix.lower(), result.shape
    validate_output_suffix(path, RESULT_SUFFIXES)
    validate_output_paths([*list_output_files(path), get_record_path(path)], _list_input_files(result))
    if not 0.01 <= fps <= 1000:
        raise InputError(f"`fps=` must be from 0.01 to 1000, not {fps}")
    if suffix in VIDEO_OUTPUT_SUFFIXES and (len(shape) != 3 or result.run.layout.has_channel_axis):
        raise InputError(f"a movie needs real (frames, H, W) of one channel, not {shape}: write .tiff or .npy")
    if suffix == ".png" and result.is_video and shape[0] > 1:
        raise InputError(f"these are {shape[0]} frames of a video: write .mp4, .gif, .tiff or .npy")


def _write_preview(result: ResultData, path: Path, show_lifetime: bool) -> None:
    """Write a .png, which for time bins shows the lifetime or the depth."""
    image = result.image[0] if result.is_video else result.image
    is_fluorescence = show_lifetime or result.run.config.axes.irf is not None
    lifetime = result.lifetime.reshape(image.shape[1:]) if is_fluorescence and image.ndim == 3 else None
    write_image_file(path, image, result.channel_axis, lifetime)


def write_result(
    result: ResultData,
    path: Path,
    fps: float,
    progress: ProgressCallback | None,
    overwrite: bool,
    metadata: Mapping[str, Any],
    show_lifetime: bool,
) -> None:
    """Write the images of `result` and its record; see `Result.save`."""
    _validate_output(result, path, fps)
    is_movie = (suffix := path.suffix.lower()) in VIDEO_OUTPUT_SUFFIXES
    with begin_recorded_output(list_output_files(path), lambda: {**metadata, **result.record}, overwrite):
        if is_movie or (suffix in _STREAMABLE_SUFFIXES and not result.is_solved):
            limits = _estimate_display_range(result) if is_movie else (0.0, 1.0)
            frames = progress(result.frames(), result.shape[0]) if progress else result.frames()
            write_video(path, frames, result.shape, limits, fps)
        elif suffix == ".png":
            _write_preview(result, path, show_lifetime)
        else:
            write_image_file(path, result.image, result.channel_axis, None)
