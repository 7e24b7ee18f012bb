"""Commands whose further flags are the fields of an options class."""

from dataclasses import Field, fields, make_dataclass
from typing import Annotated, Any, get_args, get_origin

import typer
from typer.core import TyperCommand

from attnserve._system.options import DeclaredOptions, Option, flag_of


def command_with_flags(options: type[DeclaredOptions], *without: str) -> type[TyperCommand]:
    """The command finds their values, by their keywords, in its context's `obj`."""
    declared = [each for each in fields(options) if each.name not in without]

    class Command(TyperCommand):
        def __init__(self, *arguments: Any, **settings: Any) -> None:
            super().__init__(*arguments, **settings)
            # Typer makes flags of any callable's parameters, and so of a dataclass's.
            reader = typer.Typer(add_completion=False)
            reader.command()(make_dataclass("Flags", map(_as_flag, declared)))
            self.params += typer.main.get_command(reader).params

        def invoke(self, context: Any) -> Any:
            given = {each.name: context.params.pop(each.name) for each in declared}
            context.obj = {name: value for name, value in given.items() if value not in ((), [])}
            return super().invoke(context)

    return Command


def _as_flag(declared: Field[Any]) -> tuple[str, Any, Any]:
    details: Option = declared.metadata["option"]
    is_repeatable = any(get_origin(kind) is list for kind in get_args(details.flag_type))
    flag = typer.Option(
        flag_of(declared),
        help=details.help + " Repeatable." * is_repeatable,
        rich_help_panel=details.panel,
        metavar=details.metavar,
        min=details.min,
        max=details.max,
    )
    return declared.name, Annotated[details.flag_type or declared.type, flag], declared.default
