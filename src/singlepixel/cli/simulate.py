"""`singlepixel simulate`."""

from dataclasses import make_dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option, echo

from singlepixel.atomic_write import validate_output_paths
from singlepixel.cli.common import OverwriteOption, PatternsOption
from singlepixel.cli.flags import add_option_flags
from singlepixel.diagnostics.models import SIMULATION_KEYWORDS
from singlepixel.io.readings_output import write_readings
from singlepixel.io.scenes import read_scene
from singlepixel.overwrite_protection import begin_recorded_output, get_record_path
from singlepixel.pipeline.loading import open_patterns
from singlepixel.pipeline.measurement_files import load_run_options
from singlepixel.pipeline.options import MaskFileOptions, create_option_field, parse_options, select_options
from singlepixel.pipeline.simulation import simulate

_FAULT_FIELDS = [(name, tuple[float, ...], create_option_field(text)) for name, text in SIMULATION_KEYWORDS.items()]
_FaultOptions = make_dataclass("_FaultOptions", _FAULT_FIELDS)


@add_option_flags(_FaultOptions, MaskFileOptions)
def simulate_readings(
    keywords: dict[str, Any],
    image: Annotated[Path, Argument(help="The scene: an image or a video (resized, greyscale), or an .npy array.")],
    patterns: PatternsOption,
    output: Annotated[Path, Option("--output", "-o", help="The readings: .csv, .tsv, .txt, .npy, .npz or .mat.")],
    noise: Annotated[float, Option(help="The standard deviation of Gaussian noise, in reading units.")] = 0.0,
    photons: Annotated[float | None, Option(help="Photons per frame from a white pixel; adds shot noise.")] = None,
    gain: Annotated[float, Option(help="Reading units per unit of light.")] = 1.0,
    offset: Annotated[float, Option(help="The detector's dark offset.")] = 0.0,
    bits: Annotated[int | None, Option(help="The ADC resolution in bits.")] = None,
    full_scale: Annotated[float | None, Option(help="The ADC clipping level. Default: the largest reading.")] = None,
    colour: Annotated[bool, Option("--colour", help="Simulate red, green and blue detectors.")] = False,
    moving: Annotated[bool, Option("--moving", help="Simulate motion within each frame of a video.")] = False,
    motion: Annotated[
        str | None, Option(help="Uniform motion over the frame: down,right[,degrees]; or a file.")
    ] = None,
    speed_error: Annotated[float, Option(help="The fraction by which a sliding cyclic mask is too fast.")] = 0.0,
    sweep: Annotated[float | None, Option(help="Pixels that a cyclic mask slides during each reading.")] = None,
    dead_time: Annotated[float, Option(help="Counter dead time, as a fraction of a frame's counting time.")] = 0.0,
    blur: Annotated[float | None, Option(help="The sigma of a Gaussian PSF on the patterns, in pixels.")] = None,
    gamma: Annotated[float | None, Option(help="The display's gamma, which distorts greyscale patterns.")] = None,
    beam: Annotated[float | None, Option(help="The radius of a Gaussian illumination beam, in pixels.")] = None,
    seed: int = 0,
    overwrite: OverwriteOption = False,
) -> None:
    """Simulate the readings of a single-pixel camera for a scene (the forward model). OUTPUT.json records how.

    \b
    Examples:
      singlepixel simulate photo.png -p p.npz -o readings.csv
      singlepixel simulate photo.png -p p.npz -o readings.npy --photons 500 --offset 3 --bits 12
      singlepixel simulate photo.png -p p.npz -o readings.csv --noise 0.3 --flicker 0.01,0.37 --drift 0.04
    """
    validate_output_paths([output, get_record_path(output)], [image, patterns, motion])
    source, playlist = open_patterns(patterns, parse_options(MaskFileOptions, keywords))
    scene = read_scene(image, source.shape, colour=colour)
    faults = select_options(keywords, _FaultOptions)
    options = {name: values if len(values) > 1 else values[0] for name, values in faults.items()}
    options |= {"photons": photons, "gain": gain, "offset": offset, "bits": bits, "full_scale": full_scale}
    options |= {"moving": moving, "dead_time": dead_time, "blur": blur, "gamma": gamma, "beam": beam}
    options |= {"motion": motion, "speed_error": speed_error, "sweep": sweep}
    record = {"sources": [image, patterns], "simulation": {"noise": noise, "seed": seed, "colour": colour, **options}}
    if motion is not None:
        path = load_run_options(source, playlist, {"motion": motion}).motion.motion
        options["motion"] = np.linspace(-path / 2, path / 2, len(source)) if path.ndim < 2 else path
    with begin_recorded_output([output], lambda: record, overwrite):
        write_readings(output, readings := simulate(scene, source, noise, seed, playlist=playlist, **options))
    echo(f"Wrote {output}: {' x '.join(map(str, readings.shape))} readings")
