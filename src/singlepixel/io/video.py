"""Read and write video files."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.atomic_write import PathLike, open_atomic
from singlepixel.errors import InputError
from singlepixel.io.file_access import translate_read_errors
from singlepixel.io.images import to_uint8

VIDEO_INPUT_SUFFIXES = (".avi", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm")
VIDEO_OUTPUT_SUFFIXES = (".mp4", ".gif")
_MIN_MP4_SIDE = 256
_MAX_VIDEO_BYTES = 2**37
_MAX_GIF_FPS = 100
"""A GIF stores frame durations in hundredths of a second."""


def iter_video_frames(path: PathLike, stride: int = 1) -> Iterator[NDArray]:
    """Yield every `stride`-th frame as a greyscale uint8 image."""
    import av

    # FFmpeg gets an open file, because it could interpret a name as a URL.
    with (
        translate_read_errors(path, "a video", _MAX_VIDEO_BYTES),
        Path(path).open("rb") as stream,
        av.open(stream, "r") as container,
    ):
        for index, frame in enumerate(container.decode(video=0)):
            if index % stride == 0:
                yield np.asarray(frame.to_image().convert("L"))


def write_video(
    path: PathLike, frames: Iterable[NDArray], shape: tuple[int, ...], limits: tuple[float, float], rate: float
) -> None:
    """Write `frames`, of total `shape` (count, H, W), one at a time.

    A .tiff or .npy keeps the values. An .mp4 or .gif maps `limits` to black and white, at `rate` frames per second.
    """
    suffix = Path(path).suffix.lower()
    if suffix == ".gif" and rate > _MAX_GIF_FPS:
        raise InputError(f"`fps=` must be at most {_MAX_GIF_FPS} for a GIF, got {rate:g}; lower it, or write .mp4")
    with open_atomic(path) as stream:
        if suffix in VIDEO_OUTPUT_SUFFIXES:
            _encode_video(stream, suffix == ".gif", (to_uint8(frame, limits) for frame in frames), shape, rate)
        elif suffix == ".npy":
            np.lib.format.write_array_header_1_0(stream, {"descr": "<f8", "fortran_order": False, "shape": shape})
            stream.writelines(frame.astype("<f8").tobytes() for frame in frames)
        else:
            import tifffile

            pages = (frame.astype(np.float32) for frame in frames)
            is_large = 4 * np.prod(shape, dtype=float) > 2**31
            tifffile.imwrite(stream, pages, shape=shape, dtype=np.float32, photometric="minisblack", bigtiff=is_large)


def _encode_video(file: BinaryIO, is_gif: bool, frames: Iterable[NDArray], shape: tuple[int, ...], rate: float) -> None:
    """Encode uint8 frames as a GIF or as H.264 in MP4."""
    import av

    # Players blur small videos, and H.264 needs even dimensions.
    zoom = 1 if is_gif else 2 * max(1, _MIN_MP4_SIDE // (2 * max(shape[1:])))
    with av.open(file, "w", format="gif" if is_gif else "mp4") as container:
        stream: Any = container.add_stream(
            "gif" if is_gif else "h264",
            Fraction(rate).limit_denominator(1001),
            options={} if is_gif else {"crf": "14"},
            height=zoom * shape[1],
            width=zoom * shape[2],
            pix_fmt="gray" if is_gif else "yuv420p",
        )
        for frame in frames:
            image = frame.repeat(zoom, axis=0).repeat(zoom, axis=1)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
        container.mux(stream.encode())
