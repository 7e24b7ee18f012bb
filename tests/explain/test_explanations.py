import json
from types import SimpleNamespace

import numpy as np
import pytest

import attnserve
from attnserve._classify.work import finish
from attnserve._evaluate.faithfulness import erased
from attnserve._explain.phrases import top_phrases
from attnserve._text.tokenizer import tokenize
from tests.helpers import about, succeeds, tickets
from tests.servers import assert_error

LONG = " ".join(text for text, _ in tickets(90))


def probability(model, text, label):
    return next(s.score for s in model.classify(text, explain=False).scores if s.label == label)


@pytest.mark.parametrize("length", [2, 9, 64, 65, 66, 258, 530])
def test_occlusion_equals_deleting_each_token_and_asking_again(any_model, length):
    text = " ".join(tokenize(LONG).texts[:length])
    explanation, tokens = any_model.explain(text, target="login", occlusion=True), tokenize(text)
    whole = probability(any_model, text, "login")
    assert len(explanation.occlusion) == length
    for index in {*range(0, length, 7), length - 1, length // 2, length // 2 - 1}:
        without = probability(any_model, erased(text, tokens, [index]), "login")
        assert explanation.occlusion[index] == pytest.approx(whole - without, abs=1e-5)


def test_the_only_token_is_occluded_by_an_unknown_one(model):
    [fall] = model.explain("refund", occlusion=True).occlusion
    # Unseen letters may share a hash bucket with seen ones. This sign has no spelling.
    expected = probability(model, "refund", "billing") - probability(model, "§", "billing")
    assert fall == pytest.approx(expected, abs=1e-5)


def test_occlusion_with_versus_compares_those_two_labels(any_model):
    def share(text):
        ours, theirs = (probability(any_model, text, label) for label in ("billing", "login"))
        return ours / (ours + theirs)

    fall = any_model.explain(
        "my refund", target="billing", versus="login", occlusion=True
    ).occlusion[1]
    assert fall == pytest.approx(share("my refund") - share("my"), abs=1e-5)


def test_matrices_add_up_to_the_tokens_attention(trained):
    explanation = attnserve.load(trained / "mixed.onnx").explain(
        "my refund is not help", matrices=True
    )
    soft, plus, minus, combined = map(np.array, explanation.matrices.values())
    np.testing.assert_allclose([m.sum(1) for m in (soft, plus, minus)], 1, atol=1e-5)
    np.testing.assert_allclose(combined, soft + plus - minus, atol=1e-6)
    np.testing.assert_allclose(
        combined.mean(0), [t.attention for t in explanation.tokens], atol=1e-5
    )
    assert (plus == 0).any(), "training should leave the state in which the threshold cuts nothing"


def phrases_of(text, contributions, npmi=None, function_words=()):
    tokens = tokenize(text)
    found = [
        {"text": token, "start": start, "end": start + len(token), "contribution": contribution}
        for token, start, contribution in zip(
            tokens.texts, tokens.spans[:, 0].tolist(), contributions, strict=True
        )
    ]
    predictor = SimpleNamespace(
        builder=SimpleNamespace(npmi=lambda tokens: npmi), function_words=function_words
    )
    sides = finish(top_phrases(text, {"tokens": found}, predictor, 5))
    return [[(phrase["text"], phrase["contribution"]) for phrase in side] for side in sides]


def test_neighbours_of_one_sign_merge_but_not_across_punctuation():
    assert phrases_of("a  highly  moving film, fine but slow", [0, 2, 4, 0.0625, 0, 3, -1, -2]) == [
        [("highly  moving", 6), ("fine", 3)],
        [("but slow", -3)],
    ]


def test_function_words_make_a_phrase_only_with_strong_evidence():
    text, common = "What age do I have to be?", {"what", "do", "i", "have", "to", "be", "?"}
    assert phrases_of(text, [0, 5, 0, -1, 2, 2, 2, 1], function_words=common) == [[("age", 5)], []]
    assert phrases_of(text, [2, 5, 0, 0, 0, 1, 3, 0], function_words=common) == [
        [("What age", 7), ("to be", 4)],
        [],
    ]


def test_a_models_commonest_words_are_its_function_words(model):
    assert {"the", "my", "?"} <= model._predictor.function_words


def test_characters_become_words_even_when_one_of_them_holds_all_the_evidence():
    assert phrases_of("手机价格太贵", [0, 4, 0, -0.5, 0, -3], npmi=[7, 1, 6, 0, 1]) == [
        [("手机", 4)],
        [("太贵", -3), ("价格", -0.5)],
    ]


def test_a_built_in_shows_chinese_words():
    text = "华为发布新款手机，芯片性能大幅提升"
    phrases = attnserve.load("toutiao-rnn").explain(text).phrases_for
    assert all(len(p.text) > 1 and text[p.start : p.end] == p.text for p in phrases[:3])
    assert any("手机" in phrase.text for phrase in phrases)


def test_explain_is_the_same_over_http_in_python_and_in_the_terminal(server, trained):
    text, flags = "my parcel is not a refund", {"occlusion": True, "matrices": True}
    reply = server.post("/explain", json={"text": text, "model": "mixed", **flags}).json()
    in_python = attnserve.load(trained / "mixed.onnx").explain(text, **flags).to_dict()
    assert reply == about(in_python)
    command = ["explain", trained / "mixed.onnx", text, "--occlusion", "--matrices"]
    assert in_python == json.loads(succeeds(*command, "--json").out)
    assert "Reduction attention" in succeeds(*command).out
    assert (
        reply.items()
        > server.post("/classify", json={"text": text, "model": "mixed"}).json().items()
    )


@pytest.mark.parametrize(
    ("body", "status", "code", "mention"),
    [
        ({"texts": ["a"]}, 422, "unknown_field", "texts"),
        ({}, 422, "invalid_field", "text"),
        ({"text": " "}, 422, "blank_text", ""),
        ({"text": "a", "matrices": True}, 422, "no_matrices", "mixed-attention"),
        ({"text": "a " * 65, "model": "mixed", "matrices": True}, 413, "too_long_to_explain", "64"),
        ({"text": "a " * 4001, "occlusion": True}, 413, "too_long_to_explain", "4,000"),
    ],
)
def test_what_explain_refuses(server, body, status, code, mention):
    assert_error(server.post("/explain", json=body), status, code, mention)
