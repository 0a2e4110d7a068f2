"""Recording of a live session, such that it reconstructs offline to the frames that were displayed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.io.recorder import (
    FIRST_LINE_KEY,
    MALFORMED_LINES_KEY,
    SLIP_REPAIR_KEY,
    STATUS_KEY,
    AcquisitionStatus,
    TextRecorder,
    read_text_recording,
)
from singlepixel.io.run_file import read_run_file
from singlepixel.live.reconstruction_worker import LiveFrame
from singlepixel.pipeline.run import Run
from singlepixel.pipeline.stream import Stream
from singlepixel.preprocessing.framing import Framer

_MAX_STORED_MALFORMED_LINES = 100


class RecordingOverrides(TypedDict, total=False):
    """Arguments of `Run` that override the stream's in a recording, since the stream has only the channels' mean."""

    notes: Mapping[str, Any]
    names: Sequence[str | float]
    wavelengths: Sequence[str | float]
    dark: NDArray
    bright: NDArray
    background: NDArray


class SessionRecording:
    """Records raw values from the start of a cycle. A write error ends it, and is stored in `failure`.

    `Run` splits the values with the same `Framer`, and so detects the same slips; only a slip in the first cycle must
    be stored. A `path` that names a run file is recorded as text, and converted by `close`.
    """

    def __init__(self, path: Path, stream: Stream, overrides: RecordingOverrides) -> None:
        self.path, self._recorder, self._stream, self._overrides = path, TextRecorder(path), stream, overrides
        self._notes = {**overrides.get("notes", {}), STATUS_KEY: AcquisitionStatus.UNFINISHED.value}
        self._first_frame_index = self._first_frame_offset = self._initial_stream_lag = self.frame_count = 0
        self.first_frame: LiveFrame | None = None
        self.has_started, self.failure, self.warning = False, "", ""
        self._is_converted = False

    @property
    def count(self) -> int:
        """The number of readings recorded."""
        return self._recorder.count

    def start_if_aligned(self, framer: Framer) -> None:
        """Start with the values of the framer's partial frame, if that frame begins a cycle."""
        if not self.has_started and framer.is_between_cycles:
            values, self._first_frame_offset = framer.get_partial_frame()
            self.has_started, self._first_frame_index, self._initial_stream_lag = True, framer.frame_count, framer.lag
            self.write_values(values)

    def _create_run(self, values: NDArray, notes: Mapping[str, Any]) -> Run:
        """Return a run of `values` with the current stream's options, and its lag relative to the recording."""
        stream, config = self._stream, self._stream.config
        lag = self._first_frame_offset + stream.framer.lag - self._initial_stream_lag
        keywords: dict[str, Any] = {**config.options.keywords, **self._overrides, "notes": notes}
        keywords |= {"lag": lag, "partial": True, "wrap": False, "channels": " " in self._recorder.first_line}
        keywords["video"] = self.count != stream.framer.length + lag  # a single frame is a still image
        if (offset := stream.settings.known_offset) is not None and not config.patterns.cycle.is_signed:
            # A run has no `offset`. Its `background` includes the dark level, and replaces `dark`.
            name = "dark" if keywords.get("background") is None else "background"
            keywords[name] = keywords.get(name, 0) + config.convert_offset_sign(offset)
        return Run(values, config.nominal_patterns, playlist=config.playlist, allow_missing=True, **keywords)

    def _save_run_file(self, values: NDArray) -> None:
        """Write `values`, in which any slip of the first cycle is already repaired, to the run file at `path`."""
        notes = {key: note for key, note in self._notes.items() if key != SLIP_REPAIR_KEY}
        self._create_run(values, notes).save(self.path)

    def update_metadata(self, stream: Stream) -> None:
        """Adopt the corrections of `stream` for the whole recording, even a closed one, once it has values."""
        self._stream, self.warning = stream, ""
        if self.count:
            try:
                if self._is_converted:
                    self._save_run_file(read_run_file(self.path)["values"])
                else:
                    notes = self._notes | {FIRST_LINE_KEY: self._recorder.first_line}
                    self._create_run(np.zeros(0), notes).save(self._recorder.sidecar_path)
            except InputError as error:  # keep recording: the readings matter more than the metadata
                self.warning = str(error)

    def write_values(self, values: NDArray, malformed_lines: Sequence[str] = ()) -> None:
        """Append values of shape (n,) or (channels, n), and store the first malformed lines in the notes."""
        if not self.has_started or self.failure:
            return
        stored_lines, was_empty = self._notes.setdefault(MALFORMED_LINES_KEY, []), not self.count
        stored_lines += malformed_lines[: _MAX_STORED_MALFORMED_LINES - len(stored_lines)]
        try:
            self._recorder.append(values)
        except InputError as error:
            self.failure = str(error)
        if was_empty and self.count:
            self.update_metadata(self._stream)

    def register_frame(self, framer: Framer, frame: LiveFrame, channel_values: NDArray) -> None:
        """Count a completed frame, and store the repair of its slip if it lies in the recording's first cycle."""
        if not self.has_started or self.failure:
            return
        self.frame_count, self.first_frame = self.frame_count + 1, self.first_frame or frame
        relative_index = frame.index - self._first_frame_index
        if (slip := framer.slips.get(frame.index)) and relative_index < framer.period:
            fill_values = channel_values[..., slip.position : slip.position + max(slip.lost_count, 0)].tolist()
            position = self._first_frame_offset + relative_index * framer.length + slip.position
            self._notes[SLIP_REPAIR_KEY] = [position, slip.lost_count, fill_values]
            self.update_metadata(self._stream)

    def close(self, source_failure: str = "") -> str:
        """Finish the recording, and return a message that describes what was saved."""
        failure = source_failure or self.failure
        self._notes[STATUS_KEY] = AcquisitionStatus.format_outcome(InputError(failure) if failure else None)
        self.update_metadata(self._stream)
        self._recorder.close()
        if not self.count:
            return f"No reading was recorded, so {self.path} was not kept."
        if self.path != self._recorder.path:
            try:
                self._save_run_file(read_text_recording(self._recorder.path, self._notes))
                self._is_converted = True
                self._recorder.delete_files()
            except InputError as error:  # keep the text, since the run file could not be written
                self.path, self.failure = self._recorder.path, self.failure or str(error)
        return f"Saved {self.count} readings ({self.frame_count} whole frames) to {self.path}."
