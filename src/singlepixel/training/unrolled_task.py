"""Training of the default model's stages."""

import numpy as np
import torch
from torch import Tensor

from singlepixel.training.cuda_graphs import Losses
from singlepixel.training.random_state import StepRandomState
from singlepixel.training.recipes import FastRecipe
from singlepixel.training.simulator import PatternKeys, Problems, TrainingSimulator, compute_size_weight
from singlepixel.training.task import TaskConfig, TrainingTask


class UnrolledTask(TrainingTask):
    """Minimizes the log MSE of `fast` and `best`. With `config.patterns`, it uses only those and the images."""

    def __init__(self, config: TaskConfig) -> None:
        self._simulator = TrainingSimulator(config)
        self._methods = ["fast"] if isinstance(config.recipe, FastRecipe) else ["fast", "best"]
        config.network.requires_grad_(False)
        for method in self._methods:
            for index in self._simulator.stages[method]:
                config.network.get_submodule(f"stages.{index}").requires_grad_(True)
        super().__init__(config)

    def choose_variant(self, rng: np.random.Generator, progress: float) -> PatternKeys:
        return self._simulator.choose_pattern_sets(rng)

    def _reconstruct_images(self, method: str, problems: Problems) -> Tensor:
        steps, iterates = self._simulator.solve_problems(method, problems)
        return steps.to_scene_units(iterates.images[-1])

    def forward(self, rng: StepRandomState, variant: PatternKeys) -> Losses:
        scenes, problems = self._simulator.sample_batch(rng, variant)
        # The floor keeps nearly exact reconstructions from dominating the log loss.
        floor = 1e-3 * scenes.var(dim=(1, 2)) + 1e-6
        errors = {method: (self._reconstruct_images(method, problems) - scenes) ** 2 for method in self._methods}
        weight = compute_size_weight(scenes) if variant else 1.0
        return {method: weight * torch.log(error.mean(dim=(1, 2)) + floor).mean() for method, error in errors.items()}

    def run_validation(self) -> tuple[Tensor, Tensor]:
        batches = self._simulator.build_validation_problems(self.validation_images)
        images = [self._reconstruct_images(self._methods[-1], problems) for problems in batches]
        return self.validation_images.repeat(len(images), 1, 1), torch.cat(images)
