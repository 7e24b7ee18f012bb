"""An engine over a real network whose batches are held back and recorded."""

import asyncio
import threading
from contextlib import asynccontextmanager

import httpx
import pytest

from attnserve._runtime.session import Runtime
from attnserve.service._app import build_app
from attnserve.service._engine.engine import Engine
from attnserve.service._engine.registry import Registry
from attnserve.service._engine.sources import Sources
from attnserve.service._settings import Settings
from tests.servers import PATIENCE, assert_error


class Bench:
    """Holds batches that start with "first" until the gate opens. One with "boom" fails."""

    def __init__(self, folder, brief=0, **limits):
        registry = Registry(Sources([folder], "rnn"), Runtime("cpu", 1))
        limits = {"max_wait": PATIENCE, "timeout": PATIENCE} | limits
        self.engine = Engine(Settings(**limits), registry, has_spare_core=False)
        self.engine.inline_seconds = brief
        self.app, self.predictor = build_app(self.engine), self.engine.registry.get(None)
        self.batches, self.threads, self.gate = [], [], threading.Event()
        self._run, self.predictor.run_batch = self.predictor.run_batch, self.run
        transport = httpx.ASGITransport(self.app)
        self.client = httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1")

    def run(self, windows, explain):
        self.batches.append(first_words := [window.tokens[0] for window in windows])
        self.threads.append(threading.current_thread().name.split("_")[0])
        assert "first" not in first_words or self.gate.wait(PATIENCE)
        if "boom" in first_words:
            raise RuntimeError("Failed to allocate memory")
        return self._run(windows, explain)

    def post(self, text, path="/classify", **more):
        return self.send(path, {"text": text, **more})

    def send(self, path, body):
        return asyncio.create_task(self.client.post(path, json=body))

    async def until(self, condition):
        while not condition():
            await asyncio.sleep(0.001)

    async def behind(self, first, *texts):
        """Tasks for these requests, each refused or queued in turn while a first one runs."""
        self.first = self.post(first)
        await self.until(lambda: self.batches)
        calls = []
        for text in texts:
            held = self.engine.backlog.held
            calls.append(self.post(text))
            await self.until(lambda n=held: calls[-1].done() or self.engine.backlog.held > n)
        return calls

    async def release(self, calls):
        self.gate.set()
        return await asyncio.gather(*calls)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def running(trained, monkeypatch):
    """The pace is fixed, so that no test depends on the machine's speed."""

    @asynccontextmanager
    async def start(folder=trained, pace=1e-7, **limits):
        monkeypatch.setattr("attnserve.service._engine.engine.observe_pace", lambda *_: None)
        bench = Bench(folder, **limits)
        assert bench.predictor.pace > 0, "it was timed when it was loaded"
        bench.predictor.pace = pace
        assert_error(await bench.client.get("/readyz"), 503, "not_ready")
        try:
            async with asyncio.timeout(PATIENCE), bench.engine.running():
                yield bench
        finally:
            bench.gate.set()

    return start
