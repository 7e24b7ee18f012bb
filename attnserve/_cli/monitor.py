from pathlib import Path
from typing import Annotated

import typer

from attnserve._cli.common import DeviceOption, JsonOption, ModelArgument, print_json
from attnserve._cli.scores import show_question
from attnserve._cli.terminal import cell, say, show_table, showing_progress
from attnserve._errors import counted
from attnserve._monitor import findings
from attnserve._monitor import monitor as library
from attnserve._monitor.checks import NAMES
from attnserve._monitor.findings import Monitoring, shown

_DAYS_SHOWN, _GROUPS_SHOWN = 14, 5


def monitor(
    context: typer.Context,
    model: ModelArgument,
    traffic: Annotated[
        list[Path],
        typer.Argument(
            metavar="TRAFFIC", help="The folder of `serve --record`, or any files of texts."
        ),
    ],
    reference: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Texts to compare with. Default: the model's calibration rows."
        ),
    ] = None,
    days: Annotated[
        int | None,
        typer.Option(
            min=1, help="Examine only the last so many days, counted from the newest text."
        ),
    ] = None,
    time_column: Annotated[
        str | None,
        typer.Option(help="The column with each text's time. Default: found by its name."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Also write a page with plots.")
    ] = None,
    fail_if_changed: Annotated[
        bool, typer.Option("--fail-if-changed", help="Exit with 1 if the traffic has changed.")
    ] = False,
    as_json: JsonOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Say whether the traffic has changed since the model was calibrated. It needs no labels."""
    with showing_progress() as progress:
        found = library.monitor(
            model,
            traffic,
            reference=reference,
            days=days,
            time_column=time_column,
            report=report,
            device=device,
            progress=progress,
            **context.obj,
        )
    if as_json:
        print_json(found.to_dict())
    else:
        _show(found, report)
    if fail_if_changed and found.changed:
        raise typer.Exit(1)


def _show(found: Monitoring, report: Path | None) -> None:
    say()
    say(findings.headline(found), "bold")
    say(f"{findings.compared(found)} {findings.NO_ACCURACY}")
    for name, own in (found.questions or {"": found}).items():
        show_question(name, found.questions or ())
        _show_figures(own)
    if groups := found.groups[:_GROUPS_SHOWN]:
        say()
        say("Groups of unfamiliar texts" + ", the largest" * (groups != found.groups), "bold")
    for group in groups:
        say(f"{counted(group.size, 'text')}: {cell(group.phrases)}")
        for text in group.examples:
            say(f"    {cell(' '.join(text.split()))}")
    for step in found.next_steps:
        say()
        say(step["reason"])
        say(step["command"], "bold")
    if report:
        say()
        say(f"Wrote {report}.")


def _show_figures(found: Monitoring) -> None:
    for sentence in findings.changes_in_words(found):
        say(sentence)
    for title, checks in findings.parts_of(found).items():
        rows = [
            [NAMES[name], shown(name, own.usual), shown(name, own.now), "changed" * own.changed]
            for name, own in checks.items()
        ]
        show_table(title, ["", "Usually", "Now", ""], rows)
    if "class_mix" in found.checks:
        say("The shift is the share of texts in other classes than usual. Chance alone gives some.")
    if found.days[1:]:
        figures = [name for name in found.checks if name != "class_mix"]
        rows = [
            [
                day.first,
                f"{day.rows:,}",
                *(shown(name, day.checks[name].now) for name in figures),
                "changed" * day.changed,
            ]
            for day in found.days[-_DAYS_SHOWN:]
        ]
        show_table("By day", ["Day", "Texts", *map(NAMES.__getitem__, figures), ""], rows)
