"""The DLPC900's image format: 24 one-bit frames as one image, in enhanced run-length encoding (TI's DLPU018, 2.4)."""

import struct
from collections.abc import Iterable

import numpy as np

from singlepixel.arrays import NDArray

BIT_PLANE_COUNT = 24
_HEADER = struct.Struct("<4sHHI8s4x6s18x")
_UNCOMPRESSED, _ENHANCED_RLE = (bytes([1, compression, 1, 0, 0, 1]) for compression in (0, 2))
_BYTE_SHIFTS = (16, 8, 0)
_COPY, _END_OF_ROW, _END_OF_IMAGE = b"\0\1", b"\0\0", b"\0\1\0"


def pack_bit_planes(frames: Iterable[NDArray]) -> NDArray:
    """Return one uint32 image whose bit k is frame k."""
    return sum((frame.astype(np.uint32) << plane for plane, frame in enumerate(frames)), np.zeros((), np.uint32))


def _encode_runs(counts: NDArray, pixels: NDArray | None = None) -> bytes:
    """Encode each count in one byte, or in two from 128, followed by its pixel, if any, with the high byte first."""
    is_long = counts >= 128
    columns = [counts & 127 | is_long << 7, counts >> 7] + (
        [] if pixels is None else [pixels >> s for s in _BYTE_SHIFTS]
    )
    table = np.stack(columns, axis=1).astype(np.uint8)
    is_sent = np.ones(table.shape, bool)
    is_sent[:, 1] = is_long
    return table[is_sent].tobytes()


def encode_image(image: NDArray) -> bytes:
    """Encode an (H, W) 24-bit image with its header. A row is a copy of the previous one, or a list of runs.

    If that is larger than three bytes per pixel, as for dithered patterns, the image is sent uncompressed.
    """
    height, width = image.shape
    rows = [_COPY + _encode_runs(np.array([width]))] * height
    for index in np.flatnonzero(np.r_[True, (image[1:] != image[:-1]).any(axis=1)]):
        row = image[index]
        starts = np.flatnonzero(np.r_[True, row[1:] != row[:-1]])
        rows[index] = _encode_runs(np.diff(starts, append=width), row[starts])
    data, encoding = _END_OF_ROW.join([*rows, _END_OF_IMAGE]), _ENHANCED_RLE
    if len(data) > 3 * image.size:
        data, encoding = (
            np.stack([image >> shift for shift in _BYTE_SHIFTS], -1).astype(np.uint8).tobytes(),
            _UNCOMPRESSED,
        )
    data += bytes(-len(data) % 4)
    return _HEADER.pack(b"Spld", width, height, len(data), b"\xff" * 8, encoding) + data
