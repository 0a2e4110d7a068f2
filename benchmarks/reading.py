"""Measure the CPU time to parse text: a million lines from a file, and lines per second from a stream."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import singlepixel as sp
from singlepixel.io.text.stream_parser import LineReader

LINE_TEMPLATES = {
    "one column": "{v:.5f}",
    "time, value": "{t:.6e},{v:.6e}",
    "decimal commas": "{t:.6f};{v:.5f}",
    "time stamps": "2027-01-02 12:01:33.120,{v:.5f}",
    "serial monitor": "12:01:33.120 -> {v:.5f} V",
}


def generate_text(name: str, count: int) -> bytes:
    values = np.random.default_rng(0).random(count).tolist()
    lines = "".join(LINE_TEMPLATES[name].format(t=n / 2e4, v=v) + "\r\n" for n, v in enumerate(values))
    return (lines.replace(".", ",") if name == "decimal commas" else lines).encode()


def measure_cpu_seconds(function: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def parse_stream(content: bytes) -> None:
    reader = LineReader()
    for start in range(0, len(content), 1024):
        reader.feed_bytes(content[start : start + 1024])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        for name in LINE_TEMPLATES:
            (path := Path(directory) / "run.csv").write_bytes(generate_text(name, 10**6))
            print(f"{name}: {measure_cpu_seconds(sp.read, path):.2f} s for a million lines")
        np.savetxt(path, np.random.default_rng(0).integers(0, 2, (1000, 4096)), "%d", ",")
        print(f"1000x4096 matrix: {measure_cpu_seconds(sp.read, path):.2f} s")
    for name in LINE_TEMPLATES:
        seconds = measure_cpu_seconds(parse_stream, generate_text(name, 20_000))
        print(f"{name}: {20_000 / seconds:,.0f} lines per second from a stream")
