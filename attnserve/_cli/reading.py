"""The flags that say how to read a data file, which four commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

ReadingFlags = dict[str, Any]  # by the names of the keywords that stand for them in Python


def _flag(description: str, *names: str) -> Any:
    return typer.Option(*names, help=description, rich_help_panel="Reading the data")


def _reading_flags(
    text_column: Annotated[
        list[str] | None, _flag("A name, or a number from 1. Repeat it to join columns.")
    ] = None,
    label_column: Annotated[str | None, _flag("A name, or a number from 1.")] = None,
    group_column: Annotated[
        str | None, _flag("Rows that share its value stay on one side of the split.")
    ] = None,
    encoding: Annotated[str | None, _flag("Such as utf-8, cp1252 or gb18030.")] = None,
    separator: Annotated[str | None, _flag("What stands between columns, or 'tab'.")] = None,
    header: Annotated[
        bool | None, _flag("Whether the first row names the columns.", "--header/--no-header")
    ] = None,
    sheet: Annotated[str | None, _flag("The Excel sheet. Default: the longest.")] = None,
) -> None:
    """Only its signature is used."""


def reads_data(*without: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the reading flags, gathered into its parameter `reading`."""
    flags = {
        name: flag.replace(kind=flag.KEYWORD_ONLY)
        for name, flag in inspect.signature(_reading_flags).parameters.items()
        if name not in without
    }

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def with_flags(**given: Any) -> None:
            reading = {name: given.pop(name) for name in flags}
            command(reading=reading, **given)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
        parameters = [*own, *flags.values()]
        with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {p.name: p.annotation for p in parameters}
        return with_flags

    return decorate
