"""Write cubes and complex fields, and read each file back with the library of its format."""

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from spectral.io import envi

import singlepixel as sp
from singlepixel.io.cubes import write_envi
from singlepixel.io.previews import convert_spectra_to_srgb
from singlepixel.preprocessing.channels import ChannelAxis

PATTERNS = sp.hadamard((16, 32), 0.5, coding="pairs")
WAVELENGTHS = np.linspace(420, 680, 20)


@pytest.fixture(scope="module")
def result(load_test_image):
    cube = np.linspace(1, 2, 20)[:, None, None] * load_test_image((16, 32))
    names = ["<b>, {µ}", *map(str, range(19))]
    return sp.Run(PATTERNS.forward(cube), PATTERNS, wavelengths=(420, 680), names=names).reconstruct("pinv", 0)


def test_save_ome_tiff(result, tmp_path):
    result.save(tmp_path / "cube.ome.tiff")
    with tifffile.TiffFile(tmp_path / "cube.ome.tiff") as file:
        channels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]["Channel"]
        assert file.series[0].axes == "CYX"
        assert_allclose(file.asarray(), result.image, rtol=1e-5, atol=1e-8)
    assert_allclose([channel["EmissionWavelength"] for channel in channels], WAVELENGTHS, rtol=1e-5, atol=1e-8)
    assert channels[0]["Name"] == "<b>, {µ}"


def test_save_envi(result, tmp_path):
    result.save(tmp_path / "cube.hdr")
    opened = envi.open(tmp_path / "cube.hdr")
    assert_allclose(np.moveaxis(opened[:, :, :], 2, 0), result.image, rtol=1e-5, atol=1e-8)
    assert_allclose(opened.bands.centers, WAVELENGTHS, rtol=1e-5, atol=1e-8)
    assert len(opened.metadata["band names"]) == 20


def test_save_mat_and_hdf5(result, tmp_path):
    result.save(tmp_path / "cube.mat")
    result.save(tmp_path / "cube.h5")
    with h5py.File(tmp_path / "cube.h5") as file:
        assert file["names"].asstr()[0] == "<b>, {µ}"
        for content in (file, scipy.io.loadmat(tmp_path / "cube.mat", simplify_cells=True)):
            assert_array_equal(content["image"][...], result.image)
            assert_allclose(content["wavelengths"][...], WAVELENGTHS, rtol=1e-5, atol=1e-8)
    result.run.save(tmp_path / "run.h5")
    with pytest.raises(sp.InputError, match="may contain measured data"):
        result.save(tmp_path / "run.h5")


def test_save_png_preview_true_colour(result, tmp_path):
    lines = np.exp(-0.5 * ((WAVELENGTHS[:, None, None] - [[620, 535, 455]]) / 10) ** 2)
    assert convert_spectra_to_srgb(lines, WAVELENGTHS)[0].argmax(axis=1).tolist() == [0, 1, 2]
    result.save(tmp_path / "cube.png")
    assert Image.open(tmp_path / "cube.png").width > 600


def test_save_map_depth_has_sub_bin_accuracy(run_cli, load_test_image):
    patterns, bin_width = sp.hadamard(32, 0.5, coding="pairs"), 100e-12
    depth, albedo = 0.2 + 0.1 * np.linspace(0, 1, 32) + np.zeros((32, 1)), 0.3 + 0.7 * load_test_image()
    depth[8:20, 10:22] = 0.45
    delay = (np.arange(48)[:, None, None] + 0.5) * bin_width - 2 * depth / 299_792_458
    pulse = np.exp(-0.5 * (delay / (1.5 * bin_width)) ** 2)
    patterns.save("p.npz")
    np.save("y.npy", sp.simulate(0.02 + albedo * pulse / pulse.sum(axis=0), patterns, photons=2000))
    run_cli(f"reconstruct y.npy -p p.npz --bin-width {bin_width} -m fast -o x.png --depth d.npy --intensity i.tiff")
    assert np.median(np.abs(np.load("d.npy") - depth)) < 0.1 * 0.015  # a bin is 15 mm
    assert np.median(np.abs(tifffile.imread("i.tiff") - albedo)) < 0.05


def test_save_field_as_amplitude_and_phase(tmp_path, load_test_image):
    field = load_test_image((16, 32)) * np.exp(1j * np.linspace(0, 3, 32))
    result = sp.Run(np.tensordot(PATTERNS.masks(), field), PATTERNS).reconstruct("pinv", 0)
    result.save(tmp_path / "field.tiff")
    result.save(tmp_path / "field.png")
    amplitude, phase = tifffile.imread(tmp_path / "field.tiff")
    assert_allclose(amplitude * np.exp(1j * phase), result.image, rtol=1e-5, atol=1e-5)


def test_write_envi_wraps_long_lists(tmp_path):
    wavelengths = np.linspace(400, 900, 2048)
    write_envi(tmp_path / "a.hdr", np.zeros((2048, 2, 2)), ChannelAxis([""] * 2048, wavelengths))
    assert max(map(len, (tmp_path / "a.hdr").read_text().splitlines())) < 100
    assert_array_equal(np.array(envi.read_envi_header(str(tmp_path / "a.hdr"))["wavelength"], float), wavelengths)
