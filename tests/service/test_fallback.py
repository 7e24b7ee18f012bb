"""`serve --llm`, against a stand-in on loopback."""

import asyncio
import json
import shutil
from contextlib import asynccontextmanager

import pytest

import attnserve
from attnserve.service._engine import llm_limits
from tests.helpers import CUES
from tests.servers import PATIENCE, logged, metric, post, recorded, serving
from tests.stand_in import HANG, Raw, standing_in

pytestmark = pytest.mark.anyio

SURE = "my invoice is not today please help"


@pytest.fixture
def llm():
    with standing_in(lambda *_: {"label": "login"}) as server:
        yield server


@pytest.fixture
def asking_an_llm(running, llm, trained):
    @asynccontextmanager
    async def start(folder=trained, **settings):
        settings = {"llm": llm.url, "llm_model": "some", "llm_timeout": PATIENCE} | settings
        async with running(folder, **settings) as bench:

            async def unsure(text=SURE, **more):
                return (await bench.post(text, min_score=1, **more)).raise_for_status().json()

            async def scraped():
                return (await bench.client.get("/metrics")).text

            bench.unsure, bench.scraped = unsure, scraped
            try:
                yield bench
            finally:
                llm.released.set()

    return start


def test_the_llm_answers_only_where_the_model_abstains(trained, llm, tmp_path):
    (classes := tmp_path / "classes.txt").write_text("Login\tCannot get in\nsales\tNo class\n")
    flags = *llm.flags, "--classes", classes, "--record", tmp_path / "record"
    llm.faults = {"nothing": "none of these", "odd": "sales"}
    llm.faults["secret"] = Raw(500, {"error": {"message": "Cannot read secret"}})
    with serving(trained / "rnn.onnx", *flags) as server:
        assert llm.url in logged(server, "llm")[0]["message"]
        assert "'sales'" in logged(server, "llm_classes")[0]["message"]
        own = post(server, text=SURE).json()
        assert (own["label"], own["abstain"], llm.calls) == ("billing", None, [])

        texts = [SURE, *llm.faults]
        first, *others = post(server, texts=texts, ids=texts, min_score=1).json()["results"]
        score = next(x["score"] for x in own["scores"] if x["label"] == "login")
        assert first["score"] == pytest.approx(score, abs=1e-4)
        assert (first["label"], first["abstain"], first["id"]) == ("login", None, SURE)
        assert (first["answered_by"], first["target"]) == ("model:some", "billing")
        assert [x["text"] for x in first["tokens"]] == SURE.split()
        assert all(x["abstain"] and "answered_by" not in x for x in others)
        assert '"login": "Cannot get in"' in llm.calls[0]["body"]["messages"][0]["content"]

        server.post("/explain", json={"text": "in depth", "min_score": 1})
        assert metric(server, "llm_calls_total") == len(llm.calls) == 4
        assert metric(server, "llm_failures_total") == 2
        assert metric(server, "llm_tokens_total", kind="prompt") == 3 * 40
        shares = [metric(server, "answers_total", by=by) for by in ("model", "llm", "nobody")]
        assert shares == [1, 1, 3]
        assert "status 500" in logged(server, "llm_failed")[0]["message"]
        assert logged(server, "llm_unreadable")
        assert "secret" not in server.log.read_text()
    rows = {row["id"]: row for row in recorded(tmp_path / "record") if "label" in row}
    assert {x: rows[x]["label"] for x in rows} == {SURE: "login", "nothing": "other"}
    assert (rows[SURE]["labelled_by"], rows[SURE]["predicted_label"]) == ("model:some", "billing")
    assert len(recorded(tmp_path / "record")) == 6


async def test_all_open_questions_go_in_one_call(asking_an_llm, llm, asking, tmp_path):
    said = {"queue": "billing", "team": "payments", "desk": "cards", "urgency": "high"}
    llm.answer = lambda *_: said | {"tags": ["legal", "angry"]}
    llm.faults = {2: said | {"team": "freight"}, 3: {"queue": "login"}}
    async with asking_an_llm(asking, record=tmp_path) as bench:
        whole = await bench.unsure("parcel someday furious", question="team")
        astray, childless = [(await bench.unsure("parcel someday"))["answers"] for _ in range(2)]
    assert len(llm.calls) == 3
    answers = whole["answers"]
    assert {name: answers[name]["label"] for name in said} == said
    assert answers["tags"]["labels"] == ["angry", "legal"]
    assert all(x["answered_by"] == "model:some" and not x["abstain"] for x in answers.values())
    assert {name: whole[name] for name in answers["team"]} == answers["team"]
    assert {x["label"] for x in whole["scores"]} == {"invoices", "payments"}
    # Whatever the LLM says or leaves out, a label belongs to its parent's.
    assert astray["team"]["label"] in ("invoices", "payments")
    assert astray["team"]["abstain"]
    assert [(childless[x]["label"], childless[x]["abstain"]) for x in ("team", "desk")] == [
        (None, None)
    ] * 2
    first = recorded(tmp_path)[0]
    assert {name: first[name] for name in said} == said
    taught = attnserve.teach(asking / "rnn.onnx", tmp_path, tmp_path.with_name("taught.onnx"))
    assert taught.taught_by_question.keys() == answers.keys()


async def test_a_question_that_the_model_answers_is_not_asked(asking_an_llm, llm, asking):
    llm.answer = lambda *_: {"queue": "login", "team": "freight"}
    async with asking_an_llm(asking) as bench:
        text = "my parcel pallet is today soon"
        own = (await bench.post(text, min_score=0)).json()["answers"]
        assert (own["queue"]["label"], own["queue"]["abstain"]) == ("shipping", None)
        reply = (await bench.post(text, min_score=own["queue"]["score"] - 1e-4)).json()
    call = llm.calls[-1]
    asked = call["body"]["response_format"]["json_schema"]["schema"]["properties"]
    assert "queue" not in asked
    assert set(asked["team"]["enum"]) == {"parcels", "freight", "none of these"}
    assert (reply["label"], reply["answers"]["team"]["label"]) == ("shipping", "freight")
    assert "answered_by" not in reply


async def test_a_hanging_llm_holds_up_no_other_request(asking_an_llm, llm):
    llm.answer = lambda *_: HANG
    limits = {"llm_max_in_flight": 2, "max_texts": 3, "queue_tokens": 400}
    async with asking_an_llm(**limits) as bench:
        waiting = []
        for count in range(1, 6):
            waiting.append(asyncio.create_task(bench.unsure()))
            await bench.until(lambda n=count: len(bench.engine._fallback._calls) == n)
        await bench.until(lambda: len(llm.calls) == 2)
        assert bench.engine.backlog.held == 0
        assert (await bench.post(SURE)).json()["abstain"] is None
        assert (await bench.unsure())["abstain"] == "unsure"
        assert 'llm_skipped_total{model="rnn",reason="busy"} 1' in await bench.scraped()
        assert (len(llm.calls), any(task.done() for task in waiting)) == (2, False)
        llm.released.set()
        assert [x["abstain"] for x in await asyncio.gather(*waiting)] == ["unsure"] * 5


@pytest.mark.parametrize("limits", [{"llm_timeout": 0.2}, {"timeout": 4}])
async def test_after_a_time_out_the_caller_gets_the_models_result(asking_an_llm, llm, limits):
    llm.answer = lambda *_: HANG
    async with asking_an_llm(**limits) as bench:
        assert (await bench.unsure())["label"] == "billing"


async def test_an_endpoint_that_is_down_is_left_alone_for_a_while(asking_an_llm, llm, monkeypatch):
    now = [0]
    monkeypatch.setattr(llm_limits, "monotonic", lambda: now[0])
    llm.faults = dict.fromkeys(range(1, 7), Raw(503, "", ()))

    async def answered(times):
        return sum(["answered_by" in await bench.unsure() for _ in range(times)])

    async with asking_an_llm(llm_max_per_minute=10) as bench:
        assert (await answered(9), len(llm.calls)) == (0, 5)
        assert "attnserve_llm_down 1" in await bench.scraped()
        now[0] += 11
        assert (await answered(3), len(llm.calls)) == (0, 6)
        now[0] += 11
        assert (await answered(6), len(llm.calls)) == (4, 10)
        assert 'reason="max_per_minute"} 2' in await bench.scraped()
        now[0] += 60
        assert await answered(2) == 2


async def test_a_filter_is_no_sign_that_the_endpoint_is_down(asking_an_llm, llm):
    llm.faults = dict.fromkeys(range(9), Raw(400, {"error": {"code": "content_filter"}}, ()))
    async with asking_an_llm() as bench:
        assert ["answered_by" in await bench.unsure() for _ in range(9)] == [False] * 8 + [True]


async def test_the_sample_is_recorded_and_nobody_waits_for_it(asking_an_llm, llm, tmp_path):
    llm.answer = lambda *_: llm.released.wait() and {"label": "login"}
    async with asking_an_llm(record=tmp_path, llm_sample=1) as bench:
        assert (await bench.post(SURE)).json()["label"] == "billing"
        await bench.post(SURE, record=False)
    [row] = recorded(tmp_path)
    assert (row["label"], row["sampled"], len(llm.calls)) == ("login", True, 1)


async def test_the_sample_leaves_most_calls_to_those_who_wait(asking_an_llm, llm, tmp_path):
    llm.answer = lambda text, _: HANG if text == SURE else {"label": "login"}
    async with asking_an_llm(record=tmp_path, llm_sample=1, llm_max_in_flight=4) as bench:
        await bench.send("/classify", {"texts": [SURE] * 20})
        await bench.until(lambda: llm.calls)
        assert "answered_by" in await bench.unsure("my parcel")
        assert len(llm.calls) == 2


async def test_a_model_of_class_names_passes_on_every_text(asking_an_llm, llm, tiny, tmp_path):
    names = attnserve.train(None, tmp_path / "rnn.onnx", classes=list(CUES), base=tiny, epochs=1)
    assert names.classify(SURE).abstain is None
    shutil.rmtree(tmp_path / "rnn.checkpoint")
    async with asking_an_llm(tmp_path) as bench:
        assert (await bench.post(SURE)).json()["answered_by"] == "model:some"
        assert "answered_by" not in (await bench.post(SURE, min_score=0)).json()
    assert json.loads(llm.calls[0]["body"]["messages"][1]["content"]) == {"text": SURE}
