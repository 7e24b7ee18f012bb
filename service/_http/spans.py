"""A span for each request, and one for each of its stages. None holds a text, a path or a key."""

import asyncio
from http import HTTPMethod
from importlib.metadata import entry_points
from time import time_ns

from opentelemetry import propagate, trace
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from attnserve._version import __version__
from attnserve.service._http.gateway import PROBES, route_path
from attnserve.service._http.in_flight import SCOPE_KEY, InFlight
from attnserve.service._logs import TRACE_ID

_STAGES = ("read", "queue", "inference", "render")
# These are asked for every few seconds, for ever.
_UNTRACED = {*PROBES, "/metrics"}


def provider_for(exporters: list[str]) -> TracerProvider:
    """The SDK and the exporters read all other variables themselves."""
    own = {"service.name": "attnserve", "service.version": __version__}
    provider = TracerProvider(resource=Resource.create(own).merge(OTELResourceDetector().detect()))
    installed = entry_points(group="opentelemetry_traces_exporter")
    for name in exporters:
        if name not in installed.names:
            raise (ImportError if "otlp" in name else LookupError)(f"no exporter {name!r} is here")
        provider.add_span_processor(BatchSpanProcessor(installed[name].load()()))
    return provider


class TracingMiddleware:
    def __init__(self, app: ASGIApp, provider: TracerProvider) -> None:
        self._app, self._provider, self._tracer = app, provider, provider.get_tracer("attnserve")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._lifespan(scope, receive, send)
        elif scope["type"] != "http" or route_path(scope) in _UNTRACED:
            await self._app(scope, receive, send)
        else:
            await self._traced(scope, receive, send)

    async def _lifespan(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def flushing(message: Message) -> None:
            if message["type"] == "lifespan.shutdown.complete":  # a worker runs no exit handlers
                await asyncio.to_thread(self._provider.shutdown)
            await send(message)

        await self._app(scope, receive, flushing)

    async def _traced(self, scope: Scope, receive: Receive, send: Send) -> None:
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "_OTHER"
        attributes, started = {"http.request.method": method}, time_ns()
        caller = propagate.extract(Headers(scope=scope))
        span = self._tracer.start_span(method, caller, trace.SpanKind.SERVER, attributes)

        async def reply(message: Message) -> None:
            if message["type"] == "http.response.start" and span.is_recording():
                span.set_attribute("http.response.status_code", message["status"])
                if message["status"] >= 500:
                    span.set_status(trace.StatusCode.ERROR)
                if route := getattr(scope.get("route"), "path", None):
                    span.update_name(f"{method} {route}")
                    span.set_attribute("http.route", route)
                if request := scope.get(SCOPE_KEY):
                    self._describe(span, request, started)
            await send(message)

        token = TRACE_ID.set(trace.format_trace_id(span.get_span_context().trace_id))
        try:
            await self._app(scope, receive, reply)
        finally:
            TRACE_ID.reset(token)
            span.end()

    def _describe(self, span: trace.Span, request: InFlight, start: int) -> None:
        """Stages are shared with other requests, and so are recorded afterwards, end to end."""
        span.set_attribute("attnserve.request_id", request.id.decode())
        if model := request.model:
            facts = {"name": model.name, "version": model.version, "device": model.device}
            span.set_attributes({f"attnserve.model.{key}": facts[key] for key in facts})
        parent = trace.set_span_in_context(span)
        for name, seconds in zip(_STAGES, request.stages, strict=False):
            stage = self._tracer.start_span(name, parent, start_time=start)
            stage.end(start := start + round(1e9 * seconds))
