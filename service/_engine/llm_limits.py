"""How much one process asks of an LLM: at once, in a minute, and while it is down."""

import asyncio
import logging
import math
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from time import monotonic
from typing import Literal

from attnserve._llm.endpoint import Endpoint
from attnserve._llm.prompt import Prompt
from attnserve._llm.replies import Completion, Failure
from attnserve.service._logs import log, warn_seldom
from attnserve.service._metrics import Metrics
from attnserve.service._settings import Settings

_FAILURES_IN_A_ROW = 5  # after which it counts as down
_PAUSE_SECONDS, _LONGEST_PAUSE = 10, 60
_SAMPLE_PATIENCE = 60  # seconds, since nobody waits for it
_SHARE_FOR_THE_SAMPLE = 0.25  # of the calls in flight

Reason = Literal["down", "busy", "max_per_minute"]
_LIMITS = {"busy": "--llm-max-in-flight", "max_per_minute": "--llm-max-per-minute"}


class NotAsked(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason = reason
        if reason in _LIMITS:
            warn_seldom(
                "llm_skipped",
                f"Some texts are not sent to the LLM, since {_LIMITS[reason]} is reached.",
            )


class _Turns:
    """So many at a time, and a bound on those that wait."""

    def __init__(self, count: int, max_waiting: int) -> None:
        self._turns, self._room = asyncio.Semaphore(count), max_waiting

    @asynccontextmanager
    async def taken(self, patience: float) -> AsyncIterator[None]:
        if not self._room:
            raise NotAsked("busy")
        self._room -= 1
        try:
            async with asyncio.timeout(patience):
                await self._turns.acquire()
        except TimeoutError:
            raise NotAsked("busy") from None
        finally:
            self._room += 1
        try:
            yield
        finally:
            self._turns.release()


class LimitedEndpoint:
    def __init__(self, endpoint: Endpoint, settings: Settings, metrics: Metrics) -> None:
        self._endpoint, self._settings, self._metrics = endpoint, settings, metrics
        in_flight, waiting = settings.llm_max_in_flight, settings.max_texts
        self._turns = _Turns(in_flight, waiting)
        self._sample_turns = _Turns(math.ceil(_SHARE_FOR_THE_SAMPLE * in_flight), waiting)
        self._recent = deque[float](maxlen=settings.llm_max_per_minute)  # when calls began
        self._failures, self._paused_until = 0, 0.0

    @asynccontextmanager
    async def turn(self, patience: float | None) -> AsyncIterator[None]:
        """Or else `NotAsked`. A call that no caller waits for has no `patience`, and gives way."""
        self._check()
        async with AsyncExitStack() as stack:
            if patience is None:
                await stack.enter_async_context(
                    self._sample_turns.taken(patience := _SAMPLE_PATIENCE)
                )
            await stack.enter_async_context(self._turns.taken(patience))
            self._check()
            yield

    def _check(self) -> None:
        now, recent = monotonic(), self._recent
        if now < self._paused_until:
            raise NotAsked("down")
        if len(recent) == recent.maxlen and now < recent[0] + 60:
            raise NotAsked("max_per_minute")

    async def complete(self, prompt: Prompt, text: str) -> Completion:
        """In its `turn`. It may raise a `Failure`."""
        self._recent.append(began := monotonic())
        if self._failures >= _FAILURES_IN_A_ROW:  # one call finds out whether it is back
            self._paused_until = began + self._settings.llm_timeout
        try:
            found = await self._endpoint.complete(prompt, text)
        except Failure as failure:
            cause = self._endpoint.described(failure, in_full=False)
            warn_seldom("llm_failed", f"A call to the LLM failed: {cause}")
            self._note(None if failure.kind == "filtered" else failure)
            raise
        finally:
            self._metrics.llm_seconds.observe(monotonic() - began)
        self._note(None)
        return found

    def _note(self, failure: Failure | None) -> None:
        was_down = self._failures >= _FAILURES_IN_A_ROW
        self._failures = self._failures + 1 if failure else 0
        self._metrics.llm_down.set(is_down := self._failures >= _FAILURES_IN_A_ROW)
        if failure and (is_down or failure.wait):
            seconds = max(_PAUSE_SECONDS * is_down, min(failure.wait or 0, _LONGEST_PAUSE))
            self._paused_until = monotonic() + seconds
        elif was_down:
            self._paused_until = 0
            log(logging.INFO, "llm_works", "The LLM answers again.")
        if is_down and not was_down:
            message = f"The LLM keeps failing, and is now asked every {_PAUSE_SECONDS} seconds."
            log(logging.ERROR, "llm_down", message)
