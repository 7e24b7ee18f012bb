"""No score is higher than the held-out rows can vouch for."""

from dataclasses import replace

import numpy as np
import pytest

import attnserve
from attnserve._runtime.loading import open_content
from attnserve._runtime.model_file import with_card
from tests.helpers import tickets
from tests.questions.data import rows

TEXTS = [row[0] for row in rows(40, 3)] + ["invoice " * 400, "parcel lawyer now"]


def with_decisions(model, **changes):
    predictor, card = model._predictor, model._predictor.card
    for index, head in enumerate(card.heads):
        card = card.with_head(index, decision=replace(head.decision, **changes))
    content = with_card(predictor.content, card)
    return attnserve.Model(open_content(content, predictor.source, predictor.runtime))


def test_training_and_calibrating_set_it_by_their_rows(any_model, tmp_path):
    sure = ["refund invoice charged " * 5, "parcel courier"]
    rows = any_model._predictor.card.heads[0].verdict.rows
    assert 0.9 < max(x.score for x in any_model.classify_many(sure)) < (rows + 1) / (rows + 2)
    new = attnserve.calibrate(any_model, tickets(30, 8), tmp_path / "new.onnx")
    assert 0.9 < max(x.score for x in new.classify_many(sure)) < 31 / 32


@pytest.mark.parametrize("question", ["queue", "team", "urgency", "tags"])
@pytest.mark.parametrize("target", [None, 0, 1])
def test_it_changes_no_answer_or_order_and_contributions_add_up(asking, question, target):
    model = attnserve.load(asking / "rnn.onnx")
    free, bounded = (with_decisions(model, temperature=0.3, max_score=x) for x in (None, 0.96))
    asked = {"question": question, "top_k": 9}
    if target is not None:
        asked["target"] = model.questions[question][target]
        asked["versus"] = model.questions[question][0] if target else None
    before, after = (x.classify_many(TEXTS, **asked) for x in (free, bounded))
    assert max(x.score for x in before if x.scores[1:]) > 0.999
    assert max(x.score for x in after if x.scores[1:]) < 0.96
    for was, now in zip(before, after, strict=True):
        assert (now.label, now.labels, now.bias) == (was.label, was.labels, was.bias)
        assert [x.label for x in now.scores] == [x.label for x in was.scores]
        logs = {x.label: np.log(x.score) for x in now.scores}
        if now.labels is not None:
            logs = {x: log - np.log1p(-np.exp(log)) for x, log in logs.items()}
        if now.target in logs and (now.versus or now.target) in logs:
            centre = 0 if now.labels is not None else np.mean(list(logs.values()))
            total = now.bias + sum(token.contribution for token in now.tokens)
            assert total == pytest.approx(logs[now.target] - logs.get(now.versus, centre), abs=2e-3)


def test_occlusion_goes_by_the_same_scores(model):
    explained = model.explain("refund invoice please", occlusion=True)
    without = model.classify("invoice please").score
    assert explained.occlusion[0] == pytest.approx(explained.score - without, abs=1e-4)
