import json

import numpy as np
import pytest

import attnserve
from attnserve._evaluate.metrics import auroc, lowest_threshold
from attnserve._evaluate.predictions import Predictions
from attnserve._runtime.decision import Decision
from tests.helpers import ROOT, refusal, succeeds, tickets, write_csv
from tests.servers import assert_error, metric, post, serving

REAL = [text for text, _ in tickets(400, seed=7)]
OFF_TOPIC = ["are there any school closures", "who won the match", "zebras graze at dawn"]


def test_familiarity_is_a_rank_among_real_texts(any_model):
    results = any_model.classify_many(REAL, explain=False)
    assert 0.3 < np.median([result.familiarity for result in results]) < 0.7
    assert np.mean([result.abstain == "unfamiliar" for result in results]) < 0.15
    assert all((r.abstain == "unfamiliar") == (r.familiarity < 0.05) for r in results)


def test_off_topic_text_is_unfamiliar_however_long(model):
    for result in model.classify_many([*OFF_TOPIC, " ".join(OFF_TOPIC * 200)], min_score=1):
        assert result.abstain == "unfamiliar"
        assert result.label in model.labels
    assert "abstains" in model.classify(OFF_TOPIC[0])._repr_html_()


def test_familiarity_does_not_depend_on_the_batch(any_model):
    texts = [REAL[0], " ".join(REAL[:80]), OFF_TOPIC[0]]
    alone = [any_model.classify(text).familiarity for text in texts]
    assert [r.familiarity for r in any_model.classify_many(texts)] == pytest.approx(alone, abs=1e-3)


def test_an_older_model_cannot_tell_but_can_be_unsure():
    model = attnserve.load(ROOT / "tests" / "fixtures" / "format-1" / "textrnn-att.onnx")
    reply = model.classify("my refund").to_dict()
    assert (reply["familiarity"], reply["abstain"], "labels" in reply) == (None, None, False)
    assert model.explain("my refund", min_score=1).abstain == "unsure"
    with pytest.raises(attnserve.AttnserveError, match="from 0 to 1"):
        model.classify("my refund", min_score=95)


def noisy(count, seed):
    """A fifth of the texts say nothing of their label."""
    rows = tickets(count, seed)
    return [
        (f"help {'my ' * (n % 7)}is bad" if n % 5 == 0 else t, y) for n, (t, y) in enumerate(rows)
    ]


@pytest.fixture(scope="module")
def careful(tmp_path_factory):
    folder = tmp_path_factory.mktemp("careful")
    dev = [(f"{text} today", label) for text, label in noisy(200, 1)]
    rows, dev = write_csv(folder / "d.csv", noisy(300, 0)), write_csv(folder / "dev.csv", dev)
    flags = ["--dev", dev, "--epochs", 6, "--target-accuracy", 0.97]
    return folder / "m.onnx", succeeds("train", rows, "--out", folder / "m.onnx", *flags).out


def test_a_target_accuracy_stores_a_threshold_which_min_score_overrules(careful):
    model = attnserve.load(careful[0])
    assert f"Stored the threshold {model.min_score:g}" in careful[1]
    assert "Answered" in careful[1]
    found = attnserve.evaluate(model, noisy(300, 2))
    assert found.accuracy < 0.9 < 0.95 < found.abstentions.accuracy
    assert attnserve.evaluate(model, noisy(300, 2), min_score=0).abstentions.unsure == 0
    assert attnserve.evaluate(model, noisy(300, 2), min_score=1).abstentions.answered == 0


def test_a_target_that_nothing_reaches_is_said(tmp_path):
    rows = [(text, "ab"[number // 3 % 2]) for number, (text, _) in enumerate(tickets(200))]
    options = {"dev": rows[100:], "epochs": 1, "target_accuracy": 0.99}
    model = attnserve.train(rows[:100], tmp_path / "m.onnx", **options)
    assert model.min_score is None
    assert any("No threshold reaches" in warning for warning in model.warnings)
    assert "0.95" in refusal(
        "train", "d.csv", "--out", tmp_path / "m.onnx", "--target-accuracy", 95
    )


def test_the_lowest_threshold_on_a_case_worked_out_on_paper():
    best = np.linspace(0.51, 0.99, 400)
    truth = (np.arange(400) < 100).astype(int)  # the least sure quarter is wrong
    case = Predictions.of(["a", "b"], truth, Decision(), np.log(np.stack([best, 1 - best], 1)))
    assert (best >= lowest_threshold(case, 1)).sum() == 300
    assert (best >= lowest_threshold(case, 0.95)).sum() == 315
    assert lowest_threshold(case.at(np.arange(105)), 0.95) is None  # five right ones prove nothing
    assert auroc(np.array([1, 3]), np.array([1, 2])) == 0.625


def test_evaluate_takes_unknown_labels_for_off_topic(trained, tmp_path):
    data = write_csv(tmp_path / "d.csv", tickets(60, 7) + [(text, "other") for text in OFF_TOPIC])
    found = json.loads(succeeds("evaluate", trained / "rnn.onnx", data, "--json").out)[
        "abstentions"
    ]
    assert (found["off_topic_rows"], found["off_topic_abstained"]) == (3, 1)
    assert found["auroc"] > 0.95
    assert "are off-topic" in succeeds("evaluate", trained / "rnn.onnx", data).out


def test_every_way_in_abstains_and_the_metric_counts_it(careful, trained):
    model = attnserve.load(trained / "rnn.onnx")
    usual = max(REAL[:20], key=lambda text: model.classify(text).familiarity)
    texts, expected = [usual, OFF_TOPIC[0]], ["unsure", "unfamiliar"]
    flags = ["--input", "-", "--min-score", 1]
    bulk = succeeds("classify", trained / "rnn.onnx", *flags, stdin="\n".join(texts).encode())
    assert [json.loads(line)["abstain"] for line in bulk.out.splitlines()] == expected
    assert "to a person" in succeeds("classify", trained / "rnn.onnx", OFF_TOPIC[0]).out
    with serving(trained / "rnn.onnx", careful[0]) as server:
        assert server.get("/models/m").json()["min_score"] == attnserve.load(careful[0]).min_score
        results = post(server, texts=texts, min_score=1).json()["results"]
        assert [result["abstain"] for result in results] == expected
        assert server.post("/explain", json={"text": usual}).json()["abstain"] is None
        tensor = {"name": "text", "datatype": "BYTES", "shape": [2], "data": texts}
        reply = server.post("/v2/models/rnn/infer", json={"inputs": [tensor]}).json()
        outputs = {output["name"]: output["data"] for output in reply["outputs"]}
        assert outputs["abstain"] == ["", "unfamiliar"]
        assert outputs["familiarity"] == [result["familiarity"] for result in results]
        assert_error(post(server, text="a", min_score=2), 422, "invalid_field", "min_score")
        assert metric(server, "abstentions_total", model="rnn", reason="unfamiliar") == 2
        assert metric(server, "abstentions_total", model="rnn", reason="unsure") == 1
