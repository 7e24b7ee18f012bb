import json
import math

import numpy as np
import pytest

import attnserve
from attnserve._evaluate.faithfulness import (
    average_precision,
    erasure_scores,
    explained,
    sign_agreement,
)
from attnserve._evaluate.scores import SignAgreement
from attnserve._runtime.loading import open_predictor
from tests.explain.test_explanations import probability
from tests.helpers import CUES, refusal, succeeds, tickets


def test_erasure_scores_on_a_text_worked_out_by_its_definition(trained):
    model, text = attnserve.load(trained / "rnn.onnx"), "please help,refund today"
    scores = erasure_scores(
        explained(open_predictor(trained / "rnn.onnx"), text), np.array([1, 2, 3, 5, 4])
    )

    def fall(rest):
        return probability(model, text, "billing") - probability(model, rest, "billing")

    # Of five tokens, 1, 5, 10 and 20% are one token, and 50% is two.
    without = (4 * fall("please help, today") + fall("please help,")) / 5
    only = (4 * fall("refund") + fall("refund today")) / 5
    assert scores == pytest.approx({"comprehensiveness": without, "sufficiency": only}, abs=1e-5)


def test_signs_are_counted_only_for_tokens_that_move_the_score():
    effects, shown = np.array([0.3, 0.06, 0.04, -0.2]), np.array([2.0, -0.1, -1.0, 0.5])
    assert sign_agreement(shown, effects) == SignAgreement(2, 0.5)
    assert sign_agreement(-shown, -effects) == SignAgreement(1, 0.0)
    assert sign_agreement(shown, 0 * effects) == SignAgreement(0, None)


def test_average_precision():
    marked = np.array([True, False, True, False])
    assert average_precision(marked, np.array([4, 3, 2, 1])) == pytest.approx((1 + 2 / 3) / 2)
    assert average_precision(marked, np.zeros(4)) == 0.5


def test_evaluate_measures_explanations_against_rationales(trained, tmp_path):
    with (data := tmp_path / "d.jsonl").open("w") as file:
        for text, label in tickets(30, seed=3):
            cue = next(cue for cue in CUES[label] if cue in text)
            spans = [[text.index(cue), text.index(cue) + len(cue)]]
            print(json.dumps({"text": text, "label": label, "rationales": spans}), file=file)
    command = ["evaluate", trained / "rnn.onnx", data, "--explanations"]
    found = json.loads(succeeds(*command, "--json").out)["explanations"]
    methods = found["methods"]
    assert (found["texts"], found["texts_with_rationales"]) == (30, 30)
    assert list(methods) == ["random", "attention", "contribution", "leave_one_out"]
    assert methods["contribution"]["auprc"] > 0.9 > methods["random"]["auprc"]
    assert methods["contribution"]["comprehensiveness"] > 2 * methods["random"]["comprehensiveness"]
    assert all(math.isfinite(figures["sufficiency"]) for figures in methods.values())
    assert found["for_shown_positive"]["share"] > 0.9
    shown = succeeds(*command, "--report", tmp_path / "r.html").out
    for page in (shown, (tmp_path / "r.html").read_text(encoding="utf-8")):
        assert all(words in page for words in ("AUPRC", "shown as against", "largest attention"))
    data.write_text('{"text": "my refund", "label": "billing", "rationales": "the end"}\n' * 2)
    assert "[start, end]" in refusal(*command)
