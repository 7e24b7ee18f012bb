"""The middleware that every request passes: prefix, key, deadline, error shape, metrics and log."""

import asyncio
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from http import HTTPStatus
from itertools import takewhile
from time import perf_counter

from starlette.requests import Request
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from attnserve._errors import AttnserveError
from attnserve.service._engine.engine import Engine
from attnserve.service._http.api_key import ApiKey
from attnserve.service._http.errors import error_response
from attnserve.service._http.in_flight import SCOPE_KEY, InFlight, Uploads
from attnserve.service._logs import log_request
from attnserve.service._metrics import STAGES

PROBES = {"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"}
# Any other path needs the key, so a new route is safe.
_OPEN, _OPEN_FOLDERS = {*PROBES, "/", "/docs", "/openapi.json"}, ("/explorer/", "/docs/")
# Most requests are done before this age, from which a task watches for their callers' leaving.
_SWEEP_SECONDS = 0.25
_PROMPT_REFUSALS = 20  # in a second
# zttp keeps a buffer as large as its largest part for as long as a connection is open. Under Ray
# there is no connection, and each part is costly.
_PART_BYTES, _PART_BYTES_UNDER_RAY = 2**13, 2**18
_ALL_STAGES = ", ".join(f"{stage};dur=%.2f" for stage in STAGES).encode()


def route_path(scope: Scope) -> str:
    return str(scope["path"].removeprefix(scope.get("root_path", "")))


def under_prefix(app: ASGIApp, prefix: str, routes: Iterable[str]) -> ASGIApp:
    """For a proxy, which may or may not take its prefix off."""
    # Under a prefix such as /models, a path that has it could not be told from one of ours.
    may_be_kept = not any(f"{route}/".startswith(f"{prefix}/") for route in routes)

    async def prefixed(scope: Scope, receive: Receive, send: Send) -> None:
        if path := scope.get("path"):
            if may_be_kept and f"{path}/".startswith(f"{prefix}/"):
                path = path.removeprefix(prefix) or "/"
            scope = {**scope, "root_path": prefix, "path": prefix + path}
        await app(scope, receive, send)

    return prefixed


class Gateway:
    def __init__(self, app: ASGIApp, engine: Engine, direct: Iterable[Route]) -> None:
        """It calls the `direct` endpoints itself. FastAPI's layers would take a quarter longer."""
        self._direct = {route.path: route for route in direct}
        self._app, self._engine, self._settings = app, engine, engine.settings
        self._key = ApiKey(engine.settings.api_key)
        self._uploads = Uploads(self._settings.max_body_bytes)
        self._unanswered: dict[InFlight, None] = {}  # the oldest first
        self._sweeping = False
        self._refusals = deque[float](maxlen=_PROMPT_REFUSALS)  # the times of the latest

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        if scope["method"] == "HEAD":  # the server keeps its own scope, and drops the body
            scope = {**scope, "method": "GET"}
        request = scope[SCOPE_KEY] = InFlight(scope, receive, self._uploads)
        self._unanswered[request], path = None, route_path(scope)
        if not self._sweeping:
            self._sweep()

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
                self._check(path, request)
                if scope["method"] != "POST" or path not in self._direct:
                    await self._app(scope, receive, reply)
                    return
                scope["route"] = self._direct[path]
                response = await scope["route"].endpoint(Request(scope))
            except asyncio.CancelledError:
                if request.ended_with is None or request.task.uncancel():
                    raise
                request.uploading = False  # its time is up, or its caller has left
                response = error_response(request.ended_with, request.id, path)
            except Exception as error:
                response = error_response(error, request.id, path)
            self._unanswered.pop(request, None)  # so that nothing ends it any more
            if response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
                await self._slow_down(request)
            await response(scope, receive, reply)
        finally:
            self._unanswered.pop(request, None)
            self._engine.backlog.release(request)
            request.finish()
            del scope[SCOPE_KEY]  # a cycle, through `receive`

    def _check(self, path: str, request: InFlight) -> None:
        if self._engine.health.fault:
            raise self._engine.health.refusal()
        if self._key.accepts(request.headers.get(b"authorization", b"")):
            return
        if path not in _OPEN and not path.startswith(_OPEN_FOLDERS):
            message = "The API key is missing or wrong. Send the header: Authorization: Bearer KEY"
            raise AttnserveError(message, "unauthorized")

    async def _slow_down(self, refused: InFlight) -> None:
        """Callers that retry at once would spend the core on refusals, and so get ever more.

        So in a flood, a refusal waits as long as the request might have waited for its turn.
        """
        self._engine.backlog.release(refused)
        refused.unwatch_caller()
        now, latest = perf_counter(), self._refusals
        is_flood = len(latest) == _PROMPT_REFUSALS and latest[0] > now - 1
        latest.append(now)
        if is_flood:
            patience = min(self._settings.max_wait, self._settings.timeout)
            await asyncio.sleep(refused.started + patience - now)

    def _begin_reply(self, request: InFlight, scope: Scope, start: Message) -> None:
        self._unanswered.pop(request, None)
        request.begin_reply()
        if not request.stages:  # an error holds nothing
            self._engine.backlog.release(request)
        seconds = (*request.stages, perf_counter() - request.started)
        template = _ALL_STAGES if request.stages else b"total;dur=%.2f"
        timing = b"server-timing", template % tuple([1000 * spent for spent in seconds])
        start["headers"] = [*start["headers"], (b"x-request-id", request.id), timing]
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
        # Closing a connection with bytes unread resets it, and the caller then loses the reply.
        with suppress(TimeoutError, AttnserveError):
            async with asyncio.timeout(self._settings.timeout if request.uploading else None):
                await request.discard_body()
        await send({"type": "http.response.body"})

    def _sweep(self) -> None:
        """One timer for all requests costs far less than one for each."""
        now, timeout, health = perf_counter(), self._settings.timeout, self._engine.health
        for request in takewhile(lambda r: r.started < now - _SWEEP_SECONDS, self._unanswered):
            request.watch_caller()
            if health.fault:
                request.end(health.refusal())
            elif request.started < now - timeout:
                request.time_out(timeout)
        self._sweeping = bool(self._unanswered)
        if self._sweeping:
            asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep)
