"""How many of 15 labels, flipped among 300 rows of 20 classes, `audit` ranks in its top 20."""

import random
from functools import partial
from pathlib import Path
from statistics import mean

import numpy as np

import attnserve
from benchmarks import common, peers

_CLASSES, _ROWS_A_CLASS, _FLIPPED, _TOP, _DRAWS = 20, 15, 15, 20, 5


def planted(data: Path, draw: int) -> tuple[list[tuple[str, str]], set[int]]:
    """Rows of Banking77's training set, and the indices of those with a wrong label."""
    chance, rows = random.Random(draw), common.pairs(common.read_split(data, "banking77", "train"))
    classes = chance.sample(sorted({label for _, label in rows}), _CLASSES)
    rows = [
        row
        for label in classes
        for row in chance.sample([row for row in rows if row[1] == label], _ROWS_A_CLASS)
    ]
    flipped = chance.sample(range(len(rows)), _FLIPPED)
    for row in flipped:
        text, label = rows[row]
        rows[row] = text, chance.choice([other for other in classes if other != label])
    return rows, set(flipped)


def _audit(rows: list[tuple[str, str]]) -> list[int]:
    return [suspect.place - 1 for suspect in attnserve.audit(rows).suspects]


def _out_of_fold(rows: list[tuple[str, str]]) -> list[int]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    texts, labels = map(list, zip(*rows, strict=True))
    features, _ = peers.tfidf_features(texts, texts[:1])["words and characters"]
    truth = np.unique(labels, return_inverse=True)[1]
    found = cross_val_predict(LogisticRegression(C=30), features, truth, method="predict_proba")
    return found[np.arange(len(rows)), truth].argsort().tolist()


_RANKERS = {"small": _audit, "tfidf": _out_of_fold}


def _found(data: Path, draw: int, ranker: str, _: Path) -> common.Figures:
    rows, flipped = planted(data, draw)
    return {"found": len(flipped.intersection(_RANKERS[ranker](rows)[:_TOP]))}


def main() -> None:
    options = common.arguments(__doc__).parse_args()
    for ranker in _RANKERS:
        runs = {f"{ranker}-{n}": partial(_found, options.data, n, ranker) for n in range(_DRAWS)}
        results = common.each_remembered(options, "wrong_labels", runs)
        if counts := [figures["found"] for figures in results.values()]:
            print(f"{ranker}: {mean(counts):.1f} of {_FLIPPED}, from {counts}")


if __name__ == "__main__":
    main()
