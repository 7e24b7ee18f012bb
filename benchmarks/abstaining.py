"""How well `familiarity` tells off-topic text in a field of many classes, and what it costs."""

import random
import time
from collections.abc import Callable
from contextlib import ExitStack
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
from attnserve._runtime.decision import Decision
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.session import Runtime
from attnserve.export._export import export
from attnserve.models._checkpoint import Checkpoint
from benchmarks import base_peers, common, peers, servers
from benchmarks.accuracy import cut_rows

_ROWS_A_CLASS, _DRAWS = 10, 3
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
    return common.examples_of(rows), sides


def _off_topic(data: Path, draw: int, base: str | None, out: Path) -> common.Figures:
    from sklearn.metrics import roc_auc_score
    from sklearn.preprocessing import normalize

    train, sides = _draw(data, draw)
    texts, side = sum(sides, []), np.repeat(range(3), list(map(len, sides)))  # noqa: RUF017
    model = attnserve.train(common.pairs(train), out, base=base, seed=draw)
    results = model.classify_many(texts, explain=False)
    if base:
        name = model._predictor.card.base.name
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


def _cost(data: Path, out: Path) -> common.Figures:
    """On one core, turn about with the same network but nothing to decide. Needs wrk."""
    train = common.pairs(cut_rows(common.read_split(data, "banking77", "train"), "1000"))
    checkpoint = Checkpoint.load(attnserve.train(train, out, target_accuracy=0.9).checkpoint)
    paths = [out, out.with_stem("bare")]
    checkpoint.classifier.heads[0].prototypes = None
    bare = checkpoint.card.with_head(0, decision=Decision(checkpoint.card.heads[0].question))
    export(replace(checkpoint, card=bare), paths[1])
    texts = common.read_split(data, "banking77", "test").texts
    bodies = servers.write_bodies(out.with_suffix(".jsonl"), ({"text": text} for text in texts))

    def lost(rates: list[Callable[[int], float]], turns: int) -> float:
        taken = [{r: r(turn) for r in rates[:: 1 if turn % 2 else -1]} for turn in range(turns)]
        return 1 - median(pair[rates[0]] / pair[rates[1]] for pair in taken)

    def in_process(predictor: Predictor, size: int, turn: int) -> float:
        first, started = 64 * turn % 3000, time.perf_counter()
        for start in range(first, first + 64, size):
            finish(results_for(predictor, texts[start : start + size], Options()).json())
        return 1 / (time.perf_counter() - started)

    with ExitStack() as stack:
        both = [stack.enter_context(servers.started([*servers.ATTNSERVE, p])) for p in paths]
        figures = {"Served": lost([lambda _, s=s: s.load(bodies, 64, 1)["rate"] for s in both], 41)}
    predictors = [open_predictor(path, Runtime("cpu", 1)) for path in paths]
    for size in (64, 1):
        rates = [partial(in_process, predictor, size) for predictor in predictors]
        figures[f"In process, {size} a batch"] = lost(rates, 200)
    return figures


def _percent(*shares: float | None) -> list[str]:
    return ["-" if share is None else f"{100 * share:.1f}" for share in shares]


def main() -> None:
    options = common.arguments(__doc__).parse_args()
    data, runs = options.data, {}
    for kind, base in _BASES.items():
        for draw in range(_DRAWS):
            runs[f"off-topic-{kind}-{draw}"] = partial(_off_topic, data, draw, base)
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
    if cost := found.get("cost"):
        common.print_table(["", *cost], [["Throughput lost, %", *_percent(*cost.values())]])


if __name__ == "__main__":
    main()
