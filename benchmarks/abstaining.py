"""How well `familiarity` tells off-topic text, what it costs, and whether a threshold holds."""

import random
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean, median

import numpy as np

import attnserve
from attnserve._classify.job import results_for
from attnserve._classify.options import Options
from attnserve._classify.work import finish
from attnserve._data.examples import Examples
from attnserve._runtime.loading import open_content
from attnserve._runtime.session import Runtime
from attnserve.export._export import verified_bytes
from attnserve.models._checkpoint import Checkpoint
from benchmarks import base_peers, common, peers
from benchmarks.accuracy import cut_rows
from benchmarks.few_rows import SETS

_ROWS_A_CLASS, _DRAWS, _TEST_ROWS = 10, 3, 3080
_BASES = {"small": None, "base": "auto"}
_KINDS = ("Held-out classes", "Other sets")


def _draw(data: Path, draw: int) -> tuple[Examples, list[list[str]]]:
    """Rows of three quarters of Banking77's classes; and real texts, then those of each kind."""
    chance, rows = random.Random(draw), common.pairs(common.read_split(data, "banking77", "train"))
    known = set(chance.sample(sorted({label for _, label in rows}), 58))
    rows = [
        row
        for label in sorted(known)
        for row in chance.sample([row for row in rows if row[1] == label], _ROWS_A_CLASS)
    ]
    test = common.pairs(common.read_split(data, "banking77", "test"))
    sides = [[text for text, label in test if (label in known) == real] for real in (True, False)]
    other = (common.read_split(data, name, "test").texts for name in ("sst2", "ag_news"))
    sides.append([text for texts in other for text in chance.sample(texts, 400)])
    return Examples(*map(list, zip(*rows, strict=True))), sides


def _off_topic(data: Path, draw: int, base: str | None, out: Path) -> common.Figures:
    from sklearn.metrics import roc_auc_score
    from sklearn.preprocessing import normalize

    train, sides = _draw(data, draw)
    texts, side = sum(sides, []), np.repeat(range(3), list(map(len, sides)))  # noqa: RUF017
    model = attnserve.train(common.pairs(train), out, base=base, seed=draw)
    results = model.classify_many(texts, explain=False)
    if base:
        name = model._predictor.card.base["name"]
        learned, asked = (base_peers.embeddings(name, some) for some in (train.texts, texts))
    else:
        learned, asked = peers.tfidf_features(train.texts, texts)["words and characters"]
    members = np.equal.outer(train.classes, train.labels)
    peer = base_peers.linear_model(learned, train.labels)
    scores = {
        "Familiarity": [result.familiarity for result in results],
        "Our top score": [result.score for result in results],
        "Peer's top probability": peer.predict_proba(asked).max(1),
        "Peer's nearest centroid": (normalize(asked) @ normalize(members @ learned).T).max(1),
    }
    figures = {
        kind: {
            name: roc_auc_score(side[rows] == 0, np.array(values)[rows])
            for name, values in scores.items()
        }
        for number, kind in enumerate(_KINDS, 1)
        for rows in [np.isin(side, (0, number))]
    }
    flagged = np.array([result.abstain == "unfamiliar" for result in results])
    return figures | {"flagged": [flagged[side == number].mean() for number in range(3)]}


def _threshold(data: Path, name: str, cut: str, base: str | None, out: Path) -> common.Figures:
    train = cut_rows(common.read_split(data, name, "train"), cut)
    test = cut_rows(common.read_split(data, name, "test"), str(_TEST_ROWS))
    model = attnserve.train(common.pairs(train), out, base=base, target_accuracy=0.95)
    found = attnserve.evaluate(model, common.pairs(test))
    return vars(found.abstentions) | {"rows": found.rows, "of_all": found.accuracy}


def _cost(data: Path, out: Path) -> common.Figures:
    """From text to JSON on one core, turn about with the same network but nothing to decide."""
    whole = out.with_name("threshold-small-banking77-1000.onnx")
    checkpoint = Checkpoint.load(whole.with_suffix(".checkpoint"))
    checkpoint.classifier.prototypes = None
    bare = verified_bytes(replace(checkpoint, card=replace(checkpoint.card, decision={})), out)
    models = [
        open_content(content, out, Runtime("cpu", 1)) for content in (whole.read_bytes(), bare)
    ]
    texts, figures = common.read_split(data, "banking77", "test").texts, {}
    for size in (1, 64):
        ratios = []
        for turn in range(200):
            seconds, first = {}, 64 * turn % 3000
            for model in models[:: 1 if turn % 2 else -1]:
                started = time.perf_counter()
                for start in range(first, first + 64, size):
                    finish(results_for(model, texts[start : start + size], Options()).json())
                seconds[model] = time.perf_counter() - started
            ratios.append(1 - seconds[models[1]] / seconds[models[0]])
        figures[f"{size} a batch"] = median(ratios)
    return figures


def _percent(*shares: float | None) -> list[str]:
    return ["-" if share is None else f"{100 * share:.1f}" for share in shares]


def main() -> None:
    options = common.arguments(__doc__).parse_args()
    data, runs, cases = options.data, {}, [(name, "1000") for name in SETS]
    for kind, base in _BASES.items():
        for draw in range(_DRAWS):
            runs[f"off-topic-{kind}-{draw}"] = partial(_off_topic, data, draw, base)
        for name, cut in cases[:2] if base else [*cases, ("banking77", "full"), ("sst2", "full")]:
            runs[f"threshold-{kind}-{name}-{cut}"] = partial(_threshold, data, name, cut, base)
    found = common.each_remembered(options, "abstaining", runs | {"cost": partial(_cost, data)})

    for kind in _BASES:
        if draws := [found[run] for run in found if run.startswith(f"off-topic-{kind}")]:
            names, flagged = list(draws[0][_KINDS[0]]), np.mean([d["flagged"] for d in draws], 0)
            rows = [
                [side, *(f"{mean(d[side][n] for d in draws):.3f}" for n in names), *_percent(share)]
                for side, share in zip(_KINDS, flagged[1:], strict=True)
            ]
            rows.append(["Real texts", *[""] * len(names), *_percent(flagged[0])])
            common.print_table([f"AUROC, {kind}", *names, "Unfamiliar, %"], rows)
    common.print_table(
        ["Model", "Accuracy", "Threshold", "Unfamiliar", "Answered", "Their accuracy"],
        [
            [
                run,
                *_percent(figures["of_all"]),
                figures["min_score"] or "none",
                *_percent(figures["unfamiliar"] / figures["rows"]),
                *_percent(figures["answered"], figures["accuracy"]),
            ]
            for run, figures in found.items()
            if run.startswith("threshold")
        ],
    )
    if cost := found.get("cost"):
        common.print_table(["", *cost], [["Throughput lost, %", *_percent(*cost.values())]])


if __name__ == "__main__":
    main()
