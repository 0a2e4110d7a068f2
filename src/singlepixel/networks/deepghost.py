"""DeepGhost (Rizvi et al.): a denoising autoencoder on the DGI image. The layer sizes are our choice."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from singlepixel.networks.layers import build_conv, build_conv_bn_relu, upsample_2x

_TRAINING_NOISE_STD = 0.02


class DeepGhost(nn.Module):
    """Denoises a (batch, 1, H, W) differential ghost image. H and W are rounded up to multiples of 8."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(
            [build_conv_bn_relu(1, 32), build_conv_bn_relu(32, 64), build_conv_bn_relu(64, 128)]
        )
        self.decoder = nn.ModuleList(
            [build_conv_bn_relu(128, 128), build_conv_bn_relu(128, 64), build_conv_bn_relu(64, 32)]
        )
        self.output = build_conv(32, 1)

    def forward(self, image: Tensor) -> Tensor:
        features = image + _TRAINING_NOISE_STD * torch.randn_like(image) if self.training else image
        for layer in self.encoder:
            features = functional.max_pool2d(layer(features), 2, ceil_mode=True)
        for layer in self.decoder:
            features = upsample_2x(layer(features))
        return self.output(features).float().sigmoid()
