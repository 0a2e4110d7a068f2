"""Holdout validation: how well a reconstruction predicts readings that were excluded from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.patterns import Schedule
from singlepixel.pipeline.batch_reconstruction import MeasurementBatch
from singlepixel.pipeline.result import Result
from singlepixel.solvers.registry import MethodLike
from singlepixel.solvers.uncertainty.holdout import Holdout


@dataclass(frozen=True)
class HoldoutPrediction:
    """Held-out readings and their predictions, both (rows, count), with a uniform scene and an offset regressed out."""

    measured: NDArray
    predicted: NDArray

    @property
    def measured_std(self) -> float:
        return float(self.measured.std())

    @property
    def rms_error(self) -> float:
        return float((self.measured - self.predicted).std())

    @property
    def relative_error(self) -> float:
        """0 for an exact prediction, and 1 for that of a uniform image."""
        return self.rms_error / self.measured_std if self.measured_std else float("nan")


def _select_training_batch(batch: MeasurementBatch, holdouts: Sequence[Holdout]) -> MeasurementBatch:
    """Return `batch` without its held-out readings. With several `holdouts`, frame t uses the one of its set."""
    if len(holdouts) == 1:
        kept = batch.readings[..., ~holdouts[0].is_held_out]
        return replace(batch, readings=kept, patterns=holdouts[0].training_patterns)
    schedule = Schedule(holdout.training_patterns for holdout in holdouts)
    frames = [frame[..., ~holdout.is_held_out] for frame, holdout in zip(batch.readings, cycle(holdouts))]
    return replace(batch, readings=np.stack(frames), patterns=schedule)


def predict_holdout(
    result: Result, batch: MeasurementBatch, holdouts: Sequence[Holdout], method: MethodLike
) -> HoldoutPrediction:
    """Reconstruct `batch` by `method` without the held-out readings of each pattern set, and predict those.

    If `result` uses previous frames, `batch` holds consecutive frames and the last is predicted. Otherwise it holds one
    scene. Unless the user specified the noise, it is estimated again, so that nothing leaks from the held-out readings.
    """
    is_temporal = result.uses_previous_frames
    settings = replace(result.settings, method=method, model=None, temporal=is_temporal)
    training = _select_training_batch(batch, holdouts)
    training = replace(training, noise=None) if result.settings.known_noise is None else training
    images = result.solve_batch(training, settings).images
    holdout, readings = holdouts[0], batch.readings
    if is_temporal:
        holdout, readings, images = holdouts[(len(readings) - 1) % len(holdouts)], readings[-1], images[-1]
    return HoldoutPrediction(*map(holdout.select_test_readings, (readings, holdout.patterns.forward(images))))
