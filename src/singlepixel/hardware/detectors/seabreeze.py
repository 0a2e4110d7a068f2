"""An Ocean spectrometer, through python-seabreeze."""

import math
import time
from collections.abc import Callable

import numpy as np
from seabreeze import spectrometers

from singlepixel.arrays import NDArray
from singlepixel.hardware.base import Detector, DeviceConfig, DeviceError
from singlepixel.hardware.watchdog import Watchdog, close_on_error

_INITIAL_EXPOSURE, _MAX_EXPOSURE = 0.01, 0.2
"""In seconds."""
_TARGET_PEAK_FRACTION = 0.7
"""The fraction of the range that auto-exposure gives to the brightest wavelength."""
_REFRESH_PERIOD = 1 / 60
_MAX_DISPLAY_DELAY = 0.5
"""In seconds, longer than any projector's delay: the exposure is chosen before the delay is measured."""
_STALE_SPECTRUM_COUNT = 2
_MAX_ITERATIONS = 6


class Spectrometer(Detector):
    """The spectrometer with `serial_number`, or the first one found if that is empty."""

    is_free_running = True

    def __init__(self, serial_number: str, config: DeviceConfig) -> None:
        self._call = Watchdog("the spectrometer", spectrometers.SeaBreezeError, OSError)
        try:
            self._device = self._call(spectrometers.Spectrometer.from_serial_number, serial_number or None)
        except DeviceError as error:
            raise DeviceError(f"{error} Close Ocean's program, and run seabreeze_os_setup once") from None
        self._is_auto_exposure, self._exposure = config.exposure is None, 0.0
        with close_on_error(self.close):
            self._buffer = self._call(lambda: getattr(self._device.f, "data_buffer", None))
            self._max_counts = self._call(lambda: self._device.max_intensity)
            self._min_exposure = self._call(lambda: self._device.integration_time_micros_limits)[0] / 1e6
            self._set_exposure(config.exposure or max(_INITIAL_EXPOSURE, self._min_exposure))
        self.channels = self._device.wavelengths().tolist()
        self.limits = (-math.inf, 0.999 * self._max_counts)  # some models scale their counts, so the limit is inexact

    def _set_exposure(self, seconds: float) -> None:
        """Set the integration time, and discard the spectra that were started with the previous one."""
        self._call(self._device.integration_time_micros, round(1e6 * seconds))
        self._exposure = max(self._exposure, seconds)
        self.discard_samples()
        for _ in range(_STALE_SPECTRUM_COUNT):
            self.read_sample()
        self._exposure = seconds

    def tune_exposure(self, show_all_on: Callable[[], object]) -> None:
        if not self._is_auto_exposure:
            return
        show_all_on()
        time.sleep(_MAX_DISPLAY_DELAY)
        self.discard_samples()
        for _ in range(_MAX_ITERATIONS):
            peak = max(self.read_sample().max() for _ in range(_STALE_SPECTRUM_COUNT + 1))
            factor = 0.2 if peak >= self.limits[1] else _TARGET_PEAK_FRACTION * self._max_counts / max(peak, 1)
            seconds = min(factor * self._exposure, _MAX_EXPOSURE)
            seconds = max(seconds // _REFRESH_PERIOD * _REFRESH_PERIOD or seconds, self._min_exposure)
            if math.isclose(seconds, self._exposure, rel_tol=0.1):
                return
            self._set_exposure(seconds)

    def read_sample(self) -> NDArray:
        return np.array(self._call(self._device.intensities, expected_seconds=2 * self._exposure), float)

    def discard_samples(self) -> None:
        if self._buffer is not None:  # a QE Pro queues thousands of spectra on board
            self._call(self._buffer.clear)

    def close(self) -> None:
        self._call(self._device.close)
