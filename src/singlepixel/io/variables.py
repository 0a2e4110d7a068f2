"""Select one of the named arrays of a file. If several could be the one that is needed, the user must choose."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from singlepixel.errors import InputError
from singlepixel.io import column_roles
from singlepixel.io.array_formats import read_tables
from singlepixel.io.columns import COMPLEX_PART_NAMES, MAX_DETECTOR_COLUMNS, match_name_pair
from singlepixel.io.lazy_array import LazyArray
from singlepixel.io.table import DataTable, ParseHints

Tables = dict[str, DataTable]
_MIN_RUN_FRACTION = 0.25
"""An array with fewer values than this fraction of a run is calibration or metadata, unless its name says otherwise."""
_LOGGER = logging.getLogger(__name__)


def _filter_by_name(tables: Tables, name: str) -> Tables:
    """Return the tables whose path equals `name`, or else ends with it. Slashes and dots both separate components."""
    paths, query = {key: "." + key.replace("/", ".") for key in tables}, "." + name.strip("/").replace("/", ".")
    keys = [key for key in tables if paths[key] == query] or [key for key in tables if paths[key].endswith(query)]
    return {key: tables[key] for key in keys}


def _format_tables(tables: Tables) -> str:
    return ", ".join(f"{key} {tuple(table.values.shape)}" for key, table in list(tables.items())[:12])


def _select_table(
    path: Path, all_tables: Tables, variable: str | None, *filters: Callable[[str, DataTable], bool]
) -> tuple[str, DataTable]:
    tables = all_tables
    if variable is not None:
        # The channels of a TDMS group form one table, and each can also be selected as a variable.
        channels = {
            f"{key}.{name}": DataTable(table.values[:, index], [name])
            for key, table in all_tables.items()
            for index, name in enumerate(table.names if not table.column_indices else ())
        }
        if not (tables := _filter_by_name(all_tables, variable) or _filter_by_name(channels, variable)):
            raise InputError(f"{path} has no variable {variable!r}; it has {_format_tables(all_tables | channels)}")
    for is_kept in filters:
        if len(tables) > 1:
            tables = {key: table for key, table in tables.items() if is_kept(key, table)} or tables
    if len(tables) > 1:
        raise InputError(
            f"{path} has several candidate variables: {_format_tables(tables)}. Select one with `variable=`"
        )
    ((name, table),) = tables.items()
    if len(all_tables) > 1:
        _LOGGER.info("Using variable %s of %s", _format_tables(tables), path)
    return name, table


def select_table(path: Path, hints: ParseHints, *filters: Callable[[str, DataTable], bool]) -> DataTable:
    """Return the table that `hints.variable` names, or else the only one that remains after filtering.

    `filters` are predicates of (name, table), applied in order. One that no remaining table satisfies is skipped.
    """
    return _select_table(path, read_tables(path, hints), hints.variable, *filters)[1]


def _is_clock(name: str, table: DataTable) -> bool:
    return table.values.ndim == 1 and bool(column_roles.get_counter_direction(name, table.values))


def _is_readings_candidate(name: str, table: DataTable, hints: ParseHints, is_trace: bool) -> bool:
    """Return False for masks, a scene and short metadata. A wrong count is no reason: readings can be lost."""
    shape = tuple(length for length in table.values.shape if length > 1)
    if column_roles.is_signal_name(name) or shape in hints.grid_shapes:
        return True
    if is_trace or not hints.expected_counts:
        return len(shape) == 1 or (len(shape) == 2 and (not is_trace or min(shape) <= MAX_DETECTOR_COLUMNS))
    mask_count = table.values.size / math.prod(hints.image_shape)
    is_masks = len(shape) > 1 and mask_count in shape and mask_count >= min(hints.expected_counts) / 2
    if hints.image_shape and (is_masks or shape == hints.image_shape):
        return False
    return bool(table.values.size >= _MIN_RUN_FRACTION * min(hints.expected_counts))


def _is_measurement_matrix(table: DataTable, tables: Tables) -> bool:
    """Return whether `table` has one mask for each value of a vector in `tables`, judging only by their shapes.

    A stack of frames of that length has far fewer frames than a mask has pixels.
    """
    shape = table.values.shape
    lengths = (other.values.size for other in tables.values() if other.values.ndim == 1)
    return len(shape) == 2 and any(length in shape and min(shape) >= _MIN_RUN_FRACTION * length for length in lengths)


def _combine_complex_parts(tables: Tables) -> Tables:
    """Return `tables` with two variables named as a real and an imaginary part replaced by one complex variable."""
    if not (keys := [list(tables)[index] for index in match_name_pair(list(tables), COMPLEX_PART_NAMES)]):
        return tables
    real, imaginary = (tables[key].values for key in keys)
    if real.shape != imaginary.shape:
        return tables
    values = LazyArray(real.shape, np.dtype(complex), lambda index: real[index] + 1j * imaginary[index])
    return {key: table for key, table in tables.items() if key not in keys} | {" + i ".join(keys): DataTable(values)}


def select_readings_table(path: Path, hints: ParseHints, is_trace: bool) -> DataTable:
    """Return the variable that `hints` name, or else the only one that could hold the readings or the trace."""
    tables = read_tables(path, hints)
    name, table = _select_table(
        path,
        tables if hints.variable or is_trace else _combine_complex_parts(tables),
        hints.variable,
        lambda _, table: table.values.size > 1,
        lambda name, table: _is_readings_candidate(name, table, hints, is_trace),
        lambda name, table: (
            bool(hints.image_shape) or column_roles.is_signal_name(name) or not _is_measurement_matrix(table, tables)
        ),
        lambda name, table: not _is_clock(name, table),
    )
    if hints.variable is None and column_roles.is_counter_name(name) and _is_clock(name, table):
        raise InputError(f"{path} has no readings, only the clock or index {name!r}; to read it, specify `variable=`")
    clocks = [
        (key, other.values)
        for key, other in tables.items()
        if key != name and column_roles.is_counter_name(key) and other.values.shape == table.values.shape[:1]
    ]
    return replace(table, is_newest_first=column_roles.is_newest_first(clocks))
