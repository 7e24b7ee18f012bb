"""One request while it is in flight: its id, its clock, and the means to end it early."""

import asyncio
import re
import secrets
from functools import cache
from itertools import count
from time import perf_counter

from starlette.types import Receive, Scope

from attnserve._errors import AttnserveError
from attnserve.service._failures import client_left

SCOPE_KEY = "attnserve.exchange"

Headers = list[tuple[bytes, bytes]]

# A request is watched for its caller's leaving only from this age. Most are done long before.
_WATCHED_FROM_SECONDS = 0.05

_SAFE_ID = re.compile(rb"[\w.:-]{1,64}")
_ID_PREFIX, _id_numbers = secrets.token_hex(8).encode(), count()


class Exchange:
    def __init__(self, headers: dict[bytes, bytes]) -> None:
        self.headers = headers
        given = headers.get(b"x-request-id")
        self.id = (
            given
            if given and _SAFE_ID.fullmatch(given)
            else b"%b-%x" % (_ID_PREFIX, next(_id_numbers))
        )
        self.started = self._marked = perf_counter()
        self.stages: dict[str, float] = {}  # seconds
        self.held_tokens = 0
        self.uploading = False

    def mark(self, stage: str, until: float = 0) -> None:
        """Put the time since the last mark down to this stage."""
        now = until or perf_counter()
        self.stages[stage] = self.stages.get(stage, 0) + now - self._marked
        self._marked = now

    def stop_clock(self) -> Headers:
        """Returns the headers that its reply gets."""
        stages = self.stages
        stages["total"] = perf_counter() - self.started
        timing = _timing_template(*stages) % tuple([1000 * spent for spent in stages.values()])
        return [(b"x-request-id", self.id), (b"server-timing", timing)]

    def time_out(self, most_seconds: float) -> None:
        if self.uploading:
            message = f"The body did not arrive within {most_seconds:g} seconds. Send it faster."
            self.end(AttnserveError(message, "slow_upload"))
        else:
            message = f"There was no answer within {most_seconds:g} seconds. Send less, or later."
            self.end(AttnserveError(message, "deadline_passed"))

    def end(self, verdict: AttnserveError) -> None:
        """Drop the remaining work, and answer with this."""
        raise NotImplementedError


@cache
def _timing_template(*stages: str) -> bytes:
    return ", ".join(f"{stage};dur=%.2f" for stage in stages).encode()


class AsgiExchange(Exchange):
    """Is answered by a task of its own, and ended by cancelling that."""

    def __init__(self, scope: Scope, receive: Receive) -> None:
        super().__init__(dict(scope["headers"]))
        self.verdict: AttnserveError | None = None
        self._receive, self._task = receive, asyncio.current_task()
        self._watcher: asyncio.TimerHandle | asyncio.Task[None] | None = None

    async def body(self, most_bytes: int) -> bytes:
        self.uploading = True
        chunks, size = [], 0
        declared = int(self.headers.get(b"content-length", 0))
        while max(size, declared) <= most_bytes:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise client_left()
            chunks.append(message.get("body", b""))
            size += len(chunks[-1])
            if size <= most_bytes and not message.get("more_body"):
                self.uploading, loop = False, asyncio.get_running_loop()
                self._watcher = loop.call_later(_WATCHED_FROM_SECONDS, self._start_watching)
                return b"".join(chunks)
        raise AttnserveError(
            f"The body is over the limit of {most_bytes:,} bytes. Send less at a time.",
            "body_too_large",
        )

    def _start_watching(self) -> None:
        self._watcher = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        await self._receive()  # after the body, the only message is the disconnect
        self.end(client_left())

    def end(self, verdict: AttnserveError) -> None:
        if self._task and not self.verdict:
            self.verdict = verdict
            self._task.cancel()

    def settle(self) -> None:
        """The reply is on its way, and nothing may end the request now."""
        self._task = None
        if self._watcher:
            self._watcher.cancel()
            self._watcher = None
