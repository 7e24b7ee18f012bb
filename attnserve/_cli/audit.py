from itertools import groupby, islice
from pathlib import Path
from typing import Annotated

import typer

from attnserve._cli.common import FilesArgument
from attnserve._cli.terminal import cell, interruptible, say, show_table, showing_progress
from attnserve._data.writers import STANDARD_OUTPUT
from attnserve._errors import quoted
from attnserve._train import audit as library

_MAX_SHOWN = 10


def audit(
    context: typer.Context,
    data: FilesArgument,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .csv, .jsonl or .parquet file for the whole list."),
    ] = None,
) -> None:
    """List the rows whose label is most likely wrong, by cross-validation."""
    with interruptible(output not in (None, STANDARD_OUTPUT)), showing_progress() as progress:
        found = library.audit(data, output, progress=progress, **context.obj)
    if output == STANDARD_OUTPUT:
        return
    for question, some in groupby(found.suspects, lambda row: row.question):
        show_table(
            "The likeliest wrong labels" + (f" for {quoted(question)}" if question else ""),
            [found.unit.capitalize(), "Text", "Label", "Suggested", "Score"],
            [
                [
                    row.place,
                    *map(cell, (row.text, row.label, row.suggested_label)),
                    f"{row.score:.3f}",
                ]
                for row in islice(some, _MAX_SHOWN)
            ],
            left=4,
        )
        say()
    doubted = len({(row.place, row.text) for row in found.suspects})
    say(f"The model suggests another label for {doubted:,} of {found.rows:,} rows.")
    if found.suspects:
        say("Read from the top, and stop where the suggestions stop being right.")
    say(f"Wrote {output}." if output else "--output FILE.csv writes them all, with the evidence.")
