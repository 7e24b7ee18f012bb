"""The explorer page and the API reference. Neither asks another host for anything."""

from html import escape
from importlib.resources import files
from pathlib import PurePath

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".png": "image/png"}
_HEADERS = {
    # The browser itself then holds the page to this server, and runs no script but ours.
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'self'; "
    "form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def files_of(package: str) -> dict[str, bytes]:
    found = (file for file in files(package).iterdir() if PurePath(file.name).suffix in _TYPES)
    return {file.name: file.read_bytes() for file in found}


def static_file(name: str, contents: dict[str, bytes]) -> Response:
    if name not in contents:
        raise HTTPException(404)
    return Response(contents[name], 200, _HEADERS, _TYPES[PurePath(name).suffix])


def page_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    own, swagger = map(files_of, ("attnserve.service.explorer", "fastapi_swagger.resources"))

    @router.get("/")
    async def explorer(request: Request) -> Response:
        page = own["index.html"]
        if prefix := request.scope.get("root_path"):  # which a proxy may show without its slash
            page = page.replace(b"<head>", f'<head><base href="{escape(prefix)}/">'.encode())
        return Response(page, 200, _HEADERS, "text/html")

    @router.get("/explorer/{name}")
    async def explorer_file(name: str) -> Response:
        return static_file(name, own)

    @router.get("/docs")
    async def reference() -> Response:
        return Response(own["reference.html"], media_type="text/html")

    @router.get("/docs/")
    async def with_a_slash() -> Response:
        return RedirectResponse("../docs")

    @router.get("/docs/{name}")
    async def reference_file(name: str) -> Response:
        return static_file(name, swagger)

    return router
