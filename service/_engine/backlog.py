"""The bounds on accepted work: seconds for how long it may wait, and tokens for its memory.

Each model has a lane for each size of request, so that short ones are never stuck behind long ones.
A lane is first come, first served, and the busy lanes of all models share the machine.
"""

import asyncio
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import perf_counter
from weakref import WeakKeyDictionary

from attnserve._errors import AttnserveError
from attnserve._runtime.predictor import Predictor
from attnserve.service._settings import Settings

_LANE_LIMITS = (128, 1024, 16_384)  # the most tokens of a request, in each lane but the last
_TOKENS_OF_A_CALL = 32  # what a request holds beside its text
_SHARE_FOR_LONG = 0.9  # of the memory. The rest is kept for requests of the first lane.
_PACE_SECONDS = 0.5  # of work, which the moving average mostly rests on

Lane = asyncio.Semaphore  # of the turns to run a job


class Call:
    """One caller's request, from its arrival until its reply has been delivered."""

    def __init__(self) -> None:
        self.started = perf_counter()
        self.size = 0  # in bytes, as it was sent
        self.held = 0  # in tokens
        self.model: Predictor | None = None  # once it is known which answers
        self.ids: Sequence[str | None] = ()  # the caller's own, for each text or for none
        self.is_recorded = True  # if the server records
        self.stages: tuple[float, ...] = ()  # once answered: seconds to read, queue, infer, render


def queue_full() -> AttnserveError:
    return AttnserveError("The queue is full. Try again in a moment.", "queue_full")


class Backlog:
    def __init__(self, settings: Settings, turns: int) -> None:
        self._settings, self._turns = settings, turns
        self.held = self._aside = 0  # in tokens
        self._lanes: WeakKeyDictionary[Predictor, list[Lane]] = WeakKeyDictionary()
        self._owed: dict[Lane, int] = {}  # the tokens still to be run, in each busy lane

    def hold(self, call: Call, tokens: int) -> None:
        """Memory for these tokens, in place of what the call holds already."""
        needed = max(tokens, call.size // 32) + _TOKENS_OF_A_CALL  # few tokens may still be large
        room = self._settings.queue_tokens * (1 if tokens <= _LANE_LIMITS[0] else _SHARE_FOR_LONG)
        others = self.held - call.held
        if others and needed > call.held and others + needed > room:
            raise queue_full()
        self.held, call.held = others + needed, needed

    def release(self, call: Call) -> None:
        self.held, call.held = self.held - call.held, 0

    @contextmanager
    def set_aside(self, call: Call) -> Iterator[bool]:
        """Calls that wait for an LLM leave the queue to others, and have as much room again.

        Yields whether this one fits there.
        """
        tokens, fits = call.held, self._aside < self._settings.queue_tokens
        self.held, self._aside = self.held - tokens, self._aside + tokens
        try:
            yield fits
        finally:
            self.held, self._aside = self.held + tokens, self._aside - tokens

    def lane_for(self, predictor: Predictor, tokens: int) -> Lane:
        """Unless the wait there is too long."""
        if (lanes := self._lanes.get(predictor)) is None:
            lanes = self._lanes[predictor] = [Lane(self._turns) for _ in (*_LANE_LIMITS, None)]
        lane = lanes[bisect_left(_LANE_LIMITS, tokens)]
        if self._owed.get(lane, 0) * predictor.pace * len(self._owed) > self._settings.max_wait:
            raise queue_full()
        return lane

    def owe(self, lane: Lane, tokens: int) -> None:
        if owed := self._owed.pop(lane, 0) + tokens:
            self._owed[lane] = owed


def observe_pace(predictor: Predictor, tokens: int, seconds: float) -> None:
    """One job can at most double it, so that a stall does not make later ones look impossible."""
    seen = min(seconds / (tokens + predictor.batching.call_cost), 3 * predictor.pace)
    weight = min(0.5, max(seconds, tokens * predictor.pace) / _PACE_SECONDS)
    predictor.pace += weight * (seen - predictor.pace)
