"""What every request passes: its id, the key, its deadline, the error shape, metrics and log."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import cache

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from attnserve.service._auth import KeyCheck
from attnserve.service._exchange import REPLY_KEY, SCOPE_KEY, Exchange
from attnserve.service._failures import error_response
from attnserve.service._logs import log
from attnserve.service._state import State

_JSON = (b"content-type", b"application/json")


class Gateway:
    """`POST /classify` goes straight to its handler: routing would cost more than the model."""

    def __init__(
        self, app: ASGIApp, state: State, classify: Callable[[Exchange], Awaitable[bytes]]
    ) -> None:
        self._app, self._state, self._classify = app, state, classify
        self._check_key = KeyCheck(state.settings.api_key) if state.settings.api_key else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        exchange = scope[SCOPE_KEY] = Exchange(scope, receive)
        # Without this, the scope and its connection would be a cycle, left for the collector.
        reply_at_once = scope.pop(REPLY_KEY, None)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        direct = path == "/classify" and scope["method"] == "POST"

        def stamped(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                route = "/classify" if direct else getattr(scope.get("route"), "path", "other")
                stamps = self._finish(exchange, route, message["status"])
                message["headers"] = [*message["headers"], *stamps]
            return send(message)

        self._state.in_flight.add(exchange)
        try:
            if self._check_key:
                self._check_key(path, exchange.headers.get(b"authorization", b""))
            if not direct:
                await self._app(scope, receive, stamped)
                return
            body = await self._classify(exchange)
            headers = self._finish(exchange, "/classify", 200)
            headers += _JSON, (b"content-length", b"%d" % len(body))
            # With CORS, its middleware must see the reply.
            if self._state.settings.cors_origins or not (
                reply_at_once and reply_at_once(headers, body)
            ):
                await send({"type": "http.response.start", "status": 200, "headers": headers})
                await send({"type": "http.response.body", "body": body})
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if exchange.verdict is None or task is None or task.uncancel():
                raise
            await error_response(exchange.verdict, exchange.id.decode())(scope, receive, stamped)
        except Exception as error:
            await error_response(error, exchange.id.decode())(scope, receive, stamped)
        finally:
            exchange.settle()
            del scope[SCOPE_KEY]  # a cycle too, through `receive`
            self._state.in_flight.discard(exchange)
            self._state.admission.held -= exchange.held_tokens

    def _finish(self, exchange: Exchange, route: str, status: int) -> list[tuple[bytes, bytes]]:
        """Count the reply, and return its headers."""
        exchange.settle()
        metrics, stages = self._state.metrics, exchange.stages
        stages["total"] = time.perf_counter() - exchange.started
        metrics.requests(route, status).inc()
        if "render" in stages:
            for stage, seconds in stages.items():
                metrics.stage_seconds(stage).observe(seconds)
        if self._state.settings.access_log:
            request_id, milliseconds = exchange.id.decode(), round(1000 * stages["total"], 2)
            log(
                logging.INFO,
                "request",
                f"{route} {status} in {milliseconds} ms, request {request_id}",
                route=route,
                status=status,
                milliseconds=milliseconds,
                request_id=request_id,
            )
        timing = _timing_template(*stages) % tuple([1000 * spent for spent in stages.values()])
        return [(b"x-request-id", exchange.id), (b"server-timing", timing)]


@cache
def _timing_template(*stages: str) -> bytes:
    return ", ".join(f"{stage};dur=%.2f" for stage in stages).encode()
