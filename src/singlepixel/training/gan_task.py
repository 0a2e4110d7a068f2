"""Training of SPI-GAN, with the loss MSE + 6e-3 perceptual + 1e-3 adversarial."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from singlepixel.networks.spi_gan import SpiGanDiscriminator, SpiGanGenerator
from singlepixel.training.cuda_graphs import Losses
from singlepixel.training.direct_task import DirectTask
from singlepixel.training.optimizers import compute_trapezoid_factor, create_optimizers, set_learning_rates
from singlepixel.training.perceptual import PerceptualFeatures
from singlepixel.training.random_state import StepRandomState
from singlepixel.training.task import TaskConfig, enable_autocast

_PERCEPTUAL_WEIGHT = 6e-3
_ADVERSARIAL_WEIGHT = 1e-3


class GanTask(DirectTask):
    """Trains generator and discriminator in one backward pass, so that one data-parallel wrapper covers both."""

    def __init__(self, config: TaskConfig, features: PerceptualFeatures) -> None:
        super().__init__(config)
        self._features = features
        assert isinstance(config.network, SpiGanGenerator)
        self.discriminator = SpiGanDiscriminator(config.network.width)
        self.discriminator.to(config.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimizers += create_optimizers(self.discriminator, replace(self.recipe, optimizer="adam", weight_decay=0))

    def update_learning_rates(self, progress: float, factor: float) -> None:
        recipe = self.recipe
        is_adversarial = progress >= recipe.pretraining
        if recipe.schedule == "timed":  # each phase has its own warm-up and decay
            start, end = (recipe.pretraining, 1.0) if is_adversarial else (0.0, recipe.pretraining)
            factor *= compute_trapezoid_factor((progress - start) / (end - start))
        set_learning_rates(self.optimizers[:-1], factor * (recipe.adversarial_rates[0] if is_adversarial else 1))
        set_learning_rates(self.optimizers[-1:], factor * recipe.adversarial_rates[1])
        if is_adversarial and recipe.optimizer == "adam":
            for optimizer in self.optimizers:
                optimizer.param_groups[0]["weight_decay"] = recipe.adversarial_decay

    def choose_variant(self, rng: np.random.Generator, progress: float) -> bool:
        """Return whether pretraining has ended, so that all three losses apply."""
        return progress >= self.recipe.pretraining

    def compute_extra_losses(self, images: Tensor, scenes: Tensor, rng: StepRandomState, variant: bool) -> Losses:
        if not variant:
            return {}
        with enable_autocast(scenes.device):
            perceptual = functional.mse_loss(self._features(images).float(), self._features(scenes).float())
            generator_logits = self.discriminator.requires_grad_(False)(images)
        # A new context, or autocast would reuse its cached copies of the frozen weights.
        with enable_autocast(scenes.device):
            real, fake = self.discriminator.requires_grad_(True)(scenes), self.discriminator(images.detach())
        real_labels, fake_labels = torch.ones_like(real), torch.zeros_like(real)
        if self.recipe.soft_labels:
            real_labels, fake_labels = rng.sample_uniform(0.7, 1.2, len(real)), rng.sample_uniform(0, 0.3, len(real))
        cross_entropy = functional.binary_cross_entropy_with_logits
        return {
            "perceptual": _PERCEPTUAL_WEIGHT * perceptual,
            "adversarial": _ADVERSARIAL_WEIGHT * cross_entropy(generator_logits, torch.ones_like(real)),
            "discriminator": cross_entropy(real, real_labels) + cross_entropy(fake, fake_labels),
        }
