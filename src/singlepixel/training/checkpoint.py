"""Training checkpoints. Each is one safetensors file, so that nothing is unpickled."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save

from singlepixel.atomic_write import open_atomic
from singlepixel.errors import InputError
from singlepixel.io.file_access import translate_read_errors
from singlepixel.training.task import TrainingTask

StateDict = dict[str, torch.Tensor]


@dataclass
class TrainingState:
    """The progress of a training run. The field names are keys in checkpoint files."""

    step: int = 0
    seconds: float = 0.0
    rate_factor: float = 1.0
    """The product of the learning-rate reductions on plateaus."""
    stale_validations: int = 0
    """The number of consecutive validations without improvement."""
    stopped: bool = False
    """Whether early stopping has ended the run."""
    curve: list[dict[str, float]] = field(default_factory=list)
    """The step, PSNR and SSIM of each validation."""


def save_checkpoint(
    path: Path, task: TrainingTask, state: TrainingState, best_weights: StateDict, settings: dict[str, Any]
) -> None:
    """Write the task's weights and optimizer states, the run's `state`, and the `settings` that identify the run."""
    tensors = {f"task/{name}": value for name, value in task.state_dict().items()}
    tensors |= {f"best/{name}": value for name, value in best_weights.items()}
    for optimizer_index, optimizer in enumerate(task.optimizers):
        for index, values in optimizer.state_dict()["state"].items():
            tensors |= {f"{optimizer_index}/{index}/{name}": value for name, value in values.items()}
    with open_atomic(path) as stream:
        metadata = {"state": json.dumps(asdict(state)), "settings": json.dumps(settings)}
        stream.write(save({name: value.contiguous() for name, value in tensors.items()}, metadata))


def load_checkpoint(path: Path, task: TrainingTask, settings: dict[str, Any]) -> tuple[TrainingState, StateDict]:
    """Restore `task` and its optimizers in place, and return the run's state and its best weights.

    Raises InputError if the checkpoint was saved with different `settings`.
    """
    with translate_read_errors(path, "a checkpoint"), safe_open(path, "pt") as file:
        # Clone, since Windows can neither replace nor delete a file while tensors are mapped from it.
        metadata, names = file.metadata(), file.keys()
        tensors = {name: file.get_tensor(name).clone() for name in names}
    saved_settings = json.loads(metadata["settings"])
    if changed := [key for key, value in json.loads(json.dumps(settings)).items() if saved_settings.get(key) != value]:
        raise InputError(
            f"{path} is from an unfinished run with another {' and '.join(changed)}: "
            "repeat that run's command to resume it, choose another output, or delete the file"
        )

    def select_prefixed(prefix: str) -> StateDict:
        return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}

    task.load_state_dict(select_prefixed("task/"))
    for optimizer_index, optimizer in enumerate(task.optimizers):
        moments = {}
        for index, parameter in enumerate(p for group in optimizer.param_groups for p in group["params"]):
            if values := select_prefixed(f"{optimizer_index}/{index}/"):
                # Fused optimizers pair values by memory offset, so moments need their parameter's memory layout.
                moments[index] = {
                    name: torch.empty_like(parameter).copy_(value) if value.shape == parameter.shape else value
                    for name, value in values.items()
                }
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    return TrainingState(**json.loads(metadata["state"])), select_prefixed("best/")
