"""Whether two tallies differ beyond chance, and by enough to matter.

Chance is found by permutation: the texts of both are pooled, and dealt out again many times.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from attnserve._runtime.familiarity import UNFAMILIAR_UNDER
from attnserve._runtime.tally import BINS, Tally

# The least change that matters, by figure. Only a turn for the worse counts.
MATTERS = {"given_to_a_person": 0.03, "score": -0.02, "familiarity": -0.03, "class_mix": 0.05}
NAMES = {
    "given_to_a_person": "Given to a person",
    "score": "Mean score",
    "familiarity": "Mean familiarity",
    "class_mix": "Shift in the mix of classes",
}

_DEALS, _MAX_COUNTS = 10_000, 1_000_000
_CENTRES = (np.arange(BINS) + 0.5) / BINS
# A new kind of text has the very lowest ranks, so those weigh most.
_STRANGENESS = -np.log(_CENTRES + UNFAMILIAR_UNDER)


@dataclass(frozen=True)
class Check:
    """One figure, from 0 to 1.

    Attributes:
        usual: For the reference texts. For the mix of classes, what chance alone would give.
        now: For the traffic. For the mix, the share of its texts that would have to move to
            another class to restore the usual mix.
        p_value: How often chance alone makes it this much worse.
        changed: Whether that is seldom, and the difference is large enough to matter.
    """

    usual: float
    now: float
    p_value: float
    changed: bool


def checks_between(usual: Tally, now: Tally, level: float) -> dict[str, Check]:
    """Of each figure that both have. `level` is the p-value under which chance is ruled out."""
    found: dict[str, tuple[float, float, float]] = {}
    if usual.abstained is not None and now.abstained is not None:
        sides = [[x.rows - (x.abstained or 0), x.abstained] for x in (usual, now)]
        found["given_to_a_person"] = _of_a_mean(np.array(sides), np.arange(2), np.arange(2))
    if usual.scores and now.scores:
        found["score"] = _of_a_mean(np.array([usual.scores, now.scores]), _CENTRES, -_CENTRES)
    if usual.familiarity and now.familiarity:
        counts = np.array([usual.familiarity, now.familiarity])
        found["familiarity"] = _of_a_mean(counts, _CENTRES, _STRANGENESS)
    if usual.labels and now.labels:
        labels = sorted(usual.labels | now.labels)
        sides = [[own.labels.get(label, 0) for label in labels] for own in (usual, now)]
        found["class_mix"] = _of_the_mix(np.array(sides))
    return {
        name: Check(before, after, p, p < level and (after - before) / MATTERS[name] >= 1)
        for name, (before, after, p) in found.items()
    }


def _dealt(counts: Any) -> Any:
    """What the second side might have got. [2, bins] -> [deals, bins]"""
    deals, random = min(_DEALS, max(2000, _MAX_COUNTS // counts.shape[1])), np.random.default_rng(0)
    return random.multivariate_hypergeometric(counts.sum(0), int(counts[1].sum()), deals)


def _p_value(statistic: Callable[[Any], Any], seen: Any, dealt: Any) -> float:
    return float((1 + (statistic(dealt) >= statistic(seen) - 1e-9).sum()) / (1 + len(dealt)))


def _of_a_mean(counts: Any, values: Any, badness: Any) -> tuple[float, float, float]:
    before, after = (counts @ values / counts.sum(1)).tolist()
    return before, after, _p_value(lambda own: own @ badness, counts[1], _dealt(counts))


def _of_the_mix(counts: Any) -> tuple[float, float, float]:
    """Its size is the total variation distance, and its test is Pearson's."""
    (rows_before, rows), both, dealt = counts.sum(1), counts.sum(0), _dealt(counts)

    def gaps(own: Any) -> Any:
        return own / rows - (both - own) / rows_before

    by_chance, now = (float(np.abs(gaps(own)).sum(-1).mean() / 2) for own in (dealt, counts[1]))
    return (
        by_chance,
        now,
        _p_value(lambda own: gaps(own) ** 2 @ (1 / both.clip(min=1)), counts[1], dealt),
    )
