"""Long texts on a base."""

import random

import numpy as np
import pytest

import attnserve
from attnserve._system.reporter import Reporter
from attnserve._train.tfidf import opening_decides
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._networks.base_embedding import TABLE_ROWS
from tests.bases import tiny_base
from tests.helpers import CUES, FILLER, rows_of, succeeds, tickets, write_csv


def reports(count, place, seed=0):
    """Tickets at this place among 200 words that say nothing."""
    chance, rows = random.Random(seed), []
    for text, label in tickets(count, seed, {label: cues[:2] for label, cues in CUES.items()}):
        words = chance.choices(FILLER[:4], k=200)
        words.insert(place, text)
        rows.append((" ".join(words), label))
    return rows


def test_the_opening_is_trusted_only_where_it_decides():
    assert opening_decides(rows_of(reports(90, 0)), 80, Reporter())
    assert not opening_decides(rows_of(reports(90, 150)), 80, Reporter())
    shuffled = [(text, "abc"[len(text) % 3]) for text, _ in reports(90, 0)]
    assert not opening_decides(rows_of(shuffled), 80, Reporter()), "nothing decides these"


@pytest.mark.parametrize(
    ("place", "reach", "arch"), [(0, 40, "textrnn-att"), (150, None, "mixed-attention")]
)
def test_attention_finds_the_word_that_matters(place, reach, arch, tmp_path):
    rows = [*reports(90, place), ("zq " + reports(1, place)[0][0], "billing")]
    options = {"base": tiny_base(tmp_path / "tiny"), "dev": reports(30, place, 1), "arch": arch}
    model = attnserve.train(rows, tmp_path / "m.onnx", **options)
    assert model._predictor.card.architecture.reach == reach
    assert model.verdict.accuracy > 0.9

    text, label = reports(1, place, seed=2)[0]
    found = model.explain(text, occlusion=True)
    most = int(np.argmax([token.attention for token in found.tokens]))
    assert found.tokens[most].text in CUES[label]
    for index in (most, 190):  # the second is in a later window
        rest = " ".join(token.text for n, token in enumerate(found.tokens) if n != index)
        [without] = (s.score for s in model.classify(rest).scores if s.label == found.label)
        assert found.occlusion[index] == pytest.approx(found.score - without, abs=1e-4)

    checkpoint = Checkpoint.load(model.checkpoint)
    [only_once] = checkpoint.vocabulary.windows(model._predictor.tokenize("zq"))
    table = checkpoint.classifier.embedding.table
    assert table.any()
    assert not table[only_once.codes.ids[1:-1] % TABLE_ROWS].any()


def test_a_base_is_not_recommended_for_them(tmp_path):
    data = write_csv(tmp_path / "d.csv", reports(30, 0))
    assert "--base" not in succeeds("train", data, "--out", tmp_path / "m.onnx", "--epochs", 1).out
