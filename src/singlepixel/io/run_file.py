"""The run file: a versioned HDF5 file of nested values. docs/runs.md specifies its layout."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.atomic_write import PathLike
from singlepixel.errors import InputError
from singlepixel.io.file_access import MAX_FILE_BYTES, translate_read_errors

FORMAT_VERSION = 1
RUN_SUFFIXES = (".h5", ".hdf5")
_VERSION_KEY = "singlepixel_run"
GROWING_GROUP = "growing"
"""The group of an incremental recording: preallocated "values" with time first, and the "count" written so far."""


def _to_json_value(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _write_group(group: Any, content: Mapping[str, Any]) -> None:
    """Store mappings as subgroups, arrays and complex numbers as data sets, and other values as JSON attributes."""
    for name, value in content.items():
        if isinstance(value, Mapping):
            _write_group(group.create_group(name), value)
        elif isinstance(value, np.ndarray | complex):
            group[name] = value
        else:
            group.attrs[name] = json.dumps(value, default=_to_json_value)


def _parse_attribute(value: Any) -> Any:
    """Return the value of a JSON attribute. A number, an array or plain text from another program is kept as it is."""
    if not isinstance(value, str | bytes):
        return value.item() if isinstance(value, np.generic) else value
    try:
        return json.loads(value)
    except ValueError:
        return value


def _read_group(group: Any) -> dict[str, Any]:
    attributes = {name: _parse_attribute(value) for name, value in group.attrs.items() if name != _VERSION_KEY}
    items = {name: _read_group(item) if isinstance(item, Mapping) else item[...] for name, item in group.items()}
    return attributes | items


def validate_value_count(count: int) -> None:
    """Raise `InputError` if `count` float64 values do not fit in a run file."""
    if 8 * count > MAX_FILE_BYTES:
        raise InputError(f"{count} values exceed a run file's limit of 2^29")


def serialize_run(content: Mapping[str, Any]) -> memoryview:
    """Return the bytes of a run file. It is built in memory, because HDF5 cannot recover from a full disk."""
    import h5py

    with h5py.File(buffer := io.BytesIO(), "w") as file:
        file.attrs[_VERSION_KEY] = FORMAT_VERSION
        _write_group(file, content)
    return buffer.getbuffer()


@contextmanager
def _open_hdf5(path: PathLike, description: str, max_bytes: int) -> Iterator[Any]:
    """Open an HDF5 file for reading, through a Python file object.

    That takes no lock, which on Windows would block a recorder, and cannot conflict with the locking flags of another
    handle in this process.
    """
    import h5py

    with translate_read_errors(path, description, max_bytes), Path(path).open("rb") as raw, h5py.File(raw, "r") as file:
        yield file


def is_run_file(path: PathLike) -> bool:
    """Return whether `path` is a run file, as opposed to another HDF5 file or another format."""
    if Path(path).suffix.lower() not in RUN_SUFFIXES:
        return False
    with _open_hdf5(path, "an HDF5 file", 2**62) as file:
        return _VERSION_KEY in file.attrs


def _validate_metadata(content: Mapping[str, Any], path: PathLike) -> None:
    """Raise `InputError` if another program has given the attribute "notes" or "names" a value of the wrong form."""
    notes, names = content.get("notes", []), content.get("names")
    if not (isinstance(notes, dict) or (isinstance(notes, list) and all(map(_is_note, notes)))):
        raise InputError(f"the attribute 'notes' of {path} must be a JSON list of [name, value] pairs, got {notes!r}")
    if not isinstance(names, list | np.ndarray | None):
        raise InputError(f"the attribute 'names' of {path} must be a JSON list of channel names, got {names!r}")


def _is_note(item: object) -> bool:
    return isinstance(item, list) and len(item) == 2 and not isinstance(item[0], list | dict)


def contains_values(path: PathLike, values: NDArray) -> bool:
    """Return whether `path` is a run file with exactly `values`, and not an incremental recording, which may grow."""
    with suppress(InputError), _open_hdf5(path, "a run file", 2 * MAX_FILE_BYTES) as file:
        is_same_shape = _VERSION_KEY in file.attrs and "values" in file and file["values"].shape == values.shape
        return is_same_shape and np.array_equal(file["values"][...], values, equal_nan=True)
    return False


def read_run_file(path: PathLike) -> dict[str, Any]:
    """Return the nested content of a run file. An incremental recording gives the values written so far."""
    with _open_hdf5(path, "a run file", 2 * MAX_FILE_BYTES) as file:
        if (version := file.attrs[_VERSION_KEY]) != FORMAT_VERSION:
            raise InputError(f"{path} has run format {version}, which needs a newer singlepixel")
        validate_value_count(file[f"{GROWING_GROUP}/values" if GROWING_GROUP in file else "values"].size)
        content = _read_group(file)
        _validate_metadata(content, path)
        if growing := content.pop(GROWING_GROUP, None):
            content["values"] = np.moveaxis(growing["values"][: int(growing["count"][0])], 0, -1)
        return content
