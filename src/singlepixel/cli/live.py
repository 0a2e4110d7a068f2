"""`singlepixel live`."""

import copy
import math
from dataclasses import make_dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from singlepixel.cli.common import PATTERNS_HELP, parse_number_or_auto, print_stderr
from singlepixel.cli.flags import add_option_flags, replace_keywords_with_flags
from singlepixel.diagnostics.corrections import Corrections
from singlepixel.errors import InputError
from singlepixel.hardware.base import DeviceOptions
from singlepixel.hardware.registry import DETECTORS, DISPLAYS
from singlepixel.live.app import watch
from singlepixel.pipeline import options


def _filter_group(group: Any, *names: str, exclude: bool = False) -> Any:
    """Return a copy of the dataclass `group` with only the fields `names`, or with `exclude` all other fields."""
    fields = [field for name, field in group.__dataclass_fields__.items() if (name in names) != exclude]
    return make_dataclass(group.__name__, [(field.name, field.type, copy.copy(field)) for field in fields])


@add_option_flags(
    _filter_group(DeviceOptions, "pattern_rate", exclude=True),
    _filter_group(options.ReadingsFileOptions, "decimal", "encoding"),
    options.MaskFileOptions,
    _filter_group(options.AxisOptions, "frame_length"),
    _filter_group(options.CalibrationOptions, "reference", exclude=True),
    options.OpticsOptions,
    _filter_group(Corrections, "table", exclude=True),
)
def run_live_view(
    keywords: dict[str, Any],
    readings: Annotated[Path | None, Argument(help="A growing text file. Default, or -: standard input.")] = None,
    patterns: Annotated[str | None, Option("--patterns", "-p", help=PATTERNS_HELP)] = None,
    display: Annotated[str | None, Option(help=f"{', '.join(DISPLAYS)}.")] = None,
    detector: Annotated[str | None, Option(help=f"{', '.join(name for name in DETECTORS if name != 'none')}.")] = None,
    simulate: Annotated[bool, Option("--simulate", help="Use a simulated moving scene; needs no hardware.")] = False,
    pattern_rate: Annotated[
        float | None, Option("--pattern-rate", "--dmd-rate", help="Patterns per second; 20,000 for --simulate.")
    ] = None,
    method: Annotated[str, Option("--method", "-m", help="The initial reconstruction method.")] = "fast",
    model: Annotated[Path | None, Option(help="A custom model file for best or fast.")] = None,
    noise: Annotated[str, Option(help="The standard deviation of the measurement noise.")] = "auto",
    offset: Annotated[str, Option(help="The detector's dark offset, subtracted after --invert.")] = "auto",
    temporal: Annotated[bool | None, Option(help="Use earlier frames as a prior; default for a schedule.")] = None,
    flip: Annotated[str | None, Option(help="horizontal, vertical or both.")] = None,
    rotate: Annotated[int, Option(help="Degrees anticlockwise, a multiple of 90; after any flip.")] = 0,
    record: Annotated[Path | None, Option(help="Record all readings to a new text or run file (.h5).")] = None,
    port: Annotated[int, Option(help="The HTTP port; 0 selects a free one.")] = 8765,
    seconds: Annotated[float, Option(help="Stop after this many seconds.")] = math.inf,
) -> None:
    """Reconstruct frames as their readings arrive, and display them in a browser. Ctrl-C stops it.

    \b
    Examples:
      singlepixel live --simulate
      singlepixel live -p p.npz --display alp --detector nidaq:Dev1/ai0
      python acquire.py | singlepixel live -p p.npz --record run.txt
    """
    settings: dict[str, Any] = {"method": method, "model": model, "temporal": temporal, "flip": flip, "rotate": rotate}
    session = watch(
        readings or (None if simulate or display or detector else "-"),
        patterns,
        display=display,
        detector=detector,
        simulate=simulate,
        pattern_rate=pattern_rate,
        noise=parse_number_or_auto(noise, "--noise"),
        offset=parse_number_or_auto(offset, "--offset"),
        record=record,
        port=port,
        seconds=seconds,
        say=print_stderr,
        spell=replace_keywords_with_flags,
        **settings | keywords,
    )
    echo(session.format_summary())
    if not session.frames and (alert := session.get_input_alert()):
        raise InputError(f"{alert['title']}. {alert['advice']}")
