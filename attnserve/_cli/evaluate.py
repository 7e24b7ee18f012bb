from pathlib import Path
from typing import Annotated, Any

import typer

from attnserve._cli.common import (
    DataArgument,
    DeviceOption,
    JsonOption,
    ModelArgument,
    prepare_output,
    print_json,
)
from attnserve._cli.reading import read_aloud, reads_data
from attnserve._cli.scores import show_classes, show_headline
from attnserve._cli.terminal import ProgressBar, notify, show_table, warn
from attnserve._data.table import ReadOptions
from attnserve._errors import AttnserveError, listed
from attnserve._evaluate.evaluation import evaluation, predictions_for
from attnserve._evaluate.faithfulness import faithfulness, sample_rows
from attnserve._evaluate.report import report_page
from attnserve._runtime.loading import open_predictor
from attnserve._system.files import write_whole


@reads_data("group_column")
def evaluate(
    model: ModelArgument,
    data: DataArgument,
    reading: ReadOptions,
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
    if report:
        if report.suffix.lower() not in (".html", ".htm"):
            raise AttnserveError("--report must end in .html.")
        prepare_output(report)
    predictor = open_predictor(model, device)
    examples = read_aloud(
        data, reading.preferring_columns_of(predictor.card), predictor.card.labels
    )
    with ProgressBar(len(examples.texts), "Scoring") as bar:
        predictions = predictions_for(predictor, examples, bar.advance)
    scores = evaluation(predictor, predictions)
    if unknown := scores["unknown_labels"]:
        warn(
            f"{sum(unknown.values()):,} rows have labels that the model does not know, and count "
            f"as mistakes: {listed(list(unknown))}. It knows {listed(predictor.card.labels)}."
        )
    if explanations:
        rows = sample_rows(examples, sample)
        with ProgressBar(len(rows), "Testing explanations") as bar:
            scores["explanations"] = faithfulness(predictor, examples, rows, bar.advance)
    if report:
        write_whole(report, report_page(predictor, examples, predictions, scores))
        notify(f"Wrote {report}.")
    if as_json:
        print_json(scores)
    else:
        _show(scores)


def _show(scores: dict[str, Any]) -> None:
    show_headline(f"{scores['model']} on {scores['rows']:,} rows", scores)
    show_classes("By class", scores["classes"])
    if scores["confused"]:
        show_table(
            "Most confused",
            ["Label", "Taken for", "Rows"],
            [[row["label"], row["predicted"], f"{row['rows']:,}"] for row in scores["confused"]],
            left=2,
        )
    show_table(
        f"Calibration: scores are off by {scores['ece']:.3f} on average (ECE)",
        ["Score", "Rows", "Mean score", "Accuracy"],
        [
            [
                f"{row['from']:.2f} to {row['to']:.2f}",
                f"{row['rows']:,}",
                f"{row['score']:.1%}",
                f"{row['accuracy']:.1%}",
            ]
            for row in scores["calibration"]
        ],
    )
    show_table(
        "If texts below a score go to a person",
        ["Score at least", "Answered", "Accuracy of those"],
        [
            [
                f"{row['threshold']:.2f}",
                f"{row['answered']:.1%}",
                "-" if row["accuracy"] is None else f"{row['accuracy']:.1%}",
            ]
            for row in scores["thresholds"]
        ],
    )
    if "explanations" in scores:
        _show_explanations(scores["explanations"])


def _show_explanations(found: dict[str, Any]) -> None:
    columns = {
        "comprehensiveness": "Comprehensiveness (high is good)",
        "sufficiency": "Sufficiency (low is good)",
    }
    if found["texts_with_rationales"]:
        columns["auprc"] = f"AUPRC ({found['texts_with_rationales']:,} marked texts)"
    show_table(
        f"Explanations of {found['texts']:,} texts",
        ["Tokens ranked by", *columns.values()],
        [
            [method.replace("_", "-"), *(f"{figures[key]:.3f}" for key in columns)]
            for method, figures in found["methods"].items()
        ],
    )
