"""A numeric array from a file with its column metadata, and the options for parsing it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray, to_real_array
from singlepixel.errors import InputError


@dataclass(frozen=True)
class ParseHints:
    """What is known about a file before it is parsed: the options of `read`, and the length of a run."""

    variable: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    dtype: str | None = None
    header: bool | None = None
    newest_first: bool | None = None
    allow_missing: bool = False
    expected_counts: tuple[int, ...] = ()
    """The possible numbers of values in one run."""
    image_shape: tuple[int, ...] = ()
    """The shape of the masks, which tells them and a scene from readings in the same file."""
    grid_shapes: tuple[tuple[int, ...], ...] = ()
    """The shapes of the arrays that hold one run arranged by position, such as the matrix of a raster scan."""
    is_index_list: bool = False
    """Whether the file lists pattern indices, for which no expected count can reveal a skipped line."""

    def is_whole_runs(self, row_count: int) -> bool:
        """Return whether `row_count` is a positive multiple of an expected count."""
        return row_count > 0 and any(row_count % count == 0 for count in self.expected_counts)


@dataclass
class DataTable:
    """A numeric array and its column metadata. The fields from `column_indices` on are set only for text."""

    values: Any
    """A NumPy array, or a sliceable array on disk."""
    names: list[str] = field(default_factory=list)
    is_newest_first: bool | None = False
    """Whether a clock in another variable of the file runs backwards; None if several clocks disagree."""
    column_indices: list[int] = field(default_factory=list)
    """The index of each numeric column among all columns of the file."""
    column_errors: dict[int, str] = field(default_factory=dict)
    """The error message for each invalid column. It is raised only if that column is selected."""
    first_row: list[str] = field(default_factory=list)
    """The unparsed numbers of the first row."""
    has_non_numeric_cells: bool = False
    """If true, the signal may be in a cell that was not parsed."""
    timestamp_direction: int = 0
    """1 if the rows have increasing times of day, -1 if they have decreasing ones, and otherwise 0."""

    @property
    def has_header(self) -> bool:
        """Whether `names` reach the last column. Otherwise they may be the cells of a title."""
        return bool(self.names and self.names[-1])

    def validate_columns(self, source: object) -> None:
        """Raise `InputError`, naming the file `source`, if any column is invalid."""
        if self.column_errors:
            raise InputError(f"cannot read {source}: {next(iter(self.column_errors.values()))}")


def validate_finite_values(values: Any, name: str, allow_missing: bool = False) -> NDArray:
    """Return `values` as a real or complex array. Raise `InputError`, naming them `name`, unless all are finite.

    With `allow_missing`, NaN is accepted too.
    """
    if allow_missing and (is_missing := np.isnan(values)).any():
        return np.where(is_missing, np.nan, validate_finite_values(np.where(is_missing, 0, values), name))
    if np.iscomplexobj(values):
        return to_real_array(values.real, name) + 1j * to_real_array(values.imag, name)
    return to_real_array(values, name)
