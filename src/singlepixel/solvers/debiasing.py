"""Debiasing of an l1 solution: a least-squares refit of its significant pixels, by hard thresholding pursuit."""

import math
from collections.abc import Callable

import numpy as np

from singlepixel.arrays import Array, compute_dot, flatten_batch, get_namespace, to_float32, to_numpy
from singlepixel.inference.conjugate_gradients import solve_cg
from singlepixel.inference.modes import Modes
from singlepixel.solvers.support_pruning import prune_support

_ROUND_COUNT = 6
_MAX_CG_ITERATIONS, _CG_TOLERANCE = 30, 1e-15
_MAX_ACTIVE_FRACTION = 0.4
"""Of the number of measurements. The refit of more pixels is ill-conditioned."""
_MIN_EXPLAINED_FRACTION = 0.9
"""Of the energy of the l1 solution. If its significant pixels hold less, the scene is not sparse."""


def _fit_active_pixels(modes: Modes, z: Array, images: Array, is_active: Array) -> Array:
    """Return the least-squares fit to the coefficients `z` that is 0 outside the mask `is_active`."""

    def apply_normal_operator(x: Array) -> Array:
        return is_active * modes.synthesize_images(modes.analyze_images(x))

    rhs = is_active * modes.synthesize_images(z)
    return solve_cg(apply_normal_operator, rhs, _MAX_CG_ITERATIONS, _CG_TOLERANCE, x0=is_active * images)


def debias_images(modes: Modes, readings: Array, images: Array, constrain: Callable[[Array], Array]) -> Array:
    """Return the refit of each of the (batch, H, W) l1 solutions `images`, or the solution itself if it is not sparse.

    `modes` must give minimum-norm images, and `constrain` projects onto the feasible set. A pixel is significant if it
    exceeds the universal threshold, ``sqrt(2 log pixels)`` standard errors, for the noise that the refit leaves.
    Significant pixels that an equally good, sparser fit does without are then removed.
    """
    xp, z, rate = get_namespace(images), modes.decode_readings(readings), modes.sampling_rate
    if modes.is_iterative:  # in float64, each of their projections would iterate to full precision
        z, images = to_float32(z), to_float32(images)
    max_count, refit, candidates, threshold = int(_MAX_ACTIVE_FRACTION * modes.rank), images, images, 0 * z[:, :1, None]
    for _ in range(_ROUND_COUNT):
        cutoff = xp.sort(abs(flatten_batch(candidates)), axis=1)[:, -1 - max_count, None, None]
        is_active = abs(candidates) > xp.maximum(threshold, cutoff)
        refit = _fit_active_pixels(modes, z, refit, is_active)
        residual = modes.synthesize_images(z - modes.analyze_images(refit))
        degrees_of_freedom = modes.rank - xp.astype(is_active, z.dtype).sum(axis=(1, 2), keepdims=True)
        variance = compute_dot(residual, residual) * modes.patterns.pixels / degrees_of_freedom**2
        threshold = (2 * math.log(modes.patterns.pixels) * variance) ** 0.5
        candidates = constrain(refit + residual / rate)
    is_sparse = compute_dot(images, images * is_active) > _MIN_EXPLAINED_FRACTION * compute_dot(images, images)
    rows = zip(to_numpy(is_sparse * refit), to_numpy(threshold).ravel(), strict=True)
    is_active = xp.asarray(np.stack([prune_support(modes, *row) for row in rows]), device=images.device)
    return xp.where(is_sparse, constrain(_fit_active_pixels(modes, z, refit, is_active)), images)
