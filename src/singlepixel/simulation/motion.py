"""The light from a scene that moves during a frame, or through a mask that slides."""

from collections.abc import Sequence

import numpy as np

from singlepixel.arrays import Array, NDArray, get_namespace, to_numpy
from singlepixel.errors import InputError
from singlepixel.motion.forward_model import select_key_poses
from singlepixel.motion.paths import convert_to_poses, validate_path
from singlepixel.motion.sliding_mask import SlidingMaskOperator, validate_sliding_mask
from singlepixel.motion.warps import create_warp
from singlepixel.patterns import Patterns, Schedule
from singlepixel.patterns.dct import apply_dct
from singlepixel.simulation.detector import compute_incident_light
from singlepixel.solvers.reconstructor import validate_patterns
from singlepixel.validation import validate_finite


def _measure_moving_scenes(scenes: NDArray, patterns: Patterns, poses: NDArray, unsigned: bool) -> NDArray:
    """Return the (batch, len) light of (batch, height, width) `scenes`, which are the canvases."""
    key_poses, weights = select_key_poses(poses)
    warp = create_warp(patterns.shape, (scenes.shape[1], scenes.shape[2]), key_poses)
    views = (warp.render_views(apply_dct(scene[None]))[0] for scene in scenes)
    return np.stack([np.sum(compute_incident_light(v, patterns, unsigned=unsigned) * weights, axis=0) for v in views])


def compute_moving_light(
    images: Array,
    source: Patterns | Schedule,
    path: object,
    display_order: Sequence[int],
    speed_error: float,
    sweep: float | None,
    *,
    unsigned: bool = False,
) -> Array:
    """Return as `compute_incident_light` does. `sp.simulate` describes the arguments; `path` is its `motion`."""
    patterns, scenes = validate_patterns(source), to_numpy(images).astype(float)
    is_sliding = bool(validate_finite(speed_error, "`speed_error=`")) or sweep is not None
    margins = np.subtract(scenes.shape[-2:], patterns.shape) if scenes.ndim > 1 else np.array([-1])
    if margins.min() < 0 or (is_sliding and margins.any()):
        raise InputError(f"the images have shape {scenes.shape}, but the patterns are {patterns.shape}")
    rows = np.zeros((len(patterns), 2)) if path is None else validate_path(path, len(patterns), patterns.shape)
    if rows.ndim > 2:
        raise InputError(f"`motion=` has shape {rows.shape}, but a simulation takes one path for all the images")
    poses = convert_to_poses(rows[np.argsort(display_order)] if display_order else rows, patterns.shape)
    batch = scenes.reshape(-1, *scenes.shape[-2:])
    if not is_sliding:
        light = _measure_moving_scenes(batch, patterns, poses, unsigned)
    elif unsigned and patterns.is_signed:  # both frames together see the whole scene, at any shift
        light = compute_incident_light(batch, patterns, unsigned=True)
    else:
        operator = SlidingMaskOperator(patterns, validate_sliding_mask(patterns, sweep or 0.0, rows))
        poses[:, 1] += speed_error * operator.shifts
        light = operator.replace_poses(poses).measure_canvas(apply_dct(batch))
    return get_namespace(images).asarray(light.reshape(*scenes.shape[:-2], -1), device=images.device)
