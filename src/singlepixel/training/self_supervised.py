"""Tuning of the default model on run files alone, without ground-truth images."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.console import Console
from rich.progress import Progress
from torch import Tensor, nn

from singlepixel.arrays import NDArray, compute_max_abs
from singlepixel.atomic_write import PathLike, validate_output_paths
from singlepixel.errors import InputError
from singlepixel.inference.folds import compute_log_losses
from singlepixel.io.images import validate_output_suffix
from singlepixel.patterns import Patterns
from singlepixel.patterns.serialization import create_probe_image
from singlepixel.pipeline.loading import load_run
from singlepixel.solvers.model import ModelCard, TrainedModel, load_model
from singlepixel.solvers.pretrained import list_pretrained_models
from singlepixel.solvers.reconstructor import validate_patterns
from singlepixel.training.optimizers import compute_trapezoid_factor, create_optimizers, set_learning_rates
from singlepixel.training.recipes import Recipe
from singlepixel.training.self_supervised_losses import SelfSupervisedObjective
from singlepixel.training.weight_update import write_updated_model
from singlepixel.validation import create_rng, validate_finite, validate_integer

RECIPE = Recipe(rate=2e-4, batch=8, optimizer="adam", weight_decay=0)
_HEAD_LEARNING_RATE = 3e-4
_HEAD_BUDGET_FRACTION = 0.1
_STEPS_PER_SPLITTING_STEP = 4
_STEPS_PER_TARGET_UPDATE = 20
_DEFAULT_MINUTES = 5.0
_VALIDATION_FRACTION, _MAX_VALIDATION_RUNS = 0.2, 64
_MIN_RUN_COUNT = 5
_MIN_Z_SCORE = 2.0


def load_training_readings(paths: Sequence[PathLike], patterns: Patterns | None) -> tuple[NDArray, Patterns]:
    """Return the files' corrected, offset-free (runs, len) readings, scaled to a magnitude of 1, and the patterns."""
    rows: list[NDArray] = []
    shared: Patterns | None = None
    for path in paths:
        try:
            result = load_run(path, patterns).reconstruct("wiener", temporal=False)
            batch, shown = result.measurements, validate_patterns(result.measurements.patterns)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        shared, probe = shared or shown, create_probe_image(shown.shape)
        is_same_size = (shown.shape, len(shown)) == (shared.shape, len(shared))
        if not (is_same_size and np.allclose(shown.measure(probe), shared.measure(probe))):
            raise InputError(f"all runs need the same patterns, but {path} has {shown} that differ from {paths[0]}'s")
        offset = np.asarray(result.offset - (0 if batch.offset is None else batch.offset))
        corrected = batch.readings - offset[..., None]
        rows += [row for row in corrected.reshape(-1, len(shown)) if np.ptp(row)]
    if shared is None or len(rows) < _MIN_RUN_COUNT:
        raise InputError(f"self-supervised tuning needs at least {_MIN_RUN_COUNT} images' readings, got {len(rows)}")
    readings = np.stack(rows)
    return readings / compute_max_abs(readings), shared


class Tuner:
    """Tunes a copy of the weights of `model` to (runs, len) `readings`, within a `budget` of (steps, seconds)."""

    def __init__(
        self,
        model: TrainedModel,
        readings: Tensor,
        patterns: Patterns,
        recipe: Recipe,
        budget: tuple[float, float],
        rng: np.random.Generator,
    ) -> None:
        self.network: nn.Module = model.load_torch_network().to(readings.device, memory_format=torch.channels_last)
        self.objective = SelfSupervisedObjective(model.bind_torch_network(self.network), patterns, rng)
        self._readings, self._recipe, self._budget, self._rng = readings, recipe, budget, rng
        self._targets: dict[int, tuple[int, Tensor]] = {}
        """For each run: its reconstruction, and the step at which that was computed."""
        self.step_count = 0

    @torch.no_grad()
    def map_batches(self, function: Callable[[Tensor], Tensor | NDArray], readings: Tensor) -> Tensor:
        """Apply `function` to `readings` in batches and without gradients, and concatenate the results."""
        return torch.cat([torch.as_tensor(function(batch)) for batch in readings.split(self._recipe.batch)])

    def get_targets(self, indices: NDArray) -> Tensor:
        """Return recent reconstructions of the runs at `indices`. Reusing them saves a quarter of the time."""
        oldest = self.step_count - _STEPS_PER_TARGET_UPDATE
        if any(self._targets.get(index, (-math.inf,))[0] < oldest for index in indices):
            images = self.map_batches(self.objective.full.reconstruct_images, self._readings[indices])
            self._targets |= {index: (self.step_count, image) for index, image in zip(indices, images, strict=True)}
        return torch.stack([self._targets[index][1] for index in indices])

    def _iter_batches(self, module: nn.Module, rate: float, fraction: float, description: str) -> Iterator[NDArray]:
        """Yield run indices for `fraction` of the budget. Each is followed by an optimizer step on `module` alone."""
        self.network.requires_grad_(False)
        optimizers = create_optimizers(module.requires_grad_(True), replace(self._recipe, rate=rate))
        (max_steps, max_seconds), first_step, start = self._budget, self.step_count, time.monotonic()
        with Progress(console=Console(stderr=True), transient=True) as bar:
            row, progress = bar.add_task(description, total=1), 0.0
            while progress < 1:
                set_learning_rates(optimizers, compute_trapezoid_factor(progress))
                module.zero_grad()
                yield self._rng.permutation(len(self._readings))[: self._recipe.batch]
                if nn.utils.clip_grad_norm_(module.parameters(), 1.0).isfinite():
                    for optimizer in optimizers:
                        optimizer.step()
                self.step_count += 1
                used = max((self.step_count - first_step) / max_steps, (time.monotonic() - start) / max_seconds)
                bar.update(row, completed=(progress := used / fraction))

    def compute_stage_loss(self, indices: NDArray) -> Tensor:
        """Return this step's loss for the runs at `indices`."""
        if self.objective.supports_splitting and self.step_count % _STEPS_PER_SPLITTING_STEP == 1:
            return self.objective.compute_splitting_loss(self._readings[indices])
        return self.objective.compute_equivariance_loss(
            self.get_targets(indices), self.objective.sample_noise(self._readings[indices])
        )

    def tune_stages(self) -> None:
        """Tune the stages of "best". The last stage is that of "fast", which keeps its weights and its error head."""
        stages = nn.ModuleList(list(self.network.get_submodule("stages").children())[:-1])
        for indices in self._iter_batches(stages, self._recipe.rate, 1 - _HEAD_BUDGET_FRACTION, "Tuning"):
            torch.autograd.backward(self.compute_stage_loss(indices))

    def calibrate_error_head(self, validation_readings: Tensor) -> None:
        """Tune the error head of "best" on simulated runs, and then scale it to the held-out `validation_readings`."""
        head: Any = self.network.get_submodule("error_heads.best")
        for indices in self._iter_batches(head, _HEAD_LEARNING_RATE, _HEAD_BUDGET_FRACTION, "Calibrating"):
            loss = self.objective.compute_error_head_loss(
                self.get_targets(indices), self.objective.sample_noise(self._readings[indices])
            )
            torch.autograd.backward(loss)
        log_ratios = self.map_batches(self.objective.estimate_log_miscalibration, validation_readings)
        head.overall[-1].bias.data[0] += float(log_ratios.mean())


def _compare_residuals(initial: NDArray, tuned: NDArray) -> tuple[float, bool]:
    """Return the mean gain in dB between (runs, count) held-out residuals, and whether it is a significant one."""
    initial_mse, tuned_mse = (np.mean(residuals**2, axis=1) + 1e-30 for residuals in (initial, tuned))
    run_gains = 10 * np.log10(initial_mse / tuned_mse)
    gain = np.mean(run_gains)
    losses = [np.stack([compute_log_losses(row[:, None]) for row in residuals]) for residuals in (initial, tuned)]
    differences = losses[0] - losses[1]
    return float(gain), bool(gain > 0 and differences.mean() > _MIN_Z_SCORE * differences.std() / differences.size**0.5)


def tune_self_supervised(
    data: Sequence[PathLike],
    output: PathLike,
    patterns: Patterns | None = None,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    init: PathLike | None = None,
    seed: int = 0,
    cpu: bool = False,
) -> ModelCard:
    """Tune "best" to one kind of specimen from its readings alone, and write an ONNX model file.

    The losses are equivariance under shifts and flips, and measurement splitting. A fifth of the runs is set aside.
    Unless the tuned model predicts their held-out readings significantly better, the file gets the initial weights.

    Parameters
    ----------
    data : list of paths
        Files that `load_run` reads, of at least five images in all, taken with the same patterns.
    output : path
        The .onnx file to write.
    patterns : Patterns, optional
        The patterns, for files that do not store them.
    minutes, steps : optional
        The budget, which ends at either limit. The default is 5 minutes.
    batch, learning_rate : optional
        Overrides of the batch size and of Adam's peak learning rate.
    init : path, optional
        The initial model file; by default the pretrained model.
    seed : int
        Seed for the split, the batches and the transforms.
    cpu : bool
        Train on the CPU even if there is a GPU.

    Returns
    -------
    ModelCard
        The last entry of its ``training`` list has "holdout_gain_db", and "is_tuned" is False for the initial weights.

    Raises
    ------
    InputError
        If an option is invalid, a run has a wiring fault or other patterns, or there are too few runs or patterns.

    References
    ----------
    D. Chen, J. Tachella and M. E. Davies, "Equivariant imaging: learning beyond the range space", ICCV, 2021.

    B. Yaman et al., "Self-supervised learning of physics-guided reconstruction neural networks without fully sampled
    reference data", Magnetic Resonance in Medicine 84, 2020.
    """
    rng, output, name = create_rng(seed), Path(output), str(init or "default")
    max_steps = math.inf if steps is None else validate_integer(steps, "`steps=`")
    default_minutes = _DEFAULT_MINUTES if steps is None else math.inf
    max_seconds = 60 * (default_minutes if minutes is None else validate_finite(minutes, "`minutes=`", 0))
    rate = RECIPE.rate if learning_rate is None else validate_finite(learning_rate, "`learning_rate=`", 0)
    model = load_model(list_pretrained_models().get(name, name))
    validate_output_suffix(output, (".onnx",))
    validate_output_paths([output], [*data, model.path])
    if model.card.network != "default":
        raise InputError(f"`init=` must be a default model, but {init} is a {model.card.network} model")
    values, patterns = load_training_readings(data, patterns)
    default_batch = max(1, min(RECIPE.batch, RECIPE.batch * 64**2 // patterns.pixels))  # bounds the memory
    recipe = replace(RECIPE, rate=rate, batch=default_batch if batch is None else validate_integer(batch, "`batch=`"))

    readings = torch.tensor(rng.permutation(values), device="cpu" if cpu or not torch.cuda.is_available() else "cuda")
    validation_count = min(round(_VALIDATION_FRACTION * len(readings)), _MAX_VALIDATION_RUNS)
    validation, training, start = readings[:validation_count], readings[validation_count:], time.monotonic()
    tuner = Tuner(model, training, patterns, recipe, (max_steps, max_seconds), rng)
    initial = tuner.map_batches(tuner.objective.compute_holdout_residuals, validation).numpy()
    tuner.tune_stages()
    tuned = tuner.map_batches(tuner.objective.compute_holdout_residuals, validation).numpy()
    gain, is_tuned = _compare_residuals(initial, tuned)
    if is_tuned and model.has_error_head("best"):
        tuner.calibrate_error_head(validation)

    record = {
        "data": [Path(path).name for path in data],
        "images": len(training),
        "patterns": str(patterns),
        "recipe": {"name": "self-supervised", "rate": recipe.rate, "batch": recipe.batch},
        "seed": seed,
        "steps": tuner.step_count,
        "seconds": round(time.monotonic() - start),
        "holdout_gain_db": round(gain, 2),
        "is_tuned": is_tuned,
    }
    card = replace(model.card, training=[*model.card.training, record])
    write_updated_model(model.path, tuner.network if is_tuned else model.load_torch_network(), card, output)
    return card
