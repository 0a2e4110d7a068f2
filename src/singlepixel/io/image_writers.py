"""Select the image writer from the file suffix and the type of image."""

from pathlib import Path

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.atomic_write import write_bytes
from singlepixel.errors import InputError
from singlepixel.io import cubes, previews
from singlepixel.io.images import OUTPUT_SUFFIXES, validate_output_suffix, write_images
from singlepixel.preprocessing.channels import ChannelAxis

IMAGE_OUTPUT_SUFFIXES = (*OUTPUT_SUFFIXES, *cubes.WRITERS)


def list_output_files(path: Path) -> list[Path]:
    """Return the files that `write_image_file` creates for `path`."""
    return [path, cubes.get_envi_data_path(path)] if path.suffix.lower() == ".hdr" else [path]


def write_image_file(
    path: Path, images: NDArray, axis: ChannelAxis | None = None, lifetime: NDArray | None = None
) -> None:
    """Write (..., H, W) images in the format of the suffix. If given, `axis` describes the channels along axis -3.

    A PNG of time bins shows the (H, W) `lifetime` if it is given, and otherwise the depth.
    """
    validate_output_suffix(path, IMAGE_OUTPUT_SUFFIXES)
    suffix, is_complex = path.suffix.lower(), np.iscomplexobj(images)
    is_colour = images.shape[:-2] == (3,) and axis is not None and axis.is_rgb
    if suffix in cubes.WRITERS:
        cubes.WRITERS[suffix](path, images, axis)
    elif suffix == ".npy" or not (is_complex or axis) or (suffix == ".png" and is_colour and not is_complex):
        write_images(path, images, colour=is_colour)
    elif suffix != ".png":
        cubes.write_ome_tiff(path, images, axis)
    elif images.ndim > 2 + (not is_complex):
        raise InputError(f"a PNG shows one cube or one complex field, got shape {images.shape}: write .tiff or .npy")
    elif axis:
        write_bytes(path, previews.render_cube_preview(images, axis, lifetime))
    else:
        write_bytes(path, previews.render_field_preview(images))
