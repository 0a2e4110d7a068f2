"""Export patterns as DMD frames with a manifest, and load such an export."""

import itertools
import json
import math
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from singlepixel.arrays import NDArray
from singlepixel.atomic_write import DescriptorlessWriter, PathLike, replace_directory_atomically
from singlepixel.errors import InputError
from singlepixel.io.file_access import translate_read_errors
from singlepixel.patterns import Patterns, Schedule
from singlepixel.patterns.pattern_file import read_patterns
from singlepixel.preprocessing.display_sequence import Playlist
from singlepixel.preprocessing.dmd_geometry import (
    MirrorGeometry,
    Region,
    create_alignment_masks,
    find_device,
    quantize_patterns,
)
from singlepixel.validation import create_rng

MANIFEST_FILENAME, PATTERNS_FILENAME = "manifest.json", "patterns.npz"
FORMATS = ("bmp", "png", "packed", "alp")
_MANIFEST_VERSION = 1
_BIT_PLANE_COUNT = 24


def _save_image(image: Image.Image, path: Path) -> None:
    with DescriptorlessWriter(path) as stream:
        image.save(stream, path.suffix[1:])


def _write_binary_images(directory: Path, frames: Iterable[NDArray], names: Iterable[str]) -> None:
    for frame, name in zip(frames, names, strict=False):
        _save_image(Image.frombytes("1", frame.shape[::-1], np.packbits(frame, axis=1).tobytes()), directory / name)


def _write_packed_images(directory: Path, frames: Iterator[NDArray], channels: str, invert: bool) -> None:
    """Write 24 frames to each RGB image, one per bit plane, in the colour order `channels`. Unused planes are dark."""
    for index, first in enumerate(frames):
        planes = np.full((3, *first.shape), 255 * invert, np.uint8)
        for bit, frame in enumerate(itertools.chain([first], itertools.islice(frames, _BIT_PLANE_COUNT - 1))):
            planes["rgb".index(channels[bit // 8])] ^= (frame ^ invert).view(np.uint8) << (bit % 8)
        _save_image(Image.merge("RGB", list(map(Image.fromarray, planes))), directory / f"pack_{index:05}.bmp")


def _write_alp(path: Path, frames: Iterable[NDArray]) -> None:
    with path.open("wb") as stream:
        for frame in frames:
            stream.write((frame.view(np.uint8) * 255).data)  # an ALP displays the most significant bit


def _shuffle_frame_order(patterns: Patterns, seed: int) -> list[int]:
    """Return a random display order that keeps the frames of a pair adjacent, so that drift still cancels."""
    groups = np.arange(len(patterns)).reshape(-1, patterns.frames_per_pattern)
    return list(map(int, create_rng(seed).permutation(groups).ravel()))


def export(
    source: Patterns | Schedule,
    folder: PathLike,
    device: str = "dlp6500",
    *,
    format: str | None = None,
    region: Region | None = None,
    mirrors: int | None = None,
    invert: bool = False,
    shuffle: int | None = None,
    calibration: bool = False,
    channels: str | None = None,
) -> dict[str, Any]:
    """Write the frames for a DMD, with alignment frames, the patterns as displayed, and a manifest.

    Parameters
    ----------
    source : Patterns or Schedule
        The patterns to display.
    folder : path
        A new or empty output directory. Pass it to `load_run` as the patterns.
    device : str
        "dlp6500", "lightcrafter4500", "alp-xga", "alp-1080p", "alp-wuxga", "alp-wqxga", or "WIDTHxHEIGHT".
    format : {"bmp", "png", "packed", "alp"}, optional
        One-bit images, 24 frames per colour image, or raw bytes. The default is the device's native format.
    region : (left, top, width, height), optional
        The region of the mirror array to use.
    mirrors : int, optional
        The width of a pixel in mirrors. The default is the largest that fits.
    invert : bool
        Swap on and off, for a detector in the off direction of the mirrors.
    shuffle : int, optional
        A seed for a random display order.
    calibration : bool
        Prepend a dark and a bright frame.
    channels : str, optional
        The colours that store frames 0-7, 8-15 and 16-23 of a packed image. The default is the device's order: "grb"
        for the LightCrafter 4500, and "bgr" for the others.

    Returns
    -------
    dict
        The manifest.

    Raises
    ------
    InputError
        If an option is invalid, the patterns do not fit the device, `folder` is not empty, or the disk is full.

    Examples
    --------
    >>> sp.export(sp.hadamard(16, count=10, coding="pairs"), "frames", "64x48")["frames"]
    20
    """
    dmd, patterns = find_device(device), source.cycle
    if source is not patterns and (shuffle is not None or calibration or patterns.is_signed):
        raise InputError("a schedule cannot be exported with `shuffle=`, `calibration=` or signed coding")
    geometry = MirrorGeometry(dmd, patterns.shape, region, mirrors)
    format, channels = format or dmd.format, channels or dmd.channels
    if format not in FORMATS:
        raise InputError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
    if sorted(channels) != sorted("rgb"):
        raise InputError(f"`channels=` must be a permutation of 'rgb', got {channels!r}")
    order = [] if shuffle is None else _shuffle_frame_order(patterns, shuffle)
    playlist = Playlist(len(patterns), patterns.is_signed, patterns.peak, calibration, order)
    playlist.padding = -playlist.frames % _BIT_PLANE_COUNT * (format == "packed")
    memory = None if dmd.flash_rate else dmd.memory
    frames_per_load = memory and (memory // _BIT_PLANE_COUNT * _BIT_PLANE_COUNT if format == "packed" else memory)
    byte_count = playlist.frames * dmd.width * dmd.height * {"alp": 1, "png": 0.002}.get(format, 1 / 8)
    displayed, dithering = quantize_patterns(patterns, geometry, patterns.peak)
    origin = {"top": geometry.top, "left": geometry.left}
    manifest = {
        "format_version": _MANIFEST_VERSION,
        "device": {"name": device, **asdict(dmd), "format": format},
        "image": {"shape": patterns.shape, "mirrors_per_pixel": geometry.mirrors_per_pixel, **origin},
        "inverted": invert,
        "channels": channels if format == "packed" else None,
        "dithering": dithering,
        "frames": playlist.frames,
        "frames_per_load": frames_per_load,
        "loads": math.ceil(playlist.frames / frames_per_load) if frames_per_load else 1,
        "playlist": asdict(playlist),
    }
    with replace_directory_atomically(folder) as staging:
        if byte_count > shutil.disk_usage(staging).free:
            raise InputError(f"{playlist.frames} frames need {byte_count / 1e9:.1f} GB, more than the free disk space")
        frames = (geometry.render_frame(mask) ^ invert for mask in playlist.iter_frame_masks(patterns))
        if format == "packed":
            _write_packed_images(staging, frames, channels, invert)
        elif format == "alp":
            _write_alp(staging / "frames.bin", frames)
        else:
            digits = max(5, len(str(playlist.frames)))
            _write_binary_images(staging, frames, (f"frame_{n:0{digits}}.{format}" for n in itertools.count()))
        (alignment_directory := staging / "alignment").mkdir()
        for name, mask in create_alignment_masks(patterns.shape).items():
            frame = geometry.render_frame(mask) ^ invert
            _write_binary_images(alignment_directory, [frame], [f"{name}.bmp"])
            if format == "alp":
                _write_alp(alignment_directory / f"{name}.bin", [frame])
        with DescriptorlessWriter(staging / PATTERNS_FILENAME) as stream:
            (displayed if source is patterns else source).write_npz(stream)
        (staging / MANIFEST_FILENAME).write_text(json.dumps(manifest, indent=1))
    return manifest


def load_export(folder: PathLike) -> tuple[Any, Playlist]:
    """Load a directory that `export` wrote.

    Parameters
    ----------
    folder : path
        The export directory.

    Returns
    -------
    patterns : Patterns or Schedule
        The patterns as displayed, including any dithering.
    playlist : Playlist
        The display sequence. Its ``readings(values)`` converts one value per frame to the readings of the patterns.

    Raises
    ------
    InputError
        If the manifest or the patterns are missing or damaged, or have a newer format.

    Examples
    --------
    >>> _ = sp.export(sp.hadamard(16, count=10, coding="signed"), "signed", "64x48")
    >>> patterns, playlist = sp.load_export("signed")
    >>> len(patterns), playlist.frames
    (10, 20)
    """
    path = Path(folder) / MANIFEST_FILENAME
    with translate_read_errors(path, "a manifest"):
        manifest = json.loads(path.read_bytes())
        if manifest["format_version"] != _MANIFEST_VERSION:
            raise InputError(f"{path} has format {manifest['format_version']}, which needs a newer singlepixel")
        playlist = Playlist(**manifest["playlist"])
    return read_patterns(Path(folder) / PATTERNS_FILENAME), playlist
