"""Which patterns reveal motion, under which prior, and up to which size."""

import numpy as np

from singlepixel.motion.forward_model import MAX_UNSTRUCTURED_MATRIX_SIZE
from singlepixel.patterns import Patterns
from singlepixel.patterns.blurred import BlurredPatterns
from singlepixel.patterns.cyclic import CyclicPatterns

_MIN_PATTERN_COUNT, _MIN_SIDE, _MAX_PIXELS = 64, 8, 512 * 512
_MIN_MASK_AREA = 24
"""In pixels. Under a raster scan or 4x4 blocks, the readings are also those of a still scene that is sheared."""
_MIN_MASK_COVERAGE = 0.1


def get_sharp_patterns(patterns: Patterns) -> Patterns:
    """Return `patterns` without any blur."""
    return patterns.sharp if isinstance(patterns, BlurredPatterns) else patterns


def _compute_mask_area(patterns: Patterns, index: int) -> float:
    """Return the effective number of pixels that one mask covers."""
    power = patterns.render_masks(np.array([index])).astype(float) ** 2
    return float(power.sum() ** 2 / (np.sum(power**2) or 1.0))


def needs_adapted_prior(patterns: Patterns) -> bool:
    """Return whether motion leaves the readings about as probable under the stationary prior.

    Under sinusoids and cyclic masks it only shifts phases, and under small masks it only distorts the image.
    """
    sharp = get_sharp_patterns(patterns)
    if sharp.phases or isinstance(sharp, CyclicPatterns) or sharp.tiles is not None:
        return True
    return _compute_mask_area(patterns, len(patterns) * 2 // 3) < _MIN_MASK_COVERAGE * patterns.pixels


def explain_unsupported_patterns(patterns: Patterns) -> str | None:
    """Return why motion cannot be estimated from the readings of `patterns`, or None if it can."""
    if len(patterns) < _MIN_PATTERN_COUNT * patterns.frames_per_pattern or min(patterns.shape) < _MIN_SIDE:
        return f"that needs at least {_MIN_PATTERN_COUNT} patterns and {_MIN_SIDE} pixels a side"
    if patterns.pixels > _MAX_PIXELS:
        return f"the limit is {_MAX_PIXELS} pixels"
    if patterns.is_unstructured and len(patterns) * patterns.pixels > (limit := MAX_UNSTRUCTURED_MATRIX_SIZE // 2):
        return f"without a fast transform, the limit is {limit} mask values"
    if all(_compute_mask_area(get_sharp_patterns(patterns), index) < _MIN_MASK_AREA for index in range(2)):
        return f"masks of fewer than {_MIN_MASK_AREA} pixels read a moving scene as a distorted still one"
    return None
