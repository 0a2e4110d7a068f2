"""The commands of the manual's page on MATLAB and LabVIEW, on files of the layouts that those programs write."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import loadmat, savemat

import singlepixel as sp

PAGE = (Path(__file__).parents[2] / "docs/matlab-labview.md").read_text("utf-8")
SCENE, EXACT_OPTIONS = np.tri(4, 6), "--method pinv --noise 0"
PATTERNS = sp.bernoulli(SCENE.shape, 2)


@pytest.mark.parametrize("is_matrix", [False, True])
def test_reconstruct_command_exchanges_mat_files(run_cli, is_matrix):
    masks = PATTERNS.masks()
    variables = {"masks": np.moveaxis(masks, 0, -1), "A": masks.mT.reshape(len(masks), -1)}
    savemat("run.mat", variables | {"readings": PATTERNS.forward(SCENE)})
    options = re.search(r'options = "(.*)"', PAGE)[1]
    if is_matrix:
        options += f" {re.search('`(--masks-variable A.*?)`', PAGE)[1]} --size 4x6"
    for _ in range(2):  # the second call replaces the output of the first
        run_cli(f"reconstruct {options} -o image.mat {EXACT_OPTIONS}")
    assert_allclose(loadmat("image.mat")["image"], SCENE, atol=1e-4)


@pytest.mark.parametrize("decimal", [".", ","])
def test_reconstruct_command_converts_delimited_row_to_raw_floats(run_cli, decimal):
    PATTERNS.save("p.npz")
    row = "\t".join(f"{value:.9E}" for value in PATTERNS.forward(SCENE))
    Path("readings.txt").write_bytes(f"{row.replace('.', decimal)}\r\n".encode())
    run_cli(f"{re.search('singlepixel (reconstruct readings.txt.*)', PAGE)[1]} {EXACT_OPTIONS}")
    assert_allclose(np.fromfile("image.img", "<f4").reshape(SCENE.shape), SCENE, atol=1e-4)
