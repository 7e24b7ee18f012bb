"""The FastAPI application."""

from importlib.metadata import version
from typing import NoReturn

from fastapi import Depends, FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

from attnserve.service._classify_routes import classify_routes
from attnserve.service._explorer import add_explorer
from attnserve.service._gateway import Gateway
from attnserve.service._hf_routes import hf_routes
from attnserve.service._openapi import error_responses
from attnserve.service._pipeline import Pipeline
from attnserve.service._state import State
from attnserve.service._status_routes import probe_routes, status_routes
from attnserve.service._v2_routes import v2_routes


async def _leave_to_the_gateway(_: Request, error: Exception) -> NoReturn:
    raise error


def create_app(state: State) -> FastAPI:
    settings, pipeline = state.settings, Pipeline(state)
    app = FastAPI(
        title="attnserve",
        summary="Text classification that says which class, and why.",
        version=version("attnserve"),
        lifespan=lambda _: state.running(),
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={HTTPException: _leave_to_the_gateway},
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for router in (
        classify_routes(pipeline, state.registry),
        status_routes(state),
        v2_routes(pipeline, state),
        hf_routes(pipeline),
    ):
        if settings.api_key:  # the gateway checks it; this tells the schema
            bearer = Depends(HTTPBearer(auto_error=False))
            app.include_router(router, dependencies=[bearer], responses=error_responses(401))
        else:
            app.include_router(router)
    app.include_router(probe_routes(state))
    add_explorer(app)

    app.add_middleware(Gateway, state=state)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["Retry-After", "Server-Timing", "X-Request-ID"],
        )
    return app
