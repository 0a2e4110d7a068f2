"""Calibration files and index lists, as spreadsheets and pandas save them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import singlepixel as sp
from singlepixel.io.readings import read_indices
from singlepixel.pipeline.measurement_files import load_run_options
from tests.io.readings_cases import VALUES, format_csv

PATTERNS = sp.hadamard(8, count=40)
DOWN, RIGHT = VALUES, np.linspace(-2, 2, 40)


def load_option(name, path, **keywords):
    return load_run_options(PATTERNS, None, {name: path, **keywords}).keywords[name]


@pytest.mark.parametrize(
    "columns",
    [
        {"a": DOWN, "b": RIGHT},
        {"right": RIGHT, "down": DOWN},
        {"t": np.arange(40), "x (px)": RIGHT, "y (px)": DOWN},
        {"left": -RIGHT, "up": -DOWN},
    ],
)
def test_read_displacements_by_column_names(columns, write_text):
    path = write_text(format_csv(columns, *zip(*columns.values(), strict=True)))
    assert_array_equal(load_option("motion", path), np.c_[DOWN, RIGHT])


@pytest.mark.parametrize(
    ("text", "message"), [("x,y,angle\n1,2,3\n2,3,5", "'angle'"), ("0.5,(0.25)\n0.7,(0.75)", "negative number")]
)
def test_read_displacements_rejects_what_it_would_drop(text, message, write_text):
    with pytest.raises(sp.InputError, match=message):
        load_option("motion", write_text(text))


def test_read_matrix_skips_pandas_header(write_text):
    psf = np.outer([1, 6, 1], [1, 5, 2]) / 64
    assert_array_equal(load_option("blur", write_text(format_csv(range(3), *psf))), psf)


@pytest.mark.parametrize("title", ["Run 7,,\n,,", "Exported by,lab,"])
def test_load_run_finds_wavelengths_below_title(title, write_text):
    spectra = np.outer([2, 1, 3], VALUES)
    run = sp.load_run(write_text(f"{title}\n" + format_csv([450.5, 550.5, 650.5], *spectra.T)), PATTERNS, column="all")
    assert_array_equal(run.values, spectra)
    assert run.channel_axis.wavelengths.tolist() == [450.5, 550.5, 650.5]


def test_load_run_names_decimal_comma_in_wavelengths(write_text, tmp_path):
    np.save(tmp_path / "a.npy", np.outer(np.arange(1, 7), VALUES))
    path = write_text("".join(f"{400 + index},5\n" for index in range(6)))
    with pytest.raises(sp.InputError, match="`decimal=','`"):
        sp.load_run(tmp_path / "a.npy", PATTERNS, wavelengths=path).channel_axis.wavelengths.tolist()
    assert_array_equal(load_option("wavelengths", path, decimal=","), 400.5 + np.arange(6))


def test_read_indices_orders_named_columns(write_text):
    assert read_indices(write_text("v,u\n0,0\n3,1\n2,0\n")).tolist() == [[0, 0], [1, 3], [0, 2]]
