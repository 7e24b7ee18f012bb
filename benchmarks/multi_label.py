"""`train --multi-label` against a linear SVM for each label, on TF-IDF and on the frozen base."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import attnserve
from attnserve._data.examples import Examples
from attnserve._evaluate.metrics import macro_f1, micro_f1
from benchmarks import base_peers, common, peers

_BASE = "sentence-transformers/all-MiniLM-L6-v2"
_SET, _OURS = "nlupp_banking", {"small": {}, "base": {"base": _BASE}}


def _splits(data: Path, name: str) -> list[Examples]:
    return [common.read_split(data, name, split, multi_label=True) for split in ("train", "test")]


def _ours(data: Path, name: str, options: dict, out: Path) -> common.Figures:
    train, test = map(common.pairs, _splits(data, name))
    found = attnserve.evaluate(attnserve.train(train, out, multi_label=True, **options), test)
    unfamiliar = found.abstentions.unfamiliar / found.rows
    return {"micro": found.micro_f1, "macro": found.macro_f1, "unfamiliar": unfamiliar}


def _frozen_features(fit: list[str], apply: list[str]) -> dict[str, tuple]:
    return {"frozen": tuple(base_peers.embeddings(_BASE, texts) for texts in (fit, apply))}


def _peer(data: Path, name: str, features: Callable, _: Path) -> common.Figures:
    """Its features, its penalty and one threshold are chosen on held-out rows."""
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.svm import LinearSVC

    train, test = _splits(data, name)
    (rest, held_out), classes = peers.tuning_split(train), train.classes

    def margins(pair: tuple, rows: Examples, c: float) -> np.ndarray:
        svm = OneVsRestClassifier(LinearSVC(C=c, random_state=0, tol=1e-2))
        return svm.fit(pair[0], rows.truth(classes)).decision_function(pair[1])

    _, kind, c, threshold = max(
        (micro_f1(held_out.truth(classes), found > threshold), kind, c, threshold)
        for kind, pair in features(rest.texts, held_out.texts).items()
        for c in (0.1, 0.5, 2, 8)
        for found in [margins(pair, rest, c)]
        for threshold in np.arange(-8, 3) / 10
    )
    given = margins(features(train.texts, test.texts)[kind], train, c) > threshold
    truth = test.truth(classes)
    return {"micro": micro_f1(truth, given), "macro": macro_f1(truth, given)}


def main() -> None:
    options = common.arguments(__doc__).parse_args()
    runs = {f"{_SET}-{x}": partial(_ours, options.data, _SET, _OURS[x]) for x in _OURS}
    for peer, features in (("tfidf", peers.tfidf_features), ("frozen", _frozen_features)):
        runs[f"{_SET}-{peer}"] = partial(_peer, options.data, _SET, features)
    found = common.each_remembered(options, "multi_label", runs)
    common.print_table(
        ["Run", "Micro F1", "Macro F1", "Unfamiliar"],
        [[run, *(f"{100 * share:.1f}" for share in found[run].values())] for run in found],
    )


if __name__ == "__main__":
    main()
