"""Causal video reconstruction, from each frame's readings and the previous image."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from singlepixel.arrays import Array, NDArray, to_float32, to_numpy
from singlepixel.atomic_write import PathLike
from singlepixel.inference.hyperparameters import HyperparameterEstimator
from singlepixel.inference.modes import Modes, get_modes
from singlepixel.patterns import Patterns, Schedule
from singlepixel.patterns.raster import raster
from singlepixel.solvers.reconstructor import FloatOrAuto, Reconstructor
from singlepixel.solvers.registry import MethodLike
from singlepixel.solvers.uncertainty.error_maps import predict_error
from singlepixel.solvers.unrolled import UnrolledSolver
from singlepixel.solvers.video.blending import (
    TemporalBlender,
    clip_step,
    compute_blended_error,
    compute_prediction_score,
)
from singlepixel.solvers.video.kalman_update import KalmanUpdate, compute_kalman_update
from singlepixel.solvers.video.noise import TemporalNoiseEstimator
from singlepixel.solvers.video.per_frame import FrameSolver

# Tuned on synthetic motion of the validation photos.
_CHANGE_NOISE_FRACTION, _ADMITTED_NOISE_FRACTION = 0.06, 0.25
"""The fractions of the change's variance, and of the noise that the update admitted, that the denoiser removes."""
_NOISE_TO_RESIDUAL_RATIO = 1.5
"""The noise level relative to the residual of a single-frame image, which has fitted the rest of the noise."""


class VideoReconstructor(FrameSolver):
    """Video reconstruction with motion-compensated temporal filtering. Call it with each frame's readings in order.

    It tracks the scene's motion, so that alternating pattern sets combine into a sharper image and noise averages out.
    It is causal, uses constant memory and, like `Reconstructor`, does no fault detection.

    Parameters
    ----------
    source : Patterns or Schedule
        The patterns of the frames.
    method, noise, offset, model
        As for `Reconstructor`. The ``noise=`` argument of a call applies to that frame only.

    Attributes
    ----------
    frame : int
        The index of the next frame. ``forget(frame)`` sets it, and discards the state from earlier frames.
    latest : Reconstructor
        The single-frame reconstructor of the last frame, with its `noise_used` and `offset_used`.

    Raises
    ------
    InputError
        As for `Reconstructor`, or if a call receives more than one frame.

    Notes
    -----
    With the previous image m, and the frame's measurements ``z = B x + noise`` with noise covariance R, each call:

    1. Reconstructs the frame independently with `method`, which also gives the noise level and the offset.
    2. Estimates an optical flow u and a change d, with prior covariance P, by an iterated extended Kalman update::

           minimize  (u, d)' P^-1 (u, d) + r' R^-1 r,      r = z - B (warp(m, u) + d)

       Each Gauss-Newton iteration applies the gain ``P H' (H P H' + R)^-1``, for the Jacobian H, to the innovation.
    3. Denoises that linear estimate with `method`. It is measured again with all patterns of the cycle, and
       reconstructed as if those readings had a fraction of the update's variance as noise.
    4. Blends the result with the image of step 1, with a weight that is cross-validated on the previous frames.

    References
    ----------
    R. E. Kalman, "A new approach to linear filtering and prediction problems", Journal of Basic Engineering 82, 1960.

    B. M. Bell and F. W. Cathey, "The iterated Kalman filter update as a Gauss-Newton method", IEEE Transactions on
    Automatic Control 38, 1993.

    Examples
    --------
    >>> schedule = sp.rotating(32, 0.1)
    >>> solve = sp.VideoReconstructor(schedule, "fast")
    >>> [solve(readings).shape for readings in schedule.forward(np.stack([np.tri(32), np.tri(32, k=1)]))]
    [(32, 32), (32, 32)]
    """

    def __init__(
        self,
        source: Patterns | Schedule,
        method: MethodLike = "best",
        noise: FloatOrAuto = "auto",
        offset: FloatOrAuto = "auto",
        *,
        model: PathLike | None = None,
    ) -> None:
        super().__init__(source, method, noise, offset, model=model)
        self._noise, self._offset = noise, 0.0 if offset == "auto" else offset
        # A long cycle without a fast transform is slow to solve, and a raster scan denoises nearly as well.
        self._uses_raster = source.period > 1 and source.cycle.is_unstructured
        denoiser_patterns = raster(source.shape) if self._uses_raster else source.cycle
        self._denoiser = Reconstructor(denoiser_patterns, method, 0, model=model)
        self._reading_to_pixel_noise = get_modes(denoiser_patterns).median_noise_gain ** -0.5
        self._estimators: WeakKeyDictionary[Reconstructor, HyperparameterEstimator] = WeakKeyDictionary()

    def forget(self, frame: int = 0) -> None:
        """Discard the state from earlier frames, and set the index of the next frame to `frame`."""
        super().forget(frame)
        self._previous_image: NDArray | None = None
        self._applied_step: NDArray | None = None
        self._flow: NDArray = np.zeros((2, *self.latest.patterns.shape), np.float32)
        self._noise_estimator, self._blender = TemporalNoiseEstimator(), TemporalBlender()

    def each(self, frames: NDArray) -> Iterator[NDArray]:
        """Return an iterator over the (H, W) images of the (T, len) `frames`."""
        return map(self, frames)

    def __call__(self, readings: Array, noise: float | None = None) -> NDArray:
        previous, self._applied_step = self.latest, None
        image, noise_std = super().__call__(readings, noise).astype(float), self._noise if noise is None else noise
        # With noiseless readings of the same patterns, earlier frames add no information.
        if self._previous_image is None or not image.any() or (noise_std == 0 and len(self._sets) == 1):
            self._blender = TemporalBlender()
        else:
            self._applied_step = self._compute_step(image, self._previous_image, to_numpy(readings), noise, previous)
            image += self._applied_step
        self._previous_image = image.copy()
        return image

    def _compute_step(
        self, image: NDArray, previous_image: NDArray, readings: NDArray, noise: float | None, previous: Reconstructor
    ) -> NDArray:
        """Return the change that steps 2 to 4 make to the single-frame `image`. `previous` solved the frame before."""
        current, scale, noise_std = self.latest, float(np.abs(image).max()), self._noise if noise is None else noise
        estimator, previous_image = self._get_estimator(current), to_float32(previous_image / scale)
        modes, offset = estimator.modes, self._offset if current.offset_used is None else current.offset_used
        normalized_readings = (readings[None].astype(float) - offset) / scale
        z = to_float32(modes.decode_readings(normalized_readings))
        if noise_std == "auto":
            innovation, residual = z - modes.analyze_images(np.stack([previous_image, to_float32(image / scale)]))
            # A network's residual also contains errors other than detector noise, such as motion during the frame.
            misfit_noise = _NOISE_TO_RESIDUAL_RATIO * float(np.sqrt(np.mean(residual**2 / modes.noise_variance.value)))
            self._noise_estimator.set_modes(modes, self._get_estimator(previous).modes)
            upper_bound = max(estimator(normalized_readings, None).noise_upper_bound.item(), misfit_noise)
            normalized_noise = self._noise_estimator.estimate_noise(innovation[None], upper_bound, scale)
        else:
            normalized_noise = float(noise_std) / scale
        update = compute_kalman_update(previous_image, self._flow, modes, z, normalized_noise**2)
        if noise_std == "auto":
            self._noise_estimator.record_innovation(update.innovation, scale)
        step = scale * self._denoise_update(update, modes).astype(float) - image
        if isinstance(current.solver, UnrolledSolver) and current.solver.has_error_head:  # other error maps are slow
            step = clip_step(step, predict_error(current, readings, noise), modes)
        weight = self._blender.estimate_weight(step, update, modes, scale) * compute_prediction_score(update, modes, z)
        self._flow = weight * update.flow
        return self._blender.apply_weight(step, weight)

    def compute_error_map(self) -> NDArray:
        """Return the (H, W) expected RMS error of the image that the last call returned."""
        error, step = super().compute_error_map(), self._applied_step
        return error if step is None else compute_blended_error(error, step, self._get_estimator(self.latest).modes)

    def _get_estimator(self, reconstructor: Reconstructor) -> HyperparameterEstimator:
        if reconstructor not in self._estimators:
            modes = getattr(reconstructor.solver, "modes", None) or get_modes(reconstructor.patterns)
            self._estimators[reconstructor] = HyperparameterEstimator(modes, estimate_noise=self._noise == "auto")
        return self._estimators[reconstructor]

    def _denoise_update(self, update: KalmanUpdate, modes: Modes) -> NDArray:
        """Return ``update.image`` denoised by the method, and then refitted to this frame's readings (step 3)."""
        q = update.change_variance
        gain = q / (q + update.noise_variance / modes.squared_norms.cast_like(update.noise_variance))
        variance = q * (_CHANGE_NOISE_FRACTION + _ADMITTED_NOISE_FRACTION * (1 - float(gain.mean())))
        readings = self._denoiser.patterns.measure(update.image[None])[0]
        step = self._denoiser(readings, variance**0.5 * self._reading_to_pixel_noise) - update.image
        if self._uses_raster:  # the method assumes uniform noise, but the noise is concentrated where the scene changed
            relative_noise = 2 * update.variance_map / (update.variance_map + 1)
            step *= np.minimum(relative_noise, 1.3)
        return update.image + step - modes.compute_correction(modes.analyze_images(step[None]), gain[None])[0]


def create_frame_solver(
    source: Patterns | Schedule,
    method: MethodLike,
    noise: FloatOrAuto,
    offset: FloatOrAuto,
    *,
    temporal: bool | None,
    model: PathLike | None = None,
) -> FrameSolver:
    """Return a `VideoReconstructor` if `temporal`, and else a `FrameSolver`. None means true for alternating sets."""
    is_temporal = source.period > 1 if temporal is None else temporal
    return (VideoReconstructor if is_temporal else FrameSolver)(source, method, noise, offset, model=model)
