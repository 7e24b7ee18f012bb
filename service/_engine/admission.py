"""The bound on accepted work. Its unit of cost is a token."""

from time import perf_counter

from attnserve._errors import AttnserveError
from attnserve._runtime.predictor import Predictor
from attnserve.service._settings import Settings

# What a request costs beside its text.
_COST_OF_A_CALL = 32
# The last tenth of the queue is kept for short requests, so that long ones cannot shut them out.
_SHORT, _SHARE_FOR_LONG = 128, 0.9


class Call:
    """One caller's request, from its arrival until its reply has been delivered."""

    def __init__(self) -> None:
        self.started = perf_counter()
        self.size = 0  # in bytes, as it was sent
        self.cost = 0  # the room that it holds
        self.model: Predictor | None = None  # once it is known which answers
        self.stages: tuple[float, ...] = ()  # once answered: seconds to read, queue, infer, render


def queue_full() -> AttnserveError:
    return AttnserveError("The queue is full. Try again in a moment.", "queue_full")


def label_cost(classes: int, shown: int) -> int:
    """Of one text: every label is scored, and those that are shown are rendered too."""
    return classes // 32 + min(shown, classes) // 4


class Admission:
    def __init__(self, settings: Settings) -> None:
        self._room, self._max_tokens = settings.queue_tokens, settings.max_tokens
        self.held = 0

    def admit(self, call: Call, size: int, more: int = 0) -> None:
        """By its size in bytes, since a refusal must cost far less than tokenising would."""
        call.size = size
        self.hold(call, min(size // 4, self._max_tokens) + more)

    def hold(self, call: Call, cost: int) -> None:
        """Room for this cost, in place of what the call holds already."""
        cost = max(cost, call.size // 32)  # a text of few tokens may still be large
        needed, others = cost + _COST_OF_A_CALL, self.held - call.cost
        room = self._room if cost <= _SHORT else self._room * _SHARE_FOR_LONG
        # An empty queue takes whatever is within the limits of a request.
        if others and needed > call.cost and others + needed > room:
            raise queue_full()
        self.held, call.cost = others + needed, needed

    def release(self, call: Call) -> None:
        self.held -= call.cost
        call.cost = 0
