import numpy as np
import pytest

import attnserve
from tests.helpers import CUES, tickets

ANIMALS = {"animals": ["zebra", "zebras"]}
HELD_OUT = tickets(150, seed=9)


def labels(model, rows, **options):
    return [
        x.label for x in model.classify_many([row[0] for row in rows], explain=False, **options)
    ]


def share_right(model, rows):
    results = model.classify_many([text for text, _ in rows], explain=False)
    return np.mean(
        [x.label == y and not x.abstain for x, (_, y) in zip(results, rows, strict=True)]
    )


def assert_adds_up(model, text, **options):
    """Also for a text of several windows."""
    for given in (text, f"{text} " * 300):
        result = model.classify(given, top_k=100, **options)
        logs = {entry.label: np.log(entry.score) for entry in result.scores}
        wanted = logs[result.target] - np.mean(list(logs.values()))
        if result.labels is not None:
            wanted = logs[result.target] - np.log1p(-np.exp(logs[result.target]))
        total = result.bias + sum(token.contribution for token in result.tokens)
        assert total == pytest.approx(wanted, abs=1e-3)
        assert sum(token.attention for token in result.tokens) == pytest.approx(1, abs=1e-3)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "new.onnx"


@pytest.fixture(scope="session")
def based(on_a_base):
    model = attnserve.load(on_a_base / "base-rnn.onnx")
    assert model.labels == tuple(CUES)
    return model
