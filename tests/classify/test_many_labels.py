"""With thousands of labels, memory must follow the reply's size, and not tokens times labels."""

import math
import tracemalloc

import pytest

import attnserve
from attnserve.export._export import export
from tests.helpers import random_checkpoint, tickets

LONG = " ".join(text for text, _ in tickets(1500))


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    path = tmp_path_factory.mktemp("wide") / "wide.onnx"
    checkpoint = random_checkpoint(classes=2000)
    checkpoint.classifier.heads[
        0
    ].output.bias.data.zero_()  # or one label would win in every window
    export(checkpoint, path)
    return attnserve.load(path, device="cpu")


@pytest.mark.parametrize("explain", [False, True])
def test_a_long_text_keeps_no_contribution_for_other_labels(wide, monkeypatch, explain):
    # ONNX Runtime's own arrays are not traced, so they are swapped for copies, which are.
    session = wide._predictor.session
    run = session.run
    monkeypatch.setattr(session, "run", lambda *given: [part.copy() for part in run(*given)])
    tracemalloc.start()
    wide.classify(LONG, explain=explain)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * 4 * 2000 * len(LONG.split())


@pytest.mark.parametrize("likely", [1, 8])
def test_windows_that_favour_other_labels_still_speak_for_the_texts(wide, monkeypatch, likely):
    monkeypatch.setattr("attnserve._classify.job._LIKELY_LABELS", likely)
    versus = wide.labels[7]
    result = wide.classify(LONG[:3000], top_k=2000, versus=versus)
    named = wide.classify(LONG[:3000], target=result.label, versus=versus)
    assert len({wide.classify(LONG[at : at + 80]).label for at in range(0, 3000, 80)}) > 1
    contributions = [token.contribution for token in result.tokens]
    assert contributions == pytest.approx([t.contribution for t in named.tokens], abs=1e-5)
    logs = {score.label: math.log(score.score) for score in result.scores}
    evidence = result.bias + sum(contributions)
    assert evidence == pytest.approx(logs[result.label] - logs[versus], abs=1e-3)
