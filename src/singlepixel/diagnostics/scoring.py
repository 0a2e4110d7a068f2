"""Goodness of fit between samples and their patterns: approximate, so that many candidates are affordable."""

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.corrections import Corrections
from singlepixel.diagnostics.image_prior import MIN_STRUCTURE_SCORE
from singlepixel.diagnostics.likelihood import ResidualLikelihood, estimate_robust_scale
from singlepixel.diagnostics.sample_index_map import SampleIndexMap
from singlepixel.diagnostics.stepwise_selection import fit_initial_model, run_forward_selection
from singlepixel.diagnostics.student_t import StudentTFit, StudentTModel
from singlepixel.inference.noise_statistics import estimate_quantization_noise
from singlepixel.patterns import Patterns
from singlepixel.preprocessing.display_sequence import Playlist

_CHUNK_SIZE = 2**17
"""The number of values scored together, which fit in a CPU's cache."""


def fit_mean_and_offset(likelihood: ResidualLikelihood, series: NDArray) -> tuple[NDArray, NDArray, StudentTFit]:
    """Fit only the scene's mean and the offset to each of (k, length) time `series`, by batched IRLS.

    Return the (k,) NLL, the (k, rank) residuals of the modes, and their fitted distribution.
    """
    index_map = likelihood.index_map
    centered = series - np.median(series, axis=1, keepdims=True)
    uniform = index_map.uniform_response / (np.abs(index_map.uniform_response).max() or 1)
    blocks = likelihood.compute_residuals(np.vstack([centered, uniform, index_map.offset_response]))
    target_parts, basis_parts = [block[:-2] for block in blocks], [block[-2:] for block in blocks]
    targets, basis = np.hstack(target_parts), np.hstack(basis_parts)
    products = (basis[:, None] * basis).reshape(4, -1)
    splits = np.cumsum([block.shape[1] for block in blocks])[:-1]
    # Approximate weights suffice for two parameters, provided that outliers get none.
    variances, modes = np.ones(targets.shape[1]), likelihood.modes
    variances[: modes.rank] = modes.snr.value / modes.median_snr
    residuals = targets
    for _ in range(3):
        squares = residuals**2 / variances + likelihood.variance_floor
        scales = [np.median(block, axis=1, keepdims=True) + 0 * block for block in np.split(squares, splits, axis=1)]
        weights = 1 / (variances * (squares + 4 * np.hstack(scales)))
        gram = (weights @ products.T).reshape(-1, 2, 2)
        ridge = (1e-12 * np.trace(gram, axis1=1, axis2=2) + 1e-30)[:, None, None] * np.eye(2)
        parameters = np.linalg.solve(gram + ridge, ((weights * targets) @ basis.T)[..., None])[..., 0]
        residuals = targets - parameters @ basis
    distributions, nll = likelihood.fit_distributions(np.split(residuals, splits, axis=1))
    return nll, residuals[:, : modes.rank], distributions[0]


class RunScorer:
    """Computes the negative log density of all the frames of a playlist, in nats and in the samples' own units."""

    def __init__(self, patterns: Patterns, playlist: Playlist | None = None) -> None:
        frame_count = playlist.frames if playlist else len(patterns)
        self._likelihood = ResidualLikelihood(SampleIndexMap(patterns, playlist, frame_count, Corrections()))

    def _build_likelihood(self, run: NDArray, scale: float) -> ResidualLikelihood:
        adc_noise = estimate_quantization_noise(run[None]).item() / scale
        return ResidualLikelihood(self._likelihood.index_map, adc_noise, self._likelihood)

    def _scale_cost(self, cost: NDArray | float, scale: float) -> NDArray:
        """Convert the cost of normalized samples to that of all the frames in their own units."""
        return self._likelihood.index_map.length * (np.asarray(cost) / self._likelihood.effective_count + np.log(scale))

    def compute_approximate_scores(self, runs: NDArray) -> NDArray:
        """Return the (k,) costs of (k, frames) `runs` in acquisition order, with no disturbance fitted."""
        scale, chunks = estimate_robust_scale(runs), np.array_split(runs, min(len(runs), 1 + runs.size // _CHUNK_SIZE))
        likelihood = self._build_likelihood(runs[0], scale)
        costs = [fit_mean_and_offset(likelihood, chunk / scale)[0] for chunk in chunks]
        return self._scale_cost(np.concat(costs), scale)

    def has_structure(self, run: NDArray) -> bool:
        """Return whether one (frames,) `run`, without its disturbances, fits better than noise or shuffled readings."""
        likelihood = self._build_likelihood(run, scale := estimate_robust_scale(run))
        fit = run_forward_selection(fit_initial_model(likelihood, run / scale, run), excluded_kinds={"fluctuation"})
        if likelihood.uses_diagonal_approximation:
            return fit.image.has_structure
        squares = (fit.corrected_series[None] - np.median(fit.corrected_series)) ** 2 + likelihood.variance_floor
        noise_nll = StudentTModel(np.ones(squares.shape)).fit_residuals(squares).nll.item()
        return bool(noise_nll * likelihood.effective_count / squares.size - fit.cost > MIN_STRUCTURE_SCORE)
