"""Runs that were recorded under fluctuating room light."""

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter, median_filter

import singlepixel as sp


def compute_detail_correlation(image, scene):
    """Ignore the detector's uneven sensitivity, and the first pixel, which holds any error in the offset."""
    details = [(x - gaussian_filter(x, 3)).ravel()[1:] for x in (image.astype(float), scene.astype(float))]
    return np.corrcoef(*details)[0, 1]


def test_reconstruct_ambient_dataset(reference_data_directory):
    directory = reference_data_directory / "real" / "ambient"
    image = sp.reconstruct(np.load(directory / "readings.npy").ravel(), sp.hadamard(32, order="natural"))
    assert compute_detail_correlation(image, np.asarray(Image.open(directory / "scene.png").convert("L"))) > 0.88


@pytest.mark.parametrize("name", ["default_order", "false_order", "false_response"])
def test_reconstruct_matches_running_median(name, reference_data_directory):
    directory = reference_data_directory.parent / "cases" / "corrections" / f"ambient_{name}"
    if not directory.is_dir():
        pytest.skip(f"{directory} is absent")
    readings, patterns = np.load(directory / "readings.npy"), sp.load_patterns(directory / "p.npz")
    result, scene = sp.Run(readings, patterns).reconstruct(), np.load(directory / "truth.npy")
    assert "fluctuation" in [finding.kind for finding in result.report.findings]
    filtered = sp.reconstruct(readings - median_filter(readings, 15) + np.median(readings), patterns, check=False)
    actual, expected = (np.corrcoef(image.ravel(), scene.ravel())[0, 1] for image in (result.image, filtered))
    assert actual > expected - 0.005
