"""Infer the number format of a text: whether a comma, point or space is a decimal mark, grouping or a delimiter.

A *token* is a maximal sequence of digits with the commas and points that join them. It may hold several numbers.
"""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from singlepixel.errors import InputError

TIMESTAMP_PLACEHOLDER = "\ue001"
"""Replaces a date or a time of day, so that its digits are not parsed as readings."""
DECIMAL_MARK_HINT = "specify the decimal mark with `decimal='.'` or `decimal=','`"

_TIMESTAMP = re.compile(
    r"(?=\d)(?<![\d.])(?:\d\d?:\d\d:\d\d(?:[.:]\d+|,\d+(?=[\t;]\"?[-+]?\d))?(?:[-+]\d\d:\d\d| ?[AP]M\b)?"
    r"|\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d\d(?:\d\d)?)(?!\d)"
)
_TIME_OF_DAY = re.compile(r"(?<!\d)(\d\d?):(\d\d):(\d\d(?:\.\d+)?)")
_FLOAT_LITERAL = re.compile(r"[-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?")
_TOKEN = re.compile(r"[-+]?\.?\d(?:[\d.]|[eE][-+]?\d|,[-+]?\.?\d)*")
_NUMBER_BY_DECIMAL_MARK = {
    ",": re.compile(r"[-+]?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?(?:[eE][-+]?\d+)?"),
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?"),
}
_QUOTED_CELL = re.compile(r'"[^"\n]*"')
_NON_COMMA_DELIMITER = re.compile(r"\S[ \t]*[\t;|][ \t;|]*[^\s;|]")
_COMMA_DELIMITER = re.compile(r"\D,\S|,[^\d\s]|,$")
_SPACE_DELIMITER = re.compile(r"\d[^\W\d]*,? +\"?[-+]?\d")
_TYPOGRAPHIC_GROUPING = re.compile("(?<=\\d)['\u2019\u00a0\u2009\u202f](?=\\d{3}(?!\\d))")
_SPACE_GROUPING = re.compile(r"(?<![\w.,])[1-9]\d{0,2}(?: \d{3})+(?!\d)")
_POINT_GROUPING = re.compile(r"(?<![\d.])[1-9]\d{0,2}(?:\.\d{3})+(?!\d)")
_COMMA_GROUPING = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?!\d)")
_DECIMAL_COMMA = re.compile(r",(?<=\d,)(?=\d)")
_MIN_INFERENCE_ROWS = 60
"""If none of this many rows has a 0 after its comma, the comma is too unlikely to be a decimal mark."""


def normalize_text(text: str) -> str:
    """Replace timestamps with `TIMESTAMP_PLACEHOLDER`, and typographic signs and digits with ASCII."""
    if not text.isascii() or "'" in text:
        text = unicodedata.normalize("NFKC", _TYPOGRAPHIC_GROUPING.sub("", re.sub("[\u2212\u2013]", "-", text)))
    return _TIMESTAMP.sub(TIMESTAMP_PLACEHOLDER, text)


def get_timestamp_direction(lines: list[str]) -> int:
    """Return 1 if the times of day in `lines` mostly increase, -1 if they mostly decrease, and otherwise 0."""
    matches = filter(None, map(_TIME_OF_DAY.search, lines))
    seconds = [3600 * int(match[1]) + 60 * int(match[2]) + float(match[3]) for match in matches]
    # Steps are taken modulo 12 hours, so that neither midnight nor a 12-hour clock looks like a step backwards.
    steps = [(current - previous + 21_600) % 43_200 - 21_600 for previous, current in pairwise(seconds)]
    rise_count, fall_count = sum(step > 0 for step in steps), sum(step < 0 for step in steps)
    return 0 if 2 * len(seconds) <= len(lines) else (rise_count > 5 * fall_count) - (fall_count > 5 * rise_count)


def select_modal_lines(lines: list[str]) -> list[str]:
    """Return the lines with the most frequent signature: the token count, and whether a letter comes first.

    Only the second half of the lines is counted, to exclude a preamble. A line with more digits has more weight.
    """
    pairs = [(line, (count, line.lstrip(' "')[:1].isalpha())) for line in lines if (count := len(_TOKEN.findall(line)))]
    if not pairs:
        raise InputError("it contains no numbers")
    weights = Counter[tuple[int, bool]]()
    for line, signature in pairs[(len(pairs) - 1) // 2 :]:
        weights[signature] += 50 + sum(map(line.count, "0123456789"))
    mode = max(reversed(weights), key=weights.__getitem__)
    return [line for line, signature in pairs if signature == mode]


@dataclass(frozen=True)
class NumberFormat:
    """The decimal mark and the digit grouping of a text."""

    decimal: str | None = None
    """The decimal mark. With ".", commas group thousands. With None, commas are delimiters."""
    is_quoted: bool = False
    """Commas are delimiters, except inside quotes."""
    has_space_grouping: bool = False
    has_point_grouping: bool = False

    def normalize_numbers(self, text: str) -> str:
        """Rewrite the numbers in `text` with a decimal point and no digit grouping."""
        if self.has_space_grouping:
            text = _SPACE_GROUPING.sub(lambda match: match[0].replace(" ", ""), text)
        if self.has_point_grouping and "." in text:
            text = _POINT_GROUPING.sub(lambda match: match[0].replace(".", ""), text)
        if self.decimal and self.is_quoted:
            return _QUOTED_CELL.sub(lambda match: self._replace_commas(match[0]), text)
        return self._replace_commas(text) if self.decimal else text

    def _replace_commas(self, text: str) -> str:
        if self.decimal == ",":
            return _DECIMAL_COMMA.sub(".", text)
        return _COMMA_GROUPING.sub(lambda match: match[0].replace(",", ""), text)


def _create_ambiguity_error(token: str, meanings: str = "a decimal fraction or a grouped integer") -> InputError:
    return InputError(f"{token!r} could be {meanings}: {DECIMAL_MARK_HINT}")


def _is_counter_sequence(numbers: list[str]) -> bool:
    """Return whether `numbers` are an index (unit steps) or a clock (strictly increasing)."""
    steps = [float(current) - float(previous) for previous, current in pairwise(numbers)]
    return (len(steps) >= 3 and set(steps) in ({1}, {-1})) or (len(steps) >= 11 and min(steps) > 0)


def _is_comma_delimited(rows: list[list[str]], header: str) -> bool | None:
    """Return whether a token such as 12,345 is several numbers, or None if that is ambiguous.

    `rows` holds the tokens of each data line, and `header` is the line above them.
    """
    splits = [next((token for token in tokens if "," in token), "").split(",") for tokens in rows]
    splits = [parts for parts in splits if all(map(_FLOAT_LITERAL.fullmatch, parts))]
    if not splits or len(rows) - len(splits) > 1 + len(rows) // 10:  # allows a header and a few truncated lines
        return False
    is_padded = any(re.match(r"0\d", parts[1]) or parts[0] == "-0" for parts in splits)
    first, last = [parts[0] for parts in splits], [parts[-1] for parts in splits]
    # The first line may be a numeric header.
    if _is_counter_sequence(first[1:]) or (_is_counter_sequence(last[1:]) and not is_padded):
        return True
    if is_padded:
        return False
    # Values such as 123,456.7 or 123,456,789 are less likely than channels of three digits.
    if all((len(parts) > 2 or "." in parts[1]) and len(parts[0]) > 2 for parts in splits):
        return True
    # "Voltage, V" is the header of one column.
    has_names = header.count(",") == len(splits[0]) - 1 and re.search(r',\S|", ', header) and header.count('"') != 2
    return (
        True if has_names or len({parts[0] for parts in splits if len(parts[1]) > 1}) >= _MIN_INFERENCE_ROWS else None
    )


def _reject_ambiguous_points(rows: list[list[str]]) -> None:
    """Raise `InputError` for a column with 1.650 among values such as 804, where the point may group thousands."""
    for column in zip(*rows, strict=True):
        grouped = [token for token in column if _POINT_GROUPING.fullmatch(token.lstrip("+-"))]
        decimals = [abs(float(token)) for token in grouped if token.count(".") == 1]
        integers = [abs(int(token)) for token in column if re.fullmatch(r"[-+]?\d{1,3}", token)]
        if decimals and len(decimals) + len(integers) == len(column) and max(integers, default=0) > 10 * min(decimals):
            raise _create_ambiguity_error(f"{min(decimals):.3f}")


def _find_candidate_marks(tokens: list[str], decimal: str | None) -> list[str]:
    """Return the decimal marks under which each of `tokens`, which all contain a comma, is one number."""
    marks = decimal or _NUMBER_BY_DECIMAL_MARK
    mismatches = {mark: sum(not _NUMBER_BY_DECIMAL_MARK[mark].fullmatch(token) for token in tokens) for mark in marks}
    # A few malformed lines must not decide the format. They are rejected later, with their line numbers.
    return [mark for mark, count in mismatches.items() if count == min(mismatches.values()) <= len(tokens) // 20]


def _get_unique_mark(marks: list[str], example: str) -> str | None:
    """Return the only candidate, or None if there is none. Raise `InputError` if there are several."""
    if len(marks) > 1:
        raise _create_ambiguity_error(example)
    return marks[0] if marks else None


def _is_in_majority(pattern: re.Pattern[str], lines: list[str]) -> bool:
    """Return whether `pattern` occurs in more than half of `lines`."""
    return 2 * sum(bool(pattern.search(line)) for line in lines) > len(lines)


def _infer_decimal_mark(lines: list[str], decimal: str | None) -> str | None:
    """Return `NumberFormat.decimal` for lines whose numbers are not quoted."""
    data_lines = select_modal_lines(lines)
    rows, has_cells = [_TOKEN.findall(line) for line in data_lines], _is_in_majority(_NON_COMMA_DELIMITER, data_lines)
    has_other_delimiter = len(rows[0]) > 1 and (has_cells or _is_in_majority(_SPACE_DELIMITER, data_lines))
    if not (comma_tokens := [token for tokens in rows for token in tokens if "," in token]):
        if not decimal:
            _reject_ambiguous_points(rows)
        return decimal if decimal == "," or has_other_delimiter else None
    marks = _find_candidate_marks(comma_tokens, decimal)
    if marks and not has_other_delimiter and decimal != ",":
        if not has_cells and _is_in_majority(_COMMA_DELIMITER, data_lines):
            return None
        header_index = lines.index(data_lines[0]) - 1
        is_delimiter = _is_comma_delimited(rows, lines[header_index] if header_index >= 0 else "")
        if is_delimiter or (is_delimiter is None and decimal):
            return None
        if is_delimiter is None and not has_cells:
            raise _create_ambiguity_error(comma_tokens[0], "one number or several")
    # Spreadsheets delimit with semicolons in locales with a decimal comma.
    last_line, comma_counts = data_lines[-1], {line.count(",") for line in data_lines}
    is_european = ";" in last_line and "." not in last_line and len(comma_counts) == 1
    return "," if is_european and "," in marks else _get_unique_mark(marks, comma_tokens[0])


def _is_space_grouped(lines: list[str], decimal: str | None) -> bool:
    """Return whether a line such as 1 762, whose space could also be a delimiter, is one number."""
    if not all(re.fullmatch(r" *[-+]?[1-9]\d{0,2}( \d{3})+([.,]\d+)? *", line) for line in lines):
        return False
    if any(" 0" in line for line in lines):
        return True
    # Column selection later asks about columns that vary, but it would silently skip a constant one.
    if (is_constant := len({line.split()[0] for line in lines}) == 1 < len(lines)) and not decimal:
        raise InputError(f"{lines[0]!r} could be one number or two: if one, specify its decimal mark with `decimal=`")
    return is_constant


def infer_number_format(lines: list[str], decimal: str | None) -> NumberFormat:
    """Infer the format from a sample of normalized lines. `decimal` is the user's decimal mark, if specified."""
    if decimal not in (None, ".", ","):
        raise InputError(f"`decimal=` must be '.' or ',', got {decimal!r}")
    data_lines = select_modal_lines(lines)
    has_cells = _is_in_majority(_NON_COMMA_DELIMITER, data_lines)
    has_spaces = (has_cells or _is_space_grouped(data_lines, decimal)) and any(map(_SPACE_GROUPING.search, lines))
    numeric_lines = data_lines + [line for line in lines if re.match(r'"?[-+]?\d', line)]
    quoted_cells = (cell for line in numeric_lines for cell in _QUOTED_CELL.findall(line))
    quoted_tokens = [token for cell in quoted_cells for token in _TOKEN.findall(cell) if "," in token]
    if is_quoted := bool(quoted_tokens) and not has_cells:
        mark = _get_unique_mark(_find_candidate_marks(quoted_tokens, decimal), quoted_tokens[0])
    else:
        ungrouped_lines = map(NumberFormat(has_space_grouping=has_spaces).normalize_numbers, lines)
        mark = _infer_decimal_mark(list(ungrouped_lines), decimal)
    # One number such as 0.125 shows that points do not group thousands in this text.
    tokens = (token for line in data_lines for token in _TOKEN.findall(line))
    has_points = mark == "," and not any("." in _POINT_GROUPING.sub("", token) for token in tokens)
    return NumberFormat(mark, is_quoted, has_spaces, has_points)
