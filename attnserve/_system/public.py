"""What every public function does alike: check its keywords, and word its errors for Python."""

import inspect
import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from difflib import get_close_matches
from functools import wraps
from inspect import Parameter
from typing import Any, ParamSpec, TypeVar, get_args, get_type_hints

from attnserve._errors import AttnserveError, quoted
from attnserve._system.arguments import user_errors
from attnserve._system.options import DeclaredOptions, Option
from attnserve._system.wording import with_keywords, worded

_P = ParamSpec("_P")
_R = TypeVar("_R")


class UnknownKeywordError(AttnserveError, TypeError):
    """It is a `TypeError` too, as Python's own is."""


def public(
    options: type[DeclaredOptions] | None = None,
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """A function's `**keywords: Unpack[...]` are spelt out, for `help` and for notebooks.

    Their defaults and their descriptions are those of the fields of `options`.
    """

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        signature = _spelt_out(inspect.signature(function), options)
        parameters = signature.parameters
        names = [x for x, own in parameters.items() if own.kind is not Parameter.VAR_POSITIONAL]
        name = function.__qualname__.removesuffix(".__init__")

        @wraps(function)
        def checked(*arguments: _P.args, **keywords: _P.kwargs) -> _R:
            check_keywords(name, keywords, names)
            with reworded_errors(checked):
                return function(*arguments, **keywords)

        checked.__signature__ = signature  # type: ignore[attr-defined]
        if options and function.__doc__:
            helps = {x.name: _help_of(x.metadata["option"]) for x in fields(options)}
            own = {x: with_keywords(parameters, helps[x]) for x in parameters if x in helps}
            checked.__doc__ = _with_arguments(inspect.cleandoc(function.__doc__), own)
        return checked

    return decorate


@contextmanager
def reworded_errors(function: Callable[..., Any]) -> Iterator[None]:
    """Errors and notices in this block name the keywords of this public function."""
    with worded(lambda x: with_keywords(inspect.signature(function).parameters, x)) as reworded:
        try:
            with user_errors():
                yield
        except AttnserveError as error:
            error.args = (reworded(str(error)),)
            raise


def check_keywords(function: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in (name for name in given if name not in known):
        names = [x for x in known if x != "self"]
        near = get_close_matches(name, names, 1)
        fix = f"Did you mean {quoted(near[0])}?" if near else f"It takes: {', '.join(names)}."
        raise UnknownKeywordError(f"{function}() has no keyword {quoted(name)}. {fix}")


def _spelt_out(
    signature: inspect.Signature, options: type[DeclaredOptions] | None
) -> inspect.Signature:
    *named, last = signature.parameters.values()
    if last.kind is not Parameter.VAR_KEYWORD:
        return signature
    defaults: dict[str, Any] = {x.name: x.default for x in fields(options)} if options else {}
    [keywords] = get_args(last.annotation)
    further = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=defaults.get(name, ...), annotation=kind)
        for name, kind in get_type_hints(keywords).items()
    ]
    return signature.replace(parameters=[*named, *further])


def _help_of(option: Option) -> str:
    return f"{option.help} {option.in_python}".strip()


def _with_arguments(docstring: str, helps: dict[str, str]) -> str:
    """Its last section is "Args". What it says of a keyword itself is more to the point."""
    indents: dict[str, Any] = {"initial_indent": " " * 4, "subsequent_indent": " " * 8}
    entries = [f"{name}: {x}" for name, x in helps.items() if f"\n    {name}: " not in docstring]
    return "\n".join([docstring, *(textwrap.fill(entry, 96, **indents) for entry in entries)])
