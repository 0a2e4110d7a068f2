"""The method "auto": selection among the network and the regularized solvers, by K-fold cross-validation."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from singlepixel.arrays import Array, NDArray, compute_rms, get_namespace, to_numpy
from singlepixel.atomic_write import PathLike
from singlepixel.inference.hyperparameters import HyperparameterEstimator, SceneEstimate
from singlepixel.patterns import Patterns
from singlepixel.solvers.base import NoiseAwareSolver
from singlepixel.solvers.method_comparison import MethodComparison, compute_white_noise_gains, create_selection_folds
from singlepixel.solvers.sparse import Sparse
from singlepixel.solvers.tv import TV
from singlepixel.solvers.unrolled import UnrolledSolver

ALTERNATIVES: dict[str, TV | Sparse] = {
    "sparse-pixel": Sparse(iterations=300, tolerance=1e-3, basis="pixel", nonnegative=True),
    "tv-nonnegative": TV(iterations=300, tolerance=3e-4, nonnegative=True),
    "sparse-wavelet": Sparse(tolerance=3e-4, basis="wavelet", nonnegative=True),
    "sparse-dct": Sparse(iterations=300, tolerance=3e-4),
}
"""The methods that compete with "best"."""

_MIN_VISIBILITY = {"sparse-pixel": 0.33, "tv-nonnegative": 0.8, "sparse-wavelet": 0.8, "sparse-dct": 0.5}
"""The network's held-out error over that of white noise as large as the alternative's change to its image.

Ordered patterns do not measure the finest scale, so an alternative can predict held-out readings exactly with a far
worse image. If it is right, its change is the network's error, and the ratio is about 1. It is lower for point
emitters, which the network resolves to only a few pixels."""


class _CandidateSet:
    """The `network` and the alternatives for one set of `patterns`. Each alternative is prepared on first use."""

    def __init__(self, patterns: Patterns, network: UnrolledSolver) -> None:
        network.prepare(patterns)
        self._patterns, self.estimator = patterns, HyperparameterEstimator(network.modes)
        self._solvers: dict[str, NoiseAwareSolver] = {"best": network}

    def __getitem__(self, name: str) -> NoiseAwareSolver:
        if name not in self._solvers:
            self._solvers[name] = replace(ALTERNATIVES[name])
            self._solvers[name].prepare(self._patterns)
        return self._solvers[name]


@dataclass
class AutoSolver(NoiseAwareSolver):
    """Returns, for each image, the reconstruction of the method that predicts held-out readings best.

    An alternative replaces "best" only if its RMS prediction error is lower by its factor in `min_error_ratios`, its
    robust loss is significantly lower too, and the network's prediction error is large enough to explain the change.
    """

    name = "auto"
    model: PathLike | None = None
    min_error_ratios: Mapping[str, float] = field(default_factory=lambda: dict.fromkeys(ALTERNATIVES, 1.25))
    is_replacement_only: bool = False
    """For a caller that has the network's images: they need not be computed again if no alternative wins."""

    def prepare(self, patterns: Patterns) -> None:
        self._candidates = _CandidateSet(patterns, UnrolledSolver(model=self.model))
        super().prepare(patterns)
        self.network = self._candidates["best"].network
        self._folds = create_selection_folds(patterns)
        self._noise_gains = compute_white_noise_gains(patterns, self._folds)
        self._fold_candidates: dict[int, _CandidateSet] = {}

    def _compute_residuals(
        self, index: int, names: Iterable[str], readings: Array, estimate: SceneEstimate
    ) -> dict[str, NDArray]:
        """Return each method's (batch, patterns, frames per pattern) prediction errors on fold `index`."""
        fold, patterns = self._folds[index], self.patterns
        if index not in self._fold_candidates:
            network = UnrolledSolver(model=self.model)
            network.checks_patterns = False
            self._fold_candidates[index] = _CandidateSet(patterns.chosen(~fold), network)
        candidates, kept = self._fold_candidates[index], readings[:, np.flatnonzero(~fold)]
        z = candidates.estimator.modes.decode_readings(kept)
        estimate = candidates.estimator.from_coefficients(z, estimate.noise, estimate.is_noise_inferred)
        images = {name: candidates[name](kept - estimate.offset, estimate) for name in names}
        shape = (len(readings), -1, patterns.frames_per_pattern)
        return {name: to_numpy(readings - patterns.measure(x))[:, fold].reshape(shape) for name, x in images.items()}

    def _compare_alternatives(self, readings: Array, estimate: SceneEstimate) -> dict[str, MethodComparison]:
        """Return each alternative's comparison with the network."""
        ratios = self.min_error_ratios if self._folds else {}
        comparisons = {name: MethodComparison(len(readings), self._noise_gains, ratios[name]) for name in ratios}
        for index in range(len(self._folds)):
            if not (names := [name for name, comparison in comparisons.items() if comparison.is_competing.any()]):
                break
            residuals = self._compute_residuals(index, ["best", *names], readings, estimate)
            for name in names:
                comparisons[name].add_fold(residuals["best"], residuals[name])
        return comparisons

    def __call__(self, readings: Array, estimate: SceneEstimate) -> Array:
        # A negative mean indicates an inverted detector, so the constraints apply to the negated scene.
        xp, sign = get_namespace(readings), 1 - 2.0 * (estimate.mean < 0)
        centered = sign * estimate.centered_coefficients
        readings, estimate = sign * readings, replace(estimate, centered_coefficients=centered, mean=abs(estimate.mean))
        comparisons = self._compare_alternatives(readings, estimate)
        choices, best_scores = np.full(len(readings), "best"), np.zeros(len(readings))
        self.batch_info = {"method": choices}
        if self.is_replacement_only and not any(item.compute_scores().any() for item in comparisons.values()):
            return xp.zeros((len(readings), *self.patterns.shape), device=readings.device)
        images = network_images = self._candidates["best"](readings, estimate)
        for name, comparison in comparisons.items():
            if not np.any((scores := comparison.compute_scores()) > best_scores):
                continue
            candidate_images = self._candidates[name](readings, estimate)
            change = to_numpy(compute_rms(candidate_images - network_images)).ravel()
            is_better = (scores > best_scores) & (comparison.network_pixel_error > _MIN_VISIBILITY[name] * change)
            choices, best_scores = np.where(is_better, name, choices), np.where(is_better, scores, best_scores)
            images = xp.where(xp.asarray(is_better, device=readings.device)[:, None, None], candidate_images, images)
        self.batch_info = {"method": choices}
        return sign[..., None] * images
