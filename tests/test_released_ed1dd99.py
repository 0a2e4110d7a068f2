"""Compatibility with commit ed1dd99, which wrote every file in `released/ed1dd99/`. Never regenerate them.

`images.npz` and `fields.npz` hold that commit's results for the cases in `released_cases.py`. A small model with
repeating weights replaces the shipped default network, so that retraining it does not change the images.
"""

import json
import lzma
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import singlepixel as sp
from singlepixel.solvers.model import load_model
from tests import released_cases as cases
from tests.released_cases import FIXTURE_DIRECTORY

EXPECTED_IMAGES = dict(np.load(FIXTURE_DIRECTORY / "images.npz"))
EXPECTED_FIELDS = dict(np.load(FIXTURE_DIRECTORY / "fields.npz"))
FACTORIES = cases.PATTERN_FACTORIES | cases.SCHEDULE_FACTORIES
RUN_FILE_NAMES = sorted({name.split("/")[1] for name in EXPECTED_FIELDS if name.startswith("runs/")})
# Images lie in [0, 1] and are stored as float32, the precision in which the networks and some solvers compute.
IMAGE_TOLERANCE = 2e-5
# Two changes are intended. An image's mean now comes from every reading, which also enters a video's temporal filter.
# The Wiener filter has another preconditioner, so it stops at another iterate within the same tolerance.
MEAN_TOLERANCE, VIDEO_TOLERANCE, WIENER_TOLERANCE = 1e-3, 3e-3, 2e-2
MAX_PSNR_LOSS = 0.05


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    for path in (FIXTURE_DIRECTORY / "models").iterdir():
        (directory / path.stem).write_bytes(lzma.decompress(path.read_bytes()))
    return directory


def assert_arrays_match(actual, expected):
    """Assert that two dictionaries have the same names, and arrays that are equal up to floating-point rounding."""
    assert sorted(actual) == sorted(expected)
    for name, array in expected.items():
        if array.dtype.kind in "fc":
            tolerance = IMAGE_TOLERANCE if "image" in name or "error" in name else 1e-10
            assert np.shape(actual[name]) == array.shape, name
            assert_allclose(actual[name], array, rtol=tolerance, atol=tolerance, err_msg=name)
        else:
            assert_array_equal(actual[name], array, err_msg=name)


def assert_fields_match(fields, prefix):
    expected = {name: array for name, array in EXPECTED_FIELDS.items() if name.startswith(prefix)}
    assert_arrays_match(cases.flatten_fields(fields, prefix), expected)


def assert_only_imputed_readings_differ(image, expected):
    """Compare images of corrections.h5. Its three unknown readings are estimated, which is no part of the format."""
    patterns, imputed_indices = sp.hadamard(8, count=32, order="zigzag"), [5, 9, 31]
    assert_allclose(patterns.forward(image), patterns.forward(expected), rtol=0.005)
    assert np.ptp(np.delete(patterns.forward(image - expected), imputed_indices)) < IMAGE_TOLERANCE


def read_export_file(path):
    if path.suffix == ".json":
        return json.loads(path.read_bytes())
    if path.suffix == ".npz":
        return {name: array.tolist() for name, array in np.load(path).items()}
    if path.suffix == ".bin":
        return path.read_bytes()
    with Image.open(path) as image:
        return image.mode, np.asarray(image).tolist()


def read_export_directory(directory):
    return {path.relative_to(directory): read_export_file(path) for path in directory.rglob("*.*")}


@pytest.mark.parametrize("name", cases.IMAGE_CASES)
def test_reconstruct_matches_released_images(name, model_directory):
    for method, expected in zip(cases.GENERAL_METHODS, EXPECTED_IMAGES[name], strict=True):
        images = cases.compute_images(name, method, model_directory / "default.onnx")
        mean_shift = np.mean(images - expected, axis=(-2, -1), keepdims=True)
        tolerance = VIDEO_TOLERANCE if name in cases.SCHEDULE_FACTORIES else IMAGE_TOLERANCE
        tolerance = WIENER_TOLERANCE if method == "wiener" else tolerance
        assert_allclose(mean_shift, 0, atol=MEAN_TOLERANCE, err_msg=method)
        assert_allclose(images - mean_shift, expected, rtol=0, atol=tolerance, err_msg=method)
        shape = expected.shape[-2:]
        scene = cases.create_scene(shape, 0.09) if name in cases.SCHEDULE_FACTORIES else cases.create_scene(shape)
        error, released_error = (np.sqrt(np.mean((result - scene) ** 2)) for result in (images, expected))
        assert error < released_error * 10 ** (MAX_PSNR_LOSS / 20) + IMAGE_TOLERANCE, method


@pytest.mark.parametrize("name", cases.PRETRAINED_MODELS)
def test_reconstruct_pretrained_matches_released_images(name):
    assert_allclose(cases.reconstruct_pretrained(name), EXPECTED_IMAGES[name], rtol=0, atol=IMAGE_TOLERANCE)


@pytest.mark.parametrize("name", [*FACTORIES, *cases.FILE_ONLY_FAMILIES])
def test_load_patterns_reads_released_file(name, tmp_path):
    path = FIXTURE_DIRECTORY / "patterns" / f"{name}.npz"
    source = sp.load_patterns(path)
    assert_fields_match(cases.describe_patterns(source), f"patterns/{name}/")
    if name != "external":  # its class is undefined, so it loads as explicit masks
        source.save(tmp_path / "copy.npz")
        assert_arrays_match(dict(np.load(tmp_path / "copy.npz")), dict(np.load(path)))


@pytest.mark.parametrize("name", FACTORIES)
def test_factory_creates_released_patterns(name):
    assert_fields_match(cases.describe_patterns(FACTORIES[name]()), f"patterns/{name}/")


@pytest.mark.parametrize("name", RUN_FILE_NAMES)
def test_load_run_reads_released_file(name, tmp_path):
    fields = cases.describe_run(sp.load_run(FIXTURE_DIRECTORY / "runs" / name), tmp_path)
    if name == "corrections.h5":
        expected_image = EXPECTED_FIELDS[f"runs/{name}/image"]
        assert_only_imputed_readings_differ(fields["image"], expected_image)
        fields["image"] = expected_image
    assert_fields_match(fields, f"runs/{name}/")


def test_load_run_ignores_sidecar_of_other_recording(tmp_path):
    shutil.copy(FIXTURE_DIRECTORY / "runs" / "recording.txt.h5", tmp_path)
    np.savetxt(tmp_path / "recording.txt", np.arange(32.0))
    with pytest.raises(sp.InputError, match="patterns="):
        sp.load_run(tmp_path / "recording.txt")


@pytest.mark.parametrize("name", cases.EXPORTS)
def test_load_export_reads_released_directory(name):
    assert_fields_match(cases.describe_export(FIXTURE_DIRECTORY / "exports" / name), f"exports/{name}/")


@pytest.mark.parametrize("name", cases.EXPORTS)
def test_export_writes_released_files(name, tmp_path):
    cases.EXPORTS[name](folder=tmp_path / name)
    expected = read_export_directory(FIXTURE_DIRECTORY / "exports" / name)
    if name == "packed":  # its patterns are random, and their file now also records the seed
        expected[Path("patterns.npz")]["_seed"] = "0"
    assert read_export_directory(tmp_path / name) == expected


def test_load_model_reads_released_default_network(model_directory):
    path, patterns = model_directory / "default.onnx", sp.hadamard(8, 0.5)
    run = sp.Run(patterns.forward(cases.create_scene(patterns.shape)), patterns)
    errors = {f"error-{method}": run.reconstruct(method, 0, model=path).error for method in ("best", "fast")}
    assert_fields_match({"card": asdict(load_model(path).card), **errors}, "models/default/")


def test_load_model_reads_released_network_with_patterns(model_directory):
    path = model_directory / "reconnet.onnx"
    patterns = sp.load_patterns(path)
    image = sp.Reconstructor(patterns, path, 0)(patterns.forward(cases.create_scene(patterns.shape)))
    fields = {"card": asdict(load_model(path).card), "patterns": cases.describe_patterns(patterns), "image": image}
    assert_fields_match(fields, "models/reconnet/")
