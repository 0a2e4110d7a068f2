"""Infer the format of the data lines of a text, and parse lines with it.

The *template* of a line is the line with a placeholder for each number: `1000,1.27V` has the template `#,#V`. A line
is data only if it matches the modal template. Only table cells that are normally non-numeric are ignored.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from statistics import mode

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.io.text.number_format import (
    DECIMAL_MARK_HINT,
    TIMESTAMP_PLACEHOLDER,
    NumberFormat,
    infer_number_format,
    normalize_text,
    select_modal_lines,
)

OVERLOAD_THRESHOLD = 9e37
"""SCPI instruments write 9.9e37 for an out-of-range value, and 9.91e37 for a missing one."""
MISSING_READING_HINT = "To treat it as a missing reading, add `allow_missing=True`"
UNIT_PATTERN = "[pnu\u03bcmkM]?(?:[VAWs\u03a9]|Ohm|Hz|lx|lux)(?:DC|AC|dc|ac|rms|pp)?"
REPR_WRAPPER = re.compile(
    r"(?:np\.|numpy\.|torch\.)?(?:float|complex|u?int|tensor|array)\d*\(([^()]*?)(?:,\s*(?:dtype|device)=[^()]*)?\)"
)
"""The constructor call that `repr` prints around a NumPy or torch value. Group 1 is the value."""

_PLACEHOLDER = "\ue000"
_DIGITS = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+|[dD][-+]\d+)?"
_MISSING_VALUE = r"(?i:(?<![\w#])(?:nan|inf(?:inity)?|#?n/?a|null|none|ovf|over(?:flow|load))\b|#[a-z/0]+[!?])"
_NUMBER = re.compile(rf"((?:(?<!\d)[-+])?(?:{_DIGITS}(?: ?[-+] ?{_DIGITS}[ij]\b)?|{_MISSING_VALUE}))")
"""`_NUMBER.split(line)` gives the *parts* of a line: numbers at odd indices, and the text between them at even ones."""
_BLANK_OR_COMMENT = re.compile(rf'\s*(?:(?!{_MISSING_VALUE})[#%].*|//.*|[\s,;|"]*)')
_FIRST_WORD = re.compile(rf"[^\W\d_]+|{_PLACEHOLDER}")
_LABEL = re.compile(r"([^\W\d]\w*)[\s\"]*[:=]?[\s\"]*$")
_LEADING_UNIT = re.compile(rf"^ ?{UNIT_PATTERN}\b(?![:=])")
_INSIGNIFICANT_SPACE = re.compile(f"(?<!{_PLACEHOLDER}) | (?!{_PLACEHOLDER})")
_ACCOUNTING_NEGATIVE = re.compile(
    rf"(?<![\w{_PLACEHOLDER}])\( *{_PLACEHOLDER} *(?:{UNIT_PATTERN})? *\)"
    rf"|{_PLACEHOLDER}-(?= *(?:{UNIT_PATTERN})? *(?:[,;|\t\"]|$)| +{_PLACEHOLDER})"
)
"""A template's number in parentheses or with a trailing minus sign, as spreadsheets can format a negative one."""
_ACCOUNTING_HINT = (
    "marks a negative number with parentheses or a trailing minus sign: save it with a leading minus sign"
)
_SETTINGS_CELL_COUNT = 3
"""Tektronix writes a setting's name, value and unit to the left of the data. Fewer leading cells are row labels."""


@contextmanager
def omit_missing_reading_hint() -> Iterator[None]:
    """Remove `MISSING_READING_HINT` from an error in the block, which reads a file of something other than readings."""
    try:
        yield
    except InputError as error:
        error.args = (str(error).replace(f". {MISSING_READING_HINT}", ""),)
        raise


def is_blank_or_comment(line: str) -> bool:
    """Return whether `line` is blank, has only delimiters, or is a comment."""
    return not line[:1].isdigit() and bool(_BLANK_OR_COMMENT.fullmatch(line))


def _parse_number(text: str) -> complex:
    """Parse a real, Fortran (1D+3) or complex number. A missing-value marker such as n/a is NaN."""
    try:
        return float(text)
    except ValueError:
        if not re.match(r"[-+]?\.?\d", text):
            return np.nan
        number = complex(text.lower().replace(" ", "").replace("d", "e").replace("i", "j"))
        return number if text[-1] in "ij" else number.real


def parse_bare_numbers(line: str, number_format: NumberFormat) -> list[complex] | None:
    """Return the numbers in `line`, or None if it contains anything but numbers, delimiters and brackets."""
    parts = _NUMBER.split(REPR_WRAPPER.sub(r"\1", number_format.normalize_numbers(normalize_text(line))))
    gaps = parts[::2]
    return list(map(_parse_number, parts[1::2])) if all(gaps[1:-1]) and not "".join(gaps).strip(" \t,;[]()") else None


def _iter_cell_indices(cells: list[str]) -> Iterator[int]:
    """Yield the index of the cell that contains each placeholder of a template."""
    return (index for index, cell in enumerate(cells) for _ in range(cell.count(_PLACEHOLDER)))


class LineFormat:
    """The format of the data lines, inferred from a `sample` of lines. A *column* is one number of a data line.

    Attributes
    ----------
    is_delimited : bool
        Lines have delimited cells. Otherwise their words serve as cells.
    cell_count : int
        The number of cells in a data line.
    cell_indices : list of int
        The cell that contains each column.
    column_indices : list of int
        The index by which a user selects each column: its cell, unless some cell contains several columns.
    labels : list of str
        The word before each column, as in ``light=3``, or "".
    sign_errors : dict of int to str
        The error message for each column whose numbers are all in an accounting format, and so have no known sign.
    is_plain_table : bool
        Each column is a cell with nothing but its number, which `parse_block` requires.
    """

    def __init__(self, sample: list[str], decimal: str | None = None) -> None:
        sample = [normalize_text(line) for line in sample]
        self._number_format = infer_number_format(sample, decimal)
        lines = select_modal_lines([self._number_format.normalize_numbers(line) for line in sample])
        self._delimiter = max("\t;|,", key=lambda mark: sorted(line.count(mark) for line in lines)[len(lines) // 2])
        self.is_delimited = 2 * sum(self._delimiter in line for line in lines) >= len(lines)
        self._match_cached = lru_cache(256)(self._match_template)
        split_lines = [_NUMBER.split(line) for line in lines]
        templates = [_PLACEHOLDER.join(parts[::2]) for parts in split_lines]
        self._infer_cells(templates)
        rows = [row for row in zip(split_lines, map(self._match_cached, templates), strict=True) if row[1]]
        if not rows:
            raise InputError(f"its lines have no common format; one is {lines[-1][:60]!r}")
        self._infer_columns(rows)

    def split_cells(self, line: str) -> list[str]:
        """Split `line` into cells, or into words if the text has no delimiter."""
        if not self.is_delimited:
            return [word.strip('"') for word in line.split()]
        if '"' not in line:
            return [cell.strip() for cell in line.split(self._delimiter)]
        return [cell.strip() for cell in next(csv.reader([line], delimiter=self._delimiter, skipinitialspace=True))]

    def _split_template(self, template: str) -> list[str]:
        """Return the template of each cell, without padding. An undelimited line is one cell."""
        cells = self.split_cells(template) if self.is_delimited else [template.replace('"', "")]
        return [cell if len(cell) < 2 else _INSIGNIFICANT_SPACE.sub("", " ".join(cell.split())) for cell in cells]

    def _infer_cells(self, templates: list[str]) -> None:
        """Find the cells that hold numbers, and those that must hold fixed text: timestamps, units and row labels."""
        cells = {template: self._split_template(template) for template in set(templates)}
        self._width = mode(len(cells[template]) for template in reversed(templates))
        rows = [cells[template] + [""] * self._width for template in templates]
        self._numeric_cells: dict[int, str] = {}
        self._fixed_cells: dict[int, set[str]] = {}
        columns = [[row[index] for row in rows] for index in range(self._width)]
        for index, column in enumerate(columns):
            modal_cell = mode(reversed(column))
            number_count = modal_cell.count(_PLACEHOLDER)
            is_unit = index - 1 in self._numeric_cells and re.fullmatch(UNIT_PATTERN, modal_cell)
            if number_count and 2 * sum(cell.count(_PLACEHOLDER) == number_count for cell in column) >= len(rows):
                self._numeric_cells[index] = modal_cell
            elif TIMESTAMP_PLACEHOLDER in modal_cell or is_unit:
                self._fixed_cells[index] = {modal_cell}
        filled = (index for index, column in enumerate(columns) if sum(map(bool, column)) > 0.9 * len(rows))
        self._last_filled_index = max(filled, default=0)
        # A leading label distinguishes a data row from a setting or a total.
        for index in range(first if (first := min(self._numeric_cells, default=0)) < _SETTINGS_CELL_COUNT else 0):
            labels = {label: count for label, count in Counter(columns[index]).items() if count > 1}
            if 2 * sum(labels.values()) > len(rows):
                self._fixed_cells.setdefault(index, set(labels))

    def _match_template(self, template: str) -> list[int]:
        """Return the indices of the parts that are numbers in numeric cells, or [] if `template` is not data."""
        cells = self._split_template(template)
        if len(cells) <= self._last_filled_index:  # a truncated line
            return []
        is_ragged, next_index = len(cells) != self._width, max(self._numeric_cells, default=0) + 1
        cells += [""] * (self._width + 1)
        if (
            any(cells[index] != expected for index, expected in self._numeric_cells.items())
            or any(cells[index] not in allowed for index, allowed in self._fixed_cells.items())
            or (is_ragged and cells[next_index].startswith(_PLACEHOLDER))  # two lines with no line break between
        ):
            return []
        return [2 * index + 1 for index, cell in enumerate(_iter_cell_indices(cells)) if cell in self._numeric_cells]

    def _infer_columns(self, rows: list[tuple[list[str], list[int]]]) -> None:
        """Set the public attributes from the parts of each data line and the indices of its numbers."""
        example, indices = rows[-1]
        self._template = _PLACEHOLDER.join(example[::2])
        if any(example[index - 1].endswith("\ufffd") for index in indices):
            raise InputError("its numbers contain undecodable characters")
        # Constant digits at the end of a word, as in A0 or float64, belong to a label.
        self._columns = [
            column
            for column, index in enumerate(indices)
            if not example[index - 1][-1:].isalpha() or len({parts[matched[column]] for parts, matched in rows}) > 1
        ] or [len(indices) - 1]
        indices = [indices[column] for column in self._columns]
        cells = self.split_cells(self._template)
        self.cell_count, number_cells = len(cells), list(_iter_cell_indices(cells))
        self.cell_indices = [number_cells[index // 2] for index in indices]
        has_distinct_cells = len(set(self.cell_indices)) == len(indices)
        self.column_indices = self.cell_indices if has_distinct_cells else list(range(len(indices)))
        prefixes = ("".join(example[start + 1 : stop]) for start, stop in zip([-1, *indices], indices, strict=False))
        self.labels = [match[1] if (match := _LABEL.search(_LEADING_UNIT.sub("", text))) else "" for text in prefixes]
        marked = {
            2 * self._template.count(_PLACEHOLDER, 0, m.start()) + 1
            for m in _ACCOUNTING_NEGATIVE.finditer(self._template)
        }
        self.sign_errors = {
            column: f"{''.join(example).strip()[:60]!r} {_ACCOUNTING_HINT}"
            for column, index in enumerate(indices)
            if index in marked
            and not any(re.search("^[-+]|[ij]$", parts[index]) for parts, _ in rows[-20:] if len(parts) > index)
        }
        self.is_plain_table = (
            has_distinct_cells
            and all(cells[index] == _PLACEHOLDER for index in self.cell_indices)
            and (self.cell_indices == list(self._numeric_cells) if self.is_delimited else len(cells) == len(indices))
        )

    def _split_line(self, line: str) -> list[str]:
        return _NUMBER.split(self._number_format.normalize_numbers(normalize_text(line)))

    def get_line_template(self, line: str) -> str:
        """Return `line` with a placeholder for each number and timestamp."""
        return _PLACEHOLDER.join(self._split_line(line)[::2])

    def extract_number_strings(self, line: str) -> list[str]:
        """Return the text of each column's number, or [] if `line` is not data."""
        parts = self._split_line(line)
        indices = self._match_cached(_PLACEHOLDER.join(parts[::2]))
        return [parts[indices[column]] for column in self._columns] if indices else []

    def parse_line(self, line: str) -> list[complex]:
        """Return the value of each column, or [] if `line` is not data."""
        return list(map(_parse_number, self.extract_number_strings(line)))

    def parse_cells(self, line: str) -> list[complex | None]:
        """Return the value of each column of a complete row, with None where its cell is empty or has other text.

        Return [] if `line` is not a row of the table: it has another number of cells, another label, or no valid cell.
        """
        parts = self._split_line(line)
        cells = self._split_template(_PLACEHOLDER.join(parts[::2]))
        if (
            not self.is_delimited
            or self.column_indices != self.cell_indices
            or len(cells) != self._width
            or any(cells[index] not in allowed for index, allowed in self._fixed_cells.items())
            or (cells[0] and 0 in self._numeric_cells and _PLACEHOLDER not in cells[0])  # a label such as "Total"
        ):
            return []
        numbers = dict(zip(_iter_cell_indices(cells), parts[1::2], strict=True))
        values = [
            _parse_number(numbers[index]) if cells[index] == self._numeric_cells[index] else None
            for index in self.cell_indices
        ]
        return values if values.count(None) < len(values) else []

    def parse_block(self, lines: list[str]) -> NDArray | None:
        """Parse lines of a plain table with `numpy.loadtxt`. Return None if any of them needs `parse_line`."""
        if self._number_format != NumberFormat():
            lines = self._number_format.normalize_numbers("\n".join(lines)).split("\n")
        fields = [(str(index), float if index in self._numeric_cells else "U1") for index in range(self.cell_count)]
        has_text = self.is_delimited and any(dtype == "U1" for _, dtype in fields)
        dtype, delimiter = fields if has_text else float, self._delimiter if self.is_delimited else None
        try:
            rows = np.loadtxt(lines, dtype, None, delimiter, quotechar='"', ndmin=1 if has_text else 2)
        except ValueError:
            return None
        for index, allowed in self._fixed_cells.items():
            initials = "".join(cell[:1] for cell in allowed).replace(TIMESTAMP_PLACEHOLDER, "0123456789")
            if not np.isin(rows[str(index)], [*initials, *allowed & {""}]).all():
                return None
        columns = [rows[str(index)] for index in self.column_indices] if has_text else []
        block = np.column_stack(columns) if has_text else rows
        return block if block.shape[1] == len(self.column_indices) and (abs(block) < OVERLOAD_THRESHOLD).all() else None

    def is_metadata_line(self, line: str) -> bool:
        """Return whether a non-data line is a title, header or footer, as opposed to malformed data."""
        template = self.get_line_template(line)
        word, expected = (
            match[0] if (match := _FIRST_WORD.search(text)) else "" for text in (template, self._template)
        )
        if _PLACEHOLDER in template:
            return word not in (_PLACEHOLDER, expected)
        return bool(word) or TIMESTAMP_PLACEHOLDER not in template or TIMESTAMP_PLACEHOLDER not in self._template

    def has_data_number_count(self, line: str) -> bool:
        """Return whether `line` has one number for each column, not counting digits at the end of a word."""
        return len(re.findall(rf"(?<![^\W\d]){_PLACEHOLDER}", self.get_line_template(line))) == len(self.column_indices)

    def is_annotated_row(self, line: str) -> bool:
        """Return whether a non-data `line` has a valid cell, or is a data line with added words."""
        has_template = self._template.strip() in self.get_line_template(line)
        return bool(self.parse_cells(line)) or (has_template and self.has_data_number_count(line))

    def describe_parse_error(self, line: str, may_be_header: bool = False) -> str:
        """Return why `line` is not data, as a predicate that follows "line N" in an error message."""
        if _ACCOUNTING_NEGATIVE.search(self.get_line_template(line)) or self.sign_errors:
            return f"differs in sign from other lines, and one of them {_ACCOUNTING_HINT}"
        unit_pattern = rf"{_PLACEHOLDER}\W*({UNIT_PATTERN})\b"
        units, expected = (re.findall(unit_pattern, text) for text in (self.get_line_template(line), self._template))
        if units and expected and units != expected:
            return f"is in {units[-1]} and other lines in {expected[-1]}: the values have several units; use only one"
        if (
            re.search(r"\d[.,]\d", line)
            and not self._number_format.decimal
            and "," in line
            and "," not in self._template
        ):
            return f"has a comma in a number: {DECIMAL_MARK_HINT}"
        template = self._template.replace(_PLACEHOLDER, "#").replace(TIMESTAMP_PLACEHOLDER, "TIME").strip()[:40]
        hint = "If it is a header, add `header=True`" if may_be_header else MISSING_READING_HINT
        return f"does not match the data format {template!r}. {hint}"

    def is_damaged_line(self, line: str) -> bool:
        """Return whether `line` has no reading, as opposed to a valid one with another unit, sign or number format."""
        return self.describe_parse_error(line).endswith(MISSING_READING_HINT)
