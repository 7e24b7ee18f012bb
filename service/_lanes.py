"""The batcher's queue, in which short texts are never stuck behind long ones.

Each model has a lane for each size of request. Models take turns, a batch is shared evenly between
its model's lanes, and each lane is first come, first served. So no size starves another.
"""

import time
from bisect import bisect_left
from collections import deque
from collections.abc import Callable

from attnserve._runtime.predictor import Predictor, Window, WindowOutput
from attnserve.service._exchange import Exchange

# The most tokens of a request in each lane but the last.
_LANE_LIMITS = (64, 1024, 16_384)


class Ticket:
    """One caller's windows. `on_done` is called when they have all run, or one has failed."""

    def __init__(
        self, predictor: Predictor, windows: list[Window], on_done: Callable[[], object]
    ) -> None:
        self.predictor, self.windows = predictor, windows
        self.on_done: Callable[[], object] | None = on_done  # None once nothing more is wanted
        self.first_taken = 0.0
        # Indices of the windows that are still to run. Like lengths are taken together.
        self.waiting = list(range(len(windows)))
        if len(windows) > 1:
            self.waiting.sort(key=lambda index: -windows[index].size)
        self._outputs: dict[int, WindowOutput] = {}
        self._error: Exception | None = None

    def finish(self, index: int, output: WindowOutput) -> None:
        self._outputs[index] = output
        if len(self._outputs) == len(self.windows):
            self._end()

    def fail(self, error: Exception) -> None:
        if self.on_done:
            self._error = error
            self._end()

    def drop(self) -> None:
        """Its caller has left, so what has not run never will."""
        self.on_done = None

    def _end(self) -> None:
        on_done, self.on_done = self.on_done, None
        if on_done:
            on_done()

    def collect(self, exchange: Exchange) -> list[WindowOutput]:
        """The outputs, with the time that they took put down to the request."""
        if self._error:
            raise self._error
        exchange.mark("queue", self.first_taken)
        exchange.mark("infer")
        return list(map(self._outputs.__getitem__, range(len(self.windows))))


Batch = list[tuple[Ticket, int]]  # each window's ticket, and its index there


class Lanes:
    def __init__(self) -> None:
        self._models: dict[Predictor, list[deque[Ticket]]] = {}  # in the order of their turns

    def tickets(self) -> list[Ticket]:
        return [ticket for lanes in self._models.values() for lane in lanes for ticket in lane]

    def __bool__(self) -> bool:
        return bool(self._models)

    def add(self, ticket: Ticket, tokens: int) -> None:
        if ticket.predictor not in self._models:
            self._models[ticket.predictor] = [deque() for _ in range(len(_LANE_LIMITS) + 1)]
        self._models[ticket.predictor][bisect_left(_LANE_LIMITS, tokens)].append(ticket)

    def take(self) -> tuple[Batch, int]:
        """The next batch, which is empty if all of its callers have left; and its tokens."""
        predictor = next(iter(self._models))
        lanes = self._models.pop(predictor)
        busy = [lane for lane in lanes if lane]
        batch: Batch = []
        tokens, now = 0, time.perf_counter()
        for served, lane in enumerate(busy):
            until = tokens + (predictor.batching.tokens - tokens) / (len(busy) - served)
            while lane and tokens < until:
                ticket = lane[0]
                if ticket.on_done:  # else its caller left, or an earlier batch of it failed
                    ticket.first_taken = ticket.first_taken or now
                    batch.append((ticket, index := ticket.waiting.pop()))
                    tokens += ticket.windows[index].size
                if not (ticket.on_done and ticket.waiting):
                    lane.popleft()
        if any(busy):
            self._models[predictor] = lanes
        return batch, tokens
