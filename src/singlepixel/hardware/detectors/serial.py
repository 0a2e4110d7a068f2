"""Any board that continuously prints one value per line on a serial port."""

import time
from contextlib import AbstractContextManager

import serial
from serial.tools.list_ports import comports

from singlepixel.arrays import NDArray
from singlepixel.hardware import watchdog
from singlepixel.hardware.base import Detector, DeviceConfig, DeviceError
from singlepixel.hardware.software_timed_acquisition import DEFAULT_AVERAGING_SECONDS
from singlepixel.io.columns import parse_column_spec
from singlepixel.io.text.stream_parser import LineReader

_DEFAULT_BAUD_RATE = 115200
_RESTART_SECONDS = 3.0
"""Opening the port restarts many boards."""
_BACKLOG_BYTES = 2048
"""Half of the input buffer on Linux and Windows. Behind a full one, more lines wait in the driver and in the board."""
_FLUSH_SECONDS = 0.05
"""The time for a blocked board to send its own buffer, which exceeds a USB adapter's latency timer of 16 ms."""


def _describe_ports() -> str:
    return "Available ports: " + (", ".join(f"{port.device} ({port.description})" for port in comports()) or "none")


class SerialDetector(Detector):
    """The board at `address`, which is ``PORT`` or ``PORT:BAUD``."""

    is_free_running = True

    def __init__(self, address: str, config: DeviceConfig) -> None:
        name, _, baud = address.rpartition(":")
        self._name, baud_rate = (name, int(baud)) if name and baud.isdecimal() else (address, _DEFAULT_BAUD_RATE)
        if not self._name:
            raise DeviceError(f"the detector must name the board's port, as in serial:COM3. {_describe_ports()}")
        self.averaging_seconds = config.exposure or DEFAULT_AVERAGING_SECONDS
        self._parser, self._timeout = LineReader(parse_column_spec(config.column)), config.timeout
        self._recent_bytes, self._is_mid_line = b"", True
        try:
            self._port = serial.Serial(self._name, baud_rate, timeout=0.1, exclusive=True)
        except (OSError, ValueError) as error:
            problem = f"cannot open {self._name}: {getattr(error, 'strerror', None) or error}"
            raise DeviceError(f"{problem}. Close any serial monitor that uses it. {_describe_ports()}") from error
        with watchdog.close_on_error(self.close):
            self._wait_for_sample(_RESTART_SECONDS)
        self.channels = self._parser.names if len(self._parser.names) > 1 else None

    def _translate_errors(self) -> AbstractContextManager[None]:
        return watchdog.translate_driver_errors(f"the board on {self._name} was disconnected", OSError)

    def _read_lines(self, min_bytes: int) -> NDArray:
        """Return the received lines, as (lines, channels). Malformed ones are dropped: later lines repeat them."""
        with self._translate_errors():
            data = self._port.read(max(min_bytes, self._port.in_waiting))
        self._recent_bytes = (self._recent_bytes + data)[-40:]
        if self._is_mid_line:  # the port may have opened in the middle of a number
            _, newline, data = data.replace(b"\r", b"\n").partition(b"\n")
            self._is_mid_line = not newline
        return self._parser.feed_bytes(data).values

    def _wait_for_sample(self, expected_seconds: float = 0.0) -> NDArray:
        """Block for a line, and return the mean of all received lines, so that a fast board builds up no queue."""
        timeout_seconds = (self._timeout or watchdog.TIMEOUT_SECONDS) + expected_seconds
        deadline, self._recent_bytes = time.perf_counter() + timeout_seconds, b""
        while not len(lines := self._read_lines(1)):
            if time.perf_counter() > deadline:
                raise DeviceError(f"the board on {self._name} {self._format_timeout_message(timeout_seconds)}")
        return lines.mean(axis=0)

    def _format_timeout_message(self, timeout_seconds: float) -> str:
        if not self._recent_bytes:
            return f"printed nothing for {timeout_seconds:g} s: it must continuously print one value per line"
        problem = f"printed {self._recent_bytes!r}, which contains no reading. {self._parser.buffering_reason}".strip()
        return f"{problem} If its rate is not {self._port.baudrate} baud, give the rate, as in serial:{self._name}:9600"

    def read_sample(self) -> NDArray:
        return self._wait_for_sample()

    def discard_samples(self) -> None:
        with self._translate_errors():
            if self._port.in_waiting >= _BACKLOG_BYTES:
                self._port.reset_input_buffer()
                time.sleep(_FLUSH_SECONDS)
                self._port.reset_input_buffer()
                # The flush cuts a line at each end, and the two parts must not be joined into a number.
                self._parser.feed_bytes(b"\n")
                self._is_mid_line = True
        self._read_lines(0)

    def close(self) -> None:
        self._port.close()
