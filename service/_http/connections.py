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
_READ_BYTES = 65_536

# The task that answers a request inherits this from the callback that read it.
CONNECTION: ContextVar["Connection | None"] = ContextVar("connection", default=None)

if sys.platform == "win32":
    _Loop = asyncio.ProactorEventLoop
else:
    # Not uvloop, which accepts one connection a turn: under load, probes would wait for seconds.
    _Loop = asyncio.SelectorEventLoop


class ServerLoop(_Loop):
    def __init__(self, timeout: float, most_connections: int) -> None:
        super().__init__()
        self.timeout, self._most_connections = timeout, most_connections
        self.buffer = memoryview(bytearray(_READ_BYTES))
        self.connections: set[Connection] = set()
        # Those that wait for their caller, the longest first, with when they are to be closed.
        self.idle: dict[Connection, float] = {}
        self.call_soon(self._sweep)

    async def create_server(
        self, protocol_factory: Callable[[], asyncio.BaseProtocol], *args: Any, **options: Any
    ) -> asyncio.Server:
        return await super().create_server(
            lambda: Connection(self, cast(asyncio.Protocol, protocol_factory())), *args, **options
        )

    def make_room(self) -> None:
        while len(self.connections) >= self._most_connections and self.idle:
            next(iter(self.idle)).abort()

    def _sweep(self) -> None:
        now = monotonic()
        for connection in [one for one, expiry in self.idle.items() if expiry < now]:
            connection.abort()
        self.call_later(_SWEEP_SECONDS, self._sweep)


class Connection(asyncio.BufferedProtocol):
    def __init__(self, loop: ServerLoop, http: asyncio.Protocol) -> None:
        self._loop, self._http, self._idle = loop, http, loop.idle
        self._requests = 0  # in flight. One may begin just before the last has ended.
        self._has_body = self._paused = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._loop.make_room()
        self._loop.connections.add(self)
        self._idle[self] = monotonic() + self._loop.timeout
        self._http.connection_made(transport)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._loop.buffer

    def buffer_updated(self, nbytes: int) -> None:
        if not self._requests:  # the next headers have begun
            self._idle[self] = min(self._idle[self], monotonic() + self._loop.timeout)
        elif self._has_body:  # so these bytes are pipelined
            self._paused = True
        CONNECTION.set(self)
        self._http.data_received(self._loop.buffer[:nbytes].tobytes())
        if self._paused:
            self._transport.pause_reading()

    def begin_request(self) -> None:
        self._requests += 1
        self._has_body = False
        self._idle.pop(self, None)

    def expect_body(self) -> None:
        """Reading goes on only if the body is not already here, in which case this is undone."""
        if self._paused:
            self._loop.call_soon(self._resume)

    def end_body(self) -> None:
        self._has_body = True

    def begin_reply(self) -> None:
        """From here on, it is the caller that is waited for."""
        if self in self._loop.connections:
            self._idle[self] = monotonic() + KEEP_ALIVE_SECONDS + self._loop.timeout

    def end_request(self) -> None:
        self._requests -= 1
        if self._paused:  # by then, a pipelined request that is already here has begun
            self._loop.call_soon(self._resume)

    def _resume(self) -> None:
        if not (self._requests and self._has_body):
            self._paused = False
            self._transport.resume_reading()

    def abort(self) -> None:
        self._forget()
        self._transport.abort()

    def _forget(self) -> None:
        self._loop.connections.discard(self)
        self._idle.pop(self, None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        self._http.connection_lost(exc)

    def eof_received(self) -> bool | None:
        return self._http.eof_received()

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()
