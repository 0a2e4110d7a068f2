"""The random number generators of one training step."""

import numpy as np
import torch
from torch import Tensor


class StepRandomState:
    """Random generators seeded by (seed, step, process rank), so that a resumed run receives the same data.

    Construction reseeds torch's global generator, which samples on the device. `host_rng` samples on the CPU.
    """

    def __init__(self, seed: int, step: int, rank: int, device: torch.device) -> None:
        self.host_rng = np.random.default_rng([seed, step, rank])
        self._device = device
        torch.manual_seed(int(self.host_rng.integers(2**62)))  # dropout uses the same stream

    def sample_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        """Return floats distributed uniformly in [low, high)."""
        return torch.empty(shape, device=self._device).uniform_(low, high)

    def sample_bernoulli(self, probability: float, *shape: int) -> Tensor:
        """Return booleans that are True with `probability`."""
        return self.sample_uniform(0, 1, *shape) < probability

    def sample_integers(self, high: Tensor, *shape: int) -> Tensor:
        """Return integers distributed uniformly in [0, high)."""
        return torch.randint(2**62, shape, device=self._device) % high
