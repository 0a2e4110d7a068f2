"""Reconstruction of batches of corrected readings, and postprocessing of the images."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from singlepixel.arrays import Array, NDArray, to_numpy
from singlepixel.atomic_write import PathLike
from singlepixel.diagnostics.detection import CorrectedReadings
from singlepixel.errors import InputError, require_extra
from singlepixel.patterns import Patterns, Schedule
from singlepixel.preprocessing.calibration import apply_flat_field
from singlepixel.solvers.base import ReconstructionMethod
from singlepixel.solvers.reconstructor import (
    BATCH_PIXEL_COUNT,
    FloatOrAuto,
    Reconstructor,
    Solution,
    validate_number_or_auto,
)
from singlepixel.solvers.registry import MethodLike
from singlepixel.solvers.uncertainty.error_maps import error_map
from singlepixel.solvers.video.temporal import create_frame_solver

_FLIP_AXES = {None: (), "horizontal": (-1,), "vertical": (-2,), "both": (-2, -1)}


@dataclass(frozen=True)
class ReconstructionSettings:
    """Validated solver and output options; see `Run.reconstruct`."""

    method: MethodLike = "best"
    noise: FloatOrAuto = "auto"
    offset: FloatOrAuto = "auto"
    temporal: bool | None = None
    model: PathLike | None = None
    flip: str | None = None
    rotate: int = 0
    device: str = "cpu"
    fallback: bool = False
    """Whether a sparse solver may replace "best"; see `FallbackReconstructor`."""

    def __post_init__(self) -> None:
        if self.flip not in _FLIP_AXES:
            raise InputError(f"`flip=` must be horizontal, vertical or both, got {self.flip!r}")
        if self.rotate not in range(-3600, 3600, 90):
            raise InputError(f"`rotate=` must be a multiple of 90, got {self.rotate!r}")
        if self.device != "cpu":
            with require_extra("a GPU"):
                import torch
            if not self.device.startswith("cuda") or not torch.cuda.is_available():
                raise InputError(f"the device {self.device!r} is not available; use cpu, or cuda where there is a GPU")

    @property
    def method_name(self) -> str:
        """The name of `method`, or the path of its model."""
        return self.method.name if isinstance(self.method, ReconstructionMethod) else str(self.method)

    @property
    def known_noise(self) -> float | None:
        """The noise standard deviation, or None if it is to be estimated."""
        return validate_number_or_auto(self.noise, "the noise", 0)

    @property
    def known_offset(self) -> float | None:
        """The detector offset, or None if it is to be estimated."""
        return validate_number_or_auto(self.offset, "the offset", -math.inf)

    def orient_images(self, images: NDArray) -> NDArray:
        """Flip and then rotate the last two axes."""
        return np.rot90(np.flip(images, _FLIP_AXES[self.flip]), self.rotate // 90, (-2, -1))

    def postprocess_images(self, images: NDArray, scale: NDArray | float, beam: NDArray | None) -> NDArray:
        """Divide `images` by the flat field `beam`, or by `scale` if there is none, and orient them."""
        images = images / scale if beam is None else apply_flat_field(images, beam)
        return np.ascontiguousarray(self.orient_images(images))

    def to_device(self, readings: NDArray) -> Array:
        """Return `readings` as a tensor on the GPU, or unchanged for the CPU."""
        if self.device == "cpu":
            return readings
        import torch

        return torch.as_tensor(readings, device=self.device)


def _interleave_rows(parts: list[Any], period: int) -> Any:
    """Return an array whose rows ``i::period`` are ``parts[i]``, or None if any part is None."""
    if any(part is None for part in parts):
        return None
    if len(parts) == 1:
        return parts[0]
    interleaved = np.empty((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype)
    for index, part in enumerate(parts):
        interleaved[index::period] = part
    return interleaved


@dataclass(frozen=True)
class MeasurementBatch:
    """Readings of shape (..., len) in pattern order, with any known offset subtracted.

    `noise` and `offset` have one value per row, or are None if unknown.
    """

    readings: NDArray
    patterns: Patterns | Schedule
    noise: NDArray | None
    offset: NDArray | None

    @classmethod
    def from_sets(cls, sets: Sequence[CorrectedReadings], source: Patterns | Schedule) -> "MeasurementBatch":
        """Interleave the frames of each pattern set of `source` into time order."""
        if len(sets) == 1 and len(sets[0].patterns) != len(source):  # a schedule that stopped in its first frame
            source = sets[0].patterns
        if source.period > 1 and any(len(corrected.patterns) != len(source) for corrected in sets):
            raise InputError("these corrections would leave the frames of a schedule with different lengths")

        def expand_to_rows(values: list[Any]) -> Any:
            pairs = zip(values, (corrected.readings.shape[:-1] for corrected in sets), strict=True)
            parts = [None if value is None else np.broadcast_to(value, shape) for value, shape in pairs]
            return _interleave_rows(parts, source.period)

        noise, offset = expand_to_rows([s.noise for s in sets]), expand_to_rows([s.offset for s in sets])
        readings = _interleave_rows([corrected.readings for corrected in sets], source.period)
        patterns = source if source.period > 1 else sets[0].patterns
        return cls(readings if offset is None else readings - offset[..., None], patterns, noise, offset)

    def select_rows(self, rows: Any) -> "MeasurementBatch":
        """Index the leading axes with `rows`."""
        noise, offset = (None if values is None else values[rows] for values in (self.noise, self.offset))
        return MeasurementBatch(self.readings[rows], self.patterns, noise, offset)

    def iter_row_keys(self) -> Iterator[tuple[tuple[int, ...], bytes]]:
        """Yield each row's index, and a key that identifies its readings in any selection of rows."""
        for index in np.ndindex(self.readings.shape[:-1]):
            yield index, hashlib.sha256(self.readings[index].tobytes()).digest()

    def average_repeats(self) -> "MeasurementBatch":
        """Average over the first axis. The noise becomes the standard error of the mean."""
        count, mean = len(self.readings), self.readings.mean(axis=0)
        noise = None if self.noise is None else np.linalg.norm(self.noise, axis=0) / count
        if noise is None and count > 1 and self.patterns.cycle.frames_per_pattern == 1:
            # Without pairs, estimate the noise from the variance between repeats, excluding changes of mean level.
            deviations = self.readings - mean
            variances = np.var(deviations, axis=-1)
            noise = np.sqrt(variances.sum(axis=0) / (count - 1) / count)
        offset = None if self.offset is None else self.offset.mean(axis=0)
        return MeasurementBatch(mean, self.patterns, noise, offset)


def get_uncached_state(instance: object) -> dict[str, Any]:
    """Return the attributes of `instance`, without the values of its cached properties."""
    cls = type(instance)
    return {
        name: value for name, value in vars(instance).items() if not isinstance(getattr(cls, name, 0), cached_property)
    }


class BatchReconstructor:
    """Reusable solvers for batches with the patterns of `batch`.

    For a schedule, or with ``temporal=True``, the first axis is time and the frames are solved sequentially.
    A pickle omits the cached properties: the solvers are far larger than the images, and are prepared again on demand.
    """

    def __init__(self, batch: MeasurementBatch, settings: ReconstructionSettings) -> None:
        self.settings, self._source = settings, batch.patterns
        offset: FloatOrAuto = "auto" if batch.offset is None else 0.0
        self._solver_arguments = settings.method, settings.noise, offset
        self.is_sequential = bool(settings.temporal) or self._source.period > 1
        self.info: dict[str, NDArray] = {}
        """The `Reconstructor.info` of the last call. For sequential frames it is that of the last frame."""
        self._network_identity = model.identity if (model := self._prepared_solver.model) else None

    def __getstate__(self) -> dict[str, Any]:
        return get_uncached_state(self)

    @cached_property
    def _video_solvers(self) -> list[Any]:
        return [self._create_video_solver()] if self.is_sequential else []

    @cached_property
    def _prepared_solver(self) -> Reconstructor:
        return self._video_solvers[0].latest if self.is_sequential else self._create_solver(self._source.sets[0])

    @property
    def solver(self) -> Reconstructor:
        """The method of `settings`, prepared; for a schedule, that of one pattern set."""
        if (model := self._prepared_solver.model) and model.identity != self._network_identity:
            raise InputError(f"the model {model.path} has changed since this result was made; use `result.run` again")
        return self._prepared_solver

    @property
    def selects_method(self) -> bool:
        """Whether `info` may name another method than that of `settings` for each image."""
        return self.settings.method_name == "auto"

    @property
    def selected_solver(self) -> Reconstructor:
        """The prepared method that made the images."""
        return self.solver

    @property
    def model_identity(self) -> dict[str, str] | None:
        """The file name and the hash of the model of `selected_solver`, if it has one."""
        return self._network_identity

    def describe_selection(self, methods: NDArray) -> list[str]:
        """Return a remark if `methods`, from `info`, are not what the user asked for."""
        return []

    def _create_solver(self, patterns: Patterns) -> Reconstructor:
        return Reconstructor(patterns, *self._solver_arguments, model=self.settings.model)

    def _create_video_solver(self) -> Any:
        temporal, model = self.settings.temporal, self.settings.model
        return create_frame_solver(self._source, *self._solver_arguments, temporal=temporal, model=model)

    def reset_history(self, frame_index: int = 0) -> None:
        """Discard the temporal state, and make `frame_index` the next frame."""
        for solver in self._video_solvers:
            solver.forget(frame_index)

    def seek_frame(self, frame_index: int) -> None:
        """Make `frame_index` the next frame, keeping the temporal state."""
        for solver in self._video_solvers:
            solver.frame = frame_index

    def _solve_sequentially(self, batch: MeasurementBatch) -> Solution:
        """Solve the frames along the first axis in order, with separate temporal state for each row of a frame."""
        frames = batch.readings.reshape(len(batch.readings), -1, batch.readings.shape[-1])
        while len(self._video_solvers) < frames.shape[1]:
            self._video_solvers.append(self._create_video_solver())
            self._video_solvers[-1].forget(self._video_solvers[0].frame)
        images, noise, offset = [], [], []
        known_noise = np.full(frames.shape[:2], None) if batch.noise is None else batch.noise.reshape(frames.shape[:2])
        for frame, frame_noise in zip(frames, known_noise, strict=True):
            for solver, readings, row_noise in zip(self._video_solvers, frame, frame_noise, strict=False):
                images.append(solver(readings, row_noise))
                noise.append(solver.latest.noise_used)
                offset.append(solver.latest.offset_used)
                self.info = solver.latest.info
        row_shape = batch.readings.shape[:-1]
        estimates = (None if values[0] is None else np.reshape(values, row_shape) for values in (noise, offset))
        return Solution(np.reshape(images, (*row_shape, *self._source.shape)), *estimates)

    def __call__(self, batch: MeasurementBatch) -> Solution:
        """Return the (..., H, W) images of `batch`, with the noise and the total offset of each row."""
        if self.is_sequential:
            images, noise, offset = self._solve_sequentially(batch)
        else:
            solution = self.solver.solve(self.settings.to_device(batch.readings), batch.noise)
            images, noise, offset = (None if array is None else to_numpy(array) for array in solution)
            self.info = self.solver.info
        return Solution(images, noise, offset if offset is None or batch.offset is None else offset + batch.offset)

    def compute_error_map(self, batch: MeasurementBatch) -> NDArray:
        """Return each pixel's expected RMS error, for a `batch` that starts at the first frame of any video."""
        errors, period = np.empty((*batch.readings.shape[:-1], *self._source.shape)), self._source.period
        if self.is_sequential and self.settings.temporal is not False:
            for row in np.ndindex(batch.readings.shape[1:-1]):
                video_solver = self._create_video_solver()
                for index in ((frame_index, *row) for frame_index in range(len(errors))):
                    video_solver(batch.readings[index], None if batch.noise is None else batch.noise[index])
                    errors[index] = video_solver.compute_error_map()
            return errors
        for set_index, patterns in enumerate(self._source.sets[: len(errors)]):
            rows = slice(set_index, None, period) if period > 1 else ...
            part, solver = batch.select_rows(rows), self._create_solver(patterns) if self.is_sequential else self.solver
            readings = self.settings.to_device(part.readings)
            errors[rows] = to_numpy(error_map(solver, readings, part.noise, validate=True))
        return errors

    def iter_solutions(self, batch: MeasurementBatch) -> Iterator[Solution]:
        """Solve consecutive slices of the first axis lazily, so that a long video need not fit in memory."""
        self.reset_history()
        count, pixel_count = len(batch.readings), batch.readings[..., 0].size * math.prod(self._source.shape)
        step = max(1, BATCH_PIXEL_COUNT * count // pixel_count)
        return (self(batch.select_rows(slice(start, start + step))) for start in range(0, count, step))
