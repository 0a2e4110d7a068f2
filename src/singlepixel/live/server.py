"""The HTTP and WebSocket server of the live page, on 127.0.0.1 only.

A request names an action and never carries its data: the server holds the values of every fix.
"""

import asyncio
import base64
import io
import math
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from aiohttp import WSMsgType, web

from singlepixel.arrays import NDArray
from singlepixel.errors import InputError, format_keywords
from singlepixel.live.reconstruction_worker import ReconstructedFrame
from singlepixel.live.session import Session
from singlepixel.live.signal_meter import measure_signal

LIVE_METHODS = ("fast", "best", "wiener", "tv", "pinv")
_MAX_PLOT_POINTS = 512
_FINAL_UPDATE_TIMEOUT_SECONDS = 2.0
_STATIC_DIRECTORY = Path(__file__).parent
_HEADERS = {
    "Content-Security-Policy": "default-src 'self' data: blob:; frame-ancestors 'none'",
    "Cache-Control": "no-store",
}
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


@web.middleware
async def _reject_cross_origin(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Check the Host and Origin headers, so that another site in the browser cannot view or control the session."""
    origin = request.headers.get("Origin", f"http://{request.host}")
    if request.url.host not in ("127.0.0.1", "localhost") or origin != f"http://{request.host}":
        raise web.HTTPForbidden
    return await handler(request)


def _encode_npy(image: NDArray) -> bytes:
    np.save(buffer := io.BytesIO(), np.ascontiguousarray(np.nan_to_num(image), "<f8"))
    return buffer.getvalue()


def _serialize_image(source: ReconstructedFrame, image: NDArray) -> dict[str, Any]:
    """Return `image` as a base64 .npy file, which the page both draws and saves, with its display range."""
    low, high = np.quantile(np.nan_to_num(image), (0.002, 0.998))
    metadata = {"serial": source.serial, "frame": source.frame.index + 1, "shape": image.shape}
    return metadata | {"low": float(low), "high": float(high), "npy": base64.b64encode(_encode_npy(image)).decode()}


def _resample_for_plot(values: NDArray, frame_length: int) -> list[float | None]:
    """Decimate `values`, keeping from each block the value furthest from the median so that spikes stay visible.

    A missing value becomes None, since JSON has no NaN.
    """
    block_size = -(-frame_length // _MAX_PLOT_POINTS)
    blocks = values[: min(len(values), frame_length) // block_size * block_size].reshape(-1, block_size)
    if not len(recorded := blocks[~np.isnan(blocks)]):
        return []
    deviations = np.abs(blocks - np.median(recorded))
    furthest = np.nan_to_num(deviations, nan=-1).argmax(axis=1)
    return [None if math.isnan(value) else value for value in blocks[range(len(blocks)), furthest].tolist()]


class LiveServer:
    """Serves from a background thread, since some displays must be driven from the main thread.

    `format_message` rewrites the library's messages, as the command does to turn keywords into flags.
    """

    def __init__(self, session: Session, port: int, format_message: Callable[[str], str]) -> None:
        self._session, self._format_message = session, format_message
        self._client_count, self._last_disconnect_time = 0, 0.0
        self._outdated_sockets: set[web.WebSocketResponse] = set()
        """The pages that have not been told that the input has ended."""
        self._command_lock = asyncio.Lock()
        """Runs the commands in their order of arrival."""
        method = session.stream.settings.method
        self._methods = {name: name for name in LIVE_METHODS} | {str(method): method}
        app = web.Application(middlewares=[_reject_cross_origin], client_max_size=2**10)
        app.router.add_get("/{file:(?:page[.]js|page[.]css)?}", self._serve_static_file)
        app.router.add_get("/state", self._serve_state)
        app.router.add_get("/watch", self._serve_websocket)
        app.router.add_get("/snapshot.npy", self._serve_snapshot)
        app.router.add_post("/{command}/{argument:.+}", self._handle_command)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
        try:
            self.address = asyncio.run_coroutine_threadsafe(self._start_site(port), self._loop).result()
        except (OSError, OverflowError) as error:
            self.close()
            raise InputError(f"cannot serve on port {port}; choose another with `port=`") from error

    async def _start_site(self, port: int) -> str:
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", port).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}/"

    def close(self) -> None:
        """Let the pages fetch the final state, close all connections, and stop the server thread."""
        deadline = time.monotonic() + _FINAL_UPDATE_TIMEOUT_SECONDS * self._session.has_ended
        while self._outdated_sockets and time.monotonic() < deadline:
            time.sleep(0.02)
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def last_connected_time(self) -> float:
        """The monotonic time at which a page was last connected; the current time if one still is."""
        return time.monotonic() if self._client_count else self._last_disconnect_time

    def _format_fix(self, fix: Any) -> str:
        return self._format_message(format_keywords(fix)).strip("`") if fix else ""

    def _build_state(self) -> dict[str, Any]:
        """Return the session's status with its method, findings and applied fixes, and with messages formatted."""
        session, state = self._session, self._session.get_status()
        removed = [replace(f, message=f"{f.message} It is being removed.", fix={}) for f in session.stream.removed]
        findings = {finding.kind: finding for finding in (*session.get_findings(), *removed)}
        return state | {
            "failures": list(map(self._format_message, state["failures"])),
            "buffering_reason": self._format_message(state["buffering_reason"]),
            "alert": state["alert"] and {name: self._format_message(text) for name, text in state["alert"].items()},
            "method": str(session.stream.settings.method),
            "methods": list(self._methods),
            "findings": [
                {"kind": kind, "message": self._format_message(finding.message), "fix": self._format_fix(finding.fix)}
                for kind, finding in findings.items()
            ],
            "applied": [
                {"kind": kind, "fix": self._format_fix(fix)} for kind, fix in session.applied_fixes.by_kind.items()
            ],
        }

    def _build_page_update(self, cached_serials: list[str]) -> dict[str, Any]:
        """Return the state with the plot data, and the image and the error map unless the page has those serials."""
        worker, state = self._session.pictures, self._build_state()
        latest, partial_frame, length = worker.latest, self._session.get_partial_frame(), state["frame_length"]
        state["partial_frame"] = _resample_for_plot(partial_frame, length)
        recent = np.r_[latest.frame.values[len(partial_frame) :] if latest else [], partial_frame]
        state["signal"] = measure_signal(recent, worker.stream, worker.findings)
        if latest and str(latest.serial) != cached_serials[0]:
            state["image"] = _serialize_image(latest, latest.image)
            state["image"]["values"] = _resample_for_plot(latest.frame.values, length)
        mapped = worker.latest_with_error if worker.is_error_map_enabled else None
        if mapped and mapped.error is not None and str(mapped.serial) != cached_serials[-1]:
            state["error"] = _serialize_image(mapped, mapped.error)
        return state

    async def _serve_static_file(self, request: web.Request) -> web.StreamResponse:
        return web.FileResponse(_STATIC_DIRECTORY / (request.match_info["file"] or "page.html"), headers=_HEADERS)

    async def _serve_state(self, _: web.Request) -> web.StreamResponse:
        return web.json_response(self._build_state())

    async def _serve_websocket(self, request: web.Request) -> web.StreamResponse:
        """Send one update per message, which gives a slow page backpressure. The socket stays open in a hidden tab."""
        socket = web.WebSocketResponse(max_msg_size=2**10, compress=False)
        await socket.prepare(request)
        self._client_count += 1
        self._outdated_sockets.add(socket)
        try:
            with suppress(ConnectionError):
                async for message in socket:
                    if message.type == WSMsgType.TEXT:
                        await socket.send_json(update := self._build_page_update(message.data.split(" ")))
                        if update["has_ended"]:
                            self._outdated_sockets.discard(socket)
        finally:
            self._outdated_sockets.discard(socket)
            self._client_count, self._last_disconnect_time = self._client_count - 1, time.monotonic()
        return socket

    async def _serve_snapshot(self, _: web.Request) -> web.StreamResponse:
        if (latest := self._session.pictures.latest) is None:
            raise web.HTTPBadRequest(text="there is no frame yet")
        return web.Response(body=_encode_npy(latest.image), content_type="application/octet-stream")

    def _execute_command(self, command: str, argument: str) -> None:
        session = self._session
        match command, argument:
            case "method", _ if argument in self._methods:
                session.configure_stream(method=self._methods[argument])
            case "apply", _:
                session.apply_fix(argument)
            case "undo", _:
                session.undo_fix(argument)
            case "recording", "start":
                session.start_recording()
            case "recording", "stop":
                session.stop_recording()
            case "pause", "start" | "stop":
                session.pictures.set_paused(argument == "start")
            case "error", "start" | "stop":
                session.pictures.is_error_map_enabled = argument == "start"
            case _:
                raise InputError(f"unknown {command} {argument!r}")

    async def _handle_command(self, request: web.Request) -> web.StreamResponse:
        try:
            async with self._command_lock:
                await asyncio.to_thread(self._execute_command, **request.match_info)
        except InputError as error:
            raise web.HTTPBadRequest(text=self._format_message(str(error))) from error
        return web.Response()
