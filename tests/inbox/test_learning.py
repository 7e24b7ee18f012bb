"""`train`, with an inbox, a list of classes, or rows that `suggest` and `label` wrote."""

import random
from dataclasses import replace
from pathlib import Path

import pytest

import attnserve
from attnserve._data.options import ReadOptions
from attnserve._data.several import load_dataset
from attnserve._system.reporter import Reporter
from attnserve._train import self_training, vectors
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._fit.fine_tuning import FineTuner
from tests.helpers import (
    CUES,
    off_topic,
    refusal,
    succeeds,
    tickets,
    without_export,
    write_csv,
)

_COLUMNS = ("text", "label", "suggested_label", "reason", "group", "labelled_by")


def sheet(path, rows, reason=lambda _: "random", by="person"):
    cells = [(text, label, "login", reason(n), "", by) for n, (text, label) in enumerate(rows)]
    return write_csv(Path(path), cells, _COLUMNS)


def test_the_classes_and_an_inbox_are_enough(inbox, tiny):
    chance = random.Random(0)
    texts = [[" ".join(chance.choices(cues[:3], k=5))] for cues in [*CUES.values()] * 60]
    write_csv(Path("inbox.csv"), texts, ["text"])
    Path("classes.txt").write_text("".join(f"{name}\t{cues[0]}\n" for name, cues in CUES.items()))
    command = ["train", "--classes", "classes.txt", "--unlabelled", "inbox.csv", "--out", "m.onnx"]
    assert "Nothing could be measured" in succeeds(*command, "--base", tiny).out
    only_in_the_inbox = attnserve.load("m.onnx").classify_many([x[2] for x in CUES.values()])
    assert [result.label for result in only_in_the_inbox] == list(CUES)
    assert "--base auto" in refusal("train", "--classes", "classes.txt", "--out", "m.onnx")
    assert "--classes" in refusal("train", "--out", "m.onnx")


@pytest.mark.parametrize("misleads", [False, True])
def test_held_out_rows_decide_whether_the_inbox_is_used(inbox, tiny, monkeypatch, misleads):
    without_export(monkeypatch)
    taught_by, tuned_on, real = [], [], FineTuner.__init__

    def start(tuner, rows, *more, **named):
        tuned_on.append(len(rows))
        real(tuner, rows, *more, **named)

    def teach(known, _, pool, *__):
        taught_by.append(len(known))
        labels = [(known.classes.index(inbox[text]) + misleads) % 3 for text in pool.text]
        return replace(pool, answers=(pool.own.of([[known.classes[x]] for x in labels]),))

    monkeypatch.setattr(FineTuner, "__init__", start)
    monkeypatch.setattr(self_training, "pseudo_labelled", teach)
    data = write_csv(Path("d.csv"), tickets(18))
    shown = succeeds("train", data, "--base", tiny, "--unlabelled", "inbox.csv", "--out", "m.onnx")
    assert ("labels do not help" if misleads else "labels help") in shown.err
    assert taught_by == [12 + 3] * 3 + [18 + 3], "no held-out label is passed on"
    assert [size > 100 for size in tuned_on] == [False] * 3 + [True] * 4 * (not misleads) + [
        False
    ] * misleads
    assert misleads or Checkpoint.load(Path("m.checkpoint")).card.heads[0].verdict.accuracy > 0.9


def test_texts_that_suggest_has_embedded_are_not_embedded_again(inbox, tiny, monkeypatch):
    without_export(monkeypatch)
    attnserve.suggest("inbox.csv", "round.csv", base=tiny, count=5)
    embedded, real = [], vectors.embeddings
    monkeypatch.setattr(
        vectors,
        "embeddings",
        lambda *given: embedded.extend(given[1]) or real(*given),
    )
    data = write_csv(Path("d.csv"), tickets(18))
    attnserve.train(data, "m.onnx", base=tiny, unlabelled="inbox.csv", epochs=1)
    assert embedded
    assert not set(embedded) & set(inbox)


def test_the_verdict_is_of_the_random_rows_alone(tmp_path):
    data = sheet(tmp_path / "d.csv", tickets(100), lambda n: "unsure" if n % 5 else "random")
    model = attnserve.train(data, tmp_path / "m.onnx", epochs=1)
    assert (model.rows, model.verdict.rows, model.warnings) == (100, 20, [])
    sheet(data, tickets(40), lambda _: "varied")
    model = attnserve.train(data, tmp_path / "m.onnx", epochs=1)
    assert model.verdict is None
    assert "no test" in model.warnings[-1]


def test_a_verdict_on_a_models_labels_is_called_agreement(tmp_path):
    data, out = sheet(tmp_path / "d.csv", tickets(60), by="model:some"), tmp_path / "m.onnx"
    for command in (["train", data, "--out", out, "--epochs", 1], ["evaluate", out, data]):
        shown = succeeds(*command).out
        assert "in agreement" in shown
        assert "right" not in shown.partition("Next:")[0]
        assert "60 of these rows are model-labelled" in shown
    succeeds(*command, "--report", report := tmp_path / "r.html")
    assert "60 of these rows are model-labelled" in report.read_text()


@pytest.mark.parametrize("order", [1, -1])
def test_a_persons_label_overrules_a_models_in_any_order(tmp_path, order):
    [(text, _), other] = tickets(2)
    person = sheet(tmp_path / "p.csv", [(text, "login")])
    model = sheet(tmp_path / "m.csv", [(text, "billing"), other], by="model:some")
    found = load_dataset([person, model][::order], ReadOptions(), Reporter()).by_question[0]
    assert dict(zip(found.texts, found.labels, strict=True)) == {text: "login", other[0]: other[1]}
    assert [found.texts[row] for row in found.model_labelled] == [other[0]]


def test_other_is_the_abstain_label_unless_it_is_listed(tmp_path):
    rows, out = tickets(30) + off_topic(10), tmp_path / "m.onnx"
    assert "other" not in attnserve.train(rows, out, classes=CUES.keys(), epochs=1).labels
    assert "other" in attnserve.train(rows, out, classes=[*CUES, "other"], epochs=1).labels


def test_a_listed_class_needs_rows_or_a_base(tmp_path):
    with pytest.raises(attnserve.AttnserveError, match="No row has the label 'returns'"):
        attnserve.train(tickets(30), tmp_path / "m.onnx", classes=["billing", "returns"])
