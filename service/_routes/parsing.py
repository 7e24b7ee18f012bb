"""From a request's bytes to a validated body.

FastAPI's own parsing answers NaN, lone surrogates and bad UTF-8 with a 500, echoes the input in
its errors, and needs a JSON content type. So the routes read their bodies through this module.
"""

from codecs import BOM_UTF8
from collections.abc import Set
from typing import Any, TypeVar

import orjson
from pydantic import BaseModel, ValidationError

from attnserve._errors import AttnserveError, quoted
from attnserve.service._settings import Settings

_Shape = TypeVar("_Shape", bound=BaseModel)


def json_object(
    body: bytes, known: Set[str] | None, example: str = '{"text": "..."}'
) -> dict[str, Any]:
    try:
        fields = orjson.loads(body.removeprefix(BOM_UTF8))
        if isinstance(fields, dict):
            check_names(fields, known or fields.keys())
            return fields
        fault = "not a JSON object"
    except orjson.JSONDecodeError as error:
        fault = f"not valid JSON: {error.msg} (character {error.pos})"
        if body.startswith((b"\x1f\x8b", b"\x78\x9c")):
            fault = "compressed, which is not supported"
    message = f"The body is {fault}. Send a JSON object such as {example}, in UTF-8."
    raise AttnserveError(message, "malformed_body")


# Names and sizes are checked ahead of pydantic, which builds an error for each of a million faults.
def check_names(fields: dict[str, Any], known: Set[str]) -> None:
    if not fields.keys() <= known:
        name = next(name for name in fields if name not in known)
        message = f"Unknown field {quoted(name)}. The fields are: {', '.join(sorted(known))}."
        raise AttnserveError(message, "unknown_field")


def check_count(texts: int, limits: Settings) -> None:
    if texts > limits.max_texts:
        raise AttnserveError(
            f"The request has {texts:,} texts, over the limit of {limits.max_texts:,}. "
            "Send fewer at a time.",
            "too_many_texts",
        )


def check_sizes(name: str, texts: object, limits: Settings) -> None:
    """`texts` is one text or a list, not yet validated."""
    if isinstance(texts, str) and len(texts) > limits.max_characters:
        raise AttnserveError(
            f"{name} has {len(texts):,} characters, over the limit of "
            f"{limits.max_characters:,}. Split or shorten it.",
            "text_too_long",
        )
    if isinstance(texts, list):
        check_count(len(texts), limits)
        for index, text in enumerate(texts):
            if isinstance(text, str):
                check_sizes(f"{name}[{index}]", text, limits)


def validated(shape: type[_Shape], fields: dict[str, Any]) -> _Shape:
    try:
        return shape.model_validate(fields)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
        raise AttnserveError(f"{''.join(parts)[1:200]}: {fault['msg']}.", "invalid_field") from None
