"""How a long text is cut into windows, in training and in serving."""

from itertools import pairwise


def window_spans(length: int, window: int) -> list[tuple[int, int]]:
    """The fewest near-equal spans of at most `window` tokens. They depend on the text alone."""
    count = -(-length // window)
    return list(pairwise(length * part // count for part in range(count + 1)))
