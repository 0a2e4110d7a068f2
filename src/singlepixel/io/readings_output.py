"""Write readings to a file, without replacing other measured data."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.atomic_write import PathLike, open_atomic
from singlepixel.errors import InputError
from singlepixel.io.images import validate_output_suffix
from singlepixel.io.readings import read
from singlepixel.overwrite_protection import protect_existing_files

READINGS_SUFFIXES = (".csv", ".tsv", ".txt", ".npy", ".npz", ".mat")


def protect_other_readings(path: PathLike, readings: NDArray) -> None:
    """Raise `InputError` if writing `readings` to `path` could replace other measured data."""
    with suppress(InputError):
        if np.array_equal(read(path, header=False, allow_missing=True), np.squeeze(readings), equal_nan=True):
            return
    protect_existing_files([path])


def write_readings(path: PathLike, readings: NDArray) -> None:
    """Write `readings` in the format of the suffix. Text has one reading per line, or one frame per line if several."""
    path = Path(path)
    validate_output_suffix(path, READINGS_SUFFIXES)
    with open_atomic(path) as stream:
        match path.suffix.lower():
            case ".npy":
                np.save(stream, readings)
            case ".npz":
                np.savez(stream, readings=readings)
            case ".mat":
                from scipy.io import savemat

                savemat(stream, {"readings": readings})
            case suffix:
                rows = readings.reshape(-1, readings.shape[-1] if readings.ndim > 1 else 1)
                delimiter = "," if suffix == ".csv" else "\t"
                stream.writelines((delimiter.join(map(repr, row)) + "\n").encode() for row in rows.tolist())
