from pathlib import Path
from typing import Annotated

import typer

from attnserve._cli.common import DeviceOption, JsonOption, ModelArgument, OutOption, print_json
from attnserve._cli.scores import show_question, show_served
from attnserve._cli.terminal import cell, say, show_table, showing_progress
from attnserve._errors import counted, listed, quoted
from attnserve._system.commands import command_line
from attnserve._teach import teach as library
from attnserve._teach.account import Taught

_MAX_MISSES, _MANY_CHANGES = 10, 0.1


def teach(
    context: typer.Context,
    model: ModelArgument,
    out: OutOption,
    data: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="DATA",
            help="Texts with their right labels. A label that the model lacks is a new class. "
            "Where two files have one text, the later label counts.",
        ),
    ] = None,
    classes: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="New classes, even without rows: one on each line, or two columns, its name and "
            "a description.",
        ),
    ] = None,
    dev: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A random sample of labelled traffic. The new model is calibrated on it, and is "
            "not written if it is worse.",
        ),
    ] = None,
    target_accuracy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[QUESTION=]SHARE",
            help="The share of answers that must be right. It needs --dev.",
        ),
    ] = None,
    as_json: JsonOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Teach a model corrections and new classes in seconds, or rename and remove classes."""
    with showing_progress() as progress:
        new = library.teach(
            model,
            data or None,
            out,
            classes=classes,
            dev=dev,
            target_accuracy=target_accuracy,
            device=device,
            progress=progress,
            **context.obj,
        )
    each = new.taught_by_question
    if as_json:
        several = (
            {"questions": {x: each[x].to_dict() for x in each}} if len(new.questions) > 1 else {}
        )
        about = {"model": new.name, "version": new.version}
        print_json(about | new.taught.to_dict() | several | {"warnings": new.warnings})
        return
    for name, taught in each.items():
        show_question(name, new.questions)
        _show_classes(taught)
        _show_rows(taught)
        _show_other_texts(taught)
    say()
    say(f"Wrote {out}.")
    if not all(taught.verdict for taught in each.values()):
        say(
            "Its accuracy is not measured, and no target is checked. Add --dev, or run `calibrate`."
        )
    say(f"Serve it with: {command_line('serve', out)}", "bold")


def _show_classes(taught: Taught) -> None:
    for old, new in taught.renamed.items():
        verb = "is merged into" if new in taught.merged else "is now called"
        say(f"{quoted(old)} {verb} {quoted(new)}.")
    if taught.removed:
        say(f"No longer a class: {listed(taught.removed)}.")
    if taught.added:
        say(f"New: {listed(taught.added)}.")


def _show_rows(taught: Taught) -> None:
    if not taught.rows:
        return
    now = "Now in agreement" if taught.model_labelled_rows else "Now right"
    given = counted(taught.rows, "row")
    say(f"{now}: {taught.right:,} of {given}. Before: {taught.right_before:,}.", "bold")
    if taught.right_but_abstained:
        say(f"It still abstains on {taught.right_but_abstained:,} of those, which go to a person.")
    if misses := taught.misses[:_MAX_MISSES]:
        more = f": the first {len(misses)}. --json lists all" * (misses != taught.misses)
        rows = [[x.place, *map(cell, (x.text, x.label, x.answer or "-")), x.reason] for x in misses]
        show_table(f"Not learned{more}", ["At", "Text", "Label", "Answer", "Why"], rows, left=5)
        say()


def _show_other_texts(taught: Taught) -> None:
    if taught.verdict and not taught.before:
        say("Only the names of classes change. Every text keeps its answer.")
    else:
        count = round(1000 * taught.changed)
        about = f"About {round(count, -1) if count > 20 else count} of" if count else "Under 1 in"
        say(f"{about} 1,000 other texts will get another answer.")
        if taught.changed > _MANY_CHANGES and taught.rows and not taught.model_labelled_rows:
            say("That is many. Unless you meant it, check the labels of these rows.", "yellow")
    after = taught.verdict and taught.verdict.abstentions
    if taught.verdict and taught.before and taught.uncalibrated and after:
        sides = {"Old": taught.before, "Taught": taught.uncalibrated, "And calibrated": after}
        show_served(f"{counted(after.rows, 'row')} of --dev, as served", taught.verdict, sides)
        if target := after.target_in_words():
            say(taught.verdict.worded(target))
