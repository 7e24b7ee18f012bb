import shlex
from typing import Annotated

import typer

from attnserve._cli.common import DataArgument, DeviceOption, ModelArgument, OutOption
from attnserve._cli.scores import show_question, show_served, show_stored_target, show_thresholds
from attnserve._cli.terminal import say, showing_progress
from attnserve._errors import counted
from attnserve._evaluate import calibrate as library


def calibrate(
    context: typer.Context,
    model: ModelArgument,
    data: DataArgument,
    out: OutOption,
    target_accuracy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[QUESTION=]SHARE",
            help="What its answers are to reach, such as 0.9. Repeatable. Default: its own.",
        ),
    ] = None,
    device: DeviceOption = "auto",
) -> None:
    """Fit a model's scores and abstaining anew on labelled real traffic, without training."""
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
    for name, verdict in new.verdicts.items():
        after = verdict.abstentions
        assert after is not None
        show_question(name, new.questions)
        sides = {"Before": new.before_by_question[name], "After": after}
        show_served(f"{counted(after.rows, 'row')}, as served", verdict, sides)
        show_thresholds(verdict.thresholds, verdict)
        say()
        show_stored_target(after, verdict)
    ordered = any(verdict.mean_error is not None for verdict in new.verdicts.values())
    same = "the same labels" + ", but that a median level may move with its scores" * ordered
    say(f"Wrote {out}, which gives {same}. Its figures hold for traffic like these rows.")
    say(f"Serve it with: attnserve serve {shlex.quote(str(out))}", "bold")
