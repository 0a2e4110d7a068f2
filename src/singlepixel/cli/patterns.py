"""`singlepixel patterns`."""

import inspect
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from singlepixel.atomic_write import validate_output_paths
from singlepixel.cli.common import OverwriteOption, open_pattern_source, parse_numbers
from singlepixel.errors import InputError
from singlepixel.io.columns import parse_column_spec
from singlepixel.io.readings import read, read_indices
from singlepixel.patterns import Patterns, Schedule
from singlepixel.patterns.block import BCS_UNET_MASKS
from singlepixel.patterns.coding import CODINGS
from singlepixel.patterns.families import FAMILIES
from singlepixel.patterns.orders import ORDERS
from singlepixel.pipeline.loading import parse_size
from singlepixel.solvers.reconstructor import validate_patterns

_FLAG_NAMES = {"size": "block-size", "frequencies": "indices"}
_INDICES_HELP = (
    "A file of (K, 2) sequencies, frequencies or Haar indices, 0-based and vertical first; or of K row indices of the "
    "Hadamard matrix in natural order."
)
_STEPS_HELP = "fourier: the number of equal phase steps, or the phases in degrees, in display order."
_CONSTRUCTION_HELP = "cyclic: twin-prime, maximal-length or quadratic-residue. Default: the shortest that fits."
_MASKS_HELP = "custom, block: an array file or a directory of images. block also accepts bcs-unet."


def create_patterns(
    family: Annotated[str, Argument(help=f"{', '.join(FAMILIES)} or custom.")],
    output: Annotated[Path, Option("--output", "-o", help="The pattern file to write (.npz).")],
    size: Annotated[str | None, Option(help="HEIGHTxWIDTH, or one side.")] = None,
    rate: Annotated[float | None, Option(help="Sampling rate: coefficients per pixel. Default: 1.")] = None,
    count: Annotated[int | None, Option(help="The number of coefficients to measure, instead of --rate.")] = None,
    order: Annotated[str | None, Option(help=f"hadamard: {', '.join(ORDERS)}.")] = None,
    indices: Annotated[Path | None, Option(help=_INDICES_HELP)] = None,
    column: Annotated[str | None, Option(help="The column of --indices to use, or two separated by a comma.")] = None,
    coding: Annotated[str | None, Option(help=f"{', '.join(CODINGS)}. Default: binary.")] = None,
    seed: Annotated[int | None, Option(help="The seed for random patterns and orders.")] = None,
    steps: Annotated[str | None, Option(help=_STEPS_HELP)] = None,
    construction: Annotated[str | None, Option(help=_CONSTRUCTION_HELP)] = None,
    sequence: Annotated[Path | None, Option(help="cyclic: a file with a custom binary sequence.")] = None,
    frame_length: Annotated[int | None, Option(help="Split the patterns into video frames of this length.")] = None,
    levels: Annotated[int | None, Option(help="haar: the number of decomposition levels.")] = None,
    period: Annotated[int | None, Option(help="rotating: the number of pattern sets in a cycle.")] = None,
    block_size: Annotated[int | None, Option(help="block: the side length of a block. Default: 4.")] = None,
    stride: Annotated[int | None, Option(help="block: the step between blocks, to overlap them.")] = None,
    masks: Annotated[str | None, Option(help=_MASKS_HELP)] = None,
    masks_variable: Annotated[str | None, Option(help="The name of the array to use in the mask file.")] = None,
    column_major: Annotated[bool, Option("--column-major", help="Masks are flattened by columns (MATLAB).")] = False,
    mask_axis: Annotated[str | None, Option(help="The axis that counts the masks: first (rows) or last.")] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Create a pattern file, which defines the measurement matrix.

    \b
    Examples:
      singlepixel patterns hadamard --size 64 --rate 0.1 -o p.npz
      singlepixel patterns hadamard --size 32 --order natural --coding pairs -o p.npz
      singlepixel patterns hadamard --size 16 --indices rows.csv --column row -o p.npz
      singlepixel patterns block --size 96 --rate 0.25 --masks bcs-unet -o p.npz
      singlepixel patterns custom --masks masks.mat --size 32 --column-major -o p.npz
    """
    validate_output_paths([output], [indices, masks, sequence])
    if order and indices:
        raise InputError("specify either --order or --indices, not both")
    options: dict[str, Any] = {"rate": rate, "count": count, "order": order, "coding": coding, "seed": seed}
    options |= {"levels": levels, "size": block_size, "stride": stride, "period": period}
    if column and not indices:
        raise InputError("--column requires --indices")
    options |= {"construction": construction, "sequence": read(sequence).ravel() if sequence else None}
    if steps:
        options["steps"] = int(steps) if steps.isdecimal() else parse_numbers(steps, "--steps")
    if indices:
        options["frequencies" if family == "fourier" else "order"] = read_indices(indices, parse_column_spec(column))
    options = {name: value for name, value in options.items() if value is not None}
    source: Patterns | Schedule
    if family == "custom":
        if masks is None or options:
            raise InputError("custom patterns require --masks, and take no options of other families")
        source = open_pattern_source(masks, size, masks_variable, column_major, mask_axis)
    elif family not in FAMILIES:
        raise InputError(f"unknown family {family!r}; choose from {', '.join(FAMILIES)}, custom")
    elif size is None:
        raise InputError("specify the image size, such as --size 64")
    else:
        if masks == "bcs-unet":
            options["masks"] = BCS_UNET_MASKS
        elif masks:
            block_masks = open_pattern_source(masks, str(block_size or ""), masks_variable, column_major, mask_axis)
            options["masks"] = validate_patterns(block_masks).masks()
        if unsupported := options.keys() - inspect.signature(FAMILIES[family]).parameters.keys():
            flags = ", ".join(f"--{_FLAG_NAMES.get(name, name)}" for name in sorted(unsupported))
            raise InputError(f"{family} patterns do not take {flags}")
        source = FAMILIES[family](parse_size(size), **options)
    if frame_length is not None:
        source = Schedule.cut(source, frame_length)
    source.save(output, overwrite=overwrite)
    echo(f"Wrote {output}: {repr(source).strip('<>')}")
