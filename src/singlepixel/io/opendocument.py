"""Stream the cells of an OpenDocument spreadsheet (.ods).

The format stores equal neighbouring rows and cells once, with a repeat count. Libraries expand all of them, which for
one distant cell gives up to 2^34.
"""

import re
import zipfile
from collections.abc import Iterator
from typing import BinaryIO
from xml.etree.ElementTree import Element, iterparse

from singlepixel.errors import InputError

_MAX_CELL_COUNT = 2**28
_TABLE, _OFFICE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "office", "text")
)
_CALC_VALUE_TYPE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"
"""LibreOffice's attribute, which marks a formula's error. The standard attribute may call that the number 0."""
_DURATION = re.compile(r"PT(\d+)H(\d+)M([\d.]+)S")


def _get_cell_value(cell: Element) -> float | str:
    match cell.get(_CALC_VALUE_TYPE) or cell.get(f"{_OFFICE}value-type"):
        case "float" | "percentage" | "currency":
            return float(cell.attrib[f"{_OFFICE}value"])
        case "date":
            return cell.attrib[f"{_OFFICE}date-value"].replace("T", " ")
        case "time":
            return _DURATION.sub(r"\1:\2:\3", cell.attrib[f"{_OFFICE}time-value"])
        case "error":
            return "#N/A"
    return " ".join("".join(paragraph.itertext()) for paragraph in cell.iterfind(f"{_TEXT}p"))


def _validate_cell_count(count: int) -> None:
    if count > _MAX_CELL_COUNT:
        raise InputError(f"a sheet has {count} cells or more, which exceeds the limit of 2^28")


def _expand_row(row: Element) -> list[float | str]:
    """Return the values of `row`, up to the last one that is not empty."""
    values: list[float | str] = []
    stop = 0
    for cell in row:
        start, stop = stop, stop + int(cell.get(f"{_TABLE}number-columns-repeated", 1))
        if (value := _get_cell_value(cell)) != "":
            _validate_cell_count(stop)
            values += [""] * (start - len(values)) + [value] * (stop - start)
    return values


def iter_ods_sheets(stream: BinaryIO) -> Iterator[tuple[str, list[list[float | str]]]]:
    """Yield the name of each sheet and its rows, up to the last one that is not empty."""
    rows: list[list[float | str]] = []
    stop = cell_count = 0
    with zipfile.ZipFile(stream) as archive, archive.open("content.xml") as content:
        for _, element in iterparse(content):
            if element.tag == f"{_TABLE}table-row":
                start, stop = stop, stop + int(element.get(f"{_TABLE}number-rows-repeated", 1))
                if values := _expand_row(element):
                    cell_count += start - len(rows) + len(values) * (stop - start)
                    _validate_cell_count(cell_count)
                    rows += [[]] * (start - len(rows)) + [values] * (stop - start)
                element.clear()
            elif element.tag == f"{_TABLE}table":
                yield element.attrib[f"{_TABLE}name"], rows
                rows, stop, cell_count = [], 0, 0
