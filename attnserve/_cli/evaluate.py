from pathlib import Path
from typing import Annotated

import typer

from attnserve._cli.common import (
    DataArgument,
    DeviceOption,
    JsonOption,
    MinScoreOption,
    ModelArgument,
    print_json,
)
from attnserve._cli.scores import percent, show_classes, show_headline, show_thresholds
from attnserve._cli.terminal import say, show_table, showing_progress
from attnserve._evaluate import evaluation
from attnserve._evaluate.scores import Abstentions, Evaluation, Faithfulness


def evaluate(
    context: typer.Context,
    model: ModelArgument,
    data: DataArgument,
    explanations: Annotated[
        bool, typer.Option("--explanations", help="Also measure how true the explanations are.")
    ] = False,
    sample: Annotated[int, typer.Option(min=1, help="How many texts --explanations uses.")] = 200,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Also write a page of findings.")
    ] = None,
    min_score: MinScoreOption = None,
    as_json: JsonOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Score a model on labelled texts, through the runtime that serves it."""
    with showing_progress() as progress:
        found = evaluation.evaluate(
            model,
            data,
            explanations=explanations,
            sample=sample,
            report=report,
            min_score=min_score,
            device=device,
            progress=progress,
            **context.obj,
        )
    if as_json:
        print_json(found.to_dict())
    else:
        _show(found)


def _show(found: Evaluation) -> None:
    show_headline(f"{found.model} on {found.rows:,} rows", found)
    show_classes("By class", found.classes)
    if found.confused:
        rows = [[row.label or "-", row.predicted or "-", f"{row.rows:,}"] for row in found.confused]
        show_table("Most confused", ["Label", "Taken for", "Rows"], rows, left=2)
    show_table(
        f"Calibration: scores are off by {found.ece:.3f} on average (ECE)",
        ["Score", "Rows", "Mean score", "Accuracy"],
        [
            [
                f"{row.low:.2f} to {row.high:.2f}",
                f"{row.rows:,}",
                *percent(row.score, row.accuracy),
            ]
            for row in found.calibration
        ],
    )
    show_thresholds(found.thresholds, found)
    _show_abstentions(found.abstentions, found.rows)
    if found.explanations:
        _show_explanations(found.explanations)


def _show_abstentions(found: Abstentions, rows: int) -> None:
    say()
    say("Abstentions", "bold")
    unsure = (
        f", and {found.unsure:,} as unsure (under {found.min_score:g})" if found.min_score else ""
    )
    say(f"It abstains on {found.unfamiliar:,} of {rows:,} rows as unfamiliar{unsure}.")
    if found.accuracy is not None:
        answered, right = percent(found.answered, found.accuracy)
        say(f"It answers {answered}, and its best label is right in {right} of those.")
    if found.off_topic_rows:
        off_topic, others = percent(found.off_topic_abstained, found.on_topic_abstained)
        auroc = "" if found.auroc is None else f" (AUROC of familiarity: {found.auroc:.3f})"
        say(
            f"{found.off_topic_rows:,} rows have labels that it lacks, and so are off-topic. It "
            f"abstains on {off_topic} of them, and on {others} of the others{auroc}."
        )


def _show_explanations(found: Faithfulness) -> None:
    columns = {
        "comprehensiveness": "Comprehensiveness (high is good)",
        "sufficiency": "Sufficiency (low is good)",
    }
    if found.texts_with_rationales:
        columns["auprc"] = f"AUPRC ({found.texts_with_rationales:,} marked texts)"
    show_table(
        f"Explanations of {found.texts:,} texts",
        ["Tokens ranked by", *columns.values()],
        [
            [method.replace("_", "-"), *(f"{figures[key]:.3f}" for key in columns)]
            for method, figures in found.methods.items()
        ],
    )
