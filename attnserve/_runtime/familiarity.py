"""An out-of-distribution score: how like the training data a text is, ranked among held-out texts.

A raw score would mean something else after each retraining. A rank does not.
"""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
# By name, a number for each text that rises with its likeness to the training data.
Signals = dict[str, Floats]

# Those that a graph may give for each window. `models/_networks/` has their equations.
SIGNAL_OUTPUTS = ("similarity", "projection", "scope_margin")
UNFAMILIAR_UNDER = 0.05


def with_confidence(signals: Signals, logits: Floats, lengths: Floats) -> Signals:
    """Similarity and confidence are means over tokens, which chance moves less in a longer text."""
    root = np.sqrt(lengths)
    scaled = {"similarity": signals["similarity"] * root, "confidence": logits.max(-1) * root**0.5}
    return signals | scaled


@dataclass(frozen=True)
class Familiarity:
    weights: dict[str, float]  # of the signals
    longest: int  # further tokens do not count, or any long text would look familiar. 1 on a base.
    quantiles: list[float]  # the weighted sums at which familiarity goes from 0 to 1 in even steps

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @cached_property
    def _curve(self) -> tuple[Floats, Floats]:
        return np.array(self.quantiles), np.linspace(0, 1, len(self.quantiles))

    def __call__(self, logits: Floats, signals: Signals, lengths: Any) -> Floats:
        signals = with_confidence(signals, logits, np.minimum(lengths, self.longest))
        total = sum([weight * signals[name] for name, weight in self.weights.items()])
        return np.asarray(np.interp(total, *self._curve)).round(4)
