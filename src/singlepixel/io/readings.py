"""Read detector readings and raw traces from files."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.atomic_write import PathLike
from singlepixel.errors import InputError
from singlepixel.io import column_roles
from singlepixel.io.columns import COMPLEX_PART_NAMES, MAX_DETECTOR_COLUMNS, ColumnSelector, ColumnSpec
from singlepixel.io.file_access import prefix_errors_with_path
from singlepixel.io.position_lists import arrange_position_list, find_named_positions, remove_axis_labels
from singlepixel.io.table import DataTable, ParseHints, validate_finite_values
from singlepixel.io.text.header_detection import MIN_WAVELENGTH_NM, extract_numeric_header
from singlepixel.io.text.line_format import omit_missing_reading_hint
from singlepixel.io.variables import select_readings_table
from singlepixel.patterns import Patterns, Schedule
from singlepixel.preprocessing.layouts import arrange_readings, get_grid_layouts, get_position_grid

MAX_VALUES = 2**28
_WAVELENGTH = re.compile(r"(\d+[.,]?\d*(?:[eE][-+]?\d+)?) ?(?:nm)?")
_INDEX_PAIR_NAMES = ("u", "v")
_LOGGER = logging.getLogger(__name__)


@dataclass(frozen=True)
class FileReadings:
    """The readings in a file, with the meaning of their leading axis."""

    values: NDArray
    leading_axis: Literal["frames", "channels"] | None = None
    """Selected columns are channels, and the rows of a stored array are frames."""
    names: list[str] = field(default_factory=list)
    """The channel names, which are empty strings if the file has none."""

    @property
    def wavelengths(self) -> NDArray | None:
        """The channel names as numbers, if they are wavelengths in nanometres."""
        values = [float(match[1].replace(",", ".")) for name in self.names if (match := _WAVELENGTH.fullmatch(name))]
        return np.array(values) if len(values) == len(self.names) > 1 and min(values) >= MIN_WAVELENGTH_NM else None


def _open_table(path: Path, hints: ParseHints, is_trace: bool = False) -> DataTable:
    """Return the variable in the file that holds the readings, without a numeric header."""
    table = select_readings_table(path, hints, is_trace)
    if not is_trace and (size := table.values.size) > MAX_VALUES:
        raise InputError(f"{path} has {size} values, which exceeds the limit of 2^28; a raw trace needs `trace=True`")
    if is_trace and table.values.shape[0] < table.values.shape[-1]:  # a first row of times is one of the channels
        return table
    with prefix_errors_with_path(path):
        return extract_numeric_header(table, hints, raise_if_ambiguous=not is_trace)


def _sort_oldest_first(path: Path, table: DataTable, hints: ParseHints) -> DataTable:
    """Return `table` with its rows reversed if its clock or index runs backwards."""
    shape = table.values.shape
    is_reversed = table.is_newest_first if hints.newest_first is None else hints.newest_first
    if hints.newest_first is None and is_reversed is False and shape not in hints.grid_shapes:
        has_columns = len(shape) == 2 and shape[1] > 1 and (table.names or shape[1] <= MAX_DETECTOR_COLUMNS)
        heads = ColumnSelector(path, table).get_heads() if has_columns else []
        is_reversed = column_roles.is_newest_first(heads, table.timestamp_direction)
    if is_reversed is None:
        raise InputError(
            f"a clock or an index in {path} decreases: specify `newest_first=True` if the last row was measured "
            "first, and otherwise `newest_first=False`"
        )
    if not is_reversed:
        return table
    _LOGGER.info("Reversing the rows of %s, which are stored newest first", path)
    return replace(table, values=table.values[...][::-1])


def _remove_clock_rows(path: Path, values: NDArray, header: bool | None) -> NDArray:
    """Return a matrix without its rows of times or indices: those beside a single signal, or one above the frames."""
    directions = [column_roles.get_counter_direction("", row) for row in values[:MAX_DETECTOR_COLUMNS]]
    if header is False or not (clock_rows := [index for index, sign in enumerate(directions) if sign > 0]):
        return values
    if len(clock_rows) != len(values) - 1:
        if clock_rows != [0]:
            return values
        if not header and values[0, 0] != 0 and np.any(values[0] % 1):
            raise InputError(
                f"the first row of {path} increases, and could be times or a frame: specify `header=True` for times, "
                "or `header=False`"
            )
    _LOGGER.info("Skipping row %s of %s: times or indices", ", ".join(map(str, clock_rows)), path)
    return np.delete(values, clock_rows, axis=0)


def _load_stored_array(path: Path, table: DataTable, hints: ParseHints) -> NDArray:
    """Return `table` in its stored shape, without rows of times and leading index columns."""
    table.validate_columns(path)
    values, counts = np.asarray(table.values[...]), hints.expected_counts
    if values.ndim == 2 and min(values.shape) > 1 and values.shape not in hints.grid_shapes:
        if values.shape[1] > MAX_DETECTOR_COLUMNS or values.shape[1] in counts:
            values = _remove_clock_rows(path, values, hints.header)
        if values.shape[1] not in counts:
            values = values[:, _count_index_columns(values, counts) :]
    values = validate_finite_values(np.atleast_1d(np.squeeze(values)), f"the readings in {path}", hints.allow_missing)
    return np.array(values, np.result_type(values, float))


def _read_columns(selector: ColumnSelector, indices: list[int]) -> FileReadings:
    """Return the columns `indices`, as channels if there are several."""
    selector.log_selection(indices)
    values, names = selector.stack_columns(indices), [selector.names[index] for index in indices]
    return FileReadings(values[0], None, names) if len(values) == 1 else FileReadings(values, "channels", names)


def _load_by_position(
    path: Path, table: DataTable, grid: tuple[int, ...], column: ColumnSpec, hints: ParseHints
) -> FileReadings | None:
    """Return the readings, in raster order or as a grid, if `table` also holds their positions; otherwise None."""
    with prefix_errors_with_path(path):
        positions = find_named_positions(table, grid)
        values = None if positions or column is not None else arrange_position_list(table, grid)
    if values is not None:
        _LOGGER.info("Using the first two columns of %s as positions", path)
        return FileReadings(_load_stored_array(path, replace(table, values=values), hints))
    if column is None and (matrix := remove_axis_labels(table, hints.grid_shapes)):
        _LOGGER.info("Skipping the coordinates around the matrix in %s", path)
        return FileReadings(_load_stored_array(path, matrix, hints))
    if positions is None:
        return None
    (position_columns, order), selector = positions, ColumnSelector(path, table, allow_missing=hints.allow_missing)
    selector.stack_columns(position_columns)  # raises an error for an invalid cell, or a sign that was not read
    _LOGGER.info(
        "Using the columns %s of %s as positions", " and ".join(table.names[n] for n in position_columns), path
    )
    readings = _read_columns(selector, selector.select_columns(column, exclude=position_columns))
    return replace(readings, values=readings.values[..., order])


def _count_index_columns(values: NDArray, counts: tuple[int, ...]) -> int:
    """Return how many columns of frame indices or times precede rows whose length is one of `counts`."""
    for count in (count for count in (1, 2) if values.shape[1] - count in counts):
        leading_columns = np.asarray(values[:, :count]).T
        if all(
            column_roles.is_mostly_increasing(column) or column.tolist() in ([0, 1], [1, 2])
            for column in leading_columns
        ):
            return count
    return 0


def _has_one_run_per_row(table: DataTable, counts: tuple[int, ...]) -> bool:
    """Return whether the rows of `table` have the length of a run, after any leading index columns."""
    shape = table.values.shape
    return len(shape) == 2 and shape[1] > 1 and (shape[1] in counts or _count_index_columns(table.values, counts) > 0)


def _is_matrix(table: DataTable, counts: tuple[int, ...]) -> bool:
    """Return whether neither names nor the row count suggest that the columns of `table` are detectors."""
    return not table.names and table.values.shape[0] not in counts


def _has_detector_columns(table: DataTable, hints: ParseHints) -> bool:
    """Return False if the shape of `table` shows that it is a vector, a grid of positions, or frames in rows."""
    shape, counts = table.values.shape, hints.expected_counts
    if len(shape) != 2 or shape in hints.grid_shapes or _has_one_run_per_row(table, counts):
        return False
    if shape[0] == 1:
        return bool(table.names) and shape[1] <= MAX_DETECTOR_COLUMNS
    return not (shape[1] > MAX_DETECTOR_COLUMNS and _is_matrix(table, counts))


def _select_readings(
    path: Path, table: DataTable, frames_per_pattern: int, column: ColumnSpec, hints: ParseHints
) -> FileReadings | None:
    """Return the readings in the columns of `table`, or None if it is an array to take as it is stored."""
    if column is None and not _has_detector_columns(table, hints):
        return None
    counts = hints.expected_counts
    along_rows = _is_matrix(table, counts) and _has_one_run_per_row(table, counts)
    selector = ColumnSelector(path, table, along_rows, hints.allow_missing)
    if column is None and (indices := selector.find_named_pair(range(len(selector.names)), COMPLEX_PART_NAMES)):
        return FileReadings(np.array([1, 1j]) @ _read_columns(selector, indices).values)
    total = frames_per_pattern * selector.length
    is_row_per_pattern = total <= max(counts, default=0) if column is None else total in counts
    if is_row_per_pattern and (indices := selector.find_frame_columns(column, frames_per_pattern)):
        return FileReadings(_read_columns(selector, indices).values.T.ravel())
    is_stored_matrix = _is_matrix(table, counts) and not table.column_indices
    if column is None and is_stored_matrix and len(selector.find_detector_columns()) > 1:
        return None
    return _read_columns(selector, selector.select_columns(column))


def load_readings(
    path: PathLike,
    patterns: Patterns | Schedule | None = None,
    *,
    count: int | Sequence[int] | None = None,
    column: ColumnSpec = None,
    **options: Any,
) -> FileReadings:
    """Read a file as `read` does, and also return the meaning of the leading axis. `options` are those of `read`.

    `count` gives the possible numbers of values in a run, by default the number of patterns. It only resolves
    ambiguities: a file with another count is still read.
    """
    counts = tuple(n for n in np.atleast_1d(len(patterns or ()) if count is None else count).tolist() if n > 0)
    image_shape, grid_shapes = patterns.shape if patterns else (), tuple(get_grid_layouts(patterns))
    hints = ParseHints(**options, expected_counts=counts, image_shape=image_shape, grid_shapes=grid_shapes)
    table = _open_table(path := Path(path), hints)
    if (grid := get_position_grid(patterns)) and (readings := _load_by_position(path, table, grid, column, hints)):
        return replace(readings, values=arrange_readings(readings.values, patterns))
    table = _sort_oldest_first(path, table, hints)
    frames_per_pattern = patterns.sets[0].frames_per_pattern if patterns else 1
    if readings := _select_readings(path, table, frames_per_pattern, column, hints):
        is_single_channel = readings.values.ndim == 1
        return replace(readings, values=arrange_readings(readings.values, patterns)) if is_single_channel else readings
    values = arrange_readings(_load_stored_array(path, table, hints), patterns)
    return FileReadings(values, "frames" if values.ndim > 1 else None)


def read(
    path: PathLike,
    patterns: Patterns | Schedule | None = None,
    *,
    column: ColumnSpec = None,
    variable: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    dtype: str | None = None,
    header: bool | None = None,
    newest_first: bool | None = None,
    allow_missing: bool = False,
) -> NDArray:
    """Read the detector readings in a file, ignoring clocks, counters, labels and units.

    Parameters
    ----------
    path : path
        Text, a spreadsheet, .json, .npy, .npz, .mat, .h5, .tdms, .wav, or raw binary numbers.
    patterns : Patterns or Schedule, optional
        Their count distinguishes a numeric header from readings, and one variable from another. They also allow pairs
        and phase steps to be stored as columns, raster scans and blocks by position, and Fourier runs as coefficients.
    column : str, int or a list of them, optional
        A column's name or 0-based index, or "all" for every column that could be a detector.
    variable : str, optional
        The array, data set, channel or sheet to read.
    decimal : {".", ","}, optional
        The decimal mark, if it is ambiguous.
    encoding : str, optional
        The text encoding, such as "cp1252". The default is UTF-8, or UTF-16 if the file has its byte order mark.
    dtype : str, optional
        The data type of a file of raw binary numbers, such as "float64", "int16" or ">f4".
    header : bool, optional
        Whether a numeric first row is a header, if that is ambiguous.
    newest_first : bool, optional
        Whether the rows are in reverse order of time. By default, a clock or an index in the file decides.
    allow_missing : bool
        Return NaN for a malformed line, an empty cell or an overload, instead of raising an error.

    Returns
    -------
    ndarray
        Shape (len,), or (n, len) for several frames or columns. Other arrays keep their stored shape. Complex values
        stay complex.

    Raises
    ------
    InputError
        If the file is unreadable, malformed or ambiguous. The message names the keyword that resolves an ambiguity.

    Examples
    --------
    >>> with open("log.txt", "w") as log:
    ...     print("millis,light", "1000,1.27V", "1037,0.62V", "1075,0.75V", sep="\\n", file=log)
    >>> sp.read("log.txt")
    array([1.27, 0.62, 0.75])
    """
    options: dict[str, Any] = {"variable": variable, "decimal": decimal, "encoding": encoding, "dtype": dtype}
    options |= {"header": header, "newest_first": newest_first, "allow_missing": allow_missing}
    return load_readings(path, patterns, column=column, **options).values


@omit_missing_reading_hint()
def read_indices(path: PathLike, columns: ColumnSpec = None) -> NDArray:
    """Read the indices of the displayed patterns: shape (K,) from one integer column, or (K, 2) from two."""
    table = _open_table(Path(path), ParseHints(is_index_list=True), is_trace=True)
    shape = table.values.shape
    selector = ColumnSelector(path, table, along_rows=len(shape) == 2 and shape[0] <= 2 < shape[1] and not table.names)
    if columns is None:
        integer_columns = [
            index for index in range(len(selector.names)) if not np.any(selector.read_samples(index) % 1)
        ]
        if not 0 < len(integer_columns) <= 2:
            raise InputError(f"{path} has {len(integer_columns)} integer columns: select one or two with `column=`")
        integer_columns = selector.find_named_pair(integer_columns, _INDEX_PAIR_NAMES) or integer_columns
    indices = selector.stack_columns(integer_columns if columns is None else selector.select_columns(columns))
    return indices[0] if len(indices) == 1 else indices.T


def open_trace(path: PathLike, **options: Any) -> ColumnSelector:
    """Open a raw trace, whose longer axis is time, without loading it. `options` are the fields of `ParseHints`."""
    table = _open_table(Path(path), hints := ParseHints(**options), is_trace=True)
    if hints.allow_missing:
        raise InputError("`allow_missing=True` applies to readings, and cannot be combined with `trace=True`")
    if len(shape := table.values.shape) == 2 and shape[0] < shape[1]:
        return ColumnSelector(path, table, along_rows=True)
    return ColumnSelector(path, _sort_oldest_first(Path(path), table, hints))
