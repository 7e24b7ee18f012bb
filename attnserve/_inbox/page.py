"""The labelling page's server. It shows private texts and writes a file, so it needs a token."""

import ipaddress
import secrets
import socket
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import uvicorn
from fastapi import APIRouter, FastAPI, Request, Response

from attnserve._errors import AttnserveError, quoted
from attnserve._inbox.inbox import Inbox
from attnserve._inbox.routes import labelling_routes
from attnserve._inbox.session import Session
from attnserve._system.commands import NextStep
from attnserve._system.reporter import Reporter
from attnserve.service._routes.pages import files_of, static_file

_SWITCH_SECONDS = 0.0005


def listen(host: str, port: int, reporter: Reporter) -> socket.socket:
    try:
        listener = socket.create_server((host, port))
    except (OSError, TypeError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise AttnserveError(
            f"Port {port} of {quoted(host)} cannot be used ({cause}). Choose another --port or "
            "--host."
        ) from error
    if not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
        reporter.warn(
            "Whoever has the page's address can read and label the texts, and they travel "
            "unencrypted. Use this only in a network that you trust."
        )
    return listener


def serve_page(
    session: Session,
    embed: Callable[[Reporter], Inbox],
    listener: socket.socket,
    steps: Callable[[], list[NextStep]],
    ready: Callable[[str], object],
    reporter: Reporter,
) -> None:
    """Until Finish, or Ctrl-C. Meanwhile it calls `embed`, if the inbox needs that."""
    token, (host, port) = secrets.token_urlsafe(24), listener.getsockname()
    wanted = threading.Event()  # set when there is something new to learn from
    background = Reporter()  # whose progress nobody waits for
    background.warnings = reporter.warnings

    def stop() -> None:
        server.should_exit = True

    def learn() -> None:
        try:
            if not session.inbox.is_embedded:
                with suppress(KeyboardInterrupt):  # it was cancelled
                    session.go_on_with(embed(background))
                wanted.set()
            while wanted.wait() and not server.should_exit:
                wanted.clear()
                session.learn()
        finally:
            stop()

    app = _guarded_app(labelling_routes(session, steps, wanted.set, stop), token, host)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, lifespan="off"))
    name = socket.gethostname() if ipaddress.ip_address(host).is_unspecified else host
    # An answer needs the interpreter dozens of times, and would wait 5 ms for it each time.
    usual_interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    with ThreadPoolExecutor(1, "attnserve-learning") as executor:
        learning = executor.submit(learn)
        try:
            with suppress(KeyboardInterrupt):
                ready(f"http://{name}:{port}/?token={token}")
                server.run([listener])
        finally:
            stop()
            background.cancel()
            wanted.set()
            sys.setswitchinterval(usual_interval)
    try:
        learning.result()
    except AttnserveError as error:  # such as a pretrained encoder that cannot be downloaded
        raise AttnserveError(f"{error} Any answers so far are saved.", error.code) from error


def _guarded_app(calls: APIRouter, token: str, address: str) -> FastAPI:
    """With the page's own files."""
    app = FastAPI(routes=calls.routes, openapi_url=None)
    is_private = ipaddress.ip_address(address).is_loopback
    own, shared = map(files_of, ("attnserve._inbox.static", "attnserve.service.explorer"))

    @app.middleware("http")
    async def guard(request: Request, go_on: Callable[[Request], Awaitable[Response]]) -> Response:
        # A page of another site has another origin or, if its name leads here, another host.
        host = request.headers.get("host", "")
        is_ours = host.rpartition(":")[0] in (address, "127.0.0.1", "localhost") or not is_private
        is_ours &= request.headers.get("origin", f"http://{host}") == f"http://{host}"
        given = request.query_params.get("token", "").encode(errors="replace")
        is_open = request.url.path.startswith(("/static/", "/explorer/"))
        if not is_ours or not (is_open or secrets.compare_digest(given, token.encode())):
            return Response("Open the address that `attnserve label` shows, with its token.", 403)
        response = await go_on(request)
        response.headers.update({"Cache-Control": "no-store", "Referrer-Policy": "same-origin"})
        return response

    @app.exception_handler(AttnserveError)
    def refuse(_: Request, error: AttnserveError) -> Response:
        return Response(str(error).encode(errors="replace"), 409, media_type="text/plain")

    @app.get("/")
    def page() -> Response:
        return static_file("index.html", own)

    @app.get("/{folder}/{name}")
    def file(folder: str, name: str) -> Response:
        return static_file(name, shared if folder == "explorer" else own)

    return app
