"""Options that are declared once, as a dataclass's fields: for keywords, flags and their help."""

from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any, Literal, NamedTuple, get_args, get_origin

from attnserve._system.arguments import check_choice, whole_number


class Option(NamedTuple):
    help: str
    in_python: str = ""  # what a docstring adds to it
    panel: str | None = None  # its heading in `--help`
    flag_type: object = None  # what a command line can give, if that is less than Python can
    flag: str | None = None  # its spelling, if that is not its name's
    metavar: str | None = None
    min: int | None = None
    max: int | None = None


def option(default: Any, help: str, **details: Any) -> Any:
    return field(default=default, metadata={"option": Option(help, **details)})


@dataclass(frozen=True, kw_only=True)
class DeclaredOptions:
    """Checks choices and bounds. A subclass checks the rest."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            name, value = declared.name, getattr(self, declared.name)
            details: Option = declared.metadata["option"]
            if choices := _choices(declared.type):
                check_choice(name, value, *choices)
            elif details.min is not None and value is not declared.default:
                object.__setattr__(self, name, whole_number(name, value, details.min, details.max))

    def as_flags(self, *without: str) -> list[str]:
        """The words that give a command these options."""
        words: list[str] = []
        for declared in fields(self):
            value, names = getattr(self, declared.name), flag_of(declared).split("/")
            if declared.name in without or value is None or value == declared.default:
                continue
            if isinstance(value, bool):
                words.append(names[0 if value else -1])
                continue
            if isinstance(value, Mapping):
                value = [f"{key}={item}" for key, item in value.items()]
            for item in value if isinstance(value, list | tuple | set) else [value]:
                words += [names[0], str(item)]
        return words


def flag_of(declared: Field[Any]) -> str:
    return str(declared.metadata["option"].flag or f"--{declared.name.replace('_', '-')}")


def _choices(annotation: object) -> tuple[object, ...]:
    """All values of a `Literal` or a `bool`, which may be optional. Of any other type, none."""
    if annotation is bool:
        return True, False
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    match get_args(annotation):
        case (inner, last) if last is type(None) and (choices := _choices(inner)):
            return *choices, None
    return ()
