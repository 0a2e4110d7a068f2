"""Training of the default model's error heads, with its stages frozen."""

import numpy as np
import torch
from torch import Tensor

from singlepixel.solvers.data_consistency import MIN_RELATIVE_ERROR, compute_error_features
from singlepixel.training.cuda_graphs import Losses
from singlepixel.training.random_state import StepRandomState
from singlepixel.training.simulator import Problems, TrainingSimulator, compute_size_weight
from singlepixel.training.task import TaskConfig, TrainingTask, enable_autocast

_BATCHES_PER_STEP = 2
_STEPS_PER_NEW_BATCH = 4
"""Reconstructing a batch costs more than training on it, so each batch is reused."""
_REPLAY_BUFFER_IMAGES = 4800
"""About 2 GB."""
_VARIANCE_FLOOR = 0.03
"""The minimum target in any pixel, relative to the image's MSE. Without it, exact black backgrounds dominate."""
_TEMPERING_EXPONENT = 0.8
"""The map varies as this power of the maximum-likelihood map, which keeps its total and narrows the 90% interval."""

Example = tuple[list[Tensor], Tensor, Tensor]
"""A head's inputs, the normalized squared error of the reconstruction, and the scale that normalized it."""


def _compute_log_mean_exp(values: Tensor) -> Tensor:
    return values.logsumexp(dim=(1, 2), keepdim=True) - np.log(values[0].numel())


def compute_error_map_loss(log_error: Tensor, squared_error: Tensor) -> Tensor:
    """Return the Gaussian negative log-likelihood of the normalized map, plus a smooth L1 loss on its log MSE.

    `log_error` is the predicted log rms error and `squared_error` the true one, both (batch, H, W). Under one joint
    likelihood, the few scenes whose error no head can predict would inflate the maps of all the others.
    """
    mse = squared_error.mean(dim=(1, 2), keepdim=True) + MIN_RELATIVE_ERROR**2
    target = (1 - _VARIANCE_FLOOR) * (squared_error + MIN_RELATIVE_ERROR**2) / mse + _VARIANCE_FLOOR
    log_variance = 2 * log_error / _TEMPERING_EXPONENT
    log_variance = log_variance - _compute_log_mean_exp(log_variance)
    nll = (log_variance + target * torch.exp(-log_variance.clip(-6))).mean()
    return nll + torch.nn.functional.smooth_l1_loss(_compute_log_mean_exp(2 * log_error), mse.log(), beta=0.2)


class ErrorTask(TrainingTask):
    """Trains the error heads from a replay buffer of recent batches. A batch depends only on its index."""

    supports_cuda_graphs = False

    def __init__(self, config: TaskConfig) -> None:
        config.network.get_submodule("stages").requires_grad_(False)
        super().__init__(config)
        self._simulator = TrainingSimulator(config, for_error_heads=True)
        self._seed, self._device = config.seed, config.device
        pixel_count = config.patterns.pixels if config.patterns else 0
        self._buffer_size = max(1, _REPLAY_BUFFER_IMAGES // max(config.recipe.batch, pixel_count // 64**2))
        self._batches: dict[int, dict[str, Example]] = {}
        self.steps: Tensor = torch.nn.Buffer(torch.tensor(0))

    def _build_example(self, method: str, scenes: Tensor, problems: Problems) -> Example:
        """Reconstruct `problems` with `method`, and return the head's inputs with the true error."""
        steps, iterates = self._simulator.solve_problems(method, problems)
        error = (steps.to_scene_units(iterates.images[-1]) - scenes) / steps.scale
        for (modes, _), chunk in zip(problems, error.tensor_split(len(problems)), strict=True):
            if not modes.is_mean_observable:
                chunk -= chunk.mean(dim=(1, 2), keepdim=True)
        planes, summary, *memory = compute_error_features(steps, iterates)
        planes = planes.to(memory[0].dtype, memory_format=torch.channels_last)
        return [planes, summary, *memory], error**2, steps.scale.abs()

    def _get_batch(self, index: int) -> dict[str, Example]:
        """Return batch `index` for each method, generating it on first use."""
        if index not in self._batches:
            rng, simulator = StepRandomState(self._seed + 1, index, 0, self._device), self._simulator
            with torch.no_grad():
                batch = simulator.sample_batch(rng, simulator.choose_pattern_sets(rng.host_rng))
                self._batches[index] = {method: self._build_example(method, *batch) for method in simulator.stages}
        return self._batches[index]

    def _predict_log_error(self, method: str, inputs: list[Tensor], squared_error: Tensor) -> Tensor:
        """Run the head of `method`, and crop its output to the shape of `squared_error`."""
        with enable_autocast(squared_error.device):
            log_error: Tensor = self.network.get_submodule(f"error_heads.{method}")(*inputs)
        return log_error[:, 0, : squared_error.shape[1], : squared_error.shape[2]]

    def choose_variant(self, rng: np.random.Generator, progress: float) -> tuple[int, ...]:
        """Advance the replay buffer, and return the indices of this step's batches."""
        self.steps += 1
        newest = int(self.steps) // _STEPS_PER_NEW_BATCH
        self._batches.pop(newest - self._buffer_size, None)
        return tuple(rng.integers(max(0, newest - self._buffer_size + 1), newest + 1, _BATCHES_PER_STEP).tolist())

    def forward(self, rng: StepRandomState, variant: tuple[int, ...]) -> Losses:
        losses: Losses = {}
        for index in variant:
            for method, (inputs, squared_error, _) in self._get_batch(index).items():
                loss = compute_error_map_loss(self._predict_log_error(method, inputs, squared_error), squared_error)
                losses[method] = losses.get(method, 0) + compute_size_weight(squared_error) / len(variant) * loss
        return losses

    def run_validation(self) -> tuple[Tensor, Tensor]:
        """Return the true and the predicted error maps of `best`."""
        scenes = self.validation_images
        examples = [self._build_example("best", scenes, p) for p in self._simulator.build_validation_problems(scenes)]
        actual = [scale * squared.sqrt() for _, squared, scale in examples]
        predicted = [scale * self._predict_log_error("best", x, squared).exp() for x, squared, scale in examples]
        return torch.cat(actual), torch.cat(predicted)
