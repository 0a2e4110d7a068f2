"""ReconNet (Kulkarni et al.), as BCS-UNet's authors adapted it."""

import torch
from torch import Tensor, nn

from singlepixel.networks.layers import build_conv, build_conv_bn_relu

_TILE_SIZE = 32
_TILE_BLOCKS = 8


class ReconNet(nn.Module):
    """Reconstructs each 32x32 tile independently, from the (batch, masks, H / 4, W / 4) readings of its 8x8 blocks."""

    def __init__(self, masks: int) -> None:
        super().__init__()
        self.dense = nn.Conv2d(masks, _TILE_SIZE * _TILE_SIZE, _TILE_BLOCKS, _TILE_BLOCKS)  # shared by all tiles
        self.refine = nn.Sequential(
            *(build_conv_bn_relu(1, 64, 11), build_conv_bn_relu(64, 32, 1), build_conv_bn_relu(32, 1, 7)),
            *(build_conv_bn_relu(1, 64, 11), build_conv_bn_relu(64, 32, 1), build_conv(32, 1, 7)),
        )

    @torch.no_grad()
    def initialize_linear_layer(self, inverse: Tensor) -> None:
        """Set the dense layer to apply the (16, masks) matrix `inverse` to the readings of each block of a tile."""
        weight, bias = self.dense.parameters()
        eye = torch.eye(_TILE_BLOCKS).to(inverse)
        weight.copy_(torch.einsum("ijm,ya,xb->yixjmab", inverse.reshape(4, 4, -1), eye, eye).reshape(weight.shape))
        bias.zero_()

    def forward(self, readings: Tensor) -> Tensor:
        tiles = self.dense(readings)
        batch, _, rows, columns = tiles.shape
        tiles = self.refine(tiles.permute(0, 2, 3, 1).reshape(-1, 1, _TILE_SIZE, _TILE_SIZE)).float().sigmoid()
        mosaic = tiles.reshape(batch, rows, columns, _TILE_SIZE, _TILE_SIZE).transpose(2, 3)
        return mosaic.reshape(batch, 1, rows * _TILE_SIZE, columns * _TILE_SIZE)
