"""No-reference quality figures for one image of a `Result`: expected error, holdout validation and resolution."""

from dataclasses import dataclass, replace

import numpy as np

from singlepixel.errors import InputError
from singlepixel.evaluation.holdout_validation import HoldoutPrediction, predict_holdout
from singlepixel.evaluation.resolution import ResolutionEstimate, estimate_resolution
from singlepixel.patterns import Patterns
from singlepixel.pipeline.result import Result
from singlepixel.solvers.auto import ALTERNATIVES
from singlepixel.solvers.base import NoiseAwareSolver, Solver
from singlepixel.solvers.reconstructor import Reconstructor
from singlepixel.solvers.uncertainty.error_maps import expected_psnr
from singlepixel.solvers.uncertainty.holdout import copy_for_holdout, select_holdout
from singlepixel.solvers.wiener import Wiener


@dataclass(frozen=True)
class HoldoutScores:
    """The predictions of `reading_count` held-out readings. `wiener` is None if the method is the Wiener filter."""

    reading_count: int
    method: HoldoutPrediction
    wiener: HoldoutPrediction | None


@dataclass(frozen=True)
class ImageAssessment:
    """Figures that are all computed for the same image. Channels are pooled."""

    rms_error: float
    psnr: float
    peak: float
    holdout: HoldoutScores | str
    """A string is the reason why holdout validation is not possible."""
    resolution: ResolutionEstimate


def list_image_methods(result: Result, scene_index: tuple[int, ...]) -> list[str]:
    """Return the name of the method that made ``result.image[scene_index]``, or the distinct names for its channels."""
    methods = np.asarray(result.method)
    is_per_image = methods.shape == result.measurements.readings.shape[:-1] and not result.run.layout.has_channel_axis
    return np.unique(methods[scene_index] if is_per_image else methods).tolist()


def get_image_patterns(result: Result, scene_index: tuple[int, ...]) -> Patterns:
    """Return the set of patterns that ``result.image[scene_index]`` was reconstructed with."""
    source = result.measurements.patterns
    return source.sets[scene_index[0] % source.period if scene_index else 0]


def is_motion_compensated(result: Result, scene_index: tuple[int, ...]) -> bool:
    """Return whether the scene of ``result.image[scene_index]`` moved during its frame, or during any repeat."""
    paths = (path for path in (result.motion, result.rotation) if path is not None)
    return any(path[() if result.repeats else scene_index].any() for path in paths)


def get_image_solver(result: Result, scene_index: tuple[int, ...]) -> Solver | NoiseAwareSolver:
    """Return the solver that made the image. If cross-validation selected it, that is not the result's own."""
    names = list_image_methods(result, scene_index)
    if result.settings.method not in ("auto", "best") or len(names) > 1:
        return result.reconstructor.solver
    patterns = get_image_patterns(result, scene_index)
    return ALTERNATIVES.get(names[0]) or Reconstructor(patterns, "best", model=result.settings.model).solver


def _validate_on_holdout(
    result: Result, scene_index: tuple[int, ...], patterns: Patterns, solver: Solver | NoiseAwareSolver
) -> HoldoutScores | str:
    """Return the holdout scores of the image at `scene_index`. A temporal filter also receives the earlier frames."""
    if is_motion_compensated(result, scene_index):
        return "motion compensation derives each reading from all the others, so none can be held out"
    batch, sets = replace(result.measurements.select_rows(scene_index), patterns=patterns), [patterns]
    if result.uses_previous_frames:
        batch = result.measurements.select_rows((slice(scene_index[0] + 1), *scene_index[1:]))
        sets = batch.patterns.sets[: len(batch.readings)]
    if len(holdouts := list(filter(None, map(select_holdout, sets)))) < len(sets):
        return "there are too few patterns to hold any out"
    try:
        prediction = predict_holdout(result, batch, holdouts, copy_for_holdout(solver))
    except InputError:
        return "the method cannot reconstruct from a subset of these patterns"
    if prediction.measured_std <= 1e-9 * np.abs(batch.readings).max():
        return "the held-out readings equal those of a uniform scene"
    wiener = None if isinstance(solver, Wiener) else predict_holdout(result, batch, holdouts, "wiener")
    return HoldoutScores(prediction.measured.shape[1], prediction, wiener)


def compute_assessment(result: Result, scene_index: tuple[int, ...]) -> ImageAssessment:
    """Return the quality figures of ``result.image[scene_index]``."""
    image, error = result.image[scene_index], result.error[scene_index]
    patterns, solver = get_image_patterns(result, scene_index), get_image_solver(result, scene_index)
    return ImageAssessment(
        rms_error=float(np.sqrt(np.mean(error**2))),
        psnr=float(expected_psnr(error.reshape(1, -1), image.reshape(1, -1))),
        peak=float(np.abs(image).max()),
        holdout=_validate_on_holdout(result, scene_index, patterns, solver),
        resolution=estimate_resolution(result, patterns, solver, scene_index),
    )
