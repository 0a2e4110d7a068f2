"""Agreement between reconstruction on a GPU and on the CPU."""

import numpy as np
import pytest
import torch

import singlepixel as sp
from tests.pattern_cases import UNDERSAMPLED_PATTERNS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def assert_matches_cpu(patterns, method, image):
    readings = sp.simulate(torch.tensor(image, device="cuda"), patterns, noise=0.02)
    result = sp.reconstruct(readings, patterns, method)
    assert result.is_cuda
    assert np.abs(result.cpu().numpy() - sp.reconstruct(readings.cpu().numpy(), patterns, method)).mean() < 3e-3


@pytest.mark.parametrize("patterns", UNDERSAMPLED_PATTERNS.values(), ids=UNDERSAMPLED_PATTERNS)
def test_reconstruct_on_gpu_matches_cpu_for_each_family(patterns, load_test_image):
    assert_matches_cpu(patterns, "best", load_test_image(patterns.shape))


@pytest.mark.parametrize("method", sp.METHODS)
def test_reconstruct_on_gpu_matches_cpu_for_each_method(method, load_test_image):
    patterns = sp.load_patterns(method) if method in ("bcs-unet", "spi-gan") else sp.hadamard(32, 0.25)
    assert_matches_cpu(patterns, method, load_test_image(patterns.shape))
