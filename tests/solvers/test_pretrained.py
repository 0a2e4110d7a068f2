"""The pretrained models, and the published networks that need specific patterns."""

import pytest
import torch

import singlepixel as sp
from singlepixel.evaluation.metrics import compute_psnr
from singlepixel.solvers.pretrained import list_pretrained_models
from tests.solvers.helpers import assert_close

HADAMARD = sp.hadamard(32, 0.25)


@pytest.mark.parametrize("method", ["best", "fast", "bcs-unet", "spi-gan"])
def test_trained_model_agrees_between_onnx_runtime_and_torch(method, load_test_image):
    patterns = sp.load_patterns(method) if "-" in method else sp.hadamard((20, 44), 0.3)
    readings, solve = (
        sp.simulate(load_test_image(patterns.shape)[None], patterns, 0.05),
        sp.Reconstructor(patterns, method),
    )
    torch_images = solve._solve_batch(torch.tensor(readings))[0]  # the code path of GPU tensors
    assert_close(torch_images, solve(readings), atol=2e-4)


@pytest.mark.parametrize(("masks", "shape"), [(1, (32, 32)), (2, (50, 71)), (3, (48, 48)), (4, (33, 96))])
def test_bcs_unet_accepts_any_size_and_scale(masks, shape, load_test_image):
    patterns, image = sp.block(shape, masks=sp.BCS_UNET_MASKS[:masks]), load_test_image(shape)
    readings = 1000 * patterns.forward(image)
    learned, linear = (
        compute_psnr(sp.reconstruct(readings, patterns, m) / 1000, image) for m in ("bcs-unet", "wiener")
    )
    assert learned > linear


def test_load_compatible_model_rejects_other_patterns(load_test_image):
    for method, patterns in (
        ("spi-gan", sp.bernoulli(64, 0.25, seed=1)),
        ("bcs-unet", sp.block(32, 0.25)),
        ("dlgi", HADAMARD),
    ):
        with pytest.raises(sp.InputError, match=f"singlepixel train .* --network {method}"):
            sp.Reconstructor(patterns, method)
    patterns, image = sp.custom(sp.load_patterns("spi-gan").masks()), load_test_image((64, 64))
    assert compute_psnr(sp.reconstruct(patterns.forward(image), patterns, "spi-gan"), image) > 22


def test_list_pretrained_models_is_within_size_limits():
    sizes = {name: path.stat().st_size for name, path in list_pretrained_models().items()}
    assert sizes["default"] < 12e6
    assert sum(sizes.values()) < 30e6
