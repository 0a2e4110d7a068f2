"""Fault detection and error maps in a subprocess: in a thread they would hold the GIL for too long between frames.

The subprocess exits when its standard input closes, so it never outlives its parent.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from typing import Any

from singlepixel.arrays import NDArray
from singlepixel.diagnostics.report import Finding
from singlepixel.errors import InputError
from singlepixel.live.sources import start_pipe_reader
from singlepixel.pipeline.stream import Stream

_NICENESS = 5
_TIMEOUT_SECONDS = 120.0
"""For one request. It includes the start of the subprocess, on a computer that the reconstruction keeps busy."""


class DiagnosticsWorker:
    """A client of the subprocess, which starts immediately so that it is ready by the first frame. Not thread-safe."""

    def __init__(self) -> None:
        self._start_process()

    def _start_process(self) -> None:
        self._stream: Stream | None = None
        """The stream of which the subprocess has a copy."""
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve_requests; serve_requests()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
            start_new_session=True,
        )

    def _send_request(self, stream: Stream, *job: Any) -> Any:
        """Send `job`, with the arguments of `stream` if it changed, and wait for the response or a timeout."""
        assert self._process.stdin and self._process.stdout
        timed_out = threading.Event()

        def handle_timeout() -> None:
            timed_out.set()
            self.kill_process()

        timer = threading.Timer(_TIMEOUT_SECONDS, handle_timeout)
        timer.start()
        try:
            request = pickle.dumps((stream is not self._stream and stream.arguments, job))
            self._process.stdin.write(pickle.dumps(request))
            self._process.stdin.flush()
            result, failure = pickle.load(self._process.stdout)
        except (OSError, EOFError, ValueError, pickle.PickleError, AttributeError) as error:
            if not timed_out.is_set():
                raise InputError(f"the diagnostics process did not respond ({error})") from error
            self.close()
            self._start_process()
            raise InputError(f"the diagnostics process took over {_TIMEOUT_SECONDS:g} s, and was restarted") from error
        finally:
            timer.cancel()
        self._stream = None if failure else stream
        if failure:
            raise InputError(failure)
        return result

    def diagnose_frame(self, stream: Stream, values: NDArray, frame_index: int) -> list[Finding]:
        """Return ``stream.diagnose(values, frame_index)``."""
        return self._send_request(stream, values, frame_index, None)

    def compute_error_map(self, stream: Stream, values: NDArray, frame_index: int, readings: NDArray) -> NDArray:
        """Return the error map of the frame with raw `values`, whose image was made from the corrected `readings`."""
        return self._send_request(stream, values, frame_index, readings)

    def kill_process(self) -> None:
        """Kill the subprocess, which makes a pending request fail. Any thread may call this."""
        self._process.kill()

    def close(self) -> None:
        """Close the pipes, and wait for the subprocess to exit."""
        with suppress(OSError), self._process:
            pass


def serve_requests() -> None:
    """Run the subprocess. Requests are pickled twice, so that one that fails to unpickle does not corrupt the pipe."""
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read_requests() -> None:
        with suppress(Exception):
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        os._exit(0)

    start_pipe_reader(read_requests)
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    output, sys.stdout = sys.stdout.buffer, sys.stderr
    response: Any
    while request := requests.get():
        try:
            arguments, (values, frame_index, readings) = pickle.loads(request)
            if arguments:
                stream = Stream(**arguments)
            if readings is None:
                response = stream.diagnose(values, frame_index), ""
            else:
                frame = replace(stream.checked(values, frame_index, cleans=False), readings=readings)
                response = stream.error(frame, frame_index), ""
        except Exception as error:  # the page displays it, and the next frame is tried regardless
            response = None, str(error) or type(error).__name__
        output.write(pickle.dumps(response))
        output.flush()
