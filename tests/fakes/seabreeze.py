"""The backend of python-seabreeze, with a spectrometer whose spectra lag by one read."""

import collections
import threading
from types import SimpleNamespace

import numpy as np
from seabreeze import spectrometers

from tests.fakes.optics import FaultInjector

WAVELENGTHS = np.linspace(400, 700, 12)
LAMP = np.exp(-(((WAVELENGTHS - 560) / 120) ** 2))
MAX_COUNTS = 65535.0


class FakeSpectrometer:
    serial_number, model = "FLMS1", "FLAME-S"

    def __init__(self, optics, monkeypatch, counts_per_microsecond=30.0, fault=None):
        self.optics, self.brightness, self.fault = optics, counts_per_microsecond, fault or FaultInjector()
        self.is_open, self.exposure, self.pending = False, 100_000, np.zeros(len(LAMP))
        self.rng, self.unblock = np.random.default_rng(0), threading.Event()
        self.f = SimpleNamespace(spectrometer=self, nonlinearity_coefficients=None, data_buffer=None)
        backend = SimpleNamespace(SeaBreezeDevice=FakeSpectrometer, SeaBreezeError=spectrometers.SeaBreezeError)
        monkeypatch.setattr(vars(spectrometers.Spectrometer)["_backend"], "_backend", backend)
        api = SimpleNamespace(list_devices=lambda: [self])
        monkeypatch.setattr(spectrometers.list_devices, "_api", api, raising=False)

    def open(self):
        self.is_open = True

    def close(self):
        self.is_open = False

    def get_electric_dark_pixel_indices(self):
        return []

    def get_wavelengths(self):
        return WAVELENGTHS

    def get_maximum_intensity(self):
        return MAX_COUNTS

    def get_integration_time_micros_limits(self):
        return 1000, 65_000_000

    def set_integration_time_micros(self, microseconds):
        if not 1000 <= microseconds <= 65_000_000:
            raise spectrometers.SeaBreezeError("Error: Specified integration time is out of range.")
        self.exposure = microseconds

    def get_intensities(self):
        self.fault.count_operation()
        if self.fault == "hang":
            self.unblock.wait(60)
        if self.fault in ("disconnect", "reject"):
            raise spectrometers.SeaBreezeError("Error: Data transfer error")
        counts = 1500 + self.brightness * self.exposure * self.optics.light * LAMP + self.rng.normal(0, 5, len(LAMP))
        stale, self.pending = self.pending, counts.round().clip(0, MAX_COUNTS)
        return stale


class FakeBufferedSpectrometer(FakeSpectrometer):
    """A QE Pro, which acquires faster than it is read, and returns the oldest spectrum in its buffer."""

    def __init__(self, optics, monkeypatch):
        super().__init__(optics, monkeypatch)
        self.f.data_buffer = collections.deque()

    def get_intensities(self):
        self.f.data_buffer.extend(FakeSpectrometer.get_intensities(self) for _ in range(4))
        return self.f.data_buffer.popleft()
