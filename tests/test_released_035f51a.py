"""Compatibility with commit 035f51a, which wrote the files at the top of `released/`. Never regenerate them.

`expected.npz` holds that commit's results. The models have repeating weights, so that they compress well.
"""

import lzma
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from tests.docs_runner import run_page

FIXTURE_DIRECTORY = Path(__file__).parent / "released"
EXPECTED_PATH = FIXTURE_DIRECTORY / "expected.npz"
EXPECTED = dict(np.load(EXPECTED_PATH))
SCENE = EXPECTED["scene"]
MANUAL_PAGES = (FIXTURE_DIRECTORY / "examples.txt").read_text().split("PAGE ")[1:]


@pytest.mark.parametrize("path", sorted(set(FIXTURE_DIRECTORY.glob("*.npz")) - {EXPECTED_PATH}), ids=lambda p: p.stem)
def test_load_patterns_reads_released_file(path):
    readings = np.tensordot(sp.load_patterns(path).cycle.masks(), SCENE)
    assert_allclose(readings, EXPECTED[path.stem], rtol=1e-5, atol=1e-8)


def test_load_run_reads_released_export():
    run = sp.load_run(EXPECTED_PATH, FIXTURE_DIRECTORY / "export", variable="export")
    assert_allclose(run.reconstruct(noise=0).image, SCENE, rtol=1e-5, atol=1e-8)
    assert_allclose(sp.simulate(SCENE, FIXTURE_DIRECTORY / "export"), EXPECTED["export"], rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("page", MANUAL_PAGES, ids=lambda page: page.split()[0])
def test_run_page_released_manual_examples(page, run_cli):
    assert run_page(page, run_cli)


def test_reconstruct_with_released_models(tmp_path):
    default_path, reconnet_path = tmp_path / "default.onnx", tmp_path / "reconnet.onnx"
    for path in (default_path, reconnet_path):
        path.write_bytes(lzma.decompress((FIXTURE_DIRECTORY / f"{path.name}.xz").read_bytes()))
    learned, blocks = sp.load_patterns(FIXTURE_DIRECTORY / "learned.npz"), sp.load_patterns(reconnet_path)
    for method in ("best", "fast"):
        result = sp.Run(EXPECTED["learned"], learned).reconstruct(method, 0, model=default_path)
        assert_allclose(result.image, EXPECTED[method], atol=1e-4)
        assert result.error.min() > 0
        # The current torch modules, which a GPU and fine-tuning use, must reproduce the released ONNX graph.
        reconstructor = sp.Reconstructor(learned, method, 0, model=default_path)
        images = reconstructor._solve_batch(torch.tensor(EXPECTED["learned"])[None], torch.zeros(1, 1).double())[0]
        assert_allclose(images[0].numpy(), EXPECTED[method], atol=1e-3)
    assert_allclose(sp.reconstruct(blocks.forward(SCENE), blocks, reconnet_path, 0), EXPECTED["reconnet"], atol=1e-6)


@pytest.mark.parametrize(
    ("patterns", "noise", "best_psnr", "fast_psnr"),
    [
        (sp.hadamard(64, 0.1), 0, 24.10, 22.92),
        (sp.learned(64, 0.2), 0, 28.35, 26.50),
        (sp.bernoulli(64, 0.1), 0, 22.63, 20.63),
        (sp.block(64, masks=sp.BCS_UNET_MASKS), 0, 26.53, 25.26),
        (sp.fourier(64, 0.2), 0, 28.41, 27.29),
        (sp.hadamard(64, 0.2), 1, 27.15, 25.98),
    ],
    ids=repr,
)
def test_reconstruct_default_model_reaches_released_psnr(patterns, noise, best_psnr, fast_psnr, load_test_image):
    scenes = np.stack([load_test_image((64, 64), name) for name in ("astronaut", "camera", "coins")])
    readings = patterns.forward(scenes) + noise * np.random.default_rng(0).standard_normal((3, len(patterns)))
    for method, released_psnr in (("best", best_psnr), ("fast", fast_psnr)):
        images = sp.reconstruct(readings, patterns, method, "auto" if noise else 0)
        assert compute_psnr(images, scenes).mean() > released_psnr - 0.1
