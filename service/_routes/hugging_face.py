"""Hugging Face's text-classification shape."""

from typing import Any, Literal

import orjson
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from attnserve._classify.job import Job
from attnserve._classify.options import MOST_TOP_K, Options, check_texts
from attnserve._classify.results import Results
from attnserve._classify.work import Work
from attnserve._errors import AttnserveError
from attnserve._result import LabelScore
from attnserve.service._engine.engine import Engine
from attnserve.service._engine.group import Task
from attnserve.service._http.in_flight import in_flight
from attnserve.service._routes.openapi import INFERENCE_ERRORS, new_router, request_body
from attnserve.service._routes.parsing import check_names, check_sizes, json_object, validated
from attnserve.service._routes.schemas import TopK, holding


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    top_k: TopK | None = Field(None, description="Default: every label.")
    function_to_apply: Literal["softmax"] | None = None


class HuggingFaceRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    inputs: Any = holding("either")
    parameters: Parameters | None = None
    options: dict[str, Any] | None = Field(None, description="Accepted, and not used.")


def _read(engine: Engine, name: str, content: bytes) -> tuple[Task, list[str]]:
    fields = json_object(content, '{"inputs": "..."}')
    check_names(fields, HuggingFaceRequest.model_fields.keys())
    if isinstance(fields.get("parameters"), dict):
        check_names(fields["parameters"], Parameters.model_fields.keys())
    body = validated(HuggingFaceRequest, fields)
    texts = [body.inputs] if isinstance(body.inputs, str) else body.inputs
    if not isinstance(texts, list) or not texts:
        raise AttnserveError("inputs must be a string or a list of strings.", "invalid_field")
    check_sizes("inputs", texts, engine.settings)
    predictor = engine.registry.get(name)
    check_texts(texts, "inputs")
    top_k = (body.parameters and body.parameters.top_k) or MOST_TOP_K
    return Task(predictor, Options(top_k, explain=False), _render), texts


def _render(_: Job, results: Results) -> Work[list[bytes]]:
    parts = []
    for head in results.heads():
        parts.append(orjson.dumps(head["scores"]))
        yield None
    return parts


def hugging_face_routes(engine: Engine) -> APIRouter:
    router = new_router("Hugging Face", engine.settings.api_key, INFERENCE_ERRORS)
    example = {"One text": {"inputs": "Slow at first, but superb.", "parameters": {"top_k": 1}}}

    @router.post(
        "/hf/{name}",
        response_model=list[list[LabelScore]],
        openapi_extra=request_body([HuggingFaceRequest], engine.settings, example),
    )
    async def hugging_face(name: str, request: Request) -> Response:
        """For each text, its labels with their scores, best first."""
        call = in_flight(request)
        parts = await engine.answer(call, *_read(engine, name, await call.body()))
        return Response(b"[%b]" % b",".join(parts), media_type="application/json")

    return router
