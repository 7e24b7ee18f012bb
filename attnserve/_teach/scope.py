"""What `teach` changes in familiarity, by two logistic regressions on a head's vector.

The first makes new classes and corrected texts familiar. The second makes off-topic examples and
the texts of a removed class unfamiliar.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from attnserve._evaluate.calibration import sigmoid
from attnserve._runtime.card import Head
from attnserve._runtime.familiarity import UNFAMILIAR_UNDER, Floats
from attnserve._runtime.head_weights import HeadWeights
from attnserve._runtime.questions import Flags
from attnserve._teach.classes import ClassChanges
from attnserve._teach.demands import EachLabel
from attnserve._teach.fitting import Penalty, Targets, fitted_change
from attnserve._teach.vectors import Embedded, Rows, scope_layer

_IN, _OUT = 0, 1  # the layer's columns, as in `TAUGHT_OUTPUTS`
_ON_WEIGHTS = 300.0
# The weights of all drawn points, of all rows of a kind, and of one row at most.
_ALL_POINTS, _ALL_ROWS, _ONE_ROW = 500, 300, 60
_MARGIN, _UNRELATED_MARGIN = 0.5, 6.0
_TO_SPARE = 1.2  # times the border, since later lessons move the confidence that a rank goes by


class ScopeLesson(NamedTuple):
    pooled: Floats  # [rows, size]
    wanted: Flags  # [rows, 2]
    weights: Floats  # [rows, 2]
    removed: Flags  # which of the drawn points are off-topic from now on


def scope_lesson(
    rows: Rows, ranks: Floats | None, changes: ClassChanges, removed: Flags, on_a_base: bool
) -> ScopeLesson | None:
    """If there is anything to learn. `ranks` are the rows' familiarity as it would be without."""
    is_new, off_topic = rows.truth @ changes.added, rows.off_topic
    inside = np.zeros_like(is_new) if ranks is None else ranks < _TO_SPARE * UNFAMILIAR_UNDER
    # Without a base, vectors do not show what a class is about, so only the rows themselves count.
    is_example = np.column_stack([is_new & on_a_base & (ranks is not None), off_topic])
    wanted = is_example | np.outer(inside & ~off_topic, [True, False])
    sizes = np.column_stack([rows.truth @ rows.truth.sum(0), off_topic * off_topic.sum()])
    weights = np.where(is_example, (_ALL_ROWS / sizes.clip(min=1)).clip(1, _ONE_ROW), 1)
    # A removed class was split, and is not gone, if it had most of a new one's rows.
    own, were_its = rows.truth[:, changes.added], changes.gone[rows.seen.outputs.logits.argmax(1)]
    removed = removed & ~(2 * own[were_its].sum(0) > own.sum(0)).any()
    if not (wanted.any() or removed.any()):
        return None
    return ScopeLesson(rows.seen.for_scope, wanted, weights, removed)


class Scope:
    def __init__(self, head: Head, weights: HeadWeights) -> None:
        self._decision = head.decision
        self._layer = scope_layer(weights)

    def shuts_out(self, pooled: Floats) -> Flags:
        return self._layer(pooled)[:, _OUT] > 0

    def fitted(
        self, lesson: ScopeLesson, drawn: Floats, unrelated: Callable[[], Embedded], on: Penalty
    ) -> HeadWeights:
        apart = (
            self._to_keep_out(lesson, unrelated, on) if lesson.wanted[:, _IN].any() else drawn[:0]
        )
        pooled = np.vstack([drawn, lesson.pooled, apart])
        scores = sigmoid(logits := self._layer(pooled))
        weights = np.full_like(scores, _ALL_POINTS / len(drawn))
        removed, rows = np.flatnonzero(lesson.removed), len(drawn) + np.arange(len(lesson.pooled))
        scores[removed, _OUT], weights[removed, _OUT] = 1, _ALL_ROWS / max(1, len(removed))
        scores[rows, _OUT] *= logits[rows, _OUT] < 0
        scores[rows], weights[rows] = np.where(lesson.wanted, 1, scores[rows]), lesson.weights
        of_rows = np.where(lesson.wanted | [False, True], _MARGIN, -np.inf)
        change = fitted_change(
            Targets(pooled, logits, scores, weights, independent=True),
            EachLabel(np.pad(lesson.wanted, [(0, len(apart)), (0, 0)]), np.array(0.5)),
            np.vstack([of_rows, np.tile([_UNRELATED_MARGIN, -np.inf], (len(apart), 1))]),
            on._replace(on_weights=_ON_WEIGHTS, on_logits=np.zeros(2)),
        )
        return dict(zip(("scope_weight", "scope_bias"), self._layer.plus(change), strict=True))

    def _to_keep_out(
        self, lesson: ScopeLesson, unrelated: Callable[[], Embedded], spread: Penalty
    ) -> Floats:
        """Unfamiliar texts of other fields. Without them, it would learn that odd texts belong."""
        seen, rows = unrelated(), lesson.pooled[lesson.wanted[:, _IN]]
        ranks = self._decision.ranks(seen.outputs)
        assert ranks is not None
        odd = seen.for_scope[ranks < UNFAMILIAR_UNDER]
        # Two texts of one class lie about four times as far apart, in squares.
        is_like_a_row = [np.square(rows - x).sum(1).min() < spread.variances.sum() / 2 for x in odd]
        return np.delete(odd, np.flatnonzero(is_like_a_row), 0)
