"""`Reconstructor`: scaling, batching and noise estimation around a solver, without fault detection."""

import copy
import math
from contextlib import nullcontext
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from singlepixel.arrays import (
    Array,
    NDArray,
    compute_max_abs,
    get_namespace,
    is_tensor,
    to_float64,
    to_numpy,
    warn_if_detached,
)
from singlepixel.atomic_write import PathLike
from singlepixel.errors import InputError
from singlepixel.inference.hyperparameters import HyperparameterEstimator
from singlepixel.patterns import Patterns, Schedule
from singlepixel.patterns.serialization import Serializable
from singlepixel.solvers.base import NoiseAwareSolver
from singlepixel.solvers.model import use_single_blas_thread
from singlepixel.solvers.registry import MethodLike, create_solver
from singlepixel.validation import validate_finite

FloatOrAuto = float | Literal["auto"]

BATCH_PIXEL_COUNT = 2**16
"""Small enough for the features of a batch to fit in a CPU's cache."""
_GPU_BATCH_PIXEL_COUNT = 2**24


def validate_number_or_auto(value: object, name: str, minimum: float) -> float | None:
    """Return None for "auto", and otherwise `value` as a finite float of at least `minimum`."""
    is_auto = isinstance(value, str) and value == "auto"
    return None if is_auto else validate_finite(value, f'{name}, if not "auto",', minimum, inclusive=True)


def validate_source(source: Patterns | Schedule) -> Patterns | Schedule:
    """Return `source`, or raise `InputError` if it is neither patterns nor a schedule."""
    if not isinstance(source, Serializable):
        hint = "use custom(masks) for an array, or load_patterns(path) for a file"
        raise InputError(f"expected patterns, got {type(source).__name__}: {hint}")
    return source


def validate_patterns(source: Patterns | Schedule) -> Patterns:
    """Return the only pattern set of `source`, or raise `InputError` if it does not have exactly one."""
    if validate_source(source).period > 1:
        raise InputError(f"expected one set of patterns, got a video schedule of {source.period} sets")
    return source.sets[0]


class Solution(NamedTuple):
    """Images, and each one's noise level and offset. These are None for methods that do not estimate them."""

    images: Array
    noise: Array | None
    offset: Array | None


class Reconstructor:
    """A reconstruction method prepared for one set of patterns. A call maps (..., len) readings to (..., H, W) images.

    All precomputation is done once, and there is no fault detection. This suits consecutive frames from a setup that
    is known to work.

    Parameters
    ----------
    patterns : Patterns
        The measurement patterns.
    method : str, solver or path
        A name from `METHODS`, a solver such as `TV`, or a model file.
    noise : float or "auto"
        The standard deviation of a reading's noise. 0 declares the readings noiseless and, by default, free of offset.
    offset : float or "auto"
        The detector's reading in the dark.
    model : path, optional
        A model file for "best" or "fast" to use instead of the pretrained model.

    Attributes
    ----------
    noise_used, offset_used : array or None
        After a call, the standard deviation of a reading and the offset, for each image. `solve` returns them too.
    info : dict of arrays
        After a call, for each image: the final "residual" of an iterative solver, or the "method" that "auto" selected.

    Raises
    ------
    InputError
        If `method` is unknown, its model was trained for other patterns, or `noise` or `offset` is invalid.

    Examples
    --------
    >>> patterns = sp.hadamard(32, 0.25)
    >>> solve = sp.Reconstructor(patterns, "fast")
    >>> solve(patterns.forward(np.tri(32))).shape
    (32, 32)
    """

    def __init__(
        self,
        patterns: Patterns,
        method: MethodLike = "best",
        noise: FloatOrAuto = "auto",
        offset: FloatOrAuto = "auto",
        *,
        model: PathLike | None = None,
    ) -> None:
        self.patterns = validate_patterns(patterns)
        self._noise = validate_number_or_auto(noise, "the noise", 0)
        known_offset = validate_number_or_auto(offset, "the offset", -math.inf)
        self._offset = known_offset or 0.0
        self.settings: dict[str, Any] = {"noise": noise, "offset": offset}
        self._unprepared_solver = create_solver(method, model=model)
        self.solver = copy.copy(self._unprepared_solver)
        self.solver.prepare(self.patterns)
        if isinstance(self.solver, NoiseAwareSolver):
            estimate_offset = known_offset is None and self._noise != 0
            self._estimator = HyperparameterEstimator(self.solver.modes, self._noise is None, estimate_offset)
        self.model = self.solver.network
        self.noise_used: Array | None = None
        self.offset_used: Array | None = None
        self.info: dict[str, NDArray] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the arguments. The precomputation is far larger, and is repeated on loading."""
        arguments = self.patterns, self._unprepared_solver, self.settings["noise"], self.settings["offset"]
        return type(self), arguments, {name: getattr(self, name) for name in ("noise_used", "offset_used", "info")}

    def __copy__(self) -> Self:
        """Share the precomputation, which `__reduce__` would repeat."""
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate

    def __call__(self, readings: Array, noise: Array | float | None = None) -> Array:
        images, self.noise_used, self.offset_used = self.solve(readings, noise)
        return images

    def solve(self, readings: Array, noise: Array | float | None = None, *, differentiable: bool = False) -> Solution:
        """Reconstruct images, and return them with the standard deviation of a reading and the offset.

        Parameters
        ----------
        readings : (..., len) array or tensor
            Leading axes are independent images.
        noise : float or array, optional
            One standard deviation, or one for each image. It overrides the constructor's `noise` for this call.
        differentiable : bool
            Whether a tensor is solved by torch, with gradients. Otherwise it is detached, with a warning if it has any.

        Returns
        -------
        images : (..., H, W) array or tensor
            The reconstructions.
        noise, offset : (...) array or None
            In the readings' units; None for methods that do not estimate them.

        Raises
        ------
        InputError
            If `readings` are not finite or do not match the patterns, or a scalar `noise` is negative.
        """
        readings = self.patterns.checked_readings(readings)
        is_on_gpu = is_tensor(readings) and readings.device.type != "cpu"
        rows = readings.reshape(-1, len(self.patterns))
        if not differentiable:
            warn_if_detached(readings, "the readings")
            # ONNX Runtime is faster than torch on a CPU, so CPU tensors are converted to NumPy.
            rows = rows.detach() if is_on_gpu else to_numpy(rows)
        xp, noise = get_namespace(rows), self._noise if noise is None else noise
        if noise is not None and np.ndim(noise) == 0:
            noise = validate_number_or_auto(noise if isinstance(noise, str) else float(noise), "the noise", 0)
        images = xp.empty((len(rows), *self.patterns.shape), dtype=rows.dtype, device=rows.device)
        estimates = xp.zeros((len(rows), 2), dtype=xp.float64, device=rows.device)
        if noise is not None:  # broadcast to one value per row
            noise = xp.asarray(noise, dtype=xp.float64, device=rows.device).reshape(-1, 1) + estimates[:, :1]
        batch_size = max(1, (_GPU_BATCH_PIXEL_COUNT if is_on_gpu else BATCH_PIXEL_COUNT) // self.patterns.pixels)
        infos = []
        with use_single_blas_thread() if self.model else nullcontext():
            for start in range(0, len(rows), batch_size):
                batch = slice(start, start + batch_size)
                batch_noise = None if noise is None else noise[batch]
                self.solver.batch_info = {}
                images[batch], estimates[batch] = self._solve_batch(to_float64(rows[batch]), batch_noise)
                infos.append(self.solver.batch_info)
        batch_shape = tuple(readings.shape[:-1])
        names = [name for name in infos[0] if all(name in info for info in infos)]
        self.info = {name: np.concat([to_numpy(info[name]) for info in infos]).reshape(batch_shape) for name in names}
        images = images.reshape(*batch_shape, *self.patterns.shape)
        images = images if is_tensor(images) else get_namespace(readings).asarray(images)
        if isinstance(self.solver, NoiseAwareSolver):
            return Solution(images, estimates[:, 0].reshape(batch_shape), estimates[:, 1].reshape(batch_shape))
        return Solution(images, None, None)

    def _solve_batch(self, readings: Array, noise: Array | None = None) -> tuple[Array, Array]:
        """Return the images for (batch, len) float64 `readings`, and their (batch, 2) noise levels and offsets."""
        xp, solver, readings = get_namespace(readings), self.solver, readings - self._offset
        scale = compute_max_abs(readings)
        readings = readings / scale
        scale = scale * xp.any(readings != 0, axis=1, keepdims=True)  # all-zero readings give an image of exactly 0
        if not isinstance(solver, NoiseAwareSolver):
            return solver(readings) * scale[..., None], 0 * scale
        estimate = self._estimator(readings, None if noise is None else noise / (scale + (scale == 0)))
        if solver.modes.is_complete and solver.fits_exact_readings and noise is not None and not xp.any(noise):
            images = estimate.mean[..., None] + solver.modes.synthesize_images(estimate.centered_coefficients)
        else:
            images = solver(self._estimator.correct_readings(readings, estimate), estimate)
        estimates = [estimate.reported_noise * scale, estimate.offset * scale + self._offset]
        return images * scale[..., None], xp.concat(estimates, axis=1)
