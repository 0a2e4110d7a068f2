"""What a run's motion leaves in its result: the paths, the finding, and the images and errors of moving frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.detection import CorrectedReadings
from singlepixel.diagnostics.report import Finding, Report
from singlepixel.motion.detection import MotionEstimate
from singlepixel.motion.moving_object import MovingObjectOperator
from singlepixel.motion.paths import convert_to_path
from singlepixel.motion.sliding_mask import SlidingMaskOperator
from singlepixel.pipeline.acquisition_config import AcquisitionConfig
from singlepixel.pipeline.frame_array import FrameArray

_INDEPENDENT_KINDS = ("polarity", "clipping")
"""The findings that motion cannot cause."""
_ERROR_FACTOR = 1.6
"""The typical RMS error of a compensated photo, relative to what the error map of its readings states."""


@dataclass(frozen=True, kw_only=True)
class CompensatedReadings(CorrectedReadings):
    """Readings as they would be for a still scene."""

    path: NDArray
    """The (..., len, 3) displacement and angle at each displayed pattern, without a channel axis."""
    images: NDArray
    """The default network's (..., H, W) images, which solving `readings` again would blur; NaN for a still frame."""


def get_displayed_count(config: AcquisitionConfig) -> int:
    return len(config.patterns) * (2 if config.corrections.pairing == "pairs" else 1)


class RunMotion:
    """The motion of all frames of a run, gathered from its pattern `sets`."""

    def __init__(self, sets: Sequence[CorrectedReadings], layout: FrameArray) -> None:
        compensated = {index: item for index, item in enumerate(sets) if isinstance(item, CompensatedReadings)}
        self.displacement: NDArray | None = None
        self.rotation: NDArray | None = None
        self.images = compensated[0].images if compensated and len(sets) == 1 and not layout.has_channel_axis else None
        """As for `CompensatedReadings`, if each image depends on one row of readings."""
        if any(item.path.any() for item in compensated.values()):
            path = np.zeros((*get_frame_shape(layout), get_displayed_count(layout.config), 3))
            for set_index, item in compensated.items():
                path[set_index :: layout.config.patterns.period] = item.path
            self.displacement, self.rotation = path[..., :2], path[..., 2] if path[..., 2].any() else None

    def scale_errors(self, errors: NDArray) -> NDArray:
        """Return the (..., H, W) `errors` of still scenes, scaled for the frames that moved."""
        if self.displacement is None:
            return errors
        has_moved = self.displacement.any(axis=(-2, -1)) | (self.rotation is not None and self.rotation.any(axis=-1))
        if has_moved.ndim and errors.ndim > 2:
            has_moved = np.expand_dims(has_moved[: len(errors)], tuple(range(has_moved.ndim, errors.ndim)))
        is_affected = has_moved if errors.ndim > 2 else has_moved.any()
        factors = np.where(is_affected, _ERROR_FACTOR, 1)
        return errors * factors


def get_frame_shape(layout: FrameArray) -> tuple[int, ...]:
    """Return the leading axes of the readings, except that of the channels, which share their motion."""
    return layout.frames.values.shape[: -1 - layout.has_channel_axis]


def has_symptoms(corrected: CorrectedReadings) -> bool:
    """Return whether the check found anything that motion could have caused, other than an offset."""
    return bool(corrected.report and {f.kind for f in corrected.report.findings} - {*_INDEPENDENT_KINDS, "offset"})


def describe_motion(estimates: list[MotionEstimate], frame_count: int) -> str:
    """Return the finding's message, for the largest motion among the `estimates`."""
    operator = max((estimate.model.operator for estimate in estimates), key=lambda item: np.ptp(item.poses, 0).max())
    scope = f" in {len(estimates)} of {frame_count} frames" * (frame_count > 1)
    if isinstance(operator, SlidingMaskOperator):
        error = np.polyfit(operator.shifts, operator.poses[:, 1], 1)[0]
        return f"The mask slid {abs(error):.2%} {'faster' if error > 0 else 'slower'} than the readings{scope}."
    height, width, angle = np.ptp(convert_to_path(operator.poses, operator.patterns.shape), axis=0)
    changes = [f"moved {height:.1f} pixels vertically and {width:.1f} horizontally"] * bool(height or width)
    changes += [f"rotated by {angle:.1f} degrees"] * bool(angle)
    subject = "An object" if isinstance(operator, MovingObjectOperator) else "The scene"
    when = f"{scope}, at most" if scope else " during the frame"
    return f"{subject} {', and '.join(changes)}{when}. The image shows it at mid-frame."


def update_report(report: Report, message: str | None, keeps_corrections: bool) -> Report:
    """Add a finding with any `message`. Unless `keeps_corrections`, remove those that were symptoms of the motion."""
    findings = [f for f in report.findings if keeps_corrections or f.action == "stop" or f.kind in _INDEPENDENT_KINDS]
    findings += [Finding("motion", message, action="correct")] if message else []
    return replace(report, findings=findings, model_error=report.model_error * keeps_corrections)
