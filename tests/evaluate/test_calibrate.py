import math
import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import attnserve
from attnserve._evaluate.abstaining import with_target
from attnserve._runtime.decision import Decision
from attnserve._runtime.questions import Question
from tests.helpers import ROOT, judged, off_topic, refusal, succeeds, tagged, tickets, write_csv
from tests.servers import PATIENCE, post, serving, wait_until

FIXTURES = ROOT / "tests" / "fixtures"


def traffic(count, seed):
    """Half of the tickets about a login are for billing, and some texts are off-topic."""
    rows = [
        (text, "billing" if label == "login" and number % 2 else label)
        for number, (text, label) in enumerate(tickets(count, seed))
    ]
    return rows + off_topic(count // 3, seed)


def assert_explained(model, text):
    """Contributions still add up to the scores that are served."""
    result = model.classify(text)
    total = result.bias + sum(token.contribution for token in result.tokens)
    logs = [math.log(entry.score) for entry in result.scores]
    expected = logs[0] - (math.log1p(-result.score) if model.multi_label else np.mean(logs))
    assert total == pytest.approx(expected, abs=1e-3)


def test_the_target_comes_true_and_no_label_changes(any_model, tmp_path):
    new = attnserve.calibrate(any_model, traffic(300, 3), tmp_path / "m.onnx", target_accuracy=0.93)
    fresh = traffic(600, 4)
    served = attnserve.evaluate(tmp_path / "m.onnx", fresh).abstentions
    assert new.before.accuracy < 0.93 == served.target_accuracy
    assert (served.target_met, served.answered > 0.3) == (True, True)
    before, after = (m.classify_many([text for text, _ in fresh]) for m in (any_model, new))
    assert [r.label for r in before] == [r.label for r in after]
    assert [r.score for r in before] != pytest.approx([r.score for r in after], abs=1e-3)
    assert all((r.abstain == "unfamiliar") == (r.familiarity < 0.05) for r in after)
    assert_explained(new, " ".join(text for text, _ in fresh[:60]))
    assert pickle.loads(pickle.dumps(new)).before == new.before


def test_calibrating_twice_is_calibrating_once_and_keeps_the_target(trained, tmp_path):
    path, rows = shutil.copy(trained / "rnn.onnx", tmp_path / "m.onnx"), traffic(300, 3)
    once = attnserve.calibrate(path, rows, path, target_accuracy=0.9)
    twice = attnserve.calibrate(path, rows, path)
    assert twice.target_accuracy == 0.9
    assert twice.classify("help").score == pytest.approx(once.classify("help").score, abs=0.01)
    assert "was calibrated on these rows" in " ".join(attnserve.evaluate(twice, rows).warnings)
    old, new = onnx.load(trained / "rnn.onnx"), onnx.load(path)
    assert old.graph == new.graph
    assert sorted(p.key for p in old.metadata_props) == sorted(p.key for p in new.metadata_props)


def test_several_labels_stay_as_they_were(several, tmp_path):
    old = attnserve.load(several / "rnn.onnx")
    rows = [(text, labels[n % 9 == 0 :]) for n, (text, labels) in enumerate(tagged(300, 3))]
    rows += [(text, [label]) for text, label in off_topic(40)]
    new = attnserve.calibrate(old, rows, tmp_path / "m.onnx", target_accuracy=0.8)
    texts = [text for text, _ in rows]
    before, after = (model.classify_many(texts) for model in (old, new))
    assert [r.labels for r in before] == [r.labels for r in after]
    assert before[0].score != pytest.approx(after[0].score, abs=1e-3)
    assert new.verdict.abstentions.off_topic_abstained > 0.9
    assert_explained(new, "my refund is not the parcel")


@pytest.mark.parametrize("version", ["format-1", "format-2-familiar"])
@pytest.mark.parametrize("arch", ["textrnn-att", "mixed-attention"])
def test_stored_models_are_calibrated_as_far_as_they_can_be(version, arch, tmp_path):
    old = attnserve.load(FIXTURES / version / f"{arch}.onnx")
    rows = tickets(120, seed=8) + off_topic(20)
    new = attnserve.calibrate(old, rows, tmp_path / "m.onnx", target_accuracy=0.2)
    before, after = old.explain("my refund <b>today"), new.explain("my refund <b>today")
    assert (before.label, before.coverage) == (after.label, after.coverage)
    assert (after.familiarity is None) == (version == "format-1")
    assert any("format 1" in warning for warning in new.warnings) == (version == "format-1")
    assert (old.target_accuracy is None) == (version == "format-1")
    assert new.verdict.method == "calibration rows"
    assert_explained(new, "my refund")


def test_what_cannot_be_fitted_is_refused_and_nothing_is_written(trained, tmp_path):
    def refused(rows, *flags):
        data = write_csv(tmp_path / "d.csv", rows)
        return refusal(
            "calibrate", trained / "rnn.onnx", data, "--out", tmp_path / "m.onnx", *flags
        )

    assert "learned from these rows" in refused(tickets(400)[:100])
    assert "at least 20 rows" in refused(tickets(10, 3) + off_topic(50))
    assert "between 0 and 1" in refused(traffic(60, 3), "--target-accuracy", 95)
    assert "one of this model's classes" in refused(traffic(60, 3), "--abstain-label", "login")
    assert "No row has the --abstain-label" in refused(traffic(60, 3), "--abstain-label", "othr")
    message = refused(traffic(60, 3), "--target-accuracy", 0.999)
    assert not (tmp_path / "m.onnx").exists()
    best = message.partition("--target-accuracy ")[2].partition(",")[0]
    command = ["calibrate", trained / "rnn.onnx", tmp_path / "d.csv", "--out", tmp_path / "m.onnx"]
    assert "holds" in succeeds(*command, "--target-accuracy", best).out


def test_it_needs_no_extra_and_a_server_swaps_the_result_in(trained, tmp_path):
    (folder := tmp_path / "models").mkdir()
    path = shutil.copy(trained / "rnn.onnx", folder / "m.onnx")
    data = write_csv(tmp_path / "d.csv", traffic(120, 3))
    plain = (
        "import sys; sys.modules |= dict.fromkeys(['torch', 'onnx', 'sklearn', 'scipy']);"
        "from attnserve._cli.main import main; main()"
    )
    words = ["calibrate", path, data, "--target-accuracy", "0.9", "--out", path]
    with serving(folder) as server:
        subprocess.run([sys.executable, "-c", plain, *words], check=True, timeout=PATIENCE)
        wait_until(lambda: server.get("/models/m").json()["target_accuracy"] == 0.9)
        expected = attnserve.load(path).classify("help is bad").to_dict()
        assert post(server, text="help is bad").json() == expected


def simulated(random, rows):
    """Answers whose chance of being right depends on both their score and their familiarity."""
    odds, familiarity = random.uniform(0, 5, rows), random.uniform(0.05, 1, rows)
    wrong = random.random(rows) > 1 / (1 + np.exp(-odds - np.log(familiarity)))
    logits = np.stack([odds, np.zeros(rows)], 1)
    return lambda rule: judged("ab", wrong.astype(int), logits, familiarity, rule)


def test_a_target_usually_comes_true_and_familiarity_counts():
    random, met, weights = np.random.default_rng(0), [], []
    fresh, plain = simulated(random, 20_000), Decision(Question("label", ["a", "b"]))
    for _ in range(60):
        rule, _ = with_target(plain, simulated(random, 200)(plain), 0.85)
        found = fresh(rule)
        met.append(found.answer_is_right[found.answered].mean() >= 0.85)
        weights.append(rule.familiarity_weight)
        assert found.answered.mean() > 0.2
    assert np.mean(met) >= 0.75
    assert 0.6 < np.median(weights) < 1.4
    with pytest.raises(attnserve.AttnserveError, match="out of reach"):  # a few prove nothing
        with_target(plain, simulated(random, 10)(plain), 0.95)


def test_a_label_that_is_often_wrong_in_traffic_needs_a_higher_score():
    random = np.random.default_rng(0)
    best, odds = random.integers(3, size=600), random.uniform(3, 4, 600)
    truth = np.where(random.random(600) < np.where(best == 0, 0.6, 0.03), (best + 1) % 3, best)
    logits = np.eye(3)[best] * odds[:, None]
    plain = Decision(Question("label", list("abc")))
    rule, left_out = with_target(plain, judged("abc", truth, logits), 0.93)
    served = judged("abc", truth, logits, rule=rule)
    assert served.answered[best == 0].mean() < 0.2 < 0.95 < served.answered[best > 0].mean()
    assert (served.answered == left_out.answered).mean() > 0.95


def test_copies_count_once(trained, tmp_path):
    rows = [(text + "!" * n, label) for text, label in tickets(40, 5) for n in range(10)]
    model, out = trained / "rnn.onnx", tmp_path / "m.onnx"
    assert attnserve.calibrate(model, rows, out).verdict.rows == 40
    assert attnserve.evaluate(model, rows).rows == 40
    with pytest.raises(attnserve.AttnserveError, match="out of reach on these 40"):
        attnserve.calibrate(model, rows, out, target_accuracy=0.97)


@pytest.mark.parametrize("form", ["{}.", "<p>{}</p>", "Hello, {} thanks"])
def test_near_copies_of_learned_rows_are_refused(form, trained, tmp_path):
    rows = [(form.format(text), label) for text, label in tickets(400)]
    with pytest.raises(attnserve.AttnserveError, match="learned from these rows"):
        attnserve.calibrate(trained / "rnn.onnx", rows, tmp_path / "m.onnx")


def test_figures_on_a_models_labels_are_called_agreement(trained, tmp_path):
    rows = [(*row, "model:some") for row in tickets(90, 5)]
    data = write_csv(tmp_path / "d.csv", rows, ("text", "label", "labelled_by"))
    models = trained / "rnn.onnx", tmp_path / "m.onnx"
    for command in (
        ["calibrate", models[0], data, "--target-accuracy", 0.8, "--out", models[1]],
        ["evaluate", models[1], data],
        ["compare", *models, data],
        ["train", trained / "train.csv", "--dev", data, "--epochs", 1, "--out", models[1]],
    ):
        shown = succeeds(*command).out.replace("Accuracy needs a person's labels", "")
        assert "90 of these rows are model-labelled" in shown
        assert not re.search("(?i)accuracy|right|wrongly", shown)
