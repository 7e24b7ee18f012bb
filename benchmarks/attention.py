"""The signs and the attention of models trained on few rows: on a base, and small."""

import time
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import fmean, median

import attnserve
from attnserve._classify.job import classify
from attnserve._classify.options import Options
from attnserve._evaluate.faithfulness import faithfulness, sample_rows
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.session import Runtime
from attnserve._system.reporter import Reporter
from benchmarks import common, few_rows
from benchmarks.accuracy import cut_rows

_SETS = (*few_rows.SETS, "sofmattress", "nlupp_banking")
_MODELS = {
    "base": {"base": "auto"},
    "mixed": {"base": "auto", "arch": "mixed-attention"},
    "small": {},
}
_TEXTS, _TIMED_ROUNDS = 100, 9
HEADINGS = ["Against, shown negative", "For, shown positive", "Concentration"]
HEADINGS += ["Attention", "Contribution"]


def _model(data: Path, name: str, kind: str, out: Path) -> Path:
    """Those on a base are shared with `few_rows`, where it has them."""
    options, several = _MODELS[kind], name == "nlupp_banking"
    if options and name in few_rows.SETS:
        case = few_rows.Case(data, out.parents[1] / "few_rows", name, "200")
        out = case.model(options.get("arch", "textrnn-att"))
        out.parent.mkdir(exist_ok=True)
    if not out.exists():
        rows = cut_rows(common.read_split(data, name, "train", several), "200")
        if name == "sofmattress":
            rows = common.read_split(data, name, "train")
        attnserve.train(common.pairs(rows), out, multi_label=several, **options)
    return out


def _measure(data: Path, name: str, kind: str, out: Path) -> common.Figures:
    predictor = open_predictor(_model(data, name, kind, out), Runtime("cpu", threads=1))
    test = common.read_split(data, name, "test", predictor.card.heads[0].question.multi_label)
    return asdict(faithfulness(predictor, test, sample_rows(test, _TEXTS), Reporter()))


def figures_in(found: common.Figures) -> list[float]:
    removed = {method: scores["comprehensiveness"] for method, scores in found["methods"].items()}
    return [
        100 * found["against_shown_negative"]["share"],
        100 * found["for_shown_positive"]["share"],
        found["attention_concentration"],
        *(
            100 * removed[method] / removed["leave_one_out"]
            for method in ("attention", "contribution")
        ),
    ]


def _cost_over(data: Path, name: str, models: list[Path]) -> list[str]:
    """The first model's time over the second's, for explained texts: alone, and all at once."""
    predictors = [open_predictor(model, Runtime("cpu", threads=1)) for model in models]
    texts = cut_rows(common.read_split(data, name, "test"), "64").texts

    def seconds(predictor, batches: list[list[str]]) -> float:
        started = time.perf_counter()
        for batch in batches:
            classify(predictor, batch, Options())
        return time.perf_counter() - started

    ratios = []
    for batches in ([[text] for text in texts], [texts]):
        rounds = [[seconds(p, batches) for p in predictors] for _ in range(_TIMED_ROUNDS)]
        ratios.append(f"{median(new / old for new, old in rounds):.2f}")
    return ratios


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--earlier", type=Path, help="the --work of `few_rows` at another commit")
    options = parser.parse_args()
    runs = {
        f"{name}-{kind}": partial(_measure, options.data, name, kind)
        for kind in _MODELS
        for name in _SETS
    }
    found = common.each_remembered(options, "attention", runs)
    for kind in _MODELS:
        table = {x: figures_in(found[f"{x}-{kind}"]) for x in _SETS if f"{x}-{kind}" in found}
        if single := [row for name, row in table.items() if name != "nlupp_banking"]:
            table["Mean, with one label"] = list(map(fmean, zip(*single, strict=True)))
        rows = [[name, *(f"{x:.1f}" for x in row)] for name, row in table.items()]
        common.print_table([kind, *HEADINGS], rows)
    if options.earlier:
        rows = []
        for name in few_rows.SETS:
            models = [
                few_rows.Case(options.data, work / "few_rows", name, "200").model()
                for work in (options.work, options.earlier)
            ]
            rows.append([name, *_cost_over(options.data, name, models)])
        common.print_table(["A request's time over the earlier model's", "1 text", "64"], rows)


if __name__ == "__main__":
    main()
