import shlex
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from attnserve._cli.common import DataArgument, DeviceOption, JsonOption, print_json
from attnserve._cli.scores import percent, show_question, show_served
from attnserve._cli.terminal import cell, say, show_table, showing_progress
from attnserve._data.writers import STANDARD_OUTPUT
from attnserve._errors import AttnserveError, counted, listed
from attnserve._evaluate import compare as library
from attnserve._evaluate.comparison import Comparison, Difference
from attnserve._runtime.verdict import Scores

_MAX_SHOWN, _MAX_CLASSES = 5, 20
_SERVED = {"answered_rightly": "Answered rightly", "answered_wrongly": "Answered wrongly"}


def compare(
    context: typer.Context,
    old: Annotated[str, typer.Argument(metavar="OLD", help="The model in use.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The one that would replace it.")],
    data: DataArgument,
    fail_if_worse: Annotated[
        bool,
        typer.Option(
            "--fail-if-worse",
            help="Exit with 1 if NEW is worse beyond chance or lacks a class, on any question; "
            "and with 2 if DATA cannot show which is better.",
        ),
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A .csv, .jsonl or .parquet file for the rows that changed."
        ),
    ] = None,
    as_json: JsonOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Score two models on the same labelled texts, and say whether the new one is better."""
    if output == STANDARD_OUTPUT:
        raise AttnserveError("--output needs a file here. --json prints the rows that changed too.")
    with showing_progress() as progress:
        found = library.compare(
            old, new, data, output=output, device=device, progress=progress, **context.obj
        )
    if as_json:
        print_json(found.to_dict())
    else:
        for name, own in (found.questions or {"": found}).items():
            show_question(name, found.questions or ())
            _show(own)
        if found.questions:
            _show_overall(found)
    if fail_if_worse and found.objections:
        raise AttnserveError(f"These rows cannot show which is better. {found.objections[0]}")
    if fail_if_worse and found.verdict == "worse":
        raise typer.Exit(1)


def _show(found: Comparison) -> None:
    old, new = found.old, found.new
    names = (
        old.figure_names()
        | new.figure_names()
        | {figure: old.worded(name) for figure, name in _SERVED.items()}
    )
    title = f"{old.model} (old) and {new.model} (new) on {counted(old.rows, 'row')}, as served"
    show_served(title, old, {"Old": old.abstentions, "New": new.abstentions})
    for name, side in (("Old", old), ("New", new)):
        if target := side.abstentions.target_in_words():
            say(f"{name}: {side.worded(target)}")
    show_table(
        "Differences",
        ["", "Old", "New", "Difference", "95% interval"],
        [
            [
                names[row.figure],
                *(new.shown(row.figure, value) for value in _old_and_new(found, row)),
                _signed(row.figure, row.difference),
                " to ".join(_signed(row.figure, end) for end in row.interval),
            ]
            for row in found.differences
        ],
    )
    for title, classes in (
        ("Classes that gained most", found.gained[:_MAX_SHOWN]),
        ("Classes that lost most", found.lost[:_MAX_SHOWN]),
        (f"Added classes: {len(found.added):,}", found.added[:_MAX_CLASSES]),
        (f"Removed classes: {len(found.removed):,}", found.removed[:_MAX_CLASSES]),
    ):
        if classes:
            rows = [[c.label, f"{c.rows:,}", *percent(c.old_f1, c.new_f1)] for c in classes]
            show_table(title, ["Label", "Rows", "Old F1", "New F1"], rows)
    if found.changed:
        counts = Counter(row.change for row in found.changed)
        show_table(
            "Rows that changed: " + ", ".join(f"{n:,} {change}" for change, n in counts.items()),
            ["Text", "Label", "Old", "New"],
            [
                list(map(cell, (row.text, row.label, row.old_label, row.new_label)))
                for row in found.changed[:_MAX_SHOWN]
            ],
            left=4,
        )
    say()
    if found.missing:
        _show_missing(found.missing)
    elif found.objections:
        say("These rows cannot show which model is better: see the warnings above.", "bold")
    elif found.verdict == "may be chance":
        say("Any difference may be chance: other rows or another seed could reverse it.", "bold")
    else:
        sign = 1 if found.verdict == "better" else -1
        moved = ", ".join(names[row.figure] for row in found.differences if row.direction == sign)
        agrees = f"agrees {'more' if sign > 0 else 'less'} with the model that gave these labels"
        claim = agrees if old.model_labelled_rows else f"is {found.verdict}"
        say(f"The new model {claim}, beyond chance: {moved}.", "bold")


def _old_and_new(found: Comparison, row: Difference) -> tuple[float, float]:
    """An old model that knew of no order has no mean error of its own to show."""
    old, new = ((vars(x.abstentions) | vars(x))[row.figure] for x in (found.old, found.new))
    return new - row.difference if old is None and new is not None else old, new


def _signed(figure: str, difference: float) -> str:
    """The difference between two shares is in percentage points."""
    return "+" * (difference >= 0) + Scores.shown(figure, difference).removesuffix("%")


def _show_overall(found: Comparison) -> None:
    say()
    if found.missing_questions:
        say(f"The new model does not answer {listed(found.missing_questions)}.", "bold")
        say("If that is meant, name the questions to compare with --question.")
    each = (found.questions or {}).items()
    verdicts = "; ".join(f"{name}: {own.verdict}" for name, own in each)
    if found.objections:
        say(f"These rows cannot show which model is better. {found.objections[0]}", "bold")
    else:
        say(f"Over all questions: {found.verdict} ({verdicts}).", "bold")


def _show_missing(missing: dict[str, str | None]) -> None:
    say(f"The new model lacks {listed(list(missing))}, so these figures do not compare.", "bold")
    flags = (("--rename", f"{x}={new}") if new else ("--remove", x) for x, new in missing.items())
    likely = shlex.join(word for flag in islice(flags, _MAX_CLASSES) for word in flag)
    say("If that is meant, give --rename OLD=NEW for a class that was renamed or merged, and")
    say(f"--remove LABEL for one that was dropped. Perhaps: {likely}")
