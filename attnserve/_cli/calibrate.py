import shlex
from typing import Annotated

import typer

from attnserve._cli.common import DataArgument, DeviceOption, ModelArgument, OutOption
from attnserve._cli.scores import show_served, show_stored_target, show_thresholds
from attnserve._cli.terminal import say, showing_progress
from attnserve._errors import counted
from attnserve._evaluate import calibrate as library


def calibrate(
    context: typer.Context,
    model: ModelArgument,
    data: DataArgument,
    out: OutOption,
    target_accuracy: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE", help="What its answers are to reach, such as 0.9. Default: its own."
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
    after = new.verdict.abstentions
    assert after is not None
    sides = {"Before": new.before, "After": after}
    show_served(f"{counted(after.rows, 'row')}, as served", new.verdict, sides)
    show_thresholds(new.verdict.thresholds, new.verdict)
    say()
    show_stored_target(after, new.verdict)
    say(f"Wrote {out}, which gives the same labels. Its figures hold for traffic like these rows.")
    say(f"Serve it with: attnserve serve {shlex.quote(str(out))}", "bold")
