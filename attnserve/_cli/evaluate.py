from pathlib import Path
from typing import Annotated

import typer

from attnserve._cli.common import DataArgument, DeviceOption, JsonOption, ModelArgument, print_json
from attnserve._cli.reading import ReadingFlags, reads_data
from attnserve._cli.scores import show_classes, show_headline
from attnserve._cli.terminal import show_table, showing_progress
from attnserve._evaluate import evaluation
from attnserve._evaluate.scores import Evaluation, Faithfulness


@reads_data("group_column")
def evaluate(
    model: ModelArgument,
    data: DataArgument,
    reading: ReadingFlags,
    explanations: Annotated[
        bool, typer.Option("--explanations", help="Also measure how true the explanations are.")
    ] = False,
    sample: Annotated[int, typer.Option(min=1, help="How many texts --explanations uses.")] = 200,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Also write a page of findings.")
    ] = None,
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
            device=device,
            progress=progress,
            **reading,
        )
    if as_json:
        print_json(found.to_dict())
    else:
        _show(found)


def _show(found: Evaluation) -> None:
    show_headline(f"{found.model} on {found.rows:,} rows", found)
    show_classes("By class", found.classes)
    if found.confused:
        rows = [[row.label, row.predicted, f"{row.rows:,}"] for row in found.confused]
        show_table("Most confused", ["Label", "Taken for", "Rows"], rows, left=2)
    show_table(
        f"Calibration: scores are off by {found.ece:.3f} on average (ECE)",
        ["Score", "Rows", "Mean score", "Accuracy"],
        [
            [
                f"{row.low:.2f} to {row.high:.2f}",
                f"{row.rows:,}",
                *_percent(row.score, row.accuracy),
            ]
            for row in found.calibration
        ],
    )
    show_table(
        "If texts below a score go to a person",
        ["Score at least", "Answered", "Accuracy of those"],
        [
            [f"{row.threshold:.2f}", *_percent(row.answered, row.accuracy)]
            for row in found.thresholds
        ],
    )
    if found.explanations:
        _show_explanations(found.explanations)


def _percent(*shares: float | None) -> list[str]:
    return ["-" if share is None else f"{share:.1%}" for share in shares]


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
