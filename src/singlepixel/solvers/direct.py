"""Reconstruction by published feed-forward networks, which map one input directly to the image."""

from dataclasses import dataclass

from singlepixel.arrays import Array
from singlepixel.atomic_write import PathLike
from singlepixel.inference.hyperparameters import SceneEstimate
from singlepixel.patterns import Patterns
from singlepixel.solvers.base import NoiseAwareSolver
from singlepixel.solvers.model import TrainedModel
from singlepixel.solvers.network_inputs import NetworkAdapter, validate_block_patterns
from singlepixel.solvers.pretrained import (
    BLOCK_NETWORKS,
    create_missing_model_error,
    list_pretrained_models,
    load_compatible_model,
)


@dataclass
class DirectNetworkSolver(NoiseAwareSolver):
    """Runs the pretrained network of `architecture`, or the network in the `model` file."""

    architecture: str
    model: PathLike | None = None
    fits_exact_readings = False

    def _find_pretrained_model(self, patterns: Patterns) -> PathLike:
        """Return the path of the pretrained model, preferring one for the number of masks per block in `patterns`."""
        name = self.architecture
        if not (paths := list_pretrained_models(name)):
            raise create_missing_model_error(f"no pretrained {name} model is included", name)
        mask_count = len(validate_block_patterns(name, patterns)) if name in BLOCK_NETWORKS else None
        return paths.get(f"{name}-{mask_count}", next(iter(paths.values())))

    def prepare(self, patterns: Patterns) -> None:
        # The model is validated first, because computing the modes can be slow.
        network = load_compatible_model(self.model or self._find_pretrained_model(patterns), patterns)
        super().prepare(patterns)
        self.network: TrainedModel = network
        self._adapter = NetworkAdapter(network.card.network, self.modes)

    def __call__(self, readings: Array, estimate: SceneEstimate) -> Array:
        features, scale = self._adapter(readings)
        return self._adapter.to_images(self.network.run_network(features), scale)
