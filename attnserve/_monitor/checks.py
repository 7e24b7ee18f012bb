"""Whether two tallies differ beyond chance, and by enough to matter.

Chance is found by permutation: the texts of both are pooled, and dealt out again many times.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from attnserve._runtime.familiarity import UNFAMILIAR_UNDER
from attnserve._runtime.tally import BINS, Tally

# The least change that matters, by figure. Only a turn for the worse counts.
_MIN_CHANGES = {"given_to_a_person": 0.03, "score": -0.02, "familiarity": -0.03, "class_mix": 0.05}
NAMES = {
    "given_to_a_person": "Given to a person",
    "score": "Mean score",
    "familiarity": "Mean familiarity",
    "class_mix": "Shift in the mix of classes",
}

# Of the chance of a false alarm. On held-out rows, new classes showed most in the scores.
_SHARES_OF_THE_LEVEL = {
    "given_to_a_person": 0.1,
    "score": 0.45,
    "familiarity": 0.35,
    "class_mix": 0.1,
}
_PERMUTATIONS, _MAX_COUNTS = 10_000, 1_000_000
_CENTRES = (np.arange(BINS) + 0.5) / BINS
# A new kind of text has the very lowest ranks, so those weigh most.
_STRANGENESS = -np.log(_CENTRES + UNFAMILIAR_UNDER)


@dataclass(frozen=True)
class Check:
    """One figure, from 0 to 1, for the reference texts and for the traffic.

    Attributes:
        usual: For the reference texts. For the mix of classes, what chance alone would give.
        now: For the traffic. For the mix, the share of its texts that would have to move to
            another class to restore the usual mix.
        p_value: How often chance alone would make it this much worse.
        changed: Whether that is rare, and the difference is large enough to matter.
    """

    usual: float
    now: float
    p_value: float
    changed: bool


def checks_between(usual: Tally, now: Tally, level: float) -> dict[str, Check]:
    """Of each figure that both have. `level` is the chance of a false alarm, for all together."""
    labels, found = sorted(usual.labels | now.labels), {}
    least = 2 if usual.by_trials else 1  # since the kept model is a little unlike its trials
    # For each: how its two values and its p-value follow from counts, and where those are.
    figures: dict[str, tuple[Callable[..., Any], Callable[[Tally], list[int] | None]]] = {
        "given_to_a_person": (partial(_of_a_mean, np.arange(2), np.arange(2)), _by_abstaining),
        "score": (partial(_of_a_mean, _CENTRES, -_CENTRES), attrgetter("scores")),
        "familiarity": (partial(_of_a_mean, _CENTRES, _STRANGENESS), attrgetter("familiarity")),
        "class_mix": (_of_the_mix, lambda own: [own.labels.get(label, 0) for label in labels]),
    }
    for name, (measure, of) in figures.items():
        if all(any(of(own) or ()) for own in (usual, now)):
            counts = np.array([of(usual), of(now)])  # [2, bins]
            own_level = level * _SHARES_OF_THE_LEVEL[name]
            before, after, p = measure(counts, _permuted(counts, own_level))
            found[name] = Check(
                before, after, p, p < own_level and (after - before) / _MIN_CHANGES[name] >= least
            )
    return found


def _by_abstaining(own: Tally) -> list[int] | None:
    return None if own.abstained is None else [own.rows - own.abstained, own.abstained]


def _permuted(counts: Any, level: float) -> Any:
    """The second side's counts by chance, often enough to reach the level. -> [draws, bins]"""
    permutations = max(round(3 / level), min(_PERMUTATIONS, _MAX_COUNTS // counts.shape[1]))
    random = np.random.default_rng(0)
    return random.multivariate_hypergeometric(counts.sum(0), int(counts[1].sum()), permutations)


def _p_value(statistic: Callable[[Any], Any], seen: Any, permuted: Any) -> float:
    return float((1 + (statistic(permuted) >= statistic(seen) - 1e-9).sum()) / (1 + len(permuted)))


def _of_a_mean(values: Any, badness: Any, counts: Any, permuted: Any) -> tuple[float, float, float]:
    before, after = (counts @ values / counts.sum(1)).tolist()
    return before, after, _p_value(lambda own: own @ badness, counts[1], permuted)


def _of_the_mix(counts: Any, permuted: Any) -> tuple[float, float, float]:
    """Its size is the total variation distance, and its test is Pearson's."""
    (rows_before, rows), both = counts.sum(1), counts.sum(0)

    def gaps(own: Any) -> Any:
        return own / rows - (both - own) / rows_before

    by_chance, now = (float(np.abs(gaps(own)).sum(-1).mean() / 2) for own in (permuted, counts[1]))
    return (
        by_chance,
        now,
        _p_value(lambda own: gaps(own) ** 2 @ (1 / both.clip(min=1)), counts[1], permuted),
    )
