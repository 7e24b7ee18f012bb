"""`--abstain-label`, and off-topic rows in `--dev`."""

import json

import numpy as np
import pytest

import attnserve
from tests.bases import tiny_base
from tests.helpers import CUES, off_topic, refusal, succeeds, tagged, tickets, write_csv
from tests.servers import metric, post, serving


def for_a_person(count, seed):
    """Tickets that say "again" twice. Every word is known, so only learning can tell them."""
    rows = tickets(count, seed + 50)
    return [(f"again again {text.replace('again', 'today')}", "other") for text, _ in rows]


def assert_abstains(model, real):
    results = model.classify_many([text for text, _ in for_a_person(60, 9)], top_k=10)
    assert np.mean([result.abstain == "unfamiliar" for result in results]) > 0.65
    assert (model.labels, model.abstain_label) == (tuple(CUES), "other")
    assert {entry.label for entry in results[0].scores} == set(CUES)
    served = attnserve.evaluate(model, real).abstentions
    assert served.answered_rightly > 0.8


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    data = write_csv(folder / "d.csv", tickets(180) + for_a_person(60, 0))
    flags = ["--abstain-label", "Other", "--epochs", 4, "--out", folder / "m.onnx", "--details"]
    return folder / "m.onnx", succeeds("train", data, *flags).out


def test_it_is_no_class_and_its_rows_go_to_a_person(taught, trained, tmp_path):
    model = attnserve.load(taught[0])
    assert_abstains(model, tickets(90, 7))
    assert "Off-topic rows caught, of 60" in taught[1]
    untaught = attnserve.evaluate(trained / "rnn.onnx", for_a_person(60, 9) + tickets(30, 7))
    assert untaught.abstentions.off_topic_abstained < 0.4

    succeeds("export", taught[0].with_suffix(".checkpoint"), "--out", tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").read_bytes() == taught[0].read_bytes()


def test_evaluate_and_the_server_take_it_for_a_person(taught, tmp_path):
    data = write_csv(tmp_path / "d.csv", tickets(60, 7) + for_a_person(40, 9))
    result = succeeds("evaluate", taught[0], data, "--json")
    found = json.loads(result.out)
    assert ("Warning" in result.err, found["unknown_labels"]) == (False, {})
    served = found["abstentions"]
    rightly_left = served["off_topic_abstained"] * 0.4
    assert found["accuracy"] == pytest.approx(served["answered_rightly"] + rightly_left)
    with serving(taught[0]) as server:
        assert server.get("/models/m").json()["abstain_label"] == "other"
        replies = [post(server, text=text).json() for text, _ in for_a_person(40, 9)]
        caught = sum(reply["abstain"] == "unfamiliar" for reply in replies)
        assert metric(server, "abstentions_total", reason="unfamiliar") == caught > 20
        assert 'label="other"' not in server.get("/metrics").text


@pytest.mark.parametrize(
    ("arch", "based", "multi_label"),
    [
        ("mixed-attention", False, False),
        ("textrnn-att", False, True),
        ("mixed-attention", True, False),
    ],
)
def test_every_kind_of_model_learns_it(arch, based, multi_label, tmp_path):
    def rows(count, seed):
        if not multi_label:
            return tickets(count, seed) + for_a_person(count // 3, seed)
        both = [(text, [label, "login"]) for text, label in for_a_person(count // 3, seed)]
        return tagged(count, seed) + both

    options = {"arch": arch, "multi_label": multi_label, "dev": rows(90, 1), "epochs": 8}
    options |= {"base": tiny_base(tmp_path / "tiny")} if based else {}
    model = attnserve.train(rows(240, 0), tmp_path / "m.onnx", abstain_label="other", **options)
    assert_abstains(model, (tagged if multi_label else tickets)(90, 7))


def test_a_student_learns_it_from_its_teacher_too(taught, tmp_path):
    inbox = [text for text, _ in tickets(240, 5) + for_a_person(80, 5)]
    options = {"teacher": taught[0], "unlabelled": inbox, "epochs": 3, "abstain_label": "other"}
    student = attnserve.train(tickets(30, 2) + for_a_person(3, 2), tmp_path / "m.onnx", **options)
    assert_abstains(student, tickets(90, 7))


def test_a_model_that_has_it_as_a_class_is_compared_fairly(taught, tmp_path):
    rows, dev = tickets(180) + for_a_person(60, 0), tickets(30, 1) + for_a_person(10, 1)
    old = attnserve.train(rows, tmp_path / "old.onnx", dev=dev, epochs=4)
    found = attnserve.compare(old, taught[0], tickets(60, 7) + for_a_person(40, 9))
    directions = {row.figure: row.direction for row in found.differences}
    assert (directions["accuracy"], directions["answered_wrongly"], found.removed) == (0, 0, [])
    assert found.old.abstentions.off_topic_abstained > 0.65


def test_off_topic_rows_of_dev_fit_the_abstaining(tmp_path):
    dev = tickets(60, 1) + off_topic(30)
    model = attnserve.train(
        tickets(200), tmp_path / "m.onnx", dev=dev, epochs=4, target_accuracy=0.9
    )
    served = model.verdict.abstentions
    assert (model.verdict.rows, served.rows, served.off_topic_rows) == (60, 90, 30)
    assert (model.verdict.accuracy > 0.95, served.off_topic_abstained > 0.9) == (True, True)
    assert any("off-topic: 'other'" in warning for warning in model.warnings)


def test_mistakes_name_their_cause(tmp_path):
    def refused(rows, *flags):
        data = write_csv(tmp_path / "d.csv", rows)
        return refusal("train", data, "--out", tmp_path / "m.onnx", *flags)

    assert "No row has the --abstain-label 'othr'" in refused(
        tickets(30), "--abstain-label", "othr"
    )
    assert "two classes besides" in refused(
        tickets(30)[::3] + off_topic(9), "--abstain-label", "other"
    )
    dev = write_csv(tmp_path / "dev.csv", off_topic(9))
    assert "none of the training rows' labels" in refused(tickets(30), "--dev", dev)


def test_it_is_learned_even_if_too_few_rows_can_be_held_out(tmp_path):
    for rows in (tickets(15), tickets(3)):
        model = attnserve.train(rows + off_topic(12), tmp_path / "m.onnx", abstain_label="other")
        results = model.classify_many([text for text, _ in off_topic(20, 1)])
        assert np.mean([result.abstain == "unfamiliar" for result in results]) > 0.8
        assert model.classify(rows[0][0]).abstain is None
    assert model.verdict is None
