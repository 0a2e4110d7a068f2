"""The training loop for all tasks: resumable, on one or many processes."""

import math
import time
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from torch.utils.tensorboard import SummaryWriter

from singlepixel.arrays import to_numpy
from singlepixel.errors import InputError
from singlepixel.evaluation.metrics import compute_psnr, compute_ssim
from singlepixel.training.checkpoint import StateDict, TrainingState, load_checkpoint, save_checkpoint
from singlepixel.training.cuda_graphs import CudaGraphRunner, Losses
from singlepixel.training.random_state import StepRandomState
from singlepixel.training.task import TrainingTask

CHECKPOINT_FILENAME = "checkpoint.safetensors"
_CHECKPOINT_INTERVAL_SECONDS = 60
_LOG_INTERVAL_STEPS = 50
_LOGGED_IMAGE_COUNT = 8


@dataclass
class TrainingBudget:
    """Limits on a run, which ends when it reaches either."""

    max_steps: int | None
    max_seconds: float | None
    steps_per_validation: int | None
    """If None, the run is validated ten times."""

    def compute_progress(self, state: TrainingState) -> float:
        """Return the fraction of the budget that has been used."""
        return max(state.step / (self.max_steps or math.inf), state.seconds / (self.max_seconds or math.inf))

    def is_validation_due(self, state: TrainingState) -> bool:
        if (progress := self.compute_progress(state)) >= 1:
            return True
        if self.steps_per_validation:
            return state.step % self.steps_per_validation == 0
        return progress >= (len(state.curve) + 1) / 10


class TrainingLoop:
    """Optimizes `task`, writing TensorBoard logs and checkpoints to `directory`.

    It resumes from a checkpoint there, provided that `settings`, which must include "seed", are unchanged.
    """

    def __init__(
        self,
        task: TrainingTask,
        accelerator: Accelerator,
        budget: TrainingBudget,
        directory: Path,
        settings: dict[str, Any],
    ) -> None:
        self._task, self._accelerator, self._budget, self._settings = task, accelerator, budget, settings
        self._checkpoint_path = directory / CHECKPOINT_FILENAME
        self._state, self._best_weights = TrainingState(), StateDict()
        if self._checkpoint_path.exists():
            self._state, self._best_weights = load_checkpoint(self._checkpoint_path, task, settings)
        is_main = accelerator.is_main_process
        self._console = Console(stderr=True, quiet=not is_main, highlight=False)
        self._writer = SummaryWriter(str(directory), purge_step=self._state.step + 1) if is_main else None
        self._distributed_task = accelerator.prepare(task)
        is_single_gpu = accelerator.device.type == "cuda" and accelerator.num_processes == 1
        self._graph_runner = CudaGraphRunner() if is_single_gpu and task.supports_cuda_graphs else None

    def run_training(self) -> TrainingState:
        """Train until the budget ends or early stopping triggers. A plateau schedule then restores the best weights."""
        state, budget = self._state, self._budget
        if state.step:
            self._console.print(f"Resuming from step {state.step}.")
        start_time, last_save_seconds = time.monotonic() - state.seconds, state.seconds
        columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
        with Progress(*columns, console=self._console, transient=True) as bar:
            row = bar.add_task("Training", total=1)
            while (progress := budget.compute_progress(state)) < 1 and not state.stopped:
                self._run_step(progress)
                state.seconds = self._get_main_process_value(time.monotonic() - start_time)
                bar.update(row, completed=progress, description=f"Step {state.step}")
                if is_validation_due := budget.is_validation_due(state):
                    self._run_validation()
                if is_validation_due or state.seconds - last_save_seconds > _CHECKPOINT_INTERVAL_SECONDS:
                    last_save_seconds = state.seconds
                    if self._accelerator.is_main_process:
                        save_checkpoint(self._checkpoint_path, self._task, state, self._best_weights, self._settings)
        if self._best_weights:
            self._task.network.load_state_dict(self._best_weights)
        if self._writer:
            self._writer.close()
        return state

    def _get_main_process_value(self, value: float) -> float:
        """Broadcast `value` from the main process, so that all processes take the same branches."""
        if self._accelerator.num_processes == 1:
            return value
        return float(broadcast(torch.tensor([value], dtype=torch.float64, device=self._accelerator.device)))

    def _run_step(self, progress: float) -> None:
        task, state, accelerator = self._task, self._state, self._accelerator
        state.step += 1
        task.update_learning_rates(progress, state.rate_factor)
        rng = StepRandomState(self._settings["seed"], state.step, accelerator.process_index, accelerator.device)
        variant = task.choose_variant(rng.host_rng, progress)
        compute_gradients = partial(self._compute_gradients, rng, variant)
        losses = self._graph_runner.run_step(variant, compute_gradients) if self._graph_runner else compute_gradients()
        for optimizer in task.optimizers:
            optimizer.step()
        if self._writer and state.step % _LOG_INTERVAL_STEPS == 1:
            for name, value in losses.items():
                self._writer.add_scalar(f"loss/{name}", value.item(), state.step)

    def _compute_gradients(self, rng: StepRandomState, variant: Hashable) -> Losses:
        """Run the forward and backward passes, and return the detached losses."""
        task = self._task
        # A CUDA graph requires the gradients to keep their addresses.
        for optimizer in task.optimizers:
            optimizer.zero_grad(set_to_none=False)
        losses = self._distributed_task(rng, variant)
        self._accelerator.backward(sum(losses.values()))
        if task.recipe.optimizer == "muon":
            torch.nn.utils.clip_grad_norm_(task.network.parameters(), 1.0)
        for weight in task.network.parameters():  # skips a batch that overflows, without synchronizing the GPU
            if weight.requires_grad:
                weight.grad.nan_to_num_(0, 0, 0)
        return {name: value.detach() for name, value in losses.items()}

    def _run_validation(self) -> None:
        """Score the validation images, log the scores and update the plateau schedule."""
        task, state = self._task, self._state
        StepRandomState(self._settings["seed"], 0, 0, self._accelerator.device)  # reseeds torch, to repeat the noise
        with torch.no_grad():
            targets, outputs = map(to_numpy, task.eval().run_validation())
        task.train()
        psnr = self._get_main_process_value(float(compute_psnr(outputs, targets).mean()))
        if math.isnan(psnr):
            raise InputError(f"training diverged by step {state.step}; try a lower `learning_rate=`")
        if task.recipe.schedule == "plateau":
            self._update_plateau_state(all(psnr > entry["psnr"] for entry in state.curve))
        ssim = float(compute_ssim(outputs[:100], targets[:100]).mean())
        state.curve.append({"step": state.step, "psnr": round(psnr, 3), "ssim": round(ssim, 4)})
        self._console.print(f"Step {state.step}, {state.seconds:.0f} s: validation PSNR {psnr:.2f} dB, SSIM {ssim:.3f}")
        if self._writer:
            self._writer.add_scalar("validation/psnr", psnr, state.step)
            self._writer.add_scalar("validation/ssim", ssim, state.step)
            grid = torch.cat([torch.cat([*torch.tensor(row[:_LOGGED_IMAGE_COUNT])], 1) for row in (targets, outputs)])
            self._writer.add_image("validation/truth above result", grid.clip(0, 1), state.step, dataformats="HW")

    def _update_plateau_state(self, has_improved: bool) -> None:
        """Keep the best weights, reduce the learning rate on a plateau, and apply early stopping."""
        recipe, state = self._task.recipe, self._state
        state.stale_validations = 0 if has_improved else state.stale_validations + 1
        if has_improved:
            self._best_weights = {name: value.clone() for name, value in self._task.network.state_dict().items()}
        elif state.stale_validations % (recipe.plateau_patience + 1) == 0:
            state.rate_factor *= recipe.plateau_factor
        state.stopped = state.stale_validations >= recipe.stop_patience
