"""BCS-UNet (Lau and Chong), with the layers of its authors' code."""

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from singlepixel.networks.layers import build_conv, upsample_2x

_ENCODER_WIDTHS = ((8, 16), (16, 32), (32, 64), (64, 128), (128, 128))
_DECODER_WIDTHS = ((128, 128), (256, 64), (128, 32), (64, 16))


class _Upsample(nn.Module):
    """2x bilinear upsampling and a residual block, with spectral normalization."""

    def __init__(self, in_width: int, out_width: int) -> None:
        super().__init__()
        self.first = spectral_norm(build_conv(in_width, out_width, bias=False))
        second = spectral_norm(build_conv(out_width, out_width, bias=False))
        self.branch = nn.Sequential(nn.BatchNorm2d(out_width), nn.ReLU(), second, nn.BatchNorm2d(out_width), nn.ReLU())

    def forward(self, features: Tensor) -> Tensor:
        features = self.first(upsample_2x(features, "bilinear"))
        return features + self.branch(features)


class _UNet(nn.Module):
    """A five-level U-Net with strided convolutions, from 8 channels to an image in [0, 1]."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.ModuleList()
        for depth, widths in enumerate(_ENCODER_WIDTHS):
            activation = [nn.LeakyReLU(0.2)] * (depth > 0)
            normalization = [nn.BatchNorm2d(widths[1])] * (0 < depth < len(_ENCODER_WIDTHS) - 1)
            self.encoder.append(nn.Sequential(*activation, build_conv(*widths, 4, 2, bias=False), *normalization))
        self.decoder = nn.ModuleList(
            nn.Sequential(nn.ReLU(), nn.ConvTranspose2d(*widths, 4, 2, 1, bias=False), nn.BatchNorm2d(widths[1]))
            for widths in _DECODER_WIDTHS
        )
        self.output = nn.Sequential(nn.ReLU(), nn.ConvTranspose2d(32, 1, 4, 2, 1))
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
                nn.init.xavier_normal_(layer.weight, gain=0.02)
            elif isinstance(layer, nn.BatchNorm2d):
                nn.init.normal_(layer.weight, 1, 0.02)

    def forward(self, features: Tensor) -> Tensor:
        skips = []
        for layer in self.encoder:
            skips.append(features := layer(features))
        for layer, skip in zip(self.decoder, skips[-2::-1], strict=True):
            features = torch.cat([layer(features), skip], 1)
        return self.output(features).float().sigmoid()


class BcsUnet(nn.Sequential):
    """Maps (batch, masks, H / 4, W / 4) block readings to a (batch, 1, H, W) image: UpsampleNet, then the U-Net."""

    def __init__(self, masks: int) -> None:
        super().__init__(_Upsample(masks, 16), _Upsample(16, 8), _UNet())
