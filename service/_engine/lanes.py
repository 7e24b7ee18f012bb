"""One model's queue, in which short texts are never stuck behind long ones.

There is a lane for each size of request. Each is first come, first served, and is sure of an equal
share of a batch, so no size starves another. An idle lane's share goes to the shortest requests.
"""

import asyncio
import time
from bisect import bisect_left
from collections import deque

from attnserve._classify.work import Inference

# The most tokens of a request in each lane but the last.
_LANE_LIMITS = (128, 1024, 16_384)
LANES = len(_LANE_LIMITS) + 1


def lane_for(tokens: int) -> int:
    return bisect_left(_LANE_LIMITS, tokens)


class Ticket:
    """An inference in the queue. `done` ends when all of it has run, or none is wanted."""

    def __init__(self, inference: Inference) -> None:
        self.windows, self.take = inference.windows, inference.take
        self.done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.first_taken = 0.0
        self.unfinished = len(self.windows)
        # Indices of the windows that are still to be taken. Like lengths are taken together.
        lengths = [window.length for window in self.windows]
        self.waiting = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)

    def finish_window(self) -> None:
        self.unfinished -= 1
        if not self.unfinished and not self.done.done():
            self.done.set_result(None)

    def fail(self, error: Exception) -> None:
        if not self.done.done():
            self.done.set_exception(error)

    def drop(self) -> None:
        """It may stay in its lane for a while, where it must hold nothing."""
        self.done.cancel()
        del self.windows, self.take


Batch = list[tuple[Ticket, int]]  # each window's ticket, and its index there


class Lanes:
    def __init__(self) -> None:
        self._lanes: list[deque[Ticket]] = [deque() for _ in range(LANES)]

    def __len__(self) -> int:
        return sum(map(len, self._lanes))

    def add(self, ticket: Ticket, lane: int) -> None:
        self._lanes[lane].append(ticket)

    def take(self, budget: int) -> Batch:
        """About `budget` tokens. It is empty if all of its callers have left."""
        busy = [lane for lane in self._lanes if lane]
        batch: Batch = []
        tokens, now = 0, time.perf_counter()
        for served, lane in enumerate(busy, 1):
            until = max(tokens + 1, budget - (len(busy) - served) * budget / LANES)
            while lane and tokens < until:
                ticket = lane[0]
                if wanted := not ticket.done.done():
                    ticket.first_taken = ticket.first_taken or now
                    while ticket.waiting and tokens < until:
                        batch.append((ticket, index := ticket.waiting.pop()))
                        tokens += ticket.windows[index].length
                if not (wanted and ticket.waiting):
                    lane.popleft()
        return batch
