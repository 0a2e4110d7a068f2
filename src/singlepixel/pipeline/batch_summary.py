"""summary.csv: one row for each file of a batch."""

import re
import time
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from singlepixel.atomic_write import write_bytes
from singlepixel.errors import InputError
from singlepixel.io.csv_output import encode_csv_table
from singlepixel.io.file_access import find_unused_path
from singlepixel.overwrite_protection import protect_existing_files
from singlepixel.pipeline.result import Result

SUMMARY_KEY = "summary"
"""The key of `summarize_result` in an output's record, from which the row of a skipped file is restored."""
_FILENAME_PATTERN = re.compile(r"summary(-\d+)?\.csv")
_COLUMNS = ("file", "status", "findings", "noise", "expected_psnr", "output", "message")
_MAX_IMAGE_COUNT = 16
_WRITE_INTERVAL_SECONDS = 5


def summarize_result(result: Result) -> dict[str, Any]:
    """Return the values of a row. A video or stack need not fit in memory, so only its first images count."""
    is_stack = len(result.shape) > 2 + bool(result.channel_axis)
    head = result.first(_MAX_IMAGE_COUNT) if is_stack and result.shape[0] > _MAX_IMAGE_COUNT else result
    row: dict[str, Any] = {"findings": " ".join(finding.kind for finding in result.findings)}
    row["noise"] = float(f"{np.median(head.noise):.4g}")
    try:
        psnr = head.expected_psnr
    except InputError:  # the method has no error map
        return row
    return row | ({"expected_psnr": round(psnr, 1)} if np.isfinite(psnr) else {})


def _format_path(path: Path) -> str:
    """Prefix a relative path with "./" if a spreadsheet could convert it to a formula, a number or a date."""
    is_text = path.is_absolute() or re.fullmatch(r"\w.*\.(?!e\d)[a-z]\w*", str(path), re.IGNORECASE)
    return str(path) if is_text else f"./{path}"


def is_summary_file(path: Path) -> bool:
    """Return whether `path` has the name and the header of a `BatchSummary`."""
    if not _FILENAME_PATTERN.fullmatch(path.name) or not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(header := encode_csv_table([], _COLUMNS).rstrip())) == header


class BatchSummary:
    """The table in `directory`, with a row for each of `files` in order. A row is "pending" until it is updated.

    Unless `overwrite` is true, raise `InputError` if its `path` exists and is not such a table.
    """

    def __init__(self, directory: Path, files: Sequence[Path], overwrite: bool) -> None:
        self.path, self._write_time = directory / "summary.csv", time.monotonic()
        if not (overwrite or is_summary_file(self.path)):
            protect_existing_files([self.path])
        self._rows = {file: {"file": _format_path(file), "status": "pending"} for file in files}

    def update_row(self, file: Path, status: str, output: Path | None, values: Mapping[str, Any]) -> None:
        """Fill the row of `file`, and write the table every few seconds, so that a killed batch leaves one too."""
        self._rows[file] |= {name: values[name] for name in _COLUMNS if name in values}
        self._rows[file] |= {"status": status, "output": _format_path(output) if output else ""}
        if time.monotonic() - self._write_time > _WRITE_INTERVAL_SECONDS:
            with suppress(InputError):  # `close` handles a failure that persists
                self._write_table(self.path)

    def _write_table(self, path: Path) -> None:
        self._write_time = time.monotonic()
        write_bytes(path, encode_csv_table(self._rows.values(), _COLUMNS))

    def close(self) -> None:
        """Write the final table. If `path` cannot be replaced, as while Excel has it open, change to a new one."""
        try:
            self._write_table(self.path)
        except InputError as error:
            self._write_table(new_path := find_unused_path(self.path))
            self.path = new_path
            warnings.warn(f"{error}; it may be open in another program. The summary is in {new_path}", stacklevel=2)
