"""Hugging Face's two shapes: that of its inference client, and text-embeddings-inference's.

Options about truncation and padding are accepted and change nothing: every text is read whole.
"""

from functools import partial
from typing import Annotated, Any, Literal

import orjson
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from attnserve._classify.job import Job
from attnserve._classify.options import MAX_TOP_K, Options, check_texts
from attnserve._classify.results import Results, answer_fields
from attnserve._classify.work import Work
from attnserve._errors import AttnserveError
from attnserve._result import LabelScore
from attnserve._runtime.predictor import Predictor
from attnserve.service._engine.engine import Engine
from attnserve.service._engine.group import Task
from attnserve.service._http.in_flight import InFlight, in_flight
from attnserve.service._routes.openapi import INFERENCE_ERRORS, new_router, request_body
from attnserve.service._routes.parsing import (
    check_count,
    check_names,
    check_sizes,
    json_object,
    validated,
)
from attnserve.service._routes.schemas import ABOUT_QUESTION, EXAMPLE, TopK, Whole, holding

_UNUSED = "Accepted, and not used."
_SHAPE = '{"inputs": "..."}'


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    top_k: TopK | None = Field(default=None, description="Default: every label.")
    question: str | None = Field(default=None, description=ABOUT_QUESTION)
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
        default=None, description="For the best label alone, set `top_k` to 1."
    )


class HuggingFaceRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    inputs: Any = holding("either")
    parameters: Parameters | None = None
    options: dict[str, Any] | None = Field(default=None, description=_UNUSED)


class PredictRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    inputs: Any = holding("text or rows", description="One text, or a batch: [[text], [text]].")
    question: str | None = Field(default=None, description=ABOUT_QUESTION)
    raw_scores: bool = Field(False, description="Logits, in place of probabilities.")
    truncate: bool | None = Field(default=None, description=_UNUSED)
    truncation_direction: Literal["left", "right", "Left", "Right"] | None = Field(
        default=None, description=_UNUSED
    )


def _render(raw: bool, _: Job, results: Results) -> Work[list[bytes]]:
    parts, own = [], results.own
    for answer, row in zip(answer_fields(own, results.top_k), own.logits, strict=True):
        logits = dict(zip(own.question.labels, row.tolist(), strict=True)) if raw else {}
        scores = [x | {"score": logits[x["label"]]} for x in answer["scores"]] if raw else None
        parts.append(orjson.dumps(scores or answer["scores"]))
        yield None
    return parts


_SCORES, _LOGITS = partial(_render, False), partial(_render, True)


def hugging_face_routes(engine: Engine) -> APIRouter:
    router = new_router("Hugging Face", engine.settings.api_key, INFERENCE_ERRORS)
    example = {"One text": {"inputs": EXAMPLE, "parameters": {"top_k": 1}}}

    async def scores(
        call: InFlight, predictor: Predictor, texts: list[Any], given: Parameters
    ) -> bytes:
        check_sizes("inputs", texts, engine.settings)
        check_texts(texts, "inputs")
        task = Task(predictor, Options(given.top_k or MAX_TOP_K, False, question=given.question))
        raw = given.function_to_apply == "none"
        return b",".join(await engine.answer(call, task, texts, _LOGITS if raw else _SCORES))

    @router.post(
        "/hf/{name}",
        response_model=list[list[LabelScore]],
        openapi_extra=request_body([HuggingFaceRequest], engine.settings, example),
    )
    async def hugging_face(name: str, request: Request) -> Response:
        """Classify for Hugging Face's inference client: each text's labels, the best first."""
        call = in_flight(request)
        fields = json_object(await call.body(), HuggingFaceRequest.model_fields.keys(), _SHAPE)
        if isinstance(fields.get("parameters"), dict):
            check_names(fields["parameters"], Parameters.model_fields.keys())
        body = validated(HuggingFaceRequest, fields)
        texts = [body.inputs] if isinstance(body.inputs, str) else body.inputs
        if not isinstance(texts, list) or not texts:
            raise AttnserveError("inputs must be a string or a list of strings.", "invalid_field")
        predictor, given = engine.registry.get(name), body.parameters or Parameters()
        given.question = given.question or request.query_params.get("question")
        asked = predictor.card.heads[predictor.card.index_of(given.question)].question
        own = "sigmoid" if asked.multi_label else "softmax"
        if given.function_to_apply not in (None, "none", own):
            message = f"parameters.function_to_apply must be {own} or none for this model."
            raise AttnserveError(message, "invalid_field")
        found = await scores(call, predictor, texts, given)
        return Response(b"[%b]" % found, media_type="application/json")

    examples = {"One text": {"inputs": EXAMPLE}, "A batch": {"inputs": [[EXAMPLE], ["Another."]]}}

    @router.post(
        "/predict",
        response_model=list[LabelScore] | list[list[LabelScore]],
        openapi_extra=request_body([PredictRequest], engine.settings, examples),
    )
    async def predict(request: Request) -> Response:
        """Classify with the default model, in the format of text-embeddings-inference.

        As there, an error also has an `error_type`.
        """
        call = in_flight(request)
        fields = json_object(await call.body(), PredictRequest.model_fields.keys(), _SHAPE)
        body = validated(PredictRequest, fields)
        inputs = [body.inputs] if isinstance(body.inputs, str) else body.inputs
        is_batch = isinstance(inputs, list) and bool(inputs) and isinstance(inputs[0], list)
        rows: Any = inputs if is_batch else [inputs]
        check_count(len(rows), engine.settings)
        if not all(isinstance(row, list) and len(row) == 1 for row in rows):
            raise AttnserveError(
                'inputs must be one text, or a batch such as [["a"], ["b"]]. Here ["a", "b"] means '
                "a pair of texts, which is not supported: join them into one.",
                "invalid_field",
            )
        texts = [text for [text] in rows]
        given = Parameters(question=body.question or request.query_params.get("question"))
        given.function_to_apply = "none" if body.raw_scores else None
        found = await scores(call, engine.registry.get(None), texts, given)
        return Response(b"[%b]" % found if is_batch else found, media_type="application/json")

    return router
