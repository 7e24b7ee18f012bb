import json
import shutil

import numpy as np
import pandas
import pytest

import attnserve
from attnserve._evaluate import metrics
from attnserve._evaluate.overlap import digests_of, has_seen
from attnserve._evaluate.scores import Confusion
from attnserve._runtime.decision import Decision
from attnserve._runtime.questions import Question
from attnserve._runtime.verdict import Baseline, ClassScores, Threshold
from tests.helpers import ROOT, judged, succeeds, tickets, write_csv

FRESH = tickets(45, seed=7)


def test_unknown_labels_are_named_and_count_as_mistakes(trained, tmp_path):
    rows = [(text, label.upper()) for text, label in FRESH] + [(x, "sales") for x, _ in FRESH[:5]]
    command = ["evaluate", trained / "rnn.onnx", write_csv(tmp_path / "d.csv", rows)]
    result = succeeds(*command, "--json")
    scores = json.loads(result.out)
    assert (scores["rows"], scores["accuracy"], scores["unknown_labels"]) == (50, 0.9, {"sales": 5})
    assert "does not know the label of 5 rows: 'sales'" in result.err
    brief, shown = succeeds(*command).out, succeeds(*command, "--details").out
    assert brief.splitlines()[:4] == [*scores["summary"], f"Next: {scores['next_step']['reason']}"]
    for title in ("By class", "commonest wrong answers", "Calibration", "go to a person"):
        assert title in shown
        assert title not in brief


def test_python_returns_what_the_command_prints_and_is_silent(trained, tmp_path, capfd):
    path, data = trained / "rnn.onnx", write_csv(tmp_path / "d.csv", FRESH)
    printed = succeeds("evaluate", path, data, "--json", "--explanations", "--sample", 3).out
    frame = pandas.DataFrame(FRESH, columns=["text", "label"])
    for model, rows in ((path, data), (str(path), frame), (attnserve.load(path), iter(FRESH))):
        steps = {}
        found = attnserve.evaluate(
            model, rows, explanations=True, sample=3, progress=steps.__setitem__
        )
        assert found.to_dict() == json.loads(printed)
        assert (found.accuracy, found.classes[0].label, found.explanations.texts) == (
            1,
            "billing",
            3,
        )
        assert steps == {"Scoring": 1, "Testing explanations": 1}
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"model": 7}, "model must be a Model"),
        ({"model": "imdb"}, "no model file 'imdb'"),
        ({"data": "absent.csv"}, "absent.csv: No such file"),
        ({"sample": 0}, "sample must be a whole number of at least 1"),
        ({"explanations": "yes"}, "explanations must be True or False"),
        ({"report": "page.txt"}, "must end in .html"),
        ({"device": "gpu"}, "auto, cpu or cuda"),
    ],
)
def test_a_mistake_in_python_names_its_cause(trained, changes, reason):
    with pytest.raises(attnserve.AttnserveError, match=reason):
        attnserve.evaluate(**{"model": trained / "rnn.onnx", "data": FRESH} | changes)


def test_rows_that_the_model_learned_from_get_a_warning(trained, tmp_path):
    model, learned = shutil.copy(trained / "rnn.onnx", tmp_path), tickets(400)
    assert (
        "Warning: The model learned from" in succeeds("evaluate", model, trained / "train.csv").err
    )
    for rows in (learned[::-1], learned[:200], learned + tickets(300, seed=9)):
        [warning] = attnserve.evaluate(model, rows).warnings
        assert "learned from these rows" in warning
    assert attnserve.evaluate(model, tickets(400, seed=9)).warnings == []


def test_a_model_without_a_digest_gets_no_warning():
    old = ROOT / "tests" / "fixtures" / "format-1" / "textrnn-att.onnx"
    assert attnserve.evaluate(old, tickets(300)).warnings == []


@pytest.mark.parametrize("size", [1, 2, 4, 50])
def test_unrelated_sets_never_overlap_however_small(size):
    digest, *others = ([f"{n} {row}" for row in range(size)] for n in range(300))
    assert not any(has_seen(digests_of(digest), size, other) for other in others)


def test_a_small_part_of_many_texts_is_recognised_but_not_one_text():
    texts = [f"text {row}" for row in range(10_000)]
    digest, new = digests_of(texts), [f"new {row}" for row in range(3000)]
    assert has_seen(digest, 10_000, texts[:40])
    assert not any(has_seen(digest, 10_000, [text]) for text in texts[:200])
    assert not has_seen(digest, 10_000, new + texts[:150])


def test_what_would_be_served_on_a_case_worked_out_on_paper():
    # In scope: right, wrong, right but unfamiliar, right but unsure. Off-topic: caught, answered.
    best = np.array([0.9, 0.9, 0.9, 0.6, 0.9, 0.9])
    logits, truth = np.log(np.stack([best, 1 - best], 1)), np.array([0, 1, 0, 0, 2, 2])
    rule = Decision(Question("label", ["a", "b"]), min_score=0.7, target_accuracy=0.9)
    case = judged("abc", truth, logits, np.array([1, 1, 0, 1, 0, 1]), rule)
    found = metrics.abstentions(case, rule)
    shares = found.answered_rightly, found.answered_wrongly, found.given_to_a_person
    assert shares == pytest.approx((1 / 6, 2 / 6, 3 / 6))
    assert (found.in_scope_accuracy, found.off_topic_abstained) == (0.75, 0.5)
    assert (found.unfamiliar, found.unsure, found.target_met) == (2, 1, False)
    assert "90% of its answers be right, is missed: 33.3% are" in found.target_in_words()
    assert metrics.summary(case).accuracy == 4 / 6
    assert metrics.thresholds(case)[0] == Threshold(0, answered=4 / 6, accuracy=0.5)


def test_metrics_on_a_case_worked_out_on_paper():
    truth, predicted = np.array([0, 0, 0, 1, 1]), np.array([0, 0, 1, 1, 2])
    best = np.array([0.9, 0.9, 0.9, 0.5, 0.5])[:, None]
    probabilities = np.where(np.eye(3)[predicted], best, (1 - best) / 2)
    case = judged("abc", truth, np.log(probabilities))
    scores = metrics.summary(case)
    assert scores.accuracy == 0.6
    assert scores.macro_f1 == pytest.approx((0.8 + 0.5 + 0) / 3)
    assert scores.ece == pytest.approx(0.6 * (0.9 - 2 / 3))
    assert scores.majority == Baseline("a", accuracy=0.6, macro_f1=0.375)
    assert scores.classes[0] == ClassScores(
        "a", rows=3, precision=1, recall=2 / 3, f1=0.8, answered_rightly=2, answered_wrongly=1
    )
    assert Confusion("b", predicted="c", rows=1) in metrics.confused_pairs(case)
    assert Threshold(0.8, answered=0.6, accuracy=2 / 3) in metrics.thresholds(case)
    assert Threshold(0.99, answered=0, accuracy=None) in metrics.thresholds(case)
    assert metrics.auroc(np.array([1, 3]), np.array([1, 2])) == 0.625
    assert metrics.wilson_interval(8, 10) == pytest.approx([0.490, 0.943], abs=1e-3)


def test_only_off_topic_rows_are_counted(trained, tmp_path):
    data = write_csv(
        tmp_path / "d.csv", [(f"zebras graze {'o' * n}", "other") for n in range(1, 9)]
    )
    shown = succeeds("evaluate", trained / "rnn.onnx", data, "--report", tmp_path / "r.html").out
    assert "It gives 8 of 8 off-topic rows to a person." in shown


def test_a_long_template_makes_no_two_texts_copies():
    template = " ".join(f"word{n}" for n in range(600))
    first, second = ([f"{template} {text}" for text, _ in tickets(50, seed)] for seed in (0, 1))
    assert not has_seen(digests_of(first), 50, second)
    assert has_seen(digests_of(first), 50, first)


def test_the_digest_of_format_3_still_knows_its_rows():
    model = ROOT / "tests" / "fixtures" / "format-3" / "mixed-attention.onnx"
    assert "learned from these rows" in attnserve.evaluate(model, tickets(300)).warnings[0]
