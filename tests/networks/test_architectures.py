import pytest
import torch
from numpy.testing import assert_allclose

from singlepixel.networks.spi_gan import SpiGanDiscriminator
from singlepixel.networks.weights import ARCHITECTURES


@pytest.mark.parametrize(
    ("network_class", "arguments", "expected"),
    [
        (ARCHITECTURES["spi-gan"], (), 3_457_953),
        (SpiGanDiscriminator, (), 4_755_009),
        (ARCHITECTURES["bcs-unet"], (4,), 1_048_577),
        (ARCHITECTURES["scsnet"], (4,), 198_032),
        (ARCHITECTURES["reconnet"], (4,), 288_516 - 2048),  # the authors' code has 2,048 unused weights
    ],
)
def test_architecture_parameter_count_matches_reference_code(network_class, arguments, expected):
    assert sum(parameter.numel() for parameter in network_class(*arguments).parameters()) == expected


@pytest.mark.parametrize("name", ["scsnet", "reconnet"])
def test_initialize_linear_layer_applies_block_inverse(name):
    inverse, readings, network = torch.randn(16, 3), torch.randn(2, 3, 8, 8), ARCHITECTURES[name](3)
    network.initialize_linear_layer(inverse)
    expected = torch.einsum("ijm,nmyx->nyixj", inverse.reshape(4, 4, 3), readings).reshape(2, 32, 32)
    actual = network.first_image(readings) if name == "scsnet" else network.dense(readings)
    assert_allclose(actual.detach().reshape(2, 32, 32), expected, rtol=1e-5, atol=1e-5)
