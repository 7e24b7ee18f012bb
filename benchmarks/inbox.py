"""From an inbox to a model, with the true labels as the labeller."""

import csv
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean

import attnserve
from attnserve._data.examples import Examples
from benchmarks import common
from benchmarks.common import cut_rows

_SET, _POOL, _DRAWS = "banking77", 5000, 3
_ROUNDS = (100, 25, 25, 25, 25)
_CURVE = (100, 150, 200, 300, 400, 600)


@dataclass
class Case:
    data: Path
    draw: int
    out: Path

    @cached_property
    def pool(self) -> list[tuple[str, str]]:
        rows = common.pairs(cut_rows(common.read_split(self.data, _SET, "train"), _POOL))
        return random.Random(self.draw).sample(rows, len(rows))

    @cached_property
    def test(self) -> Examples:
        return cut_rows(common.read_split(self.data, _SET, "test"), 3080)

    @property
    def classes(self) -> list[str]:
        return sorted({label for _, label in self.pool})

    def file(self, kind: str, rows: list, header: tuple[str, ...]) -> Path:
        with (path := self.out.with_suffix(f".{kind}.csv")).open("w", newline="") as file:
            csv.writer(file).writerows([header, *rows])
        return path

    def inbox(self) -> Path:
        return self.file("inbox", [row[:1] for row in self.pool], ("text",))

    def trained(self, rows: list | Path | None, *flags: object) -> common.Figures:
        if isinstance(rows, list):
            rows = self.file("rows", rows, ("text", "label"))
        words = [*filter(None, [rows]), "--base", "auto", "--seed", self.draw, *flags]
        cost = common.run_attnserve("train", *words, "--out", self.out)
        return cost | {"accuracy": common.scores_of(self.out, self.test)["accuracy"]}

    def suggested(self, rounds: tuple[int, ...]) -> list[tuple[str, ...]]:
        truth, inbox, rows = dict(self.pool), self.inbox(), []
        for count in rounds:
            options = {"labelled": [row[:2] for row in rows] or None, "classes": self.classes}
            output = self.out.with_suffix(".suggested.csv")
            found = attnserve.suggest(inbox, output, count=count, seed=self.draw, **options)
            rows += [(row.text, truth[row.text], "", row.reason) for row in found.rows]
        return rows

    def chosen(self) -> common.Figures:
        rows = self.file(
            "chosen", self.suggested(_ROUNDS), ("text", "label", "suggested_label", "reason")
        )
        classes = self.file("classes", [[name] for name in self.classes], ("class",))
        return self.trained(rows, "--unlabelled", self.inbox(), "--classes", classes)

    def random(self) -> common.Figures:
        return self.trained(self.pool[:200])

    def names(self) -> common.Figures:
        classes = self.file("classes", [[name] for name in self.classes], ("class",))
        return self.trained(None, "--classes", classes, "--unlabelled", self.inbox())

    def curve(self) -> common.Figures:
        """With the quick model of `label`, since a training for each point would take hours."""
        from attnserve._inbox.embedding import embedded
        from attnserve._inbox.learner import Known, guesses
        from attnserve._inbox.opening import open_inbox
        from attnserve._inbox.options import InboxOptions
        from attnserve._inbox.question import Answer
        from attnserve._system.reporter import Reporter

        chosen = self.suggested((*_ROUNDS, 100, 100, 100, 100))
        options = InboxOptions(classes=self.classes)
        texts = [text for text, _ in self.pool] + self.test.texts
        inbox = open_inbox(texts, self.out.with_suffix(".unused.csv"), options, Reporter())
        inbox = embedded(inbox, options, Reporter())
        row_of = {text: row for row, text in enumerate(inbox.texts)}
        test = [(row_of[x], label) for x, label in common.pairs(self.test) if x in row_of]

        def accuracy(rows: list) -> float:
            answers = {row_of[x[0]]: Answer(x[1:2], "") for x in rows if x[0] in row_of}
            found = guesses(inbox, Known.of(inbox)._replace(answers=answers))
            return fmean(found.labels(row) == [label] for row, label in test)

        sides = {"Chosen": chosen, "Random": self.pool}
        return {name: [accuracy(rows[:size]) for size in _CURVE] for name, rows in sides.items()}


def _plot(curves: list[common.Figures], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    for name in curves[0]:
        means = [100 * fmean(point) for point in zip(*(x[name] for x in curves), strict=True)]
        axes.plot(_CURVE, means, marker="o", label=name)
    axes.set(
        xlabel="Labelled rows",
        ylabel="Accuracy, %",
        title="Banking77, with a linear model",
    )
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def _measured(measure: Callable, data: Path, draw: int, out: Path) -> common.Figures:
    return measure(Case(data, draw, out))


def main() -> None:
    options = common.arguments(__doc__).parse_args()
    draws = {Case.chosen: _DRAWS, Case.random: _DRAWS, Case.names: _DRAWS, Case.curve: 1}
    runs = {
        f"{_SET}-{measure.__name__}-{draw}": partial(_measured, measure, options.data, draw)
        for measure, count in draws.items()
        for draw in range(count)
    }
    by_case: dict[str, list[common.Figures]] = {}
    for run, figures in common.each_remembered(options, "inbox", runs).items():
        by_case.setdefault(run.rpartition("-")[0], []).append(figures)
    if curves := by_case.pop(f"{_SET}-curve", None):
        _plot(curves, options.work / "inbox" / "labels.png")
    each = {case: [100 * own["accuracy"] for own in found] for case, found in by_case.items()}
    rows = [[x, f"{fmean(own):.1f}", ", ".join(f"{y:.1f}" for y in own)] for x, own in each.items()]
    common.print_table(["Case", "Accuracy", "Draws"], rows)


if __name__ == "__main__":
    main()
