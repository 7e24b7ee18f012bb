"""What any command writes, given to every command that reads: a true result, or a clear refusal.

The people here label a third of the texts otherwise than the model answers, so a label that is
really the model's shows.
"""

import json
from contextlib import chdir
from pathlib import Path

import pytest

import attnserve
from attnserve._train import cross_validation, pipeline
from attnserve.models._fit.rows import Mark, Role
from tests.helpers import (
    CUES,
    csv_text,
    off_topic,
    read_csv,
    refusal,
    run,
    succeeds,
    tickets,
    write_csv,
)
from tests.inbox.calls import Tab
from tests.servers import labelling

TRUTH = {
    text: list(CUES)[(list(CUES).index(label) + (number % 9 < 3)) % 3]
    for number, (text, label) in enumerate(tickets(90, seed=11))
} | {text: "billing" for text, _ in off_topic(6)}
ROUTED = ["routed.csv", "routed.jsonl", "routed.parquet", "routed-twice.csv"]
# Whose labels each has, if any; and whether its rows are a random sample.
OUTPUTS = dict.fromkeys([*ROUTED, "to-label.csv"], (None, True)) | {
    "routed-labelled.csv": ("person", True),
    "labelled.csv": ("person", False),
    "suspects.csv": ("person", False),
    "changed.csv": ("person", False),
    "suspects-of-a-model.csv": ("model", False),
    "changed-of-a-model.csv": ("model", False),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, trained, tiny):
    with chdir(tmp_path_factory.mktemp("outputs")), pytest.MonkeyPatch.context() as patch:
        patch.setattr(cross_validation, "_MAX_ROUNDS", 1)
        patch.setattr(cross_validation, "_FOLDS", 2)
        model, inbox = trained / "rnn.onnx", write_csv(Path("inbox.csv"), zip(TRUTH), ["text"])
        people = write_csv(Path("people.csv"), TRUTH.items())
        by_model = [(*row, "model:m") for row in TRUTH.items()]
        llm = write_csv(Path("llm.csv"), by_model, ("text", "label", "labelled_by"))
        sources = [inbox, inbox, inbox, ROUTED[0], people]
        for source, name in zip(sources, [*ROUTED, "routed-labelled.csv"], strict=True):
            more = ["--top-k", 3, "--evidence", 3]
            succeeds("classify", model, "--input", source, "--output", name, *more)
        weak = attnserve.train(people, "weak.onnx", dev=tickets(9), epochs=1).path
        for data, end in ((people, ".csv"), (llm, "-of-a-model.csv")):
            succeeds("audit", data, "--epochs", 1, "--output", f"suspects{end}")
            succeeds("compare", model, weak, data, "--output", f"changed{end}")
        attnserve.suggest(inbox, "to-label.csv", base=tiny, model=model, count=60)
        with labelling(inbox, "labelled.csv", base=tiny, model=model) as page:
            Tab(page).label(40, TRUTH)
        yield Path.cwd()


@pytest.fixture
def learned(monkeypatch):
    """The rows that a training is handed. It then stops."""

    def stop(rows, *_):
        found.append(rows.having(Role.LABELLED))
        raise KeyboardInterrupt

    found = []
    monkeypatch.setattr(pipeline, "learn", stop)
    monkeypatch.setattr(cross_validation, "doubted_rows", stop)
    return found


@pytest.mark.parametrize("name", OUTPUTS)
def test_as_labelled_rows(name, folder, trained, tiny, learned, tmp_path):
    (by, is_random), data, model = OUTPUTS[name], folder / name, trained / "rnn.onnx"
    choosing = ["suggest", folder / "inbox.csv", "--base", tiny, "--output", tmp_path / "s.csv"]
    results = {
        "inspect": run("inspect", data, "--json"),
        "evaluate": run("evaluate", model, data, "--json"),
        "compare": run("compare", model, trained / "mixed.onnx", data, "--json"),
        "calibrate": run("calibrate", model, data, "--out", tmp_path / "m.onnx"),
        "train": run("train", data, "--out", tmp_path / "m.onnx"),
        "audit": run("audit", data),
        "dev": run("train", trained / "train.csv", "--dev", data, "--out", tmp_path / "m.onnx"),
        "suggest": run(*choosing, "--labelled", data),
    }
    if by is None:
        for result in results.values():
            assert result.status == 2
            assert "a model's answers" in result.err or "has a label" in result.err
        return
    texts = [row["text"] for row in read_csv(data)]
    answers = attnserve.load(model).classify_many(texts)
    accuracy = sum(x.label == TRUTH[text] for x, text in zip(answers, texts, strict=True)) / len(
        texts
    )
    inspected, evaluated, compared = (json.loads(results[x].out) for x in list(results)[:3])
    assert inspected["model_labelled"] == len(texts) * (by == "model")
    for scores in (evaluated, compared["old"]):
        assert (scores["rows"], scores["accuracy"]) == (len(texts), pytest.approx(accuracy))
        assert scores["model_labelled_rows"] == inspected["model_labelled"]
    assert all(("picked for being" in results[x].err) != is_random for x in ("evaluate", "compare"))
    if is_random:
        assert f"these {len(texts)} rows" in results["calibrate"].out
    else:
        assert "drawn at random" in results["calibrate"].err.partition("Error:")[2]
    assert len(learned) == 3
    for rows in learned[:2]:
        assert [rows.classes[label] for label in rows.truth] == [TRUTH[text] for text in texts]
        assert rows.marked(Mark.MODEL_LABELLED).sum() == inspected["model_labelled"]
        assert rows.marked(Mark.CHOSEN).any() != is_random
    if results["suggest"].status:
        assert "Every text has a label already" in results["suggest"].err
    else:
        assert {row["text"] for row in read_csv(tmp_path / "s.csv")}.isdisjoint(texts)


@pytest.mark.parametrize("name", OUTPUTS)
def test_as_texts(name, folder, trained, tiny, tmp_path):
    printed = succeeds("classify", trained / "rnn.onnx", "--input", folder / name)
    assert "text from 'text'" in printed.err
    found = attnserve.suggest(folder / name, tmp_path / "s.csv", base=tiny, count=5)
    assert {row.text for row in found.rows} <= set(TRUTH)
    with labelling(folder / name, tmp_path / "s.csv", base=tiny) as page:
        assert page.get("/state").json()["labelled"] == 0
    assert "has a label" in run("inspect", tmp_path / "s.csv").err


@pytest.mark.parametrize("name", ROUTED)
def test_a_models_answers_that_are_asked_for_prove_nothing(name, folder, trained, tmp_path):
    model, data = trained / "rnn.onnx", [folder / name, "--label-column", "predicted_label"]
    result = succeeds("evaluate", model, *data)
    assert "this model's own answers" in result.err
    assert "100 in agreement" in result.out
    for command in (
        ["calibrate", model, *data, "--out", tmp_path / "m.onnx"],
        ["compare", trained / "mixed.onnx", model, *data, "--fail-if-worse"],
    ):
        result = run(*command)
        assert (result.status, "own answers" in result.err.partition("Error:")[2]) == (2, True)
    found = json.loads(succeeds("inspect", folder / "people.csv", *data, "--json").out)
    assert (found["rows"], found["model_labelled"]) == (len(TRUTH), 0)


def test_an_output_in_which_a_person_has_filled_in_a_column_is_not_replaced(
    folder, trained, tmp_path
):
    model, people, out = trained / "rnn.onnx", folder / "people.csv", tmp_path / "out.csv"
    routed = [row | {"correction": ""} for row in read_csv(folder / "routed.csv")]
    routed[-1]["correction"] = "login"
    contents = csv_text([row.values() for row in routed], list(routed[0])).encode()
    for content, name in (
        (contents, "correction"),
        ((folder / "labelled.csv").read_bytes(), "label"),
    ):
        out.write_bytes(content)
        for command in (["classify", model, "--input"], ["compare", model, model], ["audit"]):
            assert f"has '{name}' filled in" in refusal(*command, people, "--output", out)
        assert out.read_bytes() == content
    out.write_bytes((folder / "routed-labelled.csv").read_bytes())
    succeeds("classify", model, "--input", folder / "inbox.csv", "--output", out)
