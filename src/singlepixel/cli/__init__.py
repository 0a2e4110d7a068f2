"""The `singlepixel` command-line interface."""

import functools
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from singlepixel.atomic_write import raise_exit_on_signals
from singlepixel.cli.acquire import acquire_run
from singlepixel.cli.common import print_stderr
from singlepixel.cli.demo import run_demo
from singlepixel.cli.diagnose import diagnose_run
from singlepixel.cli.download import fetch_dataset
from singlepixel.cli.evaluate import evaluate_methods
from singlepixel.cli.export import export_frames
from singlepixel.cli.flags import Command, replace_keywords_with_flags
from singlepixel.cli.live import run_live_view
from singlepixel.cli.patterns import create_patterns
from singlepixel.cli.plan import plan_acquisition
from singlepixel.cli.reconstruct import reconstruct_images
from singlepixel.cli.simulate import simulate_readings
from singlepixel.cli.train import train_network
from singlepixel.errors import InputError

_COMMANDS: dict[str, Command] = {
    "demo": run_demo,
    "plan": plan_acquisition,
    "patterns": create_patterns,
    "acquire": acquire_run,
    "export": export_frames,
    "simulate": simulate_readings,
    "reconstruct": reconstruct_images,
    "diagnose": diagnose_run,
    "live": run_live_view,
    "train": train_network,
    "evaluate": evaluate_methods,
    "download": fetch_dataset,
}

app = typer.Typer(
    help="Acquisition and image reconstruction for single-pixel cameras. Start with: singlepixel demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name, command in _COMMANDS.items():
    app.command(name, no_args_is_help=name != "demo")(command)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_stderr(replace_keywords_with_flags(record.getMessage()))


@contextmanager
def _print_reader_log() -> Iterator[None]:
    """Print what the file readers log, such as the column that they used, to standard error."""
    logger, handler = logging.getLogger("singlepixel.io"), _StderrHandler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@functools.cache
def get_root_command() -> Callable[..., object]:
    """Return the parser of all commands. It is cached, since Typer inspects hundreds of options to build it."""
    return typer.main.get_command(app)


def main() -> None:
    """Run the command, and report expected errors without a traceback."""
    try:
        with raise_exit_on_signals(), _print_reader_log():
            get_root_command()(prog_name="singlepixel")
    except (InputError, OSError) as error:
        sys.exit(f"Error: {replace_keywords_with_flags(str(error))}")
    except MemoryError:
        sys.exit("Error: out of memory; try a smaller size or fewer frames")
