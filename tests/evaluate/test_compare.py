import json
from dataclasses import replace

import pandas
import pytest

import attnserve
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.model_file import with_card
from tests.helpers import (
    CUES,
    off_topic,
    refusal,
    run,
    succeeds,
    tagged,
    tickets,
    with_labels,
    write_csv,
)

ROWS = tickets(120, seed=9)


def trained_on(folder, cues):
    rows, dev = tickets(200, cues=cues), tickets(30, 1, cues)
    return attnserve.train(rows, folder / "new.onnx", dev=dev, epochs=8).path


def test_a_worse_model_fails_and_its_broken_rows_are_listed(trained, tmp_path):
    muddled = CUES | {"billing": [*CUES["billing"], "parcel"], "shipping": CUES["shipping"][1:]}
    old, new = trained / "rnn.onnx", trained_on(tmp_path, muddled)
    data, changes = write_csv(tmp_path / "d.csv", ROWS), tmp_path / "changes.csv"
    result = run("compare", old, new, data, "--fail-if-worse", "--output", changes)
    assert (result.status, "The new model is worse" in result.out) == (1, True)
    changed = pandas.read_csv(changes)
    assert changed["text"].tolist() == [ROWS[line - 2][0] for line in changed["line"]]
    assert set(changed["text"]) == {text for text, _ in ROWS if "parcel" in text}
    assert set(changed["change"]) == {"broken"}

    found = attnserve.compare(old, new, ROWS)
    [low, high], gap = found.differences[0].interval, found.new.accuracy - found.old.accuracy
    assert low < gap == pytest.approx(found.differences[0].difference)
    assert gap < high < 0
    assert (found.lost[0].label, found.gained) == ("shipping", [])
    assert succeeds("compare", new, old, data, "--fail-if-worse", "--json").out.count("better") == 1
    # One broken row is within chance.
    few = [row for row in ROWS if "parcel" not in row[0]] + [("my parcel", "shipping")]
    result = succeeds("compare", old, new, write_csv(data, few), "--fail-if-worse")
    assert "may be chance" in result.out


def test_added_and_removed_classes_are_reported_apart(trained, tmp_path):
    cues = {"Billing": CUES["billing"], "login": CUES["login"], "bugs": ["crash", "freezes"]}
    data = write_csv(tmp_path / "d.csv", tickets(120, 9, CUES | {"bugs": cues["bugs"]}))
    command = ["compare", trained / "rnn.onnx", trained_on(tmp_path, cues), data]
    found = json.loads(succeeds(*command, "--json").out)
    assert (found["rows"], found["old"]["accuracy"], found["new"]["accuracy"]) == (120, 0.75, 0.75)
    assert [(c["label"], c["rows"], c["old_f1"]) for c in found["added"]] == [("bugs", 30, None)]
    assert [change["label"] for change in found["removed"]] == ["shipping"]
    assert {row["change"] for row in found["changed"]} == {"added class", "removed class"}
    assert "Removed classes" in succeeds(*command).out


def relabelled(trained, folder, labels):
    old = open_predictor(trained / "rnn.onnx", "cpu")
    (folder / "new.onnx").write_bytes(with_card(old.content, with_labels(old.card, labels)))
    return folder / "new.onnx"


def test_a_model_that_lacks_a_class_fails_unless_that_is_meant(trained, tmp_path):
    new = trained_on(tmp_path, {label: CUES[label] for label in ("billing", "login")})
    for rows in (ROWS, [row for row in ROWS if row[1] != "shipping"]):
        gate = ["compare", trained / "rnn.onnx", new, write_csv(tmp_path / "d.csv", rows)]
        result = run(*gate, "--fail-if-worse")
        assert (result.status, "Perhaps: --remove shipping" in result.out) == (1, True)
        assert "80 rows" in succeeds(*gate, "--fail-if-worse", "--remove", "shipping").out
    merged = attnserve.compare(trained / "rnn.onnx", new, ROWS, rename={"shipping": "login"})
    assert (merged.old.accuracy, merged.missing, merged.removed) == (1, {}, [])


@pytest.mark.parametrize("name", ["billing", "money"])
def test_a_renamed_class_is_named_whichever_name_the_data_has(name, trained, tmp_path):
    new = relabelled(trained, tmp_path, ["money", "login", "shipping"])
    data = write_csv(tmp_path / "d.csv", [(x, y.replace("billing", name)) for x, y in ROWS])
    gate = ["compare", trained / "rnn.onnx", new, data, "--fail-if-worse"]
    result = run(*gate)
    assert (result.status, "Perhaps: --rename billing=money" in result.out) == (1, True)
    found = json.loads(succeeds(*gate, "--rename", "billing=money", "--json").out)
    assert {row["difference"] for row in found["differences"]} == {0}
    assert (found["verdict"], found["changed"]) == ("may be chance", [])


def test_an_old_models_several_labels_are_merged_and_removed_too(several):
    model, rows = several / "rnn.onnx", tagged(100, seed=5)
    found = attnserve.compare(model, model, rows, rename={"billing": "login"}, remove="shipping")
    assert found.old.micro_f1 > 0.95 > found.new.micro_f1
    assert [row.label for row in found.old.classes] == ["login"]


def test_the_gate_refuses_rows_that_cannot_tell(trained, tmp_path):
    old, data = trained / "rnn.onnx", tmp_path / "d.csv"
    new = attnserve.calibrate(old, ROWS, tmp_path / "new.onnx").path
    for rows, cause in (
        (tickets(29, 5) * 2, "Too few rows to tell two models apart: 29"),
        (ROWS, "The new model was calibrated on these rows"),
        (tickets(60, 1), "The old model was calibrated on these rows"),  # as its --dev
    ):
        assert cause in refusal("compare", old, new, write_csv(data, rows), "--fail-if-worse")


def test_a_model_with_the_same_labels_fails_if_it_answers_less_or_more_wrongly(trained, tmp_path):
    old = open_predictor(trained / "rnn.onnx", "cpu")

    def gate(rows, **changes):
        card = old.card.with_head(0, decision=replace(old.card.heads[0].decision, **changes))
        (tmp_path / "new.onnx").write_bytes(with_card(old.content, card))
        data = write_csv(tmp_path / "d.csv", rows)
        result = run("compare", old.source, tmp_path / "new.onnx", data, "--fail-if-worse")
        return result.status, result.out.splitlines()[-1].partition(": ")[2]

    assert gate(ROWS, min_score=0.9, familiarity_weight=30) == (1, "Answered rightly.")
    assert gate(ROWS + off_topic(60), familiarity=None) == (
        1,
        "Accuracy, Macro F1, Answered wrongly.",
    )
    assert gate(ROWS + off_topic(60))[0] == 0


def test_training_rows_and_foreign_labels_are_named(trained):
    old, new = trained / "rnn.onnx", trained / "mixed.onnx"
    assert "old model learned from" in " ".join(attnserve.compare(old, new, tickets(400)).warnings)
    command = ["compare", old, new, trained / "train.csv"]
    assert "The new model learned from these rows" in refusal(*command, "--fail-if-worse")
    assert json.loads(succeeds(*command, "--json").out)["learned"] == ["old", "new"]
    assert "either model knows" in refusal("compare", "imdb-mixed", "imdb-rnn", trained / "dev.csv")
