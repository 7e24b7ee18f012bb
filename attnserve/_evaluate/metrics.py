"""Scores of predictions against labels."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from attnserve._evaluate.scores import (
    Baseline,
    CalibrationBin,
    ClassScores,
    Confusion,
    Scores,
    Threshold,
)

Indices = NDArray[np.int64]

_BINS = 15
_THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_MOST_CONFUSED = 10


@dataclass(frozen=True)
class Predictions:
    labels: list[str]
    truth: Indices  # [rows] indices into `labels`
    predicted: Indices  # [rows]
    score: NDArray[np.floating[Any]]  # [rows] the probability given to the predicted label

    @property
    def correct(self) -> NDArray[np.bool_]:
        return np.equal(self.truth, self.predicted)


def summary(predictions: Predictions) -> Scores:
    """The headline figures, with 95% intervals, beside always answering the commonest label."""
    truth, predicted = predictions.truth, predictions.predicted
    counts = np.bincount(truth)
    majority = int(counts.argmax())
    return Scores(
        rows=len(truth),
        accuracy=float(predictions.correct.mean()),
        accuracy_interval=wilson_interval(int(predictions.correct.sum()), len(truth)),
        macro_f1=macro_f1(truth, predicted),
        macro_f1_interval=_macro_f1_interval(truth, predicted),
        ece=calibration_error(predictions),
        majority=Baseline(
            predictions.labels[majority],
            accuracy=float(counts[majority] / len(truth)),
            macro_f1=macro_f1(truth, np.full_like(truth, majority)),
        ),
        classes=_by_class(predictions),
    )


def wilson_interval(hits: int, rows: int) -> list[float]:
    z = 1.96
    centre = (hits + z**2 / 2) / (rows + z**2)
    half = z * math.sqrt(hits * (rows - hits) / rows + z**2 / 4) / (rows + z**2)
    return [max(0.0, centre - half), min(1.0, centre + half)]


def _class_counts(truth: Indices, predicted: Indices) -> tuple[Indices, Indices, Indices]:
    """For each class: right answers, rows that have it, rows that were given it."""
    size = max(truth.max(), predicted.max()) + 1
    hits, actual, given = (
        np.bincount(rows, minlength=size) for rows in (truth[truth == predicted], truth, predicted)
    )
    return hits, actual, given


def macro_f1(truth: Indices, predicted: Indices) -> float:
    """The mean F1 of the classes that occur in either."""
    hits, actual, given = _class_counts(truth, predicted)
    occurs = actual + given > 0
    return float(np.mean(2 * hits[occurs] / (actual + given)[occurs]))


def _macro_f1_interval(truth: Indices, predicted: Indices) -> list[float]:
    """By the bootstrap's standard error. Its percentiles lie too low when classes have few rows."""
    random = np.random.default_rng(0)
    samples = (random.integers(len(truth), size=len(truth)) for _ in range(200))
    half = 1.96 * float(np.std([macro_f1(truth[rows], predicted[rows]) for rows in samples]))
    # A few rows that are all right never vary, yet prove no more for F1 than for accuracy.
    half = max(half, 1 - wilson_interval(len(truth), len(truth))[0])
    centre = macro_f1(truth, predicted)
    return [max(0.0, centre - half), min(1.0, centre + half)]


def _by_class(predictions: Predictions) -> list[ClassScores]:
    counts = (column.tolist() for column in _class_counts(predictions.truth, predictions.predicted))
    return [
        ClassScores(
            label,
            rows=actual,
            precision=hits / max(given, 1),
            recall=hits / max(actual, 1),
            f1=2 * hits / (actual + given),
        )
        for label, hits, actual, given in zip(predictions.labels, *counts, strict=False)
        if actual + given
    ]


def confused_pairs(predictions: Predictions) -> list[Confusion]:
    wrong, labels = ~predictions.correct, predictions.labels
    pairs = Counter(zip(predictions.truth[wrong], predictions.predicted[wrong], strict=True))
    return [
        Confusion(labels[truth], labels[predicted], rows)
        for (truth, predicted), rows in pairs.most_common(_MOST_CONFUSED)
    ]


def calibration_bins(predictions: Predictions) -> list[CalibrationBin]:
    bins = np.ceil(predictions.score * _BINS).clip(1, _BINS)
    return [
        CalibrationBin(
            low=float(upper - 1) / _BINS,
            high=float(upper) / _BINS,
            rows=int((bins == upper).sum()),
            score=float(predictions.score[bins == upper].mean()),
            accuracy=float(predictions.correct[bins == upper].mean()),
        )
        for upper in np.unique(bins)
    ]


def calibration_error(predictions: Predictions) -> float:
    """ECE: the mean gap between score and accuracy, over 15 equal bins of the score."""
    gaps = (row.rows * abs(row.score - row.accuracy) for row in calibration_bins(predictions))
    return sum(gaps) / len(predictions.truth)


def thresholds(predictions: Predictions) -> list[Threshold]:
    answered = {threshold: predictions.score >= threshold for threshold in _THRESHOLDS}
    return [
        Threshold(
            threshold,
            answered=float(rows.mean()),
            accuracy=float(predictions.correct[rows].mean()) if rows.any() else None,
        )
        for threshold, rows in answered.items()
    ]
