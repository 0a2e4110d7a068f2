"""DLGI (Wang et al.): end-to-end reconstruction from the standardized readings.

Its authors work at 64x64 and output 32x32. One pooling layer is omitted here, to output the patterns' size.
"""

import torch
from torch import Tensor, nn

from singlepixel.networks.layers import build_conv_bn_relu, build_dense_block

_DROPOUT = 0.1
_WIDTH = 32
_BRANCH_COUNT = 4


def _build_conv_dropout(in_width: int, out_width: int) -> nn.Sequential:
    return build_conv_bn_relu(in_width, out_width, 5, bias=False).append(nn.Dropout(_DROPOUT))


def _build_upsampler(in_width: int, out_width: int) -> nn.Sequential:
    """Return a transposed convolution that doubles the image size, followed by ReLU."""
    return nn.Sequential(nn.ConvTranspose2d(in_width, out_width, 3, 2, 1, output_padding=1, bias=False), nn.ReLU())


class _Residual(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.branch = nn.Sequential(*(build_conv_bn_relu(_WIDTH, _WIDTH, 5, bias=False) for _ in range(2)))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.branch(features)


class Dlgi(nn.Module):
    """Maps (batch, readings) to a (batch, 1, H, W) image, with H and W rounded up to multiples of 8."""

    def __init__(self, readings: int, height: int, width: int) -> None:
        super().__init__()
        self.padded_shape = height, width = height + -height % 8, width + -width % 8
        self.expand = nn.Sequential(
            build_dense_block(readings, 1024, _DROPOUT), build_dense_block(1024, height * width, _DROPOUT)
        )
        self.entry = nn.Sequential(_build_conv_dropout(1, 16), _build_conv_dropout(16, _WIDTH))
        self.branches = nn.ModuleList(
            nn.Sequential(
                *(nn.MaxPool2d(2) for _ in range(depth)),
                *(_Residual() for _ in range(4)),
                *(_build_upsampler(_WIDTH, _WIDTH) for _ in range(depth)),
            )
            for depth in range(_BRANCH_COUNT)
        )
        head = _build_upsampler(64, 1)
        # Random signs would leave most pixels dead behind the final ReLU.
        nn.init.uniform_(head.get_parameter("0.weight"), 0, 0.01)
        self.exit = nn.Sequential(
            _build_conv_dropout(_BRANCH_COUNT * _WIDTH, 64), nn.MaxPool2d(2), _build_conv_dropout(64, 64), head
        )

    def forward(self, readings: Tensor) -> Tensor:
        features = self.entry(self.expand(readings).reshape(-1, 1, *self.padded_shape))
        return self.exit(torch.cat([branch(features) for branch in self.branches], 1))
