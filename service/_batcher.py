"""The dynamic batcher.

It has no timer. Whenever the inference thread is free it takes what waits, up to a budget of
tokens, so a lone request is never delayed and batches grow by themselves under load.
"""

import asyncio
import heapq
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from attnserve._errors import AttnserveError, first_line
from attnserve._network import Network, Window, WindowOutput
from attnserve.service._failures import InferenceError
from attnserve.service._health import Health
from attnserve.service._metrics import Metrics

# A job's place in the queue is its arrival plus its size at this rate. Short jobs thus pass long
# ones, but only those that came a bounded time before them.
_TOKENS_A_SECOND = 10_000
_FAILURES_IN_A_ROW = 5


class Ticket:
    """One caller's windows. Cancelling `outputs` drops those that have not run yet."""

    def __init__(self, network: Network, windows: list[Window]) -> None:
        self.network, self.windows = network, windows
        self.outputs: asyncio.Future[list[WindowOutput]] = asyncio.Future()
        self.first_taken = 0.0
        # Indices of the windows that are still to run. Like lengths are taken together.
        self.waiting = sorted(range(len(windows)), key=lambda index: -len(windows[index].keys))
        self._finished: dict[int, WindowOutput] = {}

    def finish(self, index: int, output: WindowOutput) -> None:
        self._finished[index] = output
        if len(self._finished) == len(self.windows) and not self.outputs.done():
            self.outputs.set_result([self._finished[place] for place in range(len(self.windows))])

    def fail(self, error: Exception) -> None:
        if not self.outputs.done():
            self.outputs.set_exception(error)


_Batch = list[tuple[Ticket, int]]


class Batcher:
    def __init__(self, health: Health, metrics: Metrics, batch_seconds: float) -> None:
        self._health, self._metrics, self._batch_seconds = health, metrics, batch_seconds
        self._queue: list[tuple[float, int, Ticket]] = []
        self._arrivals = count()
        self._has_work = asyncio.Event()
        self._thread = ThreadPoolExecutor(1, "inference")
        self._failures = 0

    def submit(self, network: Network, windows: list[Window], tokens: int) -> Ticket:
        self._health.check_alive()
        ticket, due = Ticket(network, windows), time.monotonic() + tokens / _TOKENS_A_SECOND
        heapq.heappush(self._queue, (due, next(self._arrivals), ticket))
        self._has_work.set()
        return ticket

    async def run(self) -> None:
        batch: _Batch = []
        try:
            while True:
                await self._has_work.wait()
                # Requests that have already arrived reach the queue within two turns of the loop.
                await asyncio.sleep(0)
                await asyncio.sleep(0)
                if batch := self._take():
                    await self._run(batch)
                if not self._queue:
                    batch = []  # or it would keep an unloaded model in memory
                    self._has_work.clear()
        except AttnserveError as fault:
            for ticket in [ticket for ticket, _ in batch] + [entry[2] for entry in self._queue]:
                ticket.fail(fault)
        finally:
            self._thread.shutdown(wait=False)

    def _take(self) -> _Batch:
        """The most urgent windows that share a model."""
        batch: _Batch = []
        unfinished = []
        tokens, budget, now = 0, 1, time.perf_counter()
        while self._queue and tokens < budget:
            entry = heapq.heappop(self._queue)
            ticket = entry[2]
            if ticket.outputs.done():  # its caller left, or an earlier batch of it failed
                continue
            if not batch or ticket.network is batch[0][0].network:
                budget, ticket.first_taken = (
                    ticket.network.batching.tokens,
                    ticket.first_taken or now,
                )
                while ticket.waiting and tokens < budget:
                    index = ticket.waiting.pop()
                    batch.append((ticket, index))
                    tokens += len(ticket.windows[index].keys)
            if ticket.waiting:
                unfinished.append(entry)
        for entry in unfinished:
            heapq.heappush(self._queue, entry)
        if batch:
            self._metrics.batch_windows.observe(len(batch))
            self._metrics.batch_tokens.observe(tokens)
        return batch

    async def _run(self, batch: _Batch) -> None:
        """A failed batch is halved and retried: it may be too large, or fail for one text only."""
        network, windows = batch[0][0].network, [ticket.windows[index] for ticket, index in batch]
        running = asyncio.get_running_loop().run_in_executor(self._thread, network.run, windows)
        try:
            async with asyncio.timeout(self._batch_seconds):
                outputs = await running
        except Exception as error:  # whatever it is, its callers must hear, and the rest go on
            self._metrics.batch_failures.inc()
            if running.cancelled():
                self._health.fail(f"a batch was stuck for {self._batch_seconds:g} seconds")
            elif len(batch) == 1:
                batch[0][0].fail(InferenceError(first_line(error)))
                self._failures += 1
                if self._failures == _FAILURES_IN_A_ROW:
                    self._health.fail(f"inference failed {self._failures} times in a row")
        else:
            self._failures = 0
            for (ticket, index), output in zip(batch, outputs, strict=True):
                ticket.finish(index, output)
            return
        self._health.check_alive()
        for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
            if wanted := [(ticket, index) for ticket, index in half if not ticket.outputs.done()]:
                await self._run(wanted)
