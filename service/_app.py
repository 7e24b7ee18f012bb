"""The FastAPI application."""

from importlib.metadata import version
from typing import NoReturn

from fastapi import Depends, FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

from attnserve.service._engine.engine import Engine
from attnserve.service._http.gateway import Gateway
from attnserve.service._routes.classify import classify_routes
from attnserve.service._routes.explorer import add_explorer
from attnserve.service._routes.hugging_face import hugging_face_routes
from attnserve.service._routes.openapi import error_responses
from attnserve.service._routes.status import probe_routes, status_routes
from attnserve.service._routes.v2 import v2_routes


async def _leave_to_the_gateway(_: Request, error: Exception) -> NoReturn:
    raise error


def create_app(engine: Engine) -> FastAPI:
    settings = engine.settings
    app = FastAPI(
        title="attnserve",
        summary="Text classification that says which class, and why.",
        version=version("attnserve"),
        lifespan=lambda _: engine.running(),
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={HTTPException: _leave_to_the_gateway},
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for routes in (classify_routes, status_routes, v2_routes, hugging_face_routes):
        router = routes(engine)
        if settings.api_key:  # the gateway checks it; this tells the schema
            bearer = Depends(HTTPBearer(auto_error=False))
            app.include_router(router, dependencies=[bearer], responses=error_responses(401))
        else:
            app.include_router(router)
    app.include_router(probe_routes(engine))
    add_explorer(app)

    app.add_middleware(Gateway, engine=engine)
    if settings.cors_origin:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origin,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["Retry-After", "Server-Timing", "X-Request-ID"],
        )
    return app
