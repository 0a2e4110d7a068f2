"""Blending of a single-frame image a with the temporally filtered image a + s.

If their errors are independent, the optimal weight of the step s is ``E |x - a|^2 / |s|^2`` for the scene x. Temporal
filtering improves a slow, detailed scene, and degrades a fast, simple one that a single frame already resolves.
"""

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.inference.modes import Modes
from singlepixel.inference.modes.base import TINY
from singlepixel.solvers.video.kalman_update import KalmanUpdate, compute_local_mean, warp_image

# Tuned on synthetic motion of the validation photos and of cut-outs.
_SMOOTHING_FACTOR = 0.7
"""The weight of the current frame in the exponential moving average of ``E |x - a|^2``."""
_WEIGHT_SLOPE, _WEIGHT_THRESHOLD = 1.5, 0.15
"""A weight near 1 is rounded up, because gains then accumulate over frames. A weight near 0 is not significant."""
_MAX_STEP_TO_ERROR_RATIO = 2.0
_EPSILON = 1e-300


class TemporalBlender:
    """Chooses the weight of the step by cross-validation on the next frame's readings, which neither image has used.

    The optimal weight for the previous frame is the weight that was applied, plus the regression coefficient of the
    innovation on the motion-compensated step.
    """

    def __init__(self) -> None:
        self._previous_step: NDArray | None = None
        self._previous_weight = self._mean_squared_error = 0.0

    def estimate_weight(self, step: NDArray, update: KalmanUpdate, modes: Modes, scale: float) -> float:
        """Return the weight, from 0 to 1, of this frame's (H, W) `step`. `update` is in units of `scale`."""
        if self._previous_step is not None:
            warped_step = warp_image(self._previous_step / scale, update.flow)
            regressor = modes.analyze_images(warped_step[None])[0].astype(float)
            weighted = regressor / (update.change_variance * modes.squared_norms.value + update.noise_variance)
            optimal_weight = self._previous_weight + weighted @ update.innovation[0] / (weighted @ regressor + _EPSILON)
            squared_error = np.clip(optimal_weight, 0, _WEIGHT_SLOPE) * np.mean(self._previous_step**2)
            self._mean_squared_error += _SMOOTHING_FACTOR * (squared_error - self._mean_squared_error)
        weight = _WEIGHT_SLOPE * self._mean_squared_error / (np.mean(step**2) + _EPSILON) - _WEIGHT_THRESHOLD
        return float(np.clip(weight, 0, 1))

    def apply_weight(self, step: NDArray, weight: float) -> NDArray:
        """Return ``weight * step``, and store both for validation against the next frame."""
        self._previous_step, self._previous_weight = step, weight
        return weight * step


def clip_step(step: NDArray, error: NDArray, modes: Modes) -> NDArray:
    """Return `step`, attenuated where its local power is more than the single-frame `error` map allows."""
    resolution = modes.sampling_rate**-0.5
    max_power = _MAX_STEP_TO_ERROR_RATIO * compute_local_mean(error**2, resolution / 2)
    power = compute_local_mean(step**2, resolution) + _EPSILON
    ratio = max_power / power
    return step * np.minimum(1, ratio)


def compute_blended_error(error: NDArray, step: NDArray, modes: Modes) -> NDArray:
    """Return the error map of an image after the weighted `step`, from its single-frame `error` map.

    A cross-validated step of local power p lowers the error variance v by p or more, and by about 2p while its weight
    is shrunk. The form ``v / (1 + 2 p / v)`` has that slope, and stays positive where v is underestimated.
    """
    window_sigma = 2 * modes.sampling_rate**-0.5
    variance, power = (compute_local_mean(np.square(part, dtype=float), window_sigma) for part in (error, step))
    return error / np.sqrt(1 + 2 * power / (variance + _EPSILON))


def compute_prediction_score(update: KalmanUpdate, modes: Modes, coefficients: NDArray) -> float:
    """Return 1 if the warped image predicted this frame's `coefficients`, and 0 if a uniform image does as well.

    A scene cut scores 0. The score compares the power of the innovation with that of the coefficients, both without
    their mean and their noise, and weighted by the prior.
    """
    signal, uniform = modes.signal_variance.value, modes.uniform_response.value
    weights = signal / (signal + update.noise_variance / (float(update.image.var()) + TINY)) ** 2
    rows = np.concat([update.innovation, coefficients])
    rows = rows - np.outer(rows @ (weights * uniform), uniform) / (weights @ uniform**2 + _EPSILON)
    innovation_power, signal_power = (rows**2 - update.noise_variance) @ weights
    innovation_power = max(innovation_power, 0)
    return 1 - float(innovation_power / signal_power) ** 2 if signal_power > innovation_power else 0.0
