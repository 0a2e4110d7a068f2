"""Parse a whole text as a table, as written by oscilloscopes, LabVIEW, Arduino sketches, spreadsheets and `print`."""

import re
from collections import Counter
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.io.column_roles import MIN_COUNTER_STEPS, get_counter_direction, is_mostly_increasing
from singlepixel.io.table import DataTable, ParseHints
from singlepixel.io.text.line_format import (
    MISSING_READING_HINT,
    OVERLOAD_THRESHOLD,
    REPR_WRAPPER,
    UNIT_PATTERN,
    LineFormat,
    is_blank_or_comment,
)
from singlepixel.io.text.number_format import get_timestamp_direction

_SAMPLE_LINE_COUNT = 400
_SAMPLE_CHARACTER_COUNT = 2**17
_BLOCK_LINE_COUNT = 2**16
_MAX_BINARY_FRACTION = 0.1
"""Of control and undecodable characters. Binary numbers have about half, and a serial log a few after a reset."""
_MAX_MALFORMED_LINES = 2
"""The number of lines that may start with a number, such as a sample rate, in a preamble or a footer."""
# If the first candidate fails, the rest of the text is consumed. Otherwise the search would take quadratic time.
_PRINTED_ARRAY = re.compile(
    r"^[ \t]*(?:\w+ *[=:]\s*)?(?=\[[\s\[]*[-+.]?\d)(?:(\[[-+\d\s.,;eEjinaf\[\]]*\]);?[ \t]*\r?$|[\s\S]*)", re.MULTILINE
)
_INNERMOST_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_TRAILING_INTEGER = re.compile(r"(?<![\w.])\d+\W*$")
_UNIT_CELL = re.compile(rf"[(\[].*[)\]]|-?|{UNIT_PATTERN}|(?i:seconds?|volts?|amps?|amperes?|watts?|sequence)")


class _UnparsedLine(NamedTuple):
    """A line that is neither data, blank nor a comment."""

    line_index: int
    text: str
    row_index: int
    """The number of data rows before it."""

    def create_error(self, reason: str) -> InputError:
        return InputError(f"line {self.line_index + 1}, {self.text.strip()[:60]!r}, {reason}")


def _unwrap_printed_array(match: re.Match[str]) -> str:
    """Convert a printed list or array, whose rows may wrap, to one tab-delimited line per row."""
    if not match[1] or re.search(r"\d", _INNERMOST_BRACKETS.sub("", match[1])):  # only a part of each line is bracketed
        return match[0]
    if "..." in match[1]:
        raise InputError("it contains a printed array that was shortened with '...'; save it with numpy.savetxt")
    rows = (row for content in _INNERMOST_BRACKETS.findall(match[1]) for row in content.split(";"))
    return "\n".join("\t".join(row.replace(",", " ").split()) for row in rows)


def _sample_lines(lines: list[str]) -> list[str]:
    """Return the first lines and evenly spaced later ones, without blank lines and comments."""
    character_count = sum(map(len, lines)) + len(lines)
    count = max(4, min(_SAMPLE_LINE_COUNT, _SAMPLE_CHARACTER_COUNT * len(lines) // max(1, character_count)) // 2)
    step = max(1, len(lines) // count - 1) | 1  # odd, so that both of two alternating line formats are sampled
    return [line for line in lines[:count] + lines[count::step] if not is_blank_or_comment(line)]


class _LineScanner:
    """Parses `lines` into `values` (rows, columns), `unparsed_lines`, and the `column_errors` of `DataTable`."""

    def __init__(self, lines: list[str], line_format: LineFormat) -> None:
        self._lines, self._format, self._column_count = lines, line_format, len(line_format.column_indices)
        self._blocks: list[NDArray] = []
        self._row_count = 0
        self.unparsed_lines: list[_UnparsedLine] = []
        self.column_errors: dict[int, str] = {}
        for start in range(0, len(lines), _BLOCK_LINE_COUNT):
            self._parse_range(start, min(start + _BLOCK_LINE_COUNT, len(lines)))
        self.values = np.concatenate(self._blocks)

    def _parse_range(self, start: int, stop: int) -> None:
        """Parse a range of lines as one block if possible, and bisect it to isolate the lines that prevent that."""
        if not any(map(str.strip, lines := self._lines[start:stop])):
            return
        # In a table with text cells, a title or a total can parse as data, so both ends are parsed line by line.
        is_at_end = (start == 0 or stop == len(self._lines)) and self._format.cell_count > self._column_count
        if self._format.is_plain_table and not is_at_end and (block := self._format.parse_block(lines)) is not None:
            self._blocks.append(block)
            self._row_count += len(block)
        elif self._format.is_plain_table and len(lines) > 1 and len(lines) * self._format.cell_count > 128:
            self._parse_range(start, middle := (start + stop) // 2)
            self._parse_range(middle, stop)
        else:
            self._parse_each_line(lines, start)

    def _parse_each_line(self, lines: list[str], start: int) -> None:
        rows, line_indices = [], []
        for index, line in enumerate(lines, start):
            if is_blank_or_comment(line):
                continue
            if values := self._format.parse_line(line):
                rows.append(values)
                line_indices.append(index)
            else:
                self.unparsed_lines.append(_UnparsedLine(index, line, self._row_count + len(rows)))
        self._blocks.append(block := np.array(rows).reshape(-1, self._column_count))
        self._row_count += len(block)
        is_invalid = ~(abs(block) < OVERLOAD_THRESHOLD)
        for column in np.flatnonzero(is_invalid.any(axis=0)).tolist():
            index = line_indices[row := int(is_invalid[:, column].argmax())]
            cause = "an overload" if abs(block[row, column]) >= OVERLOAD_THRESHOLD else "NaN or a missing value"
            self.column_errors.setdefault(
                column, f"line {index + 1} has {cause}: {self._lines[index][:60]!r}. {MISSING_READING_HINT}"
            )


def _is_time_only_row(line: _UnparsedLine, line_format: LineFormat) -> bool:
    """Return whether `line` has a time and empty channels, as an oscilloscope writes outside its record."""
    time, *channels = line_format.split_cells(line.text)
    return bool(channels) and not any(channels) and bool(re.fullmatch(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?", time))


def _is_pandas_header(line: _UnparsedLine, line_format: LineFormat) -> bool:
    """Return whether `line` is the header that pandas writes for an index and unnamed columns."""
    return line_format.split_cells(line.text) == ["", *map(str, range(line_format.cell_count - 1))]


def _validate_margin(
    margin: list[_UnparsedLine], line_format: LineFormat, row_count: int, hints: ParseHints, is_preamble: bool
) -> None:
    """Raise `InputError` if a preamble or footer may contain readings. `margin` starts at the line next to the data."""
    if not margin:
        return
    nearest, is_complete = margin[0], hints.is_whole_runs(row_count) or (is_preamble and bool(hints.header))
    malformed = [line for line in margin if not line_format.is_metadata_line(line.text)]
    if scale_line := next((line for line in malformed if line.text.rstrip().endswith("*")), None):
        raise scale_line.create_error("scales MATLAB's rounded display of a matrix: use writematrix or save")
    is_data = nearest in malformed or bool(line_format.parse_cells(nearest.text))
    if is_data and not is_complete and not (is_preamble and _is_pandas_header(nearest, line_format)):
        raise nearest.create_error(line_format.describe_parse_error(nearest.text, may_be_header=is_preamble))
    if len(malformed) > _MAX_MALFORMED_LINES:
        raise malformed[-1].create_error(line_format.describe_parse_error(malformed[-1].text))
    numeric = [line for line in margin if line_format.has_data_number_count(line.text)]
    if not is_complete and nearest in numeric and hints.is_whole_runs(row_count + 1):
        raise nearest.create_error(f"may be the missing reading, but {line_format.describe_parse_error(nearest.text)}")
    template_counts = Counter(line_format.get_line_template(line.text) for line in numeric)
    if not is_complete and max(template_counts.values(), default=0) >= max(8, row_count / 8):
        raise numeric[0].create_error("and similar lines are a second table; save each table in a separate file")


def _list_empty_lines(lines: list[str], start: int) -> list[int]:
    """Return the indices of the empty lines from `start` to the last line that has content."""
    last_index = next(index for index in reversed(range(len(lines))) if not is_blank_or_comment(lines[index]))
    return [index for index in range(start, last_index) if not lines[index].strip(' \t,;"')]


def _validate_index_list(lines: list[str], first_index: int, row_count: int) -> None:
    """Raise `InputError` if an empty line, or the line before `first_index`, may be an entry of a one-column list."""
    title = lines[first_index - 1] if first_index else ""
    if not is_blank_or_comment(title) and _TRAILING_INTEGER.search(title):
        reason = "could be an index or a title: keep only its number, or start it with #"
        raise _UnparsedLine(first_index - 1, title, 0).create_error(reason)
    # Python's csv module on Windows can write an empty line after every row.
    if 0 < len(empty := _list_empty_lines(lines, max(0, first_index - 1))) < row_count - 1:
        raise InputError(f"line {empty[0] + 1} is empty, so an index may be missing: fill it in, or delete it")


def _find_empty_rows(lines: list[str], first_index: int, row_count: int, hints: ParseHints) -> list[int]:
    """Return the indices of the empty lines among the data if there is one for each missing reading, or else []."""
    if not hints.expected_counts or hints.is_whole_runs(row_count):
        return []
    empty = _list_empty_lines(lines, first_index)
    return empty if len(empty) < row_count / 4 and hints.is_whole_runs(row_count + len(empty)) else []


def _count_edge_rows(
    top: list[_UnparsedLine], bottom: list[_UnparsedLine], line_format: LineFormat, row_count: int, hints: ParseHints
) -> tuple[int, int]:
    """Return how many lines at the end of `top` and at the start of `bottom` are rows with invalid cells.

    They could also be settings or totals. So they must complete a run, or else each have two valid cells or more.
    """

    def is_row(line: _UnparsedLine) -> bool:
        is_damaged = hints.allow_missing and not line_format.is_metadata_line(line.text)
        return (is_damaged or bool(line_format.parse_cells(line.text))) and not _is_pandas_header(line, line_format)

    def has_several_values(line: _UnparsedLine) -> bool:
        cells = line_format.parse_cells(line.text)
        return len(cells) - cells.count(None) > 1 and cells[0] is not None

    if hints.is_whole_runs(row_count):
        return 0, 0
    above, below = (list(takewhile(is_row, margin)) for margin in (reversed(top), bottom))
    for counts in ((len(above), len(below)), (0, len(below)), (len(above), 0)):
        if hints.is_whole_runs(row_count + sum(counts)):
            return counts
    return len(list(takewhile(has_several_values, above))), len(list(takewhile(has_several_values, below)))


def _insert_damaged_rows(
    scanner: _LineScanner, lines: list[_UnparsedLine], line_format: LineFormat, hints: ParseHints
) -> tuple[NDArray, dict[int, str]]:
    """Return the values with a row for each of `lines`, with NaN for its invalid cells, and the errors by column.

    A line with no valid cell raises `InputError`, unless missing readings are allowed.
    """
    values, errors, rows = scanner.values, {} if hints.allow_missing else dict(scanner.column_errors), []
    for line in lines:
        cells = line_format.parse_cells(line.text)
        if not (hints.allow_missing and line_format.is_damaged_line(line.text)):
            error = line.create_error(line_format.describe_parse_error(line.text))
            if not cells:
                raise error
            errors = {column: str(error) for column, cell in enumerate(cells) if cell is None} | errors
        rows.append([np.nan if cell is None else cell for cell in cells] or [np.nan] * values.shape[1])
    if rows:
        values = values.astype(np.result_type(values, np.array(rows)))
        values = np.insert(values, [line.row_index for line in lines], rows, axis=0)
    if hints.allow_missing:
        values = np.where(abs(values) < OVERLOAD_THRESHOLD, values, np.nan)
    return values, errors | line_format.sign_errors


def _is_interleaved(values: NDArray) -> bool:
    """Return whether a single column alternates between a clock and a signal."""
    is_long = len(values) % 2 == 0 and len(values) > 4 * MIN_COUNTER_STEPS
    return is_long and bool(get_counter_direction("", values[0::2])) != bool(get_counter_direction("", values[1::2]))


def _parse_header(preamble: list[str], line_format: LineFormat) -> list[str]:
    """Return the column names in the last line of `preamble`, or in the line before if the last holds units."""
    lines = [line.lstrip("#% ") for line in preamble if line.strip(' \t,;|"`-=')][-2:]
    if line_format.cell_count == 1:
        return [lines[-1].strip(' "')] * len(line_format.column_indices) if lines else []
    rows = [cells for line in lines if len(cells := line_format.split_cells(line)) > line_format.cell_indices[-1]]
    if not rows or (len(rows[-1]) != line_format.cell_count and not line_format.is_delimited):
        return []
    upper, lower = ([cells[index] for index in line_format.cell_indices] for cells in (rows[0], rows[-1]))
    if len(lower) == 2 and lower[1][:1].isdigit() and not lower[0][:1].isdigit():  # "Sample Interval,4e-05"
        return []
    is_setting = any(name[:1].isdigit() for name in upper) and max(map(len, lower)) < 3  # "Gain,10" above "t,V"
    return upper if all(upper[1:]) and all(map(_UNIT_CELL.fullmatch, lower)) and not is_setting else lower


def infer_column_names(preamble: list[str], line_format: LineFormat) -> list[str]:
    """Return the names in the header, or else the labels before the numbers, or else []."""
    header = _parse_header(preamble, line_format) if line_format.column_indices == line_format.cell_indices else []
    return header if any(header) else line_format.labels if any(line_format.labels) else []


class _TextSections(NamedTuple):
    """The lines that are not data, by their role."""

    first_row: int
    """The number of numeric rows that belong to the preamble."""
    preamble: list[_UnparsedLine]
    damaged_rows: list[_UnparsedLine]
    footer: list[_UnparsedLine]


def _classify_unparsed_lines(scanner: _LineScanner, line_format: LineFormat, hints: ParseHints) -> _TextSections:
    unparsed, parsed_count = scanner.unparsed_lines, len(scanner.values)
    # Numeric rows above a header belong to the preamble only if the rows below it are whole runs.
    early_lines = (line for line in unparsed if line.row_index <= _MAX_MALFORMED_LINES)
    header_rows = (line.row_index for line in early_lines if line_format.is_metadata_line(line.text))
    first_row = max((row for row in header_rows if hints.is_whole_runs(parsed_count - row)), default=0)
    row_count = parsed_count - first_row
    top = [line for line in unparsed if line.row_index <= first_row]
    bottom = [line for line in unparsed if line.row_index == parsed_count]
    # The preamble may repeat where runs were appended to one file.
    repeatable = {line_format.get_line_template(line.text) for line in top if line_format.is_metadata_line(line.text)}
    interior = unparsed[len(top) : len(unparsed) - len(bottom)]
    damaged = [line for line in interior if line_format.get_line_template(line.text) not in repeatable]
    if damaged and hints.is_whole_runs(row_count) and not hints.is_whole_runs(row_count + len(damaged)):
        if not hints.allow_missing:
            raise damaged[0].create_error("is not one of the readings; to skip it, add `allow_missing=True`")
        damaged = []
    top_count, bottom_count = _count_edge_rows(top, bottom, line_format, row_count + len(damaged), hints)
    preamble_length = len(top) - top_count
    damaged = top[preamble_length:] + damaged + bottom[:bottom_count]
    return _TextSections(first_row, top[:preamble_length], damaged, bottom[bottom_count:])


def _split_lines(text: str) -> list[str]:
    """Return the lines of `text`, with one for each row of a printed array."""
    text = text.rstrip("\0")  # a logger that lost power leaves its last block filled with zeros
    head = text[:4096]
    control_count = len(re.findall("[\0-\x06]", head))
    if control_count and control_count + head.count("\ufffd") > _MAX_BINARY_FRACTION * len(head):
        raise InputError(
            "it is not text, and its suffix is not .npy, .npz, .mat, .h5, .tdms, .wav or .xlsx. "
            "For raw binary numbers specify `dtype=`; for UTF-16 with no byte order mark specify `encoding=`"
        )
    if "[" in text:
        text = _PRINTED_ARRAY.sub(_unwrap_printed_array, REPR_WRAPPER.sub(r"\1", text))
    return text.splitlines()


def parse_table(text: str, hints: ParseHints) -> DataTable:
    """Parse the numeric columns of `text`. A line that is neither data nor metadata raises `InputError`."""
    lines = _split_lines(text)
    line_format = LineFormat(sample := _sample_lines(lines), hints.decimal)
    scanner = _LineScanner(lines, line_format)
    first_row, top, damaged, bottom = _classify_unparsed_lines(scanner, line_format, hints)
    values, errors = _insert_damaged_rows(scanner, damaged, line_format, hints)
    row_count, start = len(values) - first_row, top[-1].line_index + 1 if top else 0
    first_index = next(index for index in range(start, len(lines)) if not is_blank_or_comment(lines[index]))

    if (not hints.expected_counts or hints.is_whole_runs(row_count)) and is_mostly_increasing(values[:, 0]):
        top, bottom = ([line for line in part if not _is_time_only_row(line, line_format)] for part in (top, bottom))
    _validate_margin(top[::-1], line_format, row_count, hints, is_preamble=True)
    _validate_margin(bottom, line_format, row_count, hints, is_preamble=False)
    lines_before_footer = lines[: bottom[0].line_index] if bottom else lines
    if hints.is_index_list and values.shape[1] == 1:
        _validate_index_list(lines_before_footer, first_index, row_count)
    if empty := _find_empty_rows(lines_before_footer, first_index, row_count, hints):
        if not hints.allow_missing:
            raise InputError(f"line {empty[0] + 1} is empty, and a reading is missing. {MISSING_READING_HINT}")
        for index in empty:  # which makes each a damaged row
            lines[index] = "(empty line)"
        return parse_table("\n".join(lines), hints)

    is_unexpected_column = values.shape[1] == 1 and not errors and len(values) not in hints.expected_counts
    if is_unexpected_column and _is_interleaved(values[:, 0]):
        return DataTable(values.reshape(-1, 2), column_indices=[0, 1])
    indices, first_line = line_format.column_indices, lines[first_index]
    if top and _is_pandas_header(top[-1], line_format):
        errors = {index - 1: error for index, error in errors.items() if index}
        return DataTable(values[:, 1:], column_indices=indices[1:], column_errors=errors)
    header_stop = top[-1].line_index + 1 if top else first_index  # the header may be a comment, as in numpy.savetxt
    has_text = sum(map(bool, line_format.split_cells(line_format.get_line_template(first_line)))) > len(indices)
    return DataTable(
        values[first_row:],
        infer_column_names(lines[:header_stop], line_format),
        column_indices=indices,
        column_errors=errors,
        first_row=line_format.extract_number_strings(first_line),
        has_non_numeric_cells=has_text,
        timestamp_direction=get_timestamp_direction(sample),
    )
