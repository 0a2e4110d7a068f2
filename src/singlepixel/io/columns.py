"""Select the detector columns of a table. Readings files, traces, calibration files and streams all use these rules."""

import logging
import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray, to_real_array
from singlepixel.errors import InputError
from singlepixel.io import column_roles
from singlepixel.io.file_access import format_encoding_hint
from singlepixel.io.table import DataTable, validate_finite_values
from singlepixel.timing.chunked_signal import ChunkedSignal

Column = str | int
"""A column's name or 0-based index."""
ColumnSpec = Column | Sequence[Column] | None
"""One column, several, "all" for every detector column, or None for the only detector column."""
MAX_DETECTOR_COLUMNS = 8
"""A table with more columns is treated as a matrix, not as alternative detectors."""

PAIR_NAMES = ("pos(itive)?|plus", "neg(ative)?|minus")
COMPLEX_PART_NAMES = ("re(al)?", "im(ag(inary)?)?")
"""The words that identify the real and the imaginary part of complex readings."""
_LOGGER = logging.getLogger(__name__)


def parse_column_spec(column: ColumnSpec) -> ColumnSpec:
    """Split a comma-separated string such as "R,G,B" into a list. Return any other value unchanged."""
    return column.split(",") if isinstance(column, str) and "," in column else column


def is_multi_column(column: ColumnSpec) -> bool:
    """Return whether `column` is "all" or a list of columns."""
    return column == "all" or isinstance(column, list | tuple)


def match_name_pair(names: Sequence[str], patterns: tuple[str, str]) -> list[int]:
    """Return the index of the only name with each of two words, which are regular expressions, or else []."""
    first, second = (
        [index for index, name in enumerate(names) if re.search(rf"(?i)(?<![a-z])({pattern})(?![a-z])", name)]
        for pattern in patterns
    )
    return first + second if len(first) == len(second) == 1 and first != second else []


def _normalize_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class ColumnSelector:
    """Selects and reads the columns of `table`, or its rows if `along_rows`. Errors call the table `source`.

    Methods take and return indices among the numeric columns. A `Column` index counts all columns of the file.
    """

    def __init__(self, source: object, table: DataTable, along_rows: bool = False, allow_missing: bool = False) -> None:
        self._source, self._table, self._along_rows, self._allow_missing = source, table, along_rows, allow_missing
        shape = table.values.shape
        if len(shape) not in (1, 2):
            raise InputError(f"{source} contains an array of shape {shape}, which has no columns")
        count = 1 if len(shape) == 1 else shape[0 if along_rows else 1]
        self.names = table.names if table.names and not along_rows else [""] * count
        self._file_indices = table.column_indices if table.column_indices and not along_rows else list(range(count))
        self.length = shape[-1] if along_rows else shape[0]

    def _read_slice(self, index: int, part: slice) -> Any:
        values = self._table.values
        return values[(part,) if values.ndim == 1 else (index, part) if self._along_rows else (part, index)]

    def read_samples(self, index: int, part: slice = slice(None)) -> NDArray:
        """Return `part` of a column, reading only that part from disk. Raise `InputError` for invalid values."""
        if self._along_rows:
            self._table.validate_columns(self._source)
        elif error := self._table.column_errors.get(index):
            raise InputError(f"cannot read {self._source}: {error}")
        return validate_finite_values(
            self._read_slice(index, part), f"the readings in {self._source}", self._allow_missing
        )

    def stack_columns(self, indices: Sequence[int]) -> NDArray:
        """Return the columns as a double-precision array of shape (len(indices), length)."""
        stack = np.stack([self.read_samples(index) for index in indices])
        return stack.astype(np.result_type(stack, float), copy=False)

    def get_signal(self, index: int) -> ChunkedSignal:
        """Return a column as a real signal that is read on demand."""
        return ChunkedSignal(self.length, lambda part: to_real_array(self.read_samples(index, part), "trace samples"))

    def _read_head(self, index: int) -> Any:
        return self._read_slice(index, slice(column_roles.MAX_INSPECTED_ROWS))

    def get_heads(self) -> list[tuple[str, Any]]:
        """Return the name and the leading values of each column."""
        return [(name, self._read_head(index)) for index, name in enumerate(self.names)]

    def find_detector_columns(self) -> list[int]:
        """Return the columns that could be a detector: not a clock, an index or a named setting."""
        heads = self.get_heads()
        if len(heads) == 1 and not self._table.has_non_numeric_cells and not column_roles.is_counter_name(heads[0][0]):
            return [0]
        indices = [n for n, head in enumerate(heads) if not column_roles.get_counter_direction(*head, n == 0)]
        if not indices:
            raise InputError(
                f"{self._source} has no readings: every column increases like a clock or an index. "
                f"If one of {self._format_columns(range(len(heads)))} is the detector, select it with `column=`"
            )
        return [index for index in indices if not column_roles.is_setting(*heads[index])] or indices

    def log_selection(self, indices: Sequence[int]) -> None:
        """Log which of several columns are read."""
        if len(self.names) > 1:
            noun = ("row" if self._along_rows else "column") + "s" * (len(indices) > 1)
            ellipsis = f" and {len(indices) - 12} more" * (len(indices) > 12)
            _LOGGER.info("Using %s %s%s of %s", noun, self._format_columns(indices), ellipsis, self._source)

    def _format_columns(self, indices: Sequence[int]) -> str:
        columns = ((self._file_indices[index], self.names[index]) for index in indices[:12])
        return ", ".join(f"{index} ({name})" if name else str(index) for index, name in columns)

    def find_column(self, column: Column) -> int:
        """Return the column with this name, or else with this 0-based index in the file."""
        for normalize in (str.strip, _normalize_name) if isinstance(column, str) else ():
            matches = [index for index, name in enumerate(self.names) if normalize(name) == normalize(str(column))]
            if len(matches) == 1:
                return matches[0]
        if (key := _normalize_name(str(column))).isdecimal() and int(key) in self._file_indices:
            return self._file_indices.index(int(key))
        available = self._format_columns(range(len(self.names))) + format_encoding_hint("".join(self.names))
        raise InputError(f"{self._source} has no unique numeric column {column!r}; it has {available}")

    def select_columns(self, column: ColumnSpec, exclude: Collection[int] = ()) -> list[int]:
        """Return the columns that `column` specifies. For None and "all", `exclude` lists columns with another role.

        None raises `InputError` if several columns could be the detector.
        """
        if column is not None and not (isinstance(column, str) and column == "all"):
            return list(map(self.find_column, [column] if isinstance(column, str | int | np.integer) else column))
        detectors = self.find_detector_columns()
        indices = [index for index in detectors if index not in exclude]
        if column is None and len(indices := indices or detectors) > 1:
            raise InputError(
                f"several columns of {self._source} could be the readings: {self._format_columns(indices)}. "
                "Select one with `column=`; `column='all'` uses each as a detector"
            )
        return indices

    def find_named_pair(self, indices: Sequence[int], patterns: tuple[str, str] = PAIR_NAMES) -> list[int]:
        """Return the two columns among `indices` whose names match `patterns`, or []."""
        return [indices[n] for n in match_name_pair([self.names[index] for index in indices], patterns)]

    def find_frame_columns(self, column: ColumnSpec, frames_per_pattern: int) -> list[int]:
        """Return the columns that could hold the frames of each pattern (a pair, or phase steps) in order, or []."""
        if frames_per_pattern < 2:
            return []
        indices = self.select_columns("all" if column is None else column)
        if column is None and frames_per_pattern == 2 and (pair := self.find_named_pair(indices)):
            return pair
        if column is None:  # one detector and a constant or a restarting clock must not pass for a pair
            heads = {index: self._read_head(index) for index in indices}
            indices = [
                index
                for index, head in heads.items()
                if not (column_roles.is_constant(head) or column_roles.is_mostly_increasing(head))
            ]
        return indices if len(indices) == frames_per_pattern else []
