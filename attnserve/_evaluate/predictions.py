"""A model's answers to labelled rows, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from attnserve._classify.job import results_for
from attnserve._classify.options import Options
from attnserve._data.examples import Examples
from attnserve._data.profile import fold_label
from attnserve._runtime.decision import Decision, Flags, Labels, best_label
from attnserve._runtime.predictor import Floats, Predictor
from attnserve._system.reporter import Reporter

_CHUNK = 256


@dataclass(frozen=True)
class Predictions:
    labels: list[str]
    # Both are indices into `labels` [rows], or with several labels a text, flags [rows, labels].
    truth: NDArray[Any]
    predicted: NDArray[Any]
    score: Floats  # [rows] of the best label
    best_is_right: Flags  # [rows]
    doubt: Floats  # [rows] 1 less the score of the row's label; with several, the worst of them
    familiarity: Floats  # [rows] NaN where the model cannot tell
    abstain: NDArray[np.object_]  # [rows]

    @classmethod
    def of(
        cls,
        labels: list[str],
        truth: NDArray[Any],
        decision: Decision,
        logits: Floats,
        columns: Labels | None = None,
    ) -> Self:
        """`columns` are where the logits' classes stand among `labels`, if those differ."""
        rows, columns = (
            np.arange(len(truth)),
            np.arange(len(labels)) if columns is None else columns,
        )
        scores, best = np.zeros((len(rows), len(labels))), columns[best_label(logits)]
        scores[:, columns] = np.exp(decision.log_scores(logits))
        predicted: NDArray[Any]
        if truth.ndim == 1:
            predicted, right, doubt = best, best == truth, 1 - scores[rows, truth]
        else:
            predicted = np.zeros_like(truth)
            predicted[:, columns] = decision.chosen(logits)
            right, doubt = truth[rows, best], np.abs(truth - scores).max(1)
        unknown = np.full(len(rows), np.nan), np.full(len(rows), None)
        return cls(labels, truth, predicted, scores[rows, best], right, doubt, *unknown)

    @property
    def multi_label(self) -> bool:
        return self.truth.ndim > 1

    @property
    def correct(self) -> Flags:
        """With several labels, only if all are."""
        same: Flags = np.equal(self.truth, self.predicted).reshape(len(self.truth), -1).all(1)
        return same

    def names(self, answer: Any) -> list[str]:
        """Of one row of `truth` or `predicted`."""
        return [self.labels[i] for i in (np.flatnonzero(answer) if self.multi_label else [answer])]

    def columns(self) -> dict[str, NDArray[Any]]:
        return {field.name: getattr(self, field.name) for field in fields(self)[1:]}

    def at(self, rows: NDArray[Any]) -> Self:
        return type(self)(self.labels, *(column[rows] for column in self.columns().values()))


def predictions_for(
    predictor: Predictor,
    examples: Examples,
    reporter: Reporter,
    min_score: float | None = None,
    labels: Sequence[str] | None = None,
) -> Predictions:
    """`labels` default to the model's own, and then those that it lacks."""
    labels = list(labels or dict.fromkeys([*predictor.card.labels, *examples.counts]))
    truth, columns = examples.truth(labels), places_among(labels, predictor.card.labels)
    # Sorted by length, so that each chunk fills its batches with little padding.
    order, parts = np.argsort(list(map(len, examples.texts)), kind="stable"), []
    for start in range(0, len(order), _CHUNK):
        rows = order[start : start + _CHUNK]
        texts = [examples.texts[row] for row in rows]
        results = results_for(predictor, texts, Options(explain=False, min_score=min_score))
        part = Predictions.of(labels, truth[rows], predictor.decision, results.logits, columns)
        familiarity, abstain = (
            np.array(results.familiarity, float),
            np.array(results.abstain, object),
        )
        parts.append(replace(part, familiarity=familiarity, abstain=abstain).columns().values())
        reporter.progress("Scoring", start + len(rows), len(order))
    return Predictions(labels, *map(np.concatenate, zip(*parts, strict=True))).at(order.argsort())


def places_among(labels: Sequence[str], own: Sequence[str]) -> Labels:
    exact = {label: place for place, label in enumerate(labels)}
    folded = {fold_label(label): place for label, place in exact.items()}
    return np.array([exact.get(label, folded[fold_label(label)]) for label in own])
