"""Parse readings incrementally from a byte stream, by the same rules as from a text file."""

import re
from dataclasses import dataclass
from itertools import filterfalse, groupby, islice

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.io.column_roles import is_counter_name
from singlepixel.io.columns import MAX_DETECTOR_COLUMNS, ColumnSelector, ColumnSpec
from singlepixel.io.file_access import create_text_decoder
from singlepixel.io.table import DataTable
from singlepixel.io.text.line_format import OVERLOAD_THRESHOLD, LineFormat, is_blank_or_comment, parse_bare_numbers
from singlepixel.io.text.number_format import NumberFormat, infer_number_format
from singlepixel.io.text.table_parser import infer_column_names

_MIN_INFERENCE_ROWS = 16
"""The number of rows that distinguishes a clock from a signal."""
_MAX_BUFFERED_LINES = 256
_MAX_LINE_LENGTH = 2**20
_THROUGH_LAST_DELIMITER = re.compile(r"(?s).*(?:[\s;]|,(?=[^,]*\.))")


@dataclass(frozen=True)
class ParsedLines:
    """The result of `LineReader.feed_bytes`."""

    values: NDArray
    """Shape (rows, channels)."""
    rejected_lines: list[tuple[int, str]]
    """For each malformed line, the number of rows of `values` before it, and its text."""


class LineReader:
    """An incremental parser from bytes to readings.

    The first lines are buffered until their format and the detector column are known. With no `column`, a printed
    array or lines of more than eight bare numbers are a flat sequence of readings.

    Parameters
    ----------
    column, decimal, encoding
        As for `read`.
    min_matching_lines : int
        The number of consecutive lines that must share a template before the format is accepted.
    keep_missing : bool
        Return NaN and overloads as values, so that the caller stays aligned with the patterns.
    frames_per_pattern : int
        If above 1, a line may hold all readings of one pattern (a pair, or phase steps). They become consecutive rows
        of one channel. A stream has no length to tell these from channels, so an explicit `column` selects channels
        unless it is a pair with names such as "pos" and "neg".

    Examples
    --------
    >>> reader = LineReader(min_matching_lines=2)
    >>> reader.feed_bytes(b"Ready\\n12:01:33.120 -> 512\\n12:01:33.157 -> 498\\n12:0").values.tolist()
    [[512.0], [498.0]]
    >>> reader.feed_bytes(b"?7\\n").rejected_lines
    [(0, '12:0?7')]
    """

    def __init__(
        self,
        column: ColumnSpec = None,
        *,
        decimal: str | None = None,
        encoding: str | None = None,
        min_matching_lines: int = 4,
        keep_missing: bool = False,
        frames_per_pattern: int = 1,
    ) -> None:
        self._column, self._decimal, self._min_matching_lines = column, decimal, min_matching_lines
        self._keep_missing, self._frames_per_pattern = keep_missing, frames_per_pattern
        self._decoder, self._partial_line = create_text_decoder(encoding), ""
        self._buffered_lines: list[str] = []
        self._line_format: LineFormat | None = None
        self._flat_format: NumberFormat | None = None
        self._row_columns = [[0]]
        """For each output row of a line, the column of each channel."""
        self.names: list[str] = []
        """The name of each channel."""
        self.buffering_reason = ""
        """Why the format is still unknown, or ""."""

    def feed_bytes(self, data: bytes, final: bool = False) -> ParsedLines:
        """Parse the lines that `data` completes. With `final`, the stream ends, and its last line needs no newline."""
        text = self._partial_line + self._decoder.decode(data, final) + "\n" * final
        *lines, self._partial_line = re.split("[\r\n]", text)
        if len(self._partial_line) > _MAX_LINE_LENGTH:
            raise InputError(f"the input is not text readings: it has no line break in {_MAX_LINE_LENGTH} characters")
        if not (self._line_format or self._flat_format):
            self._buffered_lines += filter(None, lines)
            lines = self._release_buffered_lines(final) if data or final else []
        match = self._flat_format and _THROUGH_LAST_DELIMITER.match(self._partial_line)
        if match and not is_blank_or_comment(self._partial_line):
            lines.append(match[0])
            self._partial_line = self._partial_line[match.end() :]
        rows: list[list[complex]] = []
        rejected_lines = []
        for line in filterfalse(is_blank_or_comment, lines):
            parsed = self._parse_rows(line)
            is_in_range = (abs(value) < OVERLOAD_THRESHOLD for row in parsed or () for value in row)
            if parsed is not None and (self._keep_missing or all(is_in_range)):
                rows += parsed
            else:
                rejected_lines.append((len(rows), line))
        return ParsedLines(np.array(rows).reshape(-1, len(self._row_columns[0])), rejected_lines)

    def _parse_rows(self, line: str) -> list[list[complex]] | None:
        """Return the output rows of `line`, or None if it is malformed."""
        if self._line_format:
            values = self._line_format.parse_line(line)
            return [[values[index] for index in columns] for columns in self._row_columns] if values else None
        numbers = parse_bare_numbers(line, self._flat_format or NumberFormat())
        return None if numbers is None else [[number] for number in numbers]

    def _release_buffered_lines(self, final: bool) -> list[str]:
        """Try to infer the format. On success return the buffered lines after the preamble, and otherwise []."""
        sample = list(islice(filterfalse(is_blank_or_comment, self._buffered_lines), _MAX_BUFFERED_LINES))
        must_decide = final or len(sample) == _MAX_BUFFERED_LINES
        try:
            if (start := self._detect_flat_format()) is None:
                if not sample:
                    return []
                start = self._infer_line_format(sample, must_decide)
        except InputError as error:
            if must_decide:
                raise InputError(f"cannot read the stream: {error}") from error
            self.buffering_reason = str(error)
            return []
        lines, self._buffered_lines, self.buffering_reason = self._buffered_lines[start:], [], ""
        return lines

    def _detect_flat_format(self) -> int | None:
        """If the text is a flat sequence of readings, set its format and return the index of its first line."""
        lines = [*self._buffered_lines[:_MAX_BUFFERED_LINES], self._partial_line] if self._column is None else []
        for index, line in enumerate(lines):
            count = len(parse_bare_numbers(line, NumberFormat()) or ())
            is_open_array = count and index < len(self._buffered_lines) and line.count("[") > line.count("]")
            if count > MAX_DETECTOR_COLUMNS or is_open_array:
                self._flat_format = infer_number_format([line], self._decimal)
                return index
        return None

    def _infer_line_format(self, sample: list[str], must_decide: bool) -> int:
        """Set the line format and the columns from `sample`, and return the number of lines in the preamble."""
        line_format = LineFormat(sample, self._decimal)
        parsed = [line_format.parse_line(line) for line in sample]
        rows = [row for row in parsed if row]
        can_decide = must_decide or len(rows) >= _MIN_INFERENCE_ROWS
        # A few name-value settings can parse as a table, but their templates differ in the names.
        templates = (line_format.get_line_template(line) * bool(row) for line, row in zip(sample, parsed, strict=True))
        match_count = max(len(list(group)) for key, group in groupby(templates, lambda t: t.replace(" ", "")) if key)
        if not can_decide and match_count < max(self._min_matching_lines, len(rows) // 2 + 1):
            raise InputError(f"fewer than {self._min_matching_lines} consecutive lines have the same format")
        leading_lines = self._buffered_lines[: self._buffered_lines.index(sample[parsed.index(rows[0])])]
        start = max((n for n, line in enumerate(leading_lines, 1) if line_format.is_metadata_line(line)), default=0)
        names = infer_column_names(self._buffered_lines[:start], line_format)
        self._select_columns(DataTable(np.array(rows), names, column_indices=line_format.column_indices), can_decide)
        for index in line_format.sign_errors.keys() & {index for row in self._row_columns for index in row}:
            raise InputError(line_format.sign_errors[index])
        self._line_format = line_format
        # A title that could be an annotated reading stays in the stream, so that it is reported as malformed.
        return start - 1 if start and line_format.is_annotated_row(leading_lines[start - 1]) else start

    def _select_columns(self, table: DataTable, can_decide: bool) -> None:
        """Select the columns from the first rows. Without `can_decide`, only a name can identify a clock."""
        selector = ColumnSelector("the stream", table)
        if self._column not in (None, "all") or can_decide:
            frames = selector.find_frame_columns(self._column, self._frames_per_pattern)
            is_interleaved = frames and (self._column is None or selector.find_named_pair(frames))
            rows = [[index] for index in frames] if is_interleaved else [selector.select_columns(self._column)]
        else:
            is_rising = (np.diff(table.values.real, axis=0) >= 0).all(axis=0)
            rows = [[n for n, name in enumerate(selector.names) if not (is_counter_name(name) and is_rising[n])]]
            if len(rows[0]) != 1:
                raise InputError("too few lines to tell a clock from the detector; specify the detector with `column=`")
        self._row_columns, self.names = rows, [selector.names[index] for index in rows[0]]
