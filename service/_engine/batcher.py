"""The dynamic batcher.

It has no timer. Whenever a model has no batch running it takes what waits, up to a budget of
tokens, so a lone request is never delayed and batches grow by themselves under load. Each model
runs by itself, so that none waits for another's batch.
"""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from attnserve._classify.work import Inference
from attnserve._errors import AttnserveError, first_line
from attnserve._runtime.predictor import Predictor
from attnserve.service._engine.health import Health, InferenceError
from attnserve.service._engine.lanes import Batch, Lanes, Ticket
from attnserve.service._logs import log
from attnserve.service._metrics import Metrics

_FAILURES_IN_A_ROW = 5
_WATCH_SECONDS = 0.1


class Batcher:
    def __init__(
        self, health: Health, metrics: Metrics, stuck_seconds: float, inline_seconds: float
    ) -> None:
        """A CPU batch that should take under `inline_seconds` runs on the event loop."""
        self._health, self._metrics = health, metrics
        self._stuck_seconds, self._inline_seconds = stuck_seconds, inline_seconds
        self._threads = ThreadPoolExecutor(64, "inference")
        self._queues: dict[Predictor, tuple[Lanes, asyncio.Task[None]]] = {}  # of busy models
        self._stuck_at: dict[Predictor, float] = {}  # of running batches
        self._seconds_a_token: WeakKeyDictionary[Predictor, float] = WeakKeyDictionary()
        self._failures = 0
        self.tickets: set[Ticket] = set()

    async def run(self, inference: Inference, lane: int) -> float:
        """Returns the time at which its first window left the queue."""
        self._health.check_alive()
        ticket, predictor = Ticket(inference), inference.predictor
        if predictor not in self._queues:
            lanes = Lanes()
            self._queues[predictor] = lanes, asyncio.create_task(self._drain(predictor, lanes))
        self._queues[predictor][0].add(ticket, lane)
        self.tickets.add(ticket)
        try:
            await ticket.done
        finally:
            self.tickets.remove(ticket)
            ticket.drop()
        return ticket.first_taken

    async def _drain(self, predictor: Predictor, lanes: Lanes) -> None:
        try:
            while lanes:
                await self._run_batch(predictor, lanes.take(predictor.batching.tokens))
                await asyncio.sleep(0)  # the batch may have run on the loop
        finally:
            del self._queues[predictor]

    async def _run_batch(self, predictor: Predictor, batch: Batch, retry: bool = False) -> None:
        """A failed batch is halved and retried: it may be too large, or fail for one text only."""
        if not (batch := [(ticket, index) for ticket, index in batch if not ticket.done.done()]):
            return
        try:
            await self._infer(predictor, batch, retry)
        except Exception as error:  # whatever it is, its callers must hear, and the rest go on
            cause = first_line(error)
        else:
            self._failures = 0
            for ticket, _ in batch:
                ticket.finish_window()
            return
        self._metrics.batch_failures.inc()
        log(logging.WARNING, "batch_failed", f"A batch of {len(batch):,} windows failed: {cause}")
        if len(batch) > 1:
            await self._run_batch(predictor, batch[: len(batch) // 2], retry=True)
            await self._run_batch(predictor, batch[len(batch) // 2 :], retry=True)
            return
        batch[0][0].fail(InferenceError(cause))
        self._failures += 1
        if self._failures == _FAILURES_IN_A_ROW:
            self._health.fail(f"inference failed {self._failures} times in a row")
            self._fail_all()

    async def _infer(self, predictor: Predictor, batch: Batch, retry: bool) -> None:
        windows = [ticket.windows[index] for ticket, index in batch]
        takers = [(ticket.take, index) for ticket, index in batch]
        tokens = sum([window.length for window in windows])
        if not retry:
            self._metrics.count_batch(len(windows), tokens)
        tokens += predictor.batching.max_padding

        def infer() -> None:
            started = time.thread_time()
            for place, output in predictor.run(windows):
                take, index = takers[place]
                take(index, output)
            if predictor.device == "cpu":  # a GPU may stall at any time
                self._seconds_a_token[predictor] = (time.thread_time() - started) / tokens

        self._stuck_at[predictor] = time.monotonic() + self._stuck_seconds
        try:
            if self._seconds_a_token.get(predictor, math.inf) * tokens < self._inline_seconds:
                infer()
            else:
                await asyncio.get_running_loop().run_in_executor(self._threads, infer)
        finally:
            del self._stuck_at[predictor]

    def _fail_all(self) -> None:
        try:
            self._health.check_alive()
        except AttnserveError as fault:
            for ticket in self.tickets:
                ticket.fail(fault)

    @contextmanager
    def watched(self) -> Iterator[None]:
        """By a thread of its own, since a stuck batch may be on the event loop."""
        loop, stopped = asyncio.get_running_loop(), threading.Event()

        def watch() -> None:
            while not stopped.wait(_WATCH_SECONDS):
                if time.monotonic() > min(self._stuck_at.copy().values(), default=math.inf):
                    self._health.fail(f"a batch was stuck for {self._stuck_seconds:g} seconds")
                    loop.call_soon_threadsafe(self._fail_all)
                    return

        threading.Thread(target=watch, name="watchdog", daemon=True).start()
        try:
            yield
        finally:
            stopped.set()
