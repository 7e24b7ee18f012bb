"""How much one process asks of an LLM: at once, in a minute, and while it is down."""

import asyncio
import logging
from collections import deque
from time import monotonic
from typing import Literal

from attnserve._llm.endpoint import Endpoint
from attnserve._llm.prompt import Prompt
from attnserve._llm.replies import Completion, Failure
from attnserve.service._logs import log
from attnserve.service._metrics import Metrics
from attnserve.service._settings import Settings

_FAILURES_IN_A_ROW = 5  # after which it counts as down
_PAUSE_SECONDS, _LONGEST_PAUSE = 10, 60

Reason = Literal["down", "busy", "max_per_minute"]


class NotAsked(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class LimitedEndpoint:
    def __init__(self, endpoint: Endpoint, settings: Settings, metrics: Metrics) -> None:
        self._endpoint, self._settings, self._metrics = endpoint, settings, metrics
        self._turns, self._waiting = asyncio.Semaphore(settings.llm_max_in_flight), 0
        self._recent = deque[float](maxlen=settings.llm_max_per_minute)  # when calls began
        self._failures, self._paused_until = 0, 0.0

    def check(self, has_its_turn: bool = False) -> None:
        """Raises `NotAsked` if a call would not be made now."""
        now, recent = monotonic(), self._recent
        if now < self._paused_until:
            raise NotAsked("down")
        if len(recent) == recent.maxlen and now < recent[0] + 60:
            raise NotAsked("max_per_minute")
        if self._waiting >= self._settings.max_texts and not has_its_turn:
            raise NotAsked("busy")

    async def complete(self, prompt: Prompt, text: str, patience: float) -> Completion:
        """After `check`. It waits so many seconds for its turn. Raises `NotAsked` or `Failure`."""
        await self._take_turn(patience)
        try:
            self.check(has_its_turn=True)
            self._recent.append(began := monotonic())
            if self._failures >= _FAILURES_IN_A_ROW:  # one call finds out whether it is back
                self._paused_until = began + self._settings.llm_timeout
            try:
                found = await self._endpoint.complete(prompt, text)
            except Failure as failure:
                self._note(None if failure.kind == "filtered" else failure)
                raise
            finally:
                self._metrics.llm_seconds.observe(monotonic() - began)
            self._note(None)
            return found
        finally:
            self._turns.release()

    async def _take_turn(self, patience: float) -> None:
        self._waiting += 1
        try:
            async with asyncio.timeout(patience):
                await self._turns.acquire()
        except TimeoutError:
            raise NotAsked("busy") from None
        finally:
            self._waiting -= 1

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
        if failure and self._failures in (1, _FAILURES_IN_A_ROW):
            cause = self._endpoint.described(failure, in_full=False)
            then = f" It is now asked only every {_PAUSE_SECONDS} seconds." * is_down
            log(logging.WARNING, "llm_failed", f"A call to the LLM failed: {cause}{then}")
