import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import typer

from attnserve._cli import verdict
from attnserve._cli.common import FilesArgument, JsonOption, print_json
from attnserve._cli.scores import show_question
from attnserve._cli.terminal import cell, say, show_table, showing_progress
from attnserve._data.examples import Examples
from attnserve._data.options import DataOptions
from attnserve._data.quality import quality_warnings
from attnserve._data.several import load_dataset
from attnserve._errors import AttnserveError, quoted
from attnserve._model import load
from attnserve._runtime.model_file import BUILT_IN
from attnserve._system.reporter import Reporter

_MAX_LABELS_SHOWN = 100


def inspect(context: typer.Context, data: FilesArgument, as_json: JsonOption = False) -> None:
    """Show how a data file is read and what is wrong with it, or show a model's figures."""
    if any(x.suffix.lower() == ".onnx" or (str(x) in BUILT_IN and not x.exists()) for x in data):
        _inspect_model(data, as_json)
        return
    reporter, found = Reporter(), {}
    with showing_progress():
        reading = replace(DataOptions(**context.obj).reading(), noticing=True)
        dataset = load_dataset(data, reading, reporter)
        for name, examples in zip(dataset.names, dataset.by_question, strict=True):
            with reporter.about(name, dataset.names) as about:
                dataset.options(reading, name).relabelling.check(examples.written_labels)
                about.warn(*(warnings := quality_warnings(examples)))
            found[name] = _summary(examples, warnings)
    first = dataset.by_question[0]
    flags = [word for asked in first.noticed for word in ("--question", str(asked))]
    if as_json:
        several = {"questions": found} if len(found) > 1 else {}
        print_json(
            found[first.question.name] | several | ({"question_flags": flags} if flags else {})
        )
        return
    for name, summary in found.items():
        show_question(name, found)
        _show(summary)
    if flags:
        say()
        for asked in first.noticed:
            if asked.kind != "single":
                looks = (
                    f"nested under {quoted(asked.parent)}"
                    if asked.parent
                    else "like ordered levels"
                )
                say(f"{quoted(asked.name)} looks {looks}.")
        say("If so, one model can answer it all. Give `train` these flags:")
        say(shlex.join(flags), "bold")


def _inspect_model(paths: list[Path], as_json: bool) -> None:
    if paths[1:]:
        raise AttnserveError("Give data files, or one model. `evaluate` scores a model on data.")
    model = load(str(paths[0]), device="cpu")
    heads = model._predictor.card.heads
    if as_json:
        print_json(
            {"model": model.name, "version": model.version} | verdict.as_json(heads, len(heads))
        )
        return
    verdict.show_opening({x.name: verdict.opening_of(x) for x in heads}, None, bool(heads[1:]))
    say()
    say("That is from its training or its last calibration. `attnserve evaluate` tries new texts.")
    verdict.show_tables(heads, len(heads))


def _summary(examples: Examples, warnings: list[str]) -> dict[str, Any]:
    counts, skips = examples.counts, examples.skips
    first = zip(examples.labels[:5], examples.texts[:5], strict=True)
    return {
        "rows": len(examples.texts),
        "unlabelled": len(examples.unlabelled),
        "model_labelled": len(examples.model_labelled),
        "skipped": skips.counts.total(),
        "labels": {x: counts[x] for x in examples.question.levels} | dict(counts.most_common()),
        "examples": [{"text": text, "label": label} for label, text in first],
        "read_as": examples.description,
        "text_columns": examples.text_columns,
        "label_columns": examples.label_columns,
        "skip_reasons": [
            {"reason": reason, "rows": count, "first": skips.places[reason]}
            for reason, count in skips.counts.most_common()
        ],
        "warnings": examples.notices + warnings,
    }


def _show(summary: dict[str, Any]) -> None:
    shown = list(summary["labels"].items())[:_MAX_LABELS_SHOWN]
    show_table(
        "Labels" if len(shown) == len(summary["labels"]) else f"The {len(shown)} commonest labels",
        ["Label", "Rows", "Share"],
        [[label, f"{count:,}", f"{count / summary['rows']:.1%}"] for label, count in shown],
    )
    shortened = [[cell(row["label"]), cell(row["text"])] for row in summary["examples"]]
    show_table("First rows", ["Label", "Text"], shortened, left=2)
