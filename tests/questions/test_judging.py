"""Training, judging and labelling with several questions."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

import attnserve
from attnserve._runtime.model_file import with_card
from tests.helpers import read_csv, refusal, run, succeeds, without_familiarity, write_csv
from tests.inbox.calls import Tab
from tests.questions.data import FLAGS, HEADER, QUESTIONS, rows, write_rows
from tests.servers import labelling


def noisy(count, seed):
    """A quarter of the urgencies are drawn at random."""
    chance, some = random.Random(seed), rows(count, seed)
    for row in some[::4]:
        row[4] = chance.choice(["low", "normal", "high"])
    return some


def test_each_question_has_its_own_figures_and_its_part_of_the_report(asking, tmp_path):
    some, model = (
        list({row[0]: row for row in noisy(200, 3)}.values()),
        attnserve.load(asking / "rnn.onnx"),
    )
    data = write_rows(tmp_path / "d.csv", some)
    found = attnserve.evaluate(model, data, report=tmp_path / "r.html", explanations=True, sample=3)
    assert list(found.questions) == list(HEADER[1:])
    assert found.accuracy == found.questions["queue"].accuracy > 0.95
    assert found.questions["desk"].rows == sum(bool(row[3]) for row in some)
    levels, results = model.questions["urgency"], model.classify_many(row[0] for row in some)
    truth = [levels.index(row[4]) for row in some]
    given = [levels.index(result.answers["urgency"].label) for result in results]
    urgency = found.questions["urgency"]
    assert urgency.mean_error == pytest.approx(np.abs(np.subtract(truth, given)).mean())
    assert urgency.kappa == pytest.approx(cohen_kappa_score(truth, given, weights="quadratic"))
    assert tuple(row.label for row in urgency.classes) == levels
    assert "mean_error" not in found.to_dict()
    assert (tmp_path / "r.html").read_text().count('class="question"') == 5

    write_rows(data, some, "text", "urgency")
    shown = succeeds("evaluate", model._predictor.source, data, "--details")
    assert "Weighted kappa" in shown.out
    assert "'queue', 'team', 'desk', 'tags'" in shown.err
    plain = attnserve.evaluate(model, [row[:2] for row in some])
    assert (list(plain.questions), plain.accuracy) == (["queue"], found.accuracy)


def test_a_flag_that_names_no_question_is_about_the_first_that_is_asked(asking, tmp_path):
    some, model = list({row[0]: row for row in rows(200, 5)}.values()), asking / "rnn.onnx"
    data = write_rows(tmp_path / "d.csv", some, "text", "urgency")
    for way in ({"questions": ["urgency"]}, {"label_column": "urgency"}):
        found = attnserve.evaluate(model, data, remove=["high"], **way)
        assert (found.question, found.rows) == ("urgency", sum(row[4] != "high" for row in some))
    assert "write QUESTION:LABEL" in refusal("evaluate", model, data, "--remove", "high")
    out = tmp_path / "m.onnx"
    new = attnserve.calibrate(model, data, out, questions=["urgency"], target_accuracy=0.8)
    targets = [head.decision.target_accuracy for head in new._predictor.card.heads]
    assert targets == [None, None, None, 0.8, None]


def test_a_child_that_gets_no_label_is_a_mistake(asking, tmp_path):
    some = [[f"my password {word}", "", "invoices", "", "", ""] for word in ("is", "not", "again")]
    data = write_rows(tmp_path / "d.csv", some)
    model = without_familiarity(asking / "rnn.onnx", tmp_path)
    found = attnserve.evaluate(model, data, report=tmp_path / "r.html")
    assert (found.question, found.accuracy, found.confused[0].predicted) == ("team", 0, None)


def test_calibrating_gives_each_question_its_own_target(asking, tmp_path):
    data, out = write_rows(tmp_path / "d.csv", noisy(400, 4)), tmp_path / "new.onnx"
    words = ["calibrate", asking / "rnn.onnx", data, "--out", out, "--target-accuracy"]
    assert "Question 'urgency': An accuracy of 99%" in refusal(*words, "urgency=0.99")
    succeeds(*words, "team=0.9", "--target-accuracy", 0.95)
    old, new = (attnserve.load(path)._predictor.card.heads for path in (asking / "rnn.onnx", out))
    assert [head.decision.target_accuracy for head in new] == [0.95, 0.9, None, None, None]
    assert new[3].decision.temperature > 1.2 * new[0].decision.temperature
    assert {head.verdict.method for head in new} == {"calibration rows"} != {old[0].verdict.method}
    assert "rows that answer both" in refusal(
        "calibrate", out, data, "--question", "queue", "--out", out
    )
    one = attnserve.calibrate(out, data, out, questions=["urgency"])
    assert list(one.verdicts) == ["urgency"]
    assert one._predictor.card.heads[:3] == new[:3]


def test_worse_on_any_question_is_worse(asking, trained, tmp_path):
    old = attnserve.load(asking / "rnn.onnx")._predictor
    own = old.card.heads[3].decision
    upside_down = old.card.with_head(3, decision=type(own)(own.question, temperature=-1.0))
    new = tmp_path / "new.onnx"
    new.write_bytes(with_card(old.content, upside_down))

    def gate(new, data=asking / "test.csv", *flags):
        return run("compare", old.source, new, data, "--fail-if-worse", *flags)

    assert gate(asking / "mixed.onnx").status == 0
    result = gate(new, asking / "test.csv", "--json", "--output", tmp_path / "changed.csv")
    found = json.loads(result.out)
    assert (result.status, found["verdict"]) == (1, "worse")
    assert [x for x, own in found["questions"].items() if own["verdict"] == "worse"] == ["urgency"]
    assert found["questions"]["urgency"]["differences"][0]["figure"] == "mean_error"
    assert {row["in_question"] for row in read_csv(tmp_path / "changed.csv")} == {"urgency"}
    partial = write_rows(tmp_path / "d.csv", rows(200, 2), "text", "queue")
    assert gate(new, partial).status == 2, "what the data cannot show has not passed"
    assert gate(new, partial, "--question", "queue").status == 0
    fewer = gate(trained / "rnn.onnx")
    assert fewer.status == 1
    assert "does not answer 'team', 'desk', 'urgency', 'tags'" in fewer.out


def test_audit_finds_a_wrong_cell_and_its_output_corrects_only_that(tmp_path):
    some = rows(120)
    right, some[7][4] = some[7][4], "high" if some[7][4] == "low" else "low"
    data, out = write_rows(tmp_path / "d.csv", some), tmp_path / "suspects.csv"
    questions = [QUESTIONS[0], QUESTIONS[3]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("attnserve._train.cross_validation._MAX_ROUNDS", 1)
        found = attnserve.audit(data, out, questions=questions, epochs=8)
    worst = next(row for row in found.suspects if row.question == "urgency")
    assert (worst.place, worst.suggested_label) == (9, right)
    listed = next(row for row in read_csv(out) if row["in_question"] == "urgency")
    assert (listed["queue"], listed["urgency"]) == ("", some[7][4])
    flags = [word for question in questions for word in ("--question", question)]
    together = json.loads(succeeds("inspect", data, out, *flags, "--json").out)["questions"]
    assert together["queue"]["rows"] == together["urgency"]["rows"] == 120


def test_a_teacher_on_a_base_passes_on_every_question(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("attnserve.models._pretrained.base.choose_base", lambda _: (tiny, "Tiny"))
    monkeypatch.setattr("attnserve._train.soft_labels._MIN_SPANS", 0)
    data, dev = (
        write_rows(tmp_path / "d.csv", rows(300)),
        write_rows(tmp_path / "v.csv", rows(80, 1)),
    )
    inbox = write_rows(tmp_path / "inbox.csv", rows(60, 5), "text")
    flags = ["--teacher", "auto", "--unlabelled", inbox, "--dev", dev, "--epochs", 2]
    shown = succeeds("train", data, *FLAGS, *flags, "--out", tmp_path / "m.onnx").out
    assert shown.count("agrees with its teacher") == 5
    for path in ("m.onnx", "m.checkpoint/teacher.onnx"):
        found = attnserve.evaluate(tmp_path / path, write_rows(tmp_path / "t.csv", rows(100, 6)))
        assert min(found.questions[x].accuracy for x in ("queue", "team", "urgency")) > 0.85


def test_one_file_is_labelled_for_one_question_after_another(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth = {row[0]: row for row in rows(60)}
    write_csv(Path("inbox.csv"), list(enumerate(truth)), ("id", "text"))
    words = ["suggest", "inbox.csv", "--base", tiny, "--output", "s.csv", "--count", 12]
    succeeds(*words, "--question", "queue")
    first = [row | {"queue": truth[row["text"]][1]} for row in read_csv("s.csv")]
    write_csv(Path("s.csv"), [row.values() for row in first], list(first[0]))
    assert "Give --question" in refusal(*words)
    assert "would be lost" in refusal(*words, "--question", "queue")
    assert (
        "--question team --out"
        in succeeds(*words, "--question", QUESTIONS[1], "--output", "t.csv").out
    )
    for _ in range(2):
        shown = succeeds(*words, "--question", QUESTIONS[3]).out
    assert f"--question queue --question {QUESTIONS[3]}" in shown

    with labelling("inbox.csv", "s.csv", base=tiny, question="urgency") as page:
        tab = Tab(page)
        assert list(tab.classes()) == ["low", "normal", "high"]
        tab.label(3, {text: row[4] for text, row in truth.items()})
        assert "The levels are" in tab.offer("soonish")
        tab.send("/undo")
    found = read_csv("s.csv")
    assert [{x: row[x] for x in first[0]} for row in found[:12]] == first
    assert [row["urgency"] for row in found[:3]] == [*(truth[x["text"]][4] for x in first[:2]), ""]
