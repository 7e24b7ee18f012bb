"""An out-of-distribution score: how like the training data a text is, ranked among held-out texts.

A raw score would mean something else after each retraining. A rank does not.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

UNFAMILIAR_UNDER = 0.05


def signals(logits: Floats, similarity: Floats, lengths: Floats) -> tuple[Floats, Floats]:
    """Each text's similarity to its nearest class, and the network's confidence.

    Both are means over tokens, which chance moves less in a longer text.
    """
    root = np.sqrt(lengths)
    return similarity * root, logits.max(-1) * np.sqrt(root)


@dataclass(frozen=True)
class Familiarity:
    confidence_weight: float  # beside a weight of 1 for similarity
    longest: int  # further tokens do not count, or any long text would look familiar. 1 on a base.
    quantiles: list[float]  # of the weighted sum in held-out texts, evenly spaced from 0 to 1

    @cached_property
    def _curve(self) -> tuple[Floats, Floats]:
        return np.array(self.quantiles), np.linspace(0, 1, len(self.quantiles))

    def __call__(self, logits: Floats, similarity: Floats, lengths: list[int]) -> Floats:
        near, sure = signals(logits, similarity, np.minimum(lengths, self.longest))
        return np.interp(near + self.confidence_weight * sure, *self._curve).round(4)
