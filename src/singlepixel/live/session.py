"""The state and the commands of the live view. One thread supplies the readings, and others may issue commands."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.report import Finding
from singlepixel.errors import InputError
from singlepixel.io.file_access import find_unused_path
from singlepixel.live.fixes import AppliedFixes, separate_fixes
from singlepixel.live.rate_monitor import RateMonitor
from singlepixel.live.reconstruction_worker import LiveFrame, ReconstructionWorker
from singlepixel.live.recording import RecordingOverrides, SessionRecording
from singlepixel.live.sources import ReadingsChunk
from singlepixel.pipeline.missing_values import mark_missing_values
from singlepixel.pipeline.stream import Stream

_DEFAULT_RECORDING_NAME = "readings-%Y%m%d-%H%M%S.txt"
_MAX_DISPLAYED_LINE_LENGTH = 80
_NO_INPUT_ADVICE = (
    "Check that the source is running, and that a script prints each value with flush=True. "
    "Windows PowerShell 5.1 holds back a pipe until its first command ends: use cmd or PowerShell 7."
)
_STALL_ADVICE = (
    "The view is not live. Check the detector's cable, and that the source is running and flushes its output."
)
_MISMATCH_ADVICE = "Check that `patterns=` holds the patterns that were shown, and why the source stopped."


class Session:
    """Splits incoming readings into frames, reconstructs the mean of their channels, and records every channel.

    `log` receives a message whenever a recording ends. `frames`, `garbled` (the counts of frames and of malformed
    lines) and `pictures` (the reconstruction worker) are public: see `watch`.
    """

    def __init__(self, stream: Stream, recording_overrides: RecordingOverrides, log: Callable[[str], None]) -> None:
        stream.warm_up()
        self.stream, self._recording_overrides, self._log = stream, recording_overrides, log
        self._lock = threading.RLock()
        self._reconfigure_lock = threading.RLock()
        """Held throughout a change of the stream, which a recording must not miss. Acquire it before `_lock`."""
        self.pictures, self._rate = ReconstructionWorker(stream), RateMonitor()
        self._recording: SessionRecording | None = None
        self._final_recording: SessionRecording | None = None
        """The recording that the end of the input closed. It holds the displayed frame, so fixes still apply to it."""
        self.applied_fixes = AppliedFixes.from_stream(stream)
        self.frames = self.garbled = self._slip_count = self._restart_count = 0
        self._last_malformed_line = self._buffering_reason = self._recording_summary = ""
        self.recording_failure = self.source_failure = ""
        self.has_ended = False

    def process_chunk(self, chunk: ReadingsChunk) -> None:
        """Record the values of `chunk`, and submit the frames that they complete for reconstruction."""
        values, missing_messages = chunk.values, self._describe_missing_values(chunk.values)
        lines = [line[:_MAX_DISPLAYED_LINE_LENGTH] for line in (*chunk.malformed_lines, *missing_messages)]
        with self._lock:
            if chunk.is_restart:
                self._restart_framing()
            self._rate.add_readings(values.shape[-1])
            self._buffering_reason, self.garbled = chunk.buffering_reason, self.garbled + len(lines)
            self._last_malformed_line = lines[-1] if lines else self._last_malformed_line
            # Advance one frame at a time, so that a pending recording does not miss the start of the next cycle.
            while self._recording and not self._recording.has_started and values.shape[-1]:
                head, values = np.split(values, [max(1, self.stream.framer.missing_count)], axis=-1)
                if self._submit_frames(head):
                    self._recording.start_if_aligned(self.stream.framer)
            if self._recording:
                self._recording.write_values(values, lines)
            self._submit_frames(values)
            if self._recording and self._recording.failure:
                self._close_recording()

    def _describe_missing_values(self, values: NDArray) -> list[str]:
        """Return a message for each NaN or overload value. Each takes the position of exactly one reading."""
        indices = np.flatnonzero(np.isnan(mark_missing_values(np.atleast_2d(values))).any(axis=0))
        return [f"{values[..., index]} in place of reading {self._rate.count + index + 1}" for index in indices]

    def _submit_frames(self, values: NDArray) -> int:
        """Push `values` to the framer, submit the completed frames, and return their count."""
        framer, arrival_time = self.stream.framer, time.monotonic()
        previous_slip_count, frames = len(framer.slips), framer.push(mark_missing_values(values))
        for index, frame in enumerate(frames, framer.frame_count - len(frames)):
            live_frame = LiveFrame(index, frame if frame.ndim == 1 else frame.mean(axis=0), framer.lag, arrival_time)
            self.pictures.submit_frame(live_frame)
            if self._recording:
                self._recording.register_frame(framer, live_frame, frame)
        self.frames += len(frames)
        self._slip_count += len(framer.slips) - previous_slip_count
        return len(frames)

    def _restart_framing(self) -> None:
        """Make the next value the first of a run. Unless the framer already expects that, rotate the recording."""
        framer, self._restart_count = self.stream.framer, self._restart_count + 1
        partial_frame, lag = framer.get_partial_frame()
        if not framer.is_between_cycles or partial_frame.size or lag != framer.lag:
            self.stream.framer = self.stream.config.create_framer()
            self._rotate_recording()

    def _rotate_recording(self) -> None:
        """Continue any active recording in a new file."""
        with self._lock:
            if recording := self._recording:
                self._close_recording()
                self.start_recording(find_unused_path(recording.path), include_partial_frame=True)

    def finish_input(self, failure: str = "") -> None:
        """Mark the input as ended, with the error message `failure` if it failed, and stop any recording."""
        with self._reconfigure_lock, self._lock:
            self.has_ended, self.source_failure, self._final_recording = True, failure, self._recording
            self._close_recording()

    def close(self) -> None:
        """Stop any recording, and shut down the worker."""
        self.stop_recording()
        self.pictures.close()

    def start_recording(self, path: Path | None = None, include_partial_frame: bool = False) -> None:
        """Record from the next cycle, or with `include_partial_frame` from the current frame if it begins a cycle.

        The default `path` is a timestamped file in the working directory.
        """
        with self._lock:
            if self.has_ended:
                raise InputError("the input has ended, so there is nothing to record")
            if self._recording is None:
                path = path or find_unused_path(Path(time.strftime(_DEFAULT_RECORDING_NAME)))
                self._recording = SessionRecording(path, self.stream, self._recording_overrides)
                self._recording_summary = self.recording_failure = ""
                if include_partial_frame or not self.stream.framer.get_partial_frame()[0].size:
                    self._recording.start_if_aligned(self.stream.framer)

    def stop_recording(self) -> None:
        """Wait for any fix that is being applied, close any active recording, and log what was saved."""
        with self._reconfigure_lock:
            self._close_recording()

    def _close_recording(self) -> None:
        with self._lock:
            recording, self._recording = self._recording, None
        if recording:
            self._recording_summary = recording.close(self.source_failure)
            self.recording_failure = recording.failure or recording.warning
            prefix = f"Recording: {self.recording_failure}. " if self.recording_failure else ""
            self._log(prefix + self._recording_summary)

    def configure_stream(self, **keywords: Any) -> None:
        """Continue with other arguments of `Stream`. If they are invalid, raise `InputError` and change nothing."""
        with self._reconfigure_lock:
            stream = self.stream.replace(**keywords)
            stream.warm_up()
            with self._lock:  # the old framer has advanced during the warm-up
                stream.framer = stream.config.create_framer()
                stream.framer.resume_from(self.stream.framer)
                self.stream = stream
                self.pictures.set_stream(stream)
                if self._recording:
                    self._recording.update_metadata(stream)
            if self._final_recording:
                self._final_recording.update_metadata(stream)
                self.recording_failure = self._final_recording.failure or self._final_recording.warning

    def get_findings(self) -> list[Finding]:
        """Return the findings of the latest diagnosis, each with a fix that is valid alone."""
        with self._lock:
            return separate_fixes(self.stream, self.pictures.findings)

    def _set_fixes(self, fixes: AppliedFixes) -> None:
        self.configure_stream(**fixes.get_changes(self.applied_fixes))
        self.applied_fixes = fixes

    def apply_fix(self, kind: str) -> None:
        """Apply the fix of the current finding of this `kind`."""
        with self._reconfigure_lock:
            if not (fix := next((f.fix for f in self.get_findings() if f.kind == kind and f.fix), None)):
                raise InputError(f"there is no longer a fix for {kind!r}")
            recording = self._recording or self._final_recording
            if "lag" in fix and (first_frame := recording and recording.first_frame):
                # A lag that appeared later, from an undetected slip, must not be applied to the frames before it.
                first_frame = first_frame.shift_to_lag(self.stream.framer.lag)
                findings = self.stream.diagnose(first_frame.values, first_frame.index)
                if all(finding.fix.get("lag") != fix["lag"] for finding in findings):
                    self._final_recording = None
                    self._rotate_recording()
            self._set_fixes(self.applied_fixes.add_fix(kind, fix))

    def undo_fix(self, kind: str) -> None:
        """Restore the initial values of the arguments that the fix of this `kind` changed."""
        with self._reconfigure_lock:
            if kind not in self.applied_fixes.by_kind:
                raise InputError(f"no fix for {kind!r} has been applied")
            self._set_fixes(self.applied_fixes.remove_fix(kind))

    def get_partial_frame(self) -> NDArray:
        """Return the values of the next frame that have arrived so far, averaged over channels."""
        with self._lock:
            values = self.stream.framer.get_partial_frame()[0]
        return values if values.ndim == 1 else values.mean(axis=0)

    def get_status(self) -> dict[str, Any]:
        """Return the counters and flags that page.js displays, as JSON-compatible data."""
        with self._lock:
            framer, worker, recording = self.stream.framer, self.pictures, self._recording
            recording_failure = recording.warning if recording else self.recording_failure
            failures = (self.source_failure, recording_failure, worker.failure, worker.diagnostics_failure)
            return worker.get_timing_statistics() | {
                "reading_count": self._rate.count,
                "readings_per_second": self._rate.readings_per_second,
                "stall_seconds": self._rate.stall_seconds,
                "pending_count": min(framer.pending_count, framer.length),
                "frame_length": framer.length,
                "frame_count": worker.reconstructed_count,
                "dropped_count": worker.dropped_count,
                "malformed_line_count": self.garbled,
                "last_malformed_line": self._last_malformed_line,
                "slip_count": self._slip_count,
                "restart_count": self._restart_count,
                "buffering_reason": self._buffering_reason,
                "recording": recording and {"path": str(recording.path), "count": recording.count},
                "recording_summary": self._recording_summary,
                "is_paused": worker.is_paused,
                "is_error_map_enabled": worker.is_error_map_enabled,
                "has_ended": self.has_ended,
                "alert": self.get_input_alert(),
                "failures": list(filter(None, failures)),
            }

    def get_input_alert(self) -> dict[str, str] | None:
        """Return the "title" and the "advice" of the message that the view is not live, or None while it is."""
        count, length = self._rate.count, self.stream.framer.length
        if self.source_failure:
            title, advice = "The input failed", "Correct the error below, and start the live view again."
        elif self.has_ended and not self.frames:
            title = f"The input ended before the first frame, after {count} of its {length} readings"
            advice = _MISMATCH_ADVICE if count else _NO_INPUT_ADVICE
        elif self.has_ended:
            title, advice = "The input has ended", "This is the last image. Save it, or start the live view again."
        elif seconds := self._rate.stall_seconds:
            title, advice = f"No readings for {seconds} s", _STALL_ADVICE if count else _NO_INPUT_ADVICE
        else:
            return None
        return {"title": title, "advice": advice}

    def format_summary(self) -> str:
        """Return one line with the counts of readings, frames and input errors."""
        counts = {"malformed line(s)": self.garbled, "slip(s) repaired": self._slip_count}
        errors = "".join(f", {count} {label}" for label, count in counts.items() if count)
        return f"{self._rate.count} readings, {self.frames} frames, {self.pictures.dropped_count} skipped{errors}."
