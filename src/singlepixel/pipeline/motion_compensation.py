"""The step of a run that removes motion from the checked readings of each frame, and reports it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.detection import CorrectedReadings
from singlepixel.errors import InputError
from singlepixel.motion.compensation import StillFrame, compensate_readings
from singlepixel.motion.detection import (
    MIN_READING_COUNT,
    MotionDetector,
    MotionEstimate,
    is_changed,
)
from singlepixel.motion.identifiability import explain_unsupported_patterns
from singlepixel.motion.paths import convert_to_path, convert_to_poses, validate_path
from singlepixel.motion.score_test import MAX_COSTLY_TEST_PIXELS
from singlepixel.motion.sliding_mask import validate_sliding_mask
from singlepixel.motion.video import MIN_FRAME_COUNT, IntraFrameChange
from singlepixel.pipeline.acquisition_config import AcquisitionConfig
from singlepixel.pipeline.batch_reconstruction import MeasurementBatch
from singlepixel.pipeline.frame_array import FrameArray
from singlepixel.pipeline.motion_report import (
    CompensatedReadings,
    describe_motion,
    get_displayed_count,
    get_frame_shape,
    has_symptoms,
    update_report,
)


def validate_motion_options(config: AcquisitionConfig) -> NDArray | None:
    """Return the known path, if there is one. Raise `InputError` if `motion` or `sweep` is invalid."""
    options, path = config.options.motion, None
    if not (options.motion is None or isinstance(options.motion, bool | np.bool_)):
        path = validate_path(options.motion, get_displayed_count(config), config.patterns.shape)
    if options.sweep is not None:
        validate_sliding_mask(config.patterns, options.sweep, path)
    return path


def _compute_display_indices(corrected: CorrectedReadings, layout: FrameArray) -> NDArray:
    """Return the (len,) index of each reading's pattern in display order."""
    playlist, corrections = layout.config.frame_playlist, layout.frames.corrections
    assert corrected.times is not None
    frame_indices = corrected.times - corrections.lag
    if corrections.wrap:
        frame_indices %= layout.frames.values.shape[-1]
    indices = (frame_indices - 2 * playlist.calibration) // (1 + playlist.split)
    return indices.astype(int).clip(0, get_displayed_count(layout.config) - 1)


def _convert_to_times(indices: NDArray) -> NDArray:
    """Map display `indices` linearly to the range from -1 to 1."""
    return 2 * (indices - indices.min()) / (np.ptp(indices) or 1) - 1


def _select_known_poses(layout: FrameArray, set_index: int) -> NDArray | None:
    """Return the (frames, displayed count, 3) poses that the user gave for the frames of one pattern set."""
    if (path := validate_motion_options(layout.config)) is None:
        return None
    frame_shape, period = get_frame_shape(layout), layout.config.patterns.period
    if path.shape[:-2] not in ((), frame_shape):
        raise InputError(f"`motion=` has shape {path.shape}, but the readings' frames have shape {frame_shape}")
    poses = convert_to_poses(np.broadcast_to(path, (*frame_shape, *path.shape[-2:])), layout.config.patterns.shape)
    return poses[set_index::period].reshape(-1, *poses.shape[-2:])


def _has_wiring_fault(corrected: CorrectedReadings) -> bool:
    """Return whether the check stops. Under the wrong wiring, any extra freedom would fit the readings better."""
    findings = corrected.report.findings if corrected.report else []
    return any(finding.action == "stop" and finding.kind != "polarity" for finding in findings)


def _is_detection_allowed(corrected: CorrectedReadings) -> bool:
    """Return whether the default applies: the check ran, and may change the readings."""
    return corrected.report is not None and bool(np.any(corrected.noise != 0)) and not _has_wiring_fault(corrected)


def _should_detect(corrected: CorrectedReadings, layout: FrameArray) -> bool:
    """Return whether to search each of these frames for a path."""
    if (motion := layout.config.options.motion.motion) is None:
        is_allowed = _is_detection_allowed(corrected) and not (layout.is_video or layout.is_complex)
        return is_allowed and not explain_unsupported_patterns(corrected.patterns)
    if motion and (reason := explain_unsupported_patterns(corrected.patterns)):
        raise InputError(f"motion cannot be estimated from {corrected.patterns}: {reason}; give its path as `motion=`")
    return bool(motion) and not _has_wiring_fault(corrected)


def _expand_offsets(corrected: CorrectedReadings) -> NDArray:
    """Return the offset of each row, with NaN where it is unknown."""
    return np.full(corrected.readings.shape[:-1], np.nan if corrected.offset is None else corrected.offset)


def _resample_poses(poses: NDArray, indices: NDArray, count: int) -> NDArray:
    """Return the (count, 3) poses in display order, from those of the readings at the display `indices`."""
    order = np.argsort(indices)
    frames, sorted_indices = np.arange(count), indices[order]
    return np.stack([np.interp(frames, sorted_indices, values) for values in poses[order].T], axis=1)


def _compensate_set(
    corrected: CorrectedReadings, raw: CorrectedReadings, layout: FrameArray, set_index: int
) -> CorrectedReadings:
    """Compensate each frame of one pattern set. `raw` lacks the corrections that the check detected."""
    options, patterns, row_shape = layout.config.options.motion, corrected.patterns, corrected.readings.shape[:-1]
    known_poses, count = _select_known_poses(layout, set_index), get_displayed_count(layout.config)
    should_detect = known_poses is None and _should_detect(corrected, layout)
    if not (should_detect or options.sweep or known_poses is not None):
        return corrected
    indices = _compute_display_indices(corrected, layout)
    is_suspected = should_detect and bool(
        options.motion or (has_symptoms(corrected) and patterns.pixels <= MAX_COSTLY_TEST_PIXELS)
    )
    detector = MotionDetector(patterns, _convert_to_times(indices), options.sweep)
    shape = (-1, row_shape[-1] if layout.has_channel_axis else 1, len(patterns))
    raw_frames, frames = raw.readings.reshape(shape), corrected.readings.reshape(shape).copy()
    raw_offsets, offsets = (_expand_offsets(readings).reshape(frames.shape[:2]) for readings in (raw, corrected))
    poses = np.zeros((len(frames), count, 3)) if known_poses is None else known_poses.copy()
    detected, keeps_corrections, stills = list[MotionEstimate](), False, dict[tuple[int, int], StillFrame]()
    for index, channels in enumerate(frames):
        versions, estimate = (raw_frames[index].mean(axis=0), channels.mean(axis=0)), None
        if should_detect and (estimate := detector.detect_motion(*versions, is_suspected)):
            detected.append(estimate)
            poses[index] = _resample_poses(estimate.model.operator.poses, indices, count)
        elif options.sweep or poses[index].any():
            estimate = detector.apply_path(poses[index, indices], *versions)
        if estimate is None:
            keeps_corrections |= bool(is_changed(*versions))
            continue
        keeps_corrections |= estimate.needs_corrections
        ratio = estimate.ratio if len(channels) == 1 else None
        for channel, readings in enumerate(channels if estimate.needs_corrections else raw_frames[index]):
            offset = None if np.isnan(raw_offsets[index, channel]) else float(raw_offsets[index, channel])
            stills[index, channel] = compensate_readings(estimate.model, ratio, readings, offset)
    if not stills:
        return corrected
    images = np.full((*offsets.shape, *patterns.shape), np.nan)
    for row, still in stills.items():
        frames[row], offsets[row], images[row] = still
    message = describe_motion(detected, len(frames)) if detected else None
    changes: dict[str, Any] = {
        "readings": frames.reshape(corrected.readings.shape),
        "offset": None if np.isnan(offsets).any() else offsets.reshape(row_shape),
        "report": corrected.report and update_report(corrected.report, message, keeps_corrections),
    }
    path = convert_to_path(poses, patterns.shape).reshape(*row_shape[: len(row_shape) - layout.has_channel_axis], -1, 3)
    return CompensatedReadings(
        **vars(corrected) | changes, path=path, images=images.reshape(*row_shape, *patterns.shape)
    )


def _compensate_video(
    sets: list[CorrectedReadings], raw_sets: list[CorrectedReadings], layout: FrameArray
) -> list[CorrectedReadings]:
    """Return the `sets` of a video without the change within each frame, if its adjacent frames predict one."""
    period, patterns = layout.config.patterns.period, [corrected.patterns for corrected in sets]
    lengths = {len(item) for item in (*patterns, layout.config.patterns)}
    if len(layout.frames.values) < MIN_FRAME_COUNT or len(lengths) > 1 or min(lengths) < MIN_READING_COUNT:
        return sets
    frames, raw_frames = (MeasurementBatch.from_sets(s, layout.config.patterns).readings for s in (sets, raw_sets))
    frames, raw_frames = (array.reshape(len(array), -1, array.shape[-1]) for array in (frames, raw_frames))
    has_drift = ~is_changed(raw_frames, frames).any(axis=1)
    times = [_convert_to_times(_compute_display_indices(corrected, layout)) for corrected in sets]
    mean_change = IntraFrameChange(frames.mean(axis=1), has_drift, patterns, times)
    if (fractions := mean_change.estimate_fractions(raw_frames.mean(axis=1))) is None:
        return sets
    channels = (IntraFrameChange(channel, has_drift, patterns, times) for channel in frames.swapaxes(0, 1))
    changes = np.stack([channel.predict_change(fractions) for channel in channels], axis=1)
    message = "The scene changes during each frame. The images show it at mid-frame."
    return [
        replace(
            corrected,
            readings=corrected.readings - changes[index::period].reshape(corrected.readings.shape),
            report=corrected.report and update_report(corrected.report, message, keeps_corrections=True),
        )
        for index, corrected in enumerate(sets)
    ]


def compensate_motion(
    sets: list[CorrectedReadings], layout: FrameArray, get_uncorrected: Callable[[], list[CorrectedReadings]]
) -> list[CorrectedReadings]:
    """Return the readings of each pattern set as they would be for a still scene.

    `get_uncorrected` returns the `sets` without the corrections that the check detected.
    """
    if (options := layout.config.options.motion).motion is False and not options.sweep:
        return sets
    raw_sets = get_uncorrected() if any(map(has_symptoms, sets)) else sets
    # Where the check has dropped readings, only its version is usable.
    raw_sets = [b if a.readings.shape == b.readings.shape else a for a, b in zip(sets, raw_sets, strict=True)]
    is_changing_video = layout.is_video and not (layout.config.axes.average or layout.is_complex)
    if is_changing_video and options.motion is None and not options.sweep and all(map(_is_detection_allowed, sets)):
        return _compensate_video(sets, raw_sets, layout)
    return [_compensate_set(*pair, layout, index) for index, pair in enumerate(zip(sets, raw_sets, strict=True))]
