"""Classify a column or a variable as a clock, an instrument setting, or a possible detector signal.

A signal can be constant (a saturated detector) or rise with restarts (a raster scan of a ramp), so neither of those
shapes is enough to exclude it.
"""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray

MAX_INSPECTED_ROWS = 10_000
"""Only this many leading rows are used to classify a column."""
MIN_COUNTER_STEPS = 11
"""Independent readings increase this many times in succession with a probability below 1e-8."""


def _compile_names(names: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{names})(?![a-z])", re.IGNORECASE)


_CLOCK_NAME = _compile_names(
    r"^(?:t|ms|us|millis|micros|elapsed|x_value|x-axis|seconds?)|(?:up|date)?time(?:stamp)?|epoch|zeit|temps|tiempo|tempo"
)
_AMBIGUOUS_CLOCK_NAME = re.compile(
    r"^T(?![A-Za-z])(?![\W_]*[mu\u00b5\u03bc]?s(?![a-z]))|(?i:\u00b0|deg|^t[\W_]+[ck]\W*$|remain|left|temps$)"
)
"""A clock's name that can also mean a temperature, a transmittance or a countdown."""
_INDEX_NAME = _compile_names(r"^(?:index|idx|i|k|n|no|nr|number|id|sample|pattern|step|frame|seq)")
_SETTING_NAME = _compile_names(
    r"gain|range|status|flags?|mode|exposure|rate|^(?:channel|ch|sensor|pin|run|frame|id|trial|repeat)$"
)
_SIGNAL_NAME = _compile_names(
    r"signals?|readings?|measurements?|(?:photo)?(?:diode|detector)|a?pd|pmt|light|intensity|volt(?:s|age)?"
    r"|(?<=[(\[])[pnu\u00b5\u03bcm]?[VAW](?=[)\]])"
)


def _compute_steps(values: Any) -> NDArray:
    """Return the differences between consecutive leading values, ignoring those next to a missing value."""
    with np.errstate(invalid="ignore"):
        steps = np.diff(np.real(values[:MAX_INSPECTED_ROWS]).astype(float))
    return steps[np.isfinite(steps)]


def _get_base_name(name: str) -> str:
    """Return the last part of a dotted variable name."""
    return re.sub(r"^(?:\w+\.)+(?=\w)", "", name)


def is_signal_name(name: str) -> bool:
    """Return whether `name` is typical of a detector, or has the unit of a voltage, a current or a power."""
    return bool(_SIGNAL_NAME.search(_get_base_name(name)))


def _is_clock_name(name: str) -> bool:
    return bool(_CLOCK_NAME.search(_get_base_name(name))) and not is_signal_name(name)


def is_counter_name(name: str) -> bool:
    """Return whether `name` is typical of a clock or an index."""
    return _is_clock_name(name) or (bool(_INDEX_NAME.search(_get_base_name(name))) and not is_signal_name(name))


def is_evenly_spaced(values: Any) -> bool:
    """Return whether there are at least three values, with a constant nonzero step."""
    steps = _compute_steps(values)
    return bool(len(steps) > 1 and steps[0] != 0 and np.allclose(steps, steps[0], atol=0))


def is_mostly_increasing(values: Any) -> bool:
    """Return whether `values` could be a clock: evenly spaced, or increasing except for stalls and restarts."""
    steps = _compute_steps(values)
    rise_count, fall_count = int(np.sum(steps > 0)), int(np.sum(steps < 0))
    return is_evenly_spaced(values) or rise_count >= max(MIN_COUNTER_STEPS, 20 * fall_count)


def get_counter_direction(name: str, values: Any, is_first_column: bool = True) -> int:
    """Return 1 for a clock or an index that increases, -1 for one that decreases, and 0 for a possible signal.

    The name identifies a counter, and so do steps of exactly 1. Otherwise the values must be monotonic, and the column
    must be unnamed or the first.
    """
    all_steps = _compute_steps(values)
    # "I" and "sample" also name signals, but an index has integer steps.
    has_counter_name = _is_clock_name(name) or (is_counter_name(name) and not np.any(all_steps % 1))
    for direction in (1, -1):
        steps = direction * all_steps
        rise_count, fall_count = int(np.sum(steps > 0)), int(np.sum(steps < 0))
        if has_counter_name and rise_count > 5 * fall_count and (direction > 0 or not fall_count):
            return direction
        if rise_count == 0 or not (is_evenly_spaced(values) or rise_count >= max(MIN_COUNTER_STEPS, 10 * fall_count)):
            continue
        is_forward, is_backward = steps >= 0, steps < 0
        forward_steps, backward_steps = steps[is_forward], steps[is_backward]
        is_index = np.all(forward_steps == 1) and np.all(backward_steps < -MIN_COUNTER_STEPS)
        is_monotonic = not fall_count and 2 * rise_count > len(steps) and (is_first_column or not name)
        if (is_index and not fall_count) or ((is_index or is_monotonic) and not is_signal_name(name)):
            return direction
    return 0


def is_constant(values: Any) -> bool:
    """Return whether the leading values are all equal."""
    return not _compute_steps(values).any()


def is_setting(name: str, values: Any) -> bool:
    """Return whether a column is constant and has the name of an instrument setting, such as "gain"."""
    return bool(_SETTING_NAME.search(_get_base_name(name))) and not is_signal_name(name) and is_constant(values)


def is_newest_first(columns: Iterable[tuple[str, Any]], timestamp_direction: int = 0) -> bool | None:
    """Return whether the counters among the (name, values) `columns` run backwards, or None if that is ambiguous.

    `timestamp_direction` is that of the times of day in the rows, or 0. Only a clock decides: an index or an unnamed
    column also decreases in a countdown, or in a list of the patterns that were shown. Nor does a column decide that
    has an ambiguous name such as "T", or that decreases in rare steps, as an integration time can.
    """
    clock_directions, other_directions, has_ambiguous_decrease = {timestamp_direction}, set[int](), False
    for name, values in columns:
        steps = _compute_steps(values)
        if _is_clock_name(name):
            direction = get_counter_direction(name, values)
            if _AMBIGUOUS_CLOCK_NAME.search(_get_base_name(name)):
                has_ambiguous_decrease |= direction < 0
            elif direction < 0 and 2 * np.count_nonzero(steps) < len(steps):
                has_ambiguous_decrease = True
            else:
                clock_directions.add(direction)
        elif (is_counter_name(name) or not name) and len(steps) >= MIN_COUNTER_STEPS:
            other_directions.add(get_counter_direction(name, values))
    if clock_directions - {0}:
        return None if {1, -1} <= clock_directions else -1 in clock_directions
    return None if has_ambiguous_decrease or other_directions - {0} == {-1} else False
