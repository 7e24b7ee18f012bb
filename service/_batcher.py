"""The dynamic batcher.

It has no timer. Whenever no batch is running it takes what waits, up to a budget of
tokens, so a lone request is never delayed and batches grow by themselves under load.
"""

import asyncio
from collections.abc import Callable
from functools import partial

from attnserve._errors import AttnserveError, first_line
from attnserve._runtime.predictor import Predictor, Window
from attnserve.service._failures import InferenceError
from attnserve.service._health import Health
from attnserve.service._lanes import Batch, Lanes, Ticket
from attnserve.service._metrics import Metrics
from attnserve.service._runner import Runner
from attnserve.service._settings import Settings

_FAILURES_IN_A_ROW = 5


class Batcher:
    def __init__(self, health: Health, metrics: Metrics, settings: Settings) -> None:
        self._health, self._metrics = health, metrics
        self._lanes = Lanes()
        self._has_work = asyncio.Event()
        seconds = settings.limits.batch_seconds
        on_stuck = partial(health.fail, f"a batch was stuck for {seconds:g} seconds")
        self.runner = Runner(settings.brief_batch_seconds, seconds, on_stuck)
        self._failures = 0

    def submit(
        self,
        predictor: Predictor,
        windows: list[Window],
        tokens: int,
        on_done: Callable[[], object],
    ) -> Ticket:
        self._health.check_alive()
        self._lanes.add(ticket := Ticket(predictor, windows, on_done), tokens)
        self._has_work.set()
        return ticket

    async def run(self) -> None:
        batch: Batch = []
        self.runner.start()
        try:
            while True:
                await self._has_work.wait()
                # Requests that have already arrived reach the queue within two turns of the loop.
                await asyncio.sleep(0)
                await asyncio.sleep(0)
                batch, tokens = self._lanes.take()
                if batch:
                    self._metrics.batch_windows.observe(len(batch))
                    self._metrics.batch_tokens.observe(tokens)
                    await self._run(batch)
                if not self._lanes:
                    batch = []  # or it would keep an unloaded model in memory
                    self._has_work.clear()
        except AttnserveError as fault:
            for ticket in [ticket for ticket, _ in batch] + self._lanes.tickets():
                ticket.fail(fault)
        finally:
            self.runner.stop()

    async def _run(self, batch: Batch) -> None:
        """A failed batch is halved and retried: it may be too large, or fail for one text only."""
        predictor, windows = (
            batch[0][0].predictor,
            [ticket.windows[index] for ticket, index in batch],
        )
        outputs = await self.runner.run(predictor, windows)
        if isinstance(outputs, list):
            self._failures = 0
            for (ticket, index), output in zip(batch, outputs, strict=True):
                ticket.finish(index, output)
            return
        self._metrics.batch_failures.inc()
        if outputs is not None and len(batch) == 1:
            batch[0][0].fail(InferenceError(first_line(outputs)))
            self._failures += 1
            if self._failures == _FAILURES_IN_A_ROW:
                self._health.fail(f"inference failed {self._failures} times in a row")
        self._health.check_alive()
        for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
            if wanted := [(ticket, index) for ticket, index in half if ticket.on_done]:
                await self._run(wanted)
