"""A National Instruments DAQ, through NI-DAQmx."""

import logging
import re
from functools import partial

import nidaqmx
import numpy as np
from nidaqmx.constants import AcquisitionType, TerminalConfiguration
from nidaqmx.stream_readers import AnalogMultiChannelReader
from nidaqmx.system import Device, PhysicalChannel
from nidaqmx.utils import unflatten_channel_string

from singlepixel.arrays import NDArray
from singlepixel.hardware import watchdog
from singlepixel.hardware.base import DeviceConfig, DeviceError, Digitizer
from singlepixel.hardware.software_timed_acquisition import DEFAULT_AVERAGING_SECONDS

_BUFFER_SECONDS = 5
_SYNC_RANGE_VOLTS = 5.0
_MULTIPLEXER_SETTLING_SECONDS = 10e-6
"""NI's interval between channels, below which each channel shows a part of the previous one's voltage."""
_TERMINAL_MODES = {name: TerminalConfiguration[name.upper()] for name in ("rse", "nrse", "diff", "pseudo_diff")}
_CROSSTALK_MESSAGE = (
    "At this pattern rate, the DAQ's inputs have %.1f microseconds to settle instead of 10, so the sync may leak into "
    "the detector's channel. Use a source impedance below 1 kOhm, or a lower pattern rate."
)
_logger = logging.getLogger(__name__)
_translate_errors = partial(watchdog.translate_driver_errors, "the NI DAQ failed", nidaqmx.errors.Error)


class NiDaq(Digitizer):
    """The analog inputs `channels`, in NI's notation, such as "Dev1/ai0" or "Dev1/ai0:2"."""

    def __init__(self, channels: str, config: DeviceConfig) -> None:
        with _translate_errors():
            self.channels = names = unflatten_channel_string(channels) if channels else []
        if not names or not (last := re.fullmatch(r"(.+/ai)(\d+)", names[-1], re.IGNORECASE)):
            raise DeviceError(f"the detector must name an analog input, as in nidaq:Dev1/ai0, got nidaq:{channels}")
        if config.terminals and config.terminals.lower() not in _TERMINAL_MODES:
            raise DeviceError(f"`terminals=` must be one of {', '.join(_TERMINAL_MODES)}, got {config.terminals!r}")
        self._terminal_mode = _TERMINAL_MODES[config.terminals.lower()] if config.terminals else None
        self._sync_channel = config.sync or f"{last[1]}{int(last[2]) + 1}"
        self.limits = (-config.volts, config.volts)
        self.averaging_seconds = config.exposure or DEFAULT_AVERAGING_SECONDS
        self._sample_rate, self._is_polling, self._input_count = 0.0, False, 0
        hint = "install NI-DAQmx, with python -m nidaqmx installdriver"
        with watchdog.translate_driver_errors(hint, nidaqmx.errors.Error):
            self._task = nidaqmx.Task()
        with watchdog.close_on_error(self.close), _translate_errors():
            for name in names:
                self._add_input(name, config.volts)
            self._reader = AnalogMultiChannelReader(self._task.in_stream)

    def _add_input(self, name: str, volts: float) -> None:
        """Add the input `name`, by default referenced to ground: in NI's default mode, its negative input floats."""
        if (mode := self._terminal_mode) is None:
            is_supported = TerminalConfiguration.RSE in PhysicalChannel(name).ai_term_cfgs
            mode = TerminalConfiguration.RSE if is_supported else TerminalConfiguration.DEFAULT
        self._task.ai_channels.add_ai_voltage_chan(name, terminal_config=mode, min_val=-volts, max_val=volts)
        self._input_count += 1

    def read_sample(self) -> NDArray:
        if not self._is_polling:
            self.start_sampling()
            self._is_polling = True
        with _translate_errors():
            self._reader.read_one_sample(sample := np.empty(self._input_count), timeout=watchdog.TIMEOUT_SECONDS)
        return sample

    def configure_clock(self, preferred_rate: float, min_rate: float) -> float:
        timing = self._task.timing
        with _translate_errors():
            # The sync uses an analog input, so that it is sampled on the same clock as the light.
            self._add_input(self._sync_channel, _SYNC_RANGE_VOLTS)
            rate = min(preferred_rate, timing.samp_clk_max_rate)
            if not Device(self._sync_channel.strip("/").partition("/")[0]).ai_simultaneous_sampling_supported:
                settled_rate = 1 / (_MULTIPLEXER_SETTLING_SECONDS * self._input_count)
                if (rate := min(rate, max(settled_rate, min_rate))) > settled_rate:
                    _logger.warning(_CROSSTALK_MESSAGE, 1e6 / (rate * self._input_count))
            buffer_size = round(_BUFFER_SECONDS * rate)
            timing.cfg_samp_clk_timing(rate, sample_mode=AcquisitionType.CONTINUOUS, samps_per_chan=buffer_size)
            self._sample_rate = timing.samp_clk_rate  # the nearest rate that divides the timebase
        return self._sample_rate

    def start_sampling(self) -> None:
        with _translate_errors():
            self._task.start()

    def read_block(self, count: int) -> NDArray:
        block = np.empty((self._input_count, count))
        with _translate_errors():
            self._reader.read_many_sample(block, count, timeout=count / self._sample_rate + watchdog.TIMEOUT_SECONDS)
        return block

    def stop_sampling(self) -> None:
        with _translate_errors():
            self._task.stop()

    def close(self) -> None:
        with _translate_errors():
            self._task.close()
