"""`singlepixel download`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from singlepixel.io.download import SOURCES, download_dataset


def fetch_dataset(
    name: Annotated[str, Argument(help=", ".join(SOURCES))],
    output: Annotated[Path, Option("--output", "-o", help="The download directory.")] = Path("data"),
) -> None:
    """Download a published data set, verify its checksum, and print its path for train or evaluate.

    \b
    Example:
      singlepixel download stl10 -o data/
    """
    echo(download_dataset(name, output))
