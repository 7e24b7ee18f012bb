"""What would flatter a verdict."""

import random

import numpy as np
import pytest

import attnserve
from attnserve._data.quality import without_own_labels
from attnserve._system.reporter import Reporter
from attnserve._train.near_duplicates import with_copies_grouped
from tests.helpers import rows_of, succeeds, tickets, write_csv


def nonsense(count):
    """Rows whose texts say nothing of their labels."""
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefgh", k=5)) for _ in range(400)]
    return [
        (" ".join(chance.sample(words, 8)), ["red", "green", "blue"][n % 3]) for n in range(count)
    ]


@pytest.mark.parametrize(
    "copy",
    [
        "Re: {}",
        "FW: RE: {} [#48213]",
        "回复：{}",
        "{}\n\nSent from my phone",
        "Any news on this?\n\n> {}",
    ],
)
def test_a_copy_joins_its_text(copy):
    rows = nonsense(60)
    copies = [(copy.format(text), label) for text, label in rows]
    group = with_copies_grouped(rows_of(rows + copies), Reporter()).group
    assert (group[:60] == group[60:]).all()
    assert len(set(group)) == 60


def test_texts_of_one_pattern_or_of_other_labels_are_no_copies():
    pattern = "please send the {} and also the big heavy old green wooden garden table to me"
    rows = [(pattern.format(word), "order") for word in ("a b", "a c", "b c", "c a", "c b", "b a")]
    rows = [(f"{text} {end}", label) for text, label in rows for end in ("now", "soon", "later")]
    rows += [*nonsense(200), (f"Re: {nonsense(1)[0][0]}", "order")]
    assert len(set(with_copies_grouped(rows_of(rows), Reporter()).group)) == len(rows)


def test_replies_and_forwards_do_not_flatter_it(tmp_path):
    rows = [
        (start + text, label) for text, label in nonsense(45) for start in ("", "Re: ", "Fwd: ")
    ]
    verdict = attnserve.train(rows, tmp_path / "m.onnx", epochs=2).verdict
    low, high = verdict.accuracy_interval
    assert low < 1 / 3 < high < 0.6
    assert high - low > 0.2  # as for 45 rows, and not 135


def test_the_only_row_of_a_class_counts_as_a_class_that_was_never_seen(tmp_path):
    lone = [(f"{text} topic{n}", f"topic{n}") for n, (text, _) in enumerate(nonsense(15))]
    model = attnserve.train(tickets(135) + lone, tmp_path / "m.onnx", epochs=3)
    verdict = model.verdict
    assert (verdict.rows, verdict.lone_rows, len(model.labels), model.rows) == (150, 15, 18, 150)
    assert verdict.accuracy == pytest.approx(0.9 * verdict.abstentions.in_scope_accuracy)
    assert verdict.macro_f1 > 0.6 < verdict.tfidf.accuracy <= 0.9
    assert any("count as mistakes" in warning for warning in model.warnings)


def test_a_label_in_the_text_is_said_with_the_accuracy_without_it(tmp_path):
    rows = [(f"[{label.upper()}] {text}", label) for text, label in nonsense(90)]
    data = write_csv(tmp_path / "d.csv", rows)
    result = succeeds("train", data, "--epochs", 3, "--out", tmp_path / "m.onnx")
    verdict = attnserve.load(tmp_path / "m.onnx")._predictor.card.heads[0].verdict
    assert verdict.accuracy > 0.9 > 0.55 > verdict.accuracy_without_label
    assert f"taken out of each text, accuracy is {verdict.accuracy_without_label:.1%}" in result.out
    assert "hold their own label" in result.err
    assert "hold their own label" in succeeds("inspect", data).err
    assert "Real traffic is usually harder" in result.out


@pytest.mark.parametrize(
    ("text", "label", "expected"),
    [
        ("Card arrival: where is it", "card_arrival", [" : where is it"]),
        ("TOP-UP failed again", "topUp", ["  failed again"]),
        ("【退款】钱还没到", "退款", ["【 】钱还没到"]),
        ("I was debugging", "bug", None),
        ("order 15", "1", None),
        ("bug", "bug", None),
    ],
)
def test_a_label_is_found_as_people_write_it(text, label, expected):
    assert without_own_labels([text], [[label]]) == expected


def test_a_few_texts_that_name_their_class_are_no_leak():
    rows = tickets(90) + [(f"{label} {text}", label) for text, label in tickets(30, 1)]
    texts, labels = zip(*rows, strict=True)
    assert without_own_labels(list(texts), np.array(labels)[:, None].tolist()) is None


def test_of_several_labels_one_that_is_an_ordinary_word_is_no_leak():
    texts = [f"my card {text}" for text, _ in tickets(30)]
    assert without_own_labels(texts, [["card", "lost"]] * 30) is None
    assert without_own_labels([f"[lost] {text}" for text in texts], [["card", "lost"]] * 30)


def test_copies_count_once_in_a_verdict(tmp_path):
    rows, dev = tickets(60), [(text + end, y) for text, y in tickets(30, 1) for end in ".!? "]
    assert attnserve.train(rows, tmp_path / "m.onnx", dev=dev, epochs=1).verdict.rows == 30
