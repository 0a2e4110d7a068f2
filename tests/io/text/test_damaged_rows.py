"""Malformed lines, invalid cells and accounting formats."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import singlepixel as sp
from singlepixel.io.readings import read_indices
from tests.io.readings_cases import VALUES, format_lines
from tests.text_format_cases import parse_stream

PATTERNS = sp.hadamard(8, count=40)


def replace_line(template, index, line):
    lines = format_lines(template).splitlines()
    return "\n".join([*lines[:index], line, *lines[index + 1 :]])


@pytest.mark.parametrize("cell", ["", "21.5 (door open)", "see notes", "-"])
@pytest.mark.parametrize("index", [0, 17, 39])
@pytest.mark.parametrize("patterns", [PATTERNS, None])
def test_read_ignores_invalid_cell_in_other_column(cell, index, patterns, write_text):
    path = write_text("n,V,temperature\n" + replace_line("{n},{v},21.{n}", index, f"{index},{VALUES[index]},{cell}"))
    assert_array_equal(sp.read(path, patterns, column="V"), VALUES)
    with pytest.raises(sp.InputError, match=f"line {index + 2}"):
        sp.read(path, patterns, column="temperature")


@pytest.mark.parametrize(
    ("template", "index", "line"),
    [
        ("{n}\t{v}", 17, "17\t183\t7"),
        ("{n},{v}", 17, "17,"),
        ("{n},{v}", 39, "3"),
        ("{n},{v}", 17, "17,9.9e37"),
        ("{v}", 17, "ERROR"),
        ("{v}", 17, ""),
    ],
)
def test_read_allow_missing_returns_nan(template, index, line, write_text):
    path = write_text(replace_line(template, index, line))
    with pytest.raises(sp.InputError, match=f"line {index + 1}.*`allow_missing=True`"):
        sp.read(path, PATTERNS)
    assert_array_equal(sp.read(path, PATTERNS, allow_missing=True), np.where(np.arange(40) == index, np.nan, VALUES))


def test_read_keeps_or_rejects_annotated_first_row(write_text):
    path = write_text("time,V\nabout " + format_lines("{t},{v}"))
    assert_array_equal(sp.read(path, PATTERNS), VALUES)
    with pytest.raises(sp.InputError, match="line 2"):
        sp.read(path)


def test_read_allow_missing_skips_extra_line_but_not_other_unit(write_text):
    path = write_text(replace_line("{n},{v}", 17, f"17,{VALUES[17]}\nWatchdog reset"))
    assert_array_equal(sp.read(path, PATTERNS, allow_missing=True), VALUES)
    with pytest.raises(sp.InputError, match="several units"):
        sp.read(write_text(replace_line("{v} V", 17, "804 mV")), PATTERNS, allow_missing=True)


@pytest.mark.parametrize("negative", ["({})", "{}-"])
@pytest.mark.parametrize("prefix", ["", "{};", "{} "])
@pytest.mark.parametrize("values", [VALUES, -abs(VALUES)], ids=["mixed", "all negative"])
def test_read_rejects_accounting_negatives(negative, prefix, values, write_text):
    text = "\n".join(prefix.format(n) + (negative if v < 0 else "{}").format(abs(v)) for n, v in enumerate(values))
    with pytest.raises(sp.InputError, match="leading minus sign"):
        sp.read(write_text(text), allow_missing=True)


@pytest.mark.parametrize("template", ["np.float64({})", "({}+0j)", "tensor({})"])
def test_read_accepts_other_parentheses(template, write_text):
    assert_array_equal(sp.read(write_text("\n".join(map(template.format, abs(VALUES))))), abs(VALUES))


def test_feed_bytes_rejects_accounting_negatives():
    with pytest.raises(sp.InputError, match="leading minus sign"):
        parse_stream("\n".join(f"({abs(value)})" for value in VALUES).encode(), 50)


@pytest.mark.parametrize("options", ["--allow-missing", "--drop 40"])
def test_reconstruct_estimates_malformed_line(options, run_cli):
    (patterns := sp.bernoulli(8, 2)).save("p.npz")
    lines = [f"{2 * n}\t{value}" for n, value in enumerate(patterns.forward(np.tri(8)))]
    with open("log.txt", "w") as log:  # noqa: PTH123
        print(*lines[:40], "80\t18\t7", *lines[41:], sep="\n", file=log)
    run_cli(f"reconstruct log.txt -p p.npz -m pinv -o x.npy {options}")
    np.testing.assert_allclose(np.load("x.npy"), np.tri(8), atol=0.05)
    assert "line 41" in run_cli("reconstruct log.txt -p p.npz -o x.npy --drop 3", fails=True)


@pytest.mark.parametrize(("template", "line"), [("{v}", "about 512"), ("{t},{v}", "boot 0,512")])
def test_stream_reports_annotated_first_line(template, line):
    values, rejected = parse_stream(f"Ready\n{line}\n{format_lines(template)}".encode(), 50)
    assert_array_equal(values, VALUES)
    assert rejected == [line]


@pytest.mark.parametrize(
    ("head", "message"),
    [
        ("row\nDC 0\n", "line 2, 'DC 0'"),
        ("\n", "line 1 is empty"),
        ('row\n""\n', "line 2 is empty"),
        ("0\n\n", "line 2 is empty"),
    ],
)
def test_read_indices_rejects_skipped_entry(head, message, write_text):
    with pytest.raises(sp.InputError, match=message):
        read_indices(write_text(f"{head}5\n3\n9\n2\n"))


@pytest.mark.parametrize("head", ["", "row (0-based)\n", "# size 32\n", "Hadamard 32x32\n"])
@pytest.mark.parametrize("newline", ["\n", "\n\n"])
def test_read_indices_accepts_title_and_double_spacing(head, newline, write_text):
    path = write_text(f"{head}5\n3\n9\n2\n".replace("\n", newline))
    assert_array_equal(read_indices(path), [5, 3, 9, 2])


def test_read_log_with_null_bytes(write_text):
    lines = list(map(str, values := np.random.default_rng(0).random(64)))
    assert_array_equal(sp.read(write_text("\n".join([*lines, "\0" * 4000]))), values)
    path = write_text("\n".join([*lines[:30], "0.5\0\x017", *lines[31:]]))
    with pytest.raises(sp.InputError, match=r"line 31.*`allow_missing=True`"):
        sp.read(path)
    assert_array_equal(sp.read(path, allow_missing=True), np.r_[values[:30], np.nan, values[31:]])
