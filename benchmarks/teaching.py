"""`teach`: new classes, corrections, and its time."""

import os
import random
from contextlib import suppress
from functools import cache, partial
from itertools import product
from pathlib import Path
from statistics import fmean, median

import numpy as np

import attnserve
from attnserve._system.reporter import Reporter
from attnserve._teach.vectors import Embedded, embedded, outputs_after
from benchmarks import common

KINDS = {"base": ["--base", "auto"], "small": []}
_DRAWS, _NEW_CLASSES, _EXAMPLES, _ROWS_A_CLASS, _WEEK = 3, 5, 5, 10, 600
_NEWS_ROWS, _NEWS_DEV = 2000, 400

Rows = list[tuple[str, str]]


def split(data: Path, name: str, draw: int) -> dict[str, Rows]:
    """Of the training file. Every draw of AG News has one model, and another week."""
    rows = common.pairs(common.read_split(data, name, "train"))
    random.Random(draw if name == "banking77" else 0).shuffle(rows)
    if name == "ag_news":
        dev, rest = rows[_NEWS_ROWS:][:_NEWS_DEV], rows[_NEWS_ROWS + _NEWS_DEV :]
        return {"train": rows[:_NEWS_ROWS], "dev": dev, "week": rest[draw * _WEEK :][:_WEEK]}
    labels = sorted({label for _, label in rows})
    new = random.Random(draw).sample(labels, _NEW_CLASSES)
    own = {label: [row for row in rows if row[1] == label] for label in labels}
    train = [row for label in labels if label not in new for row in own[label][:_ROWS_A_CLASS]]
    week = [row for row in rows if row[1] not in new and row not in train][:_WEEK]
    return {
        "train": train,
        "week": week,
        "new": [x for label in new for x in own[label][:_EXAMPLES]],
    }


def _written(path: Path, rows: Rows) -> Path:
    return common.write_rows(path, *zip(*rows, strict=True))


def _trained(out: Path, kind: str, rows: Rows, dev: Rows = ()) -> Path:
    if not out.exists():
        flags = ["--dev", _written(out.with_suffix(".dev.jsonl"), dev)] if dev else []
        data = _written(out.with_suffix(".jsonl"), rows)
        common.run_attnserve("train", data, *flags, *KINDS[kind], "--out", out)
    return out


def model_for(data: Path, folder: Path, name: str, kind: str, draw: int) -> Path:
    rows, stem = split(data, name, draw), f"{name}-{kind}-{draw * (name == 'banking77')}"
    return _trained(folder / "models" / f"{stem}.onnx", kind, rows["train"], rows.get("dev", ()))


def _answers(model: attnserve.Model, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's label by the model, whether that is right, and whether the model answers."""
    results = model.classify_many([text for text, _ in rows], explain=False)
    labels = np.array([result.label for result in results])
    return labels, labels == [y for _, y in rows], np.array([not x.abstain for x in results])


@cache
def _encoded(model: Path, texts: tuple[str, ...]) -> Embedded:
    return embedded(attnserve.load(model)._predictor, texts, Reporter())[0]


class _Case:
    """One model, with the test rows of its classes and of the others."""

    def __init__(self, data: Path, name: str, kind: str, draw: int, out: Path) -> None:
        self.rows, self.kind, self.out = split(data, name, draw), kind, out
        self.old = attnserve.load(model_for(data, out.parent, name, kind, draw))
        test = common.pairs(common.read_split(data, name, "test"))
        self.test = [row for row in test if row[1] in self.old.labels]
        self.test_of_new = [row for row in test if row[1] not in self.old.labels]
        self.off_topic = [(line, "") for line in common.everyday_questions()]
        self.before = self.answers(self.old, self.test)

    def answers(self, model: attnserve.Model, rows: Rows) -> tuple[np.ndarray, ...]:
        """Teaching moves no text's vector, so each is encoded once. A sample checks that."""
        if isinstance(model, attnserve.TaughtModel) or model is self.old:
            seen = _encoded(self.old._predictor.source, tuple(text for text, _ in rows))
            head = model._predictor.card.heads[0]
            found = head.decision(outputs_after(seen, model._predictor, 0))
            labels = np.array(head.labels)[found.answer]
            own = labels, labels == [y for _, y in rows], ~found.abstain.astype(bool)
            if all(
                (x[::50] == y).all() for x, y in zip(own, _answers(model, rows[::50]), strict=True)
            ):
                return own
        return _answers(model, rows)

    def effects(self, new: attnserve.Model) -> dict[str, float]:
        """On the test rows of the old classes, and on off-topic questions."""
        (was, was_right, _), (labels, right, _) = self.before, self.answers(new, self.test)
        caught = [1 - self.answers(x, self.off_topic)[2].mean() for x in (self.old, new)]
        found = {"old accuracy, before": was_right.mean(), "gain": right.mean() - was_right.mean()}
        found |= {"answers changed": (labels != was).mean()}
        if isinstance(new, attnserve.TaughtModel):
            found["as foreseen"] = new.taught.changed
        return found | {"gain in off-topic caught": caught[1] - caught[0]}

    def found(self, new: attnserve.Model) -> dict[str, float]:
        _, right, answered = self.answers(new, [x for x in self.test_of_new if x[1] in new.labels])
        return {
            "new: right label": right.mean(),
            "new: answered rightly": (right & answered).mean(),
        }

    def mistakes(self) -> Rows:
        week = self.rows["week"]
        return [
            row for row, ok in zip(week, self.answers(self.old, week)[1], strict=True) if not ok
        ]

    def anew(self, more: Rows) -> attnserve.Model:
        rows, path = [*self.rows["train"], *more], self.out.with_stem(f"{self.out.stem}-anew")
        return attnserve.load(_trained(path, self.kind, rows, self.rows.get("dev", ())))


def _new_classes(case: _Case) -> dict[str, float]:
    if case.kind == "base":
        new = attnserve.teach(case.old, case.rows["new"], case.out)
        return case.found(new) | case.effects(new)
    new, classes = case.old, dict.fromkeys(label for _, label in case.rows["new"])
    for label in classes:  # one by one, since a small model refuses some
        with suppress(attnserve.AttnserveError):
            new = attnserve.teach(new, [x for x in case.rows["new"] if x[1] == label], case.out)
    taken = {"classes taken": (len(new.labels) - len(case.old.labels)) / len(classes)}
    if new is case.old:
        return taken
    own = [row for row in case.test_of_new if row[1] in new.labels]
    anew = {"right label by `train`": _answers(case.anew(case.rows["new"]), own)[1].mean()}
    return taken | case.found(new) | anew | {"gain": case.effects(new)["gain"]}


def _names_alone(case: _Case) -> dict[str, float]:
    new = attnserve.teach(case.old, out=case.out, classes={x: "" for _, x in case.rows["new"]})
    return case.found(new) | case.effects(new)


def _corrections(case: _Case, whole_week: bool = False) -> dict[str, float]:
    wrong = case.mistakes()
    new = attnserve.teach(case.old, case.rows["week"] if whole_week else wrong, case.out)
    return {"mistakes now right": _answers(new, wrong)[1].mean()} | case.effects(new)


def _seconds(data: Path, out: Path) -> common.Figures:
    """Of the whole command, on one core. The rows have mistakes and new classes."""
    rows, model = split(data, "banking77", 0), model_for(data, out.parent, "banking77", "base", 0)
    given = _written(out.with_suffix(".jsonl"), [*rows["new"], *rows["week"]][:100])
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    runs = [common.run_attnserve("teach", model, given, "--out", out) for _ in range(5)]
    os.sched_setaffinity(0, cores)
    return {"seconds": median(run["seconds"] for run in runs)}


_BOTH = ("banking77", "ag_news")
TRIALS = {
    "classes": (_new_classes, _BOTH[:1], KINDS),
    "names": (_names_alone, _BOTH[:1], ["base"]),
    "mistakes": (_corrections, _BOTH, KINDS),
    "week": (partial(_corrections, whole_week=True), _BOTH, KINDS),
}


def _measured(trial: str, data: Path, name: str, kind: str, draw: int, out: Path) -> common.Figures:
    found = TRIALS[trial][0](_Case(data, name, kind, draw, out))
    out.unlink(missing_ok=True)
    return {figure: 100 * float(share) for figure, share in found.items()}


def main() -> None:
    options = common.arguments(__doc__).parse_args()
    for trial, (_, names, kinds) in TRIALS.items():
        for name, kind in product(names, kinds):
            case, measure = (
                f"{trial}-{name}-{kind}",
                partial(_measured, trial, options.data, name, kind),
            )
            runs = {f"{case}-{draw}": partial(measure, draw) for draw in range(_DRAWS)}
            if draws := list(common.each_remembered(options, "teaching", runs).values()):
                each = {x: [own[x] for own in draws if x in own] for own in draws for x in own}
                rows = [
                    [x, f"{fmean(own):.1f}", ", ".join(f"{v:.1f}" for v in own)]
                    for x, own in each.items()
                ]
                common.print_table([f"{case}, in %", "Mean", "Draws"], rows)
    timed = common.each_remembered(options, "teaching", {"time": partial(_seconds, options.data)})
    for found in timed.values():
        print(f"100 rows on one core: {found['seconds']:.1f} s")


if __name__ == "__main__":
    main()
