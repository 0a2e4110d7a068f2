"""Files are read within bounded memory, and a failure is reported with its real cause."""

import subprocess
import sys
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import singlepixel as sp
from singlepixel.io.file_access import translate_read_errors
from tests.io.readings_cases import VALUES


def test_read_mat_v73_loads_only_selected_variable(tmp_path):
    field = np.rec.fromarrays([VALUES[None], -VALUES[None]], names="real,imag")
    with h5py.File(path := tmp_path / "a.mat", "w", userblock_size=512) as file:
        file.create_dataset("run/huge", (2**33, 1), "f8", chunks=(2**20, 1))
        file["run/y"], file["field"], file["matrix"] = VALUES[None], field, VALUES.reshape(8, 5).T
        file["note"] = np.uint16([[104], [105]])
        file["note"].attrs["MATLAB_class"] = np.bytes_("char")
        cells = [file.create_dataset(f"#refs#/{n}", data=n * VALUES[None]).ref for n in (1, 2)]
        file.create_dataset("cells", data=[cells], dtype=h5py.ref_dtype)
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    expected = {"y": VALUES, "field": (1 - 1j) * VALUES, "cells": np.outer([1, 2], VALUES)}
    for name, values in (expected | {"matrix": VALUES.reshape(8, 5)}).items():
        assert_array_equal(sp.read(path, variable=name), values, err_msg=name)
    with pytest.raises(sp.InputError, match=r"exceeds the limit of 2\^28"):
        sp.read(path, variable="huge")
    with pytest.raises(sp.InputError, match="no variable 'note'"):
        sp.read(path, variable="note")


def test_read_mat_v5_loads_only_selected_variable(tmp_path):
    masks = sp.bernoulli(4, count=12).masks()
    variables = {"large": np.zeros(2**21), "y": VALUES, "A": scipy.sparse.csc_array(masks.reshape(12, 16), dtype=float)}
    scipy.io.savemat(path := tmp_path / "a.mat", variables)
    assert_array_equal(sp.read_masks(path).masks(), masks)
    tracemalloc.start()
    try:
        assert_array_equal(sp.read(path, variable="y"), VALUES)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_read_mat_skips_matlab_objects(tmp_path):
    if not (source := Path(scipy.io.matlab.__file__).parent / "tests/data/testmatlabstring_7_WIN64.mat").exists():
        pytest.skip("SciPy's test data is not installed")
    scipy.io.savemat(path := tmp_path / "a.mat", {"y": VALUES})
    path.write_bytes(source.read_bytes() + path.read_bytes()[128:])
    assert_array_equal(sp.read(path), VALUES)


def test_read_workbook_with_sparse_cells(tmp_path):
    workbook = openpyxl.Workbook()
    for value in VALUES:
        workbook.active.append([value])
    workbook.active["XFD20000"] = "x"  # the bounding rectangle has 3e8 cells
    workbook.save(tmp_path / "a.xlsx")
    assert_allclose(sp.read(tmp_path / "a.xlsx"), VALUES)


def test_translate_read_errors_reports_memory(write_text):
    with pytest.raises(sp.InputError, match="not enough memory"), translate_read_errors(write_text("1"), "text"):
        raise MemoryError


def test_load_run_hdf5_open_in_this_process(tmp_path):
    patterns = sp.hadamard(8, count=40)
    sp.Run(VALUES, patterns).save(tmp_path / "run.h5")
    with h5py.File(tmp_path / "run.h5"), h5py.File(tmp_path / "a.h5", "w") as file:
        file["volts"] = VALUES
        file.flush()
        traces = [sp.load_run(tmp_path / "a.h5", patterns, trace=True) for _ in range(2)]
        assert [trace.signals[0].length for trace in traces] == [40, 40]
        assert_array_equal(sp.load_run(tmp_path / "run.h5").values, VALUES)


def test_read_hdf5_locked_by_other_process(tmp_path):
    code = "import h5py, sys; f = h5py.File(sys.argv[1], 'w'); f['y'] = [1, 2]; f.flush(); print(flush=True); input()"
    arguments = [sys.executable, "-c", code, tmp_path / "a.h5"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            with pytest.raises(sp.InputError, match="another program"):
                sp.read(tmp_path / "a.h5")
        finally:
            writer.communicate(b"\n")


def test_load_run_with_edited_attributes(tmp_path):
    sp.Run(VALUES, sp.hadamard(8, count=40)).save(path := tmp_path / "run.h5")
    with h5py.File(path, "r+") as file:
        file.attrs.update(operator="A. N.", temperature=21.5, stage=[1, 2], code=np.bytes_(b"\xff"))
        file["keywords"].attrs["dark"] = 0.25
    assert sp.load_run(path).keywords == {"dark": 0.25}
    for name in ("names", "notes"):
        with h5py.File(path, "r+") as file:
            file.attrs[name] = '"leaf sample"'
        with pytest.raises(sp.InputError, match=f"attribute '{name}'.*leaf sample"):
            sp.load_run(path)
