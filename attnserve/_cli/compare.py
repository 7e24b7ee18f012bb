from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from attnserve._cli.common import DataArgument, DeviceOption, JsonOption, print_json
from attnserve._cli.scores import figure_names, percent
from attnserve._cli.terminal import cell, say, show_table, showing_progress
from attnserve._data.writers import STANDARD_OUTPUT
from attnserve._errors import AttnserveError
from attnserve._evaluate import compare as library
from attnserve._evaluate.comparison import Comparison

_MAX_SHOWN = 5
_VERDICTS = {
    "better": "The new model is better, beyond the chance of which rows were drawn.",
    "worse": "The new model is worse, beyond the chance of which rows were drawn.",
    "may be chance": "The difference may be chance: its interval includes 0.",
}


def compare(
    context: typer.Context,
    old: Annotated[str, typer.Argument(metavar="OLD", help="The model in use.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The one that would replace it.")],
    data: DataArgument,
    fail_if_worse: Annotated[
        bool, typer.Option("--fail-if-worse", help="Exit with 1 if NEW is worse beyond chance.")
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
        _show(found)
    if fail_if_worse and found.verdict == "worse":
        raise typer.Exit(1)


def _show(found: Comparison) -> None:
    old, new, names = found.old, found.new, figure_names(found.old)
    figures = [
        [
            names[row.figure],
            *percent(getattr(old, row.figure), getattr(new, row.figure)),
            f"{100 * row.difference:+.1f}",
            " to ".join(f"{100 * end:+.1f}" for end in row.interval),
        ]
        for row in found.differences
    ]
    show_table(
        f"{old.model} (old) and {new.model} (new) on {old.rows:,} rows",
        ["", "Old", "New", "Difference", "95% interval"],
        [*figures, ["Answered", *percent(old.answered, new.answered), "", ""]],
    )
    for title, classes in (
        ("Classes that gained most", found.gained[:_MAX_SHOWN]),
        ("Classes that lost most", found.lost[:_MAX_SHOWN]),
        ("Added classes, which the figures above leave out", found.added),
        ("Removed classes, which the figures above leave out", found.removed),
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
    say(
        _VERDICTS[found.verdict] if found.changed else "Both give every row the same label.", "bold"
    )
