"""Helpers for reading a user's files: error translation, text decoding and directory listing."""

import codecs
import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import webencodings

from singlepixel.atomic_write import PathLike
from singlepixel.errors import InputError

MAX_FILE_BYTES = 2**32
_HDF5_LOCK_ERROR = re.compile("unable to lock file|file is already open|file locking flag")


@contextmanager
def translate_read_errors(path: PathLike, description: str, max_bytes: int = MAX_FILE_BYTES) -> Iterator[None]:
    """Check the size of `path`, and convert any exception from parsing it in the block to `InputError`.

    `description` is the expected content, such as "an image".
    """
    try:
        size = Path(path).stat().st_size
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if Path(path).is_dir():
        raise InputError(f"cannot read {path}: it is a directory")
    if size == 0:
        raise InputError(f"{path} is empty")
    if size > max_bytes:
        raise InputError(f"{path} exceeds the limit of {max_bytes / 2**30:g} GiB for {description}")
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"cannot read {path}: there is not enough memory for its content") from error
    except Exception as error:  # parsers raise many types, from EOFError to IndexError
        if isinstance(error, OSError) and _HDF5_LOCK_ERROR.search(str(error)):
            raise InputError(f"cannot read {path}: it is open in another program; close it there") from error
        if isinstance(error, PermissionError):  # which is also how Windows reports a sharing violation
            raise InputError(
                f"cannot read {path}: {error.strerror}; close it if another program has it open"
            ) from error
        detail = str(error).partition("\n")[0][:120] or type(error).__name__
        raise InputError(f"{path} is truncated, damaged or not {description} ({detail})") from error


@contextmanager
def prefix_errors_with_path(path: PathLike) -> Iterator[None]:
    """Name `path` in any `InputError` of the block, whose message describes the content of a file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from error


def create_text_decoder(encoding: str | None) -> webencodings.IncrementalDecoder:
    """Return an incremental decoder in which a byte order mark overrides `encoding`, which is UTF-8 by default."""
    name = encoding or "utf-8"
    try:
        "".encode(name)
    except LookupError:
        raise InputError(f"`encoding=` must be a text encoding such as cp1252 or utf-16-le, got {name!r}") from None
    codec = webencodings.lookup(name) or webencodings.Encoding(name, codecs.lookup(name))
    return webencodings.IncrementalDecoder(codec)


def format_encoding_hint(text: str) -> str:
    """Return a sentence to append to an error message if `text` has undecodable bytes, and otherwise ""."""
    return ". Some bytes could not be decoded: specify `encoding=`, as in `encoding='cp1252'`" * ("\ufffd" in text)


def get_natural_sort_key(path: Path) -> list[str | int]:
    """Return a key that sorts frame2 before frame10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", str(path).lower()))]


def find_unused_path(path: Path) -> Path:
    """Return `path`, with a counter appended to its stem if it exists."""
    numbered = (path.with_stem(f"{path.stem}-{counter}") for counter in itertools.count(2))
    return next(candidate for candidate in itertools.chain([path], numbered) if not candidate.exists())


def find_files(directory: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Return the non-hidden files with one of `suffixes` under `directory`, recursively and in natural order."""
    paths = (path for path in directory.rglob("*") if path.suffix.lower() in suffixes and path.is_file())
    visible = (path for path in paths if not any(part.startswith(".") for part in path.relative_to(directory).parts))
    return sorted(visible, key=get_natural_sort_key)
