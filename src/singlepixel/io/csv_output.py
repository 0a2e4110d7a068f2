"""CSV tables for spreadsheets."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def _escape_formula(value: object) -> object:
    """Prefix a string with an apostrophe if a spreadsheet would evaluate it as a formula (CSV injection)."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def encode_csv_table(records: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> bytes:
    """Return `records` as CSV in UTF-8 with a byte order mark, which Excel needs to detect the encoding."""
    stream = io.StringIO()
    writer = csv.DictWriter(stream, columns)
    writer.writeheader()
    writer.writerows({name: _escape_formula(value) for name, value in row.items()} for row in records)
    return stream.getvalue().encode("utf-8-sig", errors="replace")
