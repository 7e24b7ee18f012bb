"""The flags that say how to read a data file, which four commands share."""

import functools
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from attnserve._cli.terminal import notify, warn
from attnserve._data.examples import Examples, read_examples
from attnserve._data.table import ReadOptions
from attnserve._errors import AttnserveError


def _flag(description: str, *names: str) -> Any:
    return typer.Option(*names, help=description, rich_help_panel="Reading the data")


def _read_options(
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
) -> ReadOptions:
    if separator in ("", '"', "\n", "\r"):
        raise AttnserveError("--separator cannot be empty, a quote or a line end.")
    separator = "\t" if separator in ("tab", r"\t") else separator
    columns = tuple(text_column or ())
    return ReadOptions(columns, label_column, group_column, encoding, separator, header, sheet)


def reads_data(*without: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the reading flags, gathered into its parameter `reading`."""
    flags = {
        name: flag.replace(kind=flag.KEYWORD_ONLY)
        for name, flag in inspect.signature(_read_options).parameters.items()
        if name not in without
    }

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def with_flags(**given: Any) -> None:
            reading = _read_options(**{name: given.pop(name) for name in flags})
            command(reading=reading, **given)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
        parameters = [*own, *flags.values()]
        with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {p.name: p.annotation for p in parameters}
        return with_flags

    return decorate


def read_aloud(path: Path, options: ReadOptions, known_labels: Sequence[str] = ()) -> Examples:
    """Read labelled texts, and say how the file was understood."""
    examples = read_examples(path, options, known_labels)
    notify(
        f"Read {len(examples.texts):,} rows with {len(set(examples.labels)):,} labels from {path}: "
        f"{examples.description}."
    )
    for notice in examples.notices:
        warn(notice)
    for skip in examples.skips.describe():
        warn(f"Skipped {skip}.")
    return examples
