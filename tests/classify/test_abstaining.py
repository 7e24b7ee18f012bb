import json

import numpy as np
import pytest

import attnserve
from attnserve.models._fit.trainer import Trainer
from tests.helpers import FILLER, ROOT, refusal, succeeds, tagged, tickets, write_csv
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
        (" ".join(word for word in t.split() if n % 5 or word in FILLER), y)
        for n, (t, y) in enumerate(rows)
    ]


@pytest.fixture(scope="module")
def careful(tmp_path_factory):
    folder = tmp_path_factory.mktemp("careful")
    dev = [(f"{text} today", label) for text, label in noisy(200, 1)]
    rows, dev = write_csv(folder / "d.csv", noisy(300, 0)), write_csv(folder / "dev.csv", dev)
    flags = ["--dev", dev, "--epochs", 6, "--target-accuracy", 0.95]
    return folder / "m.onnx", succeeds("train", rows, "--out", folder / "m.onnx", *flags).out


def test_a_target_accuracy_stores_a_threshold_which_min_score_overrules(careful):
    model = attnserve.load(careful[0])
    assert "95% of its answers be right, holds" in careful[1]
    assert 0 < model.min_score < 1
    found = attnserve.evaluate(model, noisy(300, 2))
    assert found.accuracy < 0.9 < 0.95 < found.abstentions.accuracy
    assert attnserve.evaluate(model, noisy(300, 2), min_score=0).abstentions.unsure == 0
    assert attnserve.evaluate(model, noisy(300, 2), min_score=1).abstentions.answered == 0


def test_a_target_out_of_reach_is_refused_and_the_training_is_kept(tmp_path, monkeypatch):
    (out := tmp_path / "m.onnx").write_bytes(b"last week's")
    command = ["train", write_csv(tmp_path / "d.csv", noisy(90, 0)), "--epochs", 2, "--out", out]
    message = refusal(*command, "--target-accuracy", 0.999)
    assert "99.9% is out of reach" in message
    assert "The training is kept" in message
    assert out.read_bytes() == b"last week's"
    monkeypatch.setattr(Trainer, "train_epoch", None)
    best = message.partition("give --target-accuracy ")[2].partition(",")[0]
    succeeds(*command, "--target-accuracy", best)
    assert attnserve.load(out).target_accuracy == float(best)
    assert "0.95" in refusal(*command, "--target-accuracy", 95)


def test_a_sure_none_applies_is_an_answer(several, tmp_path):
    rows, path = tagged(300, seed=4), tmp_path / "m.onnx"
    model = attnserve.calibrate(several / "rnn.onnx", tagged(300, 3), path, target_accuracy=0.95)
    nothing = [text for text, labels in rows if not labels]
    assert np.mean([r.abstain == "unsure" for r in model.classify_many(nothing)]) < 0.1
    assert model.classify("please help with my bad today", min_score=0.7).abstain is None
    assert attnserve.evaluate(model, rows).abstentions.answered_rightly > 0.85
    with serving(path) as server:
        post(server, texts=["please help with my bad today", "my refund"])
        counts = [metric(server, "predictions_total", label=x) for x in ("", *model.labels)]
        assert counts == [1, 1, 0, 0]


def test_evaluate_takes_unknown_labels_for_off_topic(trained, tmp_path):
    data = write_csv(tmp_path / "d.csv", tickets(60, 7) + [(text, "other") for text in OFF_TOPIC])
    found = json.loads(succeeds("evaluate", trained / "rnn.onnx", data, "--json").out)[
        "abstentions"
    ]
    assert (found["off_topic_rows"], found["off_topic_abstained"]) == (3, 1)
    assert found["auroc"] > 0.95
    assert "of which 5 fit none" in succeeds("evaluate", trained / "rnn.onnx", data).out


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
