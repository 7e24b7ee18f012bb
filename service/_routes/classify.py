"""`POST /classify`, its two typed forms, and `POST /explain`."""

from collections.abc import Callable, Set
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from attnserve._classify.job import Job
from attnserve._classify.options import check_text, check_texts
from attnserve._classify.results import Results
from attnserve._classify.work import Work
from attnserve._errors import AttnserveError
from attnserve._explain.job import ExplainOptions, explanation
from attnserve._result import Result
from attnserve.service._engine.backlog import Call
from attnserve.service._engine.engine import Engine
from attnserve.service._engine.group import Task
from attnserve.service._http.in_flight import in_flight
from attnserve.service._routes import schemas
from attnserve.service._routes.openapi import INFERENCE_ERRORS, new_router, request_body
from attnserve.service._routes.parsing import check_sizes, json_object, validated

_CLASSIFY_FIELDS = {*schemas.OneText.model_fields, *schemas.ManyTexts.model_fields}
_Body = schemas.OneText | schemas.ManyTexts | schemas.ExplainRequest
_MAX_SIMILAR_TEXTS = 5000
_EXAMPLES: dict[str, dict[str, Any]] = {
    "One text": {"text": schemas.EXAMPLE},
    "Many texts, scores only": {"texts": [schemas.EXAMPLE, "Another text."], "explain": False},
    "With occlusion": {"text": schemas.EXAMPLE, "occlusion": True},
}


def _note_ids(call: Call, body: _Body, texts: int) -> None:
    given = body.ids if isinstance(body, schemas.ManyTexts) else [body.id] * (body.id is not None)
    call.ids, call.is_recorded = given or (), body.record
    if isinstance(body, schemas.ManyTexts) and given is not None and len(given) != texts:
        message = f"There are {len(given):,} ids for {texts:,} texts. Send one for each."
        raise AttnserveError(message, "invalid_field")


def _with_ids(call: Call, replies: list[bytes]) -> list[bytes]:
    for at, own in enumerate(call.ids):
        replies[at] = b'{"id":%b,%b' % (orjson.dumps(own), replies[at][1:])
    return replies


def classify_routes(engine: Engine) -> APIRouter:
    router = new_router("Classify", engine.settings.api_key, INFERENCE_ERRORS)

    async def with_examples(task: Task, texts: int) -> Task:
        if texts * task.options.similar > _MAX_SIMILAR_TEXTS:
            raise AttnserveError(
                f"A reply may have {_MAX_SIMILAR_TEXTS:,} similar texts in all. Send fewer texts, "
                "or ask for fewer.",
                "too_many_texts",
            )
        examples = await engine.registry.examples_of(task.predictor.name)
        return task._replace(options=task.options._replace(examples=examples))

    async def answer(request: Request, known: Set[str]) -> Response:
        call = in_flight(request)
        fields = json_object(await call.body(), known)
        if (single := "text" in fields) == ("texts" in fields):
            message = 'Send either "text" (a string) or "texts" (a list of strings).'
            raise AttnserveError(message, "invalid_field")
        name = "text" if single else "texts"
        check_sizes(name, fields[name], engine.settings)
        if ("ids" if single else "id") in fields:
            raise AttnserveError('"id" goes with "text", and "ids" with "texts".', "invalid_field")
        body: Any = validated(schemas.OneText if single else schemas.ManyTexts, fields)
        task = Task(engine.registry.get(body.model), body.options(body.explain))
        (check_text if single else check_texts)(fields[name])
        texts = [fields[name]] if single else fields[name]
        task = await with_examples(task, len(texts)) if body.similar else task
        _note_ids(call, body, len(texts))
        parts = _with_ids(call, await engine.classify(call, task, texts))
        if not single:
            head = orjson.dumps({"model": task.predictor.name, "version": task.predictor.version})
            parts[0] = b'%b,"results":[%b' % (head[:-1], parts[0])
            parts[-1] += b"]}"
        return Response(b",".join(parts), media_type="application/json")

    def post(path: str, reply: Any, *shapes: type[BaseModel]) -> Callable[[Any], Any]:
        fields = {name for shape in shapes for name in shape.model_fields}
        fitting = {name: value for name, value in _EXAMPLES.items() if value.keys() <= fields}
        body = request_body(list(shapes), engine.settings, fitting)
        return router.post(path, response_model=reply, openapi_extra=body)

    @post("/classify", Result | schemas.Results, schemas.OneText, schemas.ManyTexts)
    async def classify(request: Request) -> Response:
        """Classify one text or many, and give each token's attention and contribution."""
        return await answer(request, _CLASSIFY_FIELDS)

    @post("/classify/one", Result, schemas.OneText)
    async def classify_one(request: Request) -> Response:
        """Like `/classify`, for one text only. Its single type of reply suits generated clients."""
        return await answer(request, schemas.OneText.model_fields.keys())

    @post("/classify/many", schemas.Results, schemas.ManyTexts)
    async def classify_many(request: Request) -> Response:
        """Like `/classify`, for a list only. Its single type of reply suits generated clients."""
        return await answer(request, schemas.ManyTexts.model_fields.keys())

    @post("/explain", schemas.Explanation, schemas.ExplainRequest)
    async def explain(request: Request) -> Response:
        """Explain one text: phrases for and against, and on request occlusion and matrices."""
        call = in_flight(request)
        fields = json_object(await call.body(), schemas.ExplainRequest.model_fields.keys())
        check_sizes("text", fields.get("text"), engine.settings)
        body = validated(schemas.ExplainRequest, fields)
        asked = ExplainOptions(body.phrases, body.occlusion, body.matrices)
        task = Task(engine.registry.get(body.model), body.options(explain=True), asked)
        check_text(body.text)
        task = await with_examples(task, 1) if body.similar else task

        def render(job: Job, results: Results) -> Work[list[bytes]]:
            return [orjson.dumps((yield from explanation(job, results, body.text, asked)))]

        _note_ids(call, body, 1)
        [reply] = _with_ids(call, await engine.answer(call, task, [body.text], render))
        return Response(reply, media_type="application/json")

    return router
