"""A student of 200 labelled rows and up to 5,000 unlabelled ones, against its teacher."""

import re
import time
from functools import partial
from pathlib import Path
from statistics import mean, median

from attnserve._classify.job import classify
from attnserve._classify.options import Options
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.session import Runtime
from benchmarks import common
from benchmarks.common import cut_rows
from benchmarks.few_rows import SETS, Case

_LABELLED, _UNLABELLED = 200, 5000


def _student(case: Case) -> Path:
    return case.work / f"{case.name}-student.onnx"


def _training(case: Case) -> common.Figures:
    common.remembered(case.work / f"{case.name}-{case.cut}-training-base.json", case.training)
    rows = cut_rows(common.read_split(case.data, case.name, "train"), _LABELLED + _UNLABELLED)
    texts = rows.texts[_LABELLED:]
    unlabelled = common.write_rows(_student(case).with_suffix(".jsonl"), texts, [""] * len(texts))
    flags = ["--teacher", case.model(), "--unlabelled", unlabelled, "--out", _student(case)]
    return common.run_attnserve("train", case.model().with_suffix(".jsonl"), *flags)


def _accuracy(case: Case) -> common.Figures:
    teacher = common.remembered(case.work / f"{case.name}-{case.cut}-base.json", case.scores)
    scores = common.scores_of(_student(case), case.test)
    agreement = open_predictor(_student(case), "cpu").card.heads[0].teacher.agreement
    own = {"student": scores["accuracy"], "ece": scores["ece"], "agreement": agreement}
    return own | {"teacher": teacher["accuracy"]}


def _throughput(case: Case) -> common.Figures:
    """From text to explained result on one core, turn about."""
    models = [open_predictor(path, Runtime("cpu", 1)) for path in (_student(case), case.model())]
    ratios = []
    for start in range(0, 640, 128):
        seconds = []
        for predictor in models:
            started = time.perf_counter()
            classify(predictor, case.test.texts[start : start + 128], Options())
            seconds.append(time.perf_counter() - started)
        ratios.append(seconds[1] / seconds[0])
    return {"times": median(ratios)}


# A heading, the figure, a scale and a format.
_COLUMNS = [
    ("Teacher", "teacher", 100, ".1f"),
    ("Student", "student", 100, ".1f"),
    ("Agreement", "agreement", 100, ".0f"),
    ("Student's ECE", "ece", 1, ".3f"),
    ("Times the throughput", "times", 1, ".0f"),
]


def main() -> None:
    options = common.arguments(__doc__).parse_args()
    work = options.work / "few_rows"  # whose models are the teachers
    results: dict[str, common.Figures] = {name: {} for name in SETS}
    for step in (_training, _accuracy, _throughput):
        for name in SETS:
            run, case = f"{name}-student{step.__name__}", Case(options.data, work, name, "200")
            measure = partial(step, case) if re.search(options.only, run) else None
            results[name] |= common.remembered(work / f"{run}.json", measure) or {}
    table = {
        name: [scale * found[figure] for _, figure, scale, _ in _COLUMNS]
        for name, found in results.items()
        if all(figure in found for _, figure, *_ in _COLUMNS)
    }
    table["Mean"] = list(map(mean, zip(*table.values(), strict=True)))
    shapes = [shape for *_, shape in _COLUMNS]
    common.print_table(
        ["Set", *(heading for heading, *_ in _COLUMNS)],
        [[name, *map(format, figures, shapes)] for name, figures in table.items()],
    )


if __name__ == "__main__":
    main()
