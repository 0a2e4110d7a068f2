"""Typed option groups. Each field is a keyword of `Run` or `load_run`, and a flag of the command."""

# ruff: noqa: RUF009  (`create_option_field` returns a dataclass field)

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from singlepixel.diagnostics.corrections import Corrections
from singlepixel.errors import InputError
from singlepixel.validation import validate_finite


def create_option_field(help_text: str, default: Any = None, switches: Mapping[str, Any] | None = None) -> Any:
    """Return a dataclass field whose metadata holds the help text of its command-line flag.

    `switches` maps the names of further flags, which take no argument, to the value that they set and their help text.
    """
    return dataclasses.field(default=default, metadata={"help": help_text, "switches": switches or {}})


@dataclass(frozen=True)
class MaskFileOptions:
    """Options for reading a file of custom masks."""

    size: Any = create_option_field("HEIGHTxWIDTH, or one side length, of custom masks.")
    masks_variable: str | None = create_option_field("The name of the array to use in the mask file.")
    column_major: bool = create_option_field("The masks were flattened in column-major order, as in MATLAB.", False)
    mask_axis: str | None = create_option_field("The axis that counts the masks, if ambiguous: first (rows) or last.")


@dataclass(frozen=True)
class ReadingsFileOptions:
    """Options for reading a file of detector values."""

    column: Any = create_option_field("A name or a 0-based index; several with commas, or all, for channels.")
    variable: str | None = create_option_field("The name of the array or sheet to use in the readings file.")
    decimal: str | None = create_option_field("The decimal separator, . or , if the file is ambiguous.")
    header: bool | None = create_option_field("Whether a numeric first row is a header, if the file is ambiguous.")
    newest_first: bool | None = create_option_field("Whether the last row was measured first. Default: by the clock.")
    allow_missing: bool = create_option_field("Treat a malformed line or an empty cell as a missing reading.", False)
    encoding: str | None = create_option_field("The text encoding, such as cp1252. Default: UTF-8, or UTF-16 by BOM.")
    dtype: str | None = create_option_field("The data type of a raw binary file: float64, int16, >f4 (big-endian).")


@dataclass(frozen=True)
class AxisOptions:
    """The meaning of the values' axes. Leading axes that are neither time nor channels are independent images."""

    video: bool = create_option_field("The rows, or one long run, are video frames; usually detected.", False)
    channels: bool = create_option_field("The rows are channels of one scene, such as colours or wavelengths.", False)
    average: bool = create_option_field("The frames are repeats of a static scene: average them to one image.", False)
    frame_length: int | None = create_option_field("Readings per video frame, if the masks span several frames.")
    field: bool = create_option_field("The columns are equal interferometer phase steps: a complex field.", False)
    wavelengths: Any = create_option_field("Channel wavelengths in nm: a file, or the first and last, as in 400,700.")
    times: Any = create_option_field("The channels are time bins at these seconds: a file, or the first and last.")
    bin_width: float | None = create_option_field("The channels are time bins of this many seconds, from time 0.")
    irf: Any = create_option_field("For the lifetime: the instrument response, as a file with one value per time bin.")

    def __post_init__(self) -> None:
        if self.bin_width is not None:
            validate_finite(self.bin_width, "`bin_width=`", 0)

    @property
    def has_channels(self) -> bool:
        """Whether the second-to-last axis is channels, either explicitly or implied by channel coordinates."""
        return self.channels or any(value is not None for value in (self.wavelengths, self.times, self.bin_width))


@dataclass(frozen=True)
class TimingOptions:
    """Options for extracting one reading per pattern from a raw trace."""

    trace: bool = create_option_field("The values are a raw trace, with many samples per pattern.", False)
    trigger: Any = create_option_field("The trace's trigger signal: a column, or in Python its samples.")
    start: float | None = create_option_field("The 0-based index of the first pattern's first sample.")
    period: float | None = create_option_field("Samples per pattern.")
    window: tuple[float, ...] | None = create_option_field("The fraction of each period to average, such as 0.4,0.9.")

    def __post_init__(self) -> None:
        if not self.trace and (names := [f.name for f in fields(self)[1:] if getattr(self, f.name) is not None]):
            raise InputError(f"`{names[0]}=` requires `trace=True`")


@dataclass(frozen=True)
class CalibrationOptions:
    """Calibration measurements of the detector and the source."""

    dark: Any = create_option_field("The reading with all mirrors off: a number or a file.")
    bright: Any = create_option_field("The reading with all mirrors on, or a file of an empty-beam run (flat field).")
    floor: float = create_option_field("The light from a black pixel, to subtract.", 0.0)
    background: Any = create_option_field("A run with no scene, to subtract.")
    reference: Any = create_option_field("A photodiode that monitors the source, to divide by: a column or a file.")
    dead_time: float | None = create_option_field("Counter dead time: seconds for count rates, else a frame fraction.")

    def __post_init__(self) -> None:
        validate_finite(self.floor, "`floor=`")


@dataclass(frozen=True)
class OpticsOptions:
    """Distortions of the patterns between the display and the scene."""

    blur: Any = create_option_field("Pattern blur: a Gaussian's standard deviation in pixels, or a file of the PSF.")
    gamma: Any = create_option_field("The display's gamma: a number, or a file of grey levels and their intensities.")


@dataclass(frozen=True)
class MotionOptions:
    """Motion of the scene, or of a sliding mask, while the patterns of one frame are shown."""

    motion: Any = create_option_field(
        "A file of the scene's known displacement in pixels: one row of down,right for each reading.",
        switches={
            "no_motion": (False, "The scene is still: do not test for motion."),
            "estimate_motion": (True, "Search every frame for translation, shake and rotation."),
        },
    )
    sweep: float | None = create_option_field("Pixels that a cyclic mask slides during each reading; 1 for a disc.")


RUN_OPTION_GROUPS = (AxisOptions, TimingOptions, CalibrationOptions, OpticsOptions, MotionOptions, Corrections)
FILE_OPTION_GROUPS = (MaskFileOptions, ReadingsFileOptions)


def get_option_names(*groups: Any) -> list[str]:
    """Return the field names of the dataclasses `groups`."""
    return [field.name for group in groups for field in fields(group)]


def select_options(keywords: Mapping[str, Any], *groups: Any) -> dict[str, Any]:
    """Return the items of `keywords` that name a field of `groups` and are not None."""
    return {name: keywords[name] for name in get_option_names(*groups) if keywords.get(name) is not None}


def omit_options(keywords: Mapping[str, Any], *groups: Any) -> dict[str, Any]:
    """Return the items of `keywords` that name no field of `groups`."""
    return {name: value for name, value in keywords.items() if name not in get_option_names(*groups)}


def parse_options[Group](group: type[Group], keywords: Mapping[str, Any]) -> Group:
    """Construct the dataclass `group` from `keywords`, ignoring other names and values of None."""
    return group(**select_options(keywords, group))


def reject_unknown_options(keywords: Mapping[str, Any], *groups: Any) -> None:
    """Raise `InputError` if a key of `keywords` names no field of `groups`."""
    if unknown := omit_options(keywords, *groups):
        raise InputError(f"unknown keyword {min(unknown)!r}; choose from {', '.join(get_option_names(*groups))}")


class RunOptions:
    """The keywords of `Run`, validated and parsed into typed groups. Other keywords are ignored."""

    def __init__(self, keywords: Mapping[str, Any]) -> None:
        self.keywords = select_options(keywords, *RUN_OPTION_GROUPS)
        """The explicitly set values, for serialization. Read individual options from the groups."""
        self.axes, self.timing = parse_options(AxisOptions, keywords), parse_options(TimingOptions, keywords)
        self.calibration = parse_options(CalibrationOptions, keywords)
        self.optics, self.corrections = parse_options(OpticsOptions, keywords), parse_options(Corrections, keywords)
        self.motion = parse_options(MotionOptions, keywords)

    def replace(self, **changes: Any) -> "RunOptions":
        """Return a copy with `changes` applied. A value of None restores the default."""
        return RunOptions(self.keywords | changes)
