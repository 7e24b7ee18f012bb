"""One head, fitted anew on new rows, and on drawn points that keep its present answers.

The numbers here were chosen on held-out training rows of Banking77, AG News and Toutiao.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from attnserve._runtime.card import Card, Head
from attnserve._runtime.familiarity import UNTAUGHT, Floats
from attnserve._runtime.head_weights import HeadWeights
from attnserve._runtime.questions import NO_LABEL, Flags
from attnserve._teach.classes import ClassChanges
from attnserve._teach.demands import demands_of
from attnserve._teach.fitting import Penalty, Targets, fitted_change
from attnserve._teach.scope import Scope, scope_lesson
from attnserve._teach.summary import Summary, chance_of_being_right
from attnserve._teach.vectors import Embedded, Layer, Points, Rows

_ON_WEIGHTS, _ON_OLD_LOGITS = 10.0, 10.0
_ON_WEIGHTS_FOR_AN_LLM = 50.0  # which keeps its mistakes from being learned by heart
_MANY_LABELS = 35  # beyond which the fit is slow, and takes down to half of the usual points
_MOST_OLD_ROWS = 1000  # the weight of all drawn points. Beyond it, new rows count for less.
# A new class's rows weigh as much as so many old classes, and the second more, over their number.
# The network has learned the old ones, so a head must catch up, and most of all with broad ones.
_NEW_CLASS_WEIGHT, _MORE_AMONG_FEW = 2.5, 12
# With several labels a text, a new one's rows weigh so much beside all the old ones. Its penalty is
# the second, times the squared size of a vector, over its rows: a few show only their mean.
_NEW_LABEL_WEIGHT, _ON_A_NEW_LABEL = 1.5, 0.15
_POLICY_ROWS = 20  # the weight of the rows of a change of policy
_FEWEST_FOR_A_POLICY, _SURE_LEAD = 3, 2.5
_MERGING_WEIGHT = 20.0  # of the drawn points, from which alone a merged class is learned
# The mistakes of a model of so few rows a class come from what it has not seen, and teach much.
# Those of a model of many are mostly doubtful texts, which are learned by a narrow margin.
_FEW_ROWS_A_CLASS, _MARGIN_FOR_ONE, _WIDEST_MARGIN = 12, 0.8, 2.0
# Shares of the corrections, the easiest first, each with the accuracy that it may cost.
_ATTEMPTS = ((1, 0.004), (0.95, 0.012), *((share, 0.007) for share in (0.7, 0.5, 0.3, 0.15, 0.05)))
_ALWAYS = 5  # so many corrections are learned whatever they cost
# Drawn points show only what is lost. So much is won back by a model of few rows, or on a sample.
_GAIN_FOR_FEW_ROWS, _GAIN_FROM_A_SAMPLE = 0.012, 0.006
# On a base, real texts resemble the new rows more than drawn points do, and so many more change.
_CHANGES_ON_A_BASE = 2


class Learned(NamedTuple):
    head: Head
    weights: HeadWeights
    summary: Summary
    too_costly: Flags  # the rows that were given up
    # Estimates, as shares of the old traffic.
    changed: float
    lost_to_new_classes: float


class _Drawn(NamedTuple):
    """Points for the old traffic, with a column for each label after the changes."""

    pooled: Floats
    logits: Floats
    scores: Floats  # by the old model
    removed: Flags  # those of a class that is gone


class Learner:
    def __init__(
        self, card: Card, index: int, weights: HeadWeights, summary: Summary, changes: ClassChanges
    ) -> None:
        self._card, self._old, self._weights = card, card.heads[index], weights
        self._summary, self._changes, self._question = summary, changes, changes.question
        self._layer = Layer.of(self._old, weights)
        self._new_bias = UNTAUGHT * changes.added * self._question.multi_label
        seed = 2 * len(self._old.lessons)
        self._drawn, self._unseen = (
            self._draw(seed + 1, max(0.5, min(1, _MANY_LABELS / len(changes.added)))),
            self._draw(seed + 2),
        )
        self._class_rows = float(np.median(summary.rows))

    def _penalty_for(self, rows: Rows) -> Penalty:
        """An LLM's rows may be most of what is known of how texts vary, as after class names."""
        summary, on_weights = self._summary, _ON_WEIGHTS
        if rows.by_model.any():
            summary, on_weights = self._summary_with(rows), _ON_WEIGHTS_FOR_AN_LLM
        size, changes = len(self._layer.weight), self._changes
        variances, axes = np.linalg.eigh(summary.covariance[:size, :size])
        on_logits = _ON_OLD_LOGITS * ~(changes.added | changes.merged)
        return Penalty(variances.clip(min=1e-9), axes, on_weights, on_logits)

    def _draw(self, seed: int, share: float = 1.0) -> _Drawn:
        pooled, logits = Points.of(self._summary.drawn(seed, share), self._old, self._layer)
        scores = np.exp(self._old.question.log_scores(logits)) @ self._changes.successors
        if self._question.multi_label:
            return _Drawn(
                pooled, self._carried(logits), scores.clip(max=1), np.zeros(len(pooled), bool)
            )
        kept = scores.sum(1, keepdims=True) + 1e-30
        return _Drawn(pooled, self._carried(logits), scores / kept, kept[:, 0] < 0.5)

    def _carried(self, logits: Floats) -> Floats:
        """From the old labels to the new ones, before anything is fitted."""
        return np.asarray(logits @ self._changes.columns + self._new_bias)

    def learn(self, rows: Rows, unrelated: Callable[[], Embedded]) -> Learned:
        """`unrelated` gives texts on many other subjects."""
        own, changes, unseen = rows.at(~rows.off_topic), self._changes, self._unseen
        start = Layer(self._layer.weight @ changes.columns, self._carried(self._layer.bias))
        too_costly, layer, penalty = np.zeros_like(rows.off_topic), start, self._penalty_for(own)
        if len(own.truth) or changes.merged.any():
            change, too_costly[~rows.off_topic] = self._change_for(own, penalty)
            layer = start.plus(change)
        if not self._question.multi_label:
            layer = Layer(*(part - part.mean(-1, keepdims=True) for part in layer))
        weights = layer.stored(self._old)
        if self._question.multi_label:
            weights["by_label"] = self._weights["by_label"] @ changes.columns

        def relearned(pooled: Floats, carried: Floats) -> Floats:
            return carried - start(pooled) + layer(pooled)

        logits, kept = relearned(unseen.pooled, unseen.logits), rows.at(~too_costly)
        head, given = self._with_confidence_as_before(logits), self._question.chosen(logits)
        changed = (given != self._question.chosen(self._believed())).any(1)
        # A text that is right by a narrow margin has lost confidence, and so familiarity.
        pooled, _, outputs, _ = kept.seen
        outputs = outputs._replace(logits=relearned(pooled, self._carried(outputs.logits)))
        was, drawn, on_a_base = Scope(self._old, self._weights), self._drawn, bool(self._card.base)
        if lesson := scope_lesson(
            kept, head.decision.ranks(outputs), changes, drawn.removed, on_a_base
        ):
            weights |= was.fitted(lesson, drawn.pooled, unrelated, penalty)
            head = replace(head, taught_scope=True)
            changed |= Scope(head, weights).shuts_out(unseen.pooled) != was.shuts_out(unseen.pooled)
        shares = np.column_stack([changed, given @ changes.added])[~unseen.removed].mean(0)
        if on_a_base and len(own.truth) and not self._question.multi_label:
            shares = 1 - (1 - shares) ** _CHANGES_ON_A_BASE
        return Learned(head, weights, self._summary_with(own), too_costly, *shares.tolist())

    def _believed(self) -> Floats:
        """The old model's logits for the unseen points, as if it had the new labels."""
        scores = self._unseen.scores.astype(float).clip(1e-30, 1 - 1e-9)
        return np.asarray(np.log(scores / (1 - scores) if self._question.multi_label else scores))

    def _change_for(self, rows: Rows, penalty: Penalty) -> tuple[Layer, Flags]:
        """With the corrections that would have cost too much."""
        changes, given_up = self._changes, np.zeros(len(rows.truth), bool)
        demands = demands_of(self._question, rows.truth)
        leads = demands.leads(logits := self._carried(rows.seen.outputs.logits))
        is_new = rows.truth @ changes.added
        is_correction = ~is_new & ~rows.by_model
        wrong = np.flatnonzero((leads.min(1) <= 0) & is_correction)
        wrong = wrong[np.argsort(-leads[wrong].min(1), kind="stable")]
        inexperience = _FEW_ROWS_A_CLASS / self._class_rows
        margin = min(_MARGIN_FOR_ONE / max(1, len(wrong)) ** 0.5 + inexperience, _WIDEST_MARGIN)
        margins = np.where(leads > 0, leads.clip(max=margin), margin)
        margins[rows.by_model] = -np.inf
        # Wrong answers alone are no sample, and learning them as one would blur every class.
        share_right = 1 - len(wrong) / max(1, is_correction.sum())
        missed = rows.truth & ~(given := self._question.chosen(logits))
        meant = _change_of_policy(missed[wrong], (given & ~rows.truth)[wrong], leads[wrong].min(1))
        weights, moved = np.where(rows.by_model, 1, share_right), missed & meant[0]
        targets = self._targets(rows, logits, weights[:, None], moved & ~rows.by_model[:, None])
        gain = _GAIN_FOR_FEW_ROWS * min(1, inexperience) + _GAIN_FROM_A_SAMPLE * share_right
        tried = None
        if self._question.multi_label:
            stiff = _ON_A_NEW_LABEL * len(penalty.axes) ** 2 / rows.truth.sum(0).clip(min=1)
            penalty = penalty._replace(
                on_weights=np.where(changes.added, stiff, penalty.on_weights)
            )
        if rows.by_model.any() and len(wrong):  # what those cost is no fault of the corrections
            freely = fitted_change(targets, demands, np.full_like(margins, -np.inf), penalty)
            gain += self._cost_of(freely, *meant)
        for share, cost in _ATTEMPTS:
            if (count := max(math.ceil(share * len(wrong)), min(len(wrong), _ALWAYS))) != tried:
                given_up[wrong[count:]], tried = True, count
                margins[given_up] = -np.inf
                change = fitted_change(targets, demands, margins, penalty)
            if self._cost_of(change, *meant) <= cost + gain:
                break
        return change, given_up

    def _targets(self, rows: Rows, logits: Floats, weights: Floats, moved: Flags) -> Targets:
        """`weights` [rows, 1] are the usual. `moved` [rows, labels] are given by a new policy."""
        drawn, old_rows, several = self._drawn, self._summary.rows.sum(), self._question.multi_label
        of_point = old_rows / len(drawn.pooled) * ~drawn.removed[:, None]
        classes = _NEW_CLASS_WEIGHT + _MORE_AMONG_FEW / len(self._old.labels)
        examples = rows.truth & self._changes.added | moved
        of_class = _NEW_LABEL_WEIGHT * old_rows if several else classes * self._class_rows
        totals = np.where(self._changes.added, of_class, _POLICY_ROWS)
        of_rows = np.where(examples, (totals / examples.sum(0).clip(min=1)).clip(min=1), weights)
        if several:  # where the rows that lack a new label are all that shows where it ends
            of_rows = of_rows.clip(min=self._changes.added)
            of_point = of_point * np.where(self._changes.merged, _MERGING_WEIGHT, 1)
        else:
            of_rows = of_rows[rows.truth][:, None]
            scale = _MERGING_WEIGHT if self._changes.merged.any() else 1
            of_point, of_rows = scale * of_point, scale * of_rows
        return Targets(
            np.vstack([drawn.pooled, rows.seen.pooled]),
            np.vstack([drawn.logits, logits]),
            np.vstack([drawn.scores, rows.truth]),
            np.vstack([of_point, of_rows]) * min(1, _MOST_OLD_ROWS / old_rows),
            several,
        )

    def _cost_of(self, change: Layer, growing: Flags, shrinking: Flags) -> float:
        """The accuracy that is lost among the old labels, if the old model's scores were true.

        Nothing is lost by a text that joins a label which is meant to grow. With several labels a
        text, nor by one that leaves a label which is meant to shrink.
        """
        unseen, question, believed = self._unseen, self._question, self._believed()
        logits = np.where(self._changes.added, believed, unseen.logits + change(unseen.pooled))
        before, after = (chance_of_being_right(question, x, believed) for x in (believed, logits))
        had, has = map(question.chosen, (believed, logits))
        is_meant = (has & ~had) @ growing | (had & ~has) @ (shrinking & question.multi_label)
        return float(((before - after) * ~is_meant)[~unseen.removed].mean())

    def _with_confidence_as_before(self, logits: Floats) -> Head:
        """Familiarity counts the best logit, which other labels and corrections move for all."""
        head, kept = self._changes.applied_to(self._old), ~self._unseen.removed
        if (ranks := head.decision.familiarity) is None:
            return head
        before = self._layer(self._unseen.pooled)  # with several labels, confidence has no weight
        rise = float((logits.max(1) - before.max(1))[kept].mean())
        ranks = ranks.with_confidence_raised(rise, self._card.training.median_tokens)
        return replace(head, decision=replace(head.decision, familiarity=ranks))

    def _summary_with(self, rows: Rows) -> Summary:
        summary, changes = self._summary, self._changes
        labels = np.r_[changes.successors.argmax(1), NO_LABEL][summary.labels]
        gone = np.r_[changes.gone, False][summary.labels]
        vectors = Points(rows.seen.pooled, rows.seen.outputs.logits).vectors(self._old, self._layer)
        if not self._question.multi_label:
            kept = {name: getattr(summary, name)[~gone] for name in ("rows", "means")}
            return replace(summary, labels=labels[~gone], **kept).with_texts(vectors, rows.truth)
        size = len(self._layer.weight)

        def carried(some: Floats) -> Floats:
            return np.hstack([some[:, :size], some[:, size:] @ changes.columns])

        return replace(
            summary,
            labels=np.where(gone, NO_LABEL, labels),
            means=carried(summary.means),
            directions=carried(summary.directions),
            deviations=carried(summary.deviations[None])[0],
        ).with_texts(carried(vectors), rows.truth)


def _change_of_policy(gained: Flags, lost: Flags, leads: Floats) -> tuple[Flags, Flags]:
    """The labels that corrections [rows, labels] mean to grow, and those that they mean to shrink.

    Everyday mistakes are mostly narrow, and go both ways. A new policy moves many texts one way,
    of which the model was sure.
    """
    many = max(_FEWEST_FOR_A_POLICY, len(gained) / 4)

    def one_way(forth: Flags, back: Flags) -> Flags:
        count, were_sure = forth.sum(0), forth[leads < -_SURE_LEAD].sum(0)
        return np.asarray((count >= many) & (8 * back.sum(0) <= count) & (2 * were_sure > count))

    return one_way(gained, lost), one_way(lost, gained)
