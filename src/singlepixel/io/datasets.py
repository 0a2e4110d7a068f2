"""Load images for training and evaluation from directories, arrays, videos and standard data sets."""

import gzip
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, islice
from pathlib import Path

import numpy as np

from singlepixel.arrays import NDArray, to_real_array
from singlepixel.atomic_write import PathLike
from singlepixel.errors import InputError
from singlepixel.io.file_access import find_files, translate_read_errors
from singlepixel.io.images import IMAGE_SUFFIXES, infer_full_scale, read_pages, to_greyscale, to_uint8
from singlepixel.io.video import VIDEO_INPUT_SUFFIXES, iter_video_frames

MAX_PIXELS = 2**33
_VIDEO_STRIDE = 10
"""Adjacent frames are nearly identical."""
_IDX_IMAGE_MAGIC = b"\0\0\x08\x03"
_STL10_SIDE = 96
_MEDIA_SUFFIXES = IMAGE_SUFFIXES + VIDEO_INPUT_SUFFIXES
_DATASET_ENDINGS = ("_x.bin", "_32x32.mat", "idx3-ubyte", "idx3-ubyte.gz", ".npy")


def _scale_to_uint8(values: NDArray) -> NDArray:
    """Scale images of any data type to uint8, inferring their black and white levels."""
    if values.dtype == np.uint8 and values.flat[:: 1 + values.size // 2**20].max() > 1:
        return values
    low, high = float(to_real_array(values, "the images").min()), float(values.max())
    # Noise gives slightly negative values. Strongly negative values mean a zero-centred range, such as [-1, 1].
    return to_uint8(values, (low, high) if low < -high / 4 else (0, infer_full_scale(high)))


def _read_npy_images(path: Path) -> Iterable[NDArray]:
    stack = _scale_to_uint8(np.load(path, mmap_mode="r"))
    if stack.ndim == 4 and stack.shape[3] == 3:
        return map(to_greyscale, stack)
    if stack.ndim not in (2, 3):
        raise InputError(f"{path} must have shape (N, H, W) or (N, H, W, 3), got {stack.shape}")
    return map(np.array, stack.reshape(-1, *stack.shape[-2:]))


def _decode_idx_images(name: str, data: bytes) -> Iterable[NDArray]:
    """Decode the IDX format of MNIST and EMNIST. `name` is the lower-case file name."""
    data = gzip.decompress(data) if name.endswith(".gz") else data
    if not data.startswith(_IDX_IMAGE_MAGIC):
        raise InputError(f"{name} is not an IDX file of images")
    stack = np.frombuffer(data, np.uint8, offset=16).reshape(np.frombuffer(data, ">u4", 3, offset=4).tolist())
    return stack.transpose(0, 2, 1) if "emnist" in name else stack  # EMNIST is stored transposed


def _iter_file_images(path: Path) -> Iterator[NDArray]:
    name = path.name.lower()
    if name.endswith(IMAGE_SUFFIXES):
        yield from (_scale_to_uint8(to_greyscale(page)) for page in read_pages(path))
        return
    if name.endswith(VIDEO_INPUT_SUFFIXES):
        yield from iter_video_frames(path, _VIDEO_STRIDE)
        return
    with translate_read_errors(path, "a data set"):
        if name.endswith(".npy"):
            yield from _read_npy_images(path)
        elif name.endswith(".bin"):  # STL-10: red, green and blue planes, each in column-major order
            planes = np.memmap(path, np.uint8, "r").reshape(-1, 3, _STL10_SIDE, _STL10_SIDE)
            yield from map(to_greyscale, planes.transpose(0, 3, 2, 1))
        elif name.endswith(".mat"):  # SVHN
            from scipy.io import loadmat

            yield from map(to_greyscale, np.moveaxis(loadmat(path, variable_names=["X"])["X"], 3, 0))
        elif name.endswith(("ubyte", "ubyte.gz")):
            yield from _decode_idx_images(name, path.read_bytes())
        else:
            raise InputError(f"{path} is not an image, a video, an .npy or a file of STL-10, SVHN or EMNIST")


def _iter_directory_images(directory: Path) -> Iterator[NDArray]:
    paths = find_files(directory, (*_MEDIA_SUFFIXES, ".bin", ".mat", ".gz", ".npy", "", ".idx3-ubyte"))
    paths = [path for path in paths if path.name.lower().endswith(_MEDIA_SUFFIXES + _DATASET_ENDINGS)]
    with ThreadPoolExecutor() as pool:
        for batch in batched(paths, 64):
            for images in pool.map(lambda path: list(_iter_file_images(path)), batch):
                yield from images


def load_images(source: PathLike, max_count: int | None = None) -> list[NDArray]:
    """Load up to `max_count` greyscale uint8 images from a file or a directory tree. Videos give every tenth frame."""
    path = Path(source)
    images, pixel_count = [], 0
    for image in islice(_iter_directory_images(path) if path.is_dir() else _iter_file_images(path), max_count):
        images.append(image)
        if (pixel_count := pixel_count + image.size) > MAX_PIXELS:
            raise InputError(f"{path} exceeds the limit of 2^33 pixels; downscale the images, or use `most_images=`")
    if not images:
        raise InputError(f"there are no images in {path}")
    return images
