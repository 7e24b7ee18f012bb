"""`POST /classify` and `POST /explain`."""

from functools import partial

import orjson
from fastapi import APIRouter, Request, Response

from attnserve._classify.job import Job, Options
from attnserve._errors import AttnserveError
from attnserve._explain.job import Depth, ExplainJob
from attnserve.service import _schemas as schemas
from attnserve.service._exchange import SCOPE_KEY
from attnserve.service._openapi import INFERENCE_ERRORS, request_body
from attnserve.service._pipeline import Answers, Asked, Pipeline, Sliced
from attnserve.service._registry import Registry
from attnserve.service._requests import check_names, check_sizes, json_object, validated
from attnserve.service._settings import Limits

CLASSIFY = "/classify"

_CLASSIFY_FIELDS = {*schemas.OneText.model_fields, *schemas.ManyTexts.model_fields}
_MIXED_REVIEW = "Fine acting, wasted on a weak plot."


def read_classify(content: bytes, limits: Limits) -> Asked[bytes]:
    fields = json_object(content)
    check_names(fields, _CLASSIFY_FIELDS)
    single = "text" in fields
    if single == ("texts" in fields):
        message = 'Send either "text" (a string) or "texts" (a list of strings).'
        raise AttnserveError(message, "invalid_field")
    name = "text" if single else "texts"
    check_sizes(name, fields[name], limits)
    body = validated(schemas.OneText if single else schemas.ManyTexts, fields)
    options = Options(body.top_k, body.explain, body.target, body.versus)
    return Asked(body.model, fields[name], options, partial(_render, single))


def _render(single: bool, job: Job, answers: Answers) -> Sliced[bytes]:
    """Parts of JSON are joined by hand, so that no step is longer than one window's."""
    parts = []
    if not single:
        head = {"model": job.predictor.name, "version": job.predictor.version}
        parts.append(orjson.dumps(head)[:-1] + b',"results":[')
    for result, windows in answers:
        if job.options.explain:
            parts += orjson.dumps(result)[:-1], b',"tokens":['
            for window in windows:
                parts += window.json(), b","
                yield
            parts[-1] = b"]}"
        else:
            parts.append(orjson.dumps(result))
            yield
        parts.append(b",")
    parts[-1] = b"" if single else b"]}"
    return b"".join(parts)


def classify_routes(pipeline: Pipeline, registry: Registry) -> APIRouter:
    router, limits = APIRouter(tags=["Classify"], responses=INFERENCE_ERRORS), pipeline.limits
    first, second = registry.get(None).card.labels[:2]
    examples = {
        "One text": {"text": "Slow at first, but superb."},
        "Many texts, scores only": {"texts": ["A delight.", "A mess."], "explain": False},
        "Why this, not that": {"text": _MIXED_REVIEW, "target": first, "versus": second},
    }

    @router.post(
        CLASSIFY,
        response_model=schemas.Result | schemas.Results,
        openapi_extra=request_body([schemas.OneText, schemas.ManyTexts], limits, examples),
    )
    async def classify(request: Request) -> Response:
        """The class of one text or of many, with each token's attention and contribution."""
        exchange = request.scope[SCOPE_KEY]
        asked = read_classify(await pipeline.admit(exchange), limits)
        return Response(await pipeline.answer(exchange, asked), media_type="application/json")

    @router.post(
        "/explain",
        response_model=schemas.Explanation,
        openapi_extra=request_body(
            [schemas.ExplainRequest],
            limits,
            {"With occlusion": {"text": _MIXED_REVIEW, "occlusion": True}},
        ),
    )
    async def explain(request: Request) -> Response:
        """One text in depth: phrases for and against, and on request occlusion and matrices."""
        exchange = request.scope[SCOPE_KEY]
        fields = json_object(await pipeline.admit(exchange))
        check_names(fields, schemas.ExplainRequest.model_fields.keys())
        check_sizes("text", fields.get("text"), limits)
        body = validated(schemas.ExplainRequest, fields)
        prepare = partial(
            ExplainJob,
            registry.get(body.model),
            body.text,
            Options(body.top_k, True, body.target, body.versus),
            Depth(body.phrases, body.occlusion, body.matrices),
            limits.tokens,
        )
        return Response(await pipeline.explain(exchange, prepare), media_type="application/json")

    return router
