import numpy as np
import pytest
from numpy.testing import assert_array_equal

import singlepixel as sp
from tests.io.readings_cases import TEXTS, VALUES, format_csv, format_lines
from tests.text_format_cases import parse_stream

STREAMS = [
    "Ready\nBaud 9600\n" + format_lines("12:01:33.{n:03} -> {v}"),
    "Record Length;1250\nSample Interval;4e-05\n" + format_lines("ok;{v}"),
    "Sample Interval,4e-05\n" + format_lines("{v},{n}"),
    format_lines("{v} V"),
    "time, value\n" + format_lines("{t}, {v}"),
    format_lines("{t};{v}", has_decimal_comma=True),
    format_lines("{v}").replace("\n", " "),
    TEXTS["one row"],
    TEXTS["printed array"],
    TEXTS["numpy scalars"],
]


@pytest.mark.parametrize("text", STREAMS)
@pytest.mark.parametrize(("chunk_size", "encoding"), [(3, "utf-16"), (64, "utf-8"), (10_000, "utf-8")])
def test_feed_bytes_any_chunk_size(text, chunk_size, encoding):
    values, rejected = parse_stream(text.encode(encoding), chunk_size)
    assert (values.tolist(), rejected) == (VALUES.tolist(), [])


def test_feed_bytes_reports_malformed_lines():
    rows = format_lines("{n},{v}").encode().splitlines()
    values, rejected = parse_stream(b"\r\n".join([b"34", *rows[:20], b"2\xff,1.5", b"7,nan", *rows[20:]]), 50)
    assert (values.tolist(), rejected) == (VALUES.tolist(), ["34", "2\ufffd,1.5", "7,nan"])
    both = format_csv("ab", *zip(VALUES, -VALUES, strict=True)).encode()
    assert parse_stream(both, 50, column="b")[0].tolist() == (-VALUES).tolist()
    with pytest.raises(ValueError, match="`column=`"):
        parse_stream(both, 50)


@pytest.mark.parametrize(
    ("header", "signs", "column"),
    [("pos,neg", (1, -1), None), ("neg,pos", (-1, 1), None), ("", (1, -1), None), ("neg,pos", (-1, 1), ["pos", "neg"])],
)
def test_feed_bytes_interleaves_pair_columns_as_read_does(header, signs, column, write_text):
    text = format_csv([header], *np.outer(VALUES, signs))
    values, rejected = parse_stream(text.encode(), 50, column=column, frames_per_pattern=2)
    assert not rejected
    assert_array_equal(values, np.outer(VALUES, (1, -1)).ravel())
    assert_array_equal(values, sp.read(write_text(text), sp.hadamard(8, count=40, coding="pairs"), column=column))


def test_feed_bytes_keeps_explicit_columns_as_channels():
    channels = np.outer(VALUES, (1, -1))
    values, _ = parse_stream(format_csv("ab", *channels).encode(), 50, column=["a", "b"], frames_per_pattern=2)
    assert_array_equal(values, channels)


def test_feed_bytes_column_index_counts_text_columns(write_text):
    text = format_lines("ok,{v},{n}")
    values, _ = parse_stream(text.encode(), 50, column=1)
    assert_array_equal(values, VALUES)
    assert_array_equal(values, sp.read(write_text(text), column=1))
