"""Accumulation of an acquisition's values in memory and, optionally, in a run file."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from singlepixel.atomic_write import PathLike
from singlepixel.errors import InputError
from singlepixel.io.recorder import STATUS_KEY, AcquisitionStatus
from singlepixel.io.rewritable_recorder import RewritableRecorder
from singlepixel.io.run_file import validate_value_count
from singlepixel.patterns import Patterns, Schedule
from singlepixel.pipeline.run import Run
from singlepixel.preprocessing.display_sequence import Playlist


class Recording:
    """Buffers up to `max_count` values per channel, and writes them to a new run file at `path` unless it is None.

    The file is always valid, and an interrupted run can be reconstructed from the values recorded so far.
    As a context manager, it stores how the block ended, and attaches the partial run to an exception as ``run``.
    `channels` has a name or a wavelength for each row of values; the other keywords are those of `Run`.
    """

    def __init__(
        self,
        path: PathLike | None,
        patterns: Patterns | Schedule,
        *,
        max_count: int,
        channels: Sequence[str | float] | None = None,
        playlist: Playlist | None = None,
        notes: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> None:
        wavelengths = None if channels is None or isinstance(channels[0], str) else np.array(channels)
        keywords = {"partial": True, "channels": channels is not None, "wavelengths": wavelengths} | keywords
        names = None if channels is None else list(map(str, channels))
        self._empty_run = Run(np.zeros(0), patterns, playlist=playlist, names=names, notes=notes, **keywords)
        shape = (max_count,) if channels is None else (max_count, len(channels))
        validate_value_count(math.prod(shape))
        self._values, self.count = np.empty(shape), 0
        self._recorder = RewritableRecorder(path, self._empty_run.serialize_metadata(), shape) if path else None

    def append(self, values: ArrayLike) -> None:
        """Append values of shape (n,) or (channels, n), in display order."""
        array = np.asarray(values, float)
        rows = np.atleast_1d(array).T
        if rows.shape[1:] != self._values.shape[1:] or self.count + len(rows) > len(self._values):
            raise InputError(f"values of shape {rows.T.shape} do not fit a recording of shape {self._values.T.shape}")
        if self._recorder:
            self._recorder.append(rows.T)
        self._values[self.count : self.count + len(rows)] = rows
        self.count += len(rows)

    def extend_patterns(self, patterns: Patterns, playlist: Playlist) -> None:
        """Replace the patterns with a longer set that begins with them, after some values have been appended."""
        empty_run = self._empty_run.replace(patterns=patterns, playlist=playlist)
        if self._recorder:
            values = self._values[: self.count].T
            self._recorder.replace_metadata(empty_run.serialize_metadata(), self._values.shape, values)
        self._empty_run = empty_run

    @property
    def run(self) -> Run:
        """The run of the values recorded so far."""
        run = self._empty_run.replace(values=self._values[: self.count].T)
        run.sources = [self._recorder.path] if self._recorder else []
        return run

    def close(self) -> None:
        """Close the file, and delete it if it holds no values."""
        if self._recorder:
            self._recorder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._empty_run.notes[STATUS_KEY] = status = AcquisitionStatus.format_outcome(error)
        if self._recorder:
            with suppress(InputError):  # the file then stays "unfinished", and `error` remains the cause
                self._recorder.write_status(status)
        self.close()
        if error is not None and self.count:
            vars(error)["run"] = self.run
