"""The measurement update of an iterated extended Kalman filter for a moving scene, with optical flow in its state.

The scene x is the previous image m, displaced by a flow u, plus a change d::

    x(p) = m(p + u(p)) + d(p)  ~  m + grad(m) . u + d          z = B x + noise

where B are the modes of this frame's patterns. Both u and d are Gaussian random fields. The flow is smooth. The change,
which includes the error of m, is nearly white and has the variance ``q s(p)``. With the Jacobian H from (u, d) to
``B (grad(m) . u + d)``, the state covariance P, the noise covariance R and the innovation ``y = z - B m``::

    S = H P H' + R
    (u, d) = P H' S^-1 y

Conjugate gradients apply ``S^-1``, and the update is repeated from the warped image, as in the Gauss-Newton method. In
each iteration, q is the innovation's power minus the noise's, and s follows the local power of d, so that the update
concentrates on the regions that changed.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from singlepixel.arrays import NDArray, to_float32
from singlepixel.inference.conjugate_gradients import solve_cg
from singlepixel.inference.modes import Modes
from singlepixel.inference.modes.base import TINY
from singlepixel.patterns.dct import apply_dct
from singlepixel.validation import Shape

# Tuned on synthetic motion of the validation photos. Lengths are in units of one frame's resolution.
_GAUSS_NEWTON_ITERATIONS, _CG_ITERATIONS = 3, 8
_FLOW_POWER_RATIO = 0.25
"""The innovation power that is expected from the flow, relative to that from the change."""
_FLOW_CORRELATION_LENGTH, _CHANGE_CORRELATION_LENGTH = 10.0, 0.5
_FLOW_MOMENTUM = 0.7
"""The predicted flow, as a fraction of the previous frame's flow."""
_WINDOW_SIGMA = 1.1
_UNIFORM_VARIANCE = 0.3
"""The uniform part of s, relative to the local part. Without it, a region that was static once could never change."""
_TEXTURE_EXPONENT = 0.35
"""s is initialized as this power of the local gradient energy, because errors are largest in detailed regions."""
_MIN_CHANGE_TO_NOISE = 0.08
"""The fraction of the noise power below which q cannot be measured."""


@dataclass
class KalmanUpdate:
    """The previous image after the update with one frame's readings."""

    image: NDArray
    flow: NDArray
    """u: the (2, H, W) vertical and horizontal displacement from each pixel to its source in the previous image."""
    change_variance: float
    """q: the mean variance of the change."""
    variance_map: NDArray
    """s: the (H, W) relative variance of the change, with a mean of 1."""
    innovation: NDArray
    """y: the (1, rank) residual of the warped previous image."""
    noise_variance: NDArray
    """The (rank,) diagonal of R."""


def compute_local_mean(values: NDArray, kernel_sigma: float) -> NDArray:
    """Return `values` smoothed by a Gaussian of `kernel_sigma` pixels."""
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(values, kernel_sigma, truncate=2.5)


def warp_image(image: NDArray, flow: NDArray) -> NDArray:
    """Return `image` sampled at each pixel's position plus the (2, H, W) `flow`, by cubic spline interpolation."""
    from scipy.ndimage import map_coordinates

    return map_coordinates(image, np.indices(image.shape) + flow, np.float32, mode="mirror")


def _compute_variance_map(power: NDArray, resolution: float, uniform_part: float) -> NDArray:
    """Return the local mean of `power`, mixed with `uniform_part` times its global mean, scaled to a mean of 1."""
    local_power = compute_local_mean(power, _WINDOW_SIGMA * resolution)
    return (local_power / (local_power.mean() + TINY) + uniform_part) / (1 + uniform_part)


@lru_cache(maxsize=4)
def _compute_state_spectra(shape: Shape, resolution: float) -> NDArray:
    """Return the (3, H, W) DCT power spectra of both flow components and of the change, for unit pixel variance."""
    squared_frequency = (np.arange(shape[0])[:, None] / shape[0]) ** 2 / 4 + (np.arange(shape[1]) / shape[1]) ** 2 / 4
    flow = (1 + squared_frequency * (_FLOW_CORRELATION_LENGTH * resolution) ** 2) ** -2
    change = np.exp(-4 * squared_frequency) / (1 + squared_frequency * (_CHANGE_CORRELATION_LENGTH * resolution) ** 2)
    return to_float32(np.stack([spectrum / spectrum.mean() for spectrum in (flow, flow, change)]))


def _apply_kalman_gain(modes: Modes, weights: NDArray, spectra: NDArray, y: NDArray, q: float, R: NDArray) -> NDArray:
    """Return ``P H' S^-1 y`` for unit-variance fields f with these `spectra`, and ``H f = B sum(weights * f)``."""

    def apply_cross_covariance(dual: NDArray) -> NDArray:
        return apply_dct(spectra * apply_dct(weights * modes.apply_adjoint(dual)), inverse=True)

    def apply_innovation_covariance(dual: NDArray) -> NDArray:
        return modes.analyze_images((weights * apply_cross_covariance(dual)).sum(axis=0, keepdims=True)) + R * dual

    preconditioner = 1 / (q * modes.squared_norms.cast_like(R) + R)
    return apply_cross_covariance(solve_cg(apply_innovation_covariance, y, _CG_ITERATIONS, 1e-2, preconditioner))


def compute_kalman_update(m: NDArray, flow: NDArray, modes: Modes, z: NDArray, noise_variance: float) -> KalmanUpdate:
    """Update the previous (H, W) image `m`, whose own update had `flow`, with the (1, rank) coefficients `z`.

    All arrays are float32 and of order 1. `noise_variance` is that of one reading.
    """
    resolution, squared_norms = modes.sampling_rate**-0.5, modes.squared_norms.cast_like(m)
    R, spectra = noise_variance * modes.noise_variance.cast_like(m), _compute_state_spectra(m.shape, resolution)
    noise_power, u = float(np.mean(R / squared_norms)), _FLOW_MOMENTUM * flow
    for iteration in range(_GAUSS_NEWTON_ITERATIONS):
        warped = warp_image(m, u)
        y = z - modes.analyze_images(warped[None])
        q = max(float(np.mean(y**2 / squared_norms)) - noise_power, _MIN_CHANGE_TO_NOISE * noise_power, 1e-12)
        gradient = np.stack([np.gradient(warped, axis=axis) if m.shape[axis] > 1 else 0 * warped for axis in (0, 1)])
        gradient_energy = (gradient**2).sum(axis=0)
        if iteration == 0:
            s = _compute_variance_map(gradient_energy, resolution, 0.1) ** _TEXTURE_EXPONENT
        flow_std = (_FLOW_POWER_RATIO * q / (float(gradient_energy.mean()) + q)) ** 0.5
        weights = np.concat([flow_std * gradient, np.sqrt(q * s / s.mean())[None]])
        # The last iteration holds the flow fixed, so that the result fits the readings without linearization error.
        is_last = iteration == _GAUSS_NEWTON_ITERATIONS - 1
        free_fields = slice(2 if is_last else 0, None)
        state = _apply_kalman_gain(modes, weights[free_fields], spectra[free_fields], y, q, R)
        u, d = u if is_last else u + flow_std * state[:2], weights[2] * state[-1]
        s = _compute_variance_map(d**2, resolution, _UNIFORM_VARIANCE)
    return KalmanUpdate(warped + d, u, q, s, y, R)
