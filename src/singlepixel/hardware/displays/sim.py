"""A display that shows nothing, for the simulated detector."""

from singlepixel.arrays import NDArray
from singlepixel.hardware.base import DeviceConfig, Display


class SimulatedDisplay(Display):
    def __init__(self, argument: str, config: DeviceConfig) -> None:
        pass

    def show_mask(self, mask: NDArray) -> None:
        """Do nothing: the simulated detector receives each mask through `Detector.record_shown_mask`."""
