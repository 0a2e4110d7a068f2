"""The drivers by name. Each is imported on first use, along with the library that it needs."""

import pkgutil
from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError, require_extra
from singlepixel.hardware.base import Detector, DeviceConfig, Display
from singlepixel.hardware.detectors.function import FunctionDetector
from singlepixel.hardware.displays.function import FunctionDisplay

DisplayLike = str | Callable[[NDArray], object] | Display
DetectorLike = str | Callable[[], ArrayLike] | Detector

DISPLAYS = {
    "screen[:N]": "displays.screen:Screen",
    "alp[:VERSION][:DIRECTORY]": "displays.alp:Alp",
    "dlpc900": "displays.dlpc900:Dlpc900",
    "sim": "displays.sim:SimulatedDisplay",
}
DETECTORS = {
    "serial:PORT[:BAUD]": "detectors.serial:SerialDetector",
    "nidaq:CHANNEL": "detectors.nidaq:NiDaq",
    "seabreeze[:SERIAL]": "detectors.seabreeze:Spectrometer",
    "sim[:IMAGE]": "detectors.sim:SimulatedDetector",
    "none": None,
}


def _open_driver(kind: str, drivers: dict[str, Any], spec: object, config: DeviceConfig) -> Any:
    """Import and construct the entry of `drivers` that a `spec` of the form ``name[:argument]`` selects."""
    name, _, argument = str(spec).partition(":")
    for usage, class_path in drivers.items():
        if name.lower() == usage.partition(":")[0].rstrip("[") and (":" in usage or not argument):
            with require_extra(f"the {kind} {name}", "hardware"):
                return class_path and pkgutil.resolve_name(f"singlepixel.hardware.{class_path}")(argument, config)
    raise InputError(f"unknown {kind} {spec!r}; choose from {', '.join(drivers)}")


def open_display(spec: DisplayLike, config: DeviceConfig) -> Display:
    """Return the display for a name in `DISPLAYS`, a function ``show(mask)``, or an open `Display`."""
    if isinstance(spec, Display):
        return spec
    return FunctionDisplay(spec) if callable(spec) else _open_driver("display", DISPLAYS, spec, config)


def open_detector(spec: DetectorLike, config: DeviceConfig) -> Detector | None:
    """Return the detector for a name in `DETECTORS`, a function ``read()``, or an open `Detector`; None for "none"."""
    if isinstance(spec, Detector):
        return spec
    return FunctionDetector(spec, config) if callable(spec) else _open_driver("detector", DETECTORS, spec, config)
