"""Comparison of models of the scene, and of corrections to the readings, by how well they predict held-out readings.

The Gaussian model is fast. But a false path can make bars or a grating look more Gaussian, and so can the blur of
linear interpolation a smooth scene. The default network is not misled by either, so it decides those.
"""

from dataclasses import replace

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.inference.folds import compute_log_losses, create_folds
from singlepixel.motion.compensation import CG_ITERATIONS, reconstruct_canvas
from singlepixel.motion.forward_model import SceneOperator, create_scene_operator
from singlepixel.motion.posterior import GaussianModel, select_iteration_count
from singlepixel.patterns import Patterns
from singlepixel.solvers.reconstructor import Reconstructor

_MIN_NETWORK_HELD_OUT_COUNT = 200
MIN_GAIN_SIGMAS, _MIN_VARIANT_SIGMAS = 3.0, 1.0


def _create_network_folds(patterns: Patterns) -> list[NDArray]:
    folds = create_folds(patterns)
    return folds[: -(-_MIN_NETWORK_HELD_OUT_COUNT * patterns.frames_per_pattern // int(folds[0].sum()))]


def _compute_losses(model: GaussianModel, folds: list[NDArray], errors: list[NDArray]) -> NDArray:
    """Return the (count, held-out patterns) losses in nats, from each fold's (count, len) errors of prediction."""
    residuals = [
        (error - model.projection.predict_trend(error, ~fold))[:, fold]
        for fold, error in zip(folds, errors, strict=True)
    ]
    rows = np.concat(residuals, axis=1).reshape(len(errors[0]), -1, model.operator.patterns.frames_per_pattern)
    # The sum of a pattern's frames tells only the total light, which any fluctuation could explain.
    first = min(1, rows.shape[-1] - 1)
    losses = [compute_log_losses(row)[:, first:].sum(axis=1) for row in rows]
    return np.stack(losses)


def compute_gaussian_losses(model: GaussianModel, ratio: float, versions: NDArray) -> NDArray:
    """Return the (count, held-out patterns) losses in nats, for (count, len) `versions` of the same readings."""
    folds, errors = create_folds(model.operator.patterns), []
    iteration_count = select_iteration_count(model.operator.patterns, CG_ITERATIONS)
    for trained in (model.select_readings(~fold) for fold in folds):
        solution = trained.solve_posterior(trained.projection(versions), ratio, iteration_count)
        errors.append(versions - model.operator.measure_canvas(solution.coefficients))
    return _compute_losses(model, folds, errors)


def compute_network_losses(model: GaussianModel, ratio: float, readings: NDArray) -> NDArray:
    """Return the default network's loss in nats for each held-out pattern, along the path in `model`."""
    folds = _create_network_folds(model.operator.patterns)
    iteration_count = select_iteration_count(model.operator.patterns, CG_ITERATIONS)
    canvases = (reconstruct_canvas(model.select_readings(~fold), ratio, readings, iteration_count) for fold in folds)
    return _compute_losses(model, folds, [readings - model.operator.measure_canvas(c) for c in canvases])[0]


def compute_still_network_losses(still: GaussianModel, readings: NDArray) -> NDArray:
    """Return as `compute_network_losses` does, for the ordinary reconstruction of a still scene."""
    patterns, folds = still.operator.patterns, _create_network_folds(still.operator.patterns)
    images = (Reconstructor(patterns.chosen(~fold))(readings[None, ~fold]) for fold in folds)
    return _compute_losses(still, folds, [readings - patterns.measure(image) for image in images])[0]


def is_significant_gain(losses: NDArray, reference_losses: NDArray, min_sigmas: float = MIN_GAIN_SIGMAS) -> bool:
    """Return whether the mean of `losses` is below that of `reference_losses` by `min_sigmas` standard errors."""
    differences = reference_losses - losses
    return bool(differences.mean() > min_sigmas * differences.std() / len(differences) ** 0.5)


def select_surround(model: GaussianModel, ratio: float, readings: NDArray) -> GaussianModel:
    """Return `model`, or its variant that is uniform outside the field of view if that predicts better."""
    if not isinstance(model.operator, SceneOperator):
        return model
    framed_prior = replace(model.prior, support_shape=model.operator.patterns.shape)
    framed = GaussianModel(model.operator, model.projection, framed_prior)
    framed_losses, losses = (compute_gaussian_losses(item, ratio, readings[None])[0] for item in (framed, model))
    return framed if is_significant_gain(framed_losses, losses, _MIN_VARIANT_SIGMAS) else model


def select_interpolation(
    model: GaussianModel, ratio: float, readings: NDArray, losses: NDArray | None = None
) -> GaussianModel:
    """Return `model`, or its variant with linear interpolation if that is better than its network `losses`."""
    if not isinstance(operator := model.operator, SceneOperator) or operator.poses[:, 2].any():
        return model
    losses = compute_network_losses(model, ratio, readings) if losses is None else losses
    linear = model.replace_operator(create_scene_operator(operator.patterns, operator.poses, "linear"))
    is_better = is_significant_gain(compute_network_losses(linear, ratio, readings), losses, _MIN_VARIANT_SIGMAS)
    return linear if is_better else model
