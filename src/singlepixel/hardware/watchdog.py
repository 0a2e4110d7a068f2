"""Conversion of a driver's exceptions, and of calls that never return, into errors that name the device."""

import queue
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any

from singlepixel.hardware.base import DeviceError

TIMEOUT_SECONDS = 5.0
"""How long a device may take to respond, beyond the expected duration of its task."""


@contextmanager
def translate_driver_errors(prefix: str, *error_types: type[Exception]) -> Iterator[None]:
    """Re-raise `error_types` as a `DeviceError` whose message is `prefix` and the whole cause, on one line."""
    try:
        yield
    except DeviceError:
        raise
    except error_types as error:
        # NI-DAQmx gives the property, its limits and the status code on later lines.
        cause = "; ".join(filter(None, map(str.strip, str(error).splitlines()))) or type(error).__name__
        raise DeviceError(f"{prefix}: {cause}") from error


@contextmanager
def close_on_error(close: Callable[[], object]) -> Iterator[None]:
    """Call `close` if the block raises, so that a driver's constructor leaves no device open."""
    try:
        yield
    except BaseException:
        close()
        raise


def _run_calls(calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]) -> None:
    """Complete each future in `calls` with the outcome of its function, until None arrives."""
    while call := calls.get():
        try:
            call[0].set_result(call[1]())
        except BaseException as error:
            call[0].set_exception(error)
        del call  # it may refer to the watchdog, whose finalizer ends this thread


class Watchdog:
    """Adds a timeout to a library that has none, by making all its calls in one daemon thread.

    `timeout` replaces `TIMEOUT_SECONDS`. `advice` ends the message of a timeout.
    """

    def __init__(
        self,
        device_name: str,
        *error_types: type[Exception],
        timeout: float | None = None,
        advice: str = "check its cable, and switch it off and on",
    ) -> None:
        self._name, self._error_types, self._timeout, self._advice = device_name, error_types, timeout, advice
        self._timeout_message = ""
        self._calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()
        threading.Thread(target=_run_calls, args=(self._calls,), daemon=True).start()
        weakref.finalize(self, self._calls.put, None)

    def __call__(self, function: Callable[..., Any], *args: Any, expected_seconds: float = 0.0, **kwargs: Any) -> Any:
        """Return ``function(*args, **kwargs)``. After one timeout, this and every later call raise `DeviceError`."""
        future: Future[Any] = Future()
        if not self._timeout_message:
            self._calls.put((future, lambda: function(*args, **kwargs)))
            seconds = (self._timeout or TIMEOUT_SECONDS) + expected_seconds
            poll_count = max(1, round(10 * seconds))  # Ctrl-C cannot interrupt a wait on Windows
            if not any(wait([future], 0.1).done for _ in range(poll_count)):
                self._timeout_message = f"{self._name} did not respond within {seconds:g} s: {self._advice}"
        if self._timeout_message:
            raise DeviceError(self._timeout_message)
        with translate_driver_errors(f"{self._name} failed", *self._error_types):
            return future.result()
