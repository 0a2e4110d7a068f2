"""Read the named numeric arrays of a file in any supported format."""

import json
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.io.file_access import (
    MAX_FILE_BYTES,
    create_text_decoder,
    format_encoding_hint,
    prefix_errors_with_path,
    translate_read_errors,
)
from singlepixel.io.lazy_array import LazyArray
from singlepixel.io.matlab import open_variables
from singlepixel.io.table import DataTable, ParseHints
from singlepixel.io.text.table_parser import parse_table
from singlepixel.io.workbook import WORKBOOK_SUFFIXES, read_sheets

MAX_TEXT_BYTES = 2**30
_MAX_MAPPED_BYTES = 2**38
_NUMERIC_CELL = re.compile(r"(?<![^\t\n])[-+\u2212]?\d[\d.,eE+-]*\t")
NamedTables = Iterator[tuple[str, DataTable]]


def _iter_arrays(value: Any, name: str = "") -> NamedTables:
    """Yield the numeric arrays in nested mappings, lists and records, by dotted name. Equal shapes are stacked."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            if not str(key).startswith(("__", "#")):
                yield from _iter_arrays(item, f"{name}.{key}" if name else str(key))
    elif isinstance(value, list) and value:
        if all(isinstance(item, Mapping) and item.keys() == value[0].keys() for item in value):
            yield from _iter_arrays({key: [item[key] for item in value] for key in value[0]}, name)
        elif not any(isinstance(item, LazyArray) for item in value) and (stack := _stack_items(value)) is not None:
            yield name, DataTable(stack)
        else:
            yield from _iter_arrays(value[0] if len(value) == 1 else dict(enumerate(value)), name)
    elif getattr(value, "shape", None) is not None:  # HDF5 also has types and data sets with no shape
        if value.dtype.names == ("real", "imag"):
            yield name, DataTable(LazyArray(value.shape, np.dtype(complex), partial(_combine_parts, value)))
        elif value.dtype.names:
            yield from _iter_arrays({key: value[key] for key in value.dtype.names}, name)
        elif value.dtype.kind in "biufc":
            yield name, DataTable(value)


def _combine_parts(records: Any, index: Any) -> NDArray:
    """Return `index` of an array of (real, imag) records as complex numbers."""
    return (part := records[index])["real"] + 1j * part["imag"]


def _convert_item(item: object) -> object:
    """Convert a numeric string to a float, and None or any other string to NaN. Return other items unchanged."""
    try:
        return float(item or "nan") if item is None or isinstance(item, str) else item
    except ValueError:
        return np.nan


def _stack_items(items: list[Any]) -> NDArray | None:
    """Stack numbers or arrays of equal shape. Return None for any other list."""
    try:
        stack = np.array(list(map(_convert_item, items)))
    except ValueError:
        return None
    return stack if stack.dtype.kind in "biufc" and not np.isnan(stack).all() else None


def _read_npy(path: Path, _: ParseHints) -> NamedTables:
    return _iter_arrays(npy_format.open_memmap(path, "r"))


def _read_npz(path: Path, _: ParseHints) -> NamedTables:
    @cache
    def load_entry(entry: str) -> NDArray:
        with translate_read_errors(path, "a .npz file"), np.load(path) as archive:
            return archive[entry]

    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_FILE_BYTES:
            raise InputError("its uncompressed size exceeds the limit of 4 GiB")
        for entry in (entry for entry in archive.namelist() if entry.endswith(".npy")):
            with archive.open(entry) as stream:
                is_version_1 = npy_format.read_magic(stream) == (1, 0)
                read_header = npy_format.read_array_header_1_0 if is_version_1 else npy_format.read_array_header_2_0
                shape, _order, dtype = read_header(stream)
            load = partial(lambda entry, index: load_entry(entry)[index], entry)
            yield from _iter_arrays(LazyArray(shape, dtype, load), entry.removesuffix(".npy"))


def _read_raw_binary(path: Path, hints: ParseHints) -> NamedTables:
    try:
        dtype = np.dtype(hints.dtype)
    except TypeError:
        dtype = np.dtype(object)
    if dtype.kind not in "iufc":
        raise InputError(f"`dtype=` must be a numeric type such as float64, int16 or >f4, got {hints.dtype!r}")
    if path.stat().st_size % dtype.itemsize:
        raise InputError(f"its size, {path.stat().st_size} bytes, is not a multiple of the size of {hints.dtype}")
    return _iter_arrays(np.memmap(path, dtype, "r"))


def _read_mat(path: Path, hints: ParseHints) -> NamedTables:
    return _iter_arrays(open_variables(path, hints.variable))


def _read_hdf5(path: Path, _: ParseHints) -> NamedTables:
    import h5py

    # The file stays open while its data sets are referenced, so a long trace can be read in chunks.
    return _iter_arrays(h5py.File(path, "r"))


def _read_tdms(path: Path, _: ParseHints) -> NamedTables:
    from nptdms import TdmsFile

    file = TdmsFile.read(path)
    if file.file_status.incomplete_final_segment:
        raise InputError("it is truncated")
    for group in file.groups():
        arrays = {item.name: item[:] for item in group.channels() if len(item) and item.dtype.kind in "biuf"}
        if len(set(map(len, arrays.values()))) == 1:
            yield group.name, DataTable(np.column_stack(list(arrays.values())), list(arrays))
        else:
            yield from _iter_arrays(arrays, group.name)


def _read_wav(path: Path, _: ParseHints) -> NamedTables:
    """Read samples of any bit depth, scaled to [-1, 1]."""
    from scipy.io import wavfile

    with warnings.catch_warnings(action="ignore"):  # about metadata chunks
        warnings.filterwarnings("error", "Reached EOF")
        # Only large files are memory-mapped, because 24-bit samples cannot be.
        samples = wavfile.read(path, mmap=path.stat().st_size > MAX_TEXT_BYTES)[1]
    # SciPy left-justifies 24 bits in 32. 8-bit samples are unsigned, with zero at 128.
    full_scale = 1.0 if samples.dtype.kind == "f" else 2.0 ** (8 * samples.itemsize - 1)
    offset = float(samples.dtype.kind == "u")
    return _iter_arrays(LazyArray(samples.shape, np.dtype(float), lambda index: samples[index] / full_scale - offset))


def _read_workbook(path: Path, hints: ParseHints) -> NamedTables:
    """Parse each sheet as tab-delimited text."""
    if (sheets := read_sheets(path, hints.variable)) is None:  # instrument software often names its text files .xls
        yield from _read_text(path, hints)
        return
    for name, text in sheets.items():
        if len(_NUMERIC_CELL.findall(text[:100_000])) > 1:  # skips a sheet of notes
            yield name, parse_table(text, hints)


def _read_json(path: Path, hints: ParseHints) -> NamedTables:
    return _iter_arrays(json.loads(create_text_decoder(hints.encoding).decode(path.read_bytes(), final=True)))


def _read_text(path: Path, hints: ParseHints) -> NamedTables:
    text = create_text_decoder(hints.encoding).decode(path.read_bytes(), final=True)
    try:
        yield "", parse_table(text, hints)
    except InputError as error:
        raise InputError(f"{error}{format_encoding_hint(text) * ('`encoding=' not in str(error))}") from error


_READERS: dict[str, tuple[Callable[[Path, ParseHints], NamedTables], int]] = {
    ".npy": (_read_npy, _MAX_MAPPED_BYTES),
    ".npz": (_read_npz, MAX_FILE_BYTES),
    ".mat": (_read_mat, MAX_FILE_BYTES),
    ".tdms": (_read_tdms, MAX_FILE_BYTES),
    ".wav": (_read_wav, MAX_FILE_BYTES),
    ".json": (_read_json, MAX_TEXT_BYTES),
    **dict.fromkeys((".h5", ".hdf5"), (_read_hdf5, _MAX_MAPPED_BYTES)),
    **dict.fromkeys(WORKBOOK_SUFFIXES, (_read_workbook, MAX_TEXT_BYTES)),
}
"""The reader and the maximum file size for each suffix."""


def read_tables(path: Path, hints: ParseHints) -> dict[str, DataTable]:
    """Return the non-empty numeric arrays of a file by name. Other suffixes are text, or raw binary with `dtype`."""
    suffix = path.suffix.lower()
    if hints.dtype and suffix in _READERS:
        raise InputError(f"`dtype=` applies only to raw binary files; a {suffix} file stores its data type")
    default = (_read_raw_binary, _MAX_MAPPED_BYTES) if hints.dtype else (_read_text, MAX_TEXT_BYTES)
    reader, max_bytes = _READERS.get(suffix, default)
    description = f"a {suffix} file" if suffix in _READERS else "a table of numbers"
    with translate_read_errors(path, description, max_bytes), prefix_errors_with_path(path):
        tables = {name: table for name, table in reader(path, hints) if table.values.size}
    if not tables:
        raise InputError(f"{path} is empty: it contains no numbers")
    return tables
