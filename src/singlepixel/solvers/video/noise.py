"""Estimation of a video's noise from the modes that consecutive frames both measure.

A single frame cannot distinguish noise from texture. Between frames, noise changes all repeated modes and all image
regions equally, whereas motion mostly changes the coarse modes and leaves some regions unchanged.
"""

import numpy as np

from singlepixel.arrays import NDArray, to_float32
from singlepixel.inference.modes import Modes
from singlepixel.inference.modes.base import TINY
from singlepixel.solvers.video.kalman_update import compute_local_mean

_MIN_MODE_COUNT = 16
_FINE_MODE_FRACTION = 0.8
_WINDOW_SIGMA = 1.4
"""In units of the resolution of the repeated modes."""
_POWER_QUANTILE, _NOISE_POWER_AT_QUANTILE = 0.15, 0.7
"""For pure noise, this quantile of the local power is this fraction of its mean."""
_CURRENT_FRAME_FRACTION = 0.8
"""The fraction of an innovation's noise variance that is due to the current frame, not the previous image."""
_OVERFIT_FACTOR = 1.1
"""Compensates for the noise variance that the optical flow has fitted."""
_UPPER_BOUND_FACTOR = 1.5
"""The single-frame upper bound tends to be too low, so it may be exceeded by this factor."""


class TemporalNoiseEstimator:
    """For each frame, call `set_modes`, then `estimate_noise`, and after the Kalman update `record_innovation`."""

    def __init__(self) -> None:
        self._previous_noise = np.inf

    def set_modes(self, modes: Modes, previous_modes: Modes) -> None:
        """Select the fine `modes` of this frame that the previous frame measured too."""
        self._modes, self._has_new_modes = modes, modes is not previous_modes
        indices = np.arange(modes.rank)
        if self._has_new_modes:  # a mode is repeated if it is orthogonal to the null space of the previous modes
            probe = np.random.default_rng(0).standard_normal((1, *modes.patterns.shape), np.float32)
            unmeasured = probe - previous_modes.synthesize_images(previous_modes.analyze_images(probe))
            indices = np.flatnonzero(modes.analyze_images(unmeasured)[0] ** 2 < 1e-6 * modes.squared_norms.value)
        self._fine_indices = indices[np.argsort(modes.snr.value[indices])[: int(_FINE_MODE_FRACTION * len(indices))]]

    def estimate_noise(self, innovation: NDArray, upper_bound: float, scale: float) -> float:
        """Return the standard deviation of a reading's noise, from the (1, rank) `innovation` before warping.

        `upper_bound` is the single-frame estimate. It, `innovation` and the result are in units of `scale`.
        """
        noise = min(self._measure_noise(innovation), self._previous_noise / scale)
        if noise == np.inf:
            return upper_bound
        # With alternating pattern sets, an overestimate would blur the added detail, so the bound applies too.
        return min(noise, _UPPER_BOUND_FACTOR * upper_bound) if self._has_new_modes else noise

    def record_innovation(self, innovation: NDArray, scale: float) -> None:
        """Store the noise level of the motion-compensated `innovation`, as a bound for the next frame."""
        self._previous_noise = scale * _OVERFIT_FACTOR**0.5 * self._measure_noise(innovation)

    def _measure_noise(self, innovation: NDArray) -> float:
        """Return the noise level in the most static regions of `innovation`, or infinity if too few modes repeat."""
        modes, indices = self._modes, self._fine_indices
        if len(indices) < _MIN_MODE_COUNT:
            return np.inf
        whitened = innovation[0, indices] / modes.noise_variance.value[indices] ** 0.5
        weights = np.zeros((1, modes.rank))
        weights[0, indices] = whitened / modes.squared_norms.value[indices] ** 0.5
        kernel_sigma = _WINDOW_SIGMA * (_FINE_MODE_FRACTION * modes.patterns.pixels / len(indices)) ** 0.5
        power = compute_local_mean(modes.apply_adjoint(to_float32(weights))[0] ** 2, kernel_sigma)
        noise_fraction = np.quantile(power, _POWER_QUANTILE) / (_NOISE_POWER_AT_QUANTILE * power.mean() + TINY)
        return float(np.sqrt(_CURRENT_FRAME_FRACTION * np.mean(whitened**2) * min(1, noise_fraction)))
