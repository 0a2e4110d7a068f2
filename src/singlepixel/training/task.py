"""The interface between the training loop and each kind of network."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from singlepixel.arrays import NDArray
from singlepixel.patterns import Patterns
from singlepixel.training.cuda_graphs import Losses
from singlepixel.training.optimizers import compute_trapezoid_factor, create_optimizers, set_learning_rates
from singlepixel.training.random_state import StepRandomState
from singlepixel.training.recipes import Recipe


@cache
def _has_fast_bfloat16(device_type: str) -> bool:
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def enable_autocast(device: torch.device) -> AbstractContextManager[object]:
    """Return a context that uses bfloat16 where it is fast. Use it for networks only: readings need full precision."""
    return torch.autocast(device.type, torch.bfloat16, enabled=_has_fast_bfloat16(device.type))


@dataclass
class TaskConfig:
    """The network, data and hyperparameters of a training task."""

    name: str
    """The network's key in `ARCHITECTURES`."""
    network: nn.Module
    recipe: Recipe
    images: Sequence[NDArray]
    """uint8 training images of any sizes."""
    validation_images: Tensor
    """(count, H, W), in [0, 1]."""
    patterns: Patterns | None
    noise: float
    """The standard deviation of a reading's noise, for scenes in [0, 1]."""
    pixel_noise: float
    """The standard deviation of noise on the scene's pixels, which equals that on orthonormalized readings."""
    seed: int
    device: torch.device
    is_from_scratch: bool


class TrainingTask(nn.Module, ABC):
    """A network with its data, losses and optimizers."""

    example_input: Tensor | None = None
    """A batch of the network's input, for export."""

    supports_cuda_graphs = True
    """Whether all steps with the same variant launch the same kernels."""

    def __init__(self, config: TaskConfig) -> None:
        super().__init__()
        self.network = config.network.to(config.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.recipe = config.recipe
        self.validation_images = config.validation_images.to(config.device)
        self.optimizers = create_optimizers(self.network, config.recipe)

    def choose_variant(self, rng: np.random.Generator, progress: float) -> Any:
        """Return this step's host-side choices as one hashable value, which is also the key of its CUDA graph."""
        return None

    @abstractmethod
    def forward(self, rng: StepRandomState, variant: Any) -> Losses:
        """Sample a batch and return its named losses, whose sum the loop minimizes."""

    @abstractmethod
    def run_validation(self) -> tuple[Tensor, Tensor]:
        """Return the targets and the network's outputs for `validation_images`, both (count, H, W)."""

    def update_learning_rates(self, progress: float, factor: float) -> None:
        """Set the learning rates to the schedule's value at `progress` in [0, 1], times the plateau `factor`."""
        factor *= compute_trapezoid_factor(progress) if self.recipe.schedule == "timed" else 1
        set_learning_rates(self.optimizers, factor)
