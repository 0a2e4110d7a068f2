"""Explain why the number of readings differs from the number of displayed masks."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.detection import MIN_SAMPLE_COUNT
from singlepixel.errors import InputError, format_keywords
from singlepixel.pipeline.acquisition_config import AcquisitionConfig, RawFrames
from singlepixel.preprocessing.layouts import get_position_grid

_MIN_DARK_CONTRAST = 6.0
"""In median absolute deviations of the readings below their median: 4 standard deviations, for Gaussian values."""
_MAX_GROUP_VARIANCE = 0.25
"""Of the sums of consecutive frames, relative to that of independent frames."""


def _count_leading_dark_readings(row: NDArray, config: AcquisitionConfig) -> int:
    """Return how many readings at the start of `row` are far below the others, although their masks are not dark."""
    patterns = config.patterns.sets[0]
    # Differences have no dark level, and a scan may begin at a dark part of the scene.
    if patterns.is_signed or get_position_grid(patterns) or not patterns.sums[0] or config.playlist.calibration:
        return 0
    row = -row if config.corrections.invert else row
    depth = (median := np.median(row)) - row[0]
    if depth <= _MIN_DARK_CONTRAST * np.median(abs(row - median)):
        return 0
    return int(np.argmax(row > row[0] + depth / 4))


def _has_consecutive_frames(row: NDArray, group_size: int) -> bool:
    """Return whether `row` has all frames of each pattern in succession, whose sum is the same for every pattern."""
    groups = row[: len(row) - len(row) % group_size].reshape(-1, group_size)[1:]  # without the all-on pattern
    return len(groups) < 2 or bool(groups.sum(axis=1).var() < _MAX_GROUP_VARIANCE * group_size * groups.var())


def _describe_short_run(row: NDArray, config: AcquisitionConfig, lag: int) -> str:
    """Advise `partial=True` only if the check finds that `row` then matches the first patterns."""
    fix: dict[str, Any] = {"partial": True} | ({"lag": lag} if lag else {})
    if len(row) - lag < MIN_SAMPLE_COUNT:
        return "they are too few to check whether the run stopped early"
    frames = RawFrames(row, None, None, replace(config.corrections, **fix))
    try:
        report = config.preprocess_frames(frames, 0, True, None, None).report
    except InputError as error:
        return str(error)
    for finding in report.findings if report else []:
        if finding.action == "stop" and not finding.fix:
            return f"they are not just a run that stopped early. {finding.message}"
        fix |= finding.fix if finding.action == "stop" else {}
    return f"{format_keywords(fix)} uses a run that stopped early"


def _describe_cause(values: NDArray, config: AcquisitionConfig, length: int) -> str:
    """Return the likely layout of `values` with the keywords that read it."""
    patterns, count = config.patterns.sets[0], values.shape[-1]
    row, group_size = values.reshape(-1, count)[0].real, patterns.frames_per_pattern
    row = np.where(np.isfinite(row), row, np.nanmedian(row))
    if values.ndim > 1 and patterns.orders and count <= max(patterns.shape) and values.shape[-2] <= max(patterns.shape):
        return "`table=True` reads a table of Walsh coefficients; flatten any other matrix in display order"
    if values.ndim > 1 and math.prod(values.shape[-2:]) == length:
        return f"the {values.shape[-2:]} matrix has one reading for each pattern: flatten it in display order"
    if count * group_size == length and not _has_consecutive_frames(row, group_size):
        if patterns.phases:
            single = "one value for each frequency must be its complex coefficient"
        else:
            single = 'for their differences, use patterns with the coding "signed"'
        return f"each pattern has {group_size} frames: give one file for each, with `pairing='halves'`; {single}"
    if count > length and count % length == 0:
        pairs = 'for a frame and its complement, use patterns with the coding "pairs"; ' * (count == 2 * length)
        return f"{pairs}`video=True` cuts a long run into frames" + "; `trace=True` reads a raw recording" * (not pairs)
    if count > 2 * length:
        return "`trace=True` reads a raw recording"
    dark_count = _count_leading_dark_readings(row, config)
    prefix = f"the first {dark_count} are dark: " * bool(dark_count)
    if (extra_count := count - dark_count - length) < 0:
        return prefix + _describe_short_run(row, config, dark_count)
    if dark_count:
        return f"{prefix}add `lag={dark_count}`" + f", and remove the last {extra_count}" * bool(extra_count)
    return f"if the first {extra_count} were recorded before the first pattern, add `lag={extra_count}`"


def create_count_error(values: NDArray, config: AcquisitionConfig, length: int) -> InputError:
    """Return the error for `values` whose last axis does not have the `length` of a frame."""
    lag, noun = config.corrections.lag, "patterns" if config.frame_playlist.is_identity else "exported frames"
    actual = f"there are {values.shape[-1]} readings" + f" with a lag of {lag}" * (lag != 0)
    return InputError(f"{actual} but {length} {noun}; {_describe_cause(values, config, length)}")
