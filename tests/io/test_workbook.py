"""Legacy Excel and OpenDocument workbooks."""

import tracemalloc
import zipfile
from pathlib import Path

import openpyxl
import pytest
from numpy.testing import assert_array_equal

import singlepixel as sp
from tests.io.readings_cases import VALUES

NAMESPACES = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
)
STRAY_CELL_WORKBOOK = Path(__file__).parent / "stray_cell.xls"
"""Written by xlwt. "Run" has dates, 0.25 to 10 in steps of 0.25, and text in IV4096. "Faulty" has an error cell."""


def format_cell(value, count=1):
    """A number is displayed rounded and with a decimal comma."""
    attributes, text = f'table:number-columns-repeated="{count}"', value
    if isinstance(value, float):
        attributes, text = f'{attributes} office:value-type="float" office:value="{value}"', f"{value:.0f},0"
    return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"


def write_ods(path, rows):
    """Write `rows` of (repeat count, cells)."""
    body = "".join(f'<table:table-row table:number-rows-repeated="{n}">{cells}</table:table-row>' for n, cells in rows)
    with zipfile.ZipFile(path, "w") as archive:
        table = f'<table:table table:name="Run">{body}</table:table>'
        archive.writestr("content.xml", f"<office:document-content {NAMESPACES}>{table}</office:document-content>")
    return path


def test_read_ods_with_repeats_and_stray_cell(tmp_path):
    rows = [(1, format_cell("A") + format_cell("B")), (3, format_cell(0.125, 2) + format_cell("", 16382))]
    rows += [(1, format_cell(0.5) + format_cell(float(value))) for value in VALUES]
    rows += [(20_000, format_cell("", 16384)), (1, format_cell("", 16383) + format_cell("x"))]
    assert_array_equal(sp.read(write_ods(tmp_path / "a.ods", rows), column="B"), [0.125] * 3 + list(VALUES))
    with pytest.raises(sp.InputError, match=r"limit of 2\^28"):
        sp.read(write_ods(tmp_path / "a.ods", [(2**20, format_cell(1.0, 2**14))]))


def test_read_xls_with_stray_cell_and_error_cell():
    with pytest.raises(sp.InputError, match="#DIV/0!"):
        sp.read(STRAY_CELL_WORKBOOK, variable="Faulty", header=False)
    tracemalloc.start()
    try:
        assert sp.read(STRAY_CELL_WORKBOOK, variable="Run").tolist() == [index / 4 for index in range(1, 41)]
        assert tracemalloc.get_traced_memory()[1] < 2**22  # the bounding rectangle has 2^20 cells
    finally:
        tracemalloc.stop()


def test_read_workbook_by_content_and_not_by_suffix(write_text, tmp_path):
    assert_array_equal(sp.read(write_text("".join(f"{value}\r\n" for value in VALUES), "text.xls")), VALUES)
    workbook = openpyxl.Workbook()
    for value in (1.234, 804, 2.125):  # as text, these could have a thousands separator
        workbook.active.append([value])
    workbook.save(tmp_path / "new.xls")
    assert sp.read(tmp_path / "new.xls", decimal=",").tolist() == [1.234, 804, 2.125]
