"""GIDL (Lyu et al.): fully connected layers on the conventional ghost image. The widths are our choice."""

from torch import Tensor, nn

from singlepixel.networks.layers import build_dense_block

_WIDTH = 1024


class Gidl(nn.Module):
    """Maps a (batch, 1, H, W) ghost image to a reconstruction in [0, 1] of the same shape."""

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        hidden = (build_dense_block(in_width, _WIDTH, dropout=0.2) for in_width in (height * width, _WIDTH, _WIDTH))
        self.layers = nn.Sequential(*hidden, nn.Linear(_WIDTH, height * width))

    def forward(self, image: Tensor) -> Tensor:
        return self.layers(image.flatten(1)).float().sigmoid().reshape(image.shape)
