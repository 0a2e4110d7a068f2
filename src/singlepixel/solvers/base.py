"""The base classes of reconstruction methods."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from singlepixel.arrays import Array
from singlepixel.inference.hyperparameters import SceneEstimate
from singlepixel.inference.modes import Modes, get_modes
from singlepixel.patterns import Patterns
from singlepixel.solvers.model import TrainedModel


@dataclass
class ReconstructionMethod:
    """A reconstruction method and its parameters. Each `Reconstructor` prepares its own copy."""

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        cls.name = cls.__dict__.get("name", cls.__name__)

    def prepare(self, patterns: Patterns) -> None:
        """Precompute everything that depends only on `patterns`. It is called once, before any reconstruction."""
        self.patterns = patterns
        self.network: TrainedModel | None = None
        self.batch_info: dict[str, Array] = {}
        """One value for each image of the last call: an iterative solver's "residual", or the selected "method"."""


class Solver(ReconstructionMethod, ABC):
    """The base class for a custom reconstruction method. An instance is accepted wherever a method's name is.

    Implement ``__call__(readings)``. It receives (batch, len) float64 readings, each row scaled to a maximum magnitude
    of 1, and returns (batch, H, W) images. ``self.patterns`` is the forward model; extend ``prepare(patterns)`` for
    any precomputation.

    Examples
    --------
    >>> class Backprojection(sp.Solver):
    ...     def __call__(self, readings):
    ...         return self.patterns.backproject(readings) / self.patterns.pixels
    >>> patterns = sp.hadamard(8, coding="signed")
    >>> np.allclose(sp.reconstruct(patterns.forward(np.eye(8)), patterns, Backprojection(), noise=0), np.eye(8))
    True
    """

    @abstractmethod
    def __call__(self, readings: Array) -> Array: ...


class NoiseAwareSolver(ReconstructionMethod, ABC):
    """A method that also receives the estimated noise and scene statistics. Its readings have no offset."""

    @property
    def fits_exact_readings(self) -> bool:
        """Whether noiseless readings are a hard constraint, so that full sampling needs only a direct inversion."""
        return True

    def prepare(self, patterns: Patterns) -> None:
        super().prepare(patterns)
        self.modes = self.create_modes(patterns)

    def create_modes(self, patterns: Patterns) -> Modes:
        """Return the modes in which the method works."""
        return get_modes(patterns)

    @abstractmethod
    def __call__(self, readings: Array, estimate: SceneEstimate) -> Array: ...
