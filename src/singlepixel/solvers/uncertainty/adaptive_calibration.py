"""The correction of an error head for adaptive masks, since it was trained on masks that ignore the scene."""

from singlepixel.arrays import Array, compute_dot, to_float32
from singlepixel.inference.hyperparameters import SceneEstimate
from singlepixel.inference.modes.adaptive import AdaptiveModes
from singlepixel.inference.modes.base import TINY

# Fitted to the validation photos.
_BASE_FACTOR, _FACTOR_PER_WEIGHT, _SATURATION_WEIGHT = 0.9, 1.6, 0.45


def calibrate_adaptive_error(error: Array, modes: AdaptiveModes, estimate: SceneEstimate, is_fast: bool) -> Array:
    """Return the head's (batch, H, W) `error`, divided by how much more densely `modes` sample it than the image.

    The stages of "best" converge sooner with minimum-norm steps, which its head mistakes for a smaller error.
    """
    variance, leverage = error**2 + TINY, modes.leverage.cast_like(error)
    local_leverage = compute_dot(variance, leverage[None]) / variance.sum(axis=(1, 2), keepdims=True)
    error = error * (leverage.mean() / local_leverage)
    if is_fast:
        return error
    ratio = estimate.with_natural_image_prior.noise_to_signal_ratio
    weight = to_float32(modes.compute_minimum_norm_weight(ratio / modes.median_snr))
    factor = _BASE_FACTOR + _FACTOR_PER_WEIGHT * weight.clip(None, _SATURATION_WEIGHT)
    return error * factor[..., None]
