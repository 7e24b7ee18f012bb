"""Hugging Face's two shapes: that of its inference client, and text-embeddings-inference's.

Options about truncation and padding are accepted and change nothing: every text is read whole.
"""

from typing import Annotated, Any, Literal

import orjson
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from attnserve._classify.job import Job
from attnserve._classify.options import MAX_TOP_K, Options, check_texts
from attnserve._classify.results import Results
from attnserve._classify.work import Work
from attnserve._errors import AttnserveError
from attnserve._result import LabelScore
from attnserve._runtime.predictor import Predictor
from attnserve.service._engine.engine import Engine
from attnserve.service._engine.group import Task
from attnserve.service._http.in_flight import in_flight
from attnserve.service._routes.openapi import INFERENCE_ERRORS, new_router, request_body
from attnserve.service._routes.parsing import (
    check_count,
    check_names,
    check_sizes,
    json_object,
    validated,
)
from attnserve.service._routes.schemas import TopK, Whole, holding

_UNUSED = "Accepted, and not used."
_EXAMPLE = "Slow at first, but superb."


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    top_k: TopK | None = Field(default=None, description="Default: every label.")
    function_to_apply: Literal["softmax", "sigmoid", "none"] | None = Field(
        default=None, description="`none` gives logits. Otherwise it must be the model's own."
    )
    truncation: bool | str | None = Field(default=None, description=_UNUSED)
    truncate: bool | None = Field(default=None, description=_UNUSED)
    truncation_direction: str | None = Field(default=None, description=_UNUSED)
    padding: bool | str | None = Field(default=None, description=_UNUSED)
    max_length: Annotated[int, Whole] | None = Field(default=None, description=_UNUSED)
    batch_size: Annotated[int, Whole] | None = Field(default=None, description=_UNUSED)
    return_all_scores: Literal[True] | None = Field(
        default=None, description="For one, use `top_k`."
    )


class HuggingFaceRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    inputs: Any = holding("either")
    parameters: Parameters | None = None
    options: dict[str, Any] | None = Field(default=None, description=_UNUSED)


class PredictRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    inputs: Any = holding("text or rows", description="One text, or a batch: [[text], [text]].")
    raw_scores: bool = Field(False, description="Logits, in place of probabilities.")
    truncate: bool | None = Field(default=None, description=_UNUSED)
    truncation_direction: Literal["left", "right", "Left", "Right"] | None = Field(
        default=None, description=_UNUSED
    )


def _task(
    engine: Engine, predictor: Predictor, texts: list[Any], top_k: int | None, raw: bool
) -> Task:
    check_sizes("inputs", texts, engine.settings)
    check_texts(texts, "inputs")
    options = Options(top_k or MAX_TOP_K, explain=False)
    return Task(predictor, options, _render_logits if raw else _render_scores)


def _read(engine: Engine, name: str, content: bytes) -> tuple[Task, list[str]]:
    fields = json_object(content, '{"inputs": "..."}')
    check_names(fields, HuggingFaceRequest.model_fields.keys())
    if isinstance(fields.get("parameters"), dict):
        check_names(fields["parameters"], Parameters.model_fields.keys())
    body = validated(HuggingFaceRequest, fields)
    texts = [body.inputs] if isinstance(body.inputs, str) else body.inputs
    if not isinstance(texts, list) or not texts:
        raise AttnserveError("inputs must be a string or a list of strings.", "invalid_field")
    predictor, given = engine.registry.get(name), body.parameters or Parameters()
    own = "sigmoid" if predictor.decision.multi_label else "softmax"
    if given.function_to_apply not in (None, "none", own):
        message = f"parameters.function_to_apply must be {own} or none for this model."
        raise AttnserveError(message, "invalid_field")
    return _task(engine, predictor, texts, given.top_k, given.function_to_apply == "none"), texts


def _read_predict(engine: Engine, content: bytes) -> tuple[Task, list[str], bool]:
    """The last is whether it is a batch."""
    fields = json_object(content, '{"inputs": "..."}')
    check_names(fields, PredictRequest.model_fields.keys())
    body = validated(PredictRequest, fields)
    inputs = [body.inputs] if isinstance(body.inputs, str) else body.inputs
    is_batch = isinstance(inputs, list) and bool(inputs) and isinstance(inputs[0], list)
    rows: Any = inputs if is_batch else [inputs]
    check_count(len(rows), engine.settings)
    if not all(isinstance(row, list) and len(row) == 1 for row in rows):
        raise AttnserveError(
            'inputs must be one text, or a batch such as [["a"], ["b"]]. Here ["a", "b"] means a '
            "pair of texts, which is not supported: join them into one.",
            "invalid_field",
        )
    texts = [text for [text] in rows]
    return _task(engine, engine.registry.get(None), texts, None, body.raw_scores), texts, is_batch


def _render_scores(_: Job, results: Results) -> Work[list[bytes]]:
    parts = []
    for head in results.heads():
        parts.append(orjson.dumps(head["scores"]))
        yield None
    return parts


def _render_logits(_: Job, results: Results) -> Work[list[bytes]]:
    parts, labels = [], results.predictor.card.labels
    for head, row in zip(results.heads(), results.logits, strict=True):
        logits = dict(zip(labels, row.tolist(), strict=True))
        parts.append(orjson.dumps([s | {"score": logits[s["label"]]} for s in head["scores"]]))
        yield None
    return parts


def hugging_face_routes(engine: Engine) -> APIRouter:
    router = new_router("Hugging Face", engine.settings.api_key, INFERENCE_ERRORS)
    example = {"One text": {"inputs": _EXAMPLE, "parameters": {"top_k": 1}}}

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

    examples = {"One text": {"inputs": _EXAMPLE}, "A batch": {"inputs": [[_EXAMPLE], ["A mess."]]}}

    @router.post(
        "/predict",
        response_model=list[LabelScore] | list[list[LabelScore]],
        openapi_extra=request_body([PredictRequest], engine.settings, examples),
    )
    async def predict(request: Request) -> Response:
        """As text-embeddings-inference answers, by the default model. Errors add `error_type`."""
        call = in_flight(request)
        task, texts, is_batch = _read_predict(engine, await call.body())
        content = b",".join(await engine.answer(call, task, texts))
        return Response(b"[%b]" % content if is_batch else content, media_type="application/json")

    return router
