"""Readings that are stored by position, by frequency or in several files, and square matrices of masks."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import singlepixel as sp
from tests.io.readings_cases import format_csv


@pytest.mark.parametrize("shape", [(16, 16), (6, 8)])
def test_read_raster_matrix(shape, write_text, tmp_path):
    patterns, ramp = sp.raster(shape), 100 + np.add.outer(np.arange(shape[0]) / 4, np.arange(shape[1]))
    np.save(tmp_path / "a.npy", ramp)
    for path in (
        tmp_path / "a.npy",
        write_text(format_csv(*ramp)),
        write_text(format_csv(range(shape[1]), *ramp), "b"),
    ):
        assert_array_equal(sp.read(path, patterns), ramp.ravel())
    assert_allclose(sp.reconstruct(np.stack([ramp, -ramp]), patterns, "pinv", check=False), [ramp, -ramp])


def test_read_blocks_by_position(rng, write_text, tmp_path):
    patterns, blocks = sp.block(12, 0.25), rng.random((3, 3, 4))
    for index, array in enumerate([blocks, blocks.transpose(2, 0, 1)]):
        np.save(tmp_path / f"{index}.npy", array)
    rows = rng.permutation([(4 * x, 4 * y, *blocks[y, x]) for y, x in np.ndindex(3, 3)])
    write_text(format_csv(["x", "y", *"abcd"], *rows), "wide.csv")
    write_text(format_csv(*rng.permutation([(*index, blocks[index]) for index in np.ndindex(3, 3, 4)])), "long.csv")
    for path in tmp_path.iterdir():
        assert_array_equal(sp.read(path, patterns), blocks.ravel(), err_msg=str(path))


def test_read_raster_position_list(rng, write_text):
    patterns, scan = sp.raster(6), rng.random((6, 6))
    serpentine = [(x, y, scan[y, x]) for y in range(6) for x in range(6)[:: (-1) ** y]]
    assert_array_equal(sp.read(write_text(format_csv(["x", "y", "V"], *serpentine)), patterns), scan.ravel())
    with pytest.raises(sp.InputError, match=r"\(x, y\) or \(row, column\)"):
        sp.read(write_text(format_csv(*serpentine)), patterns)
    with pytest.raises(sp.InputError, match="one position twice"):
        sp.read(write_text(format_csv(["x", "y", "V"], *serpentine[:-1], serpentine[0])), patterns)


@pytest.mark.parametrize("steps", [4, 3])
def test_read_fourier_coefficients(steps, rng, write_text, tmp_path):
    patterns, scene = sp.fourier((7, 9), steps=steps), rng.random((7, 9))
    coefficients = np.fft.fft2(scene)[*patterns.frequencies.T]
    assert_allclose(sp.reconstruct(coefficients, patterns, "pinv", check=False), scene, atol=1e-6)
    path = write_text(format_csv(["Re", "Im"], *zip(coefficients.real, coefficients.imag, strict=True)))
    np.savez(tmp_path / "a.npz", real_part=coefficients.real, imaginary_part=coefficients.imag)
    for source in (path, tmp_path / "a.npz"):
        assert_allclose(sp.read(source, patterns), patterns.forward(scene), atol=1e-9)
    with pytest.raises(sp.InputError, match=r"frequency \(0, 0\)"):
        sp.Run(coefficients[1:], sp.fourier((7, 9), frequencies=patterns.frequencies[1:]))


def test_reconstruct_pairs_in_two_files(run_cli):
    (patterns := sp.hadamard(8, coding="pairs")).save("p.npz")
    for name, values in zip(("pos.txt", "neg.txt"), patterns.forward(np.tri(8)).reshape(-1, 2).T, strict=True):
        np.savetxt(name, values)
    run_cli("reconstruct pos.txt neg.txt -p p.npz --pairing halves -m pinv -o x.npy")
    assert_allclose(np.load("x.npy"), np.tri(8), atol=1e-6)
    with pytest.raises(sp.InputError, match=r"neg\.txt is an input"):
        sp.load_run(["pos.txt", "neg.txt"], patterns, pairing="halves").reconstruct("pinv").save_map("error", "neg.txt")
    np.savetxt("neg.txt", values[:-1])
    with pytest.raises(sp.InputError, match=r"pos.txt has \(64,\), neg.txt has \(63,\)"):
        sp.load_run(["pos.txt", "neg.txt"], patterns, pairing="halves")


@pytest.mark.parametrize("axis", ["first", "last"])
def test_load_run_selects_axis_of_square_matrix(axis, load_test_image, rng, tmp_path):
    masks = sp.bernoulli(16).masks()
    np.save(path := tmp_path / "masks.npy", masks.reshape(256, 256).T if axis == "last" else masks.reshape(256, 256))
    np.save(tmp_path / "y.npy", np.tensordot(masks, load_test_image((16, 16))))
    assert_array_equal(sp.load_run(tmp_path / "y.npy", path).patterns.masks(), masks)
    assert_array_equal(sp.read_masks(path, mask_axis=axis).masks(), masks)
    np.save(tmp_path / "y.npy", rng.random(256))
    with pytest.raises(sp.InputError, match="`mask_axis='last'`"):
        sp.load_run(tmp_path / "y.npy", path)


def test_read_masks_square_hadamard_matrix(rng, tmp_path):
    for matrix in (scipy.linalg.hadamard(64), rng.permutation(scipy.linalg.hadamard(64))):
        for stored in (matrix, matrix.T):
            np.save(tmp_path / "a.npy", stored)
            assert_array_equal(sp.read_masks(tmp_path / "a.npy").masks().reshape(64, 64), matrix)


def test_read_position_list_ignores_newest_first(rng, write_text):
    scan = rng.random((6, 6))
    rows = [(x, y, scan[y, x]) for y, x in np.ndindex(6, 6)]
    path = write_text(format_csv(["x", "y", "V"], *rows[::-1]))
    assert_array_equal(sp.read(path, sp.raster(6), newest_first=True), scan.ravel())


def test_read_raster_with_named_positions_among_other_columns(rng, write_text):
    patterns, scans = sp.raster((4, 6)), rng.random((2, 4, 6))
    serpentine = [(x, y) for y in range(4) for x in range(6)[:: (-1) ** y]]
    rows = [(index / 10, *scans[:, y, x], x / 2, y / 2) for index, (x, y) in enumerate(serpentine)]
    path = write_text(format_csv(["time", "A", "B", "X (mm)", "Y (mm)"], *rows))
    assert_array_equal(sp.read(path, patterns, column="B"), scans[1].ravel())
    assert_array_equal(sp.read(path, patterns, column="all"), scans.reshape(2, -1))
    with pytest.raises(sp.InputError, match=r"readings: 1 \(A\), 2 \(B\)\. "):
        sp.read(path, patterns)


@pytest.mark.parametrize(("corner", "header"), [("y/x", None), ("", True), ("0", None)])
def test_read_raster_matrix_with_axis_labels(corner, header, rng, write_text):
    scan = rng.random((16, 12))
    rows = np.c_[np.linspace(5, 0, 16), scan]
    path = write_text(format_csv([corner, *np.arange(12) / 2], *rows))
    assert_array_equal(sp.read(path, sp.raster(scan.shape), header=header), scan.ravel())
