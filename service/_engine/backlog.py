"""The bound on each model's accepted inference, in the time that it will take.

A token of a model on a base costs about a hundred times as much as a small model's, and far less
on a GPU than on a CPU. So the price is not fixed, but taken from the model's measured pace.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from attnserve._errors import AttnserveError
from attnserve._runtime.predictor import Predictor
from attnserve.service._engine.admission import queue_full
from attnserve.service._engine.lanes import LANES
from attnserve.service._settings import Settings

# Of the queue that all models share, for one on a base. The rest stays free for small ones.
_SHARE_FOR_A_BASE = 0.5


class Backlog:
    def __init__(self, settings: Settings) -> None:
        self._timeout = settings.timeout
        self._lane_tokens = _SHARE_FOR_A_BASE * settings.queue_tokens / LANES
        self._lanes: WeakKeyDictionary[Predictor, list[int]] = WeakKeyDictionary()  # of tokens

    def check_room(self, predictor: Predictor, lane: int, tokens: int) -> None:
        """Refuse what could be done in time later, but not behind what is waiting now."""
        if not any(lanes := self._lanes.get(predictor, ())):
            return
        own, pace = lanes[lane] + tokens, predictor.pace.recent
        if lanes[lane]:
            # However busy the other lanes become, this one gets its share of each batch.
            full = LANES * own * pace > self._timeout
            full |= predictor.card.base is not None and own > self._lane_tokens
        else:
            full = (own + sum(min(own, other) for other in lanes)) * pace > self._timeout
        if full:
            raise queue_full()

    @contextmanager
    def holding(self, predictor: Predictor, lane: int, tokens: int) -> Iterator[None]:
        if (seconds := tokens * predictor.pace.best) > self._timeout:
            raise AttnserveError(
                f"{predictor.name} would need at least {seconds:,.1f} seconds for this request, "
                f"and the limit is {self._timeout:g}. Send fewer or shorter texts.",
                "too_much_work",
            )
        self.check_room(predictor, lane, tokens)
        lanes = self._lanes.setdefault(predictor, [0] * LANES)
        lanes[lane] += tokens
        try:
            yield
        finally:
            lanes[lane] -= tokens
