"""Segmentation of a recording's slots into the frames of runs, pauses and background."""

from collections.abc import Iterable

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.timing.likelihood import (
    DITHER,
    MARGIN_NATS,
    RunLikelihood,
    compute_background_nll,
    select_first_within_margin,
)
from singlepixel.timing.pause_detection import SlotSeries, generate_pause_hypotheses
from singlepixel.timing.upload_segments import UploadSegments

_BATCH_VALUE_COUNT = 2**17
"""The levels in one batch of approximate scores, which then takes some hundredths of a second."""
_SHORTLIST_SIZE = 6
"""The candidates that pass from one score to a more accurate one. The matched filter errs by only a few slots."""
_SHORTLIST_NATS = 100.0
"""The approximate score detects a shift only from the few frames at its ends, at about a dozen nats each."""
_SEARCH_RADIUS = 2**15
"""The starts tried on each side of the median reliable slot. Any run there will do: the others are found from it."""


class RunFinder:
    """Finds the runs in a series of slots.

    In this class a run is an array of slot indices, one for each frame, and `active` holds the indices of the slots
    that are not idle under one pause hypothesis.
    """

    def __init__(self, likelihood: RunLikelihood, slots: SlotSeries, can_pause: bool) -> None:
        self.likelihood, self.slots, self._frame_count = likelihood, slots, likelihood.playlist.frames
        levels, step = slots.levels, slots.mean_step
        self.levels = levels + DITHER * step * np.random.default_rng(0).standard_normal(len(levels))
        self._background_nll = compute_background_nll(self.levels, (DITHER * step, step)) + slots.log_odds
        self._hypotheses = generate_pause_hypotheses(slots) if can_pause else [np.arange(len(levels))]
        self._batch_size = max(_SHORTLIST_SIZE + 2, _BATCH_VALUE_COUNT // self._frame_count)

    def _score_runs(self, runs: list[NDArray], use_structure: bool = False) -> NDArray:
        """Return each run's log likelihood ratio to the background, with a penalty for each irregular pause."""
        slots = np.array(runs)
        pause_counts = np.array([UploadSegments.from_slots(run).irregular_pause_count for run in runs])
        frame_slots = slots[:, self.likelihood.calibration_frame_count :]
        background_nll = self._background_nll[frame_slots].sum(axis=1)
        log_densities = self.likelihood.compute_log_density(self.levels[slots], use_structure)
        return background_nll + log_densities - MARGIN_NATS * pause_counts

    def _collect_batch(self, runs: Iterable[NDArray]) -> list[NDArray]:
        """Return the first distinct runs that lie entirely inside the recording, up to the batch size."""
        batch: dict[bytes, NDArray] = {}
        for run in runs:
            if len(run) == self._frame_count and run[0] >= 0 and run[-1] < len(self.levels):
                batch.setdefault(run.tobytes(), run)
            if len(batch) == self._batch_size:
                break
        return list(batch.values())

    def _build_run(self, start: int, active: NDArray) -> NDArray:
        """Return the run from slot `start`. It is empty if a pause follows the prefix: `start` is then an idle slot."""
        prefix_end = start + self.likelihood.prefix_length
        rest = active[np.searchsorted(active, prefix_end) :][: self._frame_count - self.likelihood.prefix_length]
        return rest[:0] if len(rest) and rest[0] > prefix_end else np.append(np.arange(start, prefix_end), rest)

    def _build_candidates(self, starts: Iterable[int]) -> list[NDArray]:
        """Return one batch of the runs from each of `starts` under each pause hypothesis."""
        return self._collect_batch(self._build_run(start, active) for start in starts for active in self._hypotheses)

    def _select_shortlist(self, runs: list[NDArray], margin: float = np.inf) -> list[NDArray]:
        """Return the few runs whose approximate score is within `margin` nats of the maximum, the best first."""
        if len(runs) < 2:
            return runs
        scores = self._score_runs(runs)
        ranking = np.argsort(-scores, kind="stable")[: min(_SHORTLIST_SIZE, self._batch_size // 4)]
        return [runs[index] for index in ranking if scores[index] >= scores.max() - margin]

    def _score_starts(self, active: NDArray) -> tuple[NDArray, NDArray]:
        """Return every possible start slot, and its matched-filter score."""
        # The dark calibration frame may have been classified as idle, so starts are counted back from the patterns.
        offset = self.likelihood.calibration_frame_count
        if len(active) < self._frame_count - offset:
            return np.zeros(0, int), np.zeros(0)
        scores = self.likelihood.compute_matched_filter(self.levels[active])
        return active[: len(scores)] - offset, scores

    def _propose_starts(self) -> list[int]:
        """Return the few most probable start slots over all pause hypotheses."""
        proposals, radius = [], self._frame_count + _SEARCH_RADIUS
        for active in self._hypotheses:
            first = max(0, int(np.searchsorted(active, np.median(self.slots.reliable))) - radius)
            starts, scores = self._score_starts(active[first : first + 2 * radius])
            ranked_starts = starts[np.argsort(-scores)[: self._batch_size]]
            proposals += [(rank, start, active) for rank, start in enumerate(ranked_starts)]
        proposals.sort(key=lambda proposal: proposal[0])
        runs = self._collect_batch(self._build_run(start, active) for _, start, active in proposals)
        return list(dict.fromkeys(int(run[0]) for run in self._select_shortlist(runs)))

    def find_best_run(self, start: int | None = None) -> NDArray | None:
        """Return the most probable run, from slot `start` if that is known, or None if no run fits in the recording."""
        starts = self._propose_starts() if start is None else [start]
        if not (runs := self._select_shortlist(self._build_candidates(starts), _SHORTLIST_NATS)):
            return None
        run = runs[int(np.argmax(self._score_runs(runs, use_structure=True)))] if len(runs) > 1 else runs[0]
        # Heavy tails tolerate a few idle slots at one end. Prefer a shifted run that has none.
        if start is None and len(idle := self.find_unexplained_idle_slots(run)):
            shifted = self._build_candidates([run[0] + len(idle) * (1 if idle[0] == run[0] else -1)])
            shortlist = self._select_shortlist(shifted)
            return next((candidate for candidate in shortlist if not len(self.slots.find_idle_end(candidate))), run)
        return run

    def _is_repeat(self, run: NDArray, reference: NDArray) -> bool:
        """Return whether `run` is another run: it resembles `reference`, or has a clock, or gives an image."""
        levels, expected, likelihood = self.levels[run], self.levels[reference], self.likelihood
        if np.mean((levels - expected) ** 2) < expected.var():
            return True
        if self.slots.log_odds[run].sum() > MARGIN_NATS:
            return likelihood.compute_log_ratio(levels[None]).item() > 2 * MARGIN_NATS
        return likelihood.has_image_evidence(levels) and likelihood.compute_robust_log_ratio(levels) > MARGIN_NATS

    def _find_next_run(
        self, last: NDArray, reference: NDArray, starts: NDArray, scores: NDArray, direction: int
    ) -> NDArray | None:
        """Return the repeat of `reference` after `last` (`direction` 1) or before it (-1), if there is one.

        A contiguous run, with or without padding, is preferred. The alternatives are the nearest of `starts`, which
        have the matched-filter `scores`.
        """
        count = self._frame_count
        untried = np.flatnonzero(starts > last[-1] if direction > 0 else starts <= last[0] - count)[::direction]
        origin = last[-1] + 1 if direction > 0 else last[0] - count
        candidates = [origin + direction * gap for gap in sorted({0, self.likelihood.playlist.padding})]
        while True:
            is_near = direction * (starts[untried] - origin) < 0.9 * count  # excludes the starts of the following run
            near, untried = untried[is_near], untried[~is_near]
            ranking = np.argsort(-scores[near])
            shortlist = near[ranking[:_SHORTLIST_SIZE]]
            candidates += starts[shortlist].tolist()
            if runs := [run for run in self._build_candidates(candidates) if direction > 0 or run[-1] < last[0]]:
                # A false pause would gain from the next run's coarse frames, which are very improbable as background.
                penalties = [_SHORTLIST_NATS * (np.ptp(run) >= count > np.ptp(reference)) for run in runs]
                best = runs[select_first_within_margin(self._score_runs(runs) - penalties)]
                if self._is_repeat(best, reference):
                    return best
            if not len(untried):
                return None
            candidates, origin = [], starts[untried[0]]

    def find_repeats(self, reference: NDArray, include_earlier: bool) -> list[NDArray]:
        """Return the runs after `reference` and, with `include_earlier`, those before it."""
        if len(self.levels) < 2 * self._frame_count:
            return []
        scores = np.zeros(len(self.levels) + self.likelihood.calibration_frame_count)  # with room for negative starts
        for active in self._hypotheses:
            if np.array_equal(self._build_run(reference[0], active), reference):
                np.maximum.at(scores, *self._score_starts(active))
        starts = np.flatnonzero(scores[: len(self.levels)] > scores[reference[0]] / 2)
        runs: list[NDArray] = []
        for direction in (1, -1)[: 1 + include_earlier]:
            last, step = reference, direction * (self._frame_count + self.likelihood.playlist.padding)
            while (run := self._find_next_run(last, reference, starts, scores[starts], direction)) is not None:
                # Keep the empty frames of a video, where the runs continue after them on the same grid.
                is_on_grid = (run[0] - last[0]) % step == 0 and last[-1] - last[0] < self._frame_count
                if is_on_grid:
                    runs += [last + shift for shift in range(step, run[0] - last[0], step)]
                runs.append(run)
                last = run
        return runs

    def find_unexplained_idle_slots(self, run: NDArray) -> NDArray:
        """Return the idle slots at one end of `run` that its frames cannot explain. The array may be empty."""
        if len(idle := self.slots.find_idle_end(run)):
            levels = self.levels[run]
            imputed = np.where(np.isin(run, idle), np.median(levels), levels)
            if np.diff(self.likelihood.compute_log_density(np.stack([levels, imputed]))).item() > MARGIN_NATS:
                return idle
        return idle[:0]
