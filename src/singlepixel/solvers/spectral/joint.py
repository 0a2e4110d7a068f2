"""Joint reconstruction of a scene's channels, by running any method on the components of their spectral subspace."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from singlepixel.arrays import NDArray, compute_max_abs
from singlepixel.inference.hyperparameters import HyperparameterEstimator
from singlepixel.inference.modes import Modes, get_modes
from singlepixel.patterns import Patterns
from singlepixel.solvers.reconstructor import Solution
from singlepixel.solvers.spectral.emission_lines import restore_lines
from singlepixel.solvers.spectral.subspace import WhitenedModes, estimate_subspace

_MAX_SUBSPACE_FRAMES = 64
"""The number of video frames from which the subspace is estimated."""
_SINGLE_CHANNEL_FRACTION = 0.95
"""A spectrum with more than this fraction of its power in one channel is that channel, not a mixture."""


def _estimate_noise(modes: Modes, readings: NDArray) -> tuple[NDArray, bool]:
    """Return the noise level of each row of `readings`, and whether all were measured from redundant readings."""
    scale = compute_max_abs(readings)
    estimate = HyperparameterEstimator(modes, estimate_noise=True, estimate_offset=True)(readings / scale, None)
    return (estimate.noise_upper_bound * scale)[:, 0], not np.any(estimate.is_noise_inferred)


def _estimate_levels(modes: Modes, readings: NDArray, noise: NDArray) -> tuple[NDArray, NDArray]:
    """Return the scene's mean and the offset for each row of `readings`, given each row's `noise` level."""
    estimate = HyperparameterEstimator(modes, estimate_offset=True)(readings / noise[:, None], np.ones((len(noise), 1)))
    return noise * estimate.mean[:, 0], noise * estimate.offset[:, 0]


class JointChannelSolver:
    """Reconstructs T frames of C channels as K components, in a subspace estimated from (T, C, len) `readings`.

    The frames cycle through the pattern `sets`. `noise` is the (C,) standard deviation of each channel, if known.
    With `is_complex`, the channels are real parts followed by imaginary parts, which have equal noise.
    """

    def __init__(self, readings: NDArray, sets: Sequence[Patterns], noise: NDArray | None, is_complex: bool) -> None:
        self._whitened_modes = [WhitenedModes(get_modes(patterns)) for patterns in sets[: len(readings)]]
        modes, is_exact = self._whitened_modes[0].modes, noise is not None and not noise.any()
        if noise is None and len(sets[0]) > modes.rank and _estimate_noise(modes, readings[0, :1])[1]:
            noise = _estimate_noise(modes, readings[0])[0]
        frames = np.unique(np.linspace(0, len(readings) - 1, _MAX_SUBSPACE_FRAMES).astype(int))
        centered = np.hstack([self._get_modes(t).decode_readings(readings[t]) for t in frames])
        snr = np.concat([self._get_modes(t).modes.snr.value for t in frames])
        subspace = estimate_subspace(centered, snr, noise, is_complex)
        self._component_noise: float | None = float(not is_exact)
        if not subspace.is_calibrated:
            # The weakest component has the least signal to mistake for noise. It says nothing about a channel that
            # shares no signal with the others, as when they are dark: the solver then estimates each noise level.
            is_single_channel = not is_complex and np.max(subspace.vectors[:, 0] ** 2) > _SINGLE_CHANNEL_FRACTION
            weakest = subspace.project_channels(readings[0])[-1:]
            self._component_noise = None if is_single_channel else _estimate_noise(modes, weakest)[0].item()
        self._subspace = replace(subspace, weights=np.ones_like(subspace.weights)) if is_exact else subspace

    def _get_modes(self, frame_index: int) -> WhitenedModes:
        return self._whitened_modes[frame_index % len(self._whitened_modes)]

    def project_readings(self, readings: NDArray) -> tuple[NDArray, NDArray | None]:
        """Return the components' (T, K, len) readings, and their (T, K) noise levels if these are known."""
        components, noise = self._subspace.project_channels(readings), self._component_noise
        return components, None if noise is None else np.full(components.shape[:2], noise)

    def mix_components(self, images: NDArray, power: int = 1) -> NDArray:
        """Convert (T, K, H, W) component `images` to (T, C, H, W) channels; with a `power` of 2, their variances."""
        mixing = (self._subspace.mixing_matrix * self._subspace.weights) ** power
        return (mixing @ images.reshape(*images.shape[:2], -1)).reshape(len(images), -1, *images.shape[2:])

    def __call__(self, readings: NDArray, solve: Callable[[NDArray, NDArray | None], Solution]) -> Solution:
        """Reconstruct (T, C, len) `readings`. `solve` receives the two results of `project_readings`."""
        subspace, (components, sigma) = self._subspace, self.project_readings(readings)
        images, noise, offsets = solve(components, sigma)
        cubes, mixing = self.mix_components(images), subspace.mixing_matrix * subspace.weights
        residual_offsets = np.zeros(cubes.shape[:2])
        for t, cube in enumerate(cubes if mixing.shape[1] < len(mixing) else ()):
            # The subspace was estimated from centered coefficients, so each channel keeps its own mean and offset.
            modes, residual = self._get_modes(t), readings[t] - mixing @ components[t]
            mean, residual_offsets[t] = _estimate_levels(modes.modes, residual, subspace.sigma)
            cube += mean[:, None, None]
            if self._component_noise:
                restore_lines(cube, modes.decode_readings(readings[t]), subspace, modes)
        if noise is None or offsets is None:
            return Solution(cubes, None, None)
        noise = np.sqrt(noise**2 @ subspace.mixing_matrix.T**2) if sigma is None else noise[:, :1] * subspace.sigma
        return Solution(cubes, noise, offsets @ mixing.T + residual_offsets)
