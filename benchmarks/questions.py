"""One model of several questions, against a model for each."""

import gzip
import json
import random
from functools import partial
from pathlib import Path
from statistics import fmean

import attnserve
from benchmarks import common

QUESTIONS = {
    "nhs_feedback": ("topic", "subtopic:under=topic", "criticality:ordered"),
    "airline_tweets": ("sentiment", "reason:under=sentiment"),
}
KINDS = {"small": [], "base": ["--base", "auto"]}
_LEVELS = {str(level) for level in range(-4, 5)}
_ROWS = 600


def _rows(data: Path, name: str, split: str) -> list[dict]:
    with gzip.open(common.split_path(data, name, split), "rt", encoding="utf-8") as file:
        rows = [{key: x.strip() for key, x in json.loads(line).items()} for line in file]
    random.Random(0).shuffle(rows)
    return rows


def _trained(data: Path, name: str, kind: str, column: str, out: Path) -> dict:
    """Of all the questions, or only of this `column` as plain classes. With its test answers."""
    rows, flags = _rows(data, name, "train")[:_ROWS], ["--label-column", column]
    if column == "all":
        flags = [word for question in QUESTIONS[name] for word in ("--question", question)]
    elif column == "criticality":
        rows = [row for row in rows if row[column] in _LEVELS]
    out.parent.mkdir(parents=True, exist_ok=True)
    (path := out.with_suffix(".jsonl")).write_text("\n".join(map(json.dumps, rows)))
    cost = common.run_attnserve("train", path, *flags, *KINDS[kind], "--out", out)
    texts = [row["text"] for row in _rows(data, name, "test")]
    results = attnserve.load(out).classify_many(texts, explain=False)
    each = [result.answers or {column: result} for result in results]
    return cost | {"answers": {x: [own[x].label for own in each] for x in each[0]}}


def _figures(data: Path, name: str, answers: dict[str, list]) -> dict[str, float]:
    """Each question is scored on the rows that answer it."""
    test, (parent, child, *ordered) = _rows(data, name, "test"), answers
    possible = {(row[parent], row[child]) for row in _rows(data, name, "train") if row[child]}
    pairs = list(zip(answers[parent], answers[child], strict=True))
    # Where a parent has no children, whoever joins two models drops the second answer too.
    pairs = [(x, y if any(x == above for above, _ in possible) else None) for x, y in pairs]
    given = answers | {child: [y for _, y in pairs]}
    found = {
        column: 100
        * fmean(x == row[column] for x, row in zip(own, test, strict=True) if row[column])
        for column, own in given.items()
        if column not in ordered
    }
    for column in ordered:
        both = zip(answers[column], (row[column] for row in test), strict=True)
        gaps = [abs(int(x) - int(y)) for x, y in both if y in _LEVELS]
        found |= {column: 100 * fmean(not gap for gap in gaps), "mean error": fmean(gaps)}
    found["mean accuracy"] = fmean(found[column] for column in answers)
    found["impossible pairs"] = 100 * fmean(
        y is not None and (x, y) not in possible for x, y in pairs
    )
    return found


def main() -> None:
    options = common.arguments(__doc__).parse_args()
    for kind in KINDS:
        for name, questions in QUESTIONS.items():
            columns, case = [x.partition(":")[0] for x in questions], f"{name}-{_ROWS}-{kind}"
            trained = partial(_trained, options.data, name, kind)
            runs = {f"{case}-{x}": partial(trained, x) for x in ("all", *columns)}
            if len(found := common.each_remembered(options, "questions", runs)) == len(runs):
                _print_case(options.data, name, case, *found.values())


def _print_case(data: Path, name: str, case: str, together: dict, *alone: dict) -> None:
    each = {column: own for found in alone for column, own in found["answers"].items()}
    sides = [_figures(data, name, answers) for answers in (together["answers"], each)]
    rows = [[figure, *(f"{side[figure]:.2f}" for side in sides)] for figure in sides[0]]
    seconds = (f"{found['cpu_seconds']:.0f}" for found in alone)
    rows.append(["CPU seconds", f"{together['cpu_seconds']:.0f}", " + ".join(seconds)])
    common.print_table([case, "One model", "A model for each"], rows)


if __name__ == "__main__":
    main()
