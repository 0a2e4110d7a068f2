"""Losses and validation scores that need only readings: equivariant imaging and measurement splitting."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from singlepixel.arrays import NDArray, compute_dot, compute_rms, to_numpy
from singlepixel.errors import InputError
from singlepixel.inference.folds import create_folds
from singlepixel.inference.hyperparameters import HyperparameterEstimator, SceneEstimate
from singlepixel.patterns import Patterns
from singlepixel.solvers.model import TrainedModel
from singlepixel.solvers.uncertainty.holdout import select_holdout
from singlepixel.solvers.unrolled import UnrolledSolver
from singlepixel.training.error_task import compute_error_map_loss

_MAX_SHIFT = 8
"""In pixels. It covers every phase of the network's coarsest grid."""
_LOSS_FLOOR = 1e-3
"""Relative to the target's variance. It keeps nearly exact reconstructions from dominating a log loss."""
_TINY = 1e-20


def transform_images(images: Tensor, rng: np.random.Generator) -> Tensor:
    """Return each of the (batch, H, W) `images` randomly shifted with mirrored borders, flipped and transposed."""
    (height, width), transformed = images.shape[1:], []
    margin = min(_MAX_SHIFT, height // 4, width // 4)
    for image in nn.functional.pad(images, (margin,) * 4, mode="reflect"):
        top, left = rng.integers(2 * margin + 1, size=2)
        crop = image[top : top + height, left : left + width].flip(np.flatnonzero(rng.integers(2, size=2)).tolist())
        transformed.append(crop.T if height == width and rng.integers(2) else crop)
    return torch.stack(transformed)


def _compute_log_mse(errors: Tensor, targets: Tensor) -> Tensor:
    variances = targets.flatten(1).var(dim=1)
    return torch.log(errors.flatten(1).square().mean(dim=1) + _LOSS_FLOOR * variances + _TINY).mean()


class _SubsetSolver:
    """The method "best" with the bound torch network of `model`, for the readings of `patterns` where `is_kept`."""

    def __init__(self, model: TrainedModel, patterns: Patterns, is_kept: NDArray) -> None:
        self.solver, self._indices = UnrolledSolver(model=model.path), torch.from_numpy(np.flatnonzero(is_kept))
        self.solver.prepare(patterns if is_kept.all() else patterns.chosen(is_kept))
        self.solver.network = model
        self._estimator = HyperparameterEstimator(self.solver.modes, estimate_noise=True)

    def estimate_scenes(self, readings: Tensor, noise: Tensor | None = None) -> SceneEstimate:
        return self._estimator(readings[:, self._indices], noise)

    def reconstruct_images(self, readings: Tensor, noise: Tensor | None = None) -> Tensor:
        images: Tensor = self.solver(readings[:, self._indices], self.estimate_scenes(readings, noise))
        return images

    def predict_error(self, readings: Tensor) -> Tensor:
        error: Tensor = self.solver.predict_error(self.estimate_scenes(readings)) + _TINY
        return error


class SelfSupervisedObjective:
    """The objectives of `model` under `patterns`. Readings are (batch, len) and offset-free; noise is (batch, 1)."""

    def __init__(self, model: TrainedModel, patterns: Patterns, rng: np.random.Generator) -> None:
        if (holdout := select_holdout(patterns)) is None:
            raise InputError(f"{patterns} are too few to hold out readings for validation")
        self._model, self._patterns, self._rng, self._holdout = model, patterns, rng, holdout
        self.full = _SubsetSolver(model, patterns, np.ones(len(patterns), bool))
        self._validation = _SubsetSolver(model, patterns, ~holdout.is_held_out)
        self.supports_splitting = patterns.is_unstructured or self.full.solver.modes.is_scrambled
        """False for ordered bases, where a fold leaves gaps at coarse frequencies that a real run does not have."""
        self._max_noise = 0.0
        """The median RMS residual of the last splitting step, which bounds the noise from above."""

    @cached_property
    def _splits(self) -> list[tuple[_SubsetSolver, NDArray]]:
        folds = create_folds(self._patterns)
        return [(_SubsetSolver(self._model, self._patterns, ~fold), np.flatnonzero(fold)) for fold in folds]

    def simulate_runs(self, images: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return randomly transformed `images`, and their simulated readings."""
        scenes = transform_images(images, self._rng)
        readings = self._patterns.measure(scenes)
        return scenes, readings + noise * torch.as_tensor(self._rng.normal(size=readings.shape)).to(readings)

    def compute_equivariance_loss(self, images: Tensor, noise: Tensor) -> Tensor:
        """Return the log MSE of recovering transformed `images` from their own readings."""
        scenes, readings = self.simulate_runs(images, noise)
        known_noise = noise if self._rng.random() < 0.25 else None  # users may specify it, or leave it to be estimated
        return _compute_log_mse(self.full.reconstruct_images(readings, known_noise) - scenes, scenes)

    def compute_splitting_loss(self, readings: Tensor) -> Tensor:
        """Return the log MSE of predicting a random fold of `readings` from the other folds."""
        solver, indices = self._splits[self._rng.integers(len(self._splits))]
        residuals = self._patterns.measure(solver.reconstruct_images(readings)) - readings
        self._max_noise = float(compute_rms(residuals[:, indices].detach()).median())
        return _compute_log_mse(residuals[:, indices], readings[:, indices])

    def sample_noise(self, readings: Tensor) -> Tensor:
        """Return a noise level for simulating each run of `readings`.

        Random masks cannot separate noise from texture, so an inferred level is a lower bound, and usually 0. It is
        drawn between that and the held-out residual, which tuning reduces towards the true level.
        """
        estimate = self.full.estimate_scenes(readings)
        fractions = torch.as_tensor(self._rng.random(estimate.noise.shape)).to(estimate.noise)
        noise: Tensor = estimate.noise + estimate.is_noise_inferred * fractions * (
            self._max_noise - estimate.noise
        ).clip(0)
        return noise

    def compute_error_head_loss(self, images: Tensor, noise: Tensor) -> Tensor:
        """Return the error head's loss on transformed `images`, whose reconstruction error is known."""
        scenes, readings = self.simulate_runs(images, noise)
        contrast = compute_rms(scenes - scenes.mean(dim=(1, 2), keepdim=True), floor=_TINY)
        squared_error = ((self.full.reconstruct_images(readings) - scenes) / contrast) ** 2
        return compute_error_map_loss(torch.log(self.full.predict_error(readings) / contrast), squared_error)

    def compute_holdout_residuals(self, readings: Tensor) -> NDArray:
        """Return the (batch, count) errors of predicting the held-out `readings` from the others."""
        images = self._validation.reconstruct_images(readings).nan_to_num(0, 0, 0)  # diverged weights score as blank
        return self._holdout.compute_residuals(to_numpy(readings), to_numpy(images))

    def estimate_log_miscalibration(self, readings: Tensor) -> NDArray:
        """Return the (batch,) logarithm of the true RMS error over the error head's prediction.

        It is known for simulated runs. Their scenes are reconstructions, which are easier than real ones, by the
        factor that their held-out residuals are smaller relative to the prediction.
        """

        def compute_residual_ratio(values: Tensor) -> NDArray:
            residuals, error = self.compute_holdout_residuals(values), to_numpy(self._validation.predict_error(values))
            return (np.mean(residuals**2, axis=1) + _TINY) / np.mean(error**2, axis=(1, 2))

        scenes, simulated = self.simulate_runs(self.full.reconstruct_images(readings), self.sample_noise(readings))
        error, predicted = self.full.reconstruct_images(simulated) - scenes, self.full.predict_error(simulated)
        ratio = to_numpy((compute_dot(error, error) + _TINY) / compute_dot(predicted, predicted)).ravel()
        return np.log(ratio * compute_residual_ratio(readings) / compute_residual_ratio(simulated)) / 2
