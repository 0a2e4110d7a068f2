"""Atomic file writes: an output is either complete or unchanged, and never overwrites an input."""

import io
import os
import shutil
import signal
import sys
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from singlepixel.errors import InputError

PathLike = str | os.PathLike[str]

_PENDING_RENAMES: ContextVar[dict[Path, Path] | None] = ContextVar("pending_renames", default=None)
"""The target of each completed temporary file in the current write transaction."""


@contextmanager
def _translate_write_errors(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


def _make_temporary_path(directory: Path, suffix: str = "") -> Path:
    return directory / f".{uuid.uuid4().hex}{suffix}"


def _remove_file(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _resolve_target(path: PathLike) -> Path:
    """Resolve symbolic links and `..` in `path`. Raise `InputError` if it exists and is not a writable file."""
    with _translate_write_errors(path):
        target = Path(os.path.realpath(path))
        if target.exists() and not target.is_file():
            raise InputError(f"cannot write {path}: it is {'a directory' if target.is_dir() else 'not a file'}")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only")
    return target


def validate_output_paths(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None] = ()) -> None:
    """Raise `InputError` if an output is an input, an existing file of an input directory, or another output.

    None is ignored, and so are inputs that are not existing paths, such as the name of a method.
    """
    targets = [(path, _resolve_target(path)) for path in outputs if path]
    # File names are case-insensitive on Windows and macOS.
    if len({str(target).casefold() for _, target in targets}) < len(targets):
        raise InputError(f"two outputs have the same name: {', '.join(str(path) for path, _ in targets)}")
    sources = [source for source in inputs if source and os.access(source, os.F_OK)]
    for path, target in targets:
        if target.exists() and any(target.samefile(source) or target.parent.samefile(source) for source in sources):
            raise InputError(f"{path} is an input, and would be overwritten; choose another output")


def _commit_renames(renames: dict[Path, Path]) -> None:
    """Rename every temporary path to its target, or roll all of them back.

    On Windows, a rename fails while another process has the target open.
    """
    backups = []
    with ExitStack() as rollback:
        for count, (temporary_path, target) in enumerate(renames.items(), 1):
            with _translate_write_errors(target):
                if not target.exists():
                    rollback.callback(shutil.rmtree if temporary_path.is_dir() else _remove_file, target)
                elif count < len(renames):  # the last rename needs no backup: nothing can fail after it
                    backups.append(target.rename(_make_temporary_path(target.parent)))
                    rollback.callback(backups[-1].replace, target)
                temporary_path.replace(target)
        rollback.pop_all()
    for backup in backups:
        _remove_file(backup)


@contextmanager
def begin_write_transaction() -> Iterator[dict[Path, Path]]:
    """Defer the atomic writes of the block, and commit all of them if it succeeds.

    A nested transaction joins the outer one. Yields the pending renames, from temporary path to target.
    """
    if (renames := _PENDING_RENAMES.get()) is not None:
        yield renames
        return
    renames = {}
    token = _PENDING_RENAMES.set(renames)
    try:
        yield renames
        _commit_renames(renames)
    finally:
        _PENDING_RENAMES.reset(token)
        for temporary_path in renames:
            _remove_file(temporary_path)


@contextmanager
def replace_file_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` if the block succeeds.

    Use it for libraries that require a path and report every write error. Otherwise use `open_atomic`.
    """
    target = _resolve_target(path)
    temporary_path = _make_temporary_path(target.parent, Path(path).suffix)
    with begin_write_transaction() as renames, _translate_write_errors(path):
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            yield temporary_path
            with temporary_path.open("rb+") as file:
                os.fsync(file)  # a network drive may report a full disk only now
            renames[temporary_path] = target
        except BaseException:
            _remove_file(temporary_path)
            raise


class DescriptorlessWriter(io.BufferedWriter):
    """A binary file writer that does not expose its file descriptor.

    NumPy, tifffile and Pillow write directly to a descriptor if they can, and then fail to detect a full disk.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(str(path), "w"))

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


@contextmanager
def open_atomic(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a binary stream whose content replaces `path` if the block succeeds."""
    with replace_file_atomically(path) as temporary_path, DescriptorlessWriter(temporary_path) as stream:
        yield stream


def write_bytes(path: PathLike, content: bytes | memoryview) -> None:
    """Replace `path` with `content` atomically."""
    with open_atomic(path) as stream:
        stream.write(content)


@contextmanager
def replace_directory_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary directory whose content moves to `path`, a new or empty directory, if the block succeeds."""
    target = Path(os.path.realpath(path))
    with _translate_write_errors(path):
        if (exists := target.exists()) and (not target.is_dir() or any(target.iterdir())):
            raise InputError(f"{path} exists and is not an empty directory; choose a new or empty one")
        # An existing directory is filled, not replaced: it may be a shell's working directory or a mount point.
        staging = _make_temporary_path(target if exists else target.parent)
        try:
            staging.mkdir(parents=True)
            yield staging
            _commit_renames({item: target / item.name for item in staging.iterdir()} if exists else {staging: target})
        finally:
            shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def raise_exit_on_signals() -> Iterator[None]:
    """Convert termination signals to `SystemExit` in the block, so that temporary files are removed."""
    with ExitStack() as cleanup:
        for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if threading.current_thread() is threading.main_thread() else ():
            if (signum := getattr(signal, name, None)) and signal.getsignal(signum) == signal.SIG_DFL:
                signal.signal(signum, lambda signum, _: sys.exit(128 + signum))
                cleanup.callback(signal.signal, signum, signal.SIG_DFL)
        yield
