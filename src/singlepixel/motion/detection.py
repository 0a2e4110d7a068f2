"""The decision whether, and along which path, the scene moved during one frame."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.motion.cross_validation import (
    MIN_GAIN_SIGMAS,
    compute_gaussian_losses,
    compute_network_losses,
    compute_still_network_losses,
    is_significant_gain,
    select_interpolation,
    select_surround,
)
from singlepixel.motion.forward_model import (
    MotionOperator,
    create_scene_operator,
)
from singlepixel.motion.identifiability import get_sharp_patterns, needs_adapted_prior
from singlepixel.motion.noise_ratio import fit_noise_ratio
from singlepixel.motion.path_fit import PathFit, fit_paths, refine_path
from singlepixel.motion.posterior import MIN_TREND_ORDER, GaussianModel, get_still_model
from singlepixel.motion.score_test import Hypothesis, list_hypotheses
from singlepixel.motion.sliding_mask import SlidingMaskOperator
from singlepixel.motion.speed_error import detect_speed_error
from singlepixel.patterns import Patterns

MIN_READING_COUNT = 16
_MAX_ORDER, _PATTERNS_PER_TERM = 20, 28
_PARAMETER_OPTIMISM = 1.0
"""The nats of held-out loss that a useless parameter gains, since the path is fitted to the held-out readings too."""
_MIN_ADAPTED_GAIN_SIGMAS = 1.0
"""A held-out sinusoid or cyclic shift is hard to predict even along the true path, so the gain is small."""
_MAX_NETWORK_ADVANTAGE = 1.0
"""In nats per pattern. Ghosting leaves the network no such lead over the Gaussian model, so the scene is still."""
_RATIO_PER_PATH_VARIANCE = 3.0
"""The noise that an error in the path adds, in units of `typical_power` per square pixel."""


@dataclass(frozen=True)
class MotionEstimate:
    """A path, in `model`, and whether it explains the readings only together with the check's corrections."""

    model: GaussianModel
    ratio: float
    needs_corrections: bool
    degrees_of_freedom: float = 0.0
    variance: float = 0.0
    """The expected squared error of the path, in square pixels."""


def is_changed(raw: NDArray, corrected: NDArray) -> NDArray:
    """Return whether the check changed each row of (..., len) readings by more than a constant and rounding error."""
    return np.ptp(corrected - raw, axis=-1) > 1e-9 * abs(raw).max()


def _stack_versions(raw: NDArray, corrected: NDArray) -> NDArray:
    """Return the distinct ones of the two (len,) readings, with `corrected` last, scaled to a maximum of about 1."""
    return np.stack([raw, corrected] if is_changed(raw, corrected) else [raw]) / (abs(raw).max() or 1.0)


def _select_version(model: GaussianModel, ratio: float, versions: NDArray) -> int:
    """Return the index of the raw readings among `versions`, unless the corrected ones are significantly better."""
    return int(len(versions) > 1 and is_significant_gain(*compute_gaussian_losses(model, ratio, versions)[::-1]))


def _is_sharp(still: GaussianModel, readings: NDArray, network_losses: NDArray) -> bool:
    """Return whether the network's held-out `network_losses` rule out ghosting, as they do for still bars or beads."""
    if get_sharp_patterns(still.operator.patterns).phases:  # the Gaussian model cannot predict another frequency
        return False
    gaussian_losses = compute_gaussian_losses(still, fit_noise_ratio(still, readings).ratio, readings[None])
    return bool(gaussian_losses.mean() - network_losses.mean() > _MAX_NETWORK_ADVANTAGE)


def _refine_estimate(fit: PathFit, versions: NDArray, index: int) -> MotionEstimate:
    """Return the estimate of a `fit` to the version at `index`, with the best version and model of the scene."""
    best_index = _select_version(fit.model, fit.solution.ratio, versions)
    model = select_surround(fit.model, fit.solution.ratio, readings := versions[best_index])
    if best_index != index or model is not fit.model:
        fit = refine_path(fit, model, readings)
    ratio = fit_noise_ratio(fit.model, readings, fit.solution.ratio).ratio
    posterior = fit.posterior
    ratio += _RATIO_PER_PATH_VARIANCE * posterior.variance * fit.model.typical_power
    return MotionEstimate(
        fit.model.reset_prior(), ratio, bool(best_index), posterior.degrees_of_freedom, posterior.variance
    )


class MotionDetector:
    """Estimates the motion in frames of `patterns`, whose readings were taken at the (len,) `times` from -1 to 1.

    `sweep` is the distance that a sliding mask travels during a reading, or None if the masks are not known to slide.
    Each method takes the (len,) readings before and after the check's corrections, which may have mistaken motion for
    flicker or fluctuation.
    """

    def __init__(self, patterns: Patterns, times: NDArray, sweep: float | None = None) -> None:
        self._patterns, self._times, self._sweep = patterns, times, sweep
        self._order = int(np.clip(len(patterns) // patterns.frames_per_pattern // _PATTERNS_PER_TERM, 2, _MAX_ORDER))

    def _get_still_model(self, path_order: int) -> GaussianModel:
        """Return the model of a still scene, with a trend that has at least as many terms as the path."""
        return get_still_model(self._patterns, self._times, max(path_order, MIN_TREND_ORDER))

    def _apply_operator(self, operator: MotionOperator, versions: NDArray) -> MotionEstimate:
        model = self._get_still_model(1).replace_operator(operator)
        solution = fit_noise_ratio(model, versions[0])
        index = _select_version(model := model.adapt_prior(solution), solution.ratio, versions)
        model = select_surround(model, solution.ratio, versions[index])
        ratio = fit_noise_ratio(model, versions[index], solution.ratio).ratio
        return MotionEstimate(select_interpolation(model.reset_prior(), ratio, versions[index]), ratio, bool(index))

    def apply_path(self, poses: NDArray, raw: NDArray, corrected: NDArray) -> MotionEstimate:
        """Return the estimate for the known (len, 3) `poses`."""
        if (length := len(self._patterns)) < MIN_READING_COUNT:
            raise InputError(f"`motion=` and `sweep=` need at least {MIN_READING_COUNT} readings, not {length}")
        versions = _stack_versions(raw, corrected)
        if self._sweep is None:
            return self._apply_operator(create_scene_operator(self._patterns, poses), versions)
        return self._apply_operator(SlidingMaskOperator(self._patterns, self._sweep, poses), versions)

    def _estimate_paths(self, versions: NDArray, hypothesis: Hypothesis) -> Iterator[MotionEstimate]:
        """Yield the paths of `hypothesis` that have evidence."""
        order, index = self._order if hypothesis.window is None else 1, hypothesis.version_index
        for fit in fit_paths(self._get_still_model(order), versions[index], hypothesis, order):
            if fit.is_significant:
                yield _refine_estimate(fit, versions, index)

    def _select_estimate(
        self, estimates: list[MotionEstimate], versions: NDArray, still_losses: NDArray
    ) -> MotionEstimate | None:
        """Return the estimate with the lowest network loss, if that is significantly below `still_losses`."""
        min_sigmas = _MIN_ADAPTED_GAIN_SIGMAS if needs_adapted_prior(self._patterns) else MIN_GAIN_SIGMAS
        pattern_count, accepted = len(self._patterns) // self._patterns.frames_per_pattern, []
        for estimate in estimates:
            losses = compute_network_losses(estimate.model, estimate.ratio, versions[int(estimate.needs_corrections)])
            penalty = _PARAMETER_OPTIMISM * estimate.degrees_of_freedom / pattern_count
            if is_significant_gain(losses + penalty, still_losses, min_sigmas):
                accepted.append((losses.mean() + penalty, estimate, losses))
        if not accepted:
            return None
        _, best, losses = min(accepted, key=lambda item: item[0])
        readings = versions[int(best.needs_corrections)]
        # Under a fault that no model explains, the canvas can beat the ordinary image even without motion.
        at_rest = self._get_still_model(best.model.projection.order).add_margins()
        if not is_significant_gain(losses, compute_network_losses(at_rest, best.ratio, readings), min_sigmas):
            return None
        return replace(best, model=select_interpolation(best.model, best.ratio, readings, losses))

    def detect_motion(self, raw: NDArray, corrected: NDArray, is_suspected: bool) -> MotionEstimate | None:
        """Return the path that predicts held-out readings best, if it beats a still scene with the corrections.

        If motion `is_suspected`, more kinds of it are tested, at a higher cost.
        """
        versions = _stack_versions(raw, corrected)
        disc = detect_speed_error(self._patterns, versions[-1], self._sweep or 0.0)
        hypotheses = (
            list_hypotheses(self._patterns, self._times, versions, self._order, is_suspected)
            if self._sweep is None
            else []
        )
        if not (hypotheses or disc):
            return None
        still = self._get_still_model(self._order)
        still_losses = compute_still_network_losses(still, versions[-1])
        estimates = [self._apply_operator(disc, versions)] if disc else []
        if hypotheses and not _is_sharp(still, versions[-1], still_losses):
            estimates += (estimate for item in hypotheses for estimate in self._estimate_paths(versions, item))
        return self._select_estimate(estimates, versions, still_losses)
