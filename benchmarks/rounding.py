"""What int8 changes in the models that `benchmarks.few_rows` has left, on their test rows."""

from functools import partial
from pathlib import Path
from statistics import fmean

from attnserve._evaluate.metrics import summary
from attnserve._runtime.loading import open_content
from attnserve._runtime.session import Runtime
from attnserve.export._graph import model_bytes
from attnserve.export._tracing import traced
from attnserve.models._checkpoint import Checkpoint
from benchmarks import common
from benchmarks.few_rows import SETS, Case


def _measure(case: Case, out: Path) -> common.Figures:
    checkpoint = Checkpoint.load(case.model().with_suffix(".checkpoint"))
    transformer = traced(checkpoint.classifier.embedding, checkpoint.vocabulary)
    found = {}
    for name in ("float32", "int8"):
        content = model_bytes(
            checkpoint, transformer._replace(rounding="fixed" if name == "int8" else None)
        )
        served = common.predictions_of(open_content(content, out, Runtime("cpu")), case.test)
        scores = summary(served)
        found[name] = [scores.accuracy, scores.ece, float((served.abstain == "unfamiliar").mean())]
    return found


def main() -> None:
    options = common.arguments(__doc__).parse_args()
    cases = {name: Case(options.data, options.work / "few_rows", name, "200") for name in SETS}
    runs = {name: partial(_measure, case) for name, case in cases.items()}
    table = {
        name: [100 * x for pair in zip(*found.values(), strict=True) for x in pair]
        for name, found in common.each_remembered(options, "rounding", runs).items()
    }
    table["Mean"] = list(map(fmean, zip(*table.values(), strict=True)))
    common.print_table(
        ["%", "Accuracy", "In int8", "ECE", "In int8", "Unfamiliar", "In int8"],
        [[name, *(f"{x:.2f}" for x in row)] for name, row in table.items()],
    )


if __name__ == "__main__":
    main()
