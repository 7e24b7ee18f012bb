from pathlib import Path
from typing import Annotated

import typer

from attnserve._cli.common import DataArgument
from attnserve._cli.flag_groups import Flags
from attnserve._cli.reading import reads_data
from attnserve._cli.terminal import cell, say, show_table
from attnserve._cli.training_flags import running, trains
from attnserve._data.writers import STANDARD_OUTPUT
from attnserve._train import audit as library

_MOST_SHOWN = 10


@reads_data()
@trains
def audit(
    data: DataArgument,
    training: Flags,
    reading: Flags,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A .csv (for Excel), .jsonl or .parquet file for all of them."
        ),
    ] = None,
) -> None:
    """List the rows whose label is most likely wrong, by models that never saw them."""
    with running(training) as progress:
        found = library.audit(data, output, progress=progress, **training, **reading)
    if output == STANDARD_OUTPUT:
        return
    if found.suspects:
        show_table(
            "The likeliest wrong labels",
            [found.unit.capitalize(), "Text", "Label", "Suggested", "Score"],
            [
                [
                    row.place,
                    *map(cell, (row.text, row.label, row.suggested_label)),
                    f"{row.score:.3f}",
                ]
                for row in found.suspects[:_MOST_SHOWN]
            ],
            left=4,
        )
        say()
    say(f"The model suggests another label for {len(found.suspects):,} of {found.rows:,} rows.")
    if found.suspects:
        say("Read from the top, and stop where the mistakes become the model's.")
    say(f"Wrote {output}." if output else "--output FILE.csv writes them all, with the evidence.")
