"""What FastAPI cannot put in the OpenAPI schema itself, since routes read their own bodies."""

from typing import Any

from fastapi import APIRouter, Depends
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from attnserve.service._http.errors import STATUS_OF
from attnserve.service._routes.schemas import Error
from attnserve.service._settings import Settings


def error_responses(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {
        status: {
            "model": Error,
            "description": "Codes: "
            + ", ".join(f"`{code}`" for code, its in STATUS_OF.items() if its == status),
        }
        for status in statuses
    }


INFERENCE_ERRORS = error_responses(400, 404, 408, 413, 422, 429, 500, 503, 504)
# Naming 422 keeps FastAPI's own error shape, which is never sent, out of the schema.
LOOK_UP_ERRORS = error_responses(404, 422)


def new_router(
    tag: str, key: str | None, responses: dict[int | str, Any] | None = None
) -> APIRouter:
    """The gateway checks the `key`, if there is one. This only tells the schema."""
    return APIRouter(
        tags=[tag],
        responses=(responses or {}) | (error_responses(401) if key else {}),
        dependencies=[Depends(HTTPBearer(auto_error=False))] if key else [],
        generate_unique_id_function=lambda route: route.name,
    )


def request_body(
    shapes: list[type[BaseModel]], limits: Settings, examples: dict[str, Any]
) -> dict[str, Any]:
    """A route's request body, with this server's limits on the fields that hold texts."""
    text = {"type": "string", "minLength": 1, "maxLength": limits.max_characters}
    texts = {"type": "array", "items": text, "minItems": 1, "maxItems": limits.max_texts}
    rows = texts | {"items": texts | {"maxItems": 1}}
    bounds = {"text": text, "texts": texts, "either": {"anyOf": [text, texts]}}
    bounds |= {"tensor": {"anyOf": [texts, rows]}}
    bounds |= {"text or rows": {"anyOf": [text, texts | {"maxItems": 1}, rows]}}

    def resolved(node: Any, definitions: dict[str, Any]) -> Any:
        if isinstance(node, list):
            return [resolved(item, definitions) for item in node]
        if not isinstance(node, dict):
            return node
        node = node | definitions.get(node.get("$ref", "").rpartition("/")[2], {})
        node |= bounds.get(node.get("holds", ""), {})
        dropped = ("$ref", "$defs", "holds")
        return {
            key: resolved(part, definitions) for key, part in node.items() if key not in dropped
        }

    schemas = [shape.model_json_schema() for shape in shapes]
    schemas = [resolved(schema, schema.get("$defs", {})) for schema in schemas]
    content = {
        "schema": {"oneOf": schemas} if len(schemas) > 1 else schemas[0],
        "examples": {name: {"value": value} for name, value in examples.items()},
    }
    return {"requestBody": {"required": True, "content": {"application/json": content}}}
