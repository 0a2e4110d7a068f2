"""Incremental recording to a new file that stays readable if the process is killed or the disk fills.

There are two formats. A run file is preallocated, so it needs a maximum length. A text recording has no limit, and
holds only numbers so that any program can read it; its metadata is in a sidecar run file (run.txt.h5 for run.txt).
"""

import io
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.atomic_write import PathLike
from singlepixel.errors import InputError
from singlepixel.io import run_file
from singlepixel.io.file_access import translate_read_errors
from singlepixel.preprocessing.frame_sync import repair_slip

FIRST_LINE_KEY = "first line"
"""The note that identifies a sidecar's text, so that the sidecar is not applied to a later file of the same name."""
SLIP_REPAIR_KEY = "mended"
"""The note [position, lost count, fill values] of a slip in the first cycle, which the text alone cannot reveal."""
MALFORMED_LINES_KEY = "garbled lines"
"""The note that lists the first malformed lines of a live recording."""
STATUS_KEY = "acquisition status"
"""The note that says how a recording ended: an `AcquisitionStatus`, optionally followed by ": " and the cause."""
STATUS_DATASET = "status"
"""The data set that holds that note in a preallocated run file, as UTF-8 padded with zeros."""
_STATUS_BYTES = 512


class AcquisitionStatus(StrEnum):
    """How a recording ended. The values are stored in run files."""

    UNFINISHED = "unfinished"
    """It is still being written, or its process was killed."""
    COMPLETED = "completed"
    INTERRUPTED = "interrupted"
    FAILED = "failed"

    @classmethod
    def format_outcome(cls, error: BaseException | None) -> str:
        """Return the status note of a recording that ended with `error`, or normally if that is None."""
        if error is None:
            return cls.COMPLETED.value
        if not isinstance(error, Exception):  # Ctrl-C, Escape or a termination signal
            return cls.INTERRUPTED.value
        return f"{cls.FAILED}: {str(error) or type(error).__name__}"


def _encode_status(status: str) -> bytes:
    return status.encode(errors="replace")[:_STATUS_BYTES].ljust(_STATUS_BYTES, b"\0")


def read_status_note(content: Mapping[str, Any]) -> dict[str, str]:
    """Return the status in the `content` of a preallocated run file as a note, or {} if it has none."""
    if STATUS_DATASET not in content:
        return {}
    return {STATUS_KEY: content[STATUS_DATASET].tobytes().rstrip(b"\0").decode(errors="ignore")}


def _reject_existing_file(path: Path) -> None:
    if path.exists():
        raise InputError(f"cannot record to {path}: it exists, and a run is never overwritten")


class Recorder(ABC):
    """A new, unbuffered file to which values are appended. `count` is the number of values per channel."""

    def __init__(self, path: PathLike, create_directory: bool = False) -> None:
        self.path, self.count = Path(path), 0
        try:
            _reject_existing_file(self.path)
            if create_directory:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("xb", buffering=0)
        except OSError as error:
            raise InputError(f"cannot record to {path}: {error.strerror}") from error

    def _write_bytes(self, file_offset: int, data: bytes | memoryview) -> None:
        """Write all of `data` at `file_offset`, continuing after partial writes."""
        try:
            self._file.seek(file_offset)
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            raise InputError(f"cannot write {self.path}: {error.strerror}") from error

    @abstractmethod
    def append(self, values: NDArray) -> None:
        """Append values of shape (n,) or (channels, n)."""

    def delete_files(self) -> None:
        """Delete the closed recording."""
        self.path.unlink(missing_ok=True)

    def close(self) -> None:
        """Close the file, and delete it if it holds no values, so that the path can be used again."""
        self._file.close()
        if not self.count:
            self.delete_files()


class RunFileRecorder(Recorder):
    """A run file with `metadata`, preallocated for values of shape (n,) or (n, channels).

    Values are written in place before the count is updated, so the file is valid whenever the process dies.
    Preallocation reveals a full disk before the first reading.
    """

    def __init__(self, path: PathLike, metadata: Mapping[str, Any], shape: tuple[int, ...]) -> None:
        import h5py

        datasets = {"count": np.zeros(1, "<i8"), "values": np.zeros(shape, "<f8")}
        status = np.frombuffer(_encode_status(AcquisitionStatus.UNFINISHED), np.uint8)
        data = run_file.serialize_run({**metadata, run_file.GROWING_GROUP: datasets, STATUS_DATASET: status})
        with h5py.File(io.BytesIO(data), "r") as file:
            group = file[run_file.GROWING_GROUP]
            self._count_offset, self._end_offset = (group[name].id.get_offset() for name in datasets)
            self._status_offset = file[STATUS_DATASET].id.get_offset()
        super().__init__(path, create_directory=True)
        try:
            self._write_bytes(0, data)
        except BaseException:
            self.close()
            raise

    def append(self, values: NDArray) -> None:
        self._write_bytes(self._end_offset, data := values.T.astype("<f8").tobytes())
        self._end_offset, self.count = self._end_offset + len(data), self.count + values.shape[-1]
        self._write_bytes(self._count_offset, self.count.to_bytes(8, "little"))

    def write_status(self, status: str) -> None:
        """Store how the recording ended. It is written in place, so it needs no free disk space."""
        self._write_bytes(self._status_offset, _encode_status(status))


class TextRecorder(Recorder):
    """A text file with one line per reading. If `path` names a run file, the text goes to PATH.txt for conversion."""

    def __init__(self, path: PathLike) -> None:
        text_path = f"{path}.txt" if Path(path).suffix.lower() in run_file.RUN_SUFFIXES else path
        self.sidecar_path, self.first_line = _get_sidecar_path(text_path), ""
        _reject_existing_file(Path(path))
        if FIRST_LINE_KEY not in _read_sidecar_notes(text_path):  # the sidecar of a deleted recording may be replaced
            _reject_existing_file(self.sidecar_path)
        super().__init__(text_path)

    def append(self, values: NDArray) -> None:
        """Append values of shape (n,) or (channels, n). If the disk fills, only complete lines are kept."""
        if not (rows := values.T.tolist()):
            return
        lines = list(map(repr, rows)) if values.ndim == 1 else [" ".join(map(repr, row)) for row in rows]
        self.first_line = self.first_line or lines[0]
        data, start = ("\n".join(lines) + "\n").encode(), self._file.tell()
        try:
            self._write_bytes(start, data)
        except InputError:
            with suppress(OSError):
                self._file.truncate(start + data.rfind(b"\n", 0, self._file.tell() - start) + 1)
            raise
        finally:
            self.count += data.count(b"\n", 0, self._file.tell() - start)

    def delete_files(self) -> None:
        super().delete_files()
        self.sidecar_path.unlink(missing_ok=True)


def _get_sidecar_path(path: PathLike) -> Path:
    return Path(f"{path}.h5")


def _read_sidecar_notes(path: PathLike) -> dict[str, Any]:
    sidecar = _get_sidecar_path(path)
    return dict(run_file.read_run_file(sidecar)["notes"]) if sidecar.is_file() and run_file.is_run_file(sidecar) else {}


def find_sidecar_file(path: PathLike) -> Path | None:
    """Return the run file that holds the metadata of `path`, or None if `path` is not a text recording."""
    if not (first_line := _read_sidecar_notes(path).get(FIRST_LINE_KEY)):
        return None
    with translate_read_errors(path, "a recording"), Path(path).open("rb") as file:
        return _get_sidecar_path(path) if file.readline(2 * len(first_line)).strip() == first_line.encode() else None


def read_text_recording(path: PathLike, notes: Mapping[str, Any]) -> NDArray:
    """Return the (n,) or (channels, n) values of a text recording, with any slip in its `notes` repaired."""
    with translate_read_errors(path, "a recording"):
        text = Path(path).read_bytes()
        columns = np.loadtxt(io.BytesIO(text[: text.rfind(b"\n")]), ndmin=2).T  # the last line may be truncated
    values = columns[0] if len(columns) == 1 else columns
    if SLIP_REPAIR_KEY not in notes:
        return values
    position, lost_count, fill_values = notes[SLIP_REPAIR_KEY]
    return repair_slip(values, position, lost_count, np.array(fill_values))
