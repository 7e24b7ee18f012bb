"""Flags that several commands share, each group gathered into one parameter."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

Flags = dict[str, Any]  # by the names of the keywords that stand for them in Python
Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def with_flags(parameter: str, declared: Callable[..., None], *without: str) -> Decorator:
    """Give a command the parameters of `declared`, in place of its own `parameter`."""
    flags = {
        name: flag.replace(kind=flag.KEYWORD_ONLY)
        for name, flag in inspect.signature(declared).parameters.items()
        if name not in without
    }

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def gathering(**given: Any) -> None:
            group = {name: given.pop(name) for name in flags}
            command(**given, **{parameter: group})

        own = [p for p in inspect.signature(command).parameters.values() if p.name != parameter]
        parameters = [*own, *flags.values()]
        gathering.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        gathering.__annotations__ = {p.name: p.annotation for p in parameters}
        return gathering

    return decorate
