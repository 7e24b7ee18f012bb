from dataclasses import asdict
from typing import Annotated

import typer

from attnserve._cli import verdict
from attnserve._cli.common import (
    DataArgument,
    DetailsOption,
    DeviceOption,
    JsonOption,
    ModelArgument,
    OutOption,
    print_json,
)
from attnserve._cli.scores import show_question, show_served, show_thresholds
from attnserve._cli.terminal import say, showing_progress
from attnserve._errors import counted, quoted
from attnserve._evaluate import calibrate as library
from attnserve._evaluate.advice import step_after_calibrating
from attnserve._evaluate.summary import outcomes


def calibrate(
    context: typer.Context,
    model: ModelArgument,
    data: DataArgument,
    out: OutOption,
    target_accuracy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[QUESTION=]SHARE",
            help="The share of its answers that must be right, such as 0.9. Repeatable. Default: "
            "the target that the model has.",
        ),
    ] = None,
    details: DetailsOption = False,
    as_json: JsonOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Set how sure a model must be to answer, from a labelled sample of real traffic."""
    with showing_progress() as progress:
        new = library.calibrate(
            model,
            data,
            out,
            target_accuracy=target_accuracy,
            device=device,
            progress=progress,
            **context.obj,
        )
    among, before = len(new.questions), new.before_by_question
    heads = [head for head in new._predictor.card.heads if head.name in new.verdicts]
    step = step_after_calibrating(
        out, [x.abstentions for x in new.verdicts.values() if x.abstentions]
    )
    if as_json:
        figures = verdict.as_json(heads, among, before={x: asdict(before[x]) for x in before})
        rest = {"next_step": asdict(step), "warnings": new.warnings}
        print_json({"model": new.name, "version": new.version} | figures | rest)
        return
    verdict.show_opening({x.name: verdict.opening_of(x) for x in heads}, step, among > 1)
    say()
    for name, own in new.verdicts.items():
        about = f" for {quoted(name)}" * (among > 1)
        say(f"The earlier model{about} {own.worded(outcomes(own, before[name]))}.")
    verdict.show_agreement(heads)
    if any(head.decision.target_accuracy for head in heads):
        say("Each row was judged as a new text would be.")
    else:
        say("To have it give more to a person and err less, add --target-accuracy, such as 0.9.")
    rows = counted(max(own.rows for own in before.values()), "row")
    say(f"Wrote {out}. Its figures hold for traffic like these {rows}.")
    for name, own in new.verdicts.items() if details else ():
        assert own.abstentions is not None
        show_question(name, new.questions)
        sides = {"Before": before[name], "After": own.abstentions}
        show_served(f"{counted(own.abstentions.rows, 'row')}, as served", own, sides)
        show_thresholds(own.thresholds, own)
