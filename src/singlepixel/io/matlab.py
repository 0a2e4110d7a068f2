"""List the variables of a MATLAB file. A numeric variable is read only when it is indexed."""

import math
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.io.file_access import translate_read_errors
from singlepixel.io.lazy_array import LazyArray

MAX_VARIABLE_SIZE = 2**31
_INTEGER_CLASSES = {f"{prefix}int{bits}" for prefix in ("", "u") for bits in (8, 16, 32, 64)}
_NUMERIC_CLASSES = {"double", "single", "logical", "sparse", *_INTEGER_CLASSES}


def _defer_loading(path: Path, shape: tuple[int, ...], load: Callable[[], Any]) -> LazyArray:
    """Return the array that `load` gives, without its axes of length 1. It is called once, after a size check."""
    shape = tuple(length for length in shape if length != 1)

    @cache
    def load_values() -> NDArray:
        if math.prod(shape) > MAX_VARIABLE_SIZE:
            raise InputError(f"a variable of shape {shape} in {path} exceeds the limit of 2^31 values")
        with translate_read_errors(path, "a .mat file"):
            values = load()
            return np.reshape(values.toarray() if hasattr(values, "toarray") else values, shape)

    return LazyArray(shape, np.dtype(float), lambda index: load_values()[index])


def _load_variable(path: Path, name: str) -> Any:
    from pymatreader import read_mat

    with warnings.catch_warnings(action="ignore"):  # about MATLAB objects, which contain no readings
        return read_mat(path, [name]).get(name)


def _load_dataset(dataset: Any) -> NDArray:
    """Read a numeric data set of a v7.3 file, whose axes are stored in reverse order."""
    values = dataset[...].T
    return values["real"] + 1j * values["imag"] if values.dtype.names else values


def _load_sparse_matrix(group: Any, shape: tuple[int, int]) -> Any:
    from scipy.sparse import csc_array

    return csc_array((_load_dataset(group["data"]), group["ir"][...], group["jc"][...]), shape)


def _open_hdf5_item(path: Path, item: Any) -> Any:
    """Return an item of a v7.3 file: a lazy array, a mapping for a struct or a cell, or None if it is not numeric."""
    if "MATLAB_empty" in item.attrs:
        return None
    if "MATLAB_sparse" in item.attrs:
        shape = (int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1)
        return _defer_loading(path, shape, partial(_load_sparse_matrix, item, shape))
    if isinstance(item, Mapping):
        return {name: _open_hdf5_item(path, item[name]) for name in item if not name.startswith("#")}
    if item.dtype == object:  # references, in a cell or in a field of a struct array
        cells = [_open_hdf5_item(path, item.file[reference]) for reference in item[...].ravel()]
        if len(cells) > 1 and all(isinstance(cell, LazyArray) and cell.shape == cells[0].shape for cell in cells):
            return _defer_loading(path, (len(cells), *cells[0].shape), lambda: [cell[...] for cell in cells])
        return cells
    is_numeric = np.bytes_(item.attrs.get("MATLAB_class", "double")).decode() in _NUMERIC_CLASSES
    return _defer_loading(path, item.shape[::-1], partial(_load_dataset, item)) if is_numeric else None


def _list_variables(file: BinaryIO) -> list[tuple[str, tuple[int, ...], str]]:
    """Return the name, shape and class of each variable of a file before v7.3, without decompressing its values."""
    from scipy.io.matlab import varmats_from_mat, whosmat

    with suppress(TypeError):  # SciPy cannot list an object such as a string or a table; then list each separately
        return whosmat(file)
    entries = []
    for _, variable_file in varmats_from_mat(file):
        with suppress(TypeError):
            entries += whosmat(variable_file)
    return entries


def open_variables(path: Path, variable: str | None) -> Any:
    """Return the variables of a .mat file as nested mappings and lists of arrays.

    Before v7.3, a struct or a cell must be read to list its content. That is skipped if `variable` is not in it.
    """
    import h5py
    from scipy.io.matlab import matfile_version

    with path.open("rb") as file:
        if matfile_version(file)[0] == 2:
            return _open_hdf5_item(path, h5py.File(path, "r"))
        entries = _list_variables(file)
    root = (variable or "").strip("/").replace("/", ".").partition(".")[0]
    is_root_known = any(name == root for name, _, _ in entries)
    variables = {}
    for name, shape, class_name in entries:
        if class_name in _NUMERIC_CLASSES:
            variables[name] = _defer_loading(path, shape, partial(_load_variable, path, name))
        elif class_name in ("struct", "cell") and (name == root or not is_root_known):
            variables[name] = _load_variable(path, name)
    return variables
