"""`watch`: the lifecycle of the live view, from opening the source to shutdown."""

import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from singlepixel.atomic_write import PathLike
from singlepixel.errors import InputError
from singlepixel.hardware.registry import DetectorLike, DisplayLike
from singlepixel.io.recorder import TextRecorder
from singlepixel.live.session import Session
from singlepixel.live.source_factory import LiveSource, open_source
from singlepixel.patterns.hadamard import hadamard
from singlepixel.pipeline.loading import PatternSource

_GRACE_SECONDS = 5.0
"""After the input ends, how long the server waits for a page to be opened or reloaded."""


@contextmanager
def _handle_stop_signals(stop: threading.Event) -> Iterator[None]:
    """Set `stop` on SIGINT or SIGTERM. Only a second SIGINT raises, since an exception could lose unrecorded values."""

    def handle_signal(signum: int, _: object) -> None:
        if stop.is_set() and signum == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    with ExitStack() as handlers:
        for signum in (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ():
            handlers.callback(signal.signal, signum, signal.signal(signum, handle_signal))
        yield


def _process_source(session: Session, source: LiveSource) -> None:
    """Pass every chunk of `source` to `session`, and then end its input."""
    try:
        with suppress(KeyboardInterrupt):  # also raised by the Escape key of a screen display
            for chunk in source.chunks:
                session.process_chunk(chunk)
    except (InputError, OSError) as error:
        session.finish_input(str(error))
    else:
        session.finish_input()


def _wait_for_viewers(get_last_connected_time: Callable[[], float], stop: threading.Event) -> None:
    """Block until `stop` is set or, if there is no terminal, until no page has been connected for the grace period."""
    start_time = time.monotonic()
    while not stop.is_set() and (
        sys.stderr.isatty() or time.monotonic() < max(start_time, get_last_connected_time()) + _GRACE_SECONDS
    ):
        time.sleep(0.1)  # on Windows, Ctrl-C does not interrupt `Event.wait`


def watch(
    readings: PathLike | Iterable[ArrayLike] | None = None,
    patterns: PatternSource | PathLike | None = None,
    *,
    display: DisplayLike | None = None,
    detector: DetectorLike | None = None,
    simulate: bool = False,
    record: PathLike | None = None,
    port: int = 8765,
    seconds: float = math.inf,
    say: Callable[[str], None] = print,
    spell: Callable[[str], str] = str,
    **keywords: Any,
) -> Session:
    """Reconstruct frames as their readings arrive, and display them in a browser until Ctrl-C.

    When the readings end, the last image is served for as long as a page is open or a terminal is attached.

    Parameters
    ----------
    readings : path or iterable of array, optional
        A growing text file, "-" for standard input, or chunks of any length, such as from a generator.
    patterns : Patterns, Schedule or path
        The measurement patterns.
    display, detector : str or callable, optional
        Devices to use instead of `readings`, as for `acquire`.
    simulate : bool
        Simulate a moving scene instead of using `readings`. `patterns` is then optional.
    record : path, optional
        A new file in which to record every reading: text, or a run file if it ends in .h5.
    port : int
        The TCP port on 127.0.0.1; 0 selects a free one.
    seconds : float
        Stop after this duration.
    say : callable
        Receives the page's address and other messages for the user.
    spell : callable
        Rewrites the library's messages before they are displayed.
    **keywords
        Those of `Stream`, the device options of `acquire`, and ``column``, ``decimal`` and ``encoding`` for text.

    Returns
    -------
    Session
        With the frame count as ``frames``, the count of malformed lines as ``garbled``, and the last image as
        ``pictures.latest.image``.

    Raises
    ------
    InputError
        If there is not exactly one source, `record` exists, `port` is unavailable, or the source or recording fails.

    Examples
    --------
    >>> patterns = sp.hadamard(32, 0.25)
    >>> def frames():
    ...     while True:
    ...         yield patterns.forward(np.tri(32))  # or your own daq.read()
    >>> session = sp.watch(frames(), patterns, port=0, seconds=0.1)  # doctest: +ELLIPSIS
    Open http://127.0.0.1:...
    >>> session.pictures.latest.image.shape
    (32, 32)
    """
    from singlepixel.live.server import LiveServer

    if [readings is not None, simulate, bool(display or detector)].count(True) != 1 or bool(display) != bool(detector):
        raise InputError("specify one source: readings, `simulate=True`, or both `display=` and `detector=`")
    if patterns is None and not simulate:
        raise InputError("specify the patterns with `patterns=`, or use `simulate=True`")
    if record:
        TextRecorder(record).close()  # reject an existing path before the devices are calibrated
    stop, patterns = threading.Event(), hadamard(64, 0.1) if patterns is None else patterns
    with ExitStack() as resources, ExitStack() as devices:
        source = devices.enter_context(open_source(readings, patterns, display, detector, keywords, stop))
        session = Session(source.stream, source.recording_overrides, lambda message: say(spell(message)))
        resources.callback(session.close)
        server = resources.enter_context(closing(LiveServer(session, port, spell)))
        if record:
            session.start_recording(Path(record))
        timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), stop.set)
        timer.start()
        resources.callback(timer.cancel)
        with _handle_stop_signals(stop):
            say(f"Open {server.address}")
            _process_source(session, source)
        devices.close()
        if not stop.is_set() and session.frames:
            with _handle_stop_signals(stop):
                cause = f": {spell(session.source_failure)}" if session.source_failure else ""
                say(f"The input has ended{cause}. The page keeps the last image; Ctrl-C stops the server.")
                _wait_for_viewers(lambda: server.last_connected_time, stop)
    if failure := session.source_failure or session.recording_failure:
        say(session.format_summary())
        raise InputError(failure)
    return session
