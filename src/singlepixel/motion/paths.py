"""Paths as users see them: rows of (down, right) in pixels, with an optional anticlockwise angle in degrees."""

import numpy as np

from singlepixel.arrays import NDArray, to_numpy, to_real_array
from singlepixel.errors import InputError
from singlepixel.motion.forward_model import get_max_key_poses, is_path_supported
from singlepixel.motion.warps import get_pixels_per_radian
from singlepixel.validation import Shape


def _get_pose_units(shape: Shape) -> NDArray:
    return np.array([1, 1, np.radians(get_pixels_per_radian(shape))])


def convert_to_poses(path: NDArray, shape: Shape) -> NDArray:
    """Return the (..., 3) poses of a (..., 2) or (..., 3) `path`, for images of this `shape`."""
    return np.concat([path, 0 * path[..., :1]], axis=-1)[..., :3] * _get_pose_units(shape)


def convert_to_path(poses: NDArray, shape: Shape) -> NDArray:
    """Return the (..., 3) path of these `poses`: the inverse of `convert_to_poses`."""
    return poses / _get_pose_units(shape)


def validate_path(path: object, count: int, shape: Shape) -> NDArray:
    """Return `path` as a (..., count, 2 or 3) array, or raise `InputError` if it is invalid or exceeds the limits."""
    if isinstance(path, str):
        raise InputError(f"`motion=` must be an array of displacements, True or False, not {path!r}")
    array = to_numpy(to_real_array(path, "the displacements in `motion=`")).astype(float)
    if array.shape[-2:] not in ((count, 2), (count, 3)):
        raise InputError(f"`motion=` has shape {array.shape}, but needs ({count}, 2): (down, right) at each reading")
    for frame in array.reshape(-1, *array.shape[-2:]):
        if not is_path_supported(shape, poses := convert_to_poses(frame, shape)):
            extent = ", ".join(f"{low:.4g} to {high:.4g}" for low, high in zip(frame.min(0), frame.max(0), strict=True))
            length = get_max_key_poses(shape, poses) // 2
            limits = f"within {shape[0]}x{shape[1]} pixels of 0, and be at most about {length} pixels long"
            raise InputError(f"`motion=` spans {extent}, but a path must stay {limits}")
    return array
