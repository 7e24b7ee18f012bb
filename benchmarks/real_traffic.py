"""Whether the promises hold: a target accuracy, and keeping off-topic texts out."""

import random
from functools import partial
from pathlib import Path
from statistics import mean

import attnserve
from benchmarks import base_peers, common, peers
from benchmarks.common import cut_rows, score
from benchmarks.few_rows import SETS

_EXAMPLES = Path(__file__).parents[1] / "examples"
_BASES = {"small": None, "base": "auto"}
_DRAWS, _CALIBRATIONS, _TEST_ROWS = 3, 50, 3080
_OFF_TOPIC = "NO_NODES_DETECTED"
# Each is well over what a small model of 200 rows reaches by answering everything.
_TARGETS = {"banking77": 0.75, "sst2": 0.7, "ag_news": 0.85, "toutiao": 0.6, "waimai_10k": 0.9}


def _rows(data: Path, name: str, split: str, count: int | None = None, draw: int = 0) -> list:
    rows = common.pairs(common.read_split(data, name, split))
    random.Random(draw).shuffle(rows)
    return rows[:count]


def _test(data: Path, name: str) -> list:
    return common.pairs(cut_rows(common.read_split(data, name, "test"), _TEST_ROWS))


def _trained(path: Path, rows: object, **options: object) -> attnserve.Model:
    return attnserve.load(path) if path.exists() else attnserve.train(rows, path, **options)


def _calibrations(model: attnserve.Model, rows: list, size: int, target: float, out: Path) -> dict:
    """Calibrated on `size` of the rows, and judged on the others. A refusal answers nothing."""
    served = []
    for draw in range(_CALIBRATIONS):
        drawn = random.Random(draw).sample(rows, len(rows))
        try:
            new = attnserve.calibrate(model, drawn[:size], out, target_accuracy=target)
        except attnserve.AttnserveError as error:
            if error.code != "unreachable_target":
                raise
        else:
            served.append(attnserve.evaluate(new, drawn[size:]).abstentions)
    answering = [found for found in served if found.answered]
    return {
        "Refused": 1 - len(served) / _CALIBRATIONS,
        "Met, of the others": mean(found.target_met for found in answering),
        "Answered": sum(found.answered for found in served) / _CALIBRATIONS,
        "Their accuracy": mean(found.accuracy for found in answering),
    }


def _target(data: Path, name: str, size: int, out: Path) -> common.Figures:
    model = _trained(out.with_stem(f"small-{name}"), _rows(data, name, "train", 200))
    return _calibrations(model, _test(data, name), size, _TARGETS[name], out)


def _calibrated(data: Path, base: str | None, out: Path) -> common.Figures:
    train, real = (_rows(data, "sofmattress", split) for split in ("train", "test"))
    model = _trained(out.with_stem(f"{out.stem}-trained"), train, base=base)
    return _calibrations(model, real, len(real) // 2, 0.8, out)


def _abstain_label(data: Path, base: str | None, draw: int, out: Path) -> common.Figures:
    """The share that is answered rightly, or rightly given to a person."""
    real = _rows(data, "sofmattress", "test", draw=draw)
    train, test = _rows(data, "sofmattress", "train") + real[:198], real[198:]
    model = _trained(out, train, base=base, abstain_label=_OFF_TOPIC)
    examples, (texts, truth) = common.examples_of(train), zip(*test, strict=True)
    accuracy = partial(score, "accuracy")
    answers = {
        "TF-IDF + SVM": peers.tfidf_svm(examples, texts, accuracy)[0],
        "attnserve": [
            _OFF_TOPIC if result.abstain else result.label
            for result in model.classify_many(texts, explain=False)
        ],
    }
    if base:
        embed = partial(base_peers.embeddings, model._predictor.card.base.name)
        frozen = base_peers.linear_model(embed(examples.texts), examples.labels)
        answers["Frozen base"] = frozen.predict(embed(list(texts)))
    return {name: accuracy(truth, given) for name, given in answers.items()}


def _everyday(options: dict, out: Path) -> common.Figures:
    """The share that the example model calls unfamiliar."""
    model = _trained(out, _EXAMPLES / "tickets.csv", **options)
    tickets = [
        text
        for name in ("tickets-test.csv", "tickets-new.csv")
        for text, label in common.pairs(common.read_file(_EXAMPLES / name))
        if label in model.labels
    ]
    kinds = {"Everyday questions": common.everyday_questions()}
    return {
        kind: mean(r.abstain == "unfamiliar" for r in model.classify_many(texts, explain=False))
        for kind, texts in (kinds | {"Tickets": tickets}).items()
    }


def _print(title: str, found: dict[str, common.Figures]) -> None:
    """Runs whose names differ only in their draw are averaged."""
    groups: dict[str, list[common.Figures]] = {}
    for run, figures in found.items():
        if run.startswith(f"{title}-"):
            name, _, draw = run.removeprefix(f"{title}-").rpartition("-")
            groups.setdefault(name if len(draw) == 1 else f"{name} {draw}", []).append(figures)
    columns = list(dict.fromkeys(key for runs in groups.values() for key in runs[0]))
    rows = [
        [name, *(f"{100 * mean(r[c] for r in runs):.1f}" if c in runs[0] else "" for c in columns)]
        for name, runs in groups.items()
    ]
    if rows:
        common.print_table([f"{title}, in %", *columns], rows)


def main() -> None:
    options = common.arguments(__doc__).parse_args()
    data, runs = options.data, {}
    runs["everyday-whole"] = partial(_everyday, {"base": "auto", "whole_base": True})
    for kind, base in _BASES.items():
        runs[f"everyday-{kind}"] = partial(_everyday, {"base": base})
        runs[f"calibrated-{kind}"] = partial(_calibrated, data, base)
        for draw in range(_DRAWS):
            runs[f"label-{kind}-{draw}"] = partial(_abstain_label, data, base, draw)
    for name in SETS:
        runs |= {f"target-{name}-{n}": partial(_target, data, name, n) for n in (200, 1000)}
    found = common.each_remembered(options, "real_traffic", runs)
    for title in ("target", "calibrated", "label", "everyday"):
        _print(title, found)


if __name__ == "__main__":
    main()
