"""The bound on accepted work, in tokens."""

from attnserve._errors import AttnserveError
from attnserve.service._exchange import Exchange
from attnserve.service._settings import Limits

# What a request costs beside its text.
_TOKENS_A_REQUEST = 32
# The last tenth of the queue is kept for short requests, so that long ones cannot shut them out.
_SHORT, _SHARE_FOR_LONG = 128, 0.9


class Admission:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.held = 0

    def admit(self, exchange: Exchange, body: bytes) -> None:
        """By the size alone, since a refusal must cost far less than tokenising would."""
        self.hold(exchange, min(len(body) // 4, self._limits.tokens))

    def hold(self, exchange: Exchange, tokens: int, refusable: bool = True) -> None:
        """Room for this many tokens, in place of what the request holds already."""
        needed, others = tokens + _TOKENS_A_REQUEST, self.held - exchange.held_tokens
        room = self._limits.queued_tokens * (1 if tokens <= _SHORT else _SHARE_FOR_LONG)
        # An empty queue takes whatever is within the limits of a request.
        if refusable and others and needed > exchange.held_tokens and others + needed > room:
            raise AttnserveError("The queue is full. Try again in a moment.", "queue_full")
        self.held, exchange.held_tokens = others + needed, needed
