"""uvicorn's HTTP, with the fast path and with bounds on what comes before a request's body."""

import math
from time import monotonic
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from attnserve.service._classify_routes import CLASSIFY
from attnserve.service._exchange import Headers
from attnserve.service._express import Call, Express
from attnserve.service._failures import client_left, coded_response

_MOST_HEADER_BYTES = 65_536
_EXPRESS_URL = CLASSIFY.encode()
_CLOSE = (b"connection", b"close")


class Connection(HttpToolsProtocol):
    def __init__(self, express: Express, header_seconds: float, **options: Any) -> None:
        super().__init__(**options)
        self._express, self._header_seconds = express, header_seconds
        self._call: Call | None = None  # on the fast path, and not yet answered
        self._running: RequestResponseCycle | None = None  # the application's latest request
        self._header_bytes = 0  # since headers last ended or a body grew, so trailers count too
        # When the server is to close it, unless a request has begun. Cheaper than a timer.
        self.expiry = monotonic() + header_seconds

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._call:
            self._call.end(client_left())
        # uvicorn tells only the last of several pipelined requests.
        if self._running and not self._running.response_complete:
            self._running.disconnected = True
            self._running.message_event.set()

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._header_bytes += len(data)
        self._parse(data)
        if self._header_bytes > _MOST_HEADER_BYTES:
            self._refuse("The headers are over the limit of 64 KiB.", "headers_too_large")
        elif self._is_idle():  # this was part of the next headers, or the rest of a refused body
            self.expiry = min(self.expiry, monotonic() + self._header_seconds)

    def _parse(self, data: bytes) -> None:
        while data:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserError:
                message = "This is not valid HTTP/1.1. TLS needs a proxy in front."
                self._refuse(message, "malformed_request")
                return
            except httptools.HttpParserUpgrade as stop:
                if self.parser.get_method() == b"CONNECT":
                    self._refuse("This server is not a proxy.", "malformed_request")
                    return
                data = self._decline_upgrade() + data[stop.args[0] :]

    def _decline_upgrade(self) -> bytes:
        """The request's head without its offer, to be parsed anew.

        Java's client offers HTTP/2 by default, and the parser would drop such a request's body.
        """
        method, version = self.parser.get_method(), self.parser.get_http_version()
        lines = [b"%b %b HTTP/%b" % (method, self.url, version.encode())]
        lines += [b": ".join(pair) for pair in self.headers if pair[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
        return b"\r\n".join([*lines, b"", b""])

    def _is_idle(self) -> bool:
        return self._call is None and (self.cycle is None or self.cycle.response_complete)

    def on_headers_complete(self) -> None:
        parser = self.parser
        if parser.should_upgrade():
            return
        self._header_bytes, self.expiry = 0, math.inf
        if (
            self.url == _EXPRESS_URL
            and parser.get_method() == b"POST"
            and self._is_idle()
            and not (self.expect_100_continue or self.flow.write_paused)
            and (call := self._express.open(self, dict(self.headers)))
        ):
            self._call, self.cycle = call, None  # type: ignore[assignment]
            if parser.get_http_version() != "1.1" or not parser.should_keep_alive():
                self.deadline = 0  # uvicorn's name for when a reply closes its connection
        else:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        if self.cycle is not None:
            super().on_body(body)
        elif self._call:
            self._call.receive(body)

    def on_message_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        if self.cycle is not None:
            super().on_message_complete()
        elif self._call:
            self._express.arrive(self._call)

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        if self._call:  # a pipelined request waits for its turn
            self.flow.pause_reading()
            self.pipeline.appendleft((cycle, app))
        else:
            self._running = cycle
            super()._start_asgi_task(cycle, app)

    def shutdown(self) -> None:
        if self._call:
            self.deadline = 0
        else:
            super().shutdown()

    def reply(self, status: int, headers: Headers, body: bytes) -> None:
        self._call, now = None, monotonic()
        if self.transport.is_closing():
            return
        if now >= self.deadline or _CLOSE in headers:
            self._write(status, list(dict([*headers, _CLOSE]).items()), body)
            self.transport.close()
            return
        self._write(status, headers, body)
        if self.pipeline:
            self.on_response_complete()
        else:
            self.expiry = min(self.expiry, now + self.timeout_keep_alive)

    def _refuse(self, message: str, code: str) -> None:
        reply = coded_response(message, code)
        self._write(reply.status_code, [*reply.raw_headers, _CLOSE], bytes(reply.body))
        self.transport.close()

    def _write(self, status: int, headers: Headers, body: bytes) -> None:
        lines = b"\r\n".join(map(b": ".join, self.server_state.default_headers + headers))
        self.transport.write(b"%b%b\r\n\r\n%b" % (STATUS_LINE[status], lines, body))
