"""The batcher's queue, in which short texts are never stuck behind long ones.

Each model has a lane for each size of request. Models take turns, a batch is shared evenly between
its model's lanes, and each lane is first come, first served. So no size starves another.
"""

import asyncio
import time
from bisect import bisect_left
from collections import deque

from attnserve._network import Network, Window, WindowOutput

# The most tokens of a request in each lane but the last.
_LANE_LIMITS = (64, 1024, 16_384)


class Ticket:
    """One caller's windows. Cancelling `outputs` drops those that have not run yet."""

    def __init__(self, network: Network, windows: list[Window]) -> None:
        self.network, self.windows = network, windows
        self.outputs: asyncio.Future[list[WindowOutput]] = asyncio.Future()
        self.first_taken = 0.0
        # Indices of the windows that are still to run. Like lengths are taken together.
        self.waiting = sorted(range(len(windows)), key=lambda index: -len(windows[index].tokens))
        self._finished: dict[int, WindowOutput] = {}

    def finish(self, index: int, output: WindowOutput) -> None:
        self._finished[index] = output
        if len(self._finished) == len(self.windows) and not self.outputs.done():
            self.outputs.set_result([self._finished[place] for place in range(len(self.windows))])

    def fail(self, error: Exception) -> None:
        if not self.outputs.done():
            self.outputs.set_exception(error)


Batch = list[tuple[Ticket, int]]  # each window's ticket, and its index there


class Lanes:
    def __init__(self) -> None:
        self._models: dict[Network, list[deque[Ticket]]] = {}  # in the order of their turns

    def tickets(self) -> list[Ticket]:
        return [ticket for lanes in self._models.values() for lane in lanes for ticket in lane]

    def __bool__(self) -> bool:
        return bool(self._models)

    def add(self, ticket: Ticket, tokens: int) -> None:
        if ticket.network not in self._models:
            self._models[ticket.network] = [deque() for _ in range(len(_LANE_LIMITS) + 1)]
        self._models[ticket.network][bisect_left(_LANE_LIMITS, tokens)].append(ticket)

    def take(self) -> tuple[Batch, int]:
        """The next batch, which is empty if all of its callers have left; and its tokens."""
        network = next(iter(self._models))
        lanes = self._models.pop(network)
        busy = [lane for lane in lanes if lane]
        batch: Batch = []
        tokens, now = 0, time.perf_counter()
        for served, lane in enumerate(busy):
            until = tokens + (network.batching.tokens - tokens) / (len(busy) - served)
            while lane and tokens < until:
                ticket = lane[0]
                # Done already means that its caller left, or that an earlier batch of it failed.
                if not ticket.outputs.done():
                    ticket.first_taken = ticket.first_taken or now
                    batch.append((ticket, index := ticket.waiting.pop()))
                    tokens += len(ticket.windows[index].tokens)
                if ticket.outputs.done() or not ticket.waiting:
                    lane.popleft()
        if any(busy):
            self._models[network] = lanes
        return batch, tokens
