"""Estimation of a spinning disc's speed error, from the sparsity of the image's gradients.

A wrong speed keeps the image's power spectrum and scrambles its phases, so a Gaussian prior cannot detect it. But it
spreads every edge over the image, which makes the gradients Gaussian instead of sparse.
"""

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.motion.posterior import GaussianModel, TrendProjection
from singlepixel.motion.sliding_mask import SlidingMaskOperator, can_slide
from singlepixel.patterns import Patterns
from singlepixel.patterns.cyclic import CyclicPatterns
from singlepixel.patterns.dct import apply_dct

_MAX_SPEED_ERROR = 0.02
_GRID_STEP, _TOLERANCE, _MIN_LEAD = 0.5, 0.01, 0.05
"""In pixels of *lead*: how far the mask is ahead of its nominal shift after one rotation."""
_NULL_LEADS = np.array([-5.0, -4.0, -3.0, 3.0, 4.0, 5.0])
_MIN_SIGMAS = 5.0
_GAUSSIAN_SPREAD = 0.2
"""The standard deviation of a Gaussian image's sparsity, times the root of its pixel count."""
_MIN_SPARSITY = 0.19
"""A Gaussian image has 0.12, and photos have more than this. A grating has less, and scrambling it would raise that."""
_RATIO, _CG_ITERATIONS = 0.003, 20
_VALUES_PER_CHUNK = 2**20


def _compute_sparsity(images: NDArray) -> NDArray:
    """Return the log ratio of the l2 norm to the l1 norm of the gradient, for each of the (batch, H, W) `images`."""
    magnitudes = np.hypot(np.diff(images, axis=1)[:, :, 1:], np.diff(images, axis=2)[:, 1:]) + 1e-12
    return np.log(np.mean(magnitudes**2, axis=(1, 2))) / 2 - np.log(magnitudes.mean(axis=(1, 2)))


def _score_leads(patterns: CyclicPatterns, readings: NDArray, leads: NDArray) -> NDArray:
    """Return the sparsity of the image for each of the `leads`, from readings that are resampled at whole shifts."""
    from scipy.ndimage import map_coordinates

    scores, count = [], len(readings)
    for chunk in np.array_split(leads, -(-len(leads) * count // _VALUES_PER_CHUNK)):
        resampled = map_coordinates(
            readings, np.arange(count)[None] / (1 + chunk[None, :, None] / count), mode="nearest"
        )
        scores.append(_compute_sparsity(patterns.backproject(resampled - resampled.mean(axis=1, keepdims=True))))
    return np.concat(scores)


def _create_operator(patterns: CyclicPatterns, sweep: float, lead: float) -> SlidingMaskOperator:
    return SlidingMaskOperator(patterns, sweep, np.outer(patterns.shifts / len(patterns), [0, lead, 0]))


def _is_outlier(score: float, others: NDArray, pixel_count: int) -> bool:
    """Return whether `score` is far above `others`, whose upper half may hold the flanks of its own peak."""
    quartile, median = np.quantile(others, [0.25, 0.5])
    spread = max(1.5 * (median - quartile), _GAUSSIAN_SPREAD / pixel_count**0.5)
    return bool(score > median + _MIN_SIGMAS * spread)


def detect_speed_error(patterns: Patterns, readings: NDArray, sweep: float) -> SlidingMaskOperator | None:
    """Return the operator of a disc that is too fast or too slow for these (len,) `readings`, or None if it is not.

    That needs all the shifts of one strip, in order.
    """
    if not (can_slide(patterns) and np.array_equal(patterns.shifts, np.arange(len(patterns.sequence)))):
        return None
    nominal, *nearby = _score_leads(patterns, readings, np.r_[0, -_GRID_STEP / 2, _GRID_STEP / 2, _NULL_LEADS])
    if nominal > max(nearby) and _is_outlier(nominal, np.array(nearby[2:]), patterns.pixels):
        return None
    step_count = round(max(_MAX_SPEED_ERROR * len(patterns), _NULL_LEADS.max()) / _GRID_STEP)
    scores = _score_leads(patterns, readings, leads := np.arange(-step_count, step_count + 1) * _GRID_STEP)
    if scores.max() < _MIN_SPARSITY or not _is_outlier(scores.max(), scores, patterns.pixels):
        return None
    from scipy.optimize import minimize_scalar

    projection = TrendProjection(patterns, np.linspace(-1, 1, len(patterns)), 0)

    def compute_cost(lead: float) -> float:
        model = GaussianModel(_create_operator(patterns, sweep, lead), projection)
        solution = model.solve_posterior(projection(readings[None]), _RATIO * model.typical_power, _CG_ITERATIONS)
        return -_compute_sparsity(apply_dct(solution.coefficients, inverse=True)).item()

    bounds = leads[scores.argmax()] + np.array([-_GRID_STEP, _GRID_STEP])
    best = minimize_scalar(compute_cost, bounds=bounds, method="bounded", options={"xatol": _TOLERANCE})
    gain = (compute_cost(0.0) - best.fun) * patterns.pixels**0.5
    is_significant = abs(best.x) > _MIN_LEAD and gain > 3 * _GAUSSIAN_SPREAD
    return _create_operator(patterns, sweep, best.x) if is_significant else None
