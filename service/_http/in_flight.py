"""One HTTP request while it is in flight: its id, its body, and the means to end it early."""

import asyncio
import re
import secrets
from itertools import count
from typing import cast

from starlette.requests import Request
from starlette.types import Receive, Scope

from attnserve._errors import AttnserveError
from attnserve.service._engine.backlog import Call, queue_full
from attnserve.service._http.connections import CONNECTION

SCOPE_KEY = "attnserve.in_flight"

_SAFE_ID = re.compile(rb"[\w.:-]{1,64}")
_ID_PREFIX, _id_numbers = secrets.token_hex(8).encode(), count()
_CLIENT_LEFT = "The connection closed before the reply.", "client_left"


class Uploads:
    """The bounds on one body, and on all that are still arriving."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes, self.free_bytes = max_bytes, 16 * max(max_bytes, 2**22)


class InFlight(Call):
    """It is answered by a task of its own, and ended early by cancelling that."""

    def __init__(self, scope: Scope, receive: Receive, uploads: Uploads) -> None:
        super().__init__()
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        given = _SAFE_ID.fullmatch(self.headers.get(b"x-request-id", b""))
        self.id = given[0] if given else b"%b-%x" % (_ID_PREFIX, next(_id_numbers))
        self.uploading = b"transfer-encoding" in self.headers or b"content-length" in self.headers
        self.ended_with: AttnserveError | None = None
        self.task = cast(asyncio.Task[None], asyncio.current_task())
        self._receive, self._uploads = receive, uploads
        self._watcher: asyncio.Task[None] | None = None
        self.connection = CONNECTION.get()
        if self.connection:
            self.connection.begin_request(self.uploading)

    async def body(self) -> bytes:
        uploads, chunks = self._uploads, list[bytes]()
        declared = int(self.headers.get(b"content-length", 0))
        try:
            while max(declared, self.size) <= uploads.max_bytes:
                if chunks and not self.uploading:
                    return b"".join(chunks)
                if chunks and uploads.free_bytes < 0:
                    raise queue_full()
                chunks.append(await self._next_chunk())
                self.size += len(chunks[-1])
                uploads.free_bytes -= len(chunks[-1])
        finally:
            uploads.free_bytes += self.size
            chunks.clear()  # an error's traceback holds this frame
        message = f"The body is over the limit of {uploads.max_bytes:,} bytes. Send less at a time."
        raise AttnserveError(message, "body_too_large")

    async def discard_body(self) -> None:
        while self.uploading:
            await self._next_chunk()

    async def _next_chunk(self) -> bytes:
        if self.connection:
            self.connection.expect_body()
        message = await self._receive()
        if message["type"] == "http.disconnect":
            raise AttnserveError(*_CLIENT_LEFT)
        self.uploading = message.get("more_body", False)
        if self.connection:
            self.connection.has_body = not self.uploading
        return bytes(message.get("body", b""))

    def watch_caller(self) -> None:
        async def watch() -> None:
            await self._receive()  # after the body, the only message is the disconnect
            self.end(AttnserveError(*_CLIENT_LEFT))

        if self.held and not self._watcher:
            self._watcher = asyncio.create_task(watch())

    def time_out(self, seconds: float) -> None:
        if self.uploading:
            message = f"The body did not arrive within {seconds:g} seconds. Send it faster."
            self.end(AttnserveError(message, "slow_upload"))
        else:
            message = f"There was no answer within {seconds:g} seconds. Send less, or later."
            self.end(AttnserveError(message, "deadline_passed"))

    def end(self, error: AttnserveError) -> None:
        """Drop the remaining work, and answer with this."""
        if not self.ended_with:
            self.ended_with = error
            self.task.cancel()

    def unwatch_caller(self) -> None:
        if self._watcher:
            self._watcher.cancel()

    def begin_reply(self) -> None:
        self.unwatch_caller()
        if self.connection:
            self.connection.begin_reply()

    def finish(self) -> None:
        self.unwatch_caller()
        if self.connection:
            self.connection.end_request()
        del self.task  # which holds this in turn


def in_flight(request: Request) -> InFlight:
    return cast(InFlight, request.scope[SCOPE_KEY])
