import io
import json
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage import data

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr


@pytest.fixture(scope="module")
def photo_content():
    Image.fromarray(data.astronaut()).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


@pytest.fixture
def input_files(run_cli, photo_content):
    Path("photo.png").write_bytes(photo_content)
    run_cli("patterns hadamard --size 32 --rate 0.3 -o p.npz")
    run_cli("simulate photo.png -p p.npz -o y.csv")


def test_demo_writes_montage(run_cli):
    assert "best" in run_cli("demo")
    assert Image.open("demo.png").width > 900


@pytest.mark.parametrize(
    "command",
    ["demo", "patterns", "export", "simulate", "reconstruct", "diagnose", "live", "train", "evaluate", "download"],
)
def test_help_has_examples(command, run_cli):
    assert f"  singlepixel {command} " in run_cli(f"{command} --help").partition("Example")[2]


def test_reconstruct_output_formats_and_orientation(input_files, run_cli, load_test_image):
    for name in ("x.npy", "x.tiff", "x.png"):
        run_cli(f"reconstruct y.csv -p p.npz -o {name}")
    values = np.load("x.npy")
    assert compute_psnr(values, load_test_image(name="astronaut")) > 22
    assert_allclose(tifffile.imread("x.tiff"), values, rtol=1e-5, atol=1e-6)
    assert np.corrcoef(np.asarray(Image.open("x.png")).ravel(), values.ravel())[0, 1] > 0.999
    with open("x.png.json") as record:  # noqa: PTH123
        assert json.load(record)["model"]["file"] == "default.onnx"
    run_cli("reconstruct y.csv -p p.npz -o rotated.npy --flip horizontal --rotate 90")
    assert_array_equal(np.load("rotated.npy"), np.rot90(values[:, ::-1]))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            "hadamard --size 8x16 --count 20 --order zigzag --coding pairs",
            sp.hadamard((8, 16), count=20, order="zigzag", coding="pairs"),
        ),
        ("hadamard --size 8 --indices uv.txt", sp.hadamard(8, order=[(0, 0), (1, 2), (2, 3)])),
        ("bernoulli --size 8 --rate 1.5 --seed 4", sp.bernoulli(8, 1.5, seed=4)),
        ("block --size 8 --rate 0.125 --masks bcs-unet", sp.block(8, masks=sp.BCS_UNET_MASKS[:2])),
        ("fourier --size 8 --rate 0.5 --steps 3", sp.fourier(8, 0.5, steps=3)),
        ("haar --size 8 --levels 2", sp.haar(8, levels=2)),
    ],
)
def test_patterns_matches_library(options, expected, run_cli):
    np.savetxt("uv.txt", [(0, 0), (1, 2), (2, 3)], "%d")
    run_cli(f"patterns {options} -o p.npz")
    assert_array_equal(sp.load_patterns("p.npz").masks(), expected.masks())


def test_reconstruct_masks_and_readings_from_one_mat_file(run_cli, load_test_image):
    patterns = sp.bernoulli(16, 1.2)
    scipy.io.savemat(
        "run.mat", {"A": patterns.masks().reshape(len(patterns), -1), "y": patterns.forward(load_test_image((16, 16)))}
    )
    run_cli("reconstruct run.mat -p run.mat -o x.npy")
    assert_allclose(np.load("x.npy"), load_test_image((16, 16)), rtol=1e-5, atol=1e-4)


def test_reconstruct_walsh_coefficient_table(run_cli, load_test_image):
    full = sp.hadamard(16, order="walsh-2d", coding="signed")
    np.savetxt("table.txt", full.forward(load_test_image((16, 16))).reshape(16, 16))
    sp.hadamard(16, coding="signed").save("p.npz")
    run_cli("reconstruct table.txt -p p.npz --table --noise 0 -o x.npy")
    assert_allclose(np.load("x.npy"), load_test_image((16, 16)), rtol=1e-5, atol=1e-8)


def test_reconstruct_colour_common_scale(input_files, run_cli):
    run_cli("simulate photo.png -p p.npz --colour -o rgb.npy")
    np.savetxt("rgb.csv", np.load("rgb.npy").T * [1, 1, 0.2], delimiter=",", header="R,G,B", comments="")
    run_cli("reconstruct rgb.csv --column R,G,B -p p.npz -o x.png")
    red, _, blue = np.asarray(Image.open("x.png")).mean(axis=(0, 1))
    assert blue < red / 4


def test_reconstruct_dark_and_bright_levels(input_files, run_cli, load_test_image):
    run_cli("simulate photo.png -p p.npz --gain 3 --offset 50 -o lit.csv")
    image = load_test_image(name="astronaut")
    run_cli(f"reconstruct lit.csv -p p.npz --dark 50 --bright {3 * image.sum() + 50} --method pinv -o x.npy")
    run_cli("reconstruct y.csv -p p.npz --method pinv -o plain.npy")
    assert_allclose(np.load("x.npy") * image.mean(), np.load("plain.npy"), rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("patterns hadamard --size 64 --rate 0 -o q.npz", "rate"),
        ("patterns hadamard --size 99999 -o q.npz", "limit of 2048"),
        ("patterns fourier --size 8 --coding pairs -o q.npz", "do not take --coding"),
        ("reconstruct y.csv -p missing.npz -o x.png", "cannot read missing.npz"),
        ("reconstruct y.csv -p cut.npz -o x.png", "truncated"),
        ("reconstruct y.csv -p spi-gan -o x.png", "307 readings but 1024 patterns"),
        ("reconstruct y.csv -p p.npz -o x.jpg", ".png, .tif"),
        ("reconstruct y.csv -p p.npz -o x.png --method spi-gan", "singlepixel train"),
        ("reconstruct photo.png -p p.npz -o x.png", "not text"),
        ("reconstruct y.csv -p p.npz -o x.png --save-readings y.csv", "overwritten"),
        ("simulate photo.png -p p.npz -o p.npz", "overwritten"),
        ("simulate y.csv -p p.npz -o z.csv", "not an image"),
    ],
)
def test_command_error_is_concise_and_preserves_files(command, cause, input_files, run_cli, tmp_path):
    (tmp_path / "cut.npz").write_bytes((tmp_path / "p.npz").read_bytes()[:300])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    message = run_cli(command, fails=True)
    assert cause in message
    assert message.count("\n") <= 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("noise", ["auto", "0"])
def test_reconstruct_noise_value_is_not_a_file_name(noise, run_cli):
    (patterns := sp.hadamard(8)).save("p.npz")
    np.savetxt(noise, patterns.forward(np.tri(8)))
    assert "Wrote a.png" in run_cli(f"reconstruct {noise} -p p.npz -o a.png -m pinv --noise {noise} --no-check")
    assert "--noise" in run_cli(f"reconstruct {noise} -p p.npz -o a.png --noise absent.txt", fails=True)


def test_reconstruct_noise_file_uses_decimal_option(run_cli):
    (patterns := sp.hadamard(4)).save("p.npz")
    np.save("y.npy", patterns.forward(np.tri(4)))
    Path("std.txt").write_text("1,125\n" * 16)
    assert "noise 1.125" in run_cli(
        "reconstruct y.npy -p p.npz -o a.png -m wiener --noise std.txt --decimal , --no-check"
    )
