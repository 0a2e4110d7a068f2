"""Error maps: the expected root-mean-square (RMS) error of each pixel, due to noise and to undersampling."""

import copy
from functools import lru_cache
from typing import Any

import numpy as np

from singlepixel.arrays import Array, NDArray, get_namespace, is_tensor, to_numpy, to_real_array
from singlepixel.errors import InputError
from singlepixel.inference.hyperparameters import SceneEstimate
from singlepixel.inference.modes.adaptive import AdaptiveModes
from singlepixel.solvers.base import NoiseAwareSolver, Solver
from singlepixel.solvers.reconstructor import Reconstructor, Solution
from singlepixel.solvers.uncertainty.adaptive_calibration import calibrate_adaptive_error
from singlepixel.solvers.uncertainty.coarse_gaps import (
    combine_errors,
    compute_error_margin,
    estimate_remaining_fraction,
    get_gap_fraction,
)
from singlepixel.solvers.uncertainty.holdout import Holdout, copy_for_holdout, estimate_error_ratio, select_holdout
from singlepixel.solvers.uncertainty.posterior_variance import compute_posterior_std
from singlepixel.solvers.unrolled import UnrolledSolver
from singlepixel.solvers.wiener import Wiener
from singlepixel.validation import validate_finite


class _ErrorSolver(NoiseAwareSolver):
    """Returns error maps instead of images, so that a `Reconstructor` scales and batches them as it does images."""

    fits_exact_readings = False

    def __init__(self, solver: Wiener | UnrolledSolver) -> None:
        self.modes, self._solver = solver.modes, solver

    def __call__(self, readings: Array, estimate: SceneEstimate) -> Array:
        if isinstance(self._solver, Wiener):
            return compute_posterior_std(self.modes, estimate)
        error = self._solver.predict_error(estimate)
        if isinstance(self.modes, AdaptiveModes):
            return calibrate_adaptive_error(error, self.modes, estimate, self._solver.fast)
        return error


def has_error_model(solver: Solver | NoiseAwareSolver) -> bool:
    """Return whether the prepared `solver` predicts its own error. Other maps are derived from that of "best"."""
    return isinstance(solver, Wiener) or (isinstance(solver, UnrolledSolver) and solver.has_error_head)


def predict_error(reconstructor: Reconstructor, readings: Array, noise: Array | float | None = None) -> Array:
    """Return the output of the method's error head, or the Wiener filter's posterior standard deviation."""
    solver, error_reconstructor = reconstructor.solver, copy.copy(reconstructor)
    assert isinstance(solver, Wiener | UnrolledSolver)
    error_reconstructor.solver = _ErrorSolver(solver)
    return error_reconstructor.solve(readings, noise).images


@lru_cache(maxsize=2)
def _get_reference(reconstructor: Reconstructor, method: str) -> Reconstructor:
    """Return a reconstructor for `method` with the patterns and the settings of `reconstructor`."""
    return Reconstructor(reconstructor.patterns, method, **reconstructor.settings)


@lru_cache(maxsize=2)
def _get_training_reconstructor(reconstructor: Reconstructor, holdout: Holdout) -> Reconstructor | None:
    """Return the same method for the training patterns of `holdout`, or None if it needs all of its patterns."""
    method = copy_for_holdout(reconstructor.solver)
    try:
        return Reconstructor(holdout.training_patterns, method, **reconstructor.settings)
    except InputError:
        return None


def _compute_intrinsic_error(reconstructor: Reconstructor, readings: Array, noise: Any) -> NDArray:
    """Return the (batch, H, W) map of a method that `has_error_model`, including the error from coarse gaps."""
    error, solver = to_numpy(predict_error(reconstructor, readings, noise)), reconstructor.solver
    assert isinstance(solver, NoiseAwareSolver)
    if not (gap_fraction := get_gap_fraction(solver.modes)):
        return error
    margin = compute_error_margin(solver.modes)
    if isinstance(solver, Wiener):
        return margin * error
    wiener = _get_reference(reconstructor, "wiener")
    posterior = to_numpy(predict_error(wiener, readings, noise))
    solution = Solution(*map(to_numpy, reconstructor.solve(readings, noise)))
    fraction = estimate_remaining_fraction(reconstructor, wiener, solution)
    # The margin applies twice, because the error head understates such gaps by about as much again.
    return margin**2 * combine_errors(error, posterior * np.sqrt(fraction)[:, None, None], gap_fraction)


def _estimate_inflation(reconstructor: Reconstructor, readings: NDArray, noise: Any) -> NDArray | float:
    """Return the (batch, 1, 1) factor by which held-out readings exceed the method's own error map."""
    assert isinstance(reconstructor.solver, NoiseAwareSolver)
    # At full sampling the error is noise alone, and a reconstruction from fewer readings would test something else.
    holdout = None if reconstructor.solver.modes.is_complete else select_holdout(reconstructor.patterns)
    if holdout is None or (training := _get_training_reconstructor(reconstructor, holdout)) is None:
        return 1.0
    images, noise_used, _ = training.solve(kept := readings[:, ~holdout.is_held_out], noise)
    residuals, error = holdout.compute_residuals(readings, images), _compute_intrinsic_error(training, kept, noise)
    return holdout.estimate_inflation(residuals, error, np.asarray(noise_used))[:, None, None]


def _compare_methods(method: Reconstructor, best: Reconstructor, readings: NDArray, noise: Any) -> NDArray:
    """Return the (batch, 1, 1) error of `method` over that of `best` on held-out readings; 1 unless it is less."""
    if holdout := select_holdout(method.patterns):
        solvers = [_get_training_reconstructor(reconstructor, holdout) for reconstructor in (method, best)]
        if solvers[0] and solvers[1]:
            images = (solver.solve(readings[:, ~holdout.is_held_out], noise).images for solver in filter(None, solvers))
            return estimate_error_ratio(*(holdout.compute_residuals(readings, part) for part in images))[:, None, None]
    return np.ones((len(readings), 1, 1))


def _compute_error(reconstructor: Reconstructor, readings: Array, noise: Any, validate: bool) -> NDArray:
    """Return the (batch, H, W) error map for (batch, len) `readings`."""
    host_noise = to_numpy(noise) if is_tensor(noise) else noise
    if has_error_model(reconstructor.solver):
        error = _compute_intrinsic_error(reconstructor, readings, noise)
        return error * _estimate_inflation(reconstructor, to_numpy(readings), host_noise) if validate else error
    best = _get_reference(reconstructor, "best")
    difference = to_numpy(reconstructor.solve(readings, noise).images - best.solve(readings, noise).images)
    error = _compute_error(best, readings, noise, validate)
    ratio = _compare_methods(reconstructor, best, to_numpy(readings), host_noise)
    return np.where(ratio < 1, ratio * error, np.hypot(difference, error))


def error_map(
    reconstructor: Reconstructor, readings: Array, noise: Array | float | None = None, *, validate: bool = False
) -> Array:
    """Estimate the RMS error of each pixel of the image that `reconstructor` computes from `readings`.

    About 90% of the pixels lie within 1.645 times their error of the true value. Detail in the null space of the
    measurement matrix does not affect the readings, so no error map can detect it.

    Parameters
    ----------
    reconstructor : Reconstructor
        The patterns and the method.
    readings : (..., len) array
        The detector's readings.
    noise : float or array, optional
        As for `Reconstructor.solve`.
    validate : bool
        Whether to test the map on held-out readings, and scale it up if they contradict it, as `Result.error` does.
        This takes a second reconstruction.

    Returns
    -------
    (..., H, W) array
        The expected error, in the image's units.

    Raises
    ------
    InputError
        If `readings` are not finite or do not match the patterns.

    Notes
    -----
    "best" and "fast" have a trained error head, and "wiener" uses its posterior standard deviation. If the patterns
    omit coarse spatial frequencies, the map includes the part of their posterior variance that the method leaves.

    Any other method is compared with "best", which approximates the posterior mean m of the scene x. For any image p,
    ``E (p - x)^2 = (p - m)^2 + E (m - x)^2``. If the method predicts held-out readings significantly better than
    "best", that approximation fails, and the map of "best" is scaled by the ratio of their prediction errors.

    References
    ----------
    J. Tachella and M. Pereyra, "Equivariant bootstrapping for uncertainty quantification in imaging inverse problems",
    AISTATS, 2024.

    Examples
    --------
    >>> patterns = sp.hadamard(32, 0.25)
    >>> error = sp.error_map(sp.Reconstructor(patterns), patterns.forward(np.tri(32)))
    >>> bool(error[16, 16] > error[28, 4])  # an edge is less certain than a uniform region
    True
    """
    patterns = reconstructor.patterns
    readings = patterns.checked_readings(readings)
    error = _compute_error(reconstructor, readings.reshape(-1, len(patterns)), noise, validate)
    error = error.reshape(*readings.shape[:-1], *patterns.shape)
    return get_namespace(readings).asarray(error, dtype=readings.dtype, device=readings.device)


def expected_psnr(error: Array, image: Array, peak: float | None = None) -> Array:
    """Predict the peak signal-to-noise ratio (PSNR) of an image from its error map.

    Parameters
    ----------
    error, image : (..., H, W) arrays
        The result of `error_map`, and the image that it describes.
    peak : float, optional
        The value of full white. By default it is each image's largest magnitude.

    Returns
    -------
    float or (...) array
        The PSNR in dB. It is infinite where the error is 0, as for noiseless readings at full sampling.

    Raises
    ------
    InputError
        If `error` is not finite, or `peak` is not positive.

    Examples
    --------
    >>> round(float(sp.expected_psnr(np.full((8, 8), 0.02), 2 * np.eye(8))))
    40
    """
    squares = np.square(to_numpy(to_real_array(error, "the errors")), dtype=float)
    rms = np.sqrt(np.mean(squares, axis=(-2, -1)))
    peaks = np.abs(to_numpy(image)).max(axis=(-2, -1)) if peak is None else validate_finite(peak, "`peak=`", 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = peaks / rms
        psnr = 20 * np.log10(ratios)
        return np.where(rms > 0, psnr, np.inf)[()]
