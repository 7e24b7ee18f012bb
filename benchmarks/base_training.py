"""`train --base auto` beside an earlier commit's, and another base: accuracy and CPU time."""

import re
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean

from attnserve._evaluate.metrics import summary
from attnserve._runtime.loading import open_predictor
from benchmarks import common
from benchmarks.accuracy import cut_rows
from benchmarks.few_rows import SETS, held_back
from benchmarks.speed import checkout

_CUTS, _POOL = ("200", "1000", "pool"), 5000
# Each table's step, figure, scale and format.
_TABLES = {
    "Accuracy": ("scores", "accuracy", 100, ".1f"),
    "ECE": ("scores", "ece", 1, ".3f"),
    "Verdict less accuracy": ("scores", "optimism", 100, "+.1f"),
    "Test texts called unfamiliar": ("scores", "unfamiliar", 100, ".1f"),
    "Everyday questions caught": ("scores", "caught", 100, ".1f"),
    "Neurons kept": ("scores", "kept", 100, ".0f"),
    "CPU seconds": ("training", "cpu_seconds", 1, ".0f"),
    "Peak MB": ("training", "peak_mb", 1, ",.0f"),
    "Time left as said, over the true time": ("training", "foreseen", 1, ".2f"),
}


@dataclass
class _Run:
    data: Path
    name: str
    cut: str
    base: str
    checkout: Path | None
    model: Path

    def training(self) -> common.Figures:
        size = 200 if self.cut == "pool" else int(self.cut)
        rows = cut_rows(common.read_split(self.data, self.name, "train"), str(size + _POOL))
        path = self.model.with_suffix(".jsonl")
        words = [common.write_rows(path, rows.texts[:size], rows.labels[:size])]
        if self.cut == "pool":
            lines = (" ".join(text.split()) for text in rows.texts[size:])
            path.with_suffix(".txt").write_text("\n".join(lines), "utf-8")
            words += ["--unlabelled", path.with_suffix(".txt")]
        words += ["--base", self.base, "--out", self.model]
        return common.run_attnserve("train", *words, checkout=self.checkout)

    def scores(self) -> common.Figures:
        predictor = open_predictor(self.model, "cpu")
        test = held_back(self.data, self.name)
        found, card = common.predictions_of(predictor, test), predictor.card
        questions = common.examples_of((x, test.labels[0]) for x in common.everyday_questions())
        scores, off_topic = summary(found), common.predictions_of(predictor, questions)
        return {
            "accuracy": scores.accuracy,
            "ece": scores.ece,
            "optimism": card.heads[0].verdict.accuracy - scores.accuracy,
            "unfamiliar": float((found.abstain == "unfamiliar").mean()),
            "caught": float((off_topic.abstain == "unfamiliar").mean()),
            "kept": card.base.neurons_kept,
        }


def _print_tables(found: dict[tuple[str, ...], common.Figures], sides: list[str]) -> None:
    for title, (step, figure, scale, shape) in _TABLES.items():
        rows = []
        for cut, side in product(_CUTS, sides):
            own = [found.get((step, cut, name, side), {}).get(figure) for name in SETS]
            if known := [x for x in own if x is not None]:
                cells = [
                    "" if x is None else format(scale * x, shape) for x in (*own, fmean(known))
                ]
                rows.append([f"{cut}, {side}", *cells])
        common.print_table([title, *SETS, "Mean"], rows)


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--commit", required=True)
    parser.add_argument("--other-base", default="intfloat/e5-small-v2")
    options = parser.parse_args()
    (work := options.work.resolve() / "base_training").mkdir(parents=True, exist_ok=True)
    sides = {
        options.commit: ("auto", checkout(work, options.commit)),
        "now": ("auto", None),
        options.other_base.rpartition("/")[2]: (options.other_base, None),
    }
    found = {}
    # Trainings first, while this process is small. The sides take turns.
    for key in product(("training", "scores"), _CUTS, SETS, sides):
        step, cut, name, side = key
        run = _Run(options.data, name, cut, *sides[side], work / f"{name}-{cut}-{side}.onnx")
        wanted = re.search(options.only, stem := f"{run.model.stem}-{step}")
        measure = partial(getattr(_Run, step), run) if wanted else None
        found[key] = common.remembered(work / f"{stem}.json", measure) or {}
    _print_tables(found, list(sides))


if __name__ == "__main__":
    main()
