import json
import math

import numpy as np
import pandas
import pytest

import attnserve
from attnserve._train.split import folds_to_score
from tests.bases import tiny_base
from tests.helpers import refusal, rows_of, succeeds, tagged, tickets, write_csv
from tests.html.test_heat_map import Page
from tests.servers import assert_error, post, serving

BOTH = "my refund is not the parcel"


@pytest.fixture(scope="module", params=["rnn", "mixed", "base"])
def model(request, several, tmp_path_factory):
    if request.param != "base":
        return attnserve.load(several / f"{request.param}.onnx")
    folder = tmp_path_factory.mktemp("base")
    options = {"base": tiny_base(folder / "tiny"), "dev": tagged(100, seed=1), "epochs": 12}
    return attnserve.train(tagged(400), folder / "m.onnx", multi_label=True, **options)


@pytest.fixture
def data(tmp_path):
    return write_csv(tmp_path / "d.csv", [(t, ";".join(y)) for t, y in tagged(100, seed=2)])


def test_a_text_gets_any_number_of_labels(model):
    both, none = model.classify_many([BOTH, "please help with my bad today"])
    assert (sorted(both.labels), none.labels) == (["billing", "shipping"], [])
    assert both.labels == [entry.label for entry in both.scores[:2]]
    assert none.label == none.scores[0].label
    assert attnserve.evaluate(model, tagged(100, seed=2)).micro_f1 > 0.9


@pytest.mark.parametrize("text", [BOTH, "please help again " * 200 + BOTH], ids=["short", "long"])
def test_contributions_add_up_to_each_labels_log_odds(model, text):
    for entry in model.classify(text).scores:
        result = model.classify(text, target=entry.label)
        total = result.bias + sum(token.contribution for token in result.tokens)
        assert total == pytest.approx(math.log(entry.score / (1 - entry.score)), abs=1e-3)
        assert sum(token.attention for token in result.tokens) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("name", ["rnn", "mixed"])
def test_one_labels_evidence_does_not_crowd_out_anothers(several, name):
    model, page = attnserve.load(several / f"{name}.onnx"), "my invoice is bad, refund please " * 60
    result = model.explain(f"{page}the parcel {page}", target="shipping")
    assert sorted(result.labels) == ["billing", "shipping"]
    assert "parcel" in result.phrases_for[0].text


def test_occlusion_is_the_fall_in_the_labels_own_probability(model):
    def score(text):
        return {entry.label: entry.score for entry in model.classify(text).scores}["shipping"]

    fall = model.explain(BOTH, target="shipping", occlusion=True).occlusion[-1]
    assert fall == pytest.approx(score(BOTH) - score(BOTH.removesuffix(" parcel")), abs=1e-3)


def test_a_label_of_two_rows_reaches_both_sides():
    rows = rows_of((str(n), ["all", *[f"rare {n // 2}"] * (n < 40)]) for n in range(6000))
    assert rows.truth[folds_to_score(rows, seed=0)[0], 1:].sum(0).tolist() == [1] * 20


def test_the_commands_handle_it(several, data, tmp_path):
    out, report = tmp_path / "m.onnx", tmp_path / "report.html"
    assert "goes with --multi-label" in refusal("inspect", data, "--label-separator", ";")
    verdict = succeeds("train", data, "--multi-label", "--epochs", 1, "--out", out, "--details").out
    assert "Micro F1" in verdict
    assert "Macro F1" in verdict
    assert "Micro F1" in succeeds("evaluate", out, data, "--report", report, "--details").out
    assert "in dispute" in Page(report.read_text("utf-8")).text
    found = json.loads(succeeds("compare", out, several / "rnn.onnx", data, "--json").out)
    assert (found["differences"][0]["figure"], found["verdict"]) == ("micro_f1", "better")
    assert "Labels: " in succeeds("classify", several / "rnn.onnx", BOTH).out

    succeeds("classify", several / "rnn.onnx", "--input", data, "--output", tmp_path / "o.parquet")
    given = pandas.read_parquet(tmp_path / "o.parquet")["predicted_labels"]
    assert np.mean([sorted(a) == b for a, (_, b) in zip(given, tagged(100, 2), strict=True)]) > 0.9


def test_a_student_learns_several_labels_from_a_teacher(several, trained, tmp_path):
    options = {"unlabelled": [text for text, _ in tagged(300, seed=3)], "epochs": 3}
    options |= {"out": tmp_path / "m.onnx", "multi_label": True}
    student = attnserve.train(tagged(12), teacher=several / "rnn.onnx", **options)
    assert attnserve.evaluate(student, tagged(100, seed=2)).micro_f1 > 0.9
    with pytest.raises(attnserve.AttnserveError, match="Train without `multi_label=True`"):
        attnserve.train(tagged(12), teacher=trained / "rnn.onnx", **options)
    with pytest.raises(attnserve.AttnserveError, match="Train with `multi_label=True`"):
        attnserve.train(tickets(12), tmp_path / "m.onnx", teacher=several / "rnn.onnx")


def test_every_route_gives_the_labels(several):
    expected = attnserve.load(several / "rnn.onnx").classify(BOTH)
    with serving(several / "rnn.onnx") as server:
        assert post(server, text=BOTH).json() == expected.to_dict()
        assert server.post("/explain", json={"text": BOTH}).json()["labels"] == expected.labels
        tensor = {"name": "text", "datatype": "BYTES", "shape": [1], "data": [BOTH]}
        body = {"inputs": [tensor], "outputs": [{"name": "chosen"}]}
        [chosen] = server.post("/v2/models/rnn/infer", json=body).json()["outputs"]
        assert chosen["data"] == [True, False, True]
        assert sum(s["score"] for s in server.post("/predict", json={"inputs": BOTH}).json()) > 1.5
        body = {"inputs": BOTH, "parameters": {"function_to_apply": "softmax"}}
        assert_error(server.post("/hf/rnn", json=body), 422, "invalid_field", "sigmoid")
