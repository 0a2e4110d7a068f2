"""Read a scene for simulation from an image, a video or an array."""

from pathlib import Path

import numpy as np

from singlepixel.arrays import NDArray, to_real_array
from singlepixel.atomic_write import PathLike
from singlepixel.errors import InputError
from singlepixel.io.file_access import translate_read_errors
from singlepixel.io.images import read_colour_image, read_greyscale_image, resize_image
from singlepixel.io.video import VIDEO_INPUT_SUFFIXES, iter_video_frames
from singlepixel.validation import Shape, validate_shape


def read_scene(path: PathLike, shape: int | Shape, *, colour: bool = False) -> NDArray:
    """Read an image or a video as a scene for `simulate`: greyscale, resized, and scaled to [0, 1].

    Parameters
    ----------
    path : path
        An image, a video, or an .npy file. An .npy file keeps its values, and is resized only if it has two axes.
    shape : int or (int, int)
        The size (H, W) of the scene.
    colour : bool
        Return the red, green and blue planes of an image.

    Returns
    -------
    ndarray
        Shape (H, W), (3, H, W) with `colour`, or (frames, H, W) for a video.

    Raises
    ------
    InputError
        If the file is unreadable or is not an image.

    Examples
    --------
    >>> np.save("scene.npy", np.tri(100))
    >>> sp.read_scene("scene.npy", 32).shape
    (32, 32)
    """
    suffix, shape = Path(path).suffix.lower(), validate_shape(shape)
    if suffix == ".npy":
        with translate_read_errors(path, "an .npy file"):
            scenes = to_real_array(np.load(path), f"the images in {path}")
        if scenes.ndim < 2:
            raise InputError(f"{path} has shape {scenes.shape}, which is not an image")
        return resize_image(scenes, shape) if scenes.ndim == 2 else scenes
    if suffix in VIDEO_INPUT_SUFFIXES or colour:
        planes = iter_video_frames(path) if suffix in VIDEO_INPUT_SUFFIXES else read_colour_image(path)
        return np.stack([resize_image(plane, shape) for plane in planes])
    return resize_image(read_greyscale_image(path), shape)
