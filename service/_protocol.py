"""uvicorn's HTTP, with bounds on what comes before a request's body, and cheaper replies."""

import asyncio
from functools import partial
from typing import Any

from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from attnserve.service._exchange import REPLY_KEY
from attnserve.service._failures import coded_response

MOST_HEADER_BYTES = 65_536


def _reply_at_once(
    cycle: RequestResponseCycle, headers: list[tuple[bytes, bytes]], body: bytes
) -> bool:
    """A 200 in one write, where ASGI takes two and checks each header. False if it cannot be."""
    if cycle.disconnected or cycle.flow.write_paused or not cycle.keep_alive:
        return False
    lines = map(b": ".join, cycle.default_headers + headers)
    cycle.transport.writelines([b"\r\n".join([b"HTTP/1.1 200 OK", *lines, b"\r\n"]), body])
    cycle.response_started = cycle.response_complete = True
    cycle.message_event.set()
    cycle.on_response()
    return True


class BoundedProtocol(HttpToolsProtocol):
    """Closes a connection whose headers never end, in time or in size."""

    def __init__(self, *arguments: Any, header_seconds: float, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._header_seconds = header_seconds
        self._timer: asyncio.TimerHandle | None = None
        self._header_bytes: int | None = None  # while headers are arriving

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._header_bytes is not None and self._header_bytes > MOST_HEADER_BYTES:
            self._refuse("The headers are over the limit of 64 KiB.", "headers_too_large")
            return
        super().data_received(data)
        if self._header_bytes is not None:
            self._header_bytes += len(data)
        # Between requests: part of the next one's headers, or the rest of a refused body.
        if self.cycle is None or self.cycle.response_complete:
            self._start_timer()

    def on_message_begin(self) -> None:
        self._header_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        self._stop_timer()
        super().on_headers_complete()
        self.scope[REPLY_KEY] = partial(_reply_at_once, self.cycle)  # type: ignore[literal-required]

    def send_400_response(self, msg: str) -> None:
        self._refuse("This is not valid HTTP/1.1. TLS needs a proxy in front.", "malformed_request")

    def _refuse(self, message: str, code: str) -> None:
        reply = coded_response(message, code)
        headers = (b"%b: %b\r\n" % pair for pair in [*reply.raw_headers, (b"connection", b"close")])
        self.transport.write(
            b"".join([STATUS_LINE[reply.status_code], *headers, b"\r\n", reply.body])
        )
        self.transport.close()

    def _start_timer(self) -> None:
        self._timer = self._timer or self.loop.call_later(
            self._header_seconds, self.transport.close
        )

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
