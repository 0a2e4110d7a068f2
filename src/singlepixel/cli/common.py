"""Options, argument parsers and output helpers that several commands share."""

import sys
from collections.abc import Iterable
from typing import Annotated, Literal

from typer import Option, echo

from singlepixel.errors import InputError
from singlepixel.patterns import Patterns, Schedule
from singlepixel.pipeline.loading import open_patterns
from singlepixel.pipeline.options import MaskFileOptions

PATTERNS_HELP = "A pattern file, an export directory, or custom masks (an array file or a directory of images)."
PatternsOption = Annotated[str, Option("--patterns", "-p", help=PATTERNS_HELP)]
OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace outputs even if they may hold measured data.")]


def track_progress[T](items: Iterable[T], total: int | None = None, description: str = "Simulating") -> Iterable[T]:
    """Iterate over `items` with a progress bar on standard error, if that is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True, soft_wrap=True)
    # The bar replaces `sys.stdout` and `sys.stderr`, to print above itself. A redirected stdout must stay in its file.
    bar = Progress(
        console=console, transient=True, redirect_stdout=sys.stdout.isatty(), disable=not console.is_terminal
    )
    with bar:
        yield from bar.track(items, total, description=description)


def print_stderr(message: str) -> None:
    echo(message, sys.stderr)  # `err=True` would bypass a progress bar's replacement


def parse_numbers(text: str, name: str) -> list[float]:
    """Parse comma-separated numbers. `name` is the flag to cite in an error message."""
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{name} must be one or more comma-separated numbers, got {text!r}") from None


def parse_integers(text: str, name: str) -> tuple[int, ...]:
    numbers = parse_numbers(text, name)
    if not all(number.is_integer() for number in numbers):
        raise InputError(f"{name} must be integers, got {text!r}")
    return tuple(map(int, numbers))


def parse_number_or_auto(text: str, name: str) -> float | Literal["auto"]:
    try:
        return "auto" if text == "auto" else float(text)
    except ValueError:
        raise InputError(f"{name} must be auto or a number, got {text!r}") from None


def open_pattern_source(
    source: str,
    size: str | None = None,
    variable: str | None = None,
    column_major: bool = False,
    axis: str | None = None,
) -> Patterns | Schedule:
    """Open the patterns or the schedule at `source`, without its display sequence."""
    return open_patterns(source, MaskFileOptions(size, variable, column_major, axis))[0]
