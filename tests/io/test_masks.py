import h5py
import numpy as np
import pytest
import scipy.io
import scipy.linalg
from numpy.testing import assert_array_equal
from PIL import Image

import singlepixel as sp


def test_read_masks_matrix_stack_and_images(tmp_path):
    masks = sp.bernoulli((6, 8), count=12).masks()
    np.savetxt(tmp_path / "rows.txt", masks.reshape(12, -1), "%d")
    scipy.io.savemat(tmp_path / "columns.mat", {"A": masks.transpose(0, 2, 1).reshape(12, -1).T, "y": np.ones(12)})
    scipy.io.savemat(tmp_path / "stack.mat", {"P": masks.transpose(1, 2, 0)})
    (tmp_path / "images").mkdir()
    for index, mask in enumerate(masks):
        Image.fromarray(np.uint8(255 * mask)).save(tmp_path / "images" / f"mask{index}.png")
    for name in ("rows.txt", "columns.mat", "stack.mat", "images"):
        assert_array_equal(
            sp.read_masks(tmp_path / name, (6, 8), column_major="columns" in name).masks(), masks, err_msg=name
        )
    with pytest.raises(ValueError, match="`shape=`"):
        sp.read_masks(tmp_path / "rows.txt")


@pytest.mark.parametrize("coding", ["binary", "pairs", "signed"])
def test_custom_detects_hadamard_masks(coding):
    masks = sp.hadamard((8, 16), 0.6, order="random", coding=coding).masks()
    assert sp.custom(masks).family == "hadamard"
    assert_array_equal(sp.custom(masks).masks(), masks)
    masks[5, 3, 3] = masks[5, 3, 3] != 1
    assert sp.custom(masks).family == "custom"


def test_read_masks_schedule_and_hdf5(tmp_path):
    masks = sp.bernoulli(6, count=12).masks()
    sets = masks.reshape(3, 4, 6, 6)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["numpy"], file["matlab"], file["last"] = sets, sets.transpose(2, 3, 1, 0), masks.transpose(1, 2, 0)
    for variable, period in (("numpy", 3), ("matlab", 3), ("last", 1)):
        loaded = sp.read_masks(tmp_path / "a.h5", variable=variable)
        assert loaded.period == period
        assert_array_equal(loaded.cycle.masks(), masks)


def test_read_masks_tiff_pages_and_16_bit(tmp_path):
    masks = sp.bernoulli((6, 8), count=12).masks()
    for index, (dtype, on) in enumerate([(np.uint8, 255), (np.uint16, 1), (np.uint16, 65535)]):
        first, *others = (Image.fromarray(on * mask.astype(dtype)) for mask in masks)
        first.save(tmp_path / "masks.tif", save_all=True, append_images=others)
        (directory := tmp_path / str(index)).mkdir()
        for page, image in enumerate([first, *others]):
            image.save(directory / f"{page}.png")
        for path in (tmp_path / "masks.tif", directory):
            assert_array_equal(sp.read_masks(path).masks(), masks)


@pytest.mark.parametrize("index", [0, 2])
def test_read_masks_rejects_annotated_cell(index, write_text):
    lines = ["1,0,0,1", "0,1,1,1", "1,1,0,0", "0,0,1,1", "1,0,1,0"]
    lines[index] = f"about {lines[index]}"
    with pytest.raises(ValueError, match=f"line {index + 1}") as error:
        sp.read_masks(write_text("\n".join(lines)))
    assert "allow_missing" not in str(error.value)
