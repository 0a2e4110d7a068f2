"""The default model: the U-Net stages of an unrolled solver, and the heads that predict its per-pixel error.

`singlepixel.solvers.data_consistency` runs the iteration. The modules' attribute names are keys in model files.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from singlepixel.networks.layers import build_conv, upsample_2x

STAGE_PLANE_COUNT = 4
STAGE_SUMMARY_SIZE = 15
ERROR_PLANE_COUNT = 9
ERROR_SUMMARY_SIZE = 20
STAGE_COUNT = 8
WIDTHS = (32, 64, 112)
FAST_WIDTHS = (32, 32, 64)
"""The hidden widths of the residual units in the stage of `fast`, at each resolution."""
_ERROR_WIDTHS = (32, 48, 64)
_MLP_WIDTH = 64
_TYPICAL_LOG_ERROR = -1.5
_MAX_LOG_SCALE = 12.0

_conv = partial(build_conv, bias=False)


def _build_mlp(*widths: int) -> nn.Sequential:
    """Return fully connected layers through `widths`, with a ReLU after each but the last."""
    return nn.Sequential(*[layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())][:-1])


class ResidualUnit(nn.Module):
    """Computes ``x + conv(relu(conv(x)))``."""

    def __init__(self, width: int, hidden_width: int) -> None:
        super().__init__()
        self.first, self.second = _conv(width, hidden_width), _conv(hidden_width, width)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(torch.relu_(self.first(features)))


def _to_blocked(features: Tensor) -> Tensor:
    """Return `features` unchanged, through a 1x1 max pooling when exporting.

    ONNX Runtime keeps a sum in its blocked (NCHWc) layout only if both terms come from layers such as this.
    """
    return functional.max_pool2d(features, 1) if torch.compiler.is_exporting() else features


def _apply_subpixel_conv(features: Tensor, kernels: Tensor) -> Tensor:
    """Return ``pixel_shuffle(conv2d(features, kernels, padding=1), 2)`` for four 3x3 kernels, in under half the time.

    ONNX Runtime computes 16 output channels anyway, so this stride-2 convolution evaluates four positions at once.
    """
    shifted = [functional.pad(kernels, (x, 1 - x, y, 1 - y)) for y in (0, 1) for x in (0, 1)]
    kernels = torch.stack(shifted).reshape(2, 2, 2, 2, -1, 4, 4).transpose(1, 2).flatten(0, 3)
    return functional.pixel_shuffle(functional.conv2d(features, kernels, stride=2, padding=1), 4)


class UNetStage(nn.Module):
    """One learned step: a U-Net at 1/2, 1/4 and 1/8 of the image's resolution, conditioned on the summary.

    It uses only layers that ONNX Runtime keeps in its blocked memory layout, with widths that are multiples of 16.
    `hidden` gives the residual units' hidden width at each resolution.
    """

    def __init__(self, hidden: Sequence[int] = WIDTHS) -> None:
        super().__init__()
        fine, middle, coarse = WIDTHS
        self.context = _build_mlp(STAGE_SUMMARY_SIZE, _MLP_WIDTH, 2 * fine + coarse)
        self.stem = _conv(STAGE_PLANE_COUNT, fine, 4, 2)
        self.encode_fine, self.down_to_middle = ResidualUnit(fine, hidden[0]), _conv(fine, middle, 2, 2)
        self.encode_middle, self.down_to_coarse = ResidualUnit(middle, hidden[1]), _conv(middle, coarse, 2, 2)
        self.bottom = ResidualUnit(coarse, hidden[2])
        self.up_to_middle, self.decode_middle = _conv(coarse, middle, 1), ResidualUnit(middle, hidden[1])
        self.up_to_fine, self.decode_fine = _conv(middle, fine, 1), ResidualUnit(fine, hidden[0])
        self.head = _conv(fine, 4)
        self.judge = _build_mlp(coarse + STAGE_SUMMARY_SIZE, _MLP_WIDTH, 2)
        nn.init.zeros_(self.head.weight)  # training starts from the Wiener filter

    def forward(self, planes: Tensor, summary: Tensor, *memory: Tensor) -> tuple[Tensor, ...]:
        """Return the (batch, 1, H, W) image update, the (batch, 2) log noise scales, and the next hidden states.

        The first scale is for a data-consistency step that another stage follows, and the second for the final step.
        `planes` is (batch, 4, H, W) and `summary` is (batch, 15). `memory` is the previous stage's fine and middle
        hidden states, if any.
        """
        gain, shift, coarse_shift = self.context(summary)[..., None, None].split([WIDTHS[0], WIDTHS[0], WIDTHS[2]], 1)
        fine = torch.addcmul(shift, self.stem(planes), 1 + gain)
        fine = self.encode_fine(_to_blocked(fine + 0.5 * memory[0] if memory else fine))
        middle = self.down_to_middle(fine)
        middle = self.encode_middle(middle + _to_blocked(0.5 * memory[1]) if memory else middle)
        coarse = self.bottom(self.down_to_coarse(middle) + _to_blocked(coarse_shift))
        middle = self.decode_middle(middle + upsample_2x(self.up_to_middle(coarse)))
        fine = self.decode_fine(fine + upsample_2x(self.up_to_fine(middle)))
        update = _apply_subpixel_conv(fine, self.head.weight / 8).float()
        pooled = torch.cat([coarse.relu().mean((2, 3)).float().log1p(), summary], 1)
        return update, _MAX_LOG_SCALE * torch.tanh(self.judge(pooled).float() / 4), fine, middle


class ErrorHead(nn.Module):
    """Predicts the log of each pixel's rms error from the iterates and the hidden states of two stages.

    The error is proportional to the features' local energy, whatever their sign, so the first layers take its log.
    """

    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = _ERROR_WIDTHS
        self.stem, self.down_to_middle = _conv(ERROR_PLANE_COUNT, fine, 4, 2), build_conv(fine, middle, 2, 2)
        self.read = nn.ModuleList(_conv(*widths, 1) for widths in 2 * [(WIDTHS[0], fine), (WIDTHS[1], middle)])
        self.encode_middle, self.down_to_coarse = ResidualUnit(middle, middle), _conv(middle, coarse, 2, 2)
        self.bottom = ResidualUnit(coarse, coarse)
        self.up_to_middle, self.up_to_fine = _conv(coarse, middle, 1), _conv(middle, fine, 1)
        self.decode_fine, self.output = ResidualUnit(fine, fine // 2), _conv(fine, 4)
        self.context = _build_mlp(ERROR_SUMMARY_SIZE, _MLP_WIDTH, 2 * fine)
        self.overall = _build_mlp(sum(_ERROR_WIDTHS) + ERROR_SUMMARY_SIZE, 2 * _MLP_WIDTH, 2 * _MLP_WIDTH, middle + 1)
        nn.init.zeros_(self.output.weight)

    def forward(self, planes: Tensor, summary: Tensor, *memory: Tensor) -> Tensor:
        projected = [layer(features) for layer, features in zip(self.read, memory, strict=True)]
        gain, shift = self.context(summary)[..., None, None].chunk(2, 1)
        fine = torch.addcmul(shift, _compute_log_energy(self.stem(planes) + projected[0] + projected[2]), 1 + gain)
        middle = self.encode_middle(self.down_to_middle(fine) + _compute_log_energy(projected[1] + projected[3]))
        coarse = self.bottom(self.down_to_coarse(middle))
        pooled = [features.mean((2, 3)).float() for features in (fine, middle.relu(), coarse.relu())]
        with torch.autocast(planes.device.type, enabled=False):
            bias = self.overall(torch.cat([*pooled, summary], 1))[..., None, None]
        middle = torch.relu(middle + upsample_2x(self.up_to_middle(coarse)) + bias[:, 1:].to(middle.dtype))
        fine = self.decode_fine(fine + upsample_2x(self.up_to_fine(middle)))
        return functional.pixel_shuffle(self.output(fine), 2).float() / 4 + bias[:, :1] + _TYPICAL_LOG_ERROR


def _compute_log_energy(features: Tensor) -> Tensor:
    """Return the log of the features' rms over 3x3 windows, with a floor, plus 1."""
    return torch.log(functional.avg_pool2d(features * features, 3, 1, 1) + 0.01) / 2 + 1


class UnrolledNetwork(nn.Module):
    """The `stages` stages of `best`, then the one stage of `fast`, and a head for each method in `error_heads`."""

    def __init__(self, stages: int, fast_widths: Sequence[int], error_heads: Sequence[str] = ()) -> None:
        super().__init__()
        self.stages = nn.ModuleList([*(UNetStage() for _ in range(stages)), UNetStage(fast_widths)])
        self.error_heads = nn.ModuleDict({method: ErrorHead() for method in error_heads})

    def forward(self, index: int, planes: Tensor, summary: Tensor, memory: list[Tensor]) -> list[Tensor]:
        """Run stage `index`; see `UNetStage.forward`."""
        return list(self.stages[index](planes.contiguous(memory_format=torch.channels_last), summary, *memory))
