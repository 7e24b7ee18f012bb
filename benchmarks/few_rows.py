"""Accuracy from few rows, with and without a base, against the peers on the same rows."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from statistics import mean

import numpy as np

from attnserve._data.classes import class_names
from attnserve._data.examples import Examples
from attnserve._runtime.loading import open_predictor
from benchmarks import base_peers, common, peers
from benchmarks.common import cut_rows

SETS = ("banking77", "sst2", "ag_news", "toutiao", "waimai_10k")
_SETFIT_SETS = SETS[:2]  # on the longer texts of the next it takes over half an hour
_TEST_ROWS = 3080  # all of Banking77's
# Accuracy on Banking77's 5- and 10-shot splits, as the papers report it.
_PUBLISHED = {
    "train_5": {"RoBERTa": 74.0, "CPFT": 80.9, "ICDA": 84.0},
    "train_10": {"RoBERTa": 84.3, "CPFT": 87.2, "ICDA": 89.8},
}
KINDS = {"base": ["--base", "auto"], "small": []}


@cache
def held_back(data: Path, name: str) -> Examples:
    return cut_rows(common.read_split(data, name, "test"), _TEST_ROWS)


@cache
def _test_embeddings(data: Path, name: str, base: str) -> np.ndarray:
    return base_peers.embeddings(base, held_back(data, name).texts)


@dataclass
class Case:
    data: Path
    work: Path
    name: str
    cut: str

    @cached_property
    def train(self) -> Examples:
        if self.cut in _PUBLISHED:
            return common.read_split(self.data, self.name, self.cut)
        return cut_rows(common.read_split(self.data, self.name, "train"), int(self.cut))

    @property
    def test(self) -> Examples:
        return held_back(self.data, self.name)

    def model(self, kind: str = "base") -> Path:
        return self.work / f"{self.name}-{self.cut}-{kind}.onnx"

    @cached_property
    def base(self) -> str:
        return open_predictor(self.model(), "cpu").card.base.name

    def training(self, kind: str = "base") -> common.Figures:
        model = self.model(kind)
        rows = common.write_rows(model.with_suffix(".jsonl"), self.train.texts, self.train.labels)
        cost = common.run_attnserve("train", rows, *KINDS[kind], "--out", model)
        return cost | {"mb": model.stat().st_size / 1e6}

    def scores(self, kind: str = "base") -> common.Figures:
        scores = common.scores_of(self.model(kind), self.test)
        verdict = open_predictor(self.model(kind), "cpu").card.heads[0].verdict.accuracy
        return {"accuracy": scores["accuracy"], "ece": scores["ece"], "verdict": verdict}

    def rows(self, with_names: bool) -> Examples:
        """attnserve learns each class's name as one more row, so the peers are tried that way."""
        names = class_names(self.train.classes) if with_names else {}
        return Examples([*self.train.texts, *names.values()], [*self.train.labels, *names])

    def judged(self, predicted: list[str]) -> common.Figures:
        return {"accuracy": common.score("accuracy", self.test.labels, predicted)}

    def frozen(self, with_names: bool) -> common.Figures:
        rows = self.rows(with_names)
        model = base_peers.linear_model(base_peers.embeddings(self.base, rows.texts), rows.labels)
        return self.judged(model.predict(_test_embeddings(self.data, self.name, self.base)))

    def tfidf(self, with_names: bool) -> common.Figures:
        peer = peers.tfidf_svm_with_names if with_names else peers.tfidf_svm
        return self.judged(peer(self.train, self.test.texts, partial(common.score, "accuracy"))[0])

    def setfit(self, iterations: int) -> common.Figures:
        rows = self.rows(with_names=True)
        predicted, seconds = base_peers.setfit(self.base, rows, self.test.texts, iterations)
        return self.judged(predicted) | {"seconds": seconds}


def _steps(case: Case, iterations: int) -> dict[str, Callable[[], common.Figures]]:
    steps = {"training-base": case.training, "base": case.scores}
    if case.cut in _PUBLISHED:
        return steps
    steps["training-small"] = partial(case.training, "small")
    steps["small"] = partial(case.scores, "small")
    for name, peer in (("frozen", case.frozen), ("tfidf", case.tfidf)):
        steps |= {name: partial(peer, False), f"{name}-names": partial(peer, True)}
    if case.cut == "200" and case.name in _SETFIT_SETS:
        steps["setfit"] = partial(case.setfit, iterations)
    return steps


# Each table's columns: a heading, the step, its figure, a scale and a format.
_TABLES = {
    "Accuracy": [
        ("On a base", "base", "accuracy", 100, ".1f"),
        ("Frozen base", "frozen", "accuracy", 100, ".1f"),
        ("With class names", "frozen-names", "accuracy", 100, ".1f"),
        ("Small", "small", "accuracy", 100, ".1f"),
        ("TF-IDF + SVM", "tfidf", "accuracy", 100, ".1f"),
        ("With class names", "tfidf-names", "accuracy", 100, ".1f"),
    ],
    "Against SetFit": [
        ("On a base", "base", "accuracy", 100, ".1f"),
        ("SetFit", "setfit", "accuracy", 100, ".1f"),
        ("Our seconds", "training-base", "seconds", 1, ".0f"),
        ("SetFit's", "setfit", "seconds", 1, ".0f"),
    ],
    "What train foretold": [
        ("On a base", "base", "verdict", 100, ".1f"),
        ("Test accuracy", "base", "accuracy", 100, ".1f"),
        ("ECE", "base", "ece", 1, ".3f"),
        ("Small", "small", "verdict", 100, ".1f"),
        ("Test accuracy", "small", "accuracy", 100, ".1f"),
        ("ECE", "small", "ece", 1, ".3f"),
    ],
    "Cost": [
        (f"{kind}: {heading}", f"training-{kind}", figure, 1, ",.0f")
        for kind in KINDS
        for heading, figure in (("CPU s", "cpu_seconds"), ("peak MB", "peak_mb"), ("file MB", "mb"))
    ],
}


def _print_tables(cut: str, results: dict[str, dict[str, common.Figures | None]]) -> None:
    for title, columns in _TABLES.items():
        table = {
            name: [scale * found[step][figure] for _, step, figure, scale, _ in columns]
            for name, found in results.items()
            if all(found.get(step) for _, step, *_ in columns)
        }
        if table:
            table["Mean"] = list(map(mean, zip(*table.values(), strict=True)))
            shapes = [shape for *_, shape in columns]
            rows = [[name, *map(format, figures, shapes)] for name, figures in table.items()]
            common.print_table(
                [f"{title}, {cut} rows", *(heading for heading, *_ in columns)], rows
            )


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--setfit-iterations", type=int, default=10)
    options = parser.parse_args()
    work = options.work / "few_rows"
    cases = [Case(options.data, work, name, cut) for cut in ("200", "1000") for name in SETS]
    cases += [Case(options.data, work, "banking77", cut) for cut in _PUBLISHED]
    steps = [
        (case, step, measure)
        for case in cases
        for step, measure in _steps(case, options.setfit_iterations).items()
    ]
    results: dict[str, dict] = {}
    # Trainings first, while this process is small: a child's peak memory starts at its parent's.
    for case, step, measure in sorted(steps, key=lambda s: not s[1].startswith("training")):
        run = f"{case.name}-{case.cut}-{step}"
        wanted = measure if re.search(options.only, run) else None
        found = results.setdefault(case.cut, {}).setdefault(case.name, {})
        found[step] = common.remembered(work / f"{run}.json", wanted)
    for cut, by_set in results.items():
        if cut not in _PUBLISHED:
            _print_tables(cut, by_set)
    for cut, papers in _PUBLISHED.items():
        if ours := results[cut]["banking77"]["base"]:
            row = [f"{100 * ours['accuracy']:.1f}", *papers.values()]
            common.print_table([cut, "attnserve", *papers], [["banking77", *row]])


if __name__ == "__main__":
    main()
