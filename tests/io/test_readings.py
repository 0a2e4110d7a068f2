import h5py
import numpy as np
import pytest
import scipy.io
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image

import singlepixel as sp
from singlepixel.io.readings import open_trace
from singlepixel.io.readings_output import READINGS_SUFFIXES, write_readings
from tests.io.readings_cases import VALUES, format_csv


@given(st.lists(st.floats(-1e12, 1e12), min_size=2, max_size=30), st.sampled_from(READINGS_SUFFIXES))
def test_write_readings_round_trip(tmp_path_factory, values, suffix):
    path = tmp_path_factory.mktemp("readings") / f"run{suffix}"
    write_readings(path, np.array(values))
    assert sp.read(path).tolist() == values


def test_read_lists_ambiguous_columns_and_variables(tmp_path):
    np.savetxt(
        tmp_path / "a.csv", np.c_[np.arange(40), VALUES, -VALUES], delimiter=",", header="n,left,right", comments=""
    )
    with pytest.raises(ValueError, match=r"1 \(left\), 2 \(right\).*`column=`"):
        sp.read(tmp_path / "a.csv")
    assert_array_equal(sp.read(tmp_path / "a.csv", column="right"), sp.read(tmp_path / "a.csv", column=2))
    assert_array_equal(sp.read(tmp_path / "a.csv", column="all"), [VALUES, -VALUES])
    pairs = sp.read(tmp_path / "a.csv", sp.hadamard(8, count=40, coding="pairs"))
    assert_array_equal(pairs[1::2], -VALUES)
    np.savez(tmp_path / "a.npz", dark=VALUES, lit=2 * VALUES)
    with pytest.raises(ValueError, match=r"dark.*lit.*`variable=`"):
        sp.read(tmp_path / "a.npz")
    assert_array_equal(sp.read(tmp_path / "a.npz", variable="lit"), 2 * VALUES)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"", "empty"),
        ("a.csv", b"signal\n", "no numbers"),
        ("a.csv", b"1.5\n2.5\n0.5\n4\nnan\n3\n", "line 5 has NaN"),
        ("a.csv", b"0,1.5\n1,2.5\n2,0.5\n3,7.5\n4,\n5,1.5\n", "line 5"),
        ("a.csv", b"0,1.5\n1,2.5\n2,0.5\n3,7.5\n4,0.5\n5", "line 6"),
        ("a.csv", b"12,345\n7,891\n44,120\n", "`decimal="),
        ("a.txt", b"[1. 2. ... 3.]", "shortened"),
        ("a.txt", b"1.5 V\n300 mV\n1.1 V\n", "several units"),
        ("a.txt", b"1.65 VDC\n804.0 mVDC\n978.0 mVDC\n", "line 1.*several units"),
        ("a.csv", b"1.65,V\n804.0,mV\n978.0,mV\n920.0,mV\n", "line 1.*several units"),
        ("a.txt", "1.65 mW\n804.0 µW\n978.0 µW\n".encode("cp1252"), "line 1"),
        ("a.csv", b"x-axis,1\n0.1,1.2\n0.2,+9.900000E+37\n0.3,0.7\n0.4,0.9\n", "line 3 has an overload"),
        ("a.txt", b"y =\n\n   1.0e+03 *\n\n    1.6500\n    0.8040\n    0.9780\n", "line 3.*MATLAB"),
        ("a.txt", b"counts\n1,650\n804\n978\n920\n", "`decimal="),
        ("a.txt", b"1 650\n1 804\n1 978\n", "one number or two"),
        ("a.txt", b"counts\n1 650\n804\n978\n920\n", "line 2"),
        ("a.csv", b'n,counts\n0,"1,650"\n1,804\n2,978\n', "`decimal="),
        ("a.csv", b"n;counts\n0;1.650\n1;804\n2;978\n", "`decimal="),
        ("a.csv", b"0\n1.5\n0.25\n0.75\n", "`header="),
        ("a.csv", b"0,1.5\n1,2.52,3.5\n3,0.5\n4,1.5\n", "line 2"),
        ("a.txt", b"1.5\nERROR\n0.25\n0.75\n0.5\n", "line 2"),
        ("a.txt", b"".join(b"%d,HIGH\n" % (37 * n) for n in range(20)), "clock or an index"),
        ("a.dat", VALUES.tobytes(), "`dtype=`"),
        ("a.json", b'{"t": [0, 1, 2], "v": [1.5, "n/a", null]}', "NaN"),
        ("a.json", b'{"t": [0, 1, 2], "v": ["a", "b", "c"]}', "only the clock"),
        ("a.npy", b"\x93NUMPY\x01\x00", "truncated"),
        ("a.mat", b"MATLAB 5.0 MAT-file", "truncated"),
        ("a.npz", b"PK\x03\x04", "truncated"),
    ],
)
def test_read_rejects_damaged_or_ambiguous_file(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        sp.read(tmp_path / name)


def test_read_prefers_column_name_and_ignores_unselected_overload(write_text):
    path = write_text(
        format_csv(["x-axis", 2, 4], ["second", "Volt", "Volt"], *((n / 8, v, 9.9e37) for n, v in enumerate(VALUES)))
    )
    assert_array_equal(sp.read(path, column="2"), VALUES)
    with pytest.raises(ValueError, match="line 3 has an overload"):
        sp.read(path, column=2)


def test_read_options_resolve_ambiguity(write_text):
    path = write_text(format_csv(["I (µA)", "Ref (µA)"], *zip(VALUES, -VALUES, strict=True)), encoding="cp1252")
    assert_array_equal(sp.read(path, column="I (µA)", encoding="cp1252"), VALUES)
    with pytest.raises(ValueError, match="`encoding=`"):
        sp.read(path, column="I (µA)")
    with pytest.raises(ValueError, match="got 'hex'"):
        sp.read(path, encoding="hex")
    assert sp.read(write_text("n;counts\n0;1.650\n1;804\n2;978\n"), decimal=",").tolist() == [1650, 804, 978]
    assert sp.read(write_text("counts\n1,650\n804\n978\n920"), decimal=".").tolist() == [1650, 804, 978, 920]
    assert sp.read(write_text("762,370,384,374")).tolist() == [762, 370, 384, 374]
    for dtype in ("float64", ">f8"):
        VALUES.astype(dtype).tofile(path)
        assert_array_equal(open_trace(path, dtype=dtype).read_samples(0), VALUES)


def test_read_complex_values(write_text, tmp_path):
    field = VALUES + 1j * VALUES[::-1]
    for suffix in READINGS_SUFFIXES:
        write_readings(tmp_path / f"written{suffix}", field)
    np.savetxt(tmp_path / "numpy.txt", field)
    write_text("\n".join(f"{n},{z.real}{z.imag:+}i" for n, z in enumerate(field)), "matlab.csv")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["field"] = field
    for path in tmp_path.iterdir():
        assert_array_equal(sp.read(path), field, err_msg=str(path))


@pytest.mark.parametrize("suffix", [".npy", ".h5"])
def test_read_rejects_oversized_array(suffix, tmp_path):
    if suffix == ".npy":
        np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.int8, (2**29,))
    else:
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file.create_dataset("y", (2**29,), float, chunks=True)
    with pytest.raises(ValueError, match="exceeds the limit of 2\\^28"):
        sp.read(tmp_path / f"a{suffix}")


def test_read_pair_columns_and_block_matrix(write_text, tmp_path):
    path = write_text(
        format_csv(["row", "negative", "positive"], *zip(np.argsort(VALUES), -VALUES, VALUES, strict=True))
    )
    patterns, pairs = sp.hadamard(8, count=40, coding="pairs"), np.c_[VALUES, -VALUES].ravel()
    assert_array_equal(sp.read(path, patterns), pairs)
    assert_array_equal(sp.read(path, patterns, column=["positive", "negative"]), pairs)
    for matrix in (VALUES.reshape(10, 4), VALUES.reshape(10, 4).T):
        np.save(tmp_path / "a.npy", matrix)
        assert_array_equal(sp.read(tmp_path / "a.npy", sp.block((8, 20), 0.25)), VALUES)


def test_read_indices_real_pairs(reference_data_directory, run_cli):
    path = reference_data_directory / "real/ldr/pairs.csv"
    run_cli(f"patterns hadamard --size 16 --coding pairs --indices {path} --column hadamard_row -o p.npz")
    run_cli(f"reconstruct {path} -p p.npz -m pinv -o x.npy")
    rows, positive, negative = np.loadtxt(path, delimiter=",", skiprows=1).T
    expected = scipy.linalg.hadamard(256)[:, rows.astype(int)] @ (positive - negative)
    assert np.corrcoef(np.load("x.npy").ravel(), expected)[0, 1] > 0.95


def test_read_real_block_matrix(reference_data_directory, run_cli):
    directory = reference_data_directory / "real/blocks"
    run_cli(f"patterns block --size 264 --block-size 33 --masks {directory}/phi_0_10_1089.mat --column-major -o p.npz")
    run_cli(f"reconstruct {directory}/house.npy -p p.npz -m wiener --no-check -o x.npy")
    ground_truth = np.asarray(Image.open(directory / "house.tif").convert("L").resize((264, 264)))
    assert np.corrcoef(np.rot90(np.load("x.npy")).ravel(), ground_truth.ravel())[0, 1] > 0.6
