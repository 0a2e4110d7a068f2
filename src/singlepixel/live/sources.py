"""Sources of live readings. Each yields chunks, empty ones while it is idle, and returns once `stop` is set."""

import importlib
import itertools
import os
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from singlepixel.arrays import NDArray, to_numpy
from singlepixel.io.images import resize_image
from singlepixel.io.text.stream_parser import LineReader
from singlepixel.pipeline.acquisition_config import AcquisitionConfig
from singlepixel.simulation.moving_scene import MovingScene

_POLL_SECONDS = 0.005
_IDLE_SECONDS = 0.05
_DRAIN_TIMEOUT_SECONDS = 0.3
"""Time for a producer that was stopped by the same Ctrl-C to flush its output."""
_READ_BYTES = 2**16
_MAX_QUEUED_READS = 64
_FINGERPRINT_BYTES = 2**10
_SIMULATED_NOISE = 0.2


class ReadingsChunk(NamedTuple):
    """New values of shape (n,) or (channels, n), with the state of the parser."""

    values: NDArray = np.zeros(0)
    malformed_lines: Sequence[str] = ()
    buffering_reason: str = ""
    """Why the parser is still buffering the first lines."""
    is_restart: bool = False
    """Whether the values after this chunk begin at the first pattern."""


def _parse_bytes(reader: LineReader, data: bytes, is_final: bool = False) -> ReadingsChunk:
    if not (data or is_final):
        return ReadingsChunk(buffering_reason=reader.buffering_reason)
    batch = reader.feed_bytes(data, is_final)
    values = batch.values[:, 0] if batch.values.shape[1] == 1 else batch.values.T
    return ReadingsChunk(values, [line for _, line in batch.rejected_lines], reader.buffering_reason)


def start_pipe_reader(read: Callable[[], None]) -> None:
    """Run `read`, which blocks on a pipe, in a daemon thread.

    On Windows, loading SciPy's BLAS hangs while another thread waits on standard input, so it is loaded first.
    """
    importlib.import_module("scipy.linalg")
    threading.Thread(target=read, daemon=True).start()


def read_pipe(descriptor: int, reader: LineReader, stop: threading.Event) -> Iterator[ReadingsChunk]:
    """Parse a pipe until end of file. A thread reads it, since Windows cannot wait on a pipe with a timeout."""
    reads: queue.Queue[bytes] = queue.Queue(_MAX_QUEUED_READS)

    def fill_queue() -> None:
        with suppress(OSError):
            while data := os.read(descriptor, _READ_BYTES):
                reads.put(data)
        reads.put(b"")

    start_pipe_reader(fill_queue)
    # After a stop, drain only the capacity of the queue and the pipe, so that a fast producer cannot delay the exit.
    remaining_reads = _MAX_QUEUED_READS + 4
    while remaining_reads:
        is_stopping = stop.is_set()
        try:
            data = reads.get(timeout=_DRAIN_TIMEOUT_SECONDS if is_stopping else _IDLE_SECONDS)
        except queue.Empty:
            if is_stopping:
                return
            yield _parse_bytes(reader, b"")
            continue
        yield _parse_bytes(reader, data, is_final=not data)
        if not data:
            return
        remaining_reads -= is_stopping


def poll_file(path: Path, create_reader: Callable[[], LineReader], stop: threading.Event) -> Iterator[ReadingsChunk]:
    """Parse a growing file, like ``tail -F``, and restart if the first or last bytes already read have changed.

    The file is reopened for each read, because Windows does not let a program replace a file that another has open.
    """
    reader, file_offset, head, tail = create_reader(), 0, b"", b""
    while True:
        is_stopping, data, is_rewritten = stop.is_set(), b"", False
        with suppress(FileNotFoundError, PermissionError), path.open("rb", buffering=0) as file:
            is_rewritten = file.read(len(head)) != head
            file.seek(file_offset - len(tail))
            is_rewritten |= file.read(len(tail)) != tail
            data = file.read(_READ_BYTES)
        if is_rewritten:
            reader, file_offset, head, tail = create_reader(), 0, b"", b""
            yield ReadingsChunk(is_restart=True)
            continue
        file_offset += len(data)
        head, tail = (head + data)[:_FINGERPRINT_BYTES], (tail + data)[-_FINGERPRINT_BYTES:]
        yield _parse_bytes(reader, data)
        if len(data) < _READ_BYTES:
            if is_stopping:
                return
            time.sleep(_POLL_SECONDS)


def wrap_arrays(arrays: Iterable[ArrayLike], has_channels: bool, stop: threading.Event) -> Iterator[ReadingsChunk]:
    """Convert each array to a chunk of shape (channels, n) if `has_channels`, and otherwise (n,)."""
    for array in arrays:
        values = np.asarray(to_numpy(array), float)
        yield ReadingsChunk(np.atleast_2d(values) if has_channels else values.ravel())
        if stop.is_set():
            return


def simulate_readings(config: AcquisitionConfig, pattern_rate: float) -> Iterator[NDArray]:
    """Return an endless iterator over the readings of a moving scene, at `pattern_rate` per second of real time."""
    from skimage.data import camera

    scene = MovingScene(0.7 * resize_image(camera(), config.patterns.shape))
    scene.render_frame(0)  # run its slow imports before the clock starts
    return _generate_readings(scene, config, pattern_rate)


def _generate_readings(scene: MovingScene, config: AcquisitionConfig, pattern_rate: float) -> Iterator[NDArray]:
    rng, playlist, start, count = np.random.default_rng(0), config.frame_playlist, time.monotonic(), 0
    for patterns in itertools.cycle(config.patterns.sets):
        (values,) = playlist.measure_scenes(patterns, scene.render_frame(count / pattern_rate)[None])
        values = values + _SIMULATED_NOISE * rng.standard_normal(len(values))
        while len(values):
            time.sleep(np.clip(start + (count + len(values)) / pattern_rate - time.monotonic(), 0, _IDLE_SECONDS))
            due_values, values = np.split(values, [max(0, int((time.monotonic() - start) * pattern_rate) - count)])
            count += len(due_values)
            yield due_values
