"""How fast a model has been running, from which a server foresees what it can finish in time."""

# The weight of the newest batch in the moving average.
_NEWEST = 0.2


class Pace:
    """In seconds a token. Both are 0 until a batch has been timed."""

    def __init__(self) -> None:
        self.recent = 0.0
        self.best = 0.0  # which a stall or a busy neighbour cannot spoil

    def observe(self, seconds_a_token: float) -> None:
        if not self.best:
            self.recent = self.best = seconds_a_token
        self.recent += _NEWEST * (seconds_a_token - self.recent)
        self.best = min(self.best, seconds_a_token)
