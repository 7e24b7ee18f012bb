"""What FastAPI cannot put in the OpenAPI schema itself, since routes read their own bodies."""

from copy import deepcopy
from typing import Any

from fastapi import APIRouter, Depends, Request
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from attnserve.service._engine.engine import Engine
from attnserve.service._http.api_key import ApiKey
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
    scheme = HTTPBearer(description="The server's API key.", auto_error=False)
    return APIRouter(
        tags=[tag],
        responses=(responses or {}) | (error_responses(401) if key else {}),
        dependencies=[Depends(scheme)] if key else [],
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


def schema_routes(engine: Engine) -> APIRouter:
    router, key = APIRouter(include_in_schema=False), ApiKey(engine.settings.api_key)

    @router.get("/openapi.json")
    async def schema(request: Request) -> JSONResponse:
        """It needs no key, but only with one do its examples name a model that is served."""
        found, registry = deepcopy(request.app.openapi()), engine.registry
        if prefix := request.scope.get("root_path", "").rstrip("/"):
            found["servers"] = [{"url": prefix}]
        name = registry.default_name or next(iter(registry.predictors), None)
        if name and key.accepts(request.headers.get("authorization", "").encode("latin-1")):
            for operation in (x for path in found["paths"].values() for x in path.values()):
                _name_a_model(operation, name, is_the_default=name == registry.default_name)
        return JSONResponse(found, headers={"Cache-Control": "no-store"})

    return router


def _name_a_model(operation: dict[str, Any], name: str, is_the_default: bool) -> None:
    for parameter in operation.get("parameters", ()):
        if (parameter["in"], parameter["name"]) == ("path", "name"):
            parameter["example"] = name
    if "Classify" in operation["tags"] and not is_the_default:
        for example in operation["requestBody"]["content"]["application/json"]["examples"].values():
            example["value"] = {"model": name} | example["value"]
