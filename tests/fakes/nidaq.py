"""NI-DAQmx below nidaqmx's classes: a photodiode on ai0, and the DMD's sync on ai1. It runs on simulated time."""

from functools import cache
from unittest.mock import create_autospec

import numpy as np
from nidaqmx._base_interpreter import BaseInterpreter
from nidaqmx.errors import DaqError
from scipy.signal import lfilter

from tests.fakes.optics import FaultInjector

_AGGREGATE_RATE, _TIMEBASE = 250e3, 20e6
_CLOCK_ERROR = 1 + 3e-4
RSE, DIFFERENTIAL, DEFAULT = 10083, 10106, -1


@cache
def create_interpreter():
    """Return the shared mock of the driver, whose hundreds of signatures are slow to copy."""
    return create_autospec(BaseInterpreter, instance=True)


class FakeDaq:
    """A multiplexed device wired single-ended or, if `is_simultaneous`, one with only differential inputs."""

    def __init__(self, optics, monkeypatch, gain=4.0, fault=None, is_simultaneous=False):
        self.is_simultaneous, self.terminal_modes = is_simultaneous, []
        self.optics, self.gain, self.fault = optics, gain, fault or FaultInjector()
        self.channels, self.rate, self.is_open, self.is_running = [], None, False, False
        self.rng = np.random.default_rng(0)
        driver = create_interpreter()
        for name in vars(FakeDaq):
            if hasattr(BaseInterpreter, name) and not name.startswith("_"):
                getattr(driver, name).side_effect = getattr(self, name)
        monkeypatch.setattr("nidaqmx.utils._select_interpreter", lambda *_: driver)

    def create_task(self, name):
        self.is_open = True
        return 1, True

    def clear_task(self, task):
        self.is_open = False

    def get_task_attribute_string(self, task, attribute):
        return {0x1276: "task", 0x1273: ",".join(name for name, _ in self.channels)}[attribute]

    def get_read_attribute_uint32(self, task, attribute):
        return {0x217B: len(self.channels)}[attribute]

    def internal_get_last_created_chan(self):
        return self.channels[-1][0]

    def create_ai_voltage_chan(self, task, physical, name, terminals, low, high, units, scale):
        if not physical.startswith("Dev1/"):
            raise DaqError("Device identifier is invalid.", -200220)
        if high > 10:
            lines = ["Requested value is not a supported value for this property.", "Property: DAQmx_AI_Max"]
            raise DaqError("\n".join([*lines, f"Requested Value: {high}", "Maximum Value: 10.0"]), -200077)
        if terminals == RSE and self.is_simultaneous:
            raise DaqError("Requested value is not a supported value for this property.", -200077)
        self.channels.append((physical, high))
        self.terminal_modes.append(terminals)

    def get_physical_chan_attribute_int32(self, physical, attribute):
        return {0x2342: 4 if self.is_simultaneous else 1 | 2 | 4}[attribute]

    def get_device_attribute_bool(self, device, attribute):
        return {("Dev1", 0x298F): self.is_simultaneous}[device, attribute]

    def get_timing_attribute_double(self, task, attribute):
        return {0x22C8: _AGGREGATE_RATE / len(self.channels), 0x1344: self.rate}[attribute]

    def cfg_samp_clk_timing(self, task, rate, source, edge, mode, buffer):
        assert rate <= _AGGREGATE_RATE / len(self.channels)
        self.rate = _TIMEBASE / (_TIMEBASE // rate)

    def start_task(self, task):
        self.fault.count_operation()
        if self.fault == "reject" or self.is_running:
            raise DaqError("The specified resource is reserved.", -50103)
        self.is_running, self.sample_count, self.playing, self.optics.sequence = True, 0, None, None
        self.held_light, self.state = self.optics.light, [0.0]

    def stop_task(self, task):
        self.is_running = False

    def _generate_signals(self, count):
        """Return the light, smoothed over about a sample, and the sync."""
        if self.rate is None:
            return np.full(count, self.optics.light), np.zeros(count)
        if self.optics.sequence and not self.playing:
            self.playing, self.origin = self.optics.sequence, self.sample_count + self.rng.uniform(5, 300)
        light, sync = np.full(count, self.held_light), np.zeros(count)
        if self.playing:
            lights, period, exposure, pulse = self.playing
            seconds = (self.sample_count + np.arange(count) - self.origin) / self.rate * _CLOCK_ERROR
            frame, phase = (seconds // period).astype(int), seconds % period
            is_on = (frame >= 0) & (frame < len(lights))
            light = np.where(is_on, lights[frame.clip(0, len(lights) - 1)] * (phase < exposure), light)
            sync = 3.3 * (is_on & (phase < pulse) & ~((frame == 5) & (self.fault == "drop pulse")))
        self.sample_count += count
        light, self.state = lfilter([0.8], [1, -0.2], light, zi=self.state)
        return light, sync

    def read_analog_f64(self, task, count, timeout, fill_mode, array):
        assert self.is_running and 0 < timeout < 60
        if self.fault == "hang":
            raise DaqError("Some or all of the samples requested have not yet been acquired.", -200284)
        if self.fault == "disconnect":
            raise DaqError("The device has been removed.", -88709)
        light, sync = self._generate_signals(count)
        for row, (name, high) in zip(array.reshape(-1, count), self.channels, strict=True):
            volts = {"Dev1/ai0": 0.2 + self.gain * light, "Dev1/ai1": sync}.get(name, 0)
            if not self.is_simultaneous and set(self.terminal_modes) != {RSE}:  # the negative input floats
                volts = volts + self.rng.normal(0, 1, count)
            row[:] = np.clip(volts + self.rng.normal(0, 3e-4, count), -1.05 * high, 1.05 * high)
        return array, count
