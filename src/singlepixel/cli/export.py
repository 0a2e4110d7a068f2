"""`singlepixel export`."""

import math
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from singlepixel.cli.common import open_pattern_source, parse_integers
from singlepixel.errors import InputError
from singlepixel.io import dmd_export
from singlepixel.preprocessing.dmd_geometry import DEVICES, find_device

_DEVICE_HELP = f"{', '.join(DEVICES)}, or WIDTHxHEIGHT."
_CHANNELS_HELP = "The colours that store frames 0-7, 8-15 and 16-23 of a packed image. Default: the device's order."


def export_frames(
    patterns: Annotated[str, Argument(help="A pattern file.")],
    output: Annotated[Path, Option("--output", "-o", help="A new or empty directory for the frames.")],
    device: Annotated[str, Option("--device", "--resolution", help=_DEVICE_HELP)] = "dlp6500",
    format: Annotated[str | None, Option(help="bmp or png (1-bit), packed (24 per image) or alp (raw bytes).")] = None,
    region: Annotated[str | None, Option(help="LEFT,TOP,WIDTH,HEIGHT in mirrors.")] = None,
    mirrors: Annotated[int | None, Option(help="Pixel width in mirrors. Default: the largest that fits.")] = None,
    invert: Annotated[bool, Option("--invert", help="For a detector in the mirrors' off direction.")] = False,
    shuffle: Annotated[bool, Option("--shuffle", help="Display the patterns in a random order.")] = False,
    seed: Annotated[int, Option(help="The random seed for --shuffle.")] = 0,
    calibration: Annotated[bool, Option("--calibration", help="Prepend a dark and a bright frame.")] = False,
    channels: Annotated[str | None, Option(help=_CHANNELS_HELP)] = None,
    pattern_rate: Annotated[float, Option(help="Frames per second, to estimate the acquisition time.")] = 1000.0,
) -> None:
    """Write the frames for a DMD. Pass the directory to reconstruct as --patterns.

    \b
    Examples:
      singlepixel export p.npz --device dlp6500 -o frames/
      singlepixel export p.npz --device 1024x768 --format alp --shuffle --calibration -o frames/
    """
    bounds = parse_integers(region, "--region") if region else None
    if bounds and len(bounds) != 4:
        raise InputError(f"--region must be LEFT,TOP,WIDTH,HEIGHT, got {region!r}")
    if not 0 < pattern_rate < math.inf:
        raise InputError(f"--pattern-rate must be positive and finite, got {pattern_rate}")
    options: dict[str, Any] = {"format": format, "region": bounds, "mirrors": mirrors, "invert": invert}
    options |= {"shuffle": seed if shuffle else None, "calibration": calibration, "channels": channels}
    manifest = dmd_export.export(open_pattern_source(patterns), output, device, **options)
    frame_count, playlist, load_count = manifest["frames"], manifest["playlist"], manifest["loads"]
    dmd, (pixel_height, pixel_width) = find_device(device), manifest["image"]["mirrors_per_pixel"]
    echo(f"Wrote {frame_count} frames to {output}, with {pixel_height}x{pixel_width} mirrors per pixel.")
    exceeds_flash_rate = bool(dmd.flash_rate and frame_count > (dmd.memory or 0) and pattern_rate > dmd.flash_rate)
    messages = {
        "Signed patterns are displayed as a positive frame and then a negative one.": playlist["split"],
        f"The last packed image is padded with {playlist['padding']} dark frames.": playlist["padding"],
        f"They exceed the DMD's memory: use {load_count} loads of {manifest['frames_per_load']}.": load_count > 1,
        f"Above {dmd.memory} frames it plays from flash, which may sustain only {dmd.flash_rate or 0:g} per second: "
        "check the image load time in TI's program.": exceeds_flash_rate,
        "Grey levels are dithered; reconstruct uses the dithered values.": manifest["dithering"] == "effective",
        "Grey levels are dithered; at this size reconstruct uses the ideal values.": manifest["dithering"] == "ideal",
        f"At {pattern_rate:g} frames per second, one image takes {frame_count / pattern_rate:.4g} s.": True,
    }
    echo("\n".join(message for message, applies in messages.items() if applies))
