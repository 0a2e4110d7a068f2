"""Layers that several architectures share."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def build_conv(in_width: int, out_width: int, kernel: int = 3, stride: int = 1, bias: bool = True) -> nn.Conv2d:
    """Return a convolution from `in_width` to `out_width` channels, padded to divide the image size by `stride`."""
    return nn.Conv2d(in_width, out_width, kernel, stride, padding=(kernel - 1) // 2, bias=bias)


def build_conv_bn(in_width: int, out_width: int, kernel: int = 3, stride: int = 1, bias: bool = True) -> nn.Sequential:
    """Return a convolution followed by batch normalization."""
    return nn.Sequential(build_conv(in_width, out_width, kernel, stride, bias), nn.BatchNorm2d(out_width))


def build_conv_bn_relu(in_width: int, out_width: int, kernel: int = 3, bias: bool = True) -> nn.Sequential:
    """Return a convolution followed by batch normalization and ReLU."""
    return build_conv_bn(in_width, out_width, kernel, bias=bias).append(nn.ReLU(inplace=True))


def build_dense_block(in_width: int, out_width: int, dropout: float) -> nn.Sequential:
    """Return a fully connected layer followed by batch normalization, ReLU and dropout."""
    return nn.Sequential(nn.Linear(in_width, out_width), nn.BatchNorm1d(out_width), nn.ReLU(), nn.Dropout(dropout))


def upsample_2x(features: Tensor, mode: str = "nearest") -> Tensor:
    """Double the height and width of (batch, C, H, W) `features`, keeping their dtype."""
    with torch.autocast(features.device.type, enabled=False):  # autocast would promote them to float32
        return functional.interpolate(features, scale_factor=2.0, mode=mode)
