"""SCSNet (Shi et al.), as BCS-UNet's authors adapted it: one ratio, and no learned sampling."""

import torch
from torch import Tensor, nn

from singlepixel.networks.layers import build_conv, build_conv_bn_relu


class ScsNet(nn.Module):
    """Maps (batch, masks, H / 4, W / 4) block readings to a linear reconstruction, which a residual CNN refines."""

    def __init__(self, masks: int) -> None:
        super().__init__()
        self.first_image = nn.Sequential(build_conv(masks, 16, 1), nn.PixelShuffle(4))
        self.refine = nn.Sequential(
            build_conv_bn_relu(1, 128),
            build_conv_bn_relu(128, 32),
            *(build_conv_bn_relu(32, 32) for _ in range(13)),
            build_conv_bn_relu(32, 128),
            build_conv(128, 1, bias=False),
        )

    @torch.no_grad()
    def initialize_linear_layer(self, inverse: Tensor) -> None:
        """Set the initial reconstruction to apply the (16, masks) matrix `inverse` to each block's readings."""
        weight, bias = self.first_image.parameters()
        weight.copy_(inverse[..., None, None])
        bias.zero_()

    def forward(self, readings: Tensor) -> Tensor:
        initial = self.first_image(readings)
        return (initial + self.refine(initial)).float().sigmoid()
