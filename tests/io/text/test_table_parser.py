import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import singlepixel as sp
from singlepixel.io.readings import load_readings
from tests.io.readings_cases import TEXTS, VALUES, format_csv, format_lines
from tests.text_format_cases import classify_file_read, classify_stream_read


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_read_text_formats(text, encoding, tmp_path):
    (tmp_path / "run.csv").write_text(text, encoding, newline="\r\n")
    assert_allclose(sp.read(tmp_path / "run.csv"), VALUES, rtol=1e-6, atol=1e-8)


@settings(max_examples=100)
@given(st.integers(0, 2**32))
def test_read_random_format_is_exact_or_rejected(tmp_path_factory, seed):
    assert classify_file_read(seed, tmp_path_factory.getbasetemp()) != "MISREAD"
    assert classify_stream_read(seed) != "MISREAD"


def test_read_random_format_success_rate(tmp_path):
    assert [classify_file_read(seed, tmp_path) for seed in range(60)].count("read") >= 50


def test_read_numeric_header_resolved_by_count(write_text):
    patterns, frames = sp.hadamard(8, count=40), np.outer([1, 1.5, 1.2], VALUES)
    assert_array_equal(sp.read(write_text("0\n" + format_lines("{v}")), patterns), VALUES)
    assert_array_equal(sp.read(write_text("0\n" + format_lines("{v}")), header=True), VALUES)
    assert len(load_readings(write_text("0\n" + format_lines("{v}")), patterns, count=41).values) == 41
    assert len(sp.read(write_text("0.5\n" + format_lines("{v}")), patterns)) == 41  # one extra reading is not a header
    for text in (
        format_csv(range(40), *frames),
        format_csv(["", *range(40)], *([n, *row] for n, row in enumerate(frames))),
    ):
        loaded = load_readings(write_text(text), patterns)
        assert (loaded.leading_axis, loaded.values.tolist()) == ("frames", frames.tolist())
    for header in ([450.12, 500.31, 550.44], ["450.12nm", "500.31 nm", "550.44nm"]):
        loaded = load_readings(write_text(format_csv(header, *frames.T)), patterns, column="all")
        assert (loaded.leading_axis, loaded.values.tolist()) == ("channels", frames.tolist())
        assert loaded.wavelengths.tolist() == [450.12, 500.31, 550.44]


def test_read_rejects_missing_reading(write_text):
    with pytest.raises(ValueError, match="line 1"):
        sp.read(write_text("about " + format_lines("{v}")), sp.hadamard(8, count=40))
    with pytest.raises(ValueError, match="line 4 is empty"):
        sp.read(write_text(format_lines("{v}").replace(str(VALUES[3]), "")), sp.hadamard(8, count=40))
