"""The mapping from recorded samples to the patterns' readings, under one wiring hypothesis."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.corrections import Corrections
from singlepixel.errors import InputError
from singlepixel.patterns import Patterns
from singlepixel.patterns.base import PatternSubset
from singlepixel.patterns.block import BlockPatterns
from singlepixel.preprocessing.display_sequence import Playlist


def truncate_to_complete_patterns(
    patterns: Patterns, playlist: Playlist, sample_count: int, corrections: Corrections
) -> tuple[Patterns, Playlist, int]:
    """Return the patterns that an interrupted run completed, their playlist, and the number of samples they use."""
    stride = (1 + playlist.split) * (2 if corrections.pairing == "pairs" else 1)
    start = corrections.lag + 2 * playlist.calibration
    if (count := (sample_count - start) // stride) >= len(patterns):
        return patterns, playlist, sample_count
    if (count := count - count % patterns.frames_per_pattern) < 1:
        raise InputError(f"{sample_count} reading(s) do not complete one pattern")
    if order := playlist.order[:count]:
        patterns = patterns.subset(np.isin(np.arange(len(patterns)), order)) or PatternSubset(patterns, np.sort(order))
    else:
        patterns = patterns.first(count)
    playlist = replace(playlist, patterns=count, order=np.argsort(np.argsort(order)).tolist(), padding=0)
    return patterns, playlist, min(sample_count, start + stride * count)


@dataclass(eq=False)
class SampleIndexMap:
    """Maps `sample_count` samples in acquisition order to readings, under the wiring keywords in `corrections`.

    Disturbances act on the *time series* of `length` values: the samples, then a placeholder for each frame that a lag
    has left unrecorded. `patterns` are the `declared_patterns` after `order` and `pairing` are applied; pass them as
    `shown_patterns` if they are already known, to avoid building them again.
    """

    declared_patterns: Patterns
    export: Playlist | None
    sample_count: int
    corrections: Corrections
    is_detection_enabled: bool = True
    shown_patterns: Patterns | None = None

    def __post_init__(self) -> None:
        sample_count, corrections = self.sample_count, self.corrections
        self._export = self.export if self.export and not self.export.is_identity else None
        if abs(corrections.lag) >= sample_count:
            raise InputError(f"`lag={corrections.lag}` leaves none of the {sample_count} readings")
        self.patterns = self.shown_patterns or self._build_shown_patterns(self.declared_patterns)
        self.playlist = self._export or Playlist(len(self.patterns))
        self._validate_sample_count()
        indices = np.arange(self.playlist.frames) + corrections.lag
        is_missing = ((indices < 0) | (indices >= sample_count)) & (not corrections.wrap)
        self.length = sample_count + int(is_missing.sum())
        self._frame_indices = np.where(is_missing, sample_count + np.cumsum(is_missing) - 1, indices % sample_count)
        self._reading_order = self._compute_reading_order()
        self.frame_signs = np.array([[1], [-1]])[: 1 + self.playlist.split]
        """The sign with which each row of `sample_indices` enters its reading."""
        self.group_size = self.patterns.frames_per_pattern * (1 + self.playlist.split)
        """The number of consecutive frames that show one pattern."""

    def copy_with_corrections(self, corrections: Corrections) -> "SampleIndexMap":
        """Return the map of the same run under other `corrections`, or raise InputError if they cannot apply."""
        old, new = ((item.order, item.pairing == "pairs", item.transposed) for item in (self.corrections, corrections))
        return replace(self, corrections=corrections, shown_patterns=self.patterns if old == new else None)

    def _build_shown_patterns(self, patterns: Patterns) -> Patterns:
        if self.corrections.pairing == "pairs":
            if self._export:
                raise InputError("`pairing='pairs'` cannot be used with an export, which lists every frame")
            patterns = patterns.in_pairs((self.sample_count - max(self.corrections.lag, 0) + 1) // 2)
        if self.corrections.transposed:
            if not isinstance(patterns, BlockPatterns):
                raise InputError(f"`transposed=True` needs block patterns, not {patterns}")
            patterns = patterns.transpose_masks()
        return patterns.reordered(self.corrections.order) if self.corrections.order else patterns

    def _validate_sample_count(self) -> None:
        count, lag, frames = self.sample_count, self.corrections.lag, self.playlist.frames
        low, high = sorted((count, count - lag))
        if low <= frames <= high or low <= frames + self.playlist.padding <= high:
            return
        actual = f"there are {count} readings" + f" with a lag of {lag}" * (lag != 0)
        raise InputError(f"{actual} but {frames} {'exported frames' if self._export else 'patterns'}")

    def _compute_reading_order(self) -> NDArray:
        """Return the index of each reading in the playlist's output, under `pairing` and `steps`."""
        group_size, order = self.patterns.frames_per_pattern, np.arange(len(self.patterns))
        if self.corrections.pairing == "halves":
            if group_size == 1:
                raise InputError(f"`pairing='halves'` needs patterns in pairs, not {self.patterns}")
            order = order.reshape(group_size, -1).T.ravel()
        if steps := self.corrections.steps:
            if not (phases := [round(phase) for phase in self.patterns.phases]):
                raise InputError(f"`steps=` needs Fourier patterns, not {self.patterns}")
            if sorted(steps) != sorted(phases):
                raise InputError(f"`steps=` must list each of {phases} degrees once, not {list(steps)}")
            order = order.reshape(-1, group_size)[:, np.argsort(steps)[np.argsort(np.argsort(phases))]].ravel()
        return order

    @cached_property
    def sample_indices(self) -> NDArray:
        """The (1, len) index of each reading in the time series; (2, len) if signed masks are split into two frames."""
        playlist = self.playlist
        positions = np.argsort(playlist.order)[self._reading_order] if playlist.order else self._reading_order
        first_frames = 2 * playlist.calibration + (1 + playlist.split) * positions
        frames = first_frames + np.arange(1 + playlist.split)[:, None]
        return self._frame_indices[frames]

    @cached_property
    def pattern_indices(self) -> NDArray:
        """For each sample of the time series, the index of its pattern; a pair or a set of phases counts as one."""
        return self.scatter_readings(np.arange(len(self.patterns)) // self.patterns.frames_per_pattern)

    @property
    def offset_response(self) -> NDArray:
        """The time series of a unit offset. A subtracted all-off frame keeps its offset, which cancels the others'."""
        series = np.ones(self.length)
        series[self._frame_indices[: int(self.playlist.calibration and not self.playlist.split)]] = 0
        return series

    @cached_property
    def uniform_response(self) -> NDArray:
        """The time series of a scene of ones."""
        patterns, frames = self.patterns, self.patterns.sums[None]
        if self.playlist.split:
            frames = (patterns.light(np.ones((1, *patterns.shape))) + self.frame_signs * frames) / 2
        return self.scatter_readings(frames / self.playlist.scale)

    @property
    def gain_options(self) -> tuple[bool, ...]:
        """The identifiable values of `WaveformTerm.is_gain`. Differential readings have no mean to reveal a gain."""
        return (False,) if self.patterns.is_signed and not self.playlist.split else (False, True)

    @cached_property
    def has_local_masks(self) -> bool:
        """Whether a typical mask covers under 10% of the scene. In such a scan, any fault resembles some scene."""
        squares = self.patterns.backproject(np.eye(1, len(self.patterns), len(self.patterns) * 2 // 3)) ** 2
        return bool(squares.sum() ** 2 < 0.1 * squares.size * np.sum(squares**2))

    def to_time_series(self, samples: NDArray) -> NDArray:
        """Pad (..., sample_count) `samples` with their median, to (..., length)."""
        if self.length == self.sample_count:
            return samples
        median = np.median(samples, axis=-1, keepdims=True)
        return np.concat([samples, median.repeat(self.length - self.sample_count, axis=-1)], axis=-1)

    def to_readings(self, series: NDArray) -> NDArray:
        """Return the (..., len) readings of a (..., length) time series, in the patterns' order."""
        if not self._export:
            return series.take(self.sample_indices[0], axis=-1)
        return self.playlist.readings(series.take(self._frame_indices, axis=-1)).take(self._reading_order, axis=-1)

    def scatter_readings(self, values: NDArray) -> NDArray:
        """Return a time series with `values` at `sample_indices`, to which they must broadcast, and 0 elsewhere."""
        series = np.zeros(self.length)
        series[self.sample_indices] = values
        return series
