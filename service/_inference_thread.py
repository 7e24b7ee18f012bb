"""The thread that runs batches, off the event loop.

Not an executor with a timeout: their locks and timers add a tenth to a lone request's latency.
"""

import asyncio
import math
import threading
import time
from queue import SimpleQueue

from attnserve._network import Network, Window, WindowOutput

# None stands for a batch that is stuck.
Outcome = list[WindowOutput] | Exception | None


class InferenceThread:
    def __init__(self, batch_seconds: float) -> None:
        self._batch_seconds, self._deadline = batch_seconds, math.inf
        self._batches: SimpleQueue[tuple[Network, list[Window]] | None] = SimpleQueue()
        self._outcome: asyncio.Future[Outcome] | None = None

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        threading.Thread(target=self._work, name="inference", daemon=True).start()

    def stop(self) -> None:
        self._batches.put(None)

    def run(self, network: Network, windows: list[Window]) -> asyncio.Future[Outcome]:
        """One batch at a time."""
        self._outcome = self._loop.create_future()
        self._deadline = time.monotonic() + self._batch_seconds
        self._batches.put((network, windows))
        return self._outcome

    def check(self) -> None:
        """Called now and then."""
        if time.monotonic() > self._deadline:
            self._settle(None)

    def _settle(self, outcome: Outcome) -> None:
        waiting, self._outcome = self._outcome, None
        if waiting and not waiting.done():
            waiting.set_result(outcome)

    def _work(self) -> None:
        while batch := self._batches.get():
            outcome: Outcome
            try:
                outcome = batch[0].run(batch[1])
            except Exception as error:  # whatever it is, its callers must hear, and the rest go on
                outcome = error
            if not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self._settle, outcome)
            del batch, outcome  # or it would keep an unloaded model in memory
