"""Serves the explorer page: plain files, with no build step."""

from pathlib import Path

from fastapi import FastAPI, Response
from starlette.exceptions import HTTPException

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    # The browser itself then holds the page to this server, and runs no script but ours.
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def add_explorer(app: FastAPI) -> None:
    paths = (Path(__file__).parents[1] / "explorer").iterdir()
    files = {p.name: (p.read_bytes(), _TYPES[p.suffix]) for p in paths if p.suffix in _TYPES}

    @app.get("/explorer/{name}", include_in_schema=False)
    async def explorer_file(name: str) -> Response:
        if name not in files:
            raise HTTPException(404)
        content, media_type = files[name]
        return Response(content, headers=_HEADERS, media_type=media_type)

    @app.get("/", include_in_schema=False)
    async def explorer() -> Response:
        return await explorer_file("index.html")
