"""Messages are written with the commands' flags. A caller in Python reads them with keywords."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from inspect import Parameter

Wording = Callable[[str], str]

_WORDING: ContextVar[Wording | None] = ContextVar("wording", default=None)

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")"""
_NUMBER = r"\d+(?:\.\d+)?"
_WORD = rf"{_QUOTED}|\S*[^\s.,]"  # where a flag is repeated, any word after it is a value
_VALUE = rf"{_QUOTED}|(?:{_NUMBER}|auto|cpu|space|textrnn-att|COLUMN:multi)\b"
# A user's text stands in quotes, and a command in backticks. Those two stay as they are.
_FLAG = re.compile(
    rf"{_QUOTED}|`[^`]*`|(?<![^\s(])--(?P<name>[a-z][a-z0-9-]*)"
    rf"(?: (?P<values>(?:(?:{_WORD}) --(?P=name) )+(?:{_WORD})|{_VALUE}))?"
)


@contextmanager
def worded(wording: Wording) -> Iterator[Wording]:
    """Yields the one in force. The outermost caller chooses, since its user reads the message."""
    token = _WORDING.set(chosen := _WORDING.get() or wording)
    try:
        yield chosen
    finally:
        _WORDING.reset(token)


def current_wording() -> Wording:
    return _WORDING.get() or with_flags


def with_flags(message: str) -> str:
    return message


def with_keywords(parameters: Mapping[str, Parameter], message: str) -> str:
    """For the caller of a function that has these parameters."""

    def keyword(found: re.Match[str]) -> str:
        if not found["name"]:
            return found[0]
        flag, name = f"--{found['name']}", found["name"].replace("-", "_")
        name += "s" * (name not in parameters and f"{name}s" in parameters)
        if name.startswith("no_") and name not in parameters:
            return f"`{name.removeprefix('no_')}=False`"
        if name in parameters and parameters[name].annotation in (bool, bool | None):
            return found[0].replace(flag, f"`{name}=True`")
        values = [_literal(x) for x in (found["values"] or "").split(f" {flag} ") if x]
        if values[1:]:
            return f"`{name}=[{', '.join(values)}]`"
        return f"`{name}={values[0]}`" if values else f"`{name}`"

    return _FLAG.sub(keyword, message)


def _literal(value: str) -> str:
    return value if re.fullmatch(f"{_QUOTED}|{_NUMBER}", value) else repr(value)
