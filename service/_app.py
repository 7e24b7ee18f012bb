"""The FastAPI application."""

from typing import NoReturn

from fastapi import FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware
from starlette.exceptions import HTTPException
from starlette.routing import Route

from attnserve._version import __version__
from attnserve.service._engine.engine import Engine
from attnserve.service._http.gateway import Gateway, under_prefix
from attnserve.service._http.tracing import add_tracing
from attnserve.service._routes.classify import classify_routes
from attnserve.service._routes.hugging_face import hugging_face_routes
from attnserve.service._routes.openapi import schema_routes
from attnserve.service._routes.pages import page_routes
from attnserve.service._routes.status import probe_routes, status_routes
from attnserve.service._routes.v2 import v2_routes

_ROUTERS = (classify_routes, status_routes, v2_routes, hugging_face_routes, probe_routes)


async def _leave_to_the_gateway(_: Request, error: Exception) -> NoReturn:
    raise error


def build_app(engine: Engine, root_path: str = "") -> FastAPI:
    routers = [*(routes(engine) for routes in _ROUTERS), schema_routes(engine), page_routes()]
    routes = [route for router in routers for route in router.routes]
    app = FastAPI(
        title="attnserve",
        summary="Text classification that says which class, and why.",
        version=__version__,
        routes=routes,
        exception_handlers={HTTPException: _leave_to_the_gateway},
        lifespan=lambda _: engine.running(),
        openapi_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(Gateway, engine, [x for x in routers[0].routes if isinstance(x, Route)])
    add_tracing(app)
    if root_path:
        paths = [route.path for route in app.routes if isinstance(route, Route)]
        app.add_middleware(under_prefix, root_path, paths)
    if engine.settings.cors_origin:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=engine.settings.cors_origin,
            allow_methods=["GET", "HEAD", "POST"],
            allow_headers=["*"],
            expose_headers=["Retry-After", "Server-Timing", "X-Request-ID"],
        )
    return app
