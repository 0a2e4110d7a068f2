"""Protection of measured data: an output replaces an existing file only if that file can be generated again.

Readings and reconstructed images share formats such as .npy, so a generated file is identified by the checksum in its
provenance record, PATH.json.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from singlepixel.atomic_write import PathLike, begin_write_transaction, write_bytes
from singlepixel.errors import InputError
from singlepixel.version import __version__

DISPLAY_SUFFIXES = (".png", ".gif", ".mp4", ".html")
"""Formats that cannot store readings."""
_VERSION_KEY, _CHECKSUMS_KEY = "singlepixel", "sha256"


def get_record_path(path: PathLike) -> Path:
    """Return the path of the JSON provenance record that accompanies the output at `path`."""
    return Path(f"{path}.json")


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_record(path: Path) -> dict[str, Any]:
    """Return the content of a provenance record, or {} if `path` is missing or is any other file."""
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) and _VERSION_KEY in record else {}


def _is_generated_file(path: Path, record_path: Path) -> bool:
    """Return whether `path` is unchanged since it was written together with the record at `record_path`."""
    if not (record := read_record(record_path)):
        return False
    try:
        if _CHECKSUMS_KEY not in record:  # earlier releases wrote no checksums, and wrote the record last
            return path.stat().st_mtime_ns <= record_path.stat().st_mtime_ns
        return _compute_checksum(path) in record[_CHECKSUMS_KEY]
    except OSError:
        return False


def _has_content(path: Path) -> bool:
    # Unlike `Path.is_file` before Python 3.14, this is False for an invalid name, which the write then reports.
    return os.path.isfile(path) and path.stat().st_size > 0  # noqa: PTH113


def _create_overwrite_error(path: Path) -> InputError:
    return InputError(
        f"{path} exists and may contain measured data; choose another output, or replace it with `overwrite=True`"
    )


def protect_existing_files(paths: Sequence[PathLike]) -> None:
    """Raise `InputError` if one of `paths` exists and may contain measured data.

    `paths` are the files of one output, and share the record of the first. A missing or empty file passes, and so do
    a display format such as PNG and a file that matches the record.
    """
    for path in map(Path, paths):
        is_data = path.suffix.lower() not in DISPLAY_SUFFIXES and _has_content(path)
        if is_data and not _is_generated_file(path, get_record_path(paths[0])):
            raise _create_overwrite_error(path)


@contextmanager
def begin_recorded_output(
    paths: Sequence[PathLike], get_record: Callable[[], Mapping[str, Any]], overwrite: bool
) -> Iterator[None]:
    """Run a block that writes `paths` atomically, and add their record with checksums to the same transaction.

    Unless `overwrite` is true, first raise `InputError` if that could replace measured data.
    """
    record_path = get_record_path(paths[0])
    if not overwrite:
        protect_existing_files(paths)
        if _has_content(record_path) and not read_record(record_path):
            raise _create_overwrite_error(record_path)
    with begin_write_transaction() as renames:
        yield
        temporary_paths = {target: temporary_path for temporary_path, target in renames.items()}
        checksums = [_compute_checksum(temporary_paths[Path(path).resolve()]) for path in paths]
        record = {_VERSION_KEY: __version__, **get_record(), _CHECKSUMS_KEY: checksums}
        write_bytes(record_path, json.dumps(record, indent=1, default=str).encode())
