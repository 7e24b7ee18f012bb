"""How true the explanations are, for the models of 200 rows that `few_rows` trains."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import fmean

from attnserve._evaluate.faithfulness import faithfulness, sample_rows
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.session import Runtime
from attnserve._system.reporter import Reporter
from benchmarks import common, few_rows

_TEXTS = 100
_HEADINGS = ["Against, shown negative", "For, shown positive", "Concentration"]
_HEADINGS += ["Attention", "Contribution"]


def _measure(data: Path, name: str, kind: str, out: Path) -> common.Figures:
    case = few_rows.Case(data, out.parents[1] / "few_rows", name, "200")
    common.remembered(case.work / f"{name}-200-training-{kind}.json", partial(case.training, kind))
    predictor = open_predictor(case.model(kind), Runtime("cpu", threads=1))
    test = common.read_split(data, name, "test")
    return asdict(faithfulness(predictor, test, sample_rows(test, _TEXTS), Reporter()))


def _figures_in(found: common.Figures) -> list[float]:
    removed = {method: scores["comprehensiveness"] for method, scores in found["methods"].items()}
    return [
        100 * found["against_shown_negative"]["share"],
        100 * found["for_shown_positive"]["share"],
        found["attention_concentration"],
        *(100 * removed[x] / removed["leave_one_out"] for x in ("attention", "contribution")),
    ]


def main() -> None:
    options = common.arguments(__doc__).parse_args()
    for kind in few_rows.KINDS:
        runs = {f"{x}-{kind}": partial(_measure, options.data, x, kind) for x in few_rows.SETS}
        found = common.each_remembered(options, "attention", runs)
        table = {run: _figures_in(own) for run, own in found.items()}
        table["Mean"] = list(map(fmean, zip(*table.values(), strict=True)))
        rows = [[name, *(f"{x:.1f}" for x in row)] for name, row in table.items()]
        common.print_table([kind, *_HEADINGS], rows)


if __name__ == "__main__":
    main()
