"""The split of a logit, and attention that follows evidence."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import attnserve
from attnserve.models._fit.sharpness import Scores, fitted_sharpness
from attnserve.models._networks.contributions import adding_up_to, over_rivals
from tests.helpers import CUES, tickets

_NUMBERS = st.floats(-30, 30, width=32)


@given(st.lists(_NUMBERS, min_size=1, max_size=12), _NUMBERS)
def test_any_effects_come_to_add_up_and_keep_their_signs(effects, total):
    effect = torch.tensor(effects)[None, :, None]
    found = adding_up_to(torch.tensor([[[total]]]), effect, torch.ones_like(effect) / len(effects))
    assert float(found.sum()) == pytest.approx(total, abs=1e-3)
    if min(effects) < -1 and max(effects) > 1:
        assert (found * effect)[effect.abs() > 1].min() > 0


@given(st.lists(_NUMBERS, min_size=2, max_size=6))
def test_the_effect_over_the_rivals_is_the_slope_of_the_log_odds(logits):
    logits, classes = torch.tensor(logits), len(logits)
    effect = torch.randn(classes, generator=torch.Generator().manual_seed(0))

    def log_odds(x):
        return x - (x - 1e9 * torch.eye(classes, dtype=x.dtype)).logsumexp(1)

    _, slope = torch.autograd.functional.jvp(log_odds, logits.double(), effect.double())
    found = over_rivals(effect[None, None], logits[None, None])[0, 0]
    assert found.tolist() == pytest.approx((slope * (1 - 1 / classes)).tolist(), abs=1e-4)


def test_sharpness_concentrates_flat_attention_and_leaves_concentrated_attention_alone():
    salience = torch.linspace(-1, 1, 12)
    sharpness = fitted_sharpness([Scores(torch.full([12], 1 / 12), salience)])
    assert 12 * float((sharpness * salience).softmax(0).max()) == pytest.approx(3, abs=0.05)
    assert fitted_sharpness([Scores((5 * salience).softmax(0), salience)]) == 0


def test_attention_rests_on_the_word_that_decides(based_model):
    results = based_model.classify_many([text for text, _ in tickets(60, seed=2)])
    most = [max(result.tokens, key=lambda token: token.attention) for result in results]
    cues = ["".join(CUES[result.label]) for result in results]
    assert sum(token.text in own for token, own in zip(most, cues, strict=True)) >= 48
    found = attnserve.evaluate(based_model, tickets(60, seed=2), explanations=True, sample=30)
    assert found.explanations.attention_concentration > 2


def test_a_word_for_another_class_speaks_against_the_answer(any_model):
    text = "please help my refund invoice charged with the parcel today"
    found = any_model.explain(text)
    by_word = {token.text: token.contribution for token in found.tokens}
    assert found.label == "billing"
    assert min(by_word, key=by_word.get) == "parcel"
    assert "parcel" in any_model.explain(text, versus="shipping").phrases_against[0].text
