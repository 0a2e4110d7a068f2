"""Serialization of patterns: an .npz archive of the format version, the family name and the family's fields."""

import zipfile
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, ClassVar, Self

import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.atomic_write import PathLike, open_atomic
from singlepixel.errors import InputError
from singlepixel.overwrite_protection import protect_existing_files

FORMAT_VERSION = 1
VERSION_KEY = "singlepixel_patterns"
SEED_KEY = "_seed"
EXTERNAL_PREFIX = "outside:"
"""Prefix of the serialized name of a class defined outside this package, which avoids collisions with built-in ones."""

PATTERN_CLASSES: dict[str, type["Serializable"]] = {}
"""Every subclass of `Serializable` that has been defined, by serialized name."""


def _is_pattern_file(path: PathLike) -> bool:
    with suppress(OSError, zipfile.BadZipFile):
        if Path(path).is_file():  # opening a pipe would block
            with zipfile.ZipFile(path) as archive:
                return f"{VERSION_KEY}.npy" in archive.namelist()
    return False


class Serializable(ABC):
    """Base class of `Patterns` and `Schedule`. Defining a subclass registers it, so that its files load."""

    family: ClassVar[str]
    """Name of the family in files and messages. The default is the class name."""
    serialized_name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        cls.family = cls.__dict__.get("family", cls.__name__)
        cls.serialized_name = EXTERNAL_PREFIX * (not cls.__module__.startswith("singlepixel.")) + cls.family
        PATTERN_CLASSES[cls.serialized_name] = cls

    @classmethod
    def from_fields(cls, **fields: Any) -> Self:
        """Construct an instance from the fields of its file."""
        return cls(**fields)

    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """Return the arrays of the pattern file by name, including ``family``."""

    def write_npz(self, stream: IO[bytes]) -> None:
        """Write the pattern file to a binary `stream`."""
        arrays: dict[str, Any] = {VERSION_KEY: FORMAT_VERSION, **self.stored()}
        # Packed bits are large and rarely compressible, so compressing them only costs time.
        (np.savez if any(name.endswith("bits") for name in arrays) else np.savez_compressed)(stream, **arrays)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a pattern file, which `load_patterns` reads.

        Parameters
        ----------
        path : path
            Output file, conventionally with the suffix .npz. An existing pattern file is replaced atomically.
        overwrite : bool
            Replace an existing file even if it may contain measured data.

        Raises
        ------
        InputError
            If the file cannot be written, or may contain measured data.
        """
        if not (overwrite or _is_pattern_file(path)):
            protect_existing_files([path])
        with open_atomic(path) as stream:
            self.write_npz(stream)


def create_probe_image(shape: tuple[int, int]) -> NDArray:
    """Return a (1, H, W) chirp whose readings fingerprint a pattern set. Unlike random values, it never changes."""
    return np.sin(np.arange(1.0, 1 + shape[0] * shape[1]) ** 1.5).reshape(1, *shape)


def _deserialize_external(name: str, fields: dict[str, Any]) -> Any:
    """Return an instance of the user's class `name` if it reproduces the stored probe, else the stored masks."""
    masks, probe = fields.pop("_masks", None), fields.pop("_probe")
    with suppress(KeyError, TypeError, ValueError):
        patterns: Any = PATTERN_CLASSES[name].from_fields(**fields)
        if np.allclose(patterns.measure(create_probe_image(patterns.shape)), probe, atol=1e-4 * np.abs(probe).max()):
            return patterns
    if masks is None:
        raise InputError(f"it needs the class of {name.removeprefix(EXTERNAL_PREFIX)!r} patterns that saved it")
    return PATTERN_CLASSES["custom"].from_fields(masks=masks)


def deserialize_patterns(arrays: dict[str, Any]) -> Any:
    """Return the `Patterns` or `Schedule` whose `stored` method gave `arrays`."""
    fields = {name: array if np.ndim(array) else np.asarray(array).item() for name, array in arrays.items()}
    if np.ndim(fields.get("shape", 0)):
        fields["shape"] = tuple(np.asarray(fields["shape"]).tolist())
    name = str(fields.pop("family"))
    if name.startswith(EXTERNAL_PREFIX):
        return _deserialize_external(name, fields)
    if name not in PATTERN_CLASSES:
        raise InputError(f"the family {name!r} is unknown, and may need a newer singlepixel")
    seed = fields.pop(SEED_KEY, None)
    patterns: Any = PATTERN_CLASSES[name].from_fields(**fields)
    return patterns if seed is None else patterns.record_seed(int(seed))
