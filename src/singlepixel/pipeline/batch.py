"""Batch reconstruction of many files."""

import copy
import functools
import os
import pickle
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from singlepixel.atomic_write import PathLike, validate_output_paths
from singlepixel.errors import InputError
from singlepixel.io.dmd_export import MANIFEST_FILENAME
from singlepixel.io.images import validate_output_suffix
from singlepixel.overwrite_protection import get_record_path, read_record
from singlepixel.pipeline import options, parallel
from singlepixel.pipeline.batch_summary import SUMMARY_KEY, BatchSummary, is_summary_file
from singlepixel.pipeline.batch_task import READER_LOGGER, FileOutcome, FileReconstructor
from singlepixel.pipeline.loading import PatternSource, open_patterns
from singlepixel.pipeline.measurement_files import is_path
from singlepixel.pipeline.result import Result
from singlepixel.pipeline.result_writer import RESULT_SUFFIXES
from singlepixel.validation import validate_integer


def _choose_output_paths(paths: Sequence[Path], output_directory: Path, suffix: str) -> list[Path]:
    """Name each output by its input's stem; if stems collide, by its file name; and then by its directory too."""
    for get_name in (lambda p: p.stem, lambda p: p.name, lambda p: f"{p.resolve().parent.name}-{p.name}"):
        names = list(map(get_name, paths))
        if len({name.casefold() for name in names}) == len(names):
            break
    return [output_directory / f"{name}.{suffix.lstrip('.')}" for name in names]


def _make_files_absolute(keywords: dict[str, Any]) -> dict[str, Any]:
    """Make the calibration and model files among `keywords` absolute, for workers with another working directory."""
    candidates = options.omit_options(keywords, *options.FILE_OPTION_GROUPS).items()
    files = {name: Path(value) for name, value in candidates if is_path(value) and Path(value).suffix}
    return keywords | {name: str(path.absolute()) for name, path in files.items() if path.is_file()}


def _create_skipped_outcome(path: Path, output: Path) -> FileOutcome:
    """Return the outcome in the record of an existing `output`, or a failure if another file of that name made it."""
    record = read_record(get_record_path(output))
    for source in map(Path, record.get("sources", [])[:1]):
        if source.exists() and path.exists() and not source.samefile(path):
            return FileOutcome(InputError(f"{output} was made from {source}; choose another output directory"))
    return FileOutcome(summary=record.get(SUMMARY_KEY, {}))


def _map_in_parallel(
    reconstructor: FileReconstructor, outputs: dict[Path, Path], job_count: int, executor: Executor | None
) -> Iterator[tuple[Path, FileOutcome]]:
    """Reconstruct each key of `outputs` to its value, and yield the outcomes in order of completion."""
    if reconstructor.patterns is not None:
        try:
            reconstructor = replace(reconstructor, patterns=pickle.dumps(reconstructor.patterns))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise InputError(f"worker processes need patterns that can be pickled: {error}") from error
    if executor is None:
        tasks = {task: task[0] for task in outputs.items()}
        futures = parallel.map_in_processes(reconstructor, list(tasks), job_count)
    else:
        tasks = {(path.absolute(), output.absolute()): path for path, output in outputs.items()}
        reconstructor = replace(
            reconstructor,
            load_keywords=_make_files_absolute(reconstructor.load_keywords),
            reconstruct_keywords=_make_files_absolute(reconstructor.reconstruct_keywords),
        )
        futures = parallel.map_on_executor(reconstructor, list(tasks), executor, job_count)
    for task, future in futures:
        try:
            outcome = future.result()
        except Exception as error:  # each executor has its own exception for a dead worker
            outcome = FileOutcome.from_exception(error)
        yield tasks[task], outcome


class FileBatch:
    """The validated inputs and outputs of `reconstruct_files`, which documents the parameters."""

    def __init__(
        self,
        files: Sequence[Path],
        patterns: PathLike | PatternSource | None,
        output_directory: Path,
        *,
        format: str,
        fps: float,
        overwrite: bool,
        skip_existing: bool,
        jobs: int,
        executor: Executor | None = None,
        keep_results: bool = False,
        **keywords: Any,
    ) -> None:
        if validate_integer(jobs, "`jobs=`") > parallel.MAX_JOB_COUNT:
            raise InputError(f"`jobs={jobs}` exceeds the limit of {parallel.MAX_JOB_COUNT}")
        self._job_count, self._executor, self._skip_existing = jobs, executor, skip_existing
        load_names = options.get_option_names(*options.RUN_OPTION_GROUPS, *options.FILE_OPTION_GROUPS)
        load_keywords = {name: keywords.pop(name) for name in load_names if name in keywords}
        files = [path for path in files if not is_summary_file(path)]  # *.csv also matches that of an earlier batch
        output_paths = _choose_output_paths(files, output_directory, format)
        if output_paths:
            validate_output_suffix(output_paths[0], RESULT_SUFFIXES)
        self.output_paths = dict(zip(files, output_paths, strict=True))
        """The output of each input, in the order of `files`."""
        self.summary = BatchSummary(output_directory, files, overwrite)
        inputs = [*files, *filter(is_path, (patterns, *load_keywords.values()))]
        validate_output_paths([*output_paths, *map(get_record_path, output_paths), self.summary.path], inputs)
        if patterns is not None:
            mask_options = options.parse_options(options.MaskFileOptions, load_keywords)
            patterns, load_keywords["playlist"] = open_patterns(patterns, mask_options)
        save_keywords = {"fps": fps, "overwrite": overwrite}
        self._reconstructor = FileReconstructor(patterns, load_keywords, keywords, save_keywords, keep_results)

    def _process_files(self) -> Iterator[tuple[Path, FileOutcome]]:
        remaining = {}
        for path, output in self.output_paths.items():
            if self._skip_existing and output.is_file():
                yield path, _create_skipped_outcome(path, output)
            else:
                remaining[path] = output
        if self._executor is None and min(self._job_count, len(remaining)) <= 1:
            yield from ((path, self._reconstructor((path, output))) for path, output in remaining.items())
        else:
            yield from _map_in_parallel(self._reconstructor, remaining, self._job_count, self._executor)

    def iter_outcomes(self) -> Generator[tuple[Path, Path, FileOutcome]]:
        """Run the batch, and yield each input, its output and its outcome in order of completion."""
        with closing(self.summary):
            for path, outcome in self._process_files():
                output = self.output_paths[path]
                message = str(outcome.error) if outcome.error else " ".join(outcome.remarks)
                values = outcome.summary | {"message": message}
                self.summary.update_row(path, outcome.status, None if outcome.error else output, values)
                for text in outcome.log_messages:
                    READER_LOGGER.info("%s", text)
                for text, category in outcome.warnings:
                    warnings.warn(f"{path}: {text}", category, stacklevel=2)
                yield path, output, outcome


def _can_be_output_directory(value: object) -> bool:
    """Return whether `value` is a path, but neither a file nor a DMD export."""
    return is_path(value) and not (os.path.isfile(value) or (Path(value) / MANIFEST_FILENAME).is_file())  # noqa: PTH113


def _accept_deprecated_signature[Function: Callable[..., Any]](function: Function) -> Function:
    """Convert a call of the form ``(paths, folder, patterns=None)``, if it is invalid under the current signature."""

    @functools.wraps(function)
    def convert_call(paths: Iterable[PathLike], *arguments: Any, **keywords: Any) -> Any:
        directories = [*map(_can_be_output_directory, arguments)]
        if "output_directory" in keywords or not ("folder" in keywords or directories in ([True], [True, False])):
            return function(paths, *arguments, **keywords)
        message = "reconstruct_files(paths, folder, patterns) is deprecated; use (paths, patterns, output_directory)"
        warnings.warn(message, DeprecationWarning, stacklevel=2)
        keywords = (
            {"patterns": None, "lazy": True} | dict(zip(("folder", "patterns"), arguments, strict=False)) | keywords
        )
        return function(paths, output_directory=keywords.pop("folder"), **keywords)

    return cast("Function", convert_call)


@_accept_deprecated_signature
def reconstruct_files(
    paths: Iterable[PathLike],
    patterns: PathLike | PatternSource | None,
    output_directory: PathLike,
    *,
    format: str = "png",
    fps: float = 15.0,
    overwrite: bool = False,
    skip_existing: bool = False,
    jobs: int = 1,
    executor: Executor | None = None,
    lazy: bool = False,
    **keywords: Any,
) -> Iterable[tuple[Path, Path, Result | InputError | None]]:
    """Reconstruct each file to an image in a directory, and write summary.csv. A failure does not stop the batch.

    Parameters
    ----------
    paths : list of path
        Run files, or files of readings.
    patterns : path, Patterns, Schedule or None
        As for `load_run`. None for run files, which include their patterns.
    output_directory : path
        Receives the images and summary.csv. It is created if necessary.
    format : str
        The suffix of the images: png, tiff, npy, mp4 or gif.
    fps : float
        The frame rate of a movie.
    overwrite : bool
        Replace existing files even if they may contain measured data.
    skip_existing : bool
        Skip each file whose output exists, to resume a batch.
    jobs : int
        The number of worker processes, up to 256. They import the main script, which therefore needs an
        ``if __name__ == "__main__":`` guard. With 1, the files are reconstructed in this process.
    executor : concurrent.futures.Executor, optional
        Runs the files instead, and is not shut down. Its workers must share this process's file system. If it breaks,
        `jobs` local processes finish the batch.
    lazy : bool
        Return an iterator, which runs the batch as it is consumed and retains no result.
    **keywords
        Those of `load_run` and of `Run.reconstruct`.

    Returns
    -------
    list or iterator of (Path, Path, Result or InputError or None)
        Each input file, its output file, and its result: the error if it failed, and None if it was skipped. A list
        is in the order of `paths`, and an iterator in order of completion.

    Raises
    ------
    InputError
        If `format` or `jobs` is invalid, the patterns cannot be read, or an output would overwrite an input.

    Examples
    --------
    >>> patterns = sp.hadamard(16, 0.5)
    >>> np.save("good.npy", patterns.forward(np.tri(16)))
    >>> for path, _, result in sp.reconstruct_files(["missing.npy", "good.npy"], patterns, "images"):
    ...     print(path, type(result).__name__)
    missing.npy InputError
    good.npy Result
    """
    if not _can_be_output_directory(output_directory):
        raise InputError(f"the output directory must be a path, and not a file or an export, got {output_directory!r}")
    files = list(map(Path, [paths] if is_path(paths) else paths))
    keywords |= {"format": format, "fps": fps, "overwrite": overwrite, "skip_existing": skip_existing}
    batch = FileBatch(
        files, patterns, Path(output_directory), jobs=jobs, executor=executor, keep_results=True, **keywords
    )
    outcomes = batch.iter_outcomes()
    if lazy:
        return ((path, output, outcome.error or outcome.result) for path, output, outcome in outcomes)
    # A copy omits the solver's buffers, which are many times larger than the image.
    items = {path: (path, output, outcome.error or copy.copy(outcome.result)) for path, output, outcome in outcomes}
    return [items[path] for path in files if path in items]
