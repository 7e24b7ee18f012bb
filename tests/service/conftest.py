"""An engine over a real network whose batches are held back and recorded."""

import asyncio
import threading
from contextlib import asynccontextmanager

import httpx
import pytest

from attnserve._runtime.session import Runtime
from attnserve.service._app import create_app
from attnserve.service._engine.engine import Engine
from attnserve.service._engine.registry import Registry
from attnserve.service._engine.sources import Sources
from attnserve.service._settings import Settings
from tests.servers import PATIENCE, assert_error


class Bench:
    """Holds each batch until the gate opens. A batch fails if it is too large or has "boom"."""

    def __init__(self, folder, brief=0, **limits):
        registry = Registry(Sources([folder], "rnn"), Runtime("cpu", 1))
        self.engine = Engine(Settings(**limits), registry, inline_seconds=brief)
        self.threads = []
        self.app, self.predictor = create_app(self.engine), self.engine.registry.get(None)
        self.batches, self.gate, self.max_windows = [], threading.Event(), 10**6
        self._run, self.predictor.run = self.predictor.run, self.run
        transport = httpx.ASGITransport(self.app)
        self.client = httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1")

    def run(self, windows):
        self.batches.append(first_words := [window.tokens[0] for window in windows])
        self.threads.append(threading.current_thread().name.split("_")[0])
        assert self.gate.wait(PATIENCE)
        if "boom" in first_words or len(windows) > self.max_windows:
            raise RuntimeError("Failed to allocate memory")
        return self._run(windows)

    def post(self, text, path="/classify", **more):
        return asyncio.create_task(self.client.post(path, json={"text": text, **more}))

    async def until(self, condition):
        while not condition():
            await asyncio.sleep(0.001)

    async def behind_a_busy_model(self, *texts):
        """Tasks for these requests, which are all queued while a first one runs."""
        self.first = self.post("first")
        await self.until(lambda: self.batches)
        calls = []
        for text in texts:  # one at a time, so that no two share a job
            queued = len(self.engine.batcher.tickets)
            calls.append(self.post(text))
            await self.until(
                lambda n=queued: calls[-1].done() or len(self.engine.batcher.tickets) > n
            )
        return calls

    async def release(self, calls):
        self.gate.set()
        return await asyncio.gather(*calls)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def running(trained):
    @asynccontextmanager
    async def start(folder=trained, **limits):
        bench = Bench(folder, **limits)
        assert_error(await bench.client.get("/readyz"), 503, "not_ready")
        try:
            async with asyncio.timeout(PATIENCE), bench.engine.running():
                yield bench
        finally:
            bench.gate.set()

    return start
