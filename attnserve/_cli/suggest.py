from collections import Counter
from typing import Annotated

import typer

from attnserve._cli.common import LabelFileOption, UnlabelledArgument
from attnserve._cli.terminal import cell, interruptible, say, show_table, showing_progress
from attnserve._data.asked import Asked
from attnserve._errors import counted
from attnserve._inbox import suggest as library


def suggest(
    context: typer.Context,
    pool: UnlabelledArgument,
    output: LabelFileOption,
    count: Annotated[int, typer.Option(min=1, help="How many rows to write.")] = 100,
) -> None:
    """Write the texts that teach a model most, to label in a spreadsheet."""
    with interruptible(), showing_progress() as progress:
        found = library.suggest(pool, output, count=count, progress=progress, **context.obj)
    if found.groups:
        show_table(
            "Groups of texts that are unfamiliar to the model",
            ["Group", "Typical phrases", "For example", "Texts"],
            [
                [number, cell(group.phrases), cell(group.texts[0]), f"{len(group.texts):,}"]
                for number, group in enumerate(found.groups, 1)
            ],
            left=3,
        )
        say()
    reasons = Counter(row.reason for row in found.rows).most_common()
    kinds = ", ".join(f"{rows:,} {reason}" for reason, rows in reasons)
    say(f"Wrote {counted(len(found.rows), 'row')} to {output}: {kinds}.")
    column = Asked.parse(context.obj.get("question", ["label"])[0]).name
    say(f"Fill in its column `{column}`. For more rows, run this again with it as --labelled.")
    say("To train a model on it:")
    say(found.command, "bold")
