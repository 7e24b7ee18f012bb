"""Every route with a model on a base, and the bounds that its cost needs."""

import asyncio
import json
import shutil

import pytest

import attnserve
from attnserve.service._routes.v2_tensors import EXAMPLE
from tests.helpers import about, succeeds, tickets, write_csv
from tests.servers import assert_error, post, serving, wait_until

TEXT = "my [SEP] parcels, 快递 not today"


def test_it_is_swapped_in_for_a_small_model_and_answers_on_every_route(
    trained, on_a_base, tmp_path
):
    model = attnserve.load(on_a_base / "base-mixed.onnx")
    shutil.copy(trained / "rnn.onnx", served := tmp_path / "base-mixed.onnx")
    with serving(tmp_path, "--watch-seconds", 0.05) as server:
        shutil.copy(on_a_base / "base-mixed.onnx", served)
        wait_until(lambda: post(server, text="a").json()["version"] == model.version)
        asked = {"occlusion": True, "matrices": True}
        reply = server.post("/explain", json={"text": TEXT, **asked}).json()
        assert reply == about(model.explain(TEXT, **asked).to_dict())
        assert server.post("/hf/base-mixed", json={"inputs": TEXT}).json()[0][0] == {
            "label": reply["label"],
            "score": pytest.approx(reply["score"], abs=1e-4),
        }
        assert server.post("/v2/models/base-mixed/infer", json=EXAMPLE).is_success
        assert server.get("/models/base-mixed").json()["architecture"]["base"]["name"] == "tiny"


def test_bulk_and_the_report(on_a_base, tmp_path):
    path, data = on_a_base / "base-rnn.onnx", write_csv(tmp_path / "d.csv", tickets(12))
    lines = succeeds("classify", path, "--input", data, "--evidence", 2).out.splitlines()
    expected = attnserve.load(path).classify_many([text for text, _ in tickets(12)])
    assert [json.loads(line)["predicted_label"] for line in lines] == [r.label for r in expected]
    succeeds("evaluate", path, data, "--explanations", "--report", tmp_path / "report.html")
    assert "shipping" in (tmp_path / "report.html").read_text()


@pytest.fixture
def both(trained, on_a_base, tmp_path):
    """The default model, which the bench holds back, is on a base. "mixed" is small."""
    shutil.copy(on_a_base / "base-rnn.onnx", tmp_path / "rnn.onnx")
    shutil.copy(trained / "mixed.onnx", tmp_path)
    return tmp_path


def slow_down(bench, tokens_a_second):
    pace = bench.predictor.pace
    assert pace.best > 0, "it was timed when it was loaded"
    pace.best = pace.recent = 1 / tokens_a_second
    pace.observe = lambda _: None


@pytest.mark.anyio
async def test_work_that_could_never_meet_its_deadline_is_refused_before_inference(running, both):
    async with running(both, timeout=30) as bench:
        slow_down(bench, 100)
        assert_error(await bench.post("a " * 4000), 413, "too_much_work", "limit is 30")
        occluded = await bench.post("a " * 60, "/explain", occlusion=True)
        assert_error(occluded, 413, "too_much_work")
        assert bench.batches == []
        bench.gate.set()
        assert (await bench.post("a " * 1000)).status_code == 200
        assert bench.engine.admission.held == 0


@pytest.mark.anyio
async def test_a_backlog_refuses_its_own_size_but_no_short_text_and_no_small_model(running, both):
    async with running(both, timeout=30) as bench:
        slow_down(bench, 150)  # so a lane has room for two of these, with their padding
        calls = await bench.behind_a_busy_model(*["a " * 300] * 4, "short")
        assert (await bench.post("refund " * 300, model="mixed")).json()["label"] == "billing"
        assert [reply.status_code for reply in await bench.release(calls)] == [
            *(200, 200, 429, 429),
            200,
        ]
        assert (await bench.post("a " * 300)).status_code == 200


@pytest.mark.anyio
async def test_a_stall_does_not_make_later_requests_look_impossible(running, both):
    async with running(both) as bench:
        bench.gate.set()
        bench.predictor.pace.observe(60)
        assert (await bench.post("a " * 1000)).status_code == 200


@pytest.mark.anyio
async def test_however_fast_it_leaves_room_in_the_queue_for_small_models(running, both):
    async with running(both, queue_tokens=8000) as bench:
        slow_down(bench, 10**9)
        calls = await bench.behind_a_busy_model(*["a " * 300] * 30)
        small = [bench.post("refund " * 300, model="mixed") for _ in range(5)]
        assert {reply.status_code for reply in await asyncio.gather(*small)} == {200}
        assert {reply.status_code for reply in await bench.release(calls)} == {200, 429}
