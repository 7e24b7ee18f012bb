"""Bounds on what connections can hold, through asyncio's public interfaces.

uvicorn neither times out a stalled header, nor stops reading requests that are pipelined behind a
running one. So the event loop that it is given puts a `Connection` between each socket and
uvicorn's own protocol object. It sees no HTTP: the gateway tells it when a request begins and ends.
"""

import asyncio
import sys
from collections.abc import Callable
from contextvars import ContextVar
from time import monotonic
from typing import Any, cast

# Longer than load balancers keep an idle connection, so that they close it first.
KEEP_ALIVE_SECONDS = 75
_SWEEP_SECONDS = 0.25
_READ_BYTES = 2**16
# Beyond this many connections whose headers have stalled, the oldest do not get their full time.
_MAX_STALLED, _STALLED_SECONDS = 1024, 1

# The task that answers a request inherits this from the callback that read it.
CONNECTION: ContextVar["Connection | None"] = ContextVar("connection", default=None)

if sys.platform == "win32":
    _Loop = asyncio.ProactorEventLoop
else:
    # Not uvloop, which accepts one connection a turn: under load, probes would wait for seconds.
    _Loop = asyncio.SelectorEventLoop


class ServerLoop(_Loop):
    def __init__(self, timeout: float) -> None:
        super().__init__()
        self.timeout = timeout
        self.buffer = memoryview(bytearray(_READ_BYTES))
        self.expiries: dict[Connection, float] = {}  # of those that wait for their caller
        self.in_headers: dict[Connection, float] = {}  # since when, the longest first
        self.call_soon(self._sweep)

    async def create_server(
        self, protocol_factory: Callable[[], asyncio.BaseProtocol], *args: Any, **options: Any
    ) -> asyncio.Server:
        return await super().create_server(
            lambda: Connection(self, cast(asyncio.Protocol, protocol_factory())), *args, **options
        )

    def _sweep(self) -> None:
        now = monotonic()
        stalled = [one for one, since in self.in_headers.items() if since < now - _STALLED_SECONDS]
        for connection in (
            *stalled[:-_MAX_STALLED],
            *(one for one, since in self.in_headers.items() if since < now - self.timeout),
            *(one for one, expiry in self.expiries.items() if expiry < now),
        ):
            connection.transport.abort()
        # A pass later, so that the requests which a long pass has read whole have begun by then.
        self.call_later(_SWEEP_SECONDS, self.call_soon, self._sweep)


class Connection(asyncio.BufferedProtocol):
    def __init__(self, loop: ServerLoop, http: asyncio.Protocol) -> None:
        self._loop, self._http = loop, http
        self._requests = 0  # in flight. One may begin just before the last has ended.
        self.has_body = self._paused = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._loop.expiries[self] = monotonic() + self._loop.timeout
        self._http.connection_made(transport)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._loop.buffer

    def buffer_updated(self, nbytes: int) -> None:
        if not self._requests:
            self._loop.in_headers.setdefault(self, monotonic())
        elif self.has_body:  # so these bytes are pipelined
            self._paused = True
        CONNECTION.set(self)
        self._http.data_received(self._loop.buffer[:nbytes].tobytes())
        if self._paused:
            self.transport.pause_reading()

    def begin_request(self, is_uploading: bool) -> None:
        self._requests += 1
        self.has_body = not is_uploading
        self._stop_clocks()

    def expect_body(self) -> None:
        """Reading goes on a turn later, unless the whole body turns out to be here already."""
        if self._paused:
            self._loop.call_soon(self._resume)

    def begin_reply(self) -> None:
        """From here on, it is the caller that is waited for."""
        if not self.transport.is_closing():
            self._loop.expiries[self] = monotonic() + KEEP_ALIVE_SECONDS + self._loop.timeout

    def end_request(self) -> None:
        self._requests -= 1
        if self._paused:  # by then, a pipelined request that is already here has begun
            self._loop.call_soon(self._resume)

    def _resume(self) -> None:
        if not (self._requests and self.has_body):
            self._paused = False
            self.transport.resume_reading()

    def _stop_clocks(self) -> None:
        self._loop.expiries.pop(self, None)
        self._loop.in_headers.pop(self, None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_clocks()
        self._http.connection_lost(exc)

    def eof_received(self) -> bool | None:
        return self._http.eof_received()

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()
