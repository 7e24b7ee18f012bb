"""The FastAPI application."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.asyncexitstack import AsyncExitStackMiddleware
from fastapi.middleware.cors import CORSMiddleware
from starlette.routing import Route
from starlette.types import ASGIApp

from attnserve.service._engine.engine import Engine
from attnserve.service._http.gateway import Gateway
from attnserve.service._http.root_path import RootPath
from attnserve.service._http.tracing import add_tracing
from attnserve.service._routes.classify import classify_routes
from attnserve.service._routes.hugging_face import hugging_face_routes
from attnserve.service._routes.pages import page_routes
from attnserve.service._routes.status import probe_routes, status_routes
from attnserve.service._routes.v2 import v2_routes

_ROUTERS = (classify_routes, status_routes, v2_routes, hugging_face_routes, probe_routes)


class _Application(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        """Without FastAPI's layers for errors and body limits, which are the gateway's job."""
        app: ASGIApp = AsyncExitStackMiddleware(self.router)
        for middleware, arguments, options in reversed(self.user_middleware):
            app = middleware(app, *arguments, **options)
        return app


def create_app(engine: Engine, root_path: str = "") -> FastAPI:
    app = _Application(
        title="attnserve",
        summary="Text classification that says which class, and why.",
        version=version("attnserve"),
        lifespan=lambda _: engine.running(),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    # Routes are tried in order, and `include_router` would match each request twice.
    routers = [*(routes(engine) for routes in _ROUTERS), page_routes()]
    app.router.routes[:0] = [route for router in routers for route in router.routes]

    app.add_middleware(Gateway, engine=engine)
    add_tracing(app)
    if root_path:
        paths = [route.path for route in app.routes if isinstance(route, Route)]
        app.add_middleware(RootPath, prefix=root_path, routes=paths)
    if engine.settings.cors_origin:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=engine.settings.cors_origin,
            allow_methods=["GET", "HEAD", "POST"],
            allow_headers=["*"],
            expose_headers=["Retry-After", "Server-Timing", "X-Request-ID"],
        )
    return app
