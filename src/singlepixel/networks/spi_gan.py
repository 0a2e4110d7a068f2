"""SPI-GAN (Karim and Rahnavard), with the layers of its authors' code."""

from torch import Tensor, nn

from singlepixel.networks.layers import build_conv, build_conv_bn

_RESIDUAL_BLOCK_COUNT = 14
PUBLISHED_WIDTH = 64


class _GeneratorBlock(nn.Module):
    def __init__(self, has_skip: bool, width: int) -> None:
        super().__init__()
        self.has_skip = has_skip
        self.first, self.second = build_conv_bn(width, width, 5), build_conv_bn(width, width, 5)
        self.third = build_conv(width, width, 3)
        self.inner_slope, self.outer_slope = nn.PReLU(), nn.PReLU()

    def forward(self, features: Tensor) -> Tensor:
        branch = self.inner_slope(self.second(self.inner_slope(self.first(features))))
        branch = self.outer_slope(self.third(branch))
        return features + branch if self.has_skip else branch


class SpiGanGenerator(nn.Module):
    """Refines the (batch, 1, H, W) minimum-norm image. ``skips=False`` is the ablation of the paper's Fig. 9."""

    def __init__(self, skips: bool = True, width: int = PUBLISHED_WIDTH) -> None:
        super().__init__()
        self.skips, self.width = skips, width
        self.widen, self.mix = build_conv_bn(1, 2 * width, 9), build_conv_bn(2 * width, width, 1)
        self.narrow = build_conv_bn(width, 1, 5)
        self.entry, self.slope = build_conv_bn(1, width, 9), nn.PReLU()
        self.blocks = nn.Sequential(*(_GeneratorBlock(skips, width) for _ in range(_RESIDUAL_BLOCK_COUNT)))
        self.merge, self.output = build_conv_bn(width, width, 3), build_conv(width, 1, 9)

    def forward(self, image: Tensor) -> Tensor:
        first = self.narrow(self.slope(self.mix(self.slope(self.widen(image)))))
        merged = self.merge(self.blocks(self.slope(self.entry(first))))
        return self.output(merged + image if self.skips else merged)


class SpiGanDiscriminator(nn.Module):
    """Maps (batch, 1, H, W) images to the (batch,) logits that they are real."""

    def __init__(self, width: int = PUBLISHED_WIDTH) -> None:
        super().__init__()
        layers: list[nn.Module] = [nn.Conv2d(1, width, 5, padding=1), nn.LeakyReLU(0.02)]
        layers += [build_conv_bn(width, width, 5, stride=2), nn.LeakyReLU(0.02)]
        for channels in (2 * width, 4 * width, 8 * width):
            layers += [build_conv_bn(channels // 2, channels, 3), nn.LeakyReLU(0.02)]
            layers += [build_conv_bn(channels, channels, 3, stride=2), nn.LeakyReLU(0.02)]
        self.layers = nn.Sequential(*layers, nn.Conv2d(8 * width, 1, 1, padding=1))

    def forward(self, image: Tensor) -> Tensor:
        return self.layers(image).float().mean((1, 2, 3))
