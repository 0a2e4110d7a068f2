"""Detect whether the first numeric row of a table is a header: column indices from pandas, wavelengths or times."""

from dataclasses import replace

import numpy as np

from singlepixel.errors import InputError
from singlepixel.io.column_roles import MIN_COUNTER_STEPS, is_evenly_spaced, is_mostly_increasing
from singlepixel.io.table import DataTable, ParseHints

MIN_WAVELENGTH_NM = 100


def _is_index_header(table: DataTable, hints: ParseHints) -> bool | None:
    """Return whether a first row of 0, 1, 2... is a header, or None if that is ambiguous."""
    (row_count, column_count), head = table.values.shape, table.values[:1000].real
    if column_count > MIN_COUNTER_STEPS:
        return True
    if hints.is_whole_runs(row_count):
        return False
    # It may be data if it is below another header, or if an index column starts in it.
    may_be_data = table.has_header or any(map(is_evenly_spaced, head.T))
    if hints.is_whole_runs(row_count - 1) or column_count > 2:
        return None if may_be_data else True
    has_fractional_column = (np.mean(head[1:] % 1 != 0, axis=0) > 0.5).any()
    return None if has_fractional_column and not table.has_header else False


def _is_axis_header(table: DataTable, hints: ParseHints) -> bool | None:
    """Return whether the first row is an increasing axis of wavelengths or times, or None if that is ambiguous."""
    (row_count, column_count), first, rest = table.values.shape, table.values[0].real, table.values[1:1000].real
    steps = np.diff(first)
    if table.has_header or column_count < 2 or hints.is_whole_runs(row_count) or not (steps > 0).all():
        return False
    if row_count > 3 and any(is_mostly_increasing(table.values[:, index]) for index in (0, -1)):
        return False
    is_distinct = not (np.diff(rest[0]) > 0).all()  # the second row does not increase too
    is_uniform = column_count > 2 and steps.max() < 1.25 * steps.min()
    is_long = is_distinct and column_count > MIN_COUNTER_STEPS
    is_outlier = (first > 3 * abs(rest).max(axis=0)).all() or (3 * first < rest.min(axis=0)).all()
    is_in_range, is_extra_row = first[0] >= MIN_WAVELENGTH_NM, hints.is_whole_runs(row_count - 1)
    is_spectral = is_in_range and (is_outlier or (is_uniform and is_distinct))
    if ((is_spectral or is_long) and is_extra_row) or (is_uniform and (is_long or (is_spectral and is_outlier))):
        return True
    return None if is_spectral or (is_in_range and is_uniform and is_extra_row) else False


def extract_numeric_header(table: DataTable, hints: ParseHints, raise_if_ambiguous: bool = True) -> DataTable:
    """Return `table` with its first row moved to the column names, if that row is a header.

    If the row is probably a header but `hints` do not confirm it, raise `InputError`, or keep the row as data.
    """
    if not table.first_row or len(table.values) < 2 or table.values.shape in hints.grid_shapes:
        return table
    indices = table.column_indices
    is_index_row = any(table.first_row == list(map(str, expected)) for expected in (indices, range(len(indices))))
    if hints.header is None and table.values[1:].shape in hints.grid_shapes and is_index_row:
        is_header: bool | None = True
    elif hints.header is None:
        with np.errstate(invalid="ignore"):
            is_header = (_is_index_header if is_index_row else _is_axis_header)(table, hints)
    else:
        is_header = hints.header and (is_index_row or not table.has_header)
    if is_header is None and raise_if_ambiguous:
        row = ", ".join(table.first_row[:5])
        raise InputError(
            f"its first row, {row}, could be readings or a header: specify `header=False` or `header=True`"
        )
    if not is_header:
        return table
    return replace(table, values=table.values[1:], names=[] if is_index_row else table.first_row, first_row=[])
