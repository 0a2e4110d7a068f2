"""The likelihood of a sequence of levels as a run of the patterns, as noise, or as background. All are in nats."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial.legendre import legvander

from singlepixel.arrays import NDArray, to_float32
from singlepixel.diagnostics.image_prior import MIN_STRUCTURE_SCORE, ImageStatistics
from singlepixel.diagnostics.likelihood import ResidualLikelihood, estimate_robust_scale
from singlepixel.diagnostics.scoring import RunScorer, fit_mean_and_offset
from singlepixel.diagnostics.student_t import StudentTModel
from singlepixel.patterns import Patterns
from singlepixel.preprocessing.display_sequence import Playlist

MARGIN_NATS = 12.0
"""The log Bayes factor by which a hypothesis must win: odds of 160,000 to 1, since there are many hypotheses and the
prior is only approximate."""
DITHER = 1 / 8
"""The noise that scores assume, relative to the mean step between levels. Without it, the equal levels of a coarse
converter would have an infinite density."""
_PARAMETER_NATS = 3.0
"""The BIC penalty of one fitted parameter: half the log of a few hundred readings."""
_COARSE_FREQUENCY_COUNT = 4
"""The DCT frequencies per axis of a coarse scene. These 16 hold over half of the variance of a photograph."""
_MAX_HEAD_LENGTH = 4096
"""The leading frames of a run, which are enough to locate it."""
_MAX_TREND_DEGREE = 8
"""Follows drift, and an AC-coupled amplifier that settles in a thirtieth of the run."""
_FRAMES_PER_DEGREE = 64
"""With fewer, the trend would absorb the coarse readings of a short run."""
_HISTORY_LENGTH = 8
"""The mean of this many levels predicts the next within 6% of the noise, and an AR model of this order fits 4 tones."""
_COMMON_PERIOD = 12
"""A multiple of every supported number of frames per pattern."""
_MAX_HARMONIC = 5
"""Higher harmonics of a clock are weak, and nearly all are multiples of these."""
_UNSTRUCTURED_NATS = 0.5
"""Per frame: the log likelihood ratio that the all-on reading alone gives a speckle."""
_SAMPLING_NATS = 0.05
"""Per frame: the scatter of the score of noise, where the modes of a large pattern set are subsampled."""
_MAX_COMPARED_RUNS = 4
"""How many of the runs furthest from the mean are tested, since a spike may put one or two there."""
_OUTLIER_SIGMAS = 4.0
"""Noise exceeds this many robust standard deviations once in 16,000 readings."""


def select_first_within_margin(scores: NDArray | list[float]) -> int:
    """Return the index of the first score that is within `MARGIN_NATS` of the maximum."""
    return int(np.argmax(np.array(scores) > max(scores) - MARGIN_NATS))


def estimate_noise_floor(levels: NDArray) -> float:
    """Return a positive `noise_floor` for `RunLikelihood.score_alignments`, from the steps along the last axis."""
    return DITHER * float(np.median(np.abs(np.diff(levels)))) + 1e-6 * float(np.abs(levels).max()) + 1e-100


def _compute_log_variance(runs: NDArray) -> NDArray:
    return np.log(runs.var(axis=-1) + 1e-20 * np.mean(runs**2, axis=-1) + 1e-300)


def _compute_noise_log_density(runs: NDArray) -> NDArray:
    """Return the log density of each row as white Gaussian noise with a fitted mean and variance."""
    log_constant = np.log(2 * np.pi * math.e)
    return -runs.shape[1] / 2 * (_compute_log_variance(runs) + log_constant)


def _build_trend_basis(length: int) -> NDArray:
    """Return orthonormal polynomials in time, the constant first, as (length, terms)."""
    return np.linalg.qr(legvander(np.linspace(-1, 1, length), min(_MAX_TREND_DEGREE, length // _FRAMES_PER_DEGREE)))[0]


def _is_oversampled(run: NDArray) -> bool:
    """Return whether the levels come from a harmonic of the true clock, which makes their differences periodic."""
    steps = np.diff(run)
    steps = steps.clip(*np.quantile(steps, [0.05, 0.95]))
    for harmonic in range(2, min(_MAX_HARMONIC, len(steps) // _FRAMES_PER_DEGREE) + 1):
        rows = steps[: len(steps) // harmonic * harmonic].reshape(-1, harmonic)
        sizes = np.abs(rows).mean(axis=0)
        # A repeated level leaves steps of pure noise, whereas the steps of pairs differ by a factor of at most 2.
        # Alternating light and blank leave nearly constant steps.
        if sizes.max() > 2.5 * sizes.min() or np.any(np.abs(rows.mean(axis=0)) > _OUTLIER_SIGMAS * rows.std(axis=0)):
            return True
    return False


def compute_background_nll(levels: NDArray, stds: tuple[float, ...]) -> NDArray:
    """Return the negative log likelihood of each level as background, up to a constant.

    The model is a Gaussian mixture: about the recent mean with each of `stds`, about the previous level, and broad.
    """
    previous, max_std = np.append(levels[0], levels[:-1]), max(stds)
    kernel = np.ones(_HISTORY_LENGTH) / _HISTORY_LENGTH
    recent = np.convolve(np.pad(previous, (_HISTORY_LENGTH - 1, 0), "edge"), kernel, "valid")
    components = [*((recent, std) for std in stds), (previous, max_std), (recent, levels.std() + max_std)]
    log_densities = [-(((levels - mean) / std) ** 2) / 2 - np.log(std) for mean, std in components]
    return np.log(len(components)) - np.logaddexp.reduce(log_densities)


class _StructureScorer(RunScorer):
    def score_structure(self, run: NDArray) -> float:
        """Return the nats that image structure adds to the approximate score. Dense masks' modes already include it."""
        if not self._likelihood.uses_diagonal_approximation:
            return 0.0
        _, residuals, noise_fit = fit_mean_and_offset(self._likelihood, run[None] / estimate_robust_scale(run))
        return max(0.0, ImageStatistics(self._likelihood.mode_block, residuals[0], noise_fit, 0).structure_score)

    @property
    def has_local_masks(self) -> bool:
        return self._likelihood.index_map.has_local_masks

    def score_images(self, runs: NDArray) -> NDArray:
        """Return each run's log density, with a total variation (TV) prior where the modes ignore correlations.

        `runs` are in units of the smallest noise that may be fitted. Nothing is randomized, and the TV has a periodic
        boundary, so translated images have equal scores.
        """
        likelihood = ResidualLikelihood(self._likelihood.index_map, 1.0, self._likelihood)
        costs, residuals, mode_fit = fit_mean_and_offset(likelihood, runs)
        if not likelihood.uses_diagonal_approximation:
            return -self._scale_cost(costs, 1.0)
        if self.has_local_masks:  # the TV replaces the modes' density, which varies widely with an object's position
            costs = costs - mode_fit.nll
        modes = likelihood.modes
        images = modes.synthesize_images(to_float32(residuals * modes.noise_variance.value**0.5))
        magnitudes = np.sqrt(sum((images - np.roll(images, 1, axis)) ** 2 for axis in (1, 2)))
        return -self._scale_cost(costs, 1.0) - modes.rank * np.log(magnitudes.mean(axis=(1, 2), dtype=float) + 1e-30)


class RunLikelihood:
    """Scores levels as runs of `patterns`, ignoring any leading calibration frames.

    In the methods, `runs` is (runs, frames) and `run` is (frames,): levels in display order.
    """

    def __init__(self, patterns: Patterns, playlist: Playlist) -> None:
        self.patterns, self.playlist = patterns, playlist
        self.calibration_frame_count = 2 * playlist.calibration
        self.prefix_length = min(playlist.frames, self.calibration_frame_count + max(2, patterns.frames_per_pattern))
        """The frames up to the end of the first pattern. They go from all on to all off, but are no pause."""
        mask_count = patterns.frames_per_pattern if patterns.tiles is None else len(patterns.tiles)
        self.group_size = (1 + playlist.split) * mask_count
        """The frames of one pattern or of one block: the smallest shift that can leave the image intact."""
        self._length = playlist.frames - self.calibration_frame_count
        self._trends, self._head_length = _build_trend_basis(self._length), min(_MAX_HEAD_LENGTH, self._length)

    def _predict_levels(self, image: NDArray) -> NDArray:
        """Return the levels that `image` gives after the calibration frames."""
        order = self.playlist.order or slice(None)
        readings = self.patterns.measure(image[None])[0, order]
        if not self.playlist.split:
            return readings
        light = self.patterns.light(image[None])[0, order]
        return np.stack([light + readings, light - readings], axis=1).ravel()

    @cached_property
    def _head_bases(self) -> tuple[NDArray, NDArray]:
        """Orthonormal bases, over the head of a run, of the trends and of what coarse scenes add to them."""
        frequencies, length = range(_COARSE_FREQUENCY_COUNT), self._head_length
        rows, columns = (np.cos(np.pi * np.outer(frequencies, np.arange(n) + 0.5) / n) for n in self.patterns.shape)
        scenes = np.stack([self._predict_levels(np.outer(u, v))[:length].copy() for u in rows for v in columns], axis=1)
        trends = _build_trend_basis(length)
        basis, singular_values, _ = np.linalg.svd(scenes - trends @ (trends.T @ scenes), full_matrices=False)
        return trends, basis[:, singular_values > 1e-6 * float(np.linalg.norm(scenes))]

    @cached_property
    def _uniform_response(self) -> NDArray:
        """The levels of a uniform scene, and the weights that estimate a scene's mean independently of the trends."""
        levels = self._predict_levels(np.ones(self.patterns.shape))
        detrended = levels - self._trends @ (self._trends.T @ levels)
        return np.stack([levels, detrended / (detrended @ detrended + 1e-9 * levels @ levels + 1e-300)])

    @cached_property
    def _scorer(self) -> _StructureScorer:
        return _StructureScorer(self.patterns, replace(self.playlist, calibration=False))

    @property
    def has_local_masks(self) -> bool:
        """Whether a typical mask covers a small part of the scene, as with raster, block and Haar patterns."""
        return self._scorer.has_local_masks

    def compute_matched_filter(self, levels: NDArray) -> NDArray:
        """Return, for every start index in `levels`, the fraction of a run's variance that a coarse scene explains."""
        from scipy import fft

        start_count, head = len(levels) - self._length + 1, self._head_length
        levels = levels[: start_count + head - 1]
        levels, size = levels - np.median(levels), fft.next_fast_len(len(levels), real=True)
        spectrum, squares = fft.rfft(levels, size), np.append(0, np.cumsum(levels**2))
        trend_energy, scene_energy = (
            sum((fft.irfft(spectrum * fft.rfft(row, size).conj(), size)[:start_count] ** 2 for row in basis.T), 0.0)
            for basis in self._head_bases
        )
        detrended_energy = squares[head:] - squares[:-head] - trend_energy
        magnitude = np.abs(detrended_energy)
        return scene_energy / (magnitude + 1e-12 * squares[-1] + 1e-300)

    def _compute_coarse_log_ratio(self, runs: NDArray) -> NDArray:
        """Return the penalized log likelihood ratio of a coarse scene with a trend to white noise, over the head."""
        head, basis = runs[:, : self._head_length], np.hstack(self._head_bases)
        centered = head - head.mean(axis=1, keepdims=True)
        residuals = centered - centered @ basis @ basis.T + head.mean(axis=1, keepdims=True)
        dof, penalty = max(0, self._head_length - basis.shape[1]), _PARAMETER_NATS * basis.shape[1]
        return dof / 2 * (_compute_log_variance(head) - _compute_log_variance(residuals)) - penalty

    def compute_log_density(self, runs: NDArray, use_structure: bool = False) -> NDArray:
        """Return each run's log density under the best of three models: a coarse scene, any scene, or one with a trend.

        `use_structure` adds the image's structure score, which is slower but alone detects a shift among fine patterns.
        """
        runs = runs[:, -self._length :]
        coarse = _compute_noise_log_density(runs) + self._compute_coarse_log_ratio(runs)
        variants = np.stack([runs, self._remove_trends(runs)])
        densities = -self._scorer.compute_approximate_scores(variants.reshape(2 * len(runs), -1)).reshape(2, -1)
        densities[1] -= _PARAMETER_NATS * (self._trends.shape[1] - 1)
        best_variants = variants[densities.argmax(axis=0), np.arange(len(runs))]
        structure_scores = [self._scorer.score_structure(run) for run in best_variants] if use_structure else 0
        scene_density = densities.max(axis=0) + structure_scores
        return np.maximum(coarse, scene_density)

    def _remove_trends(self, runs: NDArray) -> NDArray:
        """Return `runs` minus the polynomial trends that the scene's mean does not explain."""
        (uniform, mean_weights), trends = self._uniform_response, self._trends[:, 1:]
        return runs - (runs - np.outer(runs @ mean_weights, uniform)) @ trends @ trends.T

    def score_alignments(self, runs: NDArray, noise_floor: float) -> NDArray:
        """Return the log density, up to a constant, of runs that are different alignments of one series of levels.

        `noise_floor` is the smallest standard deviation that the model may fit, in the units of the levels.
        """
        runs = runs[:, -self._length :] / noise_floor
        scores = self._scorer.score_images(runs)
        if self.has_local_masks:  # a trend is then part of the scene
            return scores
        detrended_scores = self._scorer.score_images(self._remove_trends(runs))
        return np.maximum(scores, detrended_scores - _PARAMETER_NATS * (self._trends.shape[1] - 1))

    def compute_log_ratio(self, runs: NDArray, use_structure: bool = False) -> NDArray:
        """Return `compute_log_density` minus the log density as white noise."""
        return self.compute_log_density(runs, use_structure) - _compute_noise_log_density(runs[:, -self._length :])

    def compute_robust_log_ratio(self, run: NDArray) -> float:
        """Return the non-negative log likelihood ratio after removing the trend, outliers and short periodic terms.

        Otherwise one background step before a series of blanks would score well as a uniform scene, and alternating
        light and blank would score well as complementary pairs.
        """
        trends = _build_trend_basis(len(run))
        residuals = run - trends @ (run.clip(*np.quantile(run, [0.02, 0.98])) @ trends)
        limit = _OUTLIER_SIGMAS * np.quantile(np.abs(residuals), 0.68)
        residuals, phases = residuals.clip(-limit, limit), np.arange(len(run)) % _COMMON_PERIOD
        phase_means = np.bincount(phases, residuals) / np.bincount(phases)
        residuals -= phase_means[phases]
        return max(0.0, self.compute_log_ratio(residuals[None], use_structure=True).item())

    def has_image_evidence(self, run: NDArray) -> bool:
        """Return whether `run` is more probable as a scene than as heavy-tailed noise, white or autoregressive."""
        run = run[-self._length :]
        run = (run - np.median(run)) / (run.std() + 1e-300)
        padded = np.pad(run, (_HISTORY_LENGTH, 0))
        history = sliding_window_view(padded[:-1], _HISTORY_LENGTH)
        innovations = run - history @ np.linalg.lstsq(history, run, rcond=None)[0]
        noise_fit = StudentTModel(np.ones((1, len(run)))).fit_residuals(np.stack([run, innovations]) ** 2 + 1e-12)
        log_ratio = self.compute_log_density(run[None], use_structure=True) + noise_fit.nll.min()
        return bool(log_ratio > MARGIN_NATS + len(run) * _SAMPLING_NATS)

    def _has_structure(self, run: NDArray) -> bool:
        return bool(self._scorer.score_structure(run) > MIN_STRUCTURE_SCORE)

    def is_valid_run(self, run: NDArray) -> bool:
        """Return whether `run` gives a structured image or, like a grating or a speckle, fits the patterns closely."""
        run = run[self.calibration_frame_count :]
        if _is_oversampled(run):  # pairs of unequal brightness look oversampled too
            return self._has_structure(run) and self.compute_robust_log_ratio(run) > 2 * MARGIN_NATS
        is_good_fit = self.compute_log_ratio(run[None]).item() > 2 * MARGIN_NATS + len(run) * _UNSTRUCTURED_NATS
        if is_good_fit or self._has_structure(run) or self.has_image_evidence(run):
            return True
        return self._scorer.has_structure(run)  # slow, since it fits every disturbance

    def has_distinct_scenes(self, runs: NDArray) -> bool:
        """Return whether any run still contains an image after regression on the trends and on the mean run."""
        runs = runs[:, self.calibration_frame_count :]
        mean = runs.mean(axis=0)
        basis = np.linalg.qr(np.hstack([self._trends, self._trends[:, :3] * (mean - mean.mean())[:, None]]))[0]
        residuals = runs - runs @ basis @ basis.T
        largest = residuals[np.argsort(-residuals.var(axis=1))[:_MAX_COMPARED_RUNS]]
        return any(self.has_image_evidence(run) for run in largest if run.var() > 1e-12 * runs.var())  # above rounding
