"""The batcher and the request path around it, over a real network whose batches are recorded."""

import asyncio
import threading

import httpx
import pytest

from attnserve import AttnserveError
from attnserve._job import Job, Options
from attnserve._model import open_network
from attnserve._network import BATCH_TOKENS
from attnserve.service._app import create_app
from attnserve.service._batcher import Batcher
from attnserve.service._registry import Registry
from attnserve.service._settings import Limits, Settings


class Recorder:
    """Holds each batch until the gate opens, and fails any that has the word "boom"."""

    def __init__(self, network):
        self.network, self.batches, self.gate = network, [], threading.Event()
        self._run, network.run = network.run, self.run

    def run(self, windows):
        self.batches.append([window.keys[0] for window in windows])
        assert self.gate.wait(30)
        if "boom" in self.batches[-1]:
            raise RuntimeError("the device fell over")
        return self._run(windows)

    async def busy(self):
        async with asyncio.timeout(30):
            while not self.batches:
                await asyncio.sleep(0.001)


@pytest.fixture
def recorder(trained):
    return Recorder(open_network(trained / "rnn.onnx"))


def behind_a_busy_model(recorder, texts, most_tokens=10**6, leaving=()):
    """Submit texts while a first one runs, and return their outcomes."""

    async def scenario():
        batcher = Batcher(most_tokens)
        running = asyncio.create_task(batcher.run())

        def submit(text):
            windows = Job(recorder.network, text, Options()).windows
            return asyncio.create_task(batcher.submit(recorder.network, windows))

        first = submit("first")
        await recorder.busy()
        calls = [submit(text) for text in texts]
        await asyncio.sleep(0)
        for index in leaving:
            calls[index].cancel()
        recorder.gate.set()
        outcomes = await asyncio.gather(first, *calls, return_exceptions=True)
        running.cancel()
        return outcomes[1:]

    return asyncio.run(scenario())


def test_a_lone_text_runs_at_once_and_what_waits_runs_together(recorder):
    behind_a_busy_model(recorder, ["a", "b", "c"])
    assert recorder.batches == [["first"], ["a", "b", "c"]]


def test_a_long_text_runs_in_parts_and_a_short_one_passes_it(recorder):
    long, _ = behind_a_busy_model(recorder, ["long " * (3 * BATCH_TOKENS), "short"])
    assert recorder.batches[1][0] == "short"
    assert len(recorder.batches) >= 4
    assert sum(output.attention.size for output in long) == 3 * BATCH_TOKENS


def test_work_whose_caller_has_left_is_dropped(recorder):
    behind_a_busy_model(recorder, ["a", "gone", "c"], leaving=[1])
    assert recorder.batches[1:] == [["a", "c"]]


def test_a_full_queue_refuses(recorder):
    fits, refused = behind_a_busy_model(recorder, ["a b c", "d e"], most_tokens=5)
    assert len(fits) == 1
    assert isinstance(refused, AttnserveError)
    assert refused.code == "queue_full"


@pytest.fixture
def app(trained):
    limits = Limits(1000, 10, 100, 10_000)
    settings = Settings([trained / "rnn.onnx"], None, "127.0.0.1", 0, "cpu", 1, limits)
    registry = Registry(settings)
    app = create_app(registry, settings)
    app.state.recorder = Recorder(registry.default)
    return app


def with_client(app, scenario):
    async def run():
        transport = httpx.ASGITransport(app, raise_app_exceptions=False)
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            assert (await client.get("/readyz")).status_code == 503
            async with app.router.lifespan_context(app):
                return await scenario(
                    lambda text, path="/classify", **more: client.post(
                        path, json={"text": text, **more}
                    )
                )

    return asyncio.run(run())


def test_a_failed_batch_is_a_logged_500_and_the_next_one_runs(app, caplog):
    async def scenario(post):
        app.state.recorder.gate.set()
        return await post("boom"), await post("refund")

    failed, following = with_client(app, scenario)
    assert (failed.status_code, following.status_code) == (500, 200)
    assert failed.headers["X-Request-ID"] in caplog.text
    assert "fell over" in caplog.text
    assert "fell over" not in failed.text


def test_a_full_queue_is_a_429_with_retry_after(app):
    async def scenario(post):
        calls = [asyncio.create_task(post("a " * 100)) for _ in range(11)]
        refused = await next(asyncio.as_completed(calls, timeout=30))
        app.state.recorder.gate.set()
        return refused, await asyncio.gather(*calls)

    refused, replies = with_client(app, scenario)
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert sum(reply.status_code == 200 for reply in replies) == 10


def test_occlusion_lets_classify_calls_in_between_its_steps(app):
    async def scenario(post):
        recorder = app.state.recorder
        explaining = asyncio.create_task(post("a " * 100, "/explain", occlusion=True))
        await recorder.busy()
        classifying = asyncio.create_task(post("refund"))
        await asyncio.sleep(0.1)
        recorder.gate.set()
        return await explaining, await classifying

    assert [reply.status_code for reply in with_client(app, scenario)] == [200, 200]
    batches = app.state.recorder.batches
    assert len(batches) >= 4
    assert batches[1][0] == "refund"
