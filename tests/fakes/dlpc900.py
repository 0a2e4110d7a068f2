"""A DLPC900 as hidapi's device: it takes USB reports, and enforces the order and the limits of TI's DLPU018."""

import io

import numpy as np

from tests.fakes.optics import FaultInjector, compute_light

INVALID_COMMAND, WRONG_MODE, BAD_PARAMETER, ABSENT, NO_MEMORY, BAD_EXPOSURE, BAD_NUMBER = 3, 5, 6, 7, 8, 14, 15


class CommandError(Exception):
    pass


def require_condition(condition, code):
    if not condition:
        raise CommandError(code)


def parse_uint(data):
    return int.from_bytes(data, "little")


def decode_image(image):
    """Return the (height, width, 3) bytes of an image with its header."""
    assert image[:4] == b"Spld" and image[12:20] == b"\xff" * 8 and image[24:27] in (b"\1\0\1", b"\1\2\1")
    width, height, stream = parse_uint(image[4:6]), parse_uint(image[6:8]), io.BytesIO(image[48:])
    assert parse_uint(image[8:12]) == len(image) - 48
    if image[25] == 0:
        return np.frombuffer(stream.read(3 * height * width), np.uint8).reshape(height, width, 3)

    def read_count():
        low = stream.read(1)[0]
        return low if low < 128 else low - 128 + 128 * stream.read(1)[0]

    rows, row = [], b""
    while True:
        if repeats := read_count():
            row += stream.read(3) * repeats
        elif (kind := read_count()) > 1:
            row += stream.read(3 * kind)
        elif kind == 0:
            assert len(row) == 3 * width
            rows, row = [*rows, row], b""
        elif copied := read_count():
            row += rows[-1][len(row) : len(row) + 3 * copied]
        else:
            assert len(rows) == height and not any(stream.read())
            return np.frombuffer(b"".join(rows), np.uint8).reshape(height, width, 3)


class FakeController:
    def __init__(self, optics, monkeypatch, model=1, fault=None, has_idle_mode=True):
        self.optics, self.model, self.fault = optics, model, fault or FaultInjector()
        self.size, self.halves = {1: ((1080, 1920), 1), 2: ((1600, 2560), 2)}[model]
        self.is_open, self.is_running, self.mode, self.error = False, False, 0, 0
        self.message, self.replies, self.entries, self.table, self.received = b"", [], {}, None, []
        self.has_idle_mode, self.is_idle, self.is_configured = has_idle_mode, has_idle_mode, False
        monkeypatch.setattr("hid.device", lambda: self)
        monkeypatch.setattr(
            "hid.enumerate", lambda *ids: [{"path": b"dmd", "interface_number": 0}] * (ids == (0x0451, 0xC900))
        )

    def open_path(self, path):
        self.is_open = True

    def close(self):
        self.is_open = False

    def write(self, report):
        if self.fault == "disconnect":
            return -1
        assert self.is_open and len(report) == 65 and report[0] == 0
        self.message += report[1:]
        flags, sequence, length = self.message[0], self.message[1], parse_uint(self.message[2:4])
        assert length <= 508
        if len(self.message) >= 4 + length:
            message, self.message = self.message, b""
            assert not any(message[4 + length :])
            self.received.append(message[4 : 4 + length])
            try:
                payload = self.execute_command(parse_uint(message[4:6]), message[6 : 4 + length], flags & 0x80) or b""
            except CommandError as error:
                self.error, flags, payload = error.args[0], flags | 0x20, b""
            if flags & 0x40:
                assert parse_uint(message[4:6]) not in (0x1A2B, 0x1A2D), "TI's library requests no reply to image data"
                self.replies.append(list((bytes([flags, sequence, len(payload), 0]) + payload).ljust(64, b"\0")))
        return 65

    def read(self, size, timeout_ms):
        assert timeout_ms > 0
        return [] if self.fault == "hang" or not self.replies else self.replies.pop(0)

    def execute_command(self, command, data, is_read):
        if is_read:
            return bytes([{0x0100: self.error, 0x0206: self.model}[command]])
        if command == 0x1A24:
            require_condition(self.mode == 3, WRONG_MODE)
            self.is_running = data == b"\2"
            return self.start_sequence() if self.is_running else None
        require_condition(not self.is_running, WRONG_MODE)
        if command == 0x0201:
            require_condition(self.has_idle_mode, INVALID_COMMAND)
            self.is_idle = data == b"\1"
            return None
        if command == 0x1A1B:
            self.mode = data[0]
            return None
        require_condition(self.mode == 3, WRONG_MODE)
        return {
            0x1A1D: lambda data: require_condition(data == bytes(5), BAD_PARAMETER),
            0x1A34: self.define_entry,
            0x1A31: self.configure_table,
            0x1A2A: lambda data: self.begin_image(0, data),
            0x1A2B: lambda data: self.receive_data(0, data),
            0x1A2C: lambda data: self.begin_image(1, data),
            0x1A2D: lambda data: self.receive_data(1, data),
        }[command](data)

    def define_entry(self, data):
        require_condition(len(data) == 12 and data[5] & 0x8E == 0, BAD_PARAMETER)
        require_condition(parse_uint(data[:2]) < 400, BAD_NUMBER)
        require_condition(parse_uint(data[2:5]) >= 105, BAD_EXPOSURE)
        location = parse_uint(data[10:])
        self.entries[parse_uint(data[:2])] = (
            parse_uint(data[2:5]),
            parse_uint(data[6:9]),
            location & 0x7FF,
            location >> 11,
        )
        self.table = None

    def configure_table(self, data):
        count, self.shown, self.is_configured = parse_uint(data[:2]), parse_uint(data[2:]), True
        if self.table and len(self.table) == count:  # only a new entry count invalidates the images
            return
        self.fault.count_operation()
        require_condition(
            len(data) == 6 and 0 < count <= 400 and all(k in self.entries for k in range(count)), BAD_NUMBER
        )
        self.table, self.entries = [self.entries[k] for k in range(count)], {}
        self.images, self.lights = [{} for _ in range(self.halves)], None

    def begin_image(self, half, data):
        index, size = parse_uint(data[:2]), parse_uint(data[2:])
        require_condition(self.fault != "reject", NO_MEMORY)
        require_condition(self.table and half < self.halves, WRONG_MODE)
        require_condition(
            len(data) == 6 and index <= 17 and all(index < other for other in self.images[half]), BAD_PARAMETER
        )
        self.images[half][index], self.is_configured = (size, bytearray()), False

    def receive_data(self, half, data):
        size, image = self.images[half][min(self.images[half])]
        require_condition(parse_uint(data[:2]) == len(data) - 2 <= min(504, size - len(image)), BAD_PARAMETER)
        image += data[2:]

    def start_sequence(self):
        require_condition(self.is_configured and not self.is_idle, WRONG_MODE)
        require_condition(self.table and all(entry[2] in half for entry in self.table for half in self.images), ABSENT)
        require_condition(all(size == len(image) for half in self.images for size, image in half.values()), ABSENT)
        images = {k: np.hstack([decode_image(bytes(half[k][1])) for half in self.images]) for k in self.images[0]}
        assert all(image.shape[:2] == self.size for image in images.values())
        colours = {k: np.moveaxis(image, 2, 0)[::-1].copy() for k, image in images.items()}
        frames = (colours[index][plane // 8] >> plane % 8 & 1 for _, _, index, plane in self.table)
        lights = [compute_light(frame, self.optics.scene) for frame in frames]
        ((exposure, dark),) = {entry[:2] for entry in self.table}
        shown = np.resize(lights, self.shown or len(lights))
        self.optics.play_sequence(shown, (exposure + dark) / 1e6, exposure / 1e6, exposure / 1e6, loop=not self.shown)
