"""One HTTP request while it is in flight: its id, its body, and the means to end it early."""

import asyncio
import re
import secrets
from itertools import count

from starlette.requests import Request
from starlette.types import Receive, Scope

from attnserve._errors import AttnserveError
from attnserve.service._engine.admission import Admission, Call, queue_full
from attnserve.service._http.connections import CONNECTION

SCOPE_KEY = "attnserve.in_flight"

_SAFE_ID = re.compile(rb"[\w.:-]{1,64}")
_ID_PREFIX, _id_numbers = secrets.token_hex(8).encode(), count()
# Of bodies that are still arriving, as a multiple of the limit on one.
_UPLOADS_AT_ONCE = 16


def _client_left() -> AttnserveError:
    return AttnserveError("The connection closed before the reply.", "client_left")


class BodyLimits:
    def __init__(self, max_bytes: int, admission: Admission) -> None:
        self.max_bytes, self.admission = max_bytes, admission
        self.free_bytes = _UPLOADS_AT_ONCE * max(max_bytes, 2**22)


class InFlight(Call):
    """It is answered by a task of its own, and ended early by cancelling that."""

    def __init__(self, scope: Scope, receive: Receive, limits: BodyLimits) -> None:
        super().__init__()
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        given = self.headers.get(b"x-request-id")
        safe = given and _SAFE_ID.fullmatch(given)
        self.id = given if given and safe else b"%b-%x" % (_ID_PREFIX, next(_id_numbers))
        self.uploading = b"transfer-encoding" in self.headers or b"content-length" in self.headers
        self.ended_with: AttnserveError | None = None
        self.connection = CONNECTION.get()
        self._receive, self._limits, self._task = receive, limits, asyncio.current_task()
        self._watcher: asyncio.Task[None] | None = None

    async def body(self) -> bytes:
        """The whole body, once the engine has admitted the request by its size."""
        limits, chunks, size = self._limits, [], 0
        declared = int(self.headers.get(b"content-length", 0))
        try:
            while declared <= limits.max_bytes:
                chunks.append(await self._next_chunk())
                size += len(chunks[-1])
                limits.free_bytes -= len(chunks[-1])
                if size > limits.max_bytes:
                    break
                if not self.uploading:
                    limits.admission.admit(self, size)
                    return b"".join(chunks)
                if limits.free_bytes < 0:
                    raise queue_full()
        finally:
            limits.free_bytes += size
            chunks.clear()  # an error's traceback holds this frame
        raise AttnserveError(
            f"The body is over the limit of {limits.max_bytes:,} bytes. Send less at a time.",
            "body_too_large",
        )

    async def discard_body(self) -> None:
        while self.uploading:
            await self._next_chunk()

    async def _next_chunk(self) -> bytes:
        if self.connection:
            self.connection.expect_body()
        message = await self._receive()
        if message["type"] == "http.disconnect":
            raise _client_left()
        self.uploading = message.get("more_body", False)
        if self.connection and not self.uploading:
            self.connection.end_body()
        chunk: bytes = message.get("body", b"")
        return chunk

    def watch_caller(self) -> None:
        if self.cost and not self._watcher:
            self._watcher = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        await self._receive()  # after the body, the only message is the disconnect
        self._end(_client_left())

    def time_out(self, seconds: float) -> None:
        if self.uploading:
            message = f"The body did not arrive within {seconds:g} seconds. Send it faster."
            self._end(AttnserveError(message, "slow_upload"))
        else:
            message = f"There was no answer within {seconds:g} seconds. Send less, or later."
            self._end(AttnserveError(message, "deadline_passed"))

    def _end(self, error: AttnserveError) -> None:
        """Drop the remaining work, and answer with this."""
        if self._task and not self.ended_with:
            self.ended_with = error
            self._task.cancel()

    def settle(self) -> None:
        """The reply is on its way, and nothing may end the request now."""
        self._task = None
        if self._watcher:
            self._watcher.cancel()
            self._watcher = None


def in_flight(request: Request) -> InFlight:
    found: InFlight = request.scope[SCOPE_KEY]
    return found
