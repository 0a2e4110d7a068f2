"""The specification of an evaluation: tables whose cells are simulated trials."""

from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from singlepixel.patterns.block import BCS_UNET_MASKS, block
from singlepixel.patterns.families import FAMILIES
from singlepixel.patterns.hadamard import hadamard
from singlepixel.pipeline.adaptive_sampler import adaptive
from singlepixel.validation import Shape

NOISE_PER_LEVEL = 4096 / 255
"""SPI-GAN's noise level is a standard deviation divided by its 4096 pixels, for images in [0, 255]."""

_FAMILY_VARIANTS: dict[str, Callable[..., Any]] = {
    "permuted-walsh": lambda shape, rate: hadamard(shape, rate, order="random"),
    "scrambled": lambda shape, rate: hadamard(shape, rate, order="scrambled"),
    "bcs-unet": lambda shape, rate: block(shape, rate, masks=BCS_UNET_MASKS),
    "adaptive": adaptive,
}
TRIAL_FAMILIES = ChainMap(_FAMILY_VARIANTS, FAMILIES)


@dataclass(frozen=True)
class Trial:
    """One simulated experiment. `method`, `data` and `patterns` are names, which `TrialRunner` resolves."""

    method: str
    data: str
    patterns: str
    size: int | Shape
    rate: float | None
    """The sampling rate; None for a fixed set of patterns."""
    noise: float = 0.0
    """The standard deviation of a reading's noise."""
    photons: float | None = None
    """The photons that would reach the detector during the whole run, with every mirror on."""
    dark_noise: float = 0.0
    """The standard deviation of a reading exposed for the whole run, relative to the reading with every mirror on."""
    noise_level: float = 0.0
    """The noise on orthonormalized patterns, by SPI-GAN's definition."""
    trained_on: str = "photos"
    """The training data of the model to select: "digits", "svhn" or "photos"."""
    image_index: int | None = None
    """If set, only this image of the dataset is scored."""

    @property
    def has_detector_noise(self) -> bool:
        return bool(self.noise or self.photons or self.dark_noise)


@dataclass(frozen=True)
class TableCell:
    row: str
    column: str
    trial: Trial
    published: str = ""
    """The paper's value for this cell, as printed."""


@dataclass
class TrialTable:
    title: str
    cells: list[TableCell]
    metric: Literal["psnr", "ssim", "both", "time"] = "both"
    note: str = ""

    @property
    def rows(self) -> dict[str, list[TableCell]]:
        return {row: [cell for cell in self.cells if cell.row == row] for row in [cell.row for cell in self.cells]}

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(cell.column for cell in self.cells))


@dataclass
class CurveFigure:
    """A figure of the validation curves of the available SPI-GAN models, one for each value of `variable`."""

    title: str
    variable: Literal["learning rate", "sampling rate", "skips"]
    expected_labels: list[str]
    """The curves in the paper's figure."""


ReportSection = TrialTable | CurveFigure


def round_rate(realized_rate: float, requested_rate: float) -> float:
    """Return `requested_rate` if the patterns realize it to 0.05 percentage points, and else their own, rounded."""
    return requested_rate if abs(realized_rate - requested_rate) < 5e-4 else round(realized_rate, 4)


def format_rate(rate: float | None) -> str:
    """Return a sampling rate as a percentage."""
    return "as given" if rate is None else f"{100 * rate:g}%"
