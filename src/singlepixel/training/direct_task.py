"""Supervised training of a feed-forward network for one fixed set of patterns."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from singlepixel.inference.modes import get_modes
from singlepixel.io.images import resize_image, to_uint8
from singlepixel.networks.reconnet import ReconNet
from singlepixel.networks.scsnet import ScsNet
from singlepixel.solvers.network_inputs import BLOCK_SIZE, NetworkAdapter
from singlepixel.training.cuda_graphs import Losses
from singlepixel.training.image_store import ImageStore, build_pyramids
from singlepixel.training.random_state import StepRandomState
from singlepixel.training.task import TaskConfig, TrainingTask, enable_autocast

_MAX_ROTATION = math.radians(10)
_ROTATION_PROBABILITY = 0.15
"""Low, because the interpolation blurs the image slightly."""


def _rotate_randomly(images: Tensor, rng: StepRandomState) -> Tensor:
    """Rotate a random subset of the (batch, H, W) `images` by small angles."""
    count, height, width = images.shape
    angle = rng.sample_uniform(-_MAX_ROTATION, _MAX_ROTATION, count)
    cos, sin, zero = angle.cos(), angle.sin(), 0 * angle
    affine = torch.stack([cos, -sin * height / width, zero, sin * width / height, cos, zero], 1).reshape(-1, 2, 3)
    grid = functional.affine_grid(affine, [count, 1, height, width], False)
    rotated = functional.grid_sample(images[:, None], grid, "bicubic", "reflection", False)[:, 0]
    return torch.where(rng.sample_bernoulli(_ROTATION_PROBABILITY, count, 1, 1), rotated, images)


def _fit_block_inverse(features: Tensor, scenes: Tensor) -> Tensor:
    """Return the least-squares (16, masks) matrix from a block's readings to its pixels.

    Gradient descent needs thousands of steps to find it.
    """
    rows, columns = (side // BLOCK_SIZE for side in scenes.shape[1:])
    blocks = functional.pixel_unshuffle(scenes[:, None, : BLOCK_SIZE * rows, : BLOCK_SIZE * columns], BLOCK_SIZE)
    readings, pixels = (x[..., :rows, :columns].movedim(1, -1).flatten(0, 2).double() for x in (features, blocks))
    return (readings.pinverse() @ pixels).T


class DirectTask(TrainingTask):
    """Minimizes the L1 or L2 error of a network that maps the readings of `config.patterns` to an image."""

    def __init__(self, config: TaskConfig) -> None:
        super().__init__(config)
        assert config.patterns is not None
        self._patterns, self._noise_std, self._pixel_noise_std = config.patterns, config.noise, config.pixel_noise
        self._adapter = NetworkAdapter(config.name, get_modes(config.patterns))
        if config.recipe.augment == "none":
            images = [to_uint8(resize_image(image, config.patterns.shape), (0, 1)) for image in config.images]
        else:
            images = build_pyramids(config.images, max(config.patterns.shape))
        self._store = ImageStore(images, config.device)
        self.example_input = self._simulate_inputs(self.validation_images[:1])[0]
        if isinstance(self.network, ScsNet | ReconNet) and config.is_from_scratch and self.recipe.schedule == "timed":
            scenes = self._sample_scenes(StepRandomState(config.seed, 0, 0, config.device))
            features, scale = self._simulate_inputs(scenes)
            self.network.initialize_linear_layer(_fit_block_inverse(features * scale[:, None], scenes))

    def _sample_scenes(self, rng: StepRandomState) -> Tensor:
        """Return a (batch, H, W) batch of crops with the recipe's augmentation."""
        count, augment = self.recipe.batch, self.recipe.augment
        scenes = self._store.sample_crops(count, self._patterns.shape, rng, p_flip=0.5 * (augment != "none"))
        if augment == "rotation":
            scenes = _rotate_randomly(scenes, rng)
        if augment in ("light", "rotation"):
            gain, offset = rng.sample_uniform(-0.2, 0.2, 2, count, 1, 1) * rng.sample_bernoulli(0.5, count, 1, 1)
            scenes = scenes * (1 + gain) + offset
        return scenes.clip(0, 1)

    def _simulate_inputs(self, scenes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the network's input for noisy readings of `scenes`, and the scale that normalized it."""
        if self._pixel_noise_std:
            scenes = scenes + self._pixel_noise_std * torch.randn_like(scenes)
        readings = self._patterns.measure(scenes.double())
        if self._noise_std:
            readings = readings + self._noise_std * torch.randn_like(readings)
        features, scale = self._adapter(readings)
        return features, scale.float()

    def _run_network(self, features: Tensor, scale: Tensor, network: torch.nn.Module) -> Tensor:
        """Return the output of `network` as (batch, H, W) images in scene units."""
        with enable_autocast(features.device):
            outputs = network(features)
        return self._adapter.to_images(outputs.float(), scale)

    def forward(self, rng: StepRandomState, variant: Any) -> Losses:
        scenes = self._sample_scenes(rng)
        features, scale = self._simulate_inputs(scenes)
        criterion = functional.l1_loss if self.recipe.loss == "l1" else functional.mse_loss
        images = self._run_network(features, scale, self.network)
        losses: Losses = {self.recipe.loss: criterion(images, scenes)}
        if isinstance(self.network, ScsNet):
            losses["first image"] = criterion(self._run_network(features, scale, self.network.first_image), scenes)
        return losses | self.compute_extra_losses(images[:, None], scenes[:, None], rng, variant)

    def compute_extra_losses(self, images: Tensor, scenes: Tensor, rng: StepRandomState, variant: Any) -> Losses:
        """Return a subclass's additional losses between the reconstructed `images` and `scenes`, (batch, 1, H, W)."""
        return {}

    def run_validation(self) -> tuple[Tensor, Tensor]:
        inputs = map(self._simulate_inputs, self.validation_images.split(self.recipe.batch))
        return self.validation_images, torch.cat([self._run_network(*batch, self.network) for batch in inputs])
