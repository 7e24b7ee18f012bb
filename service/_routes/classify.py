"""`POST /classify`, its two typed forms, and `POST /explain`."""

from collections.abc import Set
from functools import partial
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.types import Receive, Scope, Send

from attnserve._classify.job import Job
from attnserve._classify.options import check_text, check_texts
from attnserve._classify.results import Results
from attnserve._classify.work import Work
from attnserve._errors import AttnserveError
from attnserve._explain.job import check_explainable, explanation
from attnserve._result import Result
from attnserve.service._engine.engine import Engine
from attnserve.service._engine.group import Task
from attnserve.service._http.in_flight import in_flight
from attnserve.service._routes import schemas
from attnserve.service._routes.openapi import INFERENCE_ERRORS, new_router, request_body
from attnserve.service._routes.parsing import check_names, check_sizes, json_object, validated

_CLASSIFY_FIELDS = {*schemas.OneText.model_fields, *schemas.ManyTexts.model_fields}
_MIXED_REVIEW = "Fine acting, wasted on a weak plot."


class _PlainRoute(APIRoute):
    """For an endpoint that takes only the request, and so has no dependencies to solve."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.app = self._respond

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (await self.endpoint(Request(scope)))(scope, receive, send)


def _read_classify(engine: Engine, content: bytes, known: Set[str]) -> tuple[Task, list[str], bool]:
    fields = json_object(content)
    check_names(fields, known)
    single = "text" in fields
    if single == ("texts" in fields):
        message = 'Send either "text" (a string) or "texts" (a list of strings).'
        raise AttnserveError(message, "invalid_field")
    name = "text" if single else "texts"
    check_sizes(name, fields[name], engine.settings)
    body = validated(schemas.OneText if single else schemas.ManyTexts, fields)
    task = Task(engine.registry.get(body.model), body.options(body.explain), _render_classify)
    (check_text if single else check_texts)(fields[name])
    return task, [fields[name]] if single else fields[name], single


def _render_classify(_: Job, results: Results) -> Work[list[bytes]]:
    return results.json()


def _read_explain(engine: Engine, content: bytes) -> tuple[Task, list[str]]:
    fields = json_object(content)
    check_names(fields, schemas.ExplainRequest.model_fields.keys())
    check_sizes("text", fields.get("text"), engine.settings)
    body = validated(schemas.ExplainRequest, fields)
    predictor, asked = engine.registry.get(body.model), body.explain_options()
    check_text(body.text)

    def render(job: Job, results: Results) -> Work[list[bytes]]:
        return [orjson.dumps((yield from explanation(job, results, body.text, asked)))]

    options = body.options(explain=True)
    return Task(predictor, options, render, partial(check_explainable, asked=asked)), [body.text]


def classify_routes(engine: Engine) -> APIRouter:
    router = new_router(
        "Classify", engine.settings.api_key, INFERENCE_ERRORS, route_class=_PlainRoute
    )
    examples: dict[str, Any] = {
        "One text": {"text": "Slow at first, but superb."},
        "Many texts, scores only": {"texts": ["A delight.", "A mess."], "explain": False},
    }
    if default := engine.registry.predictors.get(engine.registry.default_name):
        target, versus = default.card.labels[:2]
        examples["Why this, not that"] = {"text": _MIXED_REVIEW, "target": target, "versus": versus}

    async def answer(request: Request, known: Set[str]) -> Response:
        call = in_flight(request)
        task, texts, single = _read_classify(engine, await call.body(), known)
        parts = await engine.answer(call, task, texts)
        if not single:
            head = orjson.dumps({"model": task.predictor.name, "version": task.predictor.version})
            parts[0] = b'%b,"results":[%b' % (head[:-1], parts[0])
            parts[-1] += b"]}"
        return Response(b",".join(parts), media_type="application/json")

    def body(*shapes: type[BaseModel]) -> dict[str, Any]:
        fields = {name for shape in shapes for name in shape.model_fields}
        fitting = {name: value for name, value in examples.items() if value.keys() <= fields}
        return request_body(list(shapes), engine.settings, fitting)

    @router.post(
        "/classify",
        response_model=Result | schemas.Results,
        openapi_extra=body(schemas.OneText, schemas.ManyTexts),
    )
    async def classify(request: Request) -> Response:
        """The class of one text or of many, with each token's attention and contribution."""
        return await answer(request, _CLASSIFY_FIELDS)

    @router.post("/classify/one", response_model=Result, openapi_extra=body(schemas.OneText))
    async def classify_one(request: Request) -> Response:
        """`/classify` for one text, with one type of reply, for generated clients."""
        return await answer(request, schemas.OneText.model_fields.keys())

    @router.post(
        "/classify/many", response_model=schemas.Results, openapi_extra=body(schemas.ManyTexts)
    )
    async def classify_many(request: Request) -> Response:
        """`/classify` for many texts, with one type of reply, for generated clients."""
        return await answer(request, schemas.ManyTexts.model_fields.keys())

    @router.post(
        "/explain",
        response_model=schemas.Explanation,
        openapi_extra=request_body(
            [schemas.ExplainRequest],
            engine.settings,
            {"With occlusion": {"text": _MIXED_REVIEW, "occlusion": True}},
        ),
    )
    async def explain(request: Request) -> Response:
        """One text in depth: phrases for and against, and on request occlusion and matrices."""
        call = in_flight(request)
        [reply] = await engine.answer(call, *_read_explain(engine, await call.body()))
        return Response(reply, media_type="application/json")

    return router
