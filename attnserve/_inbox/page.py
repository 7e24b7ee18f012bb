"""The labelling page's server. It shows private texts and writes a file, so it needs a token."""

import secrets
import socket
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel

from attnserve._errors import AttnserveError
from attnserve._inbox.inbox import Inbox
from attnserve._inbox.learner import Answers
from attnserve._inbox.session import Session
from attnserve._system.arguments import user_errors
from attnserve._system.reporter import Reporter
from attnserve.service._routes.pages import files_of, static_file

_HOST = "127.0.0.1"
_LEARNS_EVERY = 5  # answers
_SWITCH_SECONDS = 0.0005
_MAX_SHOWN = 20_000  # characters


class _Given(BaseModel):
    row: int
    labels: list[str]


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_HOST, port))
    except OSError as error:
        raise AttnserveError(
            f"Port {port} cannot be used ({error.strerror}). Choose another --port."
        ) from error


def serve_page(
    session: Session,
    embed: Callable[[Reporter], Inbox],
    listener: socket.socket,
    command: Callable[[Answers], str],
    ready: Callable[[str], object],
    reporter: Reporter,
) -> None:
    """Until the page's Finish, or Ctrl-C. Meanwhile it calls `embed`, if the inbox needs that."""
    token, port, wanted = secrets.token_urlsafe(24), listener.getsockname()[1], threading.Event()
    app = FastAPI(openapi_url=None)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, lifespan="off"))
    own, shared = map(files_of, ("attnserve._inbox.static", "attnserve.service.explorer"))

    @app.middleware("http")
    async def guard(request: Request, go_on: Callable[[Request], Awaitable[Response]]) -> Response:
        # A page of another site has another origin or, if its name leads here, another host.
        host = request.headers.get("host", "")
        is_ours = host.rpartition(":")[0] in (_HOST, "localhost")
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

    @app.get("/state")
    def state() -> dict[str, Any]:
        with session.lock:
            return _state(session) | {"command": command(session.answers)}

    @app.post("/answer")
    def answer(given: _Given) -> dict[str, Any]:
        with session.lock, user_errors():
            if not session.current or given.row != session.current.row:
                raise AttnserveError(
                    "That text has been answered in another tab. Here is the next."
                )
            session.answer(given.labels)
            if len(session.answers) % _LEARNS_EVERY == 0:
                wanted.set()
            return state()

    @app.post("/undo")
    def undo() -> dict[str, Any]:
        with session.lock, user_errors():
            if session.can_undo:
                session.undo()
            return state()

    @app.post("/finish")
    def finish() -> dict[str, Any]:
        with session.lock, user_errors():
            session.inbox.sheet.sync()
        server.should_exit = True
        return state()

    background = Reporter()  # whose progress nobody waits for
    background.warnings = reporter.warnings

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
            server.should_exit = True

    # An answer needs the interpreter dozens of times, and would wait 5 ms for it each time.
    usual_interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    with ThreadPoolExecutor(1, "attnserve-learning") as executor:
        learning = executor.submit(learn)
        try:
            with suppress(KeyboardInterrupt):
                ready(f"http://{_HOST}:{port}/?token={token}")
                server.run([listener])
        finally:
            server.should_exit = True
            background.cancel()
            wanted.set()
            sys.setswitchinterval(usual_interval)
    try:
        learning.result()
    except AttnserveError as error:  # such as a base that cannot be had
        raise AttnserveError(f"{error} Any answers so far are saved.", error.code) from error


def _state(session: Session) -> dict[str, Any]:
    inbox, current, shown = session.inbox, session.current, None
    scores: dict[str, float] = {}
    if current:
        text, earlier = inbox.texts[current.row], session.answers.get(current.row)
        scores = dict(
            zip(session.guesses.classes, session.guesses.scores[current.row].tolist(), strict=True)
        )
        shown = current._asdict() | {
            "text": text[:_MAX_SHOWN].encode(errors="replace").decode(),
            "left_out": max(0, len(text) - _MAX_SHOWN),
            "earlier": earlier.labels if earlier else [],
        }
    asked = inbox.sheet.asked
    if asked.kind == "ordered":
        scores = {}  # so that its levels stand in their order
    return {
        "question": asked.flag and asked.name,
        "current": shown,
        "classes": [
            {"label": name, "description": inbox.classes.get(name, "")}
            for name in sorted(session.classes, key=lambda name: -scores.get(name, 0))
        ],
        "other": inbox.other,
        "multi_label": inbox.multi_label,
        "labelled": session.labelled,
        "can_undo": session.can_undo,
        "is_reading": not inbox.is_embedded,
        "estimate": session.estimate and session.estimate._asdict(),
    }
