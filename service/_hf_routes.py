"""Hugging Face's text-classification shape."""

from typing import Any, Literal

import orjson
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from attnserve._classify.job import MOST_TOP_K, Job, Options
from attnserve._errors import AttnserveError
from attnserve.service._exchange import SCOPE_KEY
from attnserve.service._openapi import INFERENCE_ERRORS, request_body
from attnserve.service._pipeline import Answers, Asked, Pipeline, Sliced
from attnserve.service._requests import check_names, check_sizes, json_object, validated
from attnserve.service._schemas import LabelScore, TopK, holding


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    top_k: TopK | None = Field(None, description="Default: every label.")
    function_to_apply: Literal["softmax"] | None = None


class HuggingFaceRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    inputs: Any = holding("either")
    parameters: Parameters | None = None
    options: dict[str, Any] | None = Field(None, description="Accepted, and not used.")


def _render(_: Job, answers: Answers) -> Sliced[bytes]:
    parts = []
    for result, _tokens in answers:
        parts.append(orjson.dumps(result["scores"]))
        yield
    return b"[%b]" % b",".join(parts)


def hf_routes(pipeline: Pipeline) -> APIRouter:
    router = APIRouter(tags=["Hugging Face"], responses=INFERENCE_ERRORS)
    example = {"One text": {"inputs": "Slow at first, but superb.", "parameters": {"top_k": 1}}}

    @router.post(
        "/hf/{name}",
        response_model=list[list[LabelScore]],
        openapi_extra=request_body([HuggingFaceRequest], pipeline.limits, example),
    )
    async def hugging_face(name: str, request: Request) -> Response:
        """For each text, its labels with their scores, best first."""
        exchange = request.scope[SCOPE_KEY]
        fields = json_object(await pipeline.admit(exchange), '{"inputs": "..."}')
        check_names(fields, HuggingFaceRequest.model_fields.keys())
        if isinstance(fields.get("parameters"), dict):
            check_names(fields["parameters"], Parameters.model_fields.keys())
        body = validated(HuggingFaceRequest, fields)
        texts = [body.inputs] if isinstance(body.inputs, str) else body.inputs
        if not isinstance(texts, list) or not texts:
            raise AttnserveError("inputs must be a string or a list of strings.", "invalid_field")
        check_sizes("inputs", texts, pipeline.limits)
        top_k = (body.parameters and body.parameters.top_k) or MOST_TOP_K
        asked = Asked(name, texts, Options(top_k, explain=False), _render, "inputs")
        content = await pipeline.answer(exchange, asked)
        return Response(content, media_type="application/json")

    return router
