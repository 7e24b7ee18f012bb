"""Write the reference of the commands, of Python and of HTTP, from the code.

In the checkout: `python -m scripts.write_reference`. A test fails while the pages are stale.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, is_dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer.main
from fastapi.testclient import TestClient

import attnserve
from attnserve._cli.main import app
from attnserve.sklearn import TextClassifier

ROOT = Path(__file__).resolve().parents[1]
_NOTE = "<!-- Made from the code by `python -m scripts.write_reference`. Do not edit it. -->"
_SHARED_PANEL = "Reading the data"
_OWN_ROUTES = ("POST /classify", "POST /explain", "GET /models")  # other protocols have their docs
# Fields that these share are described once.
_LIKE = {"POST /explain": "POST /classify", "Explanation": "Result", "Answer": "Result"}

_COMMANDS = """\
# Commands

`attnserve COMMAND --help` prints the same. A mistake ends with a message and exit status 2.
Each flag of `serve` can also be a variable, such as `ATTNSERVE_PORT` for `--port`."""
_PYTHON = """\
# Python

[Use it from Python](../how-to/use-it-from-python.md) has examples. The names on this page are
public, and so are [the two networks](../how-to/use-it-from-python.md#use-the-networks-in-pytorch).
Whatever starts with `_` is not.

- A mistake raises `AttnserveError`, whose `code` is one of [the error codes](server.md#errors).
- The functions print nothing. Doubts about your data are in the result's `warnings`, and go to the
  logger `attnserve.notices`. `classify` and `TextClassifier` log them to `attnserve.warnings`,
  which Python prints."""
_HTTP = """\
# HTTP

A running server shows the same at `/docs`, where you can try each route, and at `/openapi.json`.
Bodies are JSON in UTF-8, with any content type. Every GET route also answers HEAD.
[The server](server.md) has the errors, the limits and the metrics."""


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _in_code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _commands() -> Iterator[str]:
    commands, shared = typer.main.get_command(app).commands, {}
    yield _COMMANDS
    yield _table(["Command", "Does"], ([f"[`{x}`](#{x})", commands[x].help] for x in commands))
    for name, command in commands.items():
        yield f"## {name}\n\n{command.help}"
        yield f"```text\n{command.epilog.removeprefix('Example: ')}\n```"
        panels: dict[str | None, list[Any]] = {}
        for parameter in command.params:
            panels.setdefault(parameter.rich_help_panel, []).append(parameter)
        reading = panels.pop(_SHARED_PANEL, [])
        for panel, parameters in panels.items():
            yield _table([panel or "Argument or flag", "Meaning"], map(_flag_row, parameters))
        if reading:
            shared |= {flag.name: flag for flag in reading}
            names = _in_code(flag.opts[0] for flag in reading)
            yield f"For [reading the data](#reading-the-data), it also takes {names}."
    yield f"## {_SHARED_PANEL}\n\n[Data files](data-files.md) says how a file is read by default."
    yield _table(["Flag", "Meaning"], map(_flag_row, shared.values()))


def _flag_row(parameter: Any) -> list[str]:
    value = parameter.metavar or " or ".join(_choices(parameter.type_descriptor.annotation))
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    shown = value if parameter.param_type_name == "argument" else f"{names} {value}".strip()
    meaning = re.sub(r"(?<![`\w-])--[a-z-]+", r"`\g<0>`", parameter.help)
    if parameter.required and parameter.param_type_name == "option":
        meaning += " Required."
    elif isinstance(parameter.default, str | int | float) and not getattr(parameter, "is_flag", 0):
        meaning += f" Default: `{parameter.default}`." * bool(parameter.default != "")
    return [f"`{shown.replace('|', ' or ')}`", meaning]


def _choices(annotation: object) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def _python() -> Iterator[str]:
    public = {name: getattr(attnserve, name) for name in attnserve.__all__}
    yield _PYTHON
    yield "## Functions\n\n`attnserve.__version__` is the version."
    functions = {name: own for name, own in public.items() if inspect.isfunction(own)}
    of_train = inspect.getdoc(attnserve.train)
    for name, function in ({"load": attnserve.load, "train": attnserve.train} | functions).items():
        told = "" if name in ("load", "train") else of_train
        yield from _function(f"### {name}", f"attnserve.{name}", function, told)
    yield "## Classes"
    classes = {name: kind for name, kind in public.items() if inspect.isclass(kind)}
    first = {"Model": attnserve.Model, "sklearn.TextClassifier": TextClassifier}
    for name, kind in (first | classes).items():
        yield from _class(name, kind)
    yield "## Ray"
    for file, name in (("ray_data", "classify_shards"), ("service/ray_serve", "application")):
        # Read and not imported, since Ray need not be installed.
        module = ast.parse((ROOT / "attnserve" / f"{file}.py").read_bytes())
        [function] = (node for node in module.body if getattr(node, "name", "") == name)
        yield f"### {name}\n\n`from attnserve.{file.replace('/', '.')} import {name}`"
        yield from _described(ast.get_docstring(function))


def _function(heading: str, name: str, function: Any, of_train: str = "") -> Iterator[str]:
    signature = inspect.signature(function)
    parameters = {x: own for x, own in signature.parameters.items() if x != "self"}
    given = [own.replace(annotation=own.empty) for own in parameters.values()]
    call = str(inspect.Signature(given)).replace("=Ellipsis", "=...")
    call = call.replace("<built-in function print>", "print")
    returned = signature.return_annotation
    is_ours = getattr(returned, "__name__", "") in attnserve.__all__
    call += f" -> {returned.__name__}" if is_ours else ""
    yield heading
    yield f"```text\n{textwrap.fill(name + call, 76, subsequent_indent='    ')}\n```"
    yield from _described(inspect.getdoc(function), of_train)


def _class(name: str, kind: type) -> Iterator[str]:
    yield f"### {name}"
    if kind is TextClassifier:
        yield from list(_function("", "TextClassifier", kind.__init__))[1:2]
    text, attributes = inspect.getdoc(kind), _attribute_docstrings(kind)
    if (parent := kind.__mro__[1].__name__) in attnserve.__all__:
        text = f"It has all that a [`{parent}`](#{parent.lower()}) has.\n\n{text}"
    yield from _described(text)
    if is_dataclass(kind) and "\nAttributes:\n" not in text:
        own = [x.name for x in fields(kind) if x.name in kind.__annotations__]
        if plain := [x for x in own if x not in attributes]:
            yield f"It has {_in_code(plain)}{', and these:' if attributes else '.'}"
        if attributes:
            yield _table(["Attribute", "Meaning"], ([f"`{x}`", attributes[x]] for x in attributes))
    for method, function in vars(kind).items():
        if inspect.isfunction(function) and function.__doc__ and not method.startswith("_"):
            yield from _function(f"#### {kind.__name__}.{method}", method, function)


def _attribute_docstrings(kind: type) -> dict[str, str]:
    [definition] = ast.parse(inspect.getsource(kind)).body
    return {
        field.target.id: string.value.value
        for field, string in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(string, ast.Expr)
    }


def _described(docstring: str | None, of_train: str = "") -> Iterator[str]:
    """Its prose as it is, and each section such as "Args" as a table."""
    prose, *sections = re.split(r"^(Args|Attributes|Raises):\n", docstring or "", flags=re.M)
    yield prose.strip()
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        entries = [x.strip() for x in re.split(r"^ {4}(?=\S)", body, flags=re.M)[1:]]
        same = [entry for entry in entries if f"\n    {entry}\n" in f"{of_train}\n"]
        own = (entry.partition(": ") for entry in entries if entry not in same)
        heading = {"Args": "Argument", "Attributes": "Attribute"}.get(title, title)
        yield _table([heading, "Meaning"], ([f"`{name}`", text] for name, _, text in own))
        if same:
            yield f"As in [`train`](#train): {_in_code(x.partition(':')[0] for x in same)}."


def _http() -> Iterator[str]:
    with TestClient(attnserve.create_app("imdb-rnn")) as client:
        schema = client.get("/openapi.json").json()
    routes = {
        f"{method.upper()} {path}": operation
        for path, operations in schema["paths"].items()
        for method, operation in operations.items()
    }
    yield _HTTP
    yield "## Routes"
    yield _table(["Route", "Does"], ([f"`{x}`", own["description"]] for x, own in routes.items()))
    shown: dict[str, dict[str, Any]] = {}  # the fields of each shape so far
    shapes = schema["components"]["schemas"]
    for route in _OWN_ROUTES:
        yield f"## {route}"
        if body := routes[route].get("requestBody"):
            body = body["content"]["application/json"]["schema"]
            each = (shape["properties"] for shape in body.get("oneOf", [body]))
            yield from _fields(route, {x: own[x] for own in each for x in own}, shown)
        reply = routes[route]["responses"]["200"]["content"]["application/json"]["schema"]
        yield f"The reply is a {_type_of(reply)}."
        for name in _shapes_in(reply, shapes):
            if name not in shown:
                yield f"### {name}\n\n{shapes[name].get('description', '')}".strip()
                yield from _fields(name, shapes[name]["properties"], shown)


def _shapes_in(shape: dict[str, Any], shapes: dict[str, Any]) -> Iterator[str]:
    for name in re.findall(r"#/components/schemas/(\w+)", str(shape)):
        yield name
        yield from _shapes_in(shapes[name], shapes)


def _fields(name: str, own: dict[str, Any], shown: dict[str, dict[str, Any]]) -> Iterator[str]:
    def meaning(field: dict[str, Any]) -> str:
        default = field.get("default")
        value = str(default).lower() if isinstance(default, bool) else default
        return field.get("description", "") + f" Default: `{value}`." * (default is not None)

    shown[name], same = own, []
    if (like := _LIKE.get(name)) and (same := [x for x in own if x in shown[like]]):
        anchor = re.sub(r"[^\w-]", "", like.lower().replace(" ", "-"))
        yield f"As in [{like}](#{anchor}): {_in_code(same)}."
    if rows := [[f"`{x}`", _type_of(own[x]), meaning(own[x])] for x in own if x not in same]:
        yield _table(["Field", "Type", "Meaning"], rows)


def _type_of(field: dict[str, Any]) -> str:
    if name := field.get("$ref", "").rpartition("/")[2]:
        return f"[{name}](#{name.lower()})"
    if choices := field.get("anyOf") or field.get("oneOf"):
        return " or ".join(dict.fromkeys(map(_type_of, choices)))
    if values := field.get("enum") or [field.get("const")] * ("const" in field):
        return " or ".join(f"`{value}`" for value in values)
    if field.get("type") == "array":
        return f"list of {_type_of(field['items'])}"
    if isinstance(values := field.get("additionalProperties"), dict):
        return f"{_type_of(values)} by name"
    return field.get("type", "any")


def pages() -> dict[Path, str]:
    parts = {"commands": _commands(), "python": _python(), "http": _http()}
    return {
        ROOT / "docs" / "reference" / f"{name}.md": "\n\n".join([_NOTE, *filter(None, own)]) + "\n"
        for name, own in parts.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
