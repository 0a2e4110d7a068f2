"""`Reconstructor` as a torch module. Importing this file imports torch; `to_torch` does so lazily."""

import torch
from torch import Tensor, nn

from singlepixel.errors import InputError
from singlepixel.solvers.reconstructor import Reconstructor


class ReconstructionModule(nn.Module):
    """Runs `reconstructor` on tensors, with gradients. It takes ownership of `reconstructor`.

    The weights are those of `network`, if given, and otherwise a new copy of those in the method's model file.
    """

    def __init__(self, reconstructor: Reconstructor, network: nn.Module | None = None) -> None:
        super().__init__()
        self.reconstructor, model = reconstructor, reconstructor.model
        self.network = model.load_torch_network() if model and network is None else network
        self.eval()  # batch normalization must use the stored statistics, as ONNX Runtime does

    def forward(self, readings: Tensor, physics: object = None, *, noise: Tensor | None = None, **_: object) -> Tensor:
        """Map (..., len) `readings` to (..., H, W) images. `noise` has one standard deviation for each image.

        `physics` and other keywords are accepted for deepinv's trainer and losses, and ignored.
        """
        if not isinstance(readings, Tensor):
            raise InputError(f"the readings must be a torch tensor, got {type(readings).__name__}")
        solver, model = self.reconstructor.solver, self.reconstructor.model
        # Bound on each call, so that a copy of this module uses its own weights.
        solver.network = model and model.bind_torch_network(self.network)
        with torch.autocast(readings.device.type, enabled=False):  # readings need full precision
            images: Tensor = self.reconstructor.solve(readings, noise, differentiable=True).images
        return images
