"""`singlepixel evaluate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from singlepixel.cli.common import parse_numbers, track_progress
from singlepixel.evaluation.trials import TRIAL_FAMILIES
from singlepixel.reporting import evaluation_report


def _format_help(text: str, name: str) -> str:
    """Append the library's default for the option `name` to `text`."""
    default = evaluation_report.DEFAULTS[name]
    return f"{text}  [default: {','.join(map(str, default)) if isinstance(default, tuple) else default}]"


_PRESET_HELP = "Reproduce a paper (spi-gan, bcs-unet) or one of its results (spi-gan-3, spi-gan-fig9)."
_METHODS_HELP = _format_help("Comma-separated method names or model files.", "methods")
_PATTERNS_HELP = _format_help(f"Pattern files, or {', '.join(TRIAL_FAMILIES)}.", "patterns")
_NOISE_HELP = _format_help("Standard deviations of the measurement noise, for scenes in [0, 1].", "noise")


def evaluate_methods(
    data: Annotated[list[str] | None, Argument(help="Data sets: each a directory or a file, or NAME=PATH.")] = None,
    output: Annotated[Path, Option("--output", "-o", help="The name of the .html and .csv reports.")] = Path("report"),
    preset: Annotated[list[str] | None, Option(help=_PRESET_HELP)] = None,
    methods: Annotated[str | None, Option("--methods", "--method", help=_METHODS_HELP)] = None,
    patterns: Annotated[str | None, Option("--patterns", "-p", help=_PATTERNS_HELP)] = None,
    rates: Annotated[str | None, Option("--rates", "--rate", help=_format_help("Sampling rates.", "rates"))] = None,
    noise: Annotated[str | None, Option(help=_NOISE_HELP)] = None,
    photons: Annotated[str | None, Option(help="Photon budgets: the count in one run with every mirror on.")] = None,
    size: Annotated[
        str | None, Option(help=_format_help("Resize images to HEIGHTxWIDTH, or one side.", "size"))
    ] = None,
    models: Annotated[Path | None, Option(help="A directory of trained models, searched for each network.")] = None,
    most_images: Annotated[int, Option(help="The maximum number of images from each data set.")] = 2000,
    seed: int = 0,
) -> None:
    """Score reconstruction methods against ground-truth images, and write a CSV and an HTML report.

    \b
    Examples:
      singlepixel evaluate photos/ --patterns hadamard,bernoulli --rates 0.1,0.25 --noise 0,1
      singlepixel evaluate photos/ --methods best --rates 0.05,0.1,0.2,0.5 --photons 1e7,1e9
      singlepixel evaluate stl10=images/ --preset spi-gan --models models/ -o spi-gan
    """
    evaluation_report.resolve_report_paths(output)
    names, numbers = {"methods": methods, "patterns": patterns}, {"rates": rates, "noise": noise, "photons": photons}
    options: dict[str, Any] = {name: text.split(",") for name, text in names.items() if text is not None}
    options |= {name: parse_numbers(text, f"--{name}") for name, text in numbers.items() if text is not None}
    options |= {"size": size, "preset": preset, "models": models, "most_images": most_images, "seed": seed}
    evaluation = evaluation_report.evaluate(data, progress=track_progress, **options)
    echo(evaluation)
    echo("\nWrote {} and {}".format(*evaluation.save(output)))
