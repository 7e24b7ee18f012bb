"""Whether a base answers alike with its products in int8.

Its calibration and familiarity were fitted in float32, so they hold only while scores and signals
move far less than held-out rows can measure.
"""

from collections.abc import Sequence

import numpy as np

from attnserve._classify.job import results_for
from attnserve._classify.options import Options
from attnserve._runtime.predictor import Predictor

# Of the mean over texts. The `auto` bases move by about half as much.
_MAX_SCORE_CHANGE, _MAX_COSINE_CHANGE = 0.03, 0.02
_COSINES = ("similarity", "projection")


def rounding_failure(
    exact: Predictor, rounded: Predictor, texts: Sequence[str], share: float = 1.0
) -> str | None:
    before, after = (results_for(x, texts, Options(explain=False)) for x in (exact, rounded))
    changes = []
    for head, old, new in zip(exact.card.heads, before.outputs, after.outputs, strict=True):
        scores = [np.exp(head.question.log_scores(x.logits)) for x in (old, new)]
        changes.append(("scores", np.abs(scores[0] - scores[1]).max(1).mean(), _MAX_SCORE_CHANGE))
        for name in (name for name in _COSINES if name in old.signals):
            change = np.abs(old.signals[name] - new.signals[name]).mean()
            changes.append(("familiarity signals", change, _MAX_COSINE_CHANGE))
    for name, change, allowed in changes:
        if not change <= share * allowed:  # also true of NaN
            return f"its {name} would move by {change:.2g} (allowed: {allowed:g})"
    return None
