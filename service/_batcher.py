"""The dynamic batcher.

It has no timer. Whenever the inference thread is free it takes what waits, up to a budget of
tokens, so a lone request is never delayed and batches grow by themselves under load.
"""

import asyncio
import heapq
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from attnserve._errors import AttnserveError
from attnserve._network import BATCH_TOKENS, Network, Window, WindowOutput

# A job's place in the queue is its arrival plus its size at this rate. Short jobs thus pass long
# ones, but only those that came a bounded time before them.
_TOKENS_A_SECOND = 10_000


@dataclass(order=True)
class _Entry:
    due: float
    network: Network = field(compare=False)
    windows: list[Window] = field(compare=False)
    reply: asyncio.Future[list[WindowOutput]] = field(compare=False)
    # Indices of the windows that are still to run, longest first.
    waiting: list[int] = field(compare=False)
    outputs: dict[int, WindowOutput] = field(compare=False, default_factory=dict)


class Batcher:
    def __init__(self, most_tokens: int) -> None:
        self._most_tokens = most_tokens
        self._tokens = 0
        self._queue: list[_Entry] = []
        self._has_work = asyncio.Event()

    async def submit(self, network: Network, windows: list[Window]) -> list[WindowOutput]:
        """Cancelling this call drops the windows that have not run yet."""
        tokens = sum(len(window.keys) for window in windows)
        if self._tokens + tokens > self._most_tokens:
            raise AttnserveError("The queue is full. Try again in a moment.", "queue_full")
        entry = _Entry(
            time.monotonic() + tokens / _TOKENS_A_SECOND,
            network,
            windows,
            asyncio.get_running_loop().create_future(),
            sorted(range(len(windows)), key=lambda index: -len(windows[index].keys)),
        )
        heapq.heappush(self._queue, entry)
        self._has_work.set()
        self._tokens += tokens
        try:
            return await entry.reply
        finally:
            self._tokens -= tokens

    async def run(self) -> None:
        with ThreadPoolExecutor(1, "inference") as thread:
            while True:
                await self._has_work.wait()
                if batch := self._take():
                    await self._run_batch(batch, thread)
                else:
                    self._has_work.clear()

    def _take(self) -> list[tuple[_Entry, int]]:
        """The most urgent windows that share a model."""
        batch: list[tuple[_Entry, int]] = []
        unfinished: list[_Entry] = []
        tokens = 0
        while self._queue and tokens < BATCH_TOKENS:
            entry = heapq.heappop(self._queue)
            if entry.reply.done():  # its caller left, or an earlier batch of it failed
                continue
            same_model = not batch or entry.network is batch[0][0].network
            while same_model and entry.waiting and tokens < BATCH_TOKENS:
                index = entry.waiting.pop()
                batch.append((entry, index))
                tokens += len(entry.windows[index].keys)
            if entry.waiting:
                unfinished.append(entry)
        for entry in unfinished:
            heapq.heappush(self._queue, entry)
        return batch

    async def _run_batch(self, batch: list[tuple[_Entry, int]], thread: ThreadPoolExecutor) -> None:
        network = batch[0][0].network
        windows = [entry.windows[index] for entry, index in batch]
        try:
            outputs = await asyncio.get_running_loop().run_in_executor(thread, network.run, windows)
        except Exception as error:  # whatever it is, its callers must hear, and the rest go on
            for entry, _ in batch:
                if not entry.reply.done():
                    entry.reply.set_exception(error)
            return
        for (entry, index), output in zip(batch, outputs, strict=True):
            entry.outputs[index] = output
            count = len(entry.windows)
            if len(entry.outputs) == count and not entry.reply.done():
                entry.reply.set_result([entry.outputs[place] for place in range(count)])
