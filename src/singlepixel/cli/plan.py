"""`singlepixel plan`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from singlepixel.cli.common import track_progress
from singlepixel.evaluation.runner import DEFAULT_UPLOAD_RATE
from singlepixel.io.images import validate_output_suffix
from singlepixel.reporting import plan_report
from singlepixel.reporting.rendering import HTML_SUFFIXES, validate_report_overwrite

_PHOTONS_HELP = (
    "Photons per second from the scene with every mirror on: a count rate, or a photocurrent over 1.6e-19 C."
)
_NOISE_HELP = "The standard deviation of dark readings at the full pattern rate, relative to the all-on reading."


def plan_acquisition(
    size: Annotated[str, Option(help="HEIGHTxWIDTH, or one side.")],
    seconds: Annotated[float, Option(help="The acquisition time for one image.")],
    pattern_rate: Annotated[float, Option(help="The maximum frame rate of the display, in Hz.")],
    pictures: Annotated[list[str] | None, Argument(help="Representative scenes: image files or directories.")] = None,
    photons: Annotated[float | None, Option(help=_PHOTONS_HELP)] = None,
    detector_noise: Annotated[float, Option(help=_NOISE_HELP)] = 0.0,
    method: Annotated[str | None, Option("--method", "-m", help="Default: best, or fast above 256x256.")] = None,
    most_images: Annotated[int | None, Option(help="Number of images to use. Default: 16, fewer if large.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="The HTML report.  [default: plan.html]")] = None,
    adaptive: Annotated[bool | None, Option(help="Compare adaptive sampling. Default: where it is quick.")] = None,
    upload_rate: Annotated[float, Option(help="Adaptive masks uploaded per second.")] = DEFAULT_UPLOAD_RATE,
    seed: int = 0,
) -> None:
    """Rank pattern families, codings and sampling rates for a time and photon budget. Spare time extends the exposure.

    \b
    Examples:
      singlepixel plan --size 64 --seconds 2 --pattern-rate 4000 --photons 1e7
      singlepixel plan samples/ --size 32 --seconds 60 --pattern-rate 10 --detector-noise 0.001
    """
    if output is None:
        validate_report_overwrite(output := Path("plan.html"), f"<title>{plan_report.TITLE}")
    validate_output_suffix(output, HTML_SUFFIXES)
    options: dict[str, Any] = {"pictures": pictures or None, "most_images": most_images, "method": method, "seed": seed}
    options |= {"adaptive": adaptive, "upload_rate": upload_rate}
    plan = plan_report.plan(size, seconds, pattern_rate, photons, detector_noise, progress=track_progress, **options)
    plan.save(output)
    echo(f"{plan}\n\nWrote {output}")
