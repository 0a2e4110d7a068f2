"""Files, traces, calibration levels and the live view select columns by the same rules."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import singlepixel as sp


def write_csv(path, header, *columns):
    np.savetxt(path, np.column_stack(columns), delimiter=",", header=header, comments="")
    return path


@pytest.mark.parametrize("column_count", [1, 2])
def test_load_run_dark_file_uses_selected_column(column_count, rng, tmp_path):
    patterns = sp.hadamard(8, count=40)
    path = write_csv(tmp_path / "run.csv", "a,b", *rng.random((2, 40)))
    dark = rng.random((column_count, 20))
    dark_path = write_csv(tmp_path / "dark.csv", "a,b" if column_count == 2 else "dark", *dark)
    assert_allclose(sp.load_run(path, patterns, column="b", dark=dark_path).keywords["dark"], dark[-1].mean())
