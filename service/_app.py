"""The routes."""

from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Request, Response

from attnserve._errors import AttnserveError
from attnserve._network import Network
from attnserve.service._auth import key_check
from attnserve.service._explorer import add_explorer
from attnserve.service._failures import add_error_handlers
from attnserve.service._pipeline import Pipeline
from attnserve.service._registry import Registry
from attnserve.service._schemas import (
    ExplainRequest,
    Explanation,
    ManyTexts,
    ModelInfo,
    ModelList,
    OneText,
    Result,
    Results,
    Status,
    error_responses,
    request_body,
)
from attnserve.service._settings import Settings

_MIXED_REVIEW = "Fine acting, wasted on a weak plot."


def create_app(registry: Registry, settings: Settings) -> FastAPI:
    limits, labels = settings.limits, registry.default.card.labels
    pipeline = Pipeline(registry, limits)
    app = FastAPI(
        title="attnserve",
        summary="Text classification that says which class, and why.",
        version=version("attnserve"),
        lifespan=lambda _: pipeline.running(),
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    add_error_handlers(app)
    add_explorer(app)
    # Probes, the page and the API reference stay open.
    guarded = APIRouter()
    if settings.api_key:
        guarded = APIRouter(
            dependencies=[key_check(settings.api_key)], responses=error_responses(401)
        )

    def describe(network: Network) -> ModelInfo:
        return ModelInfo(
            name=network.name,
            version=network.version,
            default=network is registry.default,
            device=network.device,
            labels=network.card.labels,
            architecture=network.card.architecture,
            training=network.card.training,
            scores=network.card.scores,
        )

    @guarded.post(
        "/classify",
        response_model=Result | Results,
        responses=error_responses(400, 404, 413, 422, 429, 500),
        openapi_extra=request_body(
            [OneText, ManyTexts],
            limits,
            {
                "One text": {"text": "Not a dull moment."},
                "Many texts, scores only": {"texts": ["A delight.", "A mess."], "explain": False},
                "Why this, not that": {
                    "text": _MIXED_REVIEW,
                    "target": labels[0],
                    "versus": labels[1],
                },
            },
        ),
    )
    async def classify(request: Request) -> Response:
        """The class of one text or of many, with each token's attention and contribution."""
        return Response(await pipeline.classify(request), media_type="application/json")

    @guarded.post(
        "/explain",
        response_model=Explanation,
        responses=error_responses(400, 404, 413, 422, 429, 500),
        openapi_extra=request_body(
            [ExplainRequest], limits, {"With occlusion": {"text": _MIXED_REVIEW, "occlusion": True}}
        ),
    )
    async def explain(request: Request) -> Response:
        """One text in depth: phrases for and against, and on request occlusion and matrices."""
        return Response(await pipeline.explain(request), media_type="application/json")

    @guarded.get("/models")
    async def list_models() -> ModelList:
        """Every model that is served."""
        models = list(map(describe, registry.networks.values()))
        return ModelList(default=registry.default.name, models=models)

    # Naming 422 keeps FastAPI's own error shape, which is never sent, out of the schema.
    @guarded.get("/models/{name}", responses=error_responses(404, 422))
    async def get_model(name: str) -> ModelInfo:
        """One model's labels, architecture, scores, version and device."""
        return describe(registry.get(name))

    @app.get("/healthz")
    async def alive() -> Status:
        """The process is alive."""
        return Status(status="ok")

    @app.get("/readyz", responses=error_responses(503))
    async def ready() -> Status:
        """The models are loaded and warm, and the server is not stopping."""
        if not pipeline.ready:
            raise AttnserveError("The server is starting or stopping. Try again.", "not_ready")
        return Status(status="ok")

    app.include_router(guarded)
    return app
