"""`attnserve train --base auto` against its peers on the same rows, and its cost."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from statistics import mean

import numpy as np

from attnserve._data.examples import Examples
from attnserve._runtime.loading import open_predictor
from benchmarks import base_peers, common, peers
from benchmarks.accuracy import cut_rows, score

ENGLISH_SETS = ("banking77", "sst2", "ag_news")
SETS = (*ENGLISH_SETS, "toutiao", "waimai_10k")
_TEST_ROWS = 3080  # all of Banking77's
# Accuracy on Banking77's 5- and 10-shot splits, as the papers report it.
_PUBLISHED = {
    "train_5": {"RoBERTa": 74.0, "CPFT": 80.9, "ICDA": 84.0},
    "train_10": {"RoBERTa": 84.3, "CPFT": 87.2, "ICDA": 89.8},
}
_accuracy = partial(score, "accuracy")


@cache
def held_back(data: Path, name: str) -> Examples:
    return cut_rows(common.read_split(data, name, "test"), str(_TEST_ROWS))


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
        return cut_rows(common.read_split(self.data, self.name, "train"), self.cut)

    @property
    def test(self) -> Examples:
        return held_back(self.data, self.name)

    def model(self, arch: str = "textrnn-att") -> Path:
        return self.work / f"{self.name}-{self.cut}-{arch}.onnx"

    @cached_property
    def base(self) -> str:
        return open_predictor(self.model(), "cpu").card.base.name

    def training(self, arch: str = "textrnn-att") -> common.Figures:
        model = self.model(arch)
        rows = common.write_rows(model.with_suffix(".jsonl"), self.train.texts, self.train.labels)
        cost = common.run_attnserve("train", rows, "--base", "auto", "--arch", arch, "--out", model)
        return cost | {"mb": model.stat().st_size / 1e6}

    def attnserve(self, arch: str = "textrnn-att") -> common.Figures:
        scores = common.scores_of(self.model(arch), self.test)
        verdict = open_predictor(self.model(arch), "cpu").card.heads[0].verdict.accuracy
        return {"accuracy": scores["accuracy"], "ece": scores["ece"], "verdict": verdict}

    def frozen(self, with_names: bool = False) -> common.Figures:
        from attnserve._data.classes import class_names

        classes = sorted(set(self.train.labels))
        names = class_names(classes) if with_names else {}
        model = base_peers.linear_model(
            base_peers.embeddings(self.base, [*self.train.texts, *names.values()]),
            self.train.labels + list(names),
        )
        predicted = model.predict(_test_embeddings(self.data, self.name, self.base))
        return {"accuracy": _accuracy(self.test.labels, predicted), "setting": model.best_params_}

    def tfidf(self) -> common.Figures:
        predicted, setting = peers.tfidf_svm(self.train, self.test.texts, _accuracy)
        return {"accuracy": _accuracy(self.test.labels, predicted), "setting": setting}

    def setfit(self, iterations: int) -> common.Figures:
        predicted, seconds = base_peers.setfit(self.base, self.train, self.test.texts, iterations)
        return {"accuracy": _accuracy(self.test.labels, predicted), "seconds": seconds}


def _steps(case: Case, iterations: int) -> dict[str, Callable[[], common.Figures]]:
    steps = {"training": case.training, "attnserve": case.attnserve}
    if case.cut != "full":
        steps |= {"tfidf": case.tfidf, "frozen": case.frozen, "names": partial(case.frozen, True)}
    if case.cut == "200":
        steps["training-mixed"] = partial(case.training, "mixed-attention")
        steps["mixed"] = partial(case.attnserve, "mixed-attention")
    if case.cut == "200" and case.name in ENGLISH_SETS:
        steps["setfit"] = partial(case.setfit, iterations)
    return steps


# Each table's columns: a heading, the step, its figure, a scale and a format.
_TABLES = {
    "Accuracy": [
        ("attnserve", "attnserve", "accuracy", 100, ".1f"),
        ("Frozen base", "frozen", "accuracy", 100, ".1f"),
        ("With class names", "names", "accuracy", 100, ".1f"),
        ("TF-IDF + SVM", "tfidf", "accuracy", 100, ".1f"),
        ("Our verdict", "attnserve", "verdict", 100, ".1f"),
        ("Our ECE", "attnserve", "ece", 1, ".3f"),
    ],
    "Against SetFit": [
        ("attnserve", "attnserve", "accuracy", 100, ".1f"),
        ("SetFit", "setfit", "accuracy", 100, ".1f"),
        ("Our seconds", "training", "seconds", 1, ".0f"),
        ("SetFit's", "setfit", "seconds", 1, ".0f"),
    ],
    "By architecture": [
        ("TextRNNAtt", "attnserve", "accuracy", 100, ".1f"),
        ("Mixed attention", "mixed", "accuracy", 100, ".1f"),
    ],
    "Cost": [
        ("Seconds", "training", "seconds", 1, ".0f"),
        ("Peak MB", "training", "peak_mb", 1, ",.0f"),
        ("File MB", "training", "mb", 1, ".0f"),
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
    cases += [Case(options.data, work, "banking77", cut) for cut in (*_PUBLISHED, "full")]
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
        _print_tables(cut, by_set)
    for cut, papers in _PUBLISHED.items():
        if ours := results[cut]["banking77"]["attnserve"]:
            row = [f"{100 * ours['accuracy']:.1f}", *papers.values()]
            common.print_table([cut, "attnserve", *papers], [["banking77", *row]])
    if whole := results["full"]["banking77"]["attnserve"]:
        print(f"All of Banking77: {100 * whole['accuracy']:.2f}")


if __name__ == "__main__":
    main()
