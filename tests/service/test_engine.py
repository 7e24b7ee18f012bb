"""The queue and the batcher."""

import asyncio
import weakref
from collections import Counter
from unittest import mock

import pytest

from attnserve.export._export import export
from attnserve.service._http.in_flight import SCOPE_KEY
from attnserve.service._routes.v2_tensors import EXAMPLE
from tests.helpers import about, random_checkpoint
from tests.servers import PATIENCE, assert_error

pytestmark = pytest.mark.anyio


async def test_a_lone_text_runs_at_once_and_what_waits_runs_together(running):
    async with running() as bench:
        await bench.release(await bench.behind_a_busy_model("a", "b", "c"))
    assert bench.batches == [["first"], ["a", "b", "c"]]


@pytest.mark.parametrize(
    ("device", "brief", "second"),
    [("cpu", 60, "MainThread"), ("cpu", 1e-9, "inference"), ("cuda", 60, "inference")],
)
async def test_only_a_cpu_batch_known_to_be_brief_runs_on_the_loop(running, device, brief, second):
    async with running(brief=brief) as bench:
        bench.predictor.device = device
        bench.gate.set()
        assert [(await bench.post("refund")).json()["label"] for _ in range(2)] == ["billing"] * 2
    assert bench.threads == ["inference", second]


async def test_a_long_text_runs_in_parts_and_a_short_one_passes_it(running):
    async with running() as bench:
        tokens = 3 * bench.predictor.batching.tokens
        long, _ = await bench.release(await bench.behind_a_busy_model("long " * tokens, "short"))
    assert bench.batches[1][0] == "short"
    assert len(bench.batches) >= 4
    assert len(long.json()["tokens"]) == tokens


async def test_a_short_text_passes_a_flood_of_middling_ones_and_a_long_one_is_not_starved(running):
    async with running() as bench:
        texts = [*["review " * 200] * 100, "book " * 3000, "short"]
        await bench.release(await bench.behind_a_busy_model(*texts))
    assert set(bench.batches[1]) == {"short", "review", "book"}
    assert "book" not in bench.batches[-1]


async def test_short_texts_get_the_share_of_the_idle_lanes(running):
    async with running() as bench:
        texts = [*["review " * 200] * 40, *["short " * 50] * 100]
        await bench.release(await bench.behind_a_busy_model(*texts))
    batch = bench.batches[1]
    assert 50 * batch.count("short") >= 3072  # of 4,096 tokens
    assert 200 * batch.count("review") >= 1000


async def test_a_full_queue_refuses_long_requests_first_and_empties_again(running):
    async with running(queue_tokens=2000) as bench:
        calls = await bench.behind_a_busy_model(*["a " * 300] * 6, *["a b"] * 12)
        replies = await bench.release(calls)
        assert [reply.status_code for reply in replies] == [200] * 5 + [429] + [200] * 9 + [429] * 3
        assert_error(replies[-1], 429, "queue_full")
        assert replies[-1].headers["Retry-After"] == "1"
        assert bench.engine.admission.held == 0
        assert (await bench.post("a " * 5000)).status_code == 200  # an empty queue takes it


async def test_a_scope_that_outlives_its_request_does_not_hold_on_to_it(running):
    scope = {
        "type": "http",
        "method": "POST",
        "path": "/classify",
        "headers": [],
        "query_string": b"",
    }

    (received := asyncio.Queue()).put_nowait({"type": "http.request", "body": b'{"text": "a"}'})

    async with running() as bench:
        sent = asyncio.Queue()
        call = asyncio.create_task(bench.app(scope, received.get, sent.put))
        await bench.until(lambda: bench.batches)
        request = weakref.ref(scope[SCOPE_KEY])
        await bench.release([call])
        assert sent.qsize() == 2
        assert request() is None


async def test_a_batch_that_runs_out_of_memory_is_split(running):
    async with running() as bench:
        bench.max_windows = 2
        texts = ["refund", "password", "parcel"] * 5
        replies = await bench.release(await bench.behind_a_busy_model(*texts))
        assert [reply.json()["label"] for reply in replies] == ["billing", "login", "shipping"] * 5
        assert (await bench.client.get("/healthz")).status_code == 200


async def test_a_failing_text_fails_alone_and_is_logged_under_its_id(running, caplog):
    async with running() as bench:
        before, failed, after = await bench.release(
            await bench.behind_a_busy_model("a", "boom", "c")
        )
        assert (before.status_code, after.status_code) == (200, 200)
        assert_error(failed, 500, "internal_error", failed.headers["X-Request-ID"])
        for _ in range(6):  # never twice in a row
            assert [(await bench.post(text)).status_code for text in ("boom", "a")] == [500, 200]
    assert f"{failed.headers['X-Request-ID']} failed: Failed to allocate" in caplog.text
    assert "allocate" not in failed.text


async def test_repeated_failures_fail_the_probes_and_what_waits(running):
    async with running() as bench:
        replies = await bench.release(await bench.behind_a_busy_model(*["boom"] * 8))
        assert [reply.status_code for reply in replies] == [500] * 5 + [503] * 3
        for probe in ("/healthz", "/readyz", "/v2/health/live"):
            assert_error(await bench.client.get(probe), 503, "not_ready", "5 times in a row")


@pytest.mark.parametrize("path", ["/classify", "/explain"])
async def test_a_large_request_leaves_the_loop_its_turns(running, monkeypatch, path):
    monkeypatch.setattr("attnserve.service._engine.engine._SLICE_SECONDS", 0)
    async with running(timeout=PATIENCE) as bench:
        bench.gate.set()
        call, turns = bench.post("好" * 100_000, path), Counter()
        while not call.done():
            if not (running_batches := bench.engine.batcher.tickets):
                turns["rendering" if bench.batches else "reading"] += 1
            # Spinning would take the interpreter from the thread that runs them.
            await asyncio.sleep(0.01 if running_batches else 0)
    assert call.result().status_code == 200
    assert min(turns["reading"], turns["rendering"]) > 20


async def test_probes_and_other_models_answer_while_a_batch_runs_and_the_queue_is_full(running):
    async with running(queue_tokens=2000) as bench:
        calls = await bench.behind_a_busy_model(*["a " * 300] * 6)
        assert calls[-1].result().status_code == 429
        assert (await bench.client.get("/readyz")).status_code == 200
        assert (await bench.post("refund", model="mixed")).json()["label"] == "billing"
        await bench.release(calls)


async def test_calls_that_arrive_together_share_a_job_and_get_their_own_answers(running):
    texts = ["refund", "my password", "the parcel today", "发票"] * 5
    async with running() as bench:
        calls = [bench.post(text) for text in texts]
        await bench.until(lambda: bench.batches)
        assert len(bench.engine.batcher.tickets) == 1
        together = [reply.json() for reply in await bench.release(calls)]
        alone = [(await bench.post(text)).json() for text in texts]
    assert together == about(alone)


async def test_a_call_that_fails_or_leaves_takes_no_other_of_its_group_with_it(running):
    async with running(max_tokens=4) as bench:
        calls = [bench.post(text) for text in ("a a a", "boom", "b b b b b", "gone", "c c c")]
        await bench.until(lambda: bench.batches)
        calls.pop(3).cancel()
        assert [reply.status_code for reply in await bench.release(calls)] == [200, 500, 413, 200]
        assert bench.engine.admission.held == 0


async def test_admission_counts_labels(running, tmp_path):
    export(random_checkpoint(classes=2000), tmp_path / "rnn.onnx")
    async with running(tmp_path, queue_tokens=50_000) as bench:
        await bench.behind_a_busy_model()
        body = {"texts": ["a"] * 256, "explain": False}
        all_labels = await bench.client.post("/classify", json=body | {"top_k": 2000})
        assert_error(all_labels, 429, "queue_full")
        bench.gate.set()
        assert (await bench.client.post("/classify", json=body)).status_code == 200


async def test_a_swap_during_a_v2_request_does_not_change_the_version_that_answers(running):
    async with running() as bench:
        bench.gate.set()
        registry, real = bench.engine.registry, bench.engine.registry.get
        # Every look-up after the first finds another model under the same name.
        registry.get = mock.Mock(side_effect=[real("rnn"), *[real("mixed")] * 9])
        version = bench.predictor.version
        reply = await bench.client.post(f"/v2/models/rnn/versions/{version}/infer", json=EXAMPLE)
    assert reply.json()["model_version"] == version


async def test_occlusion_lets_classify_calls_in_between_its_steps(running):
    async with running() as bench:
        explaining = bench.post("a " * 100, "/explain", occlusion=True)
        await bench.until(lambda: bench.batches)
        classifying = bench.post("refund")
        await bench.until(lambda: len(bench.engine.batcher.tickets) == 2)
        replies = await bench.release([explaining, classifying])
    assert [reply.status_code for reply in replies] == [200, 200]
    assert len(bench.batches) >= 4
    assert bench.batches[1][0] == "refund"
