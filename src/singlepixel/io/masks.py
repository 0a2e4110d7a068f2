"""Read custom masks from a measurement matrix, a stack, or a directory of images."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.atomic_write import PathLike
from singlepixel.errors import InputError
from singlepixel.io.file_access import find_files
from singlepixel.io.images import IMAGE_SUFFIXES, infer_full_scale, read_pages, to_greyscale
from singlepixel.io.matrices import read_matrix
from singlepixel.io.table import DataTable, ParseHints
from singlepixel.patterns import Patterns, Schedule
from singlepixel.patterns.dense import custom
from singlepixel.patterns.serialization import create_probe_image
from singlepixel.validation import Shape, check_mask_size, validate_shape

_MASK_AXES = ("first", "last")
_VALUES_PER_CHUNK = 2**24
_MAX_NATIVE_MASK_SIDE = 128
"""Larger images are treated as DMD frames, with several mirrors per pixel."""


class AmbiguousMaskAxisError(InputError):
    """Either axis of an array could count the masks. `candidates` has the patterns for each value of `mask_axis`."""

    candidates: dict[str, Patterns]


def _has_several_axes(_: str, table: DataTable) -> bool:
    return sum(length > 1 for length in table.values.shape) > 1


def _is_mask_axis_last(stack_shape: tuple[int, ...], shape: Shape | None) -> bool:
    """Return whether a stack is (H, W, K), as in MATLAB, and not (K, H, W). `shape` is (H, W), if known."""
    if shape:
        return stack_shape[:2] == shape != stack_shape[-2:]
    return stack_shape[0] == stack_shape[1] and stack_shape[-2] != stack_shape[-1]


def _infer_mask_shape(matrix: tuple[int, ...], shape: Shape | None, path: Path) -> Shape:
    """Infer or validate the (H, W) of masks that are the rows or the columns of a matrix with shape `matrix`."""
    if shape is None:
        # If both lengths are squares, the larger is the pixel count: most runs have fewer masks than pixels.
        if not (squares := [length for length in matrix if math.isqrt(length) ** 2 == length]):
            raise InputError(f"the masks in {path} are a {matrix} matrix: specify their size with `shape=`")
        return (math.isqrt(max(squares)),) * 2
    if (pixel_count := shape[0] * shape[1]) not in matrix:
        raise InputError(
            f"the masks in {path} are a {matrix} matrix, but {shape[0]}x{shape[1]} is {pixel_count} pixels"
        )
    return shape


def _iter_array_masks(
    values: Any, shape: Shape | None, column_major: bool, path: Path, axis: str | None = None
) -> Iterator[NDArray]:
    """Yield the masks of a stack or a matrix in (n, H, W) chunks, so that an array on disk is never fully loaded."""
    if values.ndim == 2:
        lengths = values.shape if axis is None else (values.shape[axis == "first"],)
        shape = _infer_mask_shape(lengths, shape, path)
        is_last = axis == "last" if axis else values.shape[1] != shape[0] * shape[1]
    else:
        is_last = axis == "last" if axis else _is_mask_axis_last(values.shape, shape)
        if shape not in (None, stored_shape := values.shape[:2] if is_last else values.shape[1:]):
            raise InputError(f"the masks in {path} are {stored_shape}, not {shape}")
        shape, column_major = stored_shape, False
    count, pixel_count = values.shape[-is_last], shape[0] * shape[1]
    check_mask_size(count, pixel_count, is_two_level=True)
    step = max(1, _VALUES_PER_CHUNK // pixel_count)
    for start in range(0, count, step):
        part = slice(start, start + step)
        chunk = np.moveaxis(values[..., part], -1, 0) if is_last else np.asarray(values[part])
        yield chunk.reshape(-1, *shape[::-1]).swapaxes(1, 2) if column_major else chunk.reshape(-1, *shape)


def _read_square_masks(values: Any, shape: Shape | None, column_major: bool, path: Path) -> Patterns:
    """Return the masks of a square matrix or a cube, if symmetry or Hadamard structure determines the mask axis."""
    candidates = {axis: custom(_iter_array_masks(values, shape, column_major, path, axis)) for axis in _MASK_AXES}
    first, last = candidates.values()
    probe = create_probe_image(first.shape)
    if np.allclose(first.measure(probe), last.measure(probe)):
        return first
    if len(structured := [patterns for patterns in (first, last) if not patterns.is_unstructured]) == 1:
        return structured[0]
    error = AmbiguousMaskAxisError(
        f"either axis of the {values.shape} array in {path} could count the masks: specify `mask_axis='first'` for "
        "one mask in each row, or `mask_axis='last'` for one in each column"
    )
    error.candidates = candidates
    raise error


def _iter_frames(paths: list[Path]) -> Iterator[NDArray]:
    size = None
    for path in paths:
        for frame in map(to_greyscale, read_pages(path, on_black=True)):
            if frame.shape != (size := size or frame.shape):
                raise InputError(f"{path} has a mask of {frame.shape}, but the masks before it are {size}")
            yield frame


def _find_pixel_starts(changes: NDArray, first: int, stop: int, count: int | None) -> NDArray:
    """Return the first mirror of each pixel in [first, stop) along one axis.

    Without a pixel `count`, the pitch is the largest that puts a boundary wherever `changes` marks a mask edge.
    """
    edges = np.flatnonzero(changes[first : stop - 1]) + 1
    if count:
        return first + np.arange(count) * (stop - first) // count
    pitch = int(np.gcd.reduce(np.append(edges, stop - first)))
    return np.arange(first, stop, pitch)


def _find_active_area(low: NDArray, high: NDArray) -> NDArray:
    """Return a boolean mask without the constant border, from the minimum and maximum of each pixel over all frames."""
    is_constant = (low == high) & (low == low[0, 0])
    # The first row of Walsh masks is also constant, but never the last.
    has_border = is_constant[[0, -1]].all() or is_constant[:, [0, -1]].all() or low[0, 0] == 0
    return ~is_constant if has_border and not is_constant.all() else np.ones_like(is_constant)


def _iter_image_masks(paths: list[Path], shape: Shape | None) -> Iterator[NDArray]:
    """Yield the masks in image files, scaled to [0, 1]. DMD frames are cropped and averaged to one value per pixel."""
    low = high = next(_iter_frames(paths))
    count = 0
    changes = [np.zeros(side - 1, bool) for side in low.shape]
    for frame in _iter_frames(paths):
        low, high, count = np.minimum(low, frame), np.maximum(high, frame), count + 1
        changes[0] |= (frame[1:] != frame[:-1]).any(axis=1)
        changes[1] |= (frame[:, 1:] != frame[:, :-1]).any(axis=0)
    (rows, columns), stop = map(np.arange, low.shape), low.shape
    if shape != low.shape and (shape or max(low.shape) > _MAX_NATIVE_MASK_SIDE):
        spans = [np.flatnonzero(_find_active_area(low, high).any(axis=axis)).tolist() for axis in (1, 0)]
        stop = (spans[0][-1] + 1, spans[1][-1] + 1)
        if shape and any(stop[axis] - spans[axis][0] < shape[axis] for axis in (0, 1)):
            source = paths[0].parent if len(paths) > 1 else paths[0]
            raise InputError(f"the masks in {source} are smaller than {shape[0]}x{shape[1]}")
        rows, columns = (
            _find_pixel_starts(changes[n], spans[n][0], stop[n], shape[n] if shape else None) for n in (0, 1)
        )
    check_mask_size(count, len(rows) * len(columns), is_two_level=True)
    mirror_counts = np.outer(np.diff(rows, append=stop[0]), np.diff(columns, append=stop[1]))
    maximum = float(high.max())
    full_scale = (
        1 if high.dtype.kind == "f" or maximum <= 1 else 255 if high.dtype == np.uint8 else infer_full_scale(maximum)
    )

    def downsample_frame(frame: NDArray) -> NDArray:
        cropped = frame[: stop[0], : stop[1]]
        strips = np.add.reduceat(cropped, rows, axis=0, dtype=np.float32)
        return (np.add.reduceat(strips, columns, axis=1) / (mirror_counts * full_scale)).astype(np.float32)

    return map(downsample_frame, _iter_frames(paths))


def read_masks(
    path: PathLike,
    shape: int | Shape | None = None,
    *,
    variable: str | None = None,
    column_major: bool = False,
    mask_axis: str | None = None,
) -> Patterns | Schedule:
    """Read custom masks (a measurement matrix) as patterns.

    Parameters
    ----------
    path : path
        A (K, H, W) or (H, W, K) stack or a matrix of flattened masks, in any format that `read` takes; a TIFF with a
        mask on each page; or a directory of images.
    shape : int or (int, int), optional
        The mask size. It is required for a matrix of non-square masks, and for DMD frames with an ambiguous pitch.
    variable : str, optional
        The array to read.
    column_major : bool
        The masks were flattened by columns, as MATLAB does.
    mask_axis : {"first", "last"}, optional
        The axis that counts the masks. A square matrix needs it, unless it is symmetric or holds Hadamard patterns.

    Returns
    -------
    Patterns or Schedule
        A schedule for a (frames, K, H, W) array, which holds the masks of each frame of a video.

    Raises
    ------
    InputError
        If the file is unreadable, contains no masks, does not match `shape`, or needs `mask_axis`.

    Examples
    --------
    >>> np.savetxt("masks.txt", np.random.default_rng(0).integers(0, 2, (20, 64)))
    >>> sp.read_masks("masks.txt")
    <20 custom patterns of 8x8>
    """
    path, size = Path(path), None if shape is None else validate_shape(shape)
    if mask_axis not in (None, *_MASK_AXES):
        raise InputError(f"`mask_axis=` must be first or last, got {mask_axis!r}")
    if path.is_dir():
        if not (paths := [file for file in find_files(path, IMAGE_SUFFIXES) if file.parent == path]):
            raise InputError(f"there are no images in {path}")
        return custom(_iter_image_masks(paths, size))
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return custom(_iter_image_masks([path], size))
    values = read_matrix(path, ParseHints(variable), _has_several_axes).values
    if values.ndim not in (2, 3, 4):
        raise InputError(f"{path} must contain masks with 2 to 4 axes, got shape {values.shape}")
    # MATLAB users stack masks along the last axis, so there a cube is ambiguous too.
    is_ambiguous = len(set(values.shape)) == 1 and values.ndim < 3 + (path.suffix.lower() == ".mat")
    if is_ambiguous and mask_axis is None:
        return _read_square_masks(values, size, column_major, path)
    if values.ndim < 4:
        return custom(_iter_array_masks(values, size, column_major, path, mask_axis))
    is_last = mask_axis == "last" if mask_axis else _is_mask_axis_last(values.shape, size)
    sets = (np.moveaxis(values[..., n], 2, 0) if is_last else values[n] for n in range(values.shape[-is_last]))
    return Schedule(custom(_iter_array_masks(masks, size or masks.shape[1:], False, path)) for masks in sets)
