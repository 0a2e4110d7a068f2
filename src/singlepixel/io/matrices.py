"""Read an array that is not readings: masks, a PSF, a tone curve, channel coordinates or a motion path."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.io.column_roles import is_counter_name
from singlepixel.io.columns import match_name_pair
from singlepixel.io.table import DataTable, ParseHints
from singlepixel.io.text.header_detection import extract_numeric_header
from singlepixel.io.text.line_format import omit_missing_reading_hint
from singlepixel.io.variables import select_table

_DISPLACEMENT_NAMES = ("down|up|d?y|rows?|vertical", "right|left|d?x|col(umn)?s?|horizontal")
_REVERSED_DIRECTION = re.compile(r"(?i)(?<![a-z])(up|left)(?![a-z])")


@omit_missing_reading_hint()
def read_matrix(path: Path, hints: ParseHints, *filters: Callable[[str, DataTable], bool]) -> DataTable:
    """Return the array that `select_table` selects, without a numeric header. All its cells must be valid."""
    table = select_table(path, hints, *filters)
    table.validate_columns(path)
    return extract_numeric_header(table, hints, raise_if_ambiguous=False)


def read_displacements(path: Path, hints: ParseHints) -> NDArray:
    """Read a motion path as rows of (down, right). Columns named as in "x,y" or "up,left" are converted to that."""
    table = read_matrix(path, hints)
    values, names = np.squeeze(table.values[...]), table.names
    if not (indices := match_name_pair(names, _DISPLACEMENT_NAMES)):
        return values
    if others := [name for index, name in enumerate(names) if index not in indices and not is_counter_name(name)]:
        raise InputError(f"the column {others[0]!r} of {path} is neither a displacement nor a clock; remove it")
    return values[..., indices] * [-1 if _REVERSED_DIRECTION.search(names[index]) else 1 for index in indices]
