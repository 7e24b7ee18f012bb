"""From a request's bytes to a validated body.

FastAPI's own parsing answers NaN, lone surrogates and bad UTF-8 with a 500, echoes the input in
its errors, and needs a JSON content type. So the routes read their bodies through this module.
"""

from codecs import BOM_UTF8
from typing import TypeVar

import orjson
from fastapi import Request
from pydantic import ValidationError

from attnserve._errors import AttnserveError, quoted
from attnserve.service._schemas import ExplainRequest, ManyTexts, OneText, Question
from attnserve.service._settings import Limits

_EXAMPLE = 'Send a JSON object such as {"text": "..."}, in UTF-8.'
_Shape = TypeVar("_Shape", bound=Question)


async def read_body(request: Request, most_bytes: int) -> bytearray:
    def check(size: int) -> None:
        if size > most_bytes:
            raise AttnserveError(
                f"The body is over the limit of {most_bytes:,} bytes. Send less at a time.",
                "body_too_large",
            )

    check(int(request.headers.get("content-length", 0)))
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        check(len(body))
    return body


def parse_classify(body: bytearray, limits: Limits) -> OneText | ManyTexts:
    fields = _json_object(body)
    _check_names(fields, {*OneText.model_fields, *ManyTexts.model_fields})
    if ("text" in fields) == ("texts" in fields):
        message = 'Send either "text" (a string) or "texts" (a list of strings).'
        raise AttnserveError(message, "invalid_field")
    _check_sizes(fields, limits)
    return _validated(OneText, fields) if "text" in fields else _validated(ManyTexts, fields)


def parse_explain(body: bytearray, limits: Limits) -> ExplainRequest:
    fields = _json_object(body)
    _check_names(fields, set(ExplainRequest.model_fields))
    _check_sizes(fields, limits)
    return _validated(ExplainRequest, fields)


# Names and sizes are checked ahead of pydantic, which builds an error for each of a million faults.
def _check_names(fields: dict[str, object], known: set[str]) -> None:
    for name in fields:
        if name not in known:
            message = f"Unknown field {quoted(name)}. The fields are: {', '.join(sorted(known))}."
            raise AttnserveError(message, "unknown_field")


def _check_sizes(fields: dict[str, object], limits: Limits) -> None:
    named = {"text": fields.get("text")}
    if isinstance(texts := fields.get("texts"), list):
        if len(texts) > limits.texts:
            raise AttnserveError(
                f"The request has {len(texts):,} texts, over the limit of {limits.texts:,}. "
                "Send fewer at a time.",
                "too_many_texts",
            )
        named = {f"texts[{index}]": text for index, text in enumerate(texts)}
    for name, text in named.items():
        if isinstance(text, str) and len(text) > limits.text_characters:
            raise AttnserveError(
                f"{name} has {len(text):,} characters, over the limit of "
                f"{limits.text_characters:,}. Split or shorten it.",
                "text_too_long",
            )


def _validated(shape: type[_Shape], fields: dict[str, object]) -> _Shape:
    try:
        return shape.model_validate(fields)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        place = "".join(f"[{part}]" if isinstance(part, int) else part for part in fault["loc"])
        raise AttnserveError(f"{place}: {fault['msg']}.", "invalid_field") from None


def _json_object(body: bytearray) -> dict[str, object]:
    try:
        fields = orjson.loads(body.removeprefix(BOM_UTF8))
    except orjson.JSONDecodeError as error:
        message = f"The body is not valid JSON: {error.msg} (character {error.pos}). {_EXAMPLE}"
        raise AttnserveError(message, "malformed_body") from None
    if not isinstance(fields, dict):
        raise AttnserveError(f"The body is not a JSON object. {_EXAMPLE}", "malformed_body")
    return fields
