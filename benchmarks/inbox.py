"""From an inbox to a model, with the true labels as the labeller."""

import csv
import json
import random
import re
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean, quantiles
from urllib.request import ProxyHandler, Request, build_opener

import attnserve
from attnserve._data.examples import Examples
from benchmarks import common
from benchmarks.common import cut_rows
from benchmarks.few_rows import SETS

_POOL, _DRAWS = 5000, 3
_ROUNDS = (100, 25, 25, 25, 25)
_CURVE = (100, 150, 200, 300, 400, 600)
_FOREIGN = {"banking77": "sst2", "ag_news": "banking77"}


@dataclass
class Case:
    data: Path
    name: str
    draw: int
    out: Path

    @cached_property
    def pool(self) -> list[tuple[str, str]]:
        rows = common.pairs(cut_rows(common.read_split(self.data, self.name, "train"), _POOL))
        return random.Random(self.draw).sample(rows, len(rows))

    @cached_property
    def test(self) -> Examples:
        return cut_rows(common.read_split(self.data, self.name, "test"), 3080)

    @property
    def classes(self) -> list[str]:
        return sorted({label for _, label in self.pool})

    def file(self, kind: str, rows: list, header: tuple[str, ...]) -> Path:
        with (path := self.out.with_suffix(f".{kind}.csv")).open("w", newline="") as file:
            csv.writer(file).writerows([header, *rows])
        return path

    def inbox(self, rows: list | None = None) -> Path:
        return self.file("inbox", [row[:1] for row in rows or self.pool], ("text",))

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

    def skewed(self, with_pool: bool) -> common.Figures:
        """The labelled rows, the pool and the test rows all have Zipf's class sizes."""
        chance = random.Random(self.draw)
        ranks = {
            x: rank for rank, x in enumerate(chance.sample(self.classes, len(self.classes)), 1)
        }
        whole = min(8, len(ranks) / 4)  # this many classes keep all their rows
        own, test = (
            [row for row in rows if chance.random() < whole / ranks[row[1]]]
            for rows in (self.pool, common.pairs(self.test))
        )
        self.test, other = (
            common.examples_of(test),
            Case(self.data, _FOREIGN[self.name], 0, self.out),
        )
        inbox = self.inbox(own[200:] + other.pool[: (len(own) - 200) * 3 // 7])
        return self.trained(own[:200], *["--unlabelled", inbox] * with_pool)

    def noisy(self) -> common.Figures:
        """The labeller's own accuracy is 80%."""
        chance, rows = random.Random(self.draw), self.pool[:1000]
        for row, (text, label) in enumerate(rows[:200]):
            rows[row] = text, chance.choice([x for x in self.classes if x != label])
        return self.trained(rows)

    def hidden(self) -> common.Figures:
        """A class is found if it is most of one of the first ten groups."""
        hidden, truth = set(random.Random(self.draw).sample(self.classes, 5)), dict(self.pool)
        rows = [row for row in self.pool[:800] if row[1] not in hidden]
        model = attnserve.train(rows[:600], self.out, base="auto", dev=rows[600:], seed=self.draw)
        output = self.out.with_suffix(".suggested.csv")
        groups = attnserve.suggest(self.inbox(self.pool[800:]), output, model=model).groups[:10]
        counts = [Counter(map(truth.get, group.texts)) for group in groups]
        found = {name for c in counts for name, size in c.most_common(1) if 2 * size > c.total()}
        return {"found": len(found & hidden), "phrases": [group.phrases for group in groups]}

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

    def page(self) -> common.Figures:
        """With no embedding kept, and an answer every half second."""
        truth, opener = dict(self.pool), build_opener(ProxyHandler({}))
        (folder := self.out.with_suffix(f".{time.time_ns()}")).mkdir()
        command = [
            sys.executable,
            "-u",
            "-m",
            "attnserve",
            "label",
            self.inbox(),
            "--output",
            folder / "out.csv",
        ]
        started, waits = time.perf_counter(), []
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                home, query = re.search(r"(http\S+)(\?\S+)", process.stdout.readline()).groups()

                def call(path: str, body: dict | None = None) -> dict:
                    content = json.dumps(body).encode() if body else None
                    request = Request(
                        home + path + query, content, {"Content-Type": "application/json"}
                    )
                    with opener.open(request, timeout=30) as reply:
                        return json.load(reply)

                shown, first = call("state")["current"], time.perf_counter() - started
                for _ in range(120):
                    started = time.perf_counter()
                    given = {"row": shown["row"], "answers": {0: [truth[shown["text"]]]}}
                    shown = call("answer", given)["current"]
                    waits.append(1000 * (time.perf_counter() - started))
                    time.sleep(0.5)
            finally:
                process.terminate()
        cuts = quantiles(waits, n=100)
        return {"first_seconds": first, "median_ms": cuts[49], "p99_ms": cuts[98]}

    def large(self) -> common.Figures:
        rows = [(f"{text} (ticket {n})",) for n in range(100) for text, _ in self.pool]
        output = self.out.with_suffix(".suggested.csv")
        return common.run_attnserve("suggest", self.inbox(rows), "--output", output)


def _plot(curves: list[common.Figures], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    for name in curves[0]:
        means = [100 * fmean(point) for point in zip(*(x[name] for x in curves), strict=True)]
        axes.plot(_CURVE, means, marker="o", label=name)
    axes.set(xlabel="Labelled rows", ylabel="Accuracy, %", title="Banking77, with the quick model")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    options = common.arguments(__doc__).parse_args()
    kinds = {
        "large": (Case.large, SETS[:1], 1),  # first, while this process is small
        "page": (Case.page, SETS[:1], 1),
        "chosen": (Case.chosen, SETS, _DRAWS),
        "random": (Case.random, SETS, _DRAWS),
        "names": (Case.names, _FOREIGN, _DRAWS),
        "skewed": (partial(Case.skewed, with_pool=True), _FOREIGN, _DRAWS),
        "skewed_alone": (partial(Case.skewed, with_pool=False), _FOREIGN, _DRAWS),
        "noisy": (Case.noisy, _FOREIGN, _DRAWS),
        "hidden": (Case.hidden, SETS[:1], _DRAWS),
        "curve": (Case.curve, SETS[:1], _DRAWS),
    }
    runs = {
        f"{name}-{kind}-{draw}": lambda out, f=measure, x=(name, draw): f(
            Case(options.data, *x, out)
        )
        for kind, (measure, sets, draws) in kinds.items()
        for name in sets
        for draw in range(draws)
    }
    by_case: dict[str, list[common.Figures]] = {}
    for run, figures in common.each_remembered(options, "inbox", runs).items():
        by_case.setdefault(run.rpartition("-")[0], []).append(figures)
    if curves := by_case.pop("banking77-curve", None):
        _plot(curves, options.work / "inbox" / "labels.png")
    rows = [
        [case, len(found), key, f"{fmean(x[key] for x in found):.3f}"]
        for case, found in by_case.items()
        for key in found[0]
        if key != "phrases"
    ]
    common.print_table(["Case", "Draws", "Figure", "Mean"], rows)


if __name__ == "__main__":
    main()
