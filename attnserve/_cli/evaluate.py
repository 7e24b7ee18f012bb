from pathlib import Path
from typing import Annotated

import typer

from attnserve._cli.common import (
    DataArgument,
    DetailsOption,
    DeviceOption,
    JsonOption,
    MinScoreOption,
    ModelArgument,
    print_json,
)
from attnserve._cli.scores import (
    percent,
    show_classes,
    show_headline,
    show_question,
    show_served,
    show_thresholds,
)
from attnserve._cli.terminal import say, show_table, showing_progress
from attnserve._cli.verdict import show_opening
from attnserve._errors import counted
from attnserve._evaluate import evaluation
from attnserve._evaluate.scores import Evaluation, Faithfulness


def evaluate(
    context: typer.Context,
    model: ModelArgument,
    data: DataArgument,
    explanations: Annotated[
        bool, typer.Option("--explanations", help="Also measure how true the explanations are.")
    ] = False,
    sample: Annotated[int, typer.Option(min=1, help="How many texts --explanations uses.")] = 200,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Also write a report to pass on.")
    ] = None,
    min_score: MinScoreOption = None,
    details: DetailsOption = False,
    as_json: JsonOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Measure a model on labelled texts, and say what to do next."""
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
        return
    each = found.questions or {"": found}
    show_opening({name: own.summary for name, own in each.items()}, found.next_step, "" not in each)
    say()
    say(f"That was measured on {counted(max(own.rows for own in each.values()), 'row')}.")
    for sentence in dict.fromkeys(
        x.agreement_in_words() for x in each.values() if x.model_labelled_rows
    ):
        say(sentence)
    if not (details or report):
        say(
            "--report OUT.html writes a page with every mistake, and --details prints more figures."
        )
    for name, own in each.items() if details or explanations else ():
        show_question(name, each)
        if details:
            _show(own)
        if own.explanations:
            _show_explanations(own.explanations)


def _show(found: Evaluation) -> None:
    served, title = found.abstentions, f"{found.model} on {counted(found.rows, 'row')}, as served"
    show_served(title, found, {"Share": served})
    auroc = "" if served.auroc is None else f" The AUROC of familiarity is {served.auroc:.3f}."
    reasons = f"{served.unfamiliar:,} as unfamiliar, and {served.unsure:,} as unsure"
    say(f"It abstains on {reasons}.{auroc}")
    show_thresholds(found.thresholds, found)
    if served.off_topic_rows < found.rows:
        _show_labels(found)


def _show_labels(found: Evaluation) -> None:
    title = "Its labels, answered or not"
    if found.abstentions.off_topic_rows:
        title += ". An off-topic row is right if it goes to a person"
    show_headline(title, found)
    show_classes(found)
    if found.confused:
        rows = [[row.label or "-", row.predicted or "-", f"{row.rows:,}"] for row in found.confused]
        show_table("The commonest wrong answers", ["Label", "Taken for", "Rows"], rows, left=2)
    show_table(
        f"Calibration: scores are off by {found.ece:.3f} on average (ECE)",
        ["Score", "Rows", "Mean score", found.worded("Accuracy")],
        [
            [
                f"{row.low:.2f} to {row.high:.2f}",
                f"{row.rows:,}",
                *percent(row.score, row.accuracy),
            ]
            for row in found.calibration
        ],
    )


def _show_explanations(found: Faithfulness) -> None:
    columns = found.headings()
    show_table(
        f"Explanations of {counted(found.texts, 'text')}",
        ["Tokens ranked by", *columns.values()],
        [
            [method.replace("_", "-"), *(f"{figures[key]:.3f}" for key in columns)]
            for method, figures in found.methods.items()
        ],
    )
    for finding, figure in found.findings():
        say(f"{finding}: {figure}.")
