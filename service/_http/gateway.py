"""The middleware that every request passes: id, key, deadline, error shape, metrics and log."""

import asyncio
from contextlib import suppress
from itertools import takewhile
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from attnserve._errors import AttnserveError
from attnserve.service._engine.engine import Engine
from attnserve.service._http.auth import KeyCheck
from attnserve.service._http.errors import error_response
from attnserve.service._http.in_flight import SCOPE_KEY, BodyLimits, InFlight
from attnserve.service._http.root_path import route_path
from attnserve.service._logs import log_request
from attnserve.service._metrics import STAGES

# Most requests are done before this age, from which a task watches for their callers' leaving.
_SWEEP_SECONDS = 0.25
# zttp keeps a buffer as large as its largest part for as long as a connection is open. Under Ray
# there is no connection, and each part is costly.
_PART_BYTES, _PART_BYTES_UNDER_RAY = 2**13, 2**18
_ALL_STAGES = ", ".join(f"{stage};dur=%.2f" for stage in STAGES).encode()


class Gateway:
    def __init__(self, app: ASGIApp, engine: Engine) -> None:
        self._app, self._engine, self._settings = app, engine, engine.settings
        self._check_key = KeyCheck(key) if (key := self._settings.api_key) else None
        self._limits = BodyLimits(self._settings.max_body_bytes, engine.admission)
        self._unanswered: dict[InFlight, None] = {}  # the oldest first
        self._sweeping = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        if scope["method"] == "HEAD":  # the server keeps its own scope, and drops the body
            scope = {**scope, "method": "GET"}
        request = scope[SCOPE_KEY] = InFlight(scope, receive, self._limits)
        self._unanswered[request] = None
        if not self._sweeping:
            self._sweep()
        if connection := request.connection:
            connection.begin_request()
            if not request.uploading:
                connection.end_body()

        async def reply(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._begin_reply(request, scope, message)
                await send(message)
            elif request.uploading or len(message["body"]) > _PART_BYTES:
                await self._send_body(request, message["body"], send)
            else:
                await send(message)

        try:
            try:
                if self._check_key:
                    self._check_key(route_path(scope), request.headers)
                await self._app(scope, receive, reply)
                return
            except asyncio.CancelledError:
                task = asyncio.current_task()
                if request.ended_with is None or task is None or task.uncancel():
                    raise
                request.uploading = False  # its time is up, or its caller has left
                response = error_response(request.ended_with, request.id, route_path(scope))
            except Exception as error:
                response = error_response(error, request.id, route_path(scope))
            self._engine.admission.release(request)
            await response(scope, receive, reply)
        finally:
            request.settle()
            self._unanswered.pop(request, None)
            self._engine.admission.release(request)
            if connection:
                connection.end_request()
            del scope[SCOPE_KEY]  # a cycle, through `receive`

    def _begin_reply(self, request: InFlight, scope: Scope, start: Message) -> None:
        request.settle()
        del self._unanswered[request]
        if request.connection:
            request.connection.begin_reply()
        seconds = (*request.stages, perf_counter() - request.started)
        template = _ALL_STAGES if request.stages else b"total;dur=%.2f"
        timing = template % tuple([1000 * spent for spent in seconds])
        start["headers"] = [*start["headers"], (b"x-request-id", request.id)]
        start["headers"].append((b"server-timing", timing))
        route = getattr(scope.get("route"), "path", "other")
        self._engine.metrics.count_reply(route, start["status"], seconds)
        if self._settings.access_log:
            log_request(route, start["status"], seconds[-1], request.id.decode())

    async def _send_body(self, request: InFlight, body: bytes, send: Send) -> None:
        """In parts, so that a reply which is not being read keeps its room in the queue."""
        size = _PART_BYTES if request.connection else _PART_BYTES_UNDER_RAY
        for start in range(0, len(body), size):
            part = body[start : start + size]
            await send({"type": "http.response.body", "body": part, "more_body": True})
        if request.connection:
            request.connection.flush()
        # Closing a connection with bytes unread resets it, and the caller then loses the reply.
        if request.uploading:
            with suppress(TimeoutError, AttnserveError):
                async with asyncio.timeout(self._settings.timeout):
                    await request.discard_body()
        await send({"type": "http.response.body"})

    def _sweep(self) -> None:
        """One timer for all requests costs far less than one for each."""
        now, timeout = perf_counter(), self._settings.timeout
        for request in takewhile(lambda r: r.started < now - _SWEEP_SECONDS, self._unanswered):
            request.watch_caller()
            if request.started < now - timeout:
                request.time_out(timeout)
        self._sweeping = bool(self._unanswered)
        if self._sweeping:
            asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep)
