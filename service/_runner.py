"""Runs one batch at a time: on a thread, or on the event loop if it is sure to be brief.

Handing a batch to the thread adds a seventh to a lone request's latency. An executor with a
timeout would add more, through its locks and timers.
"""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from weakref import WeakKeyDictionary

from attnserve._runtime.predictor import Predictor, Window, WindowOutput

# None stands for a batch that is stuck.
Outcome = list[WindowOutput] | Exception | None

_WATCH_SECONDS = 0.5


class Runner:
    def __init__(
        self, brief_seconds: float, stuck_seconds: float, on_stuck: Callable[[], None]
    ) -> None:
        self._brief_seconds, self._stuck_seconds = brief_seconds, stuck_seconds
        self._on_stuck, self._deadline = on_stuck, math.inf
        self._seconds_a_token: WeakKeyDictionary[Predictor, float] = WeakKeyDictionary()
        self._batches: SimpleQueue[tuple[Predictor, list[Window], int] | None] = SimpleQueue()
        self._outcome: asyncio.Future[Outcome] | None = None

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        threading.Thread(target=self._work, name="inference", daemon=True).start()

    def stop(self) -> None:
        self._batches.put(None)

    async def run(self, predictor: Predictor, windows: list[Window]) -> Outcome:
        tokens = predictor.batching.most_padding + sum([window.size for window in windows])
        self._deadline = time.monotonic() + self._stuck_seconds
        try:
            if self._seconds_a_token.get(predictor, math.inf) * tokens < self._brief_seconds:
                return self._attempt(predictor, windows, tokens)
            self._outcome = self._loop.create_future()
            self._batches.put((predictor, windows, tokens))
            return await self._outcome
        finally:
            self._deadline = math.inf

    def check(self) -> None:
        """Called now and then by the loop, and by the thread while it is idle. One will be free."""
        if time.monotonic() > self._deadline:
            self._on_stuck()
            self._loop.call_soon_threadsafe(self._settle, None)

    def _attempt(self, predictor: Predictor, windows: list[Window], tokens: int) -> Outcome:
        started = time.thread_time()
        try:
            outputs = predictor.run(windows)
        except Exception as error:  # whatever it is, its callers must hear, and the rest go on
            return error
        if predictor.device == "cpu":  # a GPU may stall at any time
            self._seconds_a_token[predictor] = (time.thread_time() - started) / tokens
        return outputs

    def _settle(self, outcome: Outcome) -> None:
        waiting, self._outcome = self._outcome, None
        if waiting and not waiting.done():
            waiting.set_result(outcome)

    def _work(self) -> None:
        while True:
            try:
                batch = self._batches.get(timeout=_WATCH_SECONDS)
            except Empty:
                self.check()
                continue
            if batch is None:
                return
            outcome = self._attempt(*batch)
            if not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self._settle, outcome)
            del batch, outcome  # or it would keep an unloaded model in memory
