"""An out-of-distribution score: how like the training data a text is, ranked among held-out texts.

A raw score would mean something else after each retraining. A rank does not.
"""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
# By name, a number for each text that rises with its likeness to the training data.
Signals = dict[str, Floats]

# Those that a graph may give for each window. `models/_networks/` has their equations.
SIGNAL_OUTPUTS = ("similarity", "projection", "scope_margin")
UNFAMILIAR_UNDER = 0.05
# Most texts of a new class in the model's own field are over that, but no further than this.
ODD_UP_TO = 0.2
# Two more, once `teach` has fitted them: the log-odds that a text is like the rows that it made
# familiar, and like those that it was told are off-topic.
TAUGHT_OUTPUTS = ("taught_in", "taught_out")
UNTAUGHT = -4.0  # their value before that
_STEEPNESS, _MOST_FAMILIAR = 3.0, 0.5


def within_taught_bounds(ranks: Floats | None, signals: Signals) -> Floats | None:
    """Each of the two moves a rank across the border where its log-odds pass 0."""
    if TAUGHT_OUTPUTS[0] not in signals:
        return ranks
    inside, outside = (np.exp(_STEEPNESS * signals[x].clip(-9, 9)) for x in TAUGHT_OUTPUTS)
    least, most = np.minimum(UNFAMILIAR_UNDER * inside, _MOST_FAMILIAR), UNFAMILIAR_UNDER / outside
    return np.asarray(np.clip(1.0 if ranks is None else ranks, least, most)).round(4)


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

    def with_confidence_raised(self, rise: float, length: int) -> Self:
        """What gives a text of this length its old rank, once its best logit is so much higher."""
        signals = with_confidence(
            {"similarity": np.zeros(1)}, np.array([[rise]]), np.array([min(length, self.longest)])
        )
        shift = self.weights.get("confidence", 0) * float(signals["confidence"][0])
        return replace(self, quantiles=[round(x + shift, 7) for x in self.quantiles])

    @cached_property
    def _curve(self) -> tuple[Floats, Floats]:
        return np.array(self.quantiles), np.linspace(0, 1, len(self.quantiles))

    def __call__(self, logits: Floats, signals: Signals, lengths: Any) -> Floats:
        signals = with_confidence(signals, logits, np.minimum(lengths, self.longest))
        total = sum([weight * signals[name] for name, weight in self.weights.items()])
        return np.asarray(np.interp(total, *self._curve)).round(4)
