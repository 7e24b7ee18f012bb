"""The parts of one serving process, and the tasks that run beside its requests."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from itertools import takewhile

from attnserve._errors import AttnserveError
from attnserve.service._admission import Admission
from attnserve.service._auth import KeyCheck
from attnserve.service._batcher import Batcher
from attnserve.service._exchange import Exchange
from attnserve.service._health import Health
from attnserve.service._logs import log_request
from attnserve.service._metrics import Metrics
from attnserve.service._registry import Registry
from attnserve.service._settings import Settings

_SWEEP_SECONDS = 0.05


class State:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.registry = Registry(settings)
        self.health = Health()
        self.metrics = Metrics(self.registry)
        self.admission = Admission(settings.limits)
        self.batcher = Batcher(self.health, self.metrics, settings)
        self.in_flight: dict[Exchange, None] = {}  # the oldest first
        self.check_key = KeyCheck(settings.api_key) if settings.api_key else None

    def record(self, exchanges: Sequence[Exchange], route: str, status: int) -> None:
        """Count and log requests whose clocks have stopped."""
        for exchange in exchanges if self.settings.access_log else ():
            log_request(route, status, exchange.stages["total"], exchange.id.decode())
        self.metrics.count_replies(route, status, [exchange.stages for exchange in exchanges])

    def release(self, exchange: Exchange) -> None:
        del self.in_flight[exchange]
        self.admission.held -= exchange.held_tokens

    def is_ready(self) -> bool:
        try:
            self.check_ready()
        except AttnserveError:
            return False
        return True

    def check_ready(self) -> None:
        self.health.check_ready()
        if not self.registry.predictors:
            raise AttnserveError("No model is loaded: their files are gone.", "not_ready")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(work) for work in (self.batcher.run(), self._sweep())]
        if self.settings.watch_seconds:
            tasks.append(asyncio.create_task(self._watch_files()))
        for task in tasks:
            task.add_done_callback(self._task_ended)
        self.health.started = True
        try:
            yield
        finally:
            self.health.draining = True
            for task in tasks:
                task.cancel()

    def _task_ended(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            self.health.fail(f"a task of the server ended with {type(task.exception()).__name__}")

    async def _sweep(self) -> None:
        """One timer for all requests costs far less than one for each."""
        seconds = self.settings.limits.request_seconds
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            self.metrics.queued_tokens.set(self.admission.held)
            self.batcher.runner.check()
            for exchange in self._started_before(time.perf_counter() - seconds):
                exchange.time_out(seconds)

    def _started_before(self, moment: float) -> list[Exchange]:
        return list(takewhile(lambda exchange: exchange.started < moment, self.in_flight))

    async def _watch_files(self) -> None:
        # Polled, since file events are lost on network mounts and behind swapped links.
        while True:
            await asyncio.sleep(self.settings.watch_seconds)
            await asyncio.to_thread(self.registry.refresh)
