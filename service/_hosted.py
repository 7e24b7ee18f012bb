"""The service in somebody else's server, which may never tell it when to start or to stop."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from ipaddress import ip_address

from starlette.types import ASGIApp, Receive, Scope, Send

from attnserve._errors import AttnserveError
from attnserve._runtime.predictor import Predictor
from attnserve._system.processes import usable_cores
from attnserve.service._app import build_app
from attnserve.service._engine.destinations import check_destinations
from attnserve.service._engine.engine import Engine
from attnserve.service._engine.registry import Registry
from attnserve.service._engine.sources import find_sources
from attnserve.service._http.errors import error_response
from attnserve.service._logs import log
from attnserve.service._metrics import Metrics
from attnserve.service._settings import Settings

_POLL_SECONDS = 0.02
_NEEDS_A_KEY = (
    "This service answers only on a loopback address. Give `create_app` an `api_key`, or "
    "`no_api_key=True` if something else guards it."
)


@dataclass
class _Instance:
    """An engine belongs to one event loop, and runs once."""

    engine: Engine
    app: ASGIApp
    started: asyncio.Event = field(default_factory=asyncio.Event)
    keeper: asyncio.Task[None] | None = None  # runs the engine, if no lifespan does
    latest_request: Scope | None = None


class HostedService:
    """An ASGI app. A mounted one gets no lifespan events, and so starts on its first request."""

    def __init__(self, settings: Settings, loaded: list[Predictor]) -> None:
        sources, threads = find_sources(settings, loaded), usable_cores() - 1
        for event, message in check_destinations(settings).items():
            log(logging.INFO, event, message)
        self._settings, self._has_spare_core = settings, threads > 0
        self._registry = Registry(sources, settings.runtime(max(1, threads)))
        self._registry.announce()
        self._metrics = Metrics(self._registry.status)
        self._is_loopback_only = not (
            settings.api_key or settings.no_api_key or sources.are_built_in
        )
        self._unused = [self._new_instance()]  # made now, so that a wrong setting shows at once
        # A test client may start a new loop for each request.
        self._by_loop: dict[asyncio.AbstractEventLoop, _Instance] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            with self._on_this_loop(instance := self._take_instance()):
                instance.started.set()
                await instance.app(scope, receive, send)
            return
        if self._is_loopback_only and _came_over_a_network(scope):
            refusal = error_response(AttnserveError(_NEEDS_A_KEY, "unauthorized"), b"", "")
            await refusal(scope, receive, send)
            return
        instance = self._by_loop.get(loop := asyncio.get_running_loop()) or self._start(loop)
        await instance.started.wait()
        await instance.app(scope, receive, send)
        if instance.keeper:
            await _outlast_the_work(instance, scope)

    def _new_instance(self) -> _Instance:
        engine = Engine(self._settings, self._registry, self._has_spare_core, self._metrics)
        return _Instance(engine, build_app(engine))

    def _take_instance(self) -> _Instance:
        return self._unused.pop() if self._unused else self._new_instance()

    @contextmanager
    def _on_this_loop(self, instance: _Instance) -> Iterator[None]:
        self._by_loop[loop := asyncio.get_running_loop()] = instance
        try:
            yield
        finally:
            del self._by_loop[loop]

    def _start(self, loop: asyncio.AbstractEventLoop) -> _Instance:
        instance = self._by_loop[loop] = self._take_instance()

        async def keep_running() -> None:
            with self._on_this_loop(instance):
                async with instance.engine.running():
                    instance.started.set()
                    await loop.create_future()  # until the loop ends, and cancels its tasks

        instance.keeper = loop.create_task(keep_running())
        return instance


async def _outlast_the_work(instance: _Instance, request: Scope) -> None:
    """A server that stops waits for its requests, and for nothing else of ours.

    So after its reply, the latest request stays until all texts are recorded.
    """
    instance.latest_request = request
    while instance.latest_request is request and instance.engine.has_work_after_replies:
        await asyncio.sleep(_POLL_SECONDS)


def _came_over_a_network(scope: Scope) -> bool:
    with suppress(ValueError):  # a socket file, or a test client
        address = ip_address((scope.get("server") or [""])[0])
        return not (getattr(address, "ipv4_mapped", None) or address).is_loopback
    return False
