"""Local search for the most probable assignment of frames to slots, and the probability that it is wrong.

A run is an array of slot indices, one for each frame. Its score is the log posterior, in nats and up to a constant, of
the frames as an image, of the skipped slots as pauses, and of the other slots as background.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.timing.likelihood import DITHER, MARGIN_NATS, RunLikelihood
from singlepixel.timing.pause_detection import SlotSeries, find_intervals
from singlepixel.timing.upload_segments import UploadSegments

_PAUSE_NATS = 9.0
"""The negative log prior of a pause: one of about a thousand positions, and one of about eight lengths."""
_ACTIVE_PAUSE_SLOT_NATS = 3.0
"""The negative log prior of a slot in a pause that is neither dark nor holding a frame."""
_EQUAL_LEVEL_SIGMAS = 3 * 2**0.5
"""Two estimates of one level differ by more than this many noise deviations with probability 0.003."""
_BOUNDARY_LENGTH = 32
"""The slots on each side of a run in which steps are counted: several times a pause that could pass for frames."""
_MAX_PARTIAL_LENGTH = 8
"""The longest pause that is tried inside a longer idle interval, and the longest shift that is tried exhaustively."""
_BATCH_VALUE_COUNT, _MIN_BATCH_SIZE = 2**18, 24
"""The levels, and at least the runs, that one iteration scores."""
_MAX_ITERATIONS = 16
"""Equal pauses need one iteration. A pause among the many equal levels of a long run needs one for each halving."""
_TEMPERATURE = 2.0
"""Divides scores before they become probabilities: the modes' density and the sharpness partly count the same data."""
_NEGLIGIBLE_STEP_ENERGY = 0.02
"""Changing each reading by this fraction of a squared step, on average, costs under 0.2 dB at 25% sampling."""


@dataclass(frozen=True)
class Alignment:
    """The most probable run, and its strongest competitor that would give a different image."""

    run: NDArray
    alternative: NDArray | None = None
    """None unless its score is within half of `MARGIN_NATS`."""
    error_probability: float = 0.0
    """The posterior probability of all such competitors."""


def _interleave_iterables(*iterables: Iterable[NDArray]) -> Iterator[NDArray]:
    """Yield from each of `iterables` in turn, so that a batch contains every kind of move."""
    iterators = deque(map(iter, iterables))
    while iterators:
        if (item := next(iterator := iterators.popleft(), None)) is not None:
            yield item
            iterators.append(iterator)


def _encode_run(run: NDArray) -> bytes:
    """Return a dictionary key for `run`, whose size depends only on its number of pauses."""
    segments = UploadSegments.from_slots(run)
    return np.array([segments.starts, segments.lengths], np.int64).tobytes()


def _decode_run(key: bytes) -> NDArray:
    starts, lengths = np.frombuffer(key, np.int64).reshape(2, -1)
    return UploadSegments(starts, lengths).to_slots(int(lengths.sum()))


def _find_frames_after_pauses(run: NDArray) -> list[int]:
    is_pause = np.diff(run) > 1
    return (1 + np.flatnonzero(is_pause)).tolist()


def _compute_step_nll(is_step: NDArray) -> float:
    """Return the negative log probability of Bernoulli trials whose rate has a uniform prior."""
    step_count = np.count_nonzero(is_step)
    indices = np.arange(1, step_count + 1)
    return float(np.log((len(is_step) - step_count + indices) / indices).sum())


class RunAligner:
    """Refines the start and the pauses of `initial_run`. With `is_start_known`, its first slot is fixed."""

    def __init__(
        self, likelihood: RunLikelihood, slots: SlotSeries, initial_run: NDArray, is_start_known: bool
    ) -> None:
        self._likelihood, self._is_start_known, self._frame_count = likelihood, is_start_known, len(initial_run)
        # Only the slots within one run's length take part, so the cost does not grow with the recording.
        self._origin = max(0, initial_run[0] - len(initial_run))
        region = slice(self._origin, initial_run[-1] + 1 + len(initial_run))
        self._levels, self._initial_run = slots.levels[region], initial_run - self._origin
        self._jumps, self._noise, self._step = slots.jumps - self._origin, slots.noise, slots.mean_step
        self._tolerance = slots.compute_tolerance(_EQUAL_LEVEL_SIGMAS)
        self._is_held = np.abs(np.diff(self._levels, prepend=np.inf)) <= self._tolerance
        self._is_dark = self._find_dark_slots()
        self._is_idle = self._is_held | self._is_dark
        self._background_nll = self._compute_background_nll(slots.log_odds[region])
        value_count = max(len(initial_run), likelihood.patterns.pixels // 4)
        self._batch_size = max(_MIN_BATCH_SIZE, _BATCH_VALUE_COUNT // value_count)

    def _find_dark_slots(self) -> NDArray:
        """Return a mask of the slots at the level of a plateau just before or after the run."""
        is_dark = np.zeros(len(self._levels), bool)
        for slot in (self._initial_run[0] - 1, self._initial_run[-1] + _MAX_PARTIAL_LENGTH):
            slot = np.clip(slot, 0, len(is_dark) - 1)
            if self._is_held[slot]:
                is_dark |= np.abs(self._levels - self._levels[slot]) <= self._tolerance
        return is_dark

    def _compute_background_nll(self, log_odds: NDArray) -> NDArray:
        """Return each slot's negative log density as no frame: Gaussian if it is idle, else Cauchy about the last."""
        steps = np.diff(self._levels, prepend=self._levels[0])
        scales = np.array([[self._step], [self._step + self._levels.std()]])
        active_nll = -np.log(np.mean(scales / (np.pi * (scales**2 + steps**2)), axis=0))
        idle_nll = np.log(np.hypot(DITHER * self._step, self._noise) * (2 * np.pi * math.e) ** 0.5)
        return np.where(self._is_idle, idle_nll, active_nll + log_odds)  # an idle slot may have no edge to give a phase

    def _score_timing(self, run: NDArray) -> float:
        """Return the part of the score that needs no image: the background, the pauses and the run's boundaries."""
        pause_count = UploadSegments.from_slots(run).irregular_pause_count
        first, last = run[0], run[-1]
        is_span_active, is_frame_active = ~self._is_idle[first : last + 1], ~self._is_idle[run]
        active_count = int(np.count_nonzero(is_span_active) - np.count_nonzero(is_frame_active))
        score = self._background_nll[run[self._likelihood.calibration_frame_count :]].sum()
        score -= _PAUSE_NATS * pause_count + _ACTIVE_PAUSE_SLOT_NATS * max(active_count, 0)
        # The light may change as the run begins and ends. Steps just beyond those suggest frames that were left out.
        before, after = self._is_held[1:first][-_BOUNDARY_LENGTH:], self._is_held[last + 2 :][:_BOUNDARY_LENGTH]
        return float(score - _compute_step_nll(~before) - _compute_step_nll(~after))

    def _is_delimited(self, run: NDArray) -> bool:
        """Return whether the slots of `run` are exactly those that are not dark, which leaves no choice."""
        first, last = run[0], run[-1]
        before, after = self._is_dark[:first][-_BOUNDARY_LENGTH:], self._is_dark[last + 1 :][:_BOUNDARY_LENGTH]
        lit_slots = np.append(first, run[self._likelihood.prefix_length :])
        is_lit = not self._is_dark[lit_slots].any()
        return bool(is_lit and np.ptp(run) == len(run) - 1 and before.all() and after.all())

    def _extend_run(self, run: NDArray) -> NDArray:
        """Return `run` with all the slots before and after it."""
        return np.concat([np.arange(run[0]), run, np.arange(run[-1] + 1, len(self._levels))])

    def _iter_anchored_runs(self, active: NDArray, run: NDArray) -> Iterator[NDArray]:
        """Yield the runs of `active` slots that keep the first slot of `run`, and then its last."""
        yield active[np.searchsorted(active, run[0]) :][: self._frame_count]
        yield active[: np.searchsorted(active, run[-1], "right")][-self._frame_count :]

    def _iter_offsets(self) -> Iterator[int]:
        """Yield offsets in slots, of both signs and the smallest first: whole patterns or blocks, and single slots."""
        near, far = np.arange(1, _MAX_PARTIAL_LENGTH + 1), np.arange(1, _BOUNDARY_LENGTH + 1)
        distances = np.append(np.stack([near * self._likelihood.group_size, near], axis=1), far)
        return (sign * distance for distance in dict.fromkeys(distances.tolist()) for sign in (-1, 1))

    def _iter_shifts(self, run: NDArray) -> Iterator[NDArray]:
        """Yield `run` with other starts and the same pause slots."""
        active = self._extend_run(run)
        return (
            active[first:][: self._frame_count] for offset in self._iter_offsets() if (first := run[0] + offset) >= 0
        )

    def _find_idle_intervals(self, run: NDArray) -> NDArray:
        """Return the (count, 2) first frame and length of each dark or held interval of `run`, by position."""
        intervals = []
        for is_idle in (self._is_held[run], self._is_dark[run]):
            is_idle[: self._likelihood.prefix_length] = False
            is_constant = is_idle[1:] == is_idle[:-1]
            starts, lengths = find_intervals(is_constant)
            all_intervals, is_selected = np.stack([starts, lengths], axis=1), is_idle[starts]
            intervals.append(all_intervals[is_selected])
        return np.unique(np.concat(intervals), axis=0)

    def _iter_pause_candidates(self, run: NDArray) -> Iterator[NDArray]:
        """Yield (first frame, length) of whole idle intervals, the longest first, alternating with parts of them."""
        intervals = np.random.default_rng(0).permutation(self._find_idle_intervals(run))  # spreads a truncated batch
        intervals = intervals[np.argsort(-intervals[:, 1], kind="stable")]
        parts = (
            np.array([frame, part_length])
            for frame, length in intervals
            for part_length in range(1, min(length, _MAX_PARTIAL_LENGTH + 1))
        )
        return _interleave_iterables(intervals, parts)

    def _iter_insertions(self, run: NDArray) -> Iterator[NDArray]:
        """Yield `run` with one more pause."""
        active = self._extend_run(run)
        for frame, length in self._iter_pause_candidates(run):
            yield from self._iter_anchored_runs(np.delete(active, run[0] + frame + np.arange(length)), run)

    def _build_periodic_run(self, start: int, upload_length: int, pause_length: int) -> NDArray:
        frames = np.arange(self._frame_count)
        return start + frames + pause_length * (frames // upload_length)

    def _iter_periodic_runs(self, run: NDArray) -> Iterator[NDArray]:
        """Yield runs with equal uploads and equal pauses, of which the first is an idle interval."""
        slots = run[0] + np.arange(self._frame_count)
        contiguous = np.minimum(slots, run[-1])
        for upload_length, pause_length in self._iter_pause_candidates(contiguous):
            if 2 * upload_length < self._frame_count:
                yield self._build_periodic_run(run[0], upload_length, pause_length)

    def _iter_periodic_variants(self, run: NDArray) -> Iterator[NDArray]:
        """Yield runs that repeat the first pause of `run`, after moving either that pause or the start.

        Moving one pause at a time would make the uploads unequal, and the prior would reject each step.
        """
        for frame in _find_frames_after_pauses(run)[:1]:
            pause_length = run[frame] - run[frame - 1] - 1
            for offset in self._iter_offsets():
                if frame - offset >= self._likelihood.prefix_length:
                    yield from (
                        self._build_periodic_run(run[0] + shift, frame - offset, pause_length) for shift in (0, offset)
                    )

    def _iter_relocations(self, run: NDArray) -> Iterator[NDArray]:
        """Yield `run` with one pause removed, and then moved to idle intervals at doubling distances."""
        active, intervals = self._extend_run(run), self._find_idle_intervals(run)

        def iter_pause_moves(frame: int) -> Iterator[NDArray]:
            pause = np.arange(run[frame - 1] + 1, run[frame])
            restored = np.insert(active, run[0] + frame, pause)
            yield from self._iter_anchored_runs(restored, run)
            targets = intervals[intervals[:, 1] >= len(pause), 0]
            earlier, later = targets[targets < frame][::-1], targets[targets >= frame] + len(pause)
            for rank in 2 ** np.arange(len(targets).bit_length()) - 1:
                for target in (*earlier[rank : rank + 1], *later[rank : rank + 1]):
                    yield np.delete(restored, run[0] + target + np.arange(len(pause)))[run[0] :][: self._frame_count]

        return _interleave_iterables(*map(iter_pause_moves, _find_frames_after_pauses(run)))

    def _iter_neighbors(self, run: NDArray) -> Iterator[NDArray]:
        edits = UploadSegments.from_slots(run, self._jumps).iter_neighbors()
        return _interleave_iterables(
            (segments.to_slots(self._frame_count) for segments in edits),
            self._iter_relocations(run),
            self._iter_insertions(run),
            self._iter_periodic_runs(run),
            self._iter_periodic_variants(run),
            () if self._is_start_known else self._iter_shifts(run),
        )

    def _is_feasible(self, run: NDArray) -> bool:
        is_inside = len(run) == self._frame_count and run[0] >= 0 and run[-1] < len(self._levels)
        return is_inside and not (self._is_start_known and run[0] != self._initial_run[0])

    def _score_neighborhood(self, run: NDArray, scores: dict[bytes, float]) -> None:
        """Add `run` and one batch of its unscored neighbors to `scores`, whose keys are from `_encode_run`."""
        # This prunes runs that skip many active slots or leave out many frames, before their images are computed.
        batch, min_timing_score = dict[bytes, float](), self._score_timing(run) - 3 * MARGIN_NATS
        for neighbor in islice(chain([run], self._iter_neighbors(run)), 8 * self._batch_size):
            if not self._is_feasible(neighbor) or (key := _encode_run(neighbor)) in scores or key in batch:
                continue
            if (timing_score := self._score_timing(neighbor)) > min_timing_score:
                batch[key] = timing_score
            if len(batch) == self._batch_size:
                break
        if batch:
            runs = np.array([_decode_run(key) for key in batch])
            image_scores = self._likelihood.score_alignments(self._levels[runs], DITHER * self._step)
            scores.update(zip(batch, image_scores + list(batch.values()), strict=True))

    def _is_image_changed(self, run: NDArray, other: NDArray) -> bool:
        """Return whether the levels of two runs differ by enough to change the image."""
        differences = self._levels[run] - self._levels[other]
        changes = np.abs(differences)
        energy = np.mean(changes**2 * (changes > self._tolerance))
        return bool(energy > self._noise**2 + _NEGLIGIBLE_STEP_ENERGY * self._step**2)

    def find_alignment(self) -> Alignment:
        """Return the result of hill climbing from the initial run, with slot indices in the whole recording."""
        if self._is_delimited(run := self._initial_run):
            return Alignment(run + self._origin)
        scores: dict[bytes, float] = {}
        for _ in range(_MAX_ITERATIONS):
            self._score_neighborhood(run, scores)
            run_score, best_key = scores[_encode_run(run)], max(scores, key=scores.__getitem__)
            if scores[best_key] < run_score + 1:
                break
            previous, run = run, _decode_run(best_key)
        else:  # not converged, so that no alignment is reliable
            return Alignment(run + self._origin, previous + self._origin, 1.0)
        plausible = {key: score - run_score for key, score in scores.items() if score > run_score - MARGIN_NATS}
        competitors = {key: gain for key, gain in plausible.items() if self._is_image_changed(run, _decode_run(key))}
        if max(competitors.values(), default=-np.inf) < -MARGIN_NATS / 2:
            return Alignment(run + self._origin)
        wrong, total = (np.exp(np.array([*gains.values()]) / _TEMPERATURE).sum() for gains in (competitors, plausible))
        alternative = _decode_run(max(competitors, key=competitors.__getitem__))
        return Alignment(run + self._origin, alternative + self._origin, float(wrong / total))
