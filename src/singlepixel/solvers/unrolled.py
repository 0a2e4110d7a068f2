"""The methods "best" and "fast": the default unrolled network, with all of its stages or with one."""

from dataclasses import dataclass

import numpy as np

from singlepixel.arrays import Array, compute_rms, get_namespace, is_tensor, to_float32
from singlepixel.atomic_write import PathLike
from singlepixel.errors import InputError
from singlepixel.inference.hyperparameters import SceneEstimate
from singlepixel.inference.modes.correlated import get_correlated_modes
from singlepixel.patterns import Patterns
from singlepixel.solvers.base import NoiseAwareSolver
from singlepixel.solvers.data_consistency import (
    MIN_RELATIVE_ERROR,
    DataConsistencyStep,
    Iterates,
    compute_error_features,
    get_stage_indices,
    run_stages,
)
from singlepixel.solvers.model import TrainedModel, load_model
from singlepixel.solvers.pretrained import MODEL_DIRECTORY, load_compatible_model


@dataclass
class UnrolledSolver(NoiseAwareSolver):
    """Runs the pretrained default network, or one of the same architecture from the `model` file.

    `data_consistency.py` describes the iteration.
    """

    fast: bool = False
    model: PathLike | None = None
    checks_patterns = True
    """False lets a model that was tuned to one set of patterns run on a subset, for holdout validation."""

    def prepare(self, patterns: Patterns) -> None:
        # The model is validated first, because computing the modes can be slow.
        path = self.model or MODEL_DIRECTORY / "default.onnx"
        network = load_compatible_model(path, patterns) if self.checks_patterns else load_model(path)
        if network.card.network != "default":
            raise InputError(f"best and fast need the default network, but {self.model} is {network.card.network}")
        super().prepare(patterns)
        self.network: TrainedModel = network
        self._method = "fast" if self.fast else "best"
        self._stage_indices = get_stage_indices(network.card.settings["stages"])[self._method]
        self._correlated_modes = get_correlated_modes(self.modes) if self.fast else None
        self._measures_flux = patterns.sums.min() > -1e-6 * patterns.sums.max()
        self._cache: tuple[SceneEstimate, DataConsistencyStep, Iterates] | None = None

    def clear_cache(self) -> None:
        """Free the last run's iterates, which are kept for `predict_error` and take about 140 bytes per pixel."""
        self._cache = None

    def _run_stages(self, estimate: SceneEstimate) -> tuple[DataConsistencyStep, Iterates]:
        self.clear_cache()
        step = DataConsistencyStep(self.modes, estimate, self._correlated_modes)
        iterates = run_stages(step, self.network.run_stage, self._stage_indices)
        if not is_tensor(estimate.mean):  # GPU batches are too large to cache
            self._cache = estimate, step, iterates
        return step, iterates

    def _get_iterates(self, estimate: SceneEstimate) -> tuple[DataConsistencyStep, Iterates]:
        """Reuse the last run if it had the same `estimate`, since an error map is usually requested after its image."""
        cached = None if is_tensor(estimate.mean) else self._cache
        if cached and all(map(np.array_equal, vars(cached[0]).values(), vars(estimate).values())):
            return cached[1:]
        return self._run_stages(estimate)

    def __call__(self, readings: Array, estimate: SceneEstimate) -> Array:
        step, iterates = self._run_stages(estimate)
        images = iterates.images[-1]
        if not self.modes.is_mean_observable:  # the mean is unconstrained, so it is 0, as for every other method
            images = images - images.mean(axis=(1, 2), keepdims=True)
        elif self._measures_flux:  # far more precisely than the network, which shifts the mean in strong noise
            coefficients = to_float32(estimate.centered_coefficients / step.scale[:, 0])
            images = images + self.modes.fit_residual_mean(coefficients, images)
        return step.to_scene_units(images)

    @property
    def has_error_head(self) -> bool:
        return self.network.has_error_head(self._method)

    def predict_error(self, estimate: SceneEstimate) -> Array:
        """Return the (batch, H, W) expected RMS error, from the model's error head for this method."""
        xp, modes, (height, width) = get_namespace(estimate.mean), self.modes, self.patterns.shape
        step, iterates = self._get_iterates(estimate)
        log_error = self.network.run_error_head(self._method, compute_error_features(step, iterates))
        error = abs(step.scale) * xp.exp(log_error[:, 0, :height, :width])
        if not modes.is_complete:
            return error
        # At full sampling, noise below the head's resolution is the entire error. An inferred noise level that low is
        # not reliable, so in that case the head's larger prediction is kept.
        unit_noise = np.random.default_rng(0).choice([-1.0, 1.0], (1, modes.rank)) * modes.noise_variance.value**0.5
        image_noise = estimate.noise[..., None] * compute_rms(modes.synthesize_images(unit_noise)).item()
        is_unresolved = image_noise < 3 * MIN_RELATIVE_ERROR * abs(step.scale)
        return xp.where(is_unresolved & ~estimate.is_noise_inferred[..., None], image_noise, error)
