"""The interfaces of displays and detectors. A spec ``name:argument`` creates ``Driver(argument, config)``."""

# ruff: noqa: RUF009  (`create_option_field` returns a dataclass field)

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError
from singlepixel.pipeline.options import create_option_field
from singlepixel.preprocessing.dmd_geometry import DmdDevice, MirrorGeometry, Region
from singlepixel.validation import Shape, validate_finite

SATURATION_MESSAGE = "the detector saturates at {:.6g}: dim the light or lower the gain"
NO_RESPONSE_MESSAGE = (
    "the detector does not respond to the display: it reads {:.6g} with the display dark and {:.6g} with it lit. "
    "Check that the patterns fall on the scene, that the detector faces it, and that room light does not saturate it"
)


class DeviceError(InputError):
    """A device is missing, rejects a command, times out or returns unusable data."""


@dataclass(frozen=True)
class DeviceOptions:
    """The user's device settings. Each field is a keyword of `acquire` and a flag; a driver reads those it needs."""

    pattern_rate: float | None = create_option_field("Frames per second. Default: 1000 on a DMD, else automatic.")
    settle: float | None = create_option_field("Seconds from showing a frame to reading it. Default: measured.")
    exposure: float | None = create_option_field("Integration time of each value in seconds, where there is no sync.")
    region: tuple[int, ...] | None = create_option_field("LEFT,TOP,WIDTH,HEIGHT of the part of the display to use.")
    mirrors: int | None = create_option_field("A pixel's width on the display. Default: the largest that fits.")
    column: Any = create_option_field("A board's column with the light; several with commas, or all, for channels.")
    sync: str | None = create_option_field("The DAQ's analog input with the DMD's sync. Default: the next one.")
    volts: float = create_option_field("The DAQ's input range in volts. Default: 10.", 10.0)
    terminals: str | None = create_option_field("The DAQ's input mode: rse, nrse, diff or pseudo_diff. Default: rse.")
    timeout: float | None = create_option_field("Seconds to wait for a board or a read() function. Default: 5.")

    def __post_init__(self) -> None:
        for name in ("pattern_rate", "settle", "exposure", "volts"):
            if (value := getattr(self, name)) is not None:
                validate_finite(value, f"`{name}=`", 0, inclusive=name == "settle")
        if self.timeout not in (None, math.inf):
            validate_finite(self.timeout, "`timeout=`", 0)
        if self.region is not None and len(self.region) != 4:
            raise InputError(f"`region=` must be left, top, width and height, got {self.region}")


@dataclass(frozen=True, kw_only=True)
class DeviceConfig(DeviceOptions):
    """The options and the (H, W) shape of the masks, which every driver receives."""

    shape: Shape

    def create_geometry(self, device: DmdDevice) -> MirrorGeometry:
        """Return the position and the pixel size of the masks on `device`."""
        return MirrorGeometry(device, self.shape, cast(Region | None, self.region), self.mirrors)


class Display(ABC):
    """A device that shows one mask at a time."""

    max_pattern_rate = math.inf
    """The highest rate, in frames per second, at which every frame that is sent becomes visible."""

    @abstractmethod
    def show_mask(self, mask: NDArray) -> None:
        """Show an (H, W) mask in [0, 1] until the next call."""

    def process_events(self) -> None:  # noqa: B027
        """Handle pending window events. This is called often while a frame is shown."""

    def close(self) -> None:  # noqa: B027
        """Release the device."""


class SequencedDisplay(Display):
    """A DMD that plays frames from its memory on its internal clock, with a sync pulse that rises as each begins."""

    geometry: MirrorGeometry
    capacity: int
    """The maximum number of frames in one sequence."""
    _STATIC_PERIOD = 0.1

    @abstractmethod
    def load_sequence(self, masks: Sequence[NDArray], period: float, loop: bool = False) -> float:
        """Stop, and upload `masks` to be shown for `period` seconds each. Return the duty cycle of their light."""

    @abstractmethod
    def start_sequence(self) -> None:
        """Play the uploaded sequence from its first frame, without blocking."""

    def show_mask(self, mask: NDArray) -> None:
        self.load_sequence([mask], self._STATIC_PERIOD, loop=True)
        self.start_sequence()


class Detector(ABC):
    """A device that is polled for one sample at a time."""

    channels: Sequence[str | float] | None = None
    """The names or wavelengths of the channels, if the detector knows them."""
    limits: tuple[float, float] = (-math.inf, math.inf)
    """The values at which samples are clipped."""
    averaging_seconds = 0.0
    """The time over which samples are averaged into one value. With 0, a value is one sample."""
    is_free_running = False
    """Whether a sample's integration may have started before the call to `read_sample`."""

    @abstractmethod
    def read_sample(self) -> NDArray:
        """Block until the next sample is available, and return it with shape (channels,)."""

    def discard_samples(self) -> None:  # noqa: B027
        """Drop all queued samples, including those in the buffers of the operating system and the device."""

    def record_shown_mask(self, mask: NDArray) -> None:  # noqa: B027
        """Receive each mask that is shown. Only a simulated detector needs this."""

    def tune_exposure(self, show_all_on: Callable[[], object]) -> None:  # noqa: B027
        """Choose a gain or an exposure time. `show_all_on` lights the whole display."""

    def check_unclipped(self, samples: NDArray) -> None:
        """Raise `DeviceError` if any of `samples` reaches `limits`."""
        for extreme in (samples.min(), samples.max()):
            if not self.limits[0] < extreme < self.limits[1]:
                raise DeviceError(SATURATION_MESSAGE.format(extreme))

    def close(self) -> None:  # noqa: B027
        """Release the device."""


class Digitizer(Detector):
    """A detector that can also sample on a hardware clock, along with the sync signal of a `SequencedDisplay`."""

    @abstractmethod
    def configure_clock(self, preferred_rate: float, min_rate: float) -> float:
        """Request `preferred_rate` samples per second, and return the actual rate.

        A device that is more accurate when slower may go down to `min_rate`. Only its maximum rate may be lower.
        """

    @abstractmethod
    def start_sampling(self) -> None:
        """Start the sample clock."""

    @abstractmethod
    def read_block(self, count: int) -> NDArray:
        """Block for the next `count` samples, of shape (channels + 1, count). The last row is the sync, in volts."""

    @abstractmethod
    def stop_sampling(self) -> None:
        """Stop the sample clock."""
