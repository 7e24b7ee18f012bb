"""The bound on accepted work, in tokens."""

from attnserve._errors import AttnserveError
from attnserve.service._settings import Limits

# What a request costs beside its text.
_TOKENS_A_REQUEST = 32
# The last tenth of the queue is kept for short requests, so that long ones cannot shut them out.
_SHORT, _SHARE_FOR_LONG = 128, 0.9


class Admission:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.held = 0

    def estimate(self, body: bytes) -> int:
        """From the size alone, since a refusal must cost far less than tokenising would."""
        return min(len(body) // 4, self._limits.tokens)

    def take(self, tokens: int, already: int, refusable: bool) -> int:
        """Hold room for a request in place of what it `already` holds; returns the new amount."""
        needed, others = tokens + _TOKENS_A_REQUEST, self.held - already
        room = self._limits.queued_tokens * (1 if tokens <= _SHORT else _SHARE_FOR_LONG)
        # An empty queue takes whatever is within the limits of a request.
        if refusable and others and needed > already and others + needed > room:
            raise AttnserveError("The queue is full. Try again in a moment.", "queue_full")
        self.held = others + needed
        return needed
