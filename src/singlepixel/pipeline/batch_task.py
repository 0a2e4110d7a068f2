"""The reconstruction of one file of a batch, in this process or in a worker."""

import logging
import os
import pickle
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from singlepixel.errors import InputError
from singlepixel.pipeline.batch_summary import SUMMARY_KEY, summarize_result
from singlepixel.pipeline.loading import PatternSource, load_run
from singlepixel.pipeline.report_merging import FaultError
from singlepixel.pipeline.result import Result

READER_LOGGER = logging.getLogger("singlepixel.io")


@dataclass
class FileOutcome:
    """What happened to one file. A file with neither `error` nor `description` was skipped."""

    error: InputError | None = None
    result: Result | None = None
    description: str = ""
    """``str(result)``, which is set even if `result` is not kept."""
    remarks: list[str] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)
    log_messages: list[str] = field(default_factory=list)
    """What the file readers logged in another process."""
    warnings: list[tuple[str, type[Warning]]] = field(default_factory=list)

    @classmethod
    def from_exception(cls, error: BaseException) -> "FileOutcome":
        """Return a failure whose error can be pickled, and holds no traceback with the file's arrays."""
        if isinstance(error, FaultError):
            return cls(FaultError(error.report), summary={"findings": " ".join(f.kind for f in error.report.findings)})
        return cls(InputError(str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"))

    @property
    def status(self) -> str:
        return "failed" if self.error else "ok" if self.description else "skipped"


@contextmanager
def _capture_reader_log(messages: list[str]) -> Iterator[None]:
    """Append this thread's reader messages to `messages`. It is for worker processes, which have no log handlers."""
    thread_id, handler = threading.get_ident(), logging.Handler()

    def capture_record(record: logging.LogRecord) -> bool:
        if record.thread == thread_id:
            messages.append(record.getMessage())
        return False

    handler.addFilter(capture_record)
    READER_LOGGER.setLevel(logging.INFO)
    READER_LOGGER.addHandler(handler)
    try:
        yield
    finally:
        READER_LOGGER.removeHandler(handler)


@lru_cache(maxsize=1)  # a worker's files then share one pattern object, and with it the solver's precomputation
def _unpickle_patterns(content: bytes) -> PatternSource:
    return pickle.loads(content)


@dataclass(frozen=True, repr=False)  # Dask names each task by its repr, which would include the patterns
class FileReconstructor:
    """The settings of a batch. A call reconstructs one (input, output) pair of paths."""

    patterns: PatternSource | bytes | None
    """Pickled if the call runs in a worker."""
    load_keywords: dict[str, Any]
    reconstruct_keywords: dict[str, Any]
    save_keywords: dict[str, Any]
    keep_result: bool
    process_id: int = field(default_factory=os.getpid)

    def _reconstruct_file(self, path: Path, output: Path) -> FileOutcome:
        patterns = _unpickle_patterns(self.patterns) if isinstance(self.patterns, bytes) else self.patterns
        result = load_run(path, patterns, **self.load_keywords).reconstruct(**self.reconstruct_keywords)
        summary = summarize_result(result)
        result.save(output, metadata={SUMMARY_KEY: summary}, **self.save_keywords)
        return FileOutcome(None, result if self.keep_result else None, str(result), result.remarks, summary)

    def __call__(self, paths: tuple[Path, Path]) -> FileOutcome:
        log_messages: list[str] = []
        is_main_thread = threading.current_thread() is threading.main_thread()  # `catch_warnings` is not thread-safe
        with (
            _capture_reader_log(log_messages) if os.getpid() != self.process_id else nullcontext(),
            warnings.catch_warnings(record=True) if is_main_thread else nullcontext() as caught,
        ):
            try:
                outcome = self._reconstruct_file(*paths)
            except Exception as error:  # whatever the cause, such as MemoryError, the other files must continue
                outcome = FileOutcome.from_exception(error)
        outcome.log_messages = log_messages
        outcome.warnings = [(str(warning.message), warning.category) for warning in caught or ()]
        return outcome
