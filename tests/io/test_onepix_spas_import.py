"""Import synthetic acquisitions in the directory formats of ONE-PIX and spas."""

import json

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_array_equal

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr

WAVELENGTHS = np.linspace(450, 650, 5)


def make_cube(image):
    return np.linspace(0.4, 1, 5)[:, None, None] * image


def iter_onepix_frames(method, side):
    if method != "FourierSplit":
        matrix = scipy.linalg.hadamard(side)
        if method != "HadamardSplit":  # Walsh order sorts the rows by their number of sign changes
            matrix = matrix[np.argsort(np.count_nonzero(np.diff(matrix), axis=1))]
        for index, row in enumerate(np.kron(matrix, matrix)):
            for name, sign in (("Hpos", 1), ("Hneg", -1)):
                yield f"{name}({index // side},{index % side})", (1 + sign * row.reshape(side, side)) / 2
        return
    rows, columns = np.indices((side, side))
    for fx in range(side // 2 + 1):
        for fy in range(-(side // 2), side // 2 + 1):
            angle = 2 * np.pi * (fy * rows + fx * columns) / side
            waves = {"posr": np.cos(angle), "negr": -np.cos(angle), "posim": np.sin(angle), "negim": -np.sin(angle)}
            yield from ((f"{name}({fy + side // 2},{fx})", wave.clip(0)) for name, wave in waves.items())


@pytest.mark.parametrize("method", ["HadamardSplit", "HadamardWalshSplit", "Spyrit"])
def test_read_onepix_order_follows_method(method, tmp_path):
    labels, masks = zip(*iter_onepix_frames(method, 4), strict=True)
    for name, array in {"spectra": np.ones((32, 5)), "wavelengths": WAVELENGTHS, "patterns_order": labels}.items():
        np.save(tmp_path / f"{name}_1.npy", array)
    (tmp_path / "raw_acquisition_parameters_1.txt").write_text(f"ONE-PIX\n\nImaging method: {method}\n")
    assert_array_equal(sp.load_run(tmp_path).patterns.masks(), masks)


@pytest.mark.parametrize(("method", "side"), [("HadamardSplit", 16), ("FourierSplit", 15)])
def test_read_onepix_directory(method, side, run_cli, load_test_image, rng, tmp_path):
    (directory := tmp_path / "ONE-PIX_raw_acquisition_02_05_2025_10-30-00").mkdir()
    cube, (labels, masks) = (
        make_cube(load_test_image((side, side))),
        zip(*iter_onepix_frames(method, side), strict=True),
    )
    spectra = 7 + np.tensordot(masks, cube, ((1, 2), (1, 2))) + rng.normal(0, 0.01, (len(masks), 5))
    for name, array in {"spectra": spectra, "wavelengths": WAVELENGTHS, "patterns_order": labels}.items():
        np.save(directory / f"{name}_02_05_2025.npy", array)
    run_cli(f"reconstruct {directory} -o cube.npy --save-run run.h5")
    assert compute_psnr(np.load("cube.npy"), cube).min() > 45
    assert_array_equal(sp.load_run("run.h5").channel_axis.wavelengths, WAVELENGTHS)
    np.save(directory / "patterns_order_02_05_2025.npy", ["preal(0,0)"] * len(labels))
    assert "only ONE-PIX's HadamardSplit" in run_cli(f"reconstruct {directory} -o cube.npy", fails=True)


@pytest.mark.parametrize("extra", [{}, {"pattern_dimension_x": 16, "pattern_dimension_y": 16, "mask_index": "[]"}])
def test_read_spas_directory_or_file(extra, run_cli, load_test_image, tmp_path):
    (directory := tmp_path / "leaf").mkdir()
    sylvester, cube = scipy.linalg.hadamard(16), make_cube(load_test_image((16, 16)))
    walsh = sylvester[np.argsort(np.count_nonzero(np.diff(sylvester), axis=1))]
    indices = np.argsort(np.add.outer(range(16), range(16)), axis=None, kind="stable")[:200]
    masks = [(1 + sign * np.outer(walsh[k // 16], walsh[k % 16])) / 2 for k in indices for sign in (1, -1)]
    np.savez(directory / "leaf_spectraldata.npz", spectral_data=np.tensordot(masks, cube, ((1, 2), (1, 2))))
    lists = {"patterns": str([2 * k + half for k in indices for half in (0, 1)]), "wavelengths": str(WAVELENGTHS)}
    parts = [{"class_description": "Metadata"}, {"class_description": "Acquisition parameters", **lists, **extra}]
    (directory / "leaf_metadata.json").write_text(json.dumps(parts))
    for source in ("leaf", "leaf/leaf_spectraldata.npz"):
        run_cli(f"reconstruct {source} -o cube.npy")
        assert compute_psnr(np.load("cube.npy"), cube).min() > 32
    parts[1]["mask_index"] = "[3, 4]"
    (directory / "leaf_metadata.json").write_text(json.dumps(parts))
    assert "drawn mask" in run_cli("reconstruct leaf -o cube.npy", fails=True)
