"""Reading and validating a pattern file."""

import zipfile
import zlib
from typing import IO, Any

import numpy as np

from singlepixel.atomic_write import PathLike
from singlepixel.errors import InputError
from singlepixel.patterns import families  # noqa: F401  (importing it registers the pattern classes)
from singlepixel.patterns.serialization import FORMAT_VERSION, VERSION_KEY, deserialize_patterns
from singlepixel.validation import MAX_DENSE_VALUES

_MAX_UNCOMPRESSED_BYTES = 8 * MAX_DENSE_VALUES + 2**20


class NotAPatternFileError(InputError):
    """The file is not a pattern file, but may hold masks in another format."""


def _read_arrays(source: PathLike | IO[bytes]) -> dict[str, Any]:
    """Return the arrays of a pattern file by name, after checking its version key and uncompressed size."""
    with zipfile.ZipFile(source) as archive:
        if f"{VERSION_KEY}.npy" not in archive.namelist():
            raise NotAPatternFileError(f"{source} is not a pattern file; for an array of masks, use read_masks")
        if sum(entry.file_size for entry in archive.infolist()) > _MAX_UNCOMPRESSED_BYTES:
            raise InputError(f"{source} exceeds the limit of 2^31 values")
        return {name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name)) for name in archive.namelist()}


def read_patterns(source: PathLike | IO[bytes]) -> Any:
    """Return the `Patterns` or `Schedule` in a pattern file or binary stream.

    Raise `NotAPatternFileError` for any other format, and `InputError` for an unreadable, damaged or newer file.
    """
    try:
        arrays = _read_arrays(source)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror or error}") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise NotAPatternFileError(f"{source} is empty, truncated or not a pattern file") from error
    if (version := arrays.pop(VERSION_KEY).tolist()) != FORMAT_VERSION:
        raise InputError(f"{source} has pattern format {version}, which needs a newer singlepixel")
    try:
        return deserialize_patterns(arrays)
    except (KeyError, TypeError, InputError) as error:
        raise InputError(f"the pattern file {source} is damaged or incomplete: {error}") from error
