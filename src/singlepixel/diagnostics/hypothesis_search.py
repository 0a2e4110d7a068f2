"""Greedy search over wiring hypotheses (lag, order, pairing, phase steps), each with its own disturbance fit."""

from functools import cache
from itertools import combinations, product
from typing import Any

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.base import WiringModel
from singlepixel.diagnostics.corrections import Corrections
from singlepixel.diagnostics.cross_validation import compute_prediction_gain
from singlepixel.diagnostics.image_prior import MIN_LOG_TV_RATIO, MIN_STRUCTURE_SCORE, ImageStatistics
from singlepixel.diagnostics.likelihood import ResidualLikelihood
from singlepixel.diagnostics.models import FAULT_MODELS
from singlepixel.diagnostics.regression import CHUNK_SIZE, DisturbanceFit
from singlepixel.diagnostics.scoring import fit_mean_and_offset
from singlepixel.diagnostics.stepwise_selection import fit_initial_model, select_terms
from singlepixel.diagnostics.term_validation import validate_terms
from singlepixel.diagnostics.terms import MAX_PREDICTION_LOSS, STRICT_PREDICTION_GAIN
from singlepixel.errors import InputError

_MAX_GREEDY_STEPS = 3
"""Enough for two faults, and one step back from a nearly correct hypothesis."""
_MARGIN_NATS, _MARGIN_NATS_PER_SAMPLE = 20.0, 0.02
"""The gain that each changed keyword must bring. The prior's misfit to a real scene grows with the sample count."""
_MIN_CONCLUSIVE_LENGTH = 2**11
"""In a run this long, another order or a lag shuffles so many fine modes that no structure remains."""
_WIRING_MODELS = [model for model in FAULT_MODELS if isinstance(model, WiringModel)]


def _is_conclusive(fit: DisturbanceFit) -> bool:
    """Return whether the image is so clearly a scene that an expensive search can be skipped."""
    is_testable, image = fit.likelihood.uses_diagonal_approximation and fit.has_gaussian_redundancy, fit.image
    is_sharp = is_testable and image.log_tv_ratio > MIN_LOG_TV_RATIO and image.structure_score > 2 * MIN_STRUCTURE_SCORE
    return is_sharp and image.has_one_sign


class _HypothesisSearch:
    """The state of the search: `baseline` is the fit under the user's wiring, and `best` the best accepted one."""

    def __init__(self, likelihood: ResidualLikelihood, samples: NDArray, raw_samples: NDArray) -> None:
        self._samples, self._raw_samples, self._visited = samples, raw_samples, set[Corrections]()
        self.baseline = self.best = self._fit_wiring(likelihood)
        self.validate_fit = cache(validate_terms)

    def _fit_wiring(self, likelihood: ResidualLikelihood) -> DisturbanceFit:
        self._visited.add(likelihood.index_map.corrections)
        return select_terms(fit_initial_model(likelihood, self._samples, self._raw_samples))

    def _is_changed(self, model: WiringModel, wiring: Corrections) -> bool:
        return wiring.get(model.keywords[0]) != self.baseline.index_map.corrections.get(model.keywords[0])

    def _normalize_cost(
        self, likelihood: ResidualLikelihood, cost: float, image: ImageStatistics, weight: float
    ) -> float:
        """Return `cost` in nats per sample, with the image's structure and `weight` times the wiring's penalty."""
        if likelihood.uses_diagonal_approximation:
            cost -= max(image.structure_score, 0)
        margin = _MARGIN_NATS / self.baseline.likelihood.effective_count + _MARGIN_NATS_PER_SAMPLE
        change_count = sum(self._is_changed(model, likelihood.index_map.corrections) for model in _WIRING_MODELS)
        return cost / likelihood.effective_count + weight * margin * change_count

    def _estimate_cost(self, likelihood: ResidualLikelihood, samples: NDArray) -> float:
        """Return an approximate cost, with only the mean and the offset fitted, and with half of the penalty."""
        nll, residuals, fit = fit_mean_and_offset(likelihood, likelihood.index_map.to_time_series(samples)[None])
        image = ImageStatistics(likelihood.mode_block, residuals[0], fit, 0)
        return self._normalize_cost(likelihood, nll.item(), image, 0.5)

    def _screen_wirings(self, wirings: list[Corrections]) -> list[ResidualLikelihood]:
        """Return the one of `wirings` that most lowers the approximate cost, without and with the current corrections.

        Both are needed, since the spikes of a wrong wiring may be valid samples at the wrong index.
        """
        fit, likelihood, winners = self.best, self.best.likelihood, dict[int, ResidualLikelihood]()
        variants = [self._samples] + [fit.corrected_series[: len(self._samples)]] * bool(fit.selected_terms)
        costs = [self._estimate_cost(likelihood, samples) for samples in variants]
        for wiring in wirings:
            try:
                likelihood = likelihood.copy_with_wiring(wiring)
            except InputError:  # the wiring cannot apply to these patterns or this sample count
                continue
            for index, samples in enumerate(variants):
                if (cost := self._estimate_cost(likelihood, samples)) < costs[index]:
                    costs[index], winners[index] = cost, likelihood
        return list(dict.fromkeys(winners.values()))

    def _is_supported(self, candidate: DisturbanceFit, is_faulty: bool = False) -> bool:
        """Return whether `candidate` predicts held-out readings clearly better than the baseline.

        It need only not lose if the baseline `is_faulty`, or has a more negative image.
        """
        fit, reference = self.validate_fit(candidate), self.validate_fit(self.baseline)
        if not reference.likelihood.has_redundancy and reference.image.has_point_source:
            return False  # the learned prior cannot predict it, and many wirings give some other point
        is_faulty |= reference.image.has_worse_signs(fit.image)
        return compute_prediction_gain(fit, reference) > (-MAX_PREDICTION_LOSS if is_faulty else STRICT_PREDICTION_GAIN)

    def try_changes(self, start: Corrections, changes: list[dict[str, Any]]) -> bool:
        """Evaluate each of `changes` to the wiring `start`, update `best`, and return whether it improved."""
        wirings, previous_best = [w for w in map(start.merged, changes) if w not in self._visited], self.best
        for candidate in map(self._fit_wiring, self._screen_wirings(wirings)):
            cost, best_cost = (self._normalize_cost(f.likelihood, f.cost, f.image, 1) for f in (candidate, self.best))
            if cost < best_cost and self._is_supported(candidate):
                self.best = candidate
        return self.best is not previous_best

    def run_greedy_search(self) -> None:
        """Apply the best single change until none improves the cost. Correcting one fault can reveal the next."""
        for _ in range(_MAX_GREEDY_STEPS):
            changes = [change for model in _WIRING_MODELS for change in model.generate_hypotheses(self.best.index_map)]
            if not self.try_changes(self.best.index_map.corrections, changes):
                return

    def refine_best(self, model: WiringModel) -> None:
        """Apply `model.refine_hypothesis`, if the result passes cross-validation."""
        wiring = self.best.index_map.corrections
        if not (changes := model.refine_hypothesis(self.best, self._is_changed(model, wiring))):
            return
        candidate = self._fit_wiring(self.best.likelihood.copy_with_wiring(wiring.merged(changes)))
        old, new = self.validate_fit(self.best), self.validate_fit(candidate)
        # Equivalent orders have equal costs. A wrapped lag is only better if the samples that it adds are valid.
        is_better = new.cost < old.cost and len(new.imputed_indices) < len(old.imputed_indices)
        is_faulty = self.best is not self.baseline or self.best.mean_term.value < 0
        if (is_better or "wrap" not in changes) and self._is_supported(candidate, is_faulty):
            self.best = candidate


def select_wiring_hypothesis(likelihood: ResidualLikelihood, samples: NDArray, raw_samples: NDArray) -> DisturbanceFit:
    """Return the validated fit under the most probable wiring, which is usually that of `likelihood`.

    `samples` are calibrated and normalized. If single changes leave an implausible image, pairs of changes are tried.
    """
    search, index_map = _HypothesisSearch(likelihood, samples, raw_samples), likelihood.index_map
    is_long = len(samples) >= _MIN_CONCLUSIVE_LENGTH and index_map.patterns.tiles is None
    if not (is_long and _is_conclusive(search.baseline)):
        search.run_greedy_search()
    is_suspect = search.best is not search.baseline or not search.baseline.image.has_one_sign
    if likelihood.uses_diagonal_approximation and is_suspect and not _is_conclusive(search.best):
        changes_by_model = [list(model.generate_hypotheses(index_map)) for model in _WIRING_MODELS]
        pairs = [first | second for lists in combinations(changes_by_model, 2) for first, second in product(*lists)]
        is_affordable = len(pairs) * max(len(samples), index_map.patterns.pixels) <= CHUNK_SIZE
        if is_affordable and search.try_changes(index_map.corrections, pairs):
            search.run_greedy_search()
    for model in _WIRING_MODELS:
        search.refine_best(model)
    return search.validate_fit(search.best)
