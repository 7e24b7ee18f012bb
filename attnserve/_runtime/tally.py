"""What a head did with some texts, as counts. A model keeps those of its calibration rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from attnserve._runtime.questions import NO_LABEL

BINS = 20  # of a histogram, from 0 to 1


class Answered(Protocol):
    """Each is an array [texts], as `Answers` has them."""

    @property
    def answer(self) -> Any: ...
    @property
    def sureness(self) -> Any: ...
    @property
    def familiarity(self) -> Any: ...
    @property
    def abstain(self) -> Any: ...


@dataclass(frozen=True)
class Tally:
    """What is not known is None."""

    rows: int
    labels: dict[str, int]  # of the familiar texts, by their best label, or "" for none
    abstained: int | None = None
    scores: list[int] | None = None
    familiarity: list[int] | None = None
    by_trials: bool = False  # whether models of fewer rows answered, in place of the kept one

    @classmethod
    def of(cls, found: Answered, labels: Sequence[str]) -> Self:
        familiar = found.answer[found.abstain != "unfamiliar"].tolist()
        names = ("" if label == NO_LABEL else labels[label] for label in familiar)
        can_tell = found.familiarity is not None and not np.isnan(found.familiarity).any()
        return cls(
            len(found.answer),
            dict(Counter(names)),
            int(found.abstain.astype(bool).sum()),
            _histogram(found.sureness),
            _histogram(found.familiarity) if can_tell else None,
        )

    def renamed(self, names: Mapping[str, str]) -> Self:
        labels = Counter[str]()
        for label, count in self.labels.items():
            labels[names.get(label, label)] += count
        return replace(self, labels=dict(labels))


def _histogram(shares: Any) -> list[int]:
    return list(np.bincount((shares * BINS).astype(int).clip(0, BINS - 1), minlength=BINS).tolist())
