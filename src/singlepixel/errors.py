"""`InputError`, and helpers that format its messages."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class InputError(ValueError):
    """Invalid input: an argument, an array or a file. The message states the cause.

    A message names an option as a keyword in backticks, such as ``column=`` or ``partial=True``. The command line
    shows each such keyword as its flag.

    Examples
    --------
    >>> try:
    ...     sp.hadamard(64, rate=10)
    ... except sp.InputError as error:
    ...     print(str(error)[:22])
    the rate 10 is above 1
    """


@contextmanager
def rename_error_keywords(**keywords: str) -> Iterator[None]:
    """Rename keywords in the message of an `InputError` raised in the block, given as ``internal="public"``."""
    try:
        yield
    except InputError as error:
        error.args = (re.sub(r"`(\w+)=", lambda match: f"`{keywords.get(match[1], match[1])}=", str(error)),)
        raise


@contextmanager
def require_extra(purpose: str, extra: str = "train") -> Iterator[None]:
    """Convert a failed import in the block to an `InputError` that names the package `extra` to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f'{purpose} needs {error.name}: in the checkout, run pip install ".[{extra}]"') from error


def format_keywords(keywords: Mapping[str, object]) -> str:
    """Format keyword arguments in backticks for a message, as in `lag=1, invert=True`."""
    return "`" + ", ".join(f"{name}={value!r}" for name, value in keywords.items()) + "`"
