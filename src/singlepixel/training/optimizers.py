"""Optimizers and learning-rate schedules."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adam, AdamW, Optimizer

from singlepixel.training.recipes import Recipe

_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_MIN_MUON_CHANNELS = 8


def _compute_polar_factor(matrices: Tensor) -> Tensor:
    """Approximately orthogonalize (batch, m, n) matrices by five quintic Newton-Schulz iterations."""
    if matrices.shape[1] > matrices.shape[2]:
        return _compute_polar_factor(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.float()


class Muon(Optimizer):
    """Muon (Jordan et al., 2024) for convolution kernels: Nesterov momentum with an orthogonalized update.

    Updates are scaled to AdamW's typical size, so both take the same learning rate. torch's implementation takes only
    matrices, one at a time; here kernels of one shape are batched.
    """

    def __init__(self, kernels: Iterable[Tensor], lr: float, weight_decay: float, momentum: float = 0.95) -> None:
        kernels_by_shape: dict[torch.Size, list[Tensor]] = {}
        for kernel in kernels:
            kernels_by_shape.setdefault(kernel.shape, []).append(kernel)
        groups = [{"params": group} for group in kernels_by_shape.values()]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            kernels = group["params"]
            # The kernels are stored channels-last; matching that layout lets one fused call update them all.
            gradients = torch.stack([kernel.grad.movedim(1, -1) for kernel in kernels])
            velocity = self.state[kernels[0]].setdefault("velocity", torch.zeros_like(gradients))
            velocity.lerp_(gradients, 1 - group["momentum"])
            updates = _compute_polar_factor(gradients.lerp_(velocity, group["momentum"]).flatten(2))
            scale = 0.2 * max(updates.shape[1:]) ** 0.5
            updates = updates.reshape(gradients.shape).contiguous().movedim(-1, 2)
            torch._foreach_mul_(kernels, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(kernels, updates.unbind(), alpha=-group["lr"] * scale)


def create_optimizers(network: nn.Module, recipe: Recipe) -> list[Optimizer]:
    """Return the recipe's optimizers. "muon" uses Muon for the hidden kernels and AdamW for the other parameters."""
    parameters = [p for p in network.parameters() if p.requires_grad]
    if recipe.optimizer != "muon":
        optimizer_class = Adam if recipe.optimizer == "adam" else AdamW
        return [optimizer_class(parameters, recipe.rate, weight_decay=recipe.weight_decay, fused=True)]
    # Orthogonal updates suit hidden kernels, not the narrow ones that output the image.
    kernels = [p for p in parameters if p.ndim == 4 and min(p.shape[0], 2 * p.shape[1]) >= _MIN_MUON_CHANNELS]
    others = [p for p in parameters if not any(p is kernel for kernel in kernels)]
    adam = AdamW(others, recipe.rate / 2, betas=(0.9, 0.98), weight_decay=recipe.weight_decay / 5, fused=True)
    return [Muon(kernels, recipe.rate, recipe.weight_decay), adam] if kernels else [adam]


def set_learning_rates(optimizers: Sequence[Optimizer], factor: float) -> None:
    """Set each optimizer's learning rate to `factor` times its initial value."""
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = optimizer.defaults["lr"] * factor


def compute_trapezoid_factor(progress: float) -> float:
    """Return the learning-rate factor at `progress` in [0, 1]: warm-up to 0.02, constant to 0.3, then linear decay."""
    return min(0.02 + progress / 0.02, 1.0, (1 - progress) / 0.7)
