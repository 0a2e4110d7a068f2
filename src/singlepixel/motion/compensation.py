"""Reconstruction of the canvas with the default network, and the readings that the scene would have given at rest.

Those readings go to any method, with the original patterns and their fast transform.
"""

import copy
from typing import NamedTuple

import numpy as np

from singlepixel.arrays import Array, NDArray, to_float32
from singlepixel.inference.hyperparameters import HyperparameterEstimator
from singlepixel.inference.modes import get_modes
from singlepixel.motion.noise_ratio import fit_noise_ratio
from singlepixel.motion.posterior import (
    UNIFORM_TOLERANCE,
    GaussianModel,
    PosteriorMean,
    TrendProjection,
    select_iteration_count,
)
from singlepixel.motion.warps import crop_centre
from singlepixel.patterns.dct import apply_dct
from singlepixel.solvers.data_consistency import FIRST_NOISE_DIVISOR, DataConsistencyStep, get_stage_indices, run_stages
from singlepixel.solvers.model import use_single_blas_thread
from singlepixel.solvers.pretrained import MODEL_DIRECTORY, load_compatible_model

CG_ITERATIONS = 25
"""Twice as many gain 0.15 dB."""
_TREND_PENALTY = 6.0
"""The likelihood-ratio statistic that a trend must exceed for each of its terms. Its mean is about 1."""
_MIN_MEAN_LEVERAGE = 0.1
"""Bernoulli masks have 1. Masks of nearly equal sums, such as cyclic ones, cannot tell the mean from an offset."""


def split_readings(
    model: GaussianModel, coefficients: NDArray, readings: NDArray, is_offset_free: bool
) -> tuple[NDArray, NDArray, float]:
    """Return the image at pose 0 of a canvas with its mean restored, the readings' residuals, and their offset."""
    patterns, regressors, sums = model.operator.patterns, model.projection.regressors, model.operator.patterns.sums
    residuals = readings - model.operator.measure_canvas(coefficients)[0]
    is_offset_free &= bool(sums.var() * patterns.pixels > _MIN_MEAN_LEVERAGE * sums.mean() ** 2)
    design = np.vstack([regressors[0], regressors[1] * is_offset_free, regressors[2:]])
    level, offset = np.linalg.lstsq(design.T, residuals, rcond=1e-6)[0][:2]
    image = (
        crop_centre(apply_dct(coefficients[0], inverse=True), patterns.shape) + level * model.projection.uniform_level
    )
    return image, model.projection(residuals[None])[0], float(offset)


class _CanvasDataConsistency(DataConsistencyStep):
    """The network's data-consistency step on the canvas. Its global statistics are those of the still patterns."""

    def __init__(self, model: GaussianModel, solution: PosteriorMean, readings: NDArray, iteration_count: int) -> None:
        patterns, modes = model.operator.patterns, copy.copy(get_modes(model.operator.patterns))
        image = split_readings(model, solution.coefficients, readings, is_offset_free=True)[0]
        modes.uses_prior_weighting = True  # tells the network what kind of correction it gets
        noise_variance = solution.ratio * np.full((1, 1), model.estimate_scale(solution))
        super().__init__(modes, HyperparameterEstimator(modes)(patterns.measure(image[None]), noise_variance**0.5))
        self._model, self._canvas_ratio, scale = model, solution.ratio, self.scale.item()
        self._iteration_count = iteration_count
        self._readings = model.projection(readings[None] / scale)
        self.first_image = self._extract_image(apply_dct(solution.coefficients, inverse=True) / scale)
        self.first_correction = self.compute_correction(self.first_image, -np.log([FIRST_NOISE_DIVISOR]))
        self.leverage = np.full(self.first_image.shape, modes.sampling_rate, np.float32)

    def _extract_image(self, canvas: NDArray) -> NDArray:
        """Return the support of the (1, *canvas_shape) `canvas`, with a mean of 0 in the field of view."""
        prior = self._model.prior
        self._canvas = canvas - crop_centre(canvas, self._model.operator.patterns.shape).mean()
        return crop_centre(self._canvas, prior.support_shape or prior.shape).copy()

    def embed_image(self, image: NDArray) -> NDArray:
        """Return the canvas with this `image` on its support, and the latest estimate of any surround."""
        canvas = self._canvas.copy()
        crop_centre(canvas, (image.shape[1], image.shape[2]))[:] = image
        return canvas

    def compute_correction(self, images: Array, log_scale: Array) -> Array:
        model, ratio = self._model, self._canvas_ratio * float(np.exp(log_scale.item()))
        canvas = self.embed_image(images)
        residuals = self._readings - model.projection(model.operator.measure_canvas(apply_dct(canvas)))
        solution = model.solve_posterior(residuals, ratio, self._iteration_count)
        return self._extract_image(canvas + apply_dct(solution.coefficients, inverse=True)) - images


def reconstruct_canvas(model: GaussianModel, ratio: float, readings: NDArray, iteration_count: int) -> NDArray:
    """Return the (1, *canvas_shape) DCT coefficients of the network's canvas, for (len,) `readings` of about 1."""
    projected = model.projection(readings[None])
    solution = model.solve_posterior(projected, ratio, 2 * iteration_count)
    if abs(projected).max() < UNIFORM_TOLERANCE:  # the network cannot normalize a uniform scene
        return solution.coefficients
    step = _CanvasDataConsistency(model, solution, readings, iteration_count)
    network = load_compatible_model(MODEL_DIRECTORY / "default.onnx", model.operator.patterns)
    with use_single_blas_thread():
        iterates = run_stages(step, network.run_stage, get_stage_indices(network.card.settings["stages"])["best"])
    return apply_dct(to_float32(step.embed_image(iterates.images[-1]) * step.scale))


def _select_trend(model: GaussianModel, ratio: float, readings: NDArray) -> GaussianModel:
    """Return `model`, without its trend unless that is significant: under a scan, the trend is part of the scene."""
    projection = TrendProjection(model.operator.patterns, model.projection.times, 0)
    models = model, GaussianModel(model.operator, projection, model.prior)
    iteration_count = select_iteration_count(model.operator.patterns, 2 * CG_ITERATIONS)
    solutions = (m.solve_posterior(m.projection(readings[None]), ratio, iteration_count) for m in models)
    with_trend, without_trend = (solution.compute_gram_matrix().item() for solution in solutions)
    rank, order = model.projection.rank, model.projection.order
    is_insignificant = rank < order or without_trend <= with_trend * (1 + _TREND_PENALTY * order / rank)
    return models[is_insignificant]


class StillFrame(NamedTuple):
    """A frame with the scene at pose 0."""

    readings: NDArray
    """The (len,) readings of `image`, plus `offset` and the residuals of the real readings."""
    offset: float
    image: NDArray


def compensate_readings(
    model: GaussianModel, ratio: float | None, readings: NDArray, offset: float | None
) -> StillFrame:
    """Remove the motion in `model` from (len,) `readings`. Their noise-to-signal `ratio` and `offset` may be None."""
    patterns, scale = model.operator.patterns, float(abs(readings).max()) or 1.0
    readings = (readings - (offset or 0.0)) / scale
    model = _select_trend(model, ratio := ratio or fit_noise_ratio(model, readings).ratio, readings)
    coefficients = reconstruct_canvas(model, ratio, readings, CG_ITERATIONS)
    image, residuals, fitted_offset = split_readings(model, coefficients, readings, offset is None)
    image, offset = scale * image.astype(float), (offset or 0.0) + scale * fitted_offset
    return StillFrame(patterns.measure(image[None])[0] + scale * residuals + offset, offset, image)
