"""A run file recorder whose metadata can change, as the patterns of an adaptive run do."""

import time
import warnings
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

from singlepixel.arrays import NDArray
from singlepixel.atomic_write import PathLike, replace_file_atomically
from singlepixel.io.file_access import find_unused_path
from singlepixel.io.recorder import RunFileRecorder

_RENAME_TIMEOUT_SECONDS = 2.0
"""How long `close` waits for another program to close the file."""
_RENAME_INTERVAL_SECONDS = 0.05


class RewritableRecorder(RunFileRecorder):
    """A `RunFileRecorder` that can replace its file atomically, so that a valid file exists whenever it dies.

    Windows cannot replace a file that another program has open. Until it can, `path` is a second file beside it.
    """

    def __init__(self, path: PathLike, metadata: Mapping[str, Any], shape: tuple[int, ...]) -> None:
        super().__init__(path, metadata, shape)
        self._requested_path = self.path

    def _move_to_requested_path(self) -> bool:
        """Try to rename the closed file to the requested path, and return whether it is there."""
        if self.path != self._requested_path:
            with suppress(OSError):
                self.path = self.path.replace(self._requested_path)
        return self.path == self._requested_path

    def replace_metadata(self, metadata: Mapping[str, Any], shape: tuple[int, ...], values: NDArray) -> None:
        """Rewrite the file with `metadata`, for values of `shape`. `values` are all that have been appended."""
        new_path = find_unused_path(self._requested_path.with_stem(f"{self._requested_path.stem}-continued"))
        with (
            replace_file_atomically(new_path) as temporary_path,
            closing(RunFileRecorder(temporary_path, metadata, shape)) as replacement,
        ):
            replacement.append(values)
        self._file.close()
        outdated_path, self.path = self.path, new_path
        self._count_offset, self._end_offset = replacement._count_offset, replacement._end_offset
        self._status_offset = replacement._status_offset
        if outdated_path != self._requested_path:
            with suppress(OSError):
                outdated_path.unlink()
        self._move_to_requested_path()
        self._file = self.path.open("r+b", buffering=0)

    def write_status(self, status: str) -> None:
        if not self._file.closed:  # after an interrupted replacement, the offsets may be those of the other file
            super().write_status(status)

    def close(self) -> None:
        """Close the file, and warn if it cannot be given the requested path."""
        super().close()
        deadline = time.monotonic() + _RENAME_TIMEOUT_SECONDS
        while not self._move_to_requested_path():
            if time.monotonic() > deadline:
                warnings.warn(
                    f"{self._requested_path} is open in another program, and holds only the start of the run. "
                    f"The whole run is in {self.path}",
                    stacklevel=2,
                )
                return
            time.sleep(_RENAME_INTERVAL_SECONDS)
