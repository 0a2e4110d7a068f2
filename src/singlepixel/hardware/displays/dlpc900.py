"""A DLP6500 or DLP9000 on TI's DLPC900 controller, over USB in pattern on-the-fly mode (TI's DLPU018)."""

import struct
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from functools import partial

import hid
import numpy as np

from singlepixel.arrays import NDArray
from singlepixel.hardware import watchdog
from singlepixel.hardware.base import DeviceConfig, DeviceError, SequencedDisplay
from singlepixel.hardware.displays.dlpc900_image import BIT_PLANE_COUNT, encode_image, pack_bit_planes
from singlepixel.preprocessing.dmd_geometry import DEVICES, DmdDevice


class Command(IntEnum):
    """The USB command codes."""

    ERROR_CODE = 0x0100
    IDLE_MODE = 0x0201
    HARDWARE = 0x0206
    DISPLAY_MODE = 0x1A1B
    TRIGGER_OUT_1 = 0x1A1D
    START_STOP = 0x1A24
    BEGIN_IMAGE = 0x1A2A
    IMAGE_DATA = 0x1A2B
    BEGIN_RIGHT_HALF = 0x1A2C
    RIGHT_HALF_DATA = 0x1A2D
    TABLE_SIZE = 0x1A31
    TABLE_ENTRY = 0x1A34


class _CommandError(DeviceError):
    """The controller rejected a command."""


_VENDOR_ID, _PRODUCT_ID = 0x0451, 0xC900
_REPORT_BYTES, _CHUNK_BYTES = 64, 504
_READ_FLAG, _REPLY_FLAG, _ERROR_FLAG = 0x80, 0x40, 0x20
_STOP, _START, _ON_THE_FLY = b"\0", b"\2", b"\3"
_DISABLE, _ENABLE = b"\0", b"\1"
_CLEAR_AFTER, _ALL_LEDS = 0x01, 0x70
_UPLOAD_COMMANDS = ((Command.BEGIN_IMAGE, Command.IMAGE_DATA), (Command.BEGIN_RIGHT_HALF, Command.RIGHT_HALF_DATA))
_MODELS = {1: (DEVICES["dlp6500"], 1), 2: (DmdDevice(2560, 1600), 2)}
"""The DMD and the number of its controllers, by the firmware's hardware code."""
_MIN_DURATION, _MAX_DURATION = 105, 2**24 - 1
"""The limits of an exposure or a dark time, in microseconds."""
_DARK_FRACTION = 0.25
"""The sync is low only between exposures, and must stay low long enough for a digitizer to sample it."""
_translate_usb_errors = partial(watchdog.translate_driver_errors, "the DLPC900 was disconnected", OSError, ValueError)


class Dlpc900(SequencedDisplay):
    """The first DLPC900 found on USB."""

    capacity = 400

    def __init__(self, argument: str, config: DeviceConfig) -> None:
        if not (interfaces := hid.enumerate(_VENDOR_ID, _PRODUCT_ID)):
            raise DeviceError("no DLPC900 was found: check its power and its USB cable")
        self._usb, self._message_id = hid.device(), 0
        self._table_size = b""
        """The data of `Command.TABLE_SIZE` for the uploaded sequence."""
        self._unsent_reports: deque[bytes] = deque()
        """If Ctrl-C interrupts a message, its remainder must be sent first, or the next would be read as part of it."""
        problem = "cannot open the DLPC900 (close TI's program; Linux needs a udev rule)"
        with watchdog.translate_driver_errors(problem, OSError):
            self._usb.open_path(min(interfaces, key=lambda interface: interface["interface_number"])["path"])
        with watchdog.close_on_error(self._usb.close):
            if (model := self._send_command(Command.HARDWARE, is_read=True)[0]) not in _MODELS:
                raise DeviceError(f"the DLPC900 drives a DMD of type {model}, which is not a DLP6500 or a DLP9000")
            device, self._controller_count = _MODELS[model]
            self.geometry = config.create_geometry(device)
            with suppress(_CommandError):  # in video mode there is nothing to stop
                self._send_command(Command.START_STOP, _STOP)
            with suppress(_CommandError):  # old firmware has no idle mode
                self._send_command(Command.IDLE_MODE, _DISABLE)
            self._send_command(Command.DISPLAY_MODE, _ON_THE_FLY)
            self._send_command(Command.TRIGGER_OUT_1, bytes(5))  # high during each exposure, with no delays

    def _write_message(self, command: Command, data: bytes, flags: int = 0) -> None:
        """Send one message as HID reports."""
        self._message_id = (self._message_id + 1) % 256
        message = struct.pack("<BBHH", flags, self._message_id, len(data) + 2, command) + data
        for offset in range(0, len(message), _REPORT_BYTES):
            self._unsent_reports.append(b"\0" + message[offset : offset + _REPORT_BYTES].ljust(_REPORT_BYTES, b"\0"))
        with _translate_usb_errors():
            while self._unsent_reports:
                if self._usb.write(self._unsent_reports.popleft()) < 0:
                    raise OSError("write error")

    def _send_command(self, command: Command, data: bytes = b"", is_read: bool = False) -> bytes:
        """Send one message, wait for its reply, and return the reply's payload."""
        self._write_message(command, data, _REPLY_FLAG | _READ_FLAG * is_read)
        reply = b""
        with _translate_usb_errors():
            while reply[1:2] != bytes([self._message_id]):  # skip the reply to an interrupted command
                if not (reply := bytes(self._usb.read(_REPORT_BYTES, round(1000 * watchdog.TIMEOUT_SECONDS)))):
                    raise DeviceError("the DLPC900 stopped responding: switch it off and on")
        if reply[0] & _ERROR_FLAG and command != Command.ERROR_CODE:
            code = self._send_command(Command.ERROR_CODE, is_read=True)[0]
            raise _CommandError(f"the DLPC900 rejected {command.name} ({command:04X}) with error code {code}")
        return reply[4:]

    def _upload_image(self, index: int, image: NDArray) -> None:
        """Upload the 24-bit image `index`. With two controllers, each receives one half."""
        for part, (begin, append) in zip(np.hsplit(image, self._controller_count), _UPLOAD_COMMANDS, strict=False):
            data = encode_image(part)
            self._send_command(begin, struct.pack("<HI", index, len(data)))
            for offset in range(0, len(data), _CHUNK_BYTES):
                chunk = data[offset : offset + _CHUNK_BYTES]
                self._write_message(append, struct.pack("<H", len(chunk)) + chunk)  # TI's library requests no reply

    def load_sequence(self, masks: Sequence[NDArray], period: float, loop: bool = False) -> float:
        microseconds = round(1e6 * period)
        dark_time = 0 if loop else max(_MIN_DURATION, round(_DARK_FRACTION * microseconds))
        if not _MIN_DURATION <= (exposure := microseconds - dark_time) <= _MAX_DURATION:
            max_rate = 1e6 // (2 * _MIN_DURATION)
            raise DeviceError(f"on a DLPC900, `pattern_rate=` must be from 0.1 to {max_rate:.0f}, got {1 / period:g}")
        flags = _ALL_LEDS | _CLEAR_AFTER * (not loop)
        timing = exposure.to_bytes(3, "little") + bytes([flags]) + dark_time.to_bytes(3, "little")
        self._send_command(Command.START_STOP, _STOP)
        for index in range(len(masks)):
            image_index, plane = divmod(index, BIT_PLANE_COUNT)
            self._send_command(Command.TABLE_ENTRY, struct.pack("<H7sxH", index, timing, image_index | plane << 11))
        # The second field counts the patterns to show, not the passes through the table.
        self._table_size = struct.pack("<HI", len(masks), 0 if loop else len(masks))
        self._send_command(Command.TABLE_SIZE, self._table_size)
        for offset in reversed(range(0, len(masks), BIT_PLANE_COUNT)):
            frames = map(self.geometry.render_frame, masks[offset : offset + BIT_PLANE_COUNT])
            self._upload_image(offset // BIT_PLANE_COUNT, pack_bit_planes(frames))
        return exposure / microseconds

    def start_sequence(self) -> None:
        self._send_command(Command.START_STOP, _STOP)  # stopping rewinds the sequence
        self._send_command(Command.TABLE_SIZE, self._table_size)  # TI's program repeats it before each start
        self._send_command(Command.START_STOP, _START)

    def close(self) -> None:
        """Release the device in idle mode, which TI advises because a static frame shortens the mirrors' life."""
        try:
            self._send_command(Command.START_STOP, _STOP)
            self._send_command(Command.IDLE_MODE, _ENABLE)
        except _CommandError:
            self.start_sequence()  # without an idle mode, the last frame must stay defined
        finally:
            self._usb.close()
