"""Serving under the prefix of a proxy, which may or may not take it off."""

from collections.abc import Iterable

from starlette.types import ASGIApp, Receive, Scope, Send


def route_path(scope: Scope) -> str:
    path: str = scope["path"].removeprefix(scope.get("root_path", ""))
    return path


class RootPath:
    def __init__(self, app: ASGIApp, prefix: str, routes: Iterable[str]) -> None:
        self._app, self._prefix = app, prefix
        # Under a prefix such as /models, a path that has it could not be told from one of ours.
        self._may_be_kept = not any(f"{route}/".startswith(f"{prefix}/") for route in routes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            path, prefix = scope["path"], self._prefix
            if self._may_be_kept and f"{path}/".startswith(f"{prefix}/"):
                path = path.removeprefix(prefix) or "/"
            scope = {**scope, "root_path": prefix, "path": prefix + path}
        await self._app(scope, receive, send)
