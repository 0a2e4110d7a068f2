"""A board on a pseudo-terminal. As a program, it is a photodiode that measures a virtual X screen."""

import collections
import os
import pty
import struct
import sys
import threading
import time
import tty
from contextlib import suppress

import numpy as np


class FakeBoard:
    """Prints `format_line()` every `period` seconds, until it is closed or that returns None."""

    def __init__(self, format_line, period=0.002):
        self._master, self._slave = pty.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        self.port, self._is_on = os.ttyname(self._slave), True
        self._thread = threading.Thread(target=self._write_lines, args=(format_line, period), daemon=True)
        self._thread.start()

    def _write_lines(self, format_line, period):
        while self._is_on and (text := format_line()) is not None:
            with suppress(BlockingIOError):
                os.write(self._master, text)
            time.sleep(period)
        os.close(self._master)

    def write_backlog(self, text):
        """Write as much of `text` as the pseudo-terminal holds, and let it reach the reader's buffer."""
        with suppress(BlockingIOError):
            while text:
                text = text[os.write(self._master, text) :]
        time.sleep(0.05)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._is_on = False
        self._thread.join()
        os.close(self._slave)


def map_frame_buffer(path):
    """Return the green channel of Xvfb's frame buffer, which it keeps in a file as an X window dump."""
    dump = np.memmap(path, np.uint8, "r")
    header = struct.unpack(">25I", dump[:100].tobytes())
    width, height, row_bytes, colours = header[4], header[5], header[12], header[19]
    start = header[0] + 12 * colours
    return dump[start : start + height * row_bytes].reshape(height, -1, 4)[:, :width, 1]


def run_photodiode(frame_buffer, scene_file, delay=0.1, gamma=2.2, dark=40, noise=0.3, period=0.01):
    """Print the light of a centered scene that fills the screen's height, `delay` seconds late, until stdin closes."""
    screen, scene, rng = map_frame_buffer(frame_buffer), np.load(scene_file), np.random.default_rng(0)
    side = screen.shape[0] // len(scene)
    left = (screen.shape[1] - side * scene.shape[1]) // 2
    weights = np.kron(scene, np.ones((side, side))) * 900 / (side**2 * scene.sum())
    region, curve = screen[:, left : left + weights.shape[1]], (np.arange(256) / 255) ** gamma
    delay_line = collections.deque([0.0] * round(delay / period))

    def format_line():
        delay_line.append((curve[region] * weights).sum())
        return b"%.2f\r\n" % (dark + delay_line.popleft() + rng.normal(0, noise))

    with FakeBoard(format_line, period) as board:
        print(board.port, flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    run_photodiode(*sys.argv[1:])
