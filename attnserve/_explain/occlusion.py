"""Leave-one-out: the model's answer to a text without each of its tokens in turn.

All these texts have n - 1 tokens, and so the same window spans. Windows left of the missing token
are as in the text, and those right of it are shifted by one. Running both sets once leaves one new
window for each token: the exact answers, at a cost that is linear in n.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from attnserve._classify.job import log_softmax
from attnserve._runtime.predictor import Floats, Predictor, Window, WindowOutput
from attnserve._text.windows import window_spans


class Occlusion:
    def __init__(self, predictor: Predictor, tokens: list[str]) -> None:
        self._predictor = predictor
        # A text is never emptied: its only token gives way to an unknown one.
        self._tokens, self._count = tokens if len(tokens) > 1 else [tokens[0], ""], len(tokens)
        self._spans = window_spans(len(self._tokens) - 1, predictor.window)
        self._weights: list[float] = []
        self._logits: list[list[float]] = []

    def steps(self) -> Iterator[list[Window]]:
        """Batches to run. Give each one's outputs to `take`."""
        windows = self._windows()
        width = min(len(self._tokens), self._predictor.window)
        size = max(1, self._predictor.batching.tokens // width)
        return iter(lambda: list(islice(windows, size)), [])

    def _windows(self) -> Iterator[Window]:
        tokens = self._tokens
        yield from self._predictor.windows(tokens[:-1])
        yield from self._predictor.windows(tokens[1:])
        for start, end in self._spans:
            before = tokens[start - 1] if start else None
            one_longer = self._predictor.window_of(tokens[start : end + 1], before)
            yield from map(one_longer.without, range(end - start))

    def take(self, outputs: list[WindowOutput]) -> None:
        self._weights += [output.weight for output in outputs]
        self._logits += [output.logits for output in outputs]

    def log_probabilities(self) -> Floats:
        """[tokens, classes]"""
        weights = np.array(self._weights)
        claims = np.exp(weights - weights.max())[:, None]
        # Each window's claim times its logits; and in a last column the claim, to divide by.
        terms = claims * np.column_stack([np.array(self._logits), np.ones(len(claims))])
        count = len(self._spans)
        plain, shifted, own = terms[:count], terms[count : 2 * count], terms[2 * count :]
        nothing = np.zeros_like(terms[:1])
        left = np.concatenate([nothing, plain.cumsum(0)])  # left[w]: the windows before w
        right = np.concatenate([shifted[::-1].cumsum(0)[::-1][1:], nothing])  # those after w
        window = np.repeat(np.arange(count), [end - start for start, end in self._spans])
        totals = np.concatenate([left[window] + own + right[window], left[-1:]])
        return log_softmax(totals[:, :-1] / totals[:, -1:])[: self._count]

    def run(self) -> Floats:
        for windows in self.steps():
            self.take(self._predictor.run(windows))
        return self.log_probabilities()
