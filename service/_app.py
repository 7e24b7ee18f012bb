"""The FastAPI application."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.asyncexitstack import AsyncExitStackMiddleware
from fastapi.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from attnserve.service._engine.engine import Engine
from attnserve.service._http.gateway import Gateway
from attnserve.service._routes.classify import classify_routes
from attnserve.service._routes.explorer import add_explorer
from attnserve.service._routes.hugging_face import hugging_face_routes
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


def create_app(engine: Engine) -> FastAPI:
    app = _Application(
        title="attnserve",
        summary="Text classification that says which class, and why.",
        version=version("attnserve"),
        lifespan=lambda _: engine.running(),
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    # Routes are tried in order, and `include_router` would match each request twice.
    app.router.routes[:0] = [route for routes in _ROUTERS for route in routes(engine).routes]
    add_explorer(app)

    app.add_middleware(Gateway, engine=engine)
    if engine.settings.cors_origin:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=engine.settings.cors_origin,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["Retry-After", "Server-Timing", "X-Request-ID"],
        )
    return app
