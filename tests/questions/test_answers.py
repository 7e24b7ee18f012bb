"""What a model of several questions answers, in Python and over HTTP."""

import math
import random

import numpy as np
import pytest

import attnserve
from attnserve._classify import job
from tests.helpers import FILLER, about, read_csv, refusal, succeeds
from tests.questions.data import PATHS, TAGS, URGENCIES, rows
from tests.servers import serving

WORDS = [*PATHS, *URGENCIES, *TAGS, *FILLER, "zebra"]
chance = random.Random(0)
# With words of several queues, so that the heads disagree; and some in several windows.
MUDDLED = [" ".join(chance.choices(WORDS, k=size)) for size in [*range(1, 40), 150, 600]]


def test_it_answers_each_question_in_its_own_way(model):
    answers = model.classify("help now my visa lawyer").answers
    assert [answers[x].label for x in ("queue", "team", "desk", "urgency")] == [
        *PATHS["visa"],
        "high",
    ]
    assert answers["tags"].labels == ["legal"]
    assert 1.5 < answers["urgency"].value <= 2
    assert answers["queue"].value is answers["queue"].labels is None
    assert model.questions["urgency"] == ("low", "normal", "high")
    nothing_below = model.classify("my password soon", question="team").to_dict()
    assert (nothing_below["label"], nothing_below["scores"]) == (None, [])
    assert nothing_below["answers"]["desk"]["label"] is None


def test_a_label_always_belongs_to_its_parents(model):
    possible = {tuple(name or None for name in path) for path in PATHS.values()}
    for result in model.classify_many(MUDDLED, explain=False):
        assert tuple(result.answers[x].label for x in ("queue", "team", "desk")) in possible
        team = result.answers["team"]
        assert not team.scores or sum(x.score for x in team.scores) == pytest.approx(1)
        assert team.abstain or not result.abstain, "a person gets what is under their question"


def test_a_question_that_does_not_apply_sends_no_text_to_a_person(model):
    results = model.classify_many([row[0] for row in rows(200, 3) if row[1] == "login"])
    answered = [x.answers for x in results if x.label == "login" and not x.abstain]
    assert len(answered) > 20
    assert {(x["team"].label, x["team"].abstain) for x in answered} == {(None, None)}


def test_the_level_is_the_median_and_the_value_the_mean(model):
    for result in model.classify_many(MUDDLED, question="urgency", explain=False):
        scores = {entry.label: entry.score for entry in result.scores}
        shares = [scores[level] for level in model.questions["urgency"]]
        assert model.questions["urgency"][np.searchsorted(np.cumsum(shares), 0.5)] == result.label
        assert (result.score, result.value) == pytest.approx(
            (scores[result.label], np.dot(shares, range(3)))
        )


@pytest.mark.parametrize("question", ["queue", "team", "desk", "urgency", "tags"])
def test_each_questions_contributions_add_up(model, question, monkeypatch):
    first = model.classify_many(MUDDLED, explain=False)
    results = model.classify_many(MUDDLED, question=question)
    for plain, result in zip(first, results, strict=True):
        assert result.to_dict()["answers"] == about(plain.to_dict()["answers"])
        assert sum(token.attention for token in result.tokens) == pytest.approx(1, abs=1e-3)
        logs = {entry.label: math.log(entry.score) for entry in result.scores}
        if result.label is not None:
            rest = math.log1p(-result.score) if question == "tags" else np.mean([*logs.values()])
            total = result.bias + sum(token.contribution for token in result.tokens)
            assert total == pytest.approx(logs[result.target] - rest, abs=2e-3)
    monkeypatch.setattr(job, "_MAX_KEPT", 0)
    monkeypatch.setattr(job, "_LIKELY_LABELS", 1)
    again = model.classify_many(MUDDLED, question=question)
    assert [x.to_dict() for x in again] == about([x.to_dict() for x in results], 1e-3)


def test_each_question_has_its_own_evidence_and_attention(model):
    text, attentions = "please the parcel is now furious again", set()
    for question, word in {"team": "parcel", "urgency": "now", "tags": "furious"}.items():
        found = model.explain(text, question=question, occlusion=True)
        assert max(found.tokens, key=lambda token: token.contribution).text == word
        assert found.tokens[np.argmax(found.occlusion)].text == word
        attentions.add(tuple(token.attention for token in found.tokens))
    assert len(attentions) == 3


def test_the_routes_answer_the_first_question_unless_one_is_named(asking):
    text, model = "pallet someday please", attnserve.load(asking / "rnn.onnx")
    tensor = {"inputs": [{"name": "text", "datatype": "BYTES", "shape": [1], "data": [text]}]}
    with serving(asking / "rnn.onnx") as server:
        for question, label in {None: "shipping", "team": "freight", "urgency": "low"}.items():
            named = {"question": question} if question else {}
            reply = server.post("/classify", json={"text": text, **named}).json()
            assert reply == about(model.classify(text, question=question).to_dict())
            v2 = server.post("/v2/models/rnn/infer", json=tensor | {"parameters": named}).json()
            outputs = {output["name"]: output["data"] for output in v2["outputs"]}
            assert ("value" in outputs) == (question == "urgency")
            by_body = server.post("/hf/rnn", json={"inputs": text, "parameters": named}).json()
            by_address = server.post("/hf/rnn", params=named, json={"inputs": text}).json()
            assert {
                reply["label"],
                server.post("/explain", json={"text": text, **named}).json()["label"],
                *outputs["label"],
                *(found[0][0]["label"] for found in (by_body, by_address)),
                server.post("/predict", json={"inputs": text, **named}).json()[0]["label"],
            } == {label}
        refused = server.post("/classify", json={"text": text, "question": "mood"})
        assert (refused.status_code, refused.json()["code"]) == (422, "unknown_question")
        assert "'urgency'" in refused.json()["error"]
        listed = server.get("/models/rnn").json()
        assert [x["kind"] for x in listed["questions"]][1:] == ["under"] * 2 + ["ordered", "multi"]
        assert listed["questions"][1]["children"]["login"] == []
        assert listed["labels"] == listed["questions"][0]["labels"]
        assert 'question="team"' in server.get("/metrics").text


def test_a_file_gets_columns_for_each_question_which_are_never_labels(asking, tmp_path):
    words = ["classify", asking / "rnn.onnx", "--input", asking / "test.csv", "--top-k", 2]
    succeeds(*words, "--evidence", 1, "--question", "urgency", "--output", tmp_path / "out.csv")
    found = read_csv(tmp_path / "out.csv")
    for name in ("queue", "team", "desk", "urgency"):
        assert np.mean([row[f"{name}_predicted_label"] == row[name] for row in found]) > 0.95
    assert all(row["urgency_rank_2_label"] != row["urgency_predicted_label"] for row in found)
    assert {"urgency_predicted_value", "tags_predicted_labels", "urgency_evidence"} < set(found[0])
    answers = {"questions": ["team"], "label_column": "team_predicted_label"}
    assert attnserve.evaluate(
        asking / "rnn.onnx", tmp_path / "out.csv", **answers
    ).model_labelled_rows
    assert "'urgency'" in refusal(*words, "--question", "mood")
    shown = succeeds("classify", asking / "rnn.onnx", "my password now", "--question", "team").out
    assert "urgency: high" in shown
    assert "team: none" in shown
