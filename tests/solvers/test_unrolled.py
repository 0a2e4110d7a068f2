"""The default network: the methods "best" and "fast"."""

import numpy as np
import pytest

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from tests.solvers.helpers import assert_close, compute_total_rms, create_random_blocks, parametrize_undersampled


@parametrize_undersampled
@pytest.mark.parametrize("method", ["best", "fast"])
def test_unrolled_solver_fits_noiseless_readings_and_beats_pinv(patterns, method, load_test_image):
    image = load_test_image(patterns.shape)
    readings = sp.simulate(image, patterns)
    best = sp.reconstruct(readings, patterns, method, noise=0)
    assert_close(patterns.forward(best), readings, atol=1e-4 * np.abs(readings).max())
    assert compute_psnr(best, image) > compute_psnr(sp.Reconstructor(patterns, "pinv")(readings), image)


@pytest.mark.parametrize("side", [64, 96])
def test_unrolled_solver_gains_from_learned_patterns(side, load_test_image):
    images = np.stack([load_test_image((side, side), name) for name in ("astronaut", "camera", "coins")])
    learned, hadamard = (
        compute_psnr(sp.Reconstructor(p)(p.forward(images)), images).mean()
        for p in (sp.learned(side, 0.2), sp.hadamard(side, 0.2))
    )
    assert learned > hadamard


@pytest.mark.parametrize(
    "patterns",
    [sp.hadamard(64, 0.1), sp.bernoulli(64, 0.1), sp.block(64, 0.25), sp.hadamard(96, 0.15, order="scrambled")],
    ids=repr,
)
def test_unrolled_solver_beats_wiener(patterns, load_test_image):
    image = load_test_image(patterns.shape, "astronaut")
    readings = sp.simulate(image, patterns)
    wiener, fast = (compute_psnr(sp.Reconstructor(patterns, method)(readings), image) for method in ("wiener", "fast"))
    best = compute_psnr(sp.reconstruct(readings, patterns), image)
    assert best > fast > wiener
    assert best > wiener + 1


def test_unrolled_solver_preserves_position_and_flux_of_point_sources():
    spots, patterns = np.zeros((64, 64)), sp.bernoulli(64, 0.1)
    spots[[5, 20, 33, 50], [40, 9, 31, 57]] = 1
    result = sp.Reconstructor(patterns)(sp.simulate(spots, patterns))  # `reconstruct` may fall back to `sparse`
    assert result[spots > 0].min() > 0.8
    assert result.sum() == pytest.approx(4, rel=0.05)


@pytest.mark.parametrize("side", [7, 12, 33])
def test_unrolled_solver_leaves_no_seams_for_any_block_size(side, load_test_image):
    scene, patterns, indices = (
        load_test_image((70, 70), "astronaut"),
        create_random_blocks(70, side, 0.1),
        np.arange(70),
    )
    is_border_index = np.isin(indices % side, (0, side - 1)) & (indices % 69 > 0)
    border = is_border_index[:, None] | is_border_index
    errors = {m: sp.Reconstructor(patterns, m)(patterns.forward(scene)) - scene for m in ("best", "fast", "wiener")}
    for method in ("best", "fast"):
        assert compute_total_rms(errors[method][border]) < 1.25 * compute_total_rms(errors[method][~border])
        assert compute_total_rms(errors[method]) < compute_total_rms(errors["wiener"])


def test_unrolled_solver_recovers_uniform_scene_from_blocks():
    patterns = create_random_blocks(12, 5, 0.3)
    scenes = np.array([0.0, 0.5])[:, None, None] * np.ones((12, 12))
    assert_close(sp.Reconstructor(patterns)(patterns.forward(scenes)), scenes, atol=1e-4)
