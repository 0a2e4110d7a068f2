"""Reconstruction of seven published data sets, with the options that the manual gives for them."""

import numpy as np
import pytest

import singlepixel as sp

LOW_SEQUENCY_INDICES = np.indices((32, 32)).reshape(2, -1).T


def compute_correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def compute_roughness(image):
    return np.abs(np.diff(image)).mean() / np.ptp(image)


@pytest.fixture
def real_directory(reference_data_directory):
    return reference_data_directory / "real"


def test_reconstruct_car_dataset(real_directory, run_cli):
    path = real_directory / "car/Car_boat_roi_201_data.mat"
    run_cli(f"reconstruct {path} -p {path} -o car.npy")
    expected = (sp.read(path, variable="vecs") @ sp.read(path)).reshape(32, 32) / 1024
    assert compute_correlation(np.load("car.npy"), expected) > 0.995
    quarter = sp.hadamard(32, count=256, order="xy", coding="signed")
    assert compute_correlation(sp.reconstruct(quarter.forward(expected), quarter), expected) > 0.97


def test_reconstruct_letter_dataset(real_directory, run_cli):
    sp.hadamard(64, order=LOW_SEQUENCY_INDICES, coding="signed").save("p.npz")
    for method in ("best", "pinv"):
        run_cli(
            f"reconstruct {real_directory}/letter/Hadamard_image_N.txt --table -p p.npz -m {method} -o {method}.npy"
        )
    best, pinv = np.load("best.npy"), np.load("pinv.npy")
    assert compute_roughness(best) < compute_roughness(pinv) / 2
    assert abs(best[0, 0]) < 0.4 * best.max()


def test_reconstruct_hands_dataset(real_directory, run_cli):
    stem = real_directory / "hands/occluder-mannequin32x32_22cm_20fps_012"
    published_readings, signed = (
        sp.read(f"{stem}.mat"),
        sp.hadamard(32, order=LOW_SEQUENCY_INDICES[:, ::-1], coding="signed"),
    )
    assert (
        compute_roughness(sp.reconstruct(published_readings, signed))
        < compute_roughness(sp.reconstruct(published_readings, signed, "pinv")) / 1.5
    )
    sp.hadamard(32, order=LOW_SEQUENCY_INDICES[:, ::-1], coding="pairs").save("p.npz")
    run_cli(f"reconstruct {stem}.csv --trace -p p.npz -o x.npy --save-readings y.npy")
    pairs = np.load("y.npy")
    assert compute_correlation((pairs[0::2] - pairs[1::2])[1:], published_readings[1:]) > 0.85
    assert compute_correlation(np.load("x.npy"), sp.reconstruct(published_readings, signed)) > 0.9


def test_reconstruct_jaszczak_dataset(real_directory):
    path = real_directory / "jaszczak/Jaszczak_Haar_4_128x128.mat"
    patterns = sp.haar(128, rate=0.25, levels=4, coding="signed")
    row, column = patterns.indices.T
    signs = np.where((row >= 128 // patterns.sides) != (column >= 128 // patterns.sides), -1, 1)
    image = sp.reconstruct(sp.read(path, variable="W")[row, column] * signs * patterns.sides, patterns)
    assert compute_correlation(image, sp.read(path, variable="F")) > 0.92


def test_reconstruct_photons_dataset(real_directory, run_cli):
    sp.hadamard(32, order="natural", coding="pairs").save("p.npz")
    for index, path in enumerate(sorted((real_directory / "photons").iterdir())):
        assert "Corrected" not in run_cli(f"reconstruct {path} -p p.npz -o {index}.npy")
    assert compute_correlation(np.load("0.npy"), np.load("1.npy")) > 0.95


def test_reconstruct_late_trigger_dataset(real_directory, run_cli):
    np.save("masks.npy", (np.random.RandomState(42).random_sample((4000, 180)) >= 0.5).reshape(-1, 15, 12))
    command = f"reconstruct {real_directory}/late/patterns76.txt -p masks.npy -o x.npy"
    assert "Add --lag 1 --invert " in run_cli(command, fails=True)
    run_cli(f"{command} --lag 1 --invert")
    rows = np.load("x.npy").mean(axis=1)
    assert rows[5:10].min() > 3 * np.abs(rows[[0, 1, -2, -1]]).max()


def test_reconstruct_fourier_dataset(real_directory, run_cli):
    path = real_directory / "fourier/fourier_raw_5columns.csv"
    sp.fourier(16, frequencies=sp.read(path, column=["fy", "fx"]).T[::4]).save("p.npz")
    for method in ("best", "pinv"):
        run_cli(f"reconstruct {path} --column mean_adc -p p.npz -m {method} -o {method}.npy")
    assert compute_correlation(np.load("best.npy"), np.load("pinv.npy")) > 0.9
