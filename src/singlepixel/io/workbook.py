"""Convert the sheets of a workbook to tab-delimited text."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO

from singlepixel.io.opendocument import iter_ods_sheets

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_MAX_PADDING_RATIO = 32
"""Relative to the mean width of the rows."""
_THREE_DECIMALS = re.compile(r"-?\d+\.\d{3}")
type Rows = Iterable[Sequence[object]]


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return f"{text}0" if _THREE_DECIMALS.fullmatch(text) else text  # in text, 1.234 could be a grouped integer
    return "" if cell is None else " ".join(str(cell).split())


def _format_rows(rows: Rows) -> str:
    """Return one line for each row. Rows with content are padded to one width, which a far stray cell does not set."""
    lines = ["\t".join(map(_format_cell, row)).rstrip("\t") for row in rows]
    widths = [line.count("\t") for line in lines if line]
    max_width = _MAX_PADDING_RATIO * (1 + sum(widths) // max(1, len(widths)))
    width = max((width for width in widths if width <= max_width), default=0)
    return "\n".join(line and line + "\t" * (1 + max(0, width - line.count("\t"))) for line in lines).rstrip("\n")


def _iter_xlsx_sheets(stream: BinaryIO) -> Iterator[tuple[str, Rows]]:
    from openpyxl import load_workbook

    with closing(load_workbook(stream, read_only=True, data_only=True)) as workbook:
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # otherwise every row is padded to the widest
            yield sheet.title, sheet.values


def _iter_xls_sheets(stream: BinaryIO) -> Iterator[tuple[str, Rows]]:
    import xlrd

    def get_cell_value(cell: Any) -> object:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return xlrd.xldate_as_datetime(cell.value, workbook.datemode)
        if cell.ctype == xlrd.XL_CELL_ERROR:  # its value is an integer code
            return xlrd.error_text_from_code[cell.value]
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    with xlrd.open_workbook(file_contents=stream.read(), ragged_rows=True, logfile=io.StringIO()) as workbook:
        for sheet in workbook.sheets():
            yield sheet.name, (list(map(get_cell_value, row)) for row in sheet.get_rows())


_SHEET_READERS = {"xlsx": _iter_xlsx_sheets, "xls": _iter_xls_sheets, "ods": iter_ods_sheets}
"""None of these pads the rows, so the memory does not depend on the bounding rectangle of the cells."""


def read_sheets(path: Path, sheet_name: str | None) -> dict[str, str] | None:
    """Return the text of the sheet `sheet_name`, or of all if none has that name; None if `path` is no workbook."""
    from xlrd import inspect_format

    if (iter_sheets := _SHEET_READERS.get(inspect_format(str(path)))) is None:
        return None
    texts = {}
    # The warnings are about styles and merged cells, which contain no readings.
    with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        for name, rows in iter_sheets(stream):
            if name == sheet_name:
                return {name: _format_rows(rows)}
            texts[name] = _format_rows(rows)
    return texts
