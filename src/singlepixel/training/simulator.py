"""Simulation of the default model's training problems: random scenes, patterns and noise."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from singlepixel.arrays import compute_rms
from singlepixel.inference.hyperparameters import HyperparameterEstimator, SceneEstimate
from singlepixel.inference.modes import Modes, get_modes
from singlepixel.inference.modes.correlated import CorrelatedModes, get_correlated_modes
from singlepixel.patterns.dense import bernoulli
from singlepixel.patterns.hadamard import hadamard
from singlepixel.solvers.data_consistency import DataConsistencyStep, Iterates, get_stage_indices, run_stages
from singlepixel.training.image_store import ImageStore, build_pyramids
from singlepixel.training.pattern_mixture import sample_training_modes
from singlepixel.training.random_state import StepRandomState
from singlepixel.training.scenes import SceneSampler
from singlepixel.training.task import TaskConfig, enable_autocast
from singlepixel.validation import Shape

PatternKeys = tuple[tuple[Shape, int], ...]
"""The (shape, index) arguments of `sample_training_modes` for each pattern set in a batch."""
Problems = list[tuple[Modes, SceneEstimate]]
"""For each equal chunk of a batch: its pattern set's modes, and the estimate from its readings."""

# For each image shape: its percentage of the steps, and its number of pattern sets.
_SHAPES = {
    (64, 64): (64, 320),
    (32, 32): (13, 96),
    (96, 96): (10, 48),
    (128, 128): (7, 48),
    (16, 16): (4, 48),
    (20, 12): (2, 32),
}
_NOISELESS_PROBABILITY = 0.55
_UNKNOWN_NOISE_PROBABILITY = 0.5


def compute_size_weight(images: Tensor) -> float:
    """Return the loss weight of a (batch, H, W) batch: less than 1 below 48x48, where the gradients are noisy."""
    return min(1.0, images[0].numel() ** 0.5 / 48)


class ConcatenatedDataSteps:
    """Data-consistency steps for different pattern sets, concatenated along the batch axis in equal chunks."""

    def __init__(self, steps: list[DataConsistencyStep]) -> None:
        self._steps = steps
        self.first_image = torch.cat([step.first_image for step in steps])
        self.first_correction = torch.cat([step.first_correction for step in steps])
        self.level = torch.cat([step.level for step in steps])
        self.leverage = torch.cat([step.leverage for step in steps])
        self.scale = torch.cat([step.scale for step in steps]).float()
        self.summary = torch.cat([step.summary for step in steps])

    def compute_correction(self, images: Tensor, log_scale: Tensor) -> Tensor:
        chunks = (batch.tensor_split(len(self._steps)) for batch in (images, log_scale))
        return torch.cat(list(map(DataConsistencyStep.compute_correction, self._steps, *chunks)))

    def to_scene_units(self, images: Tensor) -> Tensor:
        chunks = images.tensor_split(len(self._steps))
        return torch.cat(list(map(DataConsistencyStep.to_scene_units, self._steps, chunks))).float()


class TrainingSimulator:
    """Samples and solves training problems. With `config.patterns` it uses only those, and no synthetic scenes."""

    def __init__(self, config: TaskConfig, for_error_heads: bool = False) -> None:
        patterns, device = config.patterns, config.device
        self._network, self._batch_size, self._seed = config.network, config.recipe.batch, config.seed
        self.stages = get_stage_indices(len(config.network.get_submodule("stages")) - 1)  # type: ignore[arg-type]
        self._correlated_modes: dict[Modes, CorrelatedModes | None] = {}
        self._estimators: dict[tuple[Shape, int], HyperparameterEstimator] = {}
        self._scenes: ImageStore | SceneSampler
        self._shapes: list[Shape] = []
        if patterns:
            self._scenes = ImageStore(build_pyramids(config.images, max(patterns.shape)), device)
            self._validation_estimators = [self._create_estimator(get_modes(patterns))]
            return
        self._scenes = SceneSampler(config.images, config.seed, device, for_error_heads)
        self._shapes = [shape for shape in _SHAPES if max(shape) <= self._scenes.max_crop_size]
        _, height, width = config.validation_images.shape
        validation_modes = (get_modes(family((height, width), 0.1)) for family in (hadamard, bernoulli))
        self._validation_estimators = list(map(self._create_estimator, validation_modes))
        if device.type == "cuda":  # the GPU would be idle while each estimator was built on first use
            keys = [(shape, index) for shape in self._shapes for index in range(_SHAPES[shape][1])]
            with threadpool_limits(1), ThreadPoolExecutor(torch.get_num_threads()) as pool:
                list(pool.map(lambda key: self._get_estimator(*key).noise_bounds, keys))

    def _create_estimator(self, modes: Modes, use_correlations: bool = True) -> HyperparameterEstimator:
        """Return an estimator for `modes`, and cache their correlated form for `solve_problems`."""
        self._correlated_modes[modes] = get_correlated_modes(modes) if use_correlations else None
        return HyperparameterEstimator(modes)

    def _get_estimator(self, shape: Shape, index: int) -> HyperparameterEstimator:
        if (shape, index) not in self._estimators:
            # Every third set omits the correlations, as inference does for images larger than any in training.
            modes = sample_training_modes(shape, index, self._seed)
            self._estimators[shape, index] = self._create_estimator(modes, index % 3 > 0)
        return self._estimators[shape, index]

    def choose_pattern_sets(self, rng: np.random.Generator) -> PatternKeys:
        """Return the keys of one step's pattern sets, which share a shape; empty if the patterns are fixed."""
        if not self._shapes:
            return ()
        weights = np.array([_SHAPES[shape][0] for shape in self._shapes])
        shape = self._shapes[rng.choice(len(weights), p=weights / weights.sum())]
        count = 2 if self._batch_size < 64 else 4
        # Consecutive indices are of different families, which reduces the gradient's variance.
        start = count * int(rng.integers(_SHAPES[shape][1] // count))
        return tuple((shape, index) for index in range(start, start + count))

    def sample_batch(self, rng: StepRandomState, keys: PatternKeys) -> tuple[Tensor, Problems]:
        """Return (batch, H, W) scenes, and the noisy problem of one equal chunk for each pattern set in `keys`."""
        estimators = [self._get_estimator(*key) for key in keys] or self._validation_estimators
        patterns = estimators[0].modes.patterns
        # Large images use smaller batches, so that every step costs about the same.
        chunk_size = max(1, round(self._batch_size * min(1, 64 * 64 / patterns.pixels) / len(estimators)))
        scenes = self._scenes.sample_crops(chunk_size * len(estimators), patterns.shape, rng)
        chunks = zip(estimators, scenes.split(chunk_size), strict=True)
        return scenes, [(estimator.modes, _simulate_estimate(estimator, chunk, rng)) for estimator, chunk in chunks]

    def build_validation_problems(self, scenes: Tensor) -> list[Problems]:
        """Return the noiseless problem of all `scenes` for each validation pattern set."""
        problems = []
        for estimator in self._validation_estimators:
            coefficients = estimator.modes.analyze_images(scenes.double())
            problems.append([(estimator.modes, estimator.from_coefficients(coefficients, 0 * coefficients[:, :1]))])
        return problems

    def solve_problems(self, method: str, problems: Problems) -> tuple[ConcatenatedDataSteps, Iterates]:
        """Run the stages of `method` ("fast" or "best") on `problems` as one batch."""

        def run_stage(index: int, planes: Tensor, summary: Tensor, memory: list[Tensor]) -> list[Tensor]:
            with enable_autocast(planes.device):
                return self._network(index, planes, summary, memory)

        correlated = self._correlated_modes if method == "fast" else {}
        steps = ConcatenatedDataSteps([DataConsistencyStep(m, estimate, correlated.get(m)) for m, estimate in problems])
        return steps, run_stages(steps, run_stage, self.stages[method])


def _simulate_estimate(estimator: HyperparameterEstimator, scenes: Tensor, rng: StepRandomState) -> SceneEstimate:
    """Measure `scenes` in the estimator's modes at a random signal-to-noise ratio, and return the estimate."""
    modes, count = estimator.modes, len(scenes)
    mean = scenes.mean(dim=(1, 2), keepdim=True)
    centered = modes.analyze_images(scenes - mean).double()
    mode_std = modes.noise_variance.cast_like(centered) ** 0.5
    noise_std = compute_rms(centered / mode_std, floor=1e-4) * 10 ** rng.sample_uniform(-2.2, 0.4, count, 1)
    noise_std = noise_std * ~rng.sample_bernoulli(_NOISELESS_PROBABILITY, count, 1)
    noise = noise_std * mode_std * torch.randn_like(centered)
    coefficients = centered + mean[:, 0] * modes.uniform_response.cast_like(centered) + noise
    is_noise_estimated = rng.sample_bernoulli(_UNKNOWN_NOISE_PROBABILITY, count, 1)
    return estimator.from_coefficients(coefficients, noise_std, is_noise_estimated)
