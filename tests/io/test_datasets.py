import csv
import functools
import gzip
import hashlib
import http.server
import threading
import zipfile
from pathlib import Path

import av
import numpy as np
import pytest
import scipy.io
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import singlepixel as sp
from singlepixel.io import download
from singlepixel.io.datasets import load_images
from singlepixel.io.images import read_colour_image


@pytest.fixture
def images(rng):
    return rng.integers(0, 256, (3, 96, 96), np.uint8)


def encode_idx(images):
    return gzip.compress(np.array([0x803, *images.shape], ">u4").tobytes() + images.tobytes())


def test_load_images_dataset_formats(images, tmp_path):
    colour = np.repeat(images[..., None], 3, axis=3)
    colour.transpose(0, 3, 2, 1).tofile(tmp_path / "test_X.bin")
    scipy.io.savemat(tmp_path / "test_32x32.mat", {"X": colour.transpose(1, 2, 3, 0), "y": np.ones(3)})
    (tmp_path / "emnist-letters-test-images-idx3-ubyte.gz").write_bytes(encode_idx(images.transpose(0, 2, 1)))
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(encode_idx(images))
    np.save(tmp_path / "floats.npy", images / 255)
    for path in tmp_path.iterdir():
        assert_array_equal(load_images(path), images, err_msg=str(path))
    (tmp_path / "test_y.bin").write_bytes(b"\1\2\3")  # labels are ignored
    assert len(load_images(tmp_path)) == 15


def test_load_images_directories_and_videos(images, tmp_path):
    for index, image in zip((1, 2, 10), images, strict=True):
        Image.fromarray(image).save(tmp_path / f"{index}.png")
    assert_array_equal(load_images(tmp_path), images)
    (tmp_path / "Archery").mkdir()
    with av.open(tmp_path / "Archery/v_Archery_g01_c01.avi", "w") as video:
        stream = video.add_stream("mpeg4", 25, width=64, height=48)
        for level in range(25):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((48, 64), 10 * level, np.uint8), "gray")))
        video.mux(stream.encode())
    assert_allclose([frame.mean() for frame in load_images(tmp_path / "Archery")], (0, 100, 200), rtol=1e-5, atol=4)


def test_load_images_real_mnist(reference_data_directory):
    digits = load_images(reference_data_directory / "mnist")
    assert (len(digits), digits[0].shape) == (10_000, (28, 28))
    assert digits[0][7:10].sum() > 2 * digits[0][20:23].sum()  # the first is an upright 7


def test_download_dataset_verifies_checksum(images, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.writestr("gzip/images-idx3-ubyte.gz", encode_idx(images))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, member = f"http://127.0.0.1:{server.server_port}/set.zip", "gzip/images-idx3-ubyte.gz"
        checksum = hashlib.sha256((tmp_path / "set.zip").read_bytes()).hexdigest()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download, "SOURCES", {"good": (url, checksum, member), "bad": (url, "0" * 64, member)})
        with pytest.raises(ValueError, match="hash"):
            download.download_dataset("bad", tmp_path / "data")
        assert_array_equal(load_images(download.download_dataset("good", tmp_path / "data")), images)
        server.shutdown()


def test_evaluate_prefers_directory_to_builtin_dataset(images, run_cli):
    Path("letters").mkdir()
    Image.fromarray(images[0]).save("letters/a.png")
    run_cli("evaluate letters --size 16 --methods pinv --rates 0.5")
    assert next(csv.DictReader(Path("report.csv").read_text("utf-8-sig").splitlines()))["images"] == "1"


def test_load_images_scales_any_bit_depth(images, tmp_path):
    image = images[0]
    for name, values in {
        "12.tif": np.round(image / 255 * 4095).astype(np.uint16),
        "16.png": image.astype(np.uint16) * 257,
        "32.tif": image.astype(np.int32),
        "watts.tif": (image * 1e-8).astype(np.float32),
    }.items():
        Image.fromarray(values).save(tmp_path / name)
        assert_array_equal(load_images(tmp_path / name), [image], err_msg=name)
    colour = np.round(np.dstack([image] * 3) / 255 * 4095).astype(np.uint16)
    tifffile.imwrite(tmp_path / "colour.tif", colour, photometric="rgb")
    assert_array_equal(load_images(tmp_path / "colour.tif"), [image])
    assert_allclose(read_colour_image(tmp_path / "colour.tif"), [colour[..., 0] / 65535] * 3, rtol=1e-5, atol=1e-8)
    assert_allclose(sp.read_scene(tmp_path / "16.png", 96, colour=True), [image / 255] * 3, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("foreground", [0, 255])
def test_load_images_transparent_background_contrasts(foreground, tmp_path):
    shape = np.tri(8, dtype=bool)
    Image.fromarray(np.dstack([np.full((8, 8, 3), foreground), 255 * shape]).astype(np.uint8)).save(tmp_path / "a.png")
    assert_array_equal(load_images(tmp_path), [np.where(shape, foreground, 255 - foreground)])
