"""What pruning costs beyond its training texts: off-topic texts, real traffic and later classes."""

from dataclasses import asdict
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean

import attnserve
from attnserve._evaluate.faithfulness import faithfulness, sample_rows
from attnserve._system.reporter import Reporter
from benchmarks import attention, common, teaching

_EXAMPLES = Path(__file__).parents[1] / "examples"
_DRAWS, _EXPLAINED = 3, 100

Rows = list[tuple[str, str]]


def _share(model: attnserve.Model, rows: Rows, counts) -> float:
    results = model.classify_many([text for text, _ in rows], explain=False)
    return 100 * fmean(map(counts, results, [label for _, label in rows]))


_right = partial(_share, counts=lambda result, label: result.label == label)
_answered = partial(_share, counts=lambda x, label: x.label == label and not x.abstain)
_caught = partial(_share, counts=lambda result, _: result.abstain == "unfamiliar")


def _judged(model: attnserve.Model, test: Rows) -> common.Figures:
    """Test rows of any other class are off-topic."""
    own, others = ([x for x in test if (x[1] in model.labels) == known] for known in (True, False))
    examples = common.examples_of(own)
    explained = faithfulness(
        model._predictor, examples, sample_rows(examples, _EXPLAINED), Reporter()
    )
    return {
        "Accuracy": _right(model, own),
        "Its own texts called unfamiliar": _caught(model, own),
        "Everyday questions caught": _caught(model, [(x, "") for x in common.everyday_questions()]),
        **({"Off-topic texts of its field caught": _caught(model, others)} if others else {}),
        **dict(zip(attention.HEADINGS, attention.figures_in(asdict(explained)), strict=True)),
    }


def _tickets(_: Path, draw: int, whole_base: bool, out: Path) -> common.Figures:
    options = {"base": "auto", "whole_base": whole_base, "seed": draw}
    model = attnserve.train(_EXAMPLES / "tickets.csv", out, **options)
    files = (_EXAMPLES / name for name in ("tickets-test.csv", "tickets-new.csv"))
    return _judged(model, [row for path in files for row in common.pairs(common.read_file(path))])


def _sofmattress(data: Path, draw: int, whole_base: bool, out: Path) -> common.Figures:
    train, test = (
        common.pairs(common.read_split(data, "sofmattress", x)) for x in ("train", "test")
    )
    return _judged(attnserve.train(train, out, base="auto", whole_base=whole_base, seed=draw), test)


def _banking77(data: Path, draw: int, whole_base: bool, out: Path) -> common.Figures:
    rows = teaching.split(data, "banking77", draw)
    test = common.pairs(common.read_split(data, "banking77", "test"))
    model = attnserve.train(rows["train"], out, base="auto", whole_base=whole_base)
    taught = attnserve.teach(model, rows["new"], out.with_stem(f"{out.stem}-taught"))
    new = [row for row in test if row[1] not in model.labels]
    return _judged(model, test) | {
        "Taught classes: right label": _right(taught, new),
        "Taught classes: answered rightly": _answered(taught, new),
    }


def main() -> None:
    options = common.arguments(__doc__).parse_args()
    cases = {"tickets": _tickets, "sofmattress": _sofmattress, "banking77": _banking77}
    runs = {
        f"{name}-{side}-{draw}": partial(cases[name], options.data, draw, side == "whole")
        for draw, name, side in product(range(_DRAWS), cases, ("pruned", "whole"))
    }
    found = common.each_remembered(options, "pruning", runs)

    def cell(figure: str, name: str) -> str:
        draws = (
            [x[figure] for run, x in found.items() if run.startswith(side) and figure in x]
            for side in (f"{name}-pruned", f"{name}-whole")
        )
        return " / ".join(f"{fmean(own):.1f}" for own in draws if own)

    figures = dict.fromkeys(figure for own in found.values() for figure in own)
    rows = [[figure, *(cell(figure, name) for name in cases)] for figure in figures]
    common.print_table(["Pruned / whole", *cases], rows)


if __name__ == "__main__":
    main()
