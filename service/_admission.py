"""The bound on accepted work, in tokens."""

from attnserve._errors import AttnserveError
from attnserve.service._exchange import Exchange
from attnserve.service._settings import Limits

# What a request costs beside its text.
_TOKENS_A_REQUEST = 32
# The last tenth of the queue is kept for short requests, so that long ones cannot shut them out.
_SHORT, _SHARE_FOR_LONG = 128, 0.9


def queue_full() -> AttnserveError:
    return AttnserveError("The queue is full. Try again in a moment.", "queue_full")


class Admission:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.held = 0

    def would_admit(self, body_bytes: int) -> bool:
        return self._has_room(self._guess_tokens(body_bytes), self.held)

    def admit(self, exchange: Exchange, body: bytes) -> None:
        self.hold(exchange, self._guess_tokens(len(body)))

    def hold(self, exchange: Exchange, tokens: int, refusable: bool = True) -> None:
        """Room for this many tokens, in place of what the request holds already."""
        needed, others = tokens + _TOKENS_A_REQUEST, self.held - exchange.held_tokens
        if refusable and needed > exchange.held_tokens and not self._has_room(tokens, others):
            raise queue_full()
        self.held, exchange.held_tokens = others + needed, needed

    def _guess_tokens(self, body_bytes: int) -> int:
        """By the size alone, since a refusal must cost far less than tokenising would."""
        return min(body_bytes // 4, self._limits.tokens)

    def _has_room(self, tokens: int, beside: int) -> bool:
        room = self._limits.queued_tokens * (1 if tokens <= _SHORT else _SHARE_FOR_LONG)
        # An empty queue takes whatever is within the limits of a request.
        return not beside or beside + tokens + _TOKENS_A_REQUEST <= room
