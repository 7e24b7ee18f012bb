"""The flags that say how to read a data file, which several commands share."""

from typing import Annotated, Any

import typer

from attnserve._cli.flag_groups import Decorator, with_flags


def _flag(description: str, *names: str) -> Any:
    return typer.Option(*names, help=description, rich_help_panel="Reading the data")


def _reading_flags(
    text_column: Annotated[
        list[str] | None, _flag("A name, or a number from 1. Repeat it to join columns.")
    ] = None,
    label_column: Annotated[
        list[str] | None, _flag("A name, or a number from 1. With several labels, repeat it.")
    ] = None,
    multi_label: Annotated[
        bool, _flag("A text has any number of labels, also none.", "--multi-label")
    ] = False,
    label_separator: Annotated[str | None, _flag("What stands between labels in a cell.")] = None,
    group_column: Annotated[
        str | None, _flag("Rows that share its value stay on one side of the split.")
    ] = None,
    encoding: Annotated[str | None, _flag("Such as utf-8, cp1252 or gb18030.")] = None,
    separator: Annotated[
        str | None, _flag("What stands between columns, or 'tab', or 'space'.")
    ] = None,
    header: Annotated[
        bool | None, _flag("Whether the first row names the columns.", "--header/--no-header")
    ] = None,
    sheet: Annotated[str | None, _flag("The Excel sheet. Default: the longest.")] = None,
) -> None:
    """Only its signature is used."""


def reads_data(*without: str) -> Decorator:
    return with_flags("reading", _reading_flags, *without)
