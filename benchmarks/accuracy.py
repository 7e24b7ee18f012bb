"""`attnserve train` with no options, against TF-IDF + SVM and fastText on the same rows."""

import random
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from statistics import mean

from attnserve._data.examples import Examples
from benchmarks import common, peers

SETS = ("imdb", "toutiao", "banking77", "sst2", "ag_news", "waimai_10k")
# The cut of the training rows, the sets that it is made of, and the figure that judges it.
CUTS = {
    "full": (SETS, "accuracy"),
    "1000": (SETS[1:], "accuracy"),
    "200": (SETS[1:], "accuracy"),
    "real": (("sofmattress",), "accuracy"),  # all of its rows, and the test queries in its scope
    "imbalanced": (("sst2", "ag_news", "waimai_10k"), "macro_f1"),
}
PEERS = {
    "tfidf": peers.tfidf_svm,
    "names": peers.tfidf_svm_with_names,
    "fasttext": peers.fasttext_classifier,
}


def cut_rows(examples: Examples, cut: str) -> Examples:
    rows = list(zip(examples.texts, examples.labels, strict=True))
    random.Random(0).shuffle(rows)
    if cut == "imbalanced":
        # Every second class keeps one row for each twenty of the largest class.
        counts = Counter(examples.labels)
        room = {label: max(counts.values()) // 20 for label in sorted(counts)[1::2]}
        kept = Counter()
        rows = [
            row
            for row in rows
            if not kept.update([row[1]]) and kept[row[1]] <= room.get(row[1], len(rows))
        ]
    elif cut.isdigit():
        rows = rows[: int(cut)]
    return common.examples_of(rows)


def score(figure: str, truth: list[str], predicted: list[str]) -> float:
    from sklearn.metrics import accuracy_score, f1_score

    measure = accuracy_score if figure == "accuracy" else partial(f1_score, average="macro")
    return float(measure(truth, predicted))


@dataclass
class Case:
    data: Path
    work: Path
    name: str
    cut: str

    @cached_property
    def train(self) -> Examples:
        return cut_rows(common.read_split(self.data, self.name, "train"), self.cut)

    @cached_property
    def test(self) -> Examples:
        whole = common.read_split(self.data, self.name, "test")
        if self.cut == "real":
            known = set(self.train.labels)
            in_scope = (row for row in common.pairs(whole) if row[1] in known)
            return common.examples_of(in_scope)
        return cut_rows(whole, self.cut if self.cut == "imbalanced" else "full")

    def measure(self, system: str) -> common.Figures:
        figure = CUTS[self.cut][1]
        if system in PEERS:
            predicted, setting = PEERS[system](self.train, self.test.texts, partial(score, figure))
            return {figure: score(figure, self.test.labels, predicted), "setting": setting}
        model = self.work / f"{self.name}-{self.cut}.onnx"
        rows = common.split_path(self.data, self.name, "train")
        if self.cut != "full":
            rows = common.write_rows(
                model.with_suffix(".jsonl"), self.train.texts, self.train.labels
            )
        cost = common.run_attnserve("train", rows, "--out", model)
        scores = common.scores_of(model, self.test)
        return cost | {key: scores[key] for key in ("accuracy", "macro_f1", "ece")}


def main() -> None:
    options = common.arguments(__doc__).parse_args()
    work = options.work / "accuracy"
    for cut, (sets, figure) in CUTS.items():
        table, rivals = {}, ["tfidf", "fasttext" if cut == "full" else "names"]
        for name in sets:
            case = Case(options.data, work, name, cut)
            results = []
            for system in ("attnserve", *rivals):
                run = f"{name}-{cut}-{system}"
                measure = partial(case.measure, system) if re.search(options.only, run) else None
                results.append(common.remembered(work / f"{run}.json", measure))
            if all(results):
                table[name] = [100 * result[figure] for result in results], results[0]
        if table:
            rows = [
                [
                    name,
                    *(f"{x:.1f}" for x in scores),
                    f"{own['ece']:.3f}",
                    f"{own['seconds']:.0f}",
                    f"{own['peak_mb']:.0f}",
                ]
                for name, (scores, own) in table.items()
            ]
            columns = zip(*(scores for scores, _ in table.values()), strict=True)
            rows.append(["Mean", *(f"{mean(column):.1f}" for column in columns), "", "", ""])
            headers = ["attnserve", *rivals, "ECE", "Seconds", "Peak MB"]
            common.print_table([f"{cut}: {figure}", *headers], rows)


if __name__ == "__main__":
    main()
