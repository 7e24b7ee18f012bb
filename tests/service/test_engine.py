"""Groups, lanes, the bounds on waiting and on memory, and failures."""

import asyncio
import time
import weakref
from collections import Counter
from unittest import mock

import pytest

from attnserve._runtime import cuda
from attnserve._runtime.loading import open_predictor
from attnserve.export._export import export
from attnserve.service._engine.backlog import observe_pace
from attnserve.service._http.in_flight import SCOPE_KEY
from attnserve.service._routes.v2_tensors import EXAMPLE
from tests.helpers import about, random_checkpoint
from tests.servers import assert_error

pytestmark = pytest.mark.anyio

LONG = "first " + "abc " * 300


def statuses(replies):
    return [reply.status_code for reply in replies]


async def test_a_lone_text_runs_at_once_and_what_waits_runs_together(running):
    async with running() as bench:
        await bench.release(await bench.behind("first", "a", "b", "c"))
    assert bench.batches == [["first"], ["a", "b", "c"]]


@pytest.mark.parametrize(
    ("device", "brief", "thread"),
    [("cpu", 60, "MainThread"), ("cpu", 1e-9, "inference"), ("cuda", 60, "inference")],
)
async def test_only_a_cpu_batch_known_to_be_brief_runs_on_the_loop(running, device, brief, thread):
    async with running(brief=brief) as bench:
        bench.predictor.device = device
        assert (await bench.post("refund")).json()["label"] == "billing"
    assert bench.threads == [thread]


@pytest.mark.parametrize(
    ("path", "more"), [("/classify", {"text": LONG}), ("/explain", {"occlusion": True})]
)
async def test_short_texts_and_other_models_pass_long_work(running, path, more):
    async with running() as bench:
        long = bench.send(path, {"text": "first " + "a " * 20} | more)
        await bench.until(lambda: bench.batches)
        assert (await bench.post("refund")).json()["label"] == "billing"
        assert (await bench.post("refund " * 300, model="mixed")).json()["label"] == "billing"
        assert (await bench.client.get("/readyz")).status_code == 200
        assert statuses(await bench.release([long])) == [200]


async def test_what_would_wait_too_long_is_refused_at_once_in_its_own_lane_only(running):
    async with running(pace=0.2, max_wait=200, timeout=300) as bench:  # a thousand tokens
        replies = await bench.behind(LONG, *["abc " * 300] * 5)
        assert [call.done() for call in replies] == [False] * 3 + [True] * 2
        assert (await bench.post("refund")).status_code == 200
        replies = await bench.release(replies)
        assert statuses(replies) == [200, 200, 200, 429, 429]
        assert_error(replies[-1], 429, "queue_full")
        assert replies[-1].headers["Retry-After"] == "1"
        assert (await bench.post("abc " * 1400)).status_code == 200  # alone, though it takes longer


async def test_a_wait_that_was_not_foreseen_is_cut_short_too(running):
    async with running(max_wait=0.05) as bench:
        [late] = await bench.behind("first", "late")
        assert_error(await late, 429, "queue_full")
        assert statuses(await bench.release([bench.first])) == [200]
        assert bench.batches == [["first"]]
        assert bench.engine.backlog.held == 0


async def test_what_could_never_finish_is_told_so_even_beside_other_callers(running):
    async with running(pace=0.01, timeout=300, max_wait=1) as bench:
        await bench.behind("first " * 15_000)
        assert_error(await bench.post("abc " * 20_000), 429, "queue_full")
        assert_error(await bench.post("a." * 40_000), 413, "too_much_work", "limit is 300")
        assert_error(await bench.post("a " * 900, "/explain", occlusion=True), 413, "too_much_work")
        await bench.release([bench.first])


async def test_what_might_finish_alone_is_told_to_try_again_while_others_slow_it(
    running, monkeypatch
):
    monkeypatch.setattr("attnserve.service._engine.engine._BUSY_SECONDS", 600)
    async with running(pace=0.01, timeout=300) as bench:
        assert_error(await bench.post("a " * 40_000), 413, "too_much_work")
        assert (await bench.post("refund")).status_code == 200
        assert_error(await bench.post("a " * 40_000), 429, "queue_full", "too busy")
        assert_error(await bench.post("a." * 40_000), 413, "too_much_work")


async def test_in_a_flood_refusals_wait_and_hold_no_room(running, monkeypatch):
    monkeypatch.setattr("attnserve.service._http.gateway.perf_counter", lambda: 0)  # all at once
    monkeypatch.setattr("attnserve.service._engine.backlog.perf_counter", lambda: 0)
    waits, real = [], asyncio.sleep

    async def sleep(seconds):
        if seconds > 1:
            waits.append((seconds, bench.engine.backlog.held))
        await real(0 if seconds > 1 else seconds)

    async with running(queue_tokens=100, max_wait=7) as bench:
        await bench.behind("first")
        monkeypatch.setattr(asyncio, "sleep", sleep)
        for _ in range(23):
            assert_error(refused := await bench.post("abc " * 100), 429, "queue_full")
        assert refused.headers["Retry-After"] == "1"
        assert waits == [(7, bench.engine.backlog.held)] * 3
        assert statuses(await bench.release([bench.first, bench.post("a")])) == [200, 200]


@pytest.mark.parametrize(("beside_others", "status"), [(True, 429), (False, 413)])
async def test_accepted_work_that_falls_behind_is_refused_long_before_its_deadline(
    running, monkeypatch, beside_others, status
):
    monkeypatch.setattr("attnserve.service._engine.engine._SECONDS_TO_FORESEE", 0)
    async with running(timeout=20) as bench:
        if beside_others:
            await bench.behind("first")

        def slow(windows, explain):  # 25 such batches would take too long
            time.sleep(1)
            return bench.run(windows, explain)

        bench.predictor.run_batch = slow
        assert (await bench.post("好" * 100_000)).status_code == status
        assert len(bench.batches) == 1 + beside_others


def test_the_pace_follows_the_work_but_not_a_stall(trained):
    predictor = open_predictor(trained / "rnn.onnx", "cpu")
    predictor.pace = 1e-4
    observe_pace(predictor, 10, seconds=600)
    assert predictor.pace <= 2.01e-4
    for true_pace in (1e-2, 1e-5):
        for _ in range(40):
            observe_pace(predictor, 8000, 8000 * true_pace)
        assert predictor.pace == pytest.approx(true_pace, rel=0.2)


async def test_full_memory_refuses_long_requests_first_and_empties_again(running):
    async with running(queue_tokens=2000) as bench:
        calls = await bench.behind(LONG, *["abc " * 300] * 5)
        assert (await bench.post("a b")).status_code == 200
        assert statuses(await bench.release([bench.first, *calls])) == [200] * 5 + [429]
        assert bench.engine.backlog.held == 0
        assert (await bench.post("a " * 5000)).status_code == 200  # an empty queue takes it


async def test_memory_counts_labels(running, tmp_path):
    export(random_checkpoint(classes=2000), tmp_path / "rnn.onnx")
    async with running(tmp_path, queue_tokens=50_000) as bench:
        await bench.behind("first")
        body = {"texts": ["a"] * 256, "explain": False}
        assert_error(await bench.send("/classify", body | {"top_k": 2000}), 429, "queue_full")
        assert (await bench.send("/classify", body)).status_code == 200


async def test_a_scope_that_outlives_its_request_does_not_hold_on_to_it(running):
    scope = {"type": "http", "method": "POST", "path": "/classify", "headers": []}
    received, sent = asyncio.Queue(), asyncio.Queue()
    received.put_nowait({"type": "http.request", "body": b'{"text": "first"}'})
    async with running() as bench:
        call = asyncio.create_task(bench.app(scope, received.get, sent.put))
        await bench.until(lambda: bench.batches)
        request = weakref.ref(scope[SCOPE_KEY])
        await bench.release([call])
        assert sent.qsize() == 2
        await bench.until(lambda: request() is None)


async def test_a_failing_text_fails_alone_and_is_logged_under_its_id(running, caplog):
    async with running() as bench:
        before, failed, after = await bench.release(await bench.behind("first", "a", "boom", "c"))
    assert statuses([before, after]) == [200, 200]
    assert_error(failed, 500, "internal_error", failed.headers["X-Request-ID"])
    assert f"{failed.headers['X-Request-ID']} failed: Failed to allocate" in caplog.text
    assert "allocate" not in failed.text


@pytest.mark.parametrize("fault", [None, "an illegal memory access"])
async def test_only_a_broken_device_fails_the_whole_server(running, monkeypatch, fault):
    monkeypatch.setattr(cuda, "lasting_fault", lambda _: fault)
    async with running() as bench:
        bench.predictor.device = "cuda"
        replies = [await bench.post("boom") for _ in range(8)]
        replies += [await bench.post("refund", model="mixed"), await bench.client.get("/healthz")]
    assert statuses(replies) == ([500, *[503] * 9] if fault else [*[500] * 8, 200, 200])


@pytest.mark.parametrize("path", ["/classify", "/explain"])
@pytest.mark.parametrize("text", ["好" * 100_000, "a." * 49_000 + "@"], ids=["Chinese", "uncut"])
async def test_a_large_request_leaves_the_loop_its_turns(running, monkeypatch, path, text):
    monkeypatch.setattr("attnserve.service._engine.engine._SLICE_SECONDS", 0)
    async with running(brief=60) as bench:
        call, turns = bench.post(text, path), Counter()
        while not call.done():
            turns[len(bench.batches)] += 1
            await asyncio.sleep(0)
    assert call.result().status_code == 200
    assert min(turns[0], turns[len(bench.batches)]) > 20  # as it is read, and rendered


async def test_calls_of_every_protocol_share_a_job_and_get_their_own_answers(running):
    def send(text):
        tensor = EXAMPLE["inputs"][0] | {"data": [text, "login"], "shape": [2]}
        return [
            bench.post(text, top_k=10_000),
            bench.send("/v2/models/rnn/infer", {"inputs": [tensor]}),
        ]

    texts = ["refund", "my password", "the parcel today", "发票"]
    async with running() as bench:
        calls = [call for text in texts for call in send(text)]
        together = [reply.json() for reply in await asyncio.gather(*calls)]
        assert len(bench.batches) < len(texts)
        alone = [reply.json() for text in texts for reply in await asyncio.gather(*send(text))]
    assert together == about(alone)


async def test_a_call_that_fails_or_leaves_takes_no_other_of_its_group_with_it(running):
    async with running(max_tokens=4) as bench:
        calls = await bench.behind("first", "a a a", "boom", "b b b b b", "gone", "<br>", "c c c")
        calls.pop(3).cancel()
        assert statuses(await bench.release(calls)) == [200, 500, 413, 422, 200]
        assert bench.engine.backlog.held == 0


async def test_a_swap_during_a_v2_request_does_not_change_the_version_that_answers(running):
    async with running() as bench:
        registry, real = bench.engine.registry, bench.engine.registry.get
        # Every look-up after the first finds another model under the same name.
        registry.get = mock.Mock(side_effect=[real("rnn"), *[real("mixed")] * 9])
        version = bench.predictor.version
        reply = await bench.send(f"/v2/models/rnn/versions/{version}/infer", EXAMPLE)
    assert reply.json()["model_version"] == version
