"""What the server says of itself: its models, probes and metrics."""

import asyncio

from fastapi import APIRouter, Response
from prometheus_client import generate_latest

from attnserve._errors import AttnserveError
from attnserve._runtime.card import Head
from attnserve._runtime.model_file import BUILT_IN, locate
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.questions import MultiLabel, Nested
from attnserve.service._engine.engine import Engine
from attnserve.service._routes.openapi import LOOK_UP_ERRORS, error_responses, new_router
from attnserve.service._routes.schemas import LessonInfo, ModelInfo, ModelList, Probe, QuestionInfo


def probe_routes(engine: Engine) -> APIRouter:
    router = new_router("Probes", None, error_responses(503))

    @router.get("/healthz")
    @router.get("/v2/health/live", name="v2_alive")
    async def alive() -> Probe:
        """The liveness probe: the process is alive, and inference has not broken down."""
        try:
            return await ready()
        except AttnserveError:
            return Probe(status="ok", live=True, ready=False)

    @router.get("/readyz")
    @router.get("/v2/health/ready", name="v2_ready")
    async def ready() -> Probe:
        """The readiness probe: the models are loaded and warm, and the server is not stopping."""
        engine.check_ready()
        return Probe(status="ok", live=True, ready=True)

    return router


def _question_info(head: Head) -> QuestionInfo:
    question, decision = head.question, head.decision
    return QuestionInfo(
        name=question.name,
        kind=question.kind,
        labels=question.labels,
        parent=question.parent,
        children=question.children if isinstance(question, Nested) else None,
        scores=head.to_json()["scores"],
        label_thresholds=question.cuts.tolist() if isinstance(question, MultiLabel) else None,
        min_score=decision.min_score,
        target_accuracy=decision.target_accuracy,
        abstain_label=decision.abstain_label,
        lessons=[LessonInfo(**vars(lesson)) for lesson in head.lessons],
    )


def status_routes(engine: Engine) -> APIRouter:
    router, registry = new_router("Status", engine.settings.api_key), engine.registry

    def describe(predictor: Predictor) -> ModelInfo:
        card, first = predictor.card.to_json(), predictor.card.heads[0]
        questions = list(map(_question_info, predictor.card.heads))
        examples = registry.examples.get(predictor.name)
        return ModelInfo(
            name=predictor.name,
            version=predictor.version,
            default=predictor.name == registry.default_name,
            device=predictor.device,
            precision=predictor.precision,
            load_error=registry.errors.get(predictor.name),
            architecture=card["architecture"] | {"multi_label": first.question.multi_label},
            training=card["training"] | first.training_json(),
            built_in=predictor.name in BUILT_IN and predictor.source == locate(predictor.name),
            multi_label=first.question.multi_label,
            examples=len(examples.texts) if examples and examples.texts else None,
            examples_error=examples.error if examples else None,
            questions=questions,
            **questions[0].model_dump(exclude={"name", "kind", "parent", "children", "lessons"}),
        )

    @router.get("/models")
    async def list_models() -> ModelList:
        """Every model that is served, and every file that could not be loaded."""
        models = list(map(describe, registry.predictors.values()))
        return ModelList(default=registry.default_name, models=models, load_errors=registry.errors)

    @router.get("/models/{name}", responses=LOOK_UP_ERRORS)
    async def get_model(name: str) -> ModelInfo:
        """One model's labels, architecture, scores, version and device."""
        return describe(registry.get(name))

    as_text = {"content": {"text/plain": {"schema": {"type": "string"}}}}

    @router.get("/metrics", response_class=Response, responses={200: as_text})
    async def metrics() -> Response:
        """Metrics in Prometheus's text format, over all workers."""
        engine.metrics.queued_tokens.set(engine.backlog.held)
        content = await asyncio.to_thread(generate_latest, engine.metrics)
        return Response(content, media_type="text/plain; version=0.0.4; charset=utf-8")

    return router
