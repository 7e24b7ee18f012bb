"""Scores of predictions against labels."""

import math
from collections import defaultdict
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from attnserve._evaluate.predictions import Predictions
from attnserve._evaluate.scores import Abstentions, CalibrationBin, Confusion
from attnserve._runtime.decision import Flags
from attnserve._runtime.predictor import Floats
from attnserve._runtime.verdict import Baseline, ClassScores, Scores, Threshold

Indices = NDArray[np.int64]
Answers = NDArray[Any]  # as the `truth` of `Predictions`
Measure = Callable[[Answers, Answers], float]

Z = 1.96  # for intervals of 95%
_BINS = 15
_THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_MAX_CONFUSED = 10


def summary(predictions: Predictions) -> Scores:
    """The headline figures, with 95% intervals, beside always answering the commonest label."""
    truth, predicted, several = predictions.truth, predictions.predicted, predictions.multi_label
    commonest = int(class_counts(truth, truth)[1].argmax())
    fixed = np.arange(truth.shape[1]) == commonest if several else commonest
    always = np.broadcast_to(fixed, truth.shape)
    return Scores(
        rows=len(truth),
        accuracy=accuracy(truth, predicted),
        accuracy_interval=wilson_interval(int(predictions.correct.sum()), len(truth)),
        macro_f1=macro_f1(truth, predicted),
        macro_f1_interval=_interval(macro_f1, truth, predicted),
        micro_f1=micro_f1(truth, predicted) if several else None,
        micro_f1_interval=_interval(micro_f1, truth, predicted) if several else None,
        ece=calibration_error(predictions),
        majority=Baseline(
            predictions.labels[commonest],
            accuracy(truth, always),
            macro_f1(truth, always),
            micro_f1(truth, always) if several else None,
        ),
        classes=by_class(predictions),
    )


def wilson_interval(hits: int, rows: int) -> list[float]:
    centre = (hits + Z**2 / 2) / (rows + Z**2)
    half = Z * math.sqrt(hits * (rows - hits) / rows + Z**2 / 4) / (rows + Z**2)
    return [max(0.0, centre - half), min(1.0, centre + half)]


def class_counts(truth: Answers, predicted: Answers) -> tuple[Indices, Indices, Indices]:
    """For each class: right answers, rows that have it, rows that were given it."""
    if truth.ndim > 1:
        return (truth & predicted).sum(0), truth.sum(0), predicted.sum(0)
    size = max(truth.max(), predicted.max()) + 1
    hits, actual, given = (
        np.bincount(rows, minlength=size) for rows in (truth[truth == predicted], truth, predicted)
    )
    return hits, actual, given


def accuracy(truth: Answers, predicted: Answers) -> float:
    return float((truth == predicted).reshape(len(truth), -1).all(1).mean())


def macro_f1(truth: Answers, predicted: Answers) -> float:
    """The mean F1 of the classes that occur in either."""
    hits, actual, given = class_counts(truth, predicted)
    occurs = actual + given > 0
    return float(np.mean(2 * hits[occurs] / (actual + given)[occurs])) if occurs.any() else 1.0


def micro_f1(truth: Answers, predicted: Answers) -> float:
    hits, actual, given = map(np.sum, class_counts(truth, predicted))
    return float(2 * hits / (actual + given)) if actual + given else 1.0


def standard_error(figure: Callable[[Indices], float], rows: int, samples: int = 200) -> float:
    """By the bootstrap, whose percentiles would lie too low when classes have few rows."""
    random = np.random.default_rng(0)
    return float(np.std([figure(random.integers(rows, size=rows)) for _ in range(samples)]))


def _interval(measure: Measure, truth: Answers, predicted: Answers) -> list[float]:
    half = Z * standard_error(lambda rows: measure(truth[rows], predicted[rows]), len(truth))
    # A few rows that are all right never vary, yet prove no more for F1 than for accuracy.
    half = max(half, 1 - wilson_interval(len(truth), len(truth))[0])
    centre = measure(truth, predicted)
    return [max(0.0, centre - half), min(1.0, centre + half)]


def by_class(predictions: Predictions) -> list[ClassScores]:
    counts = (column.tolist() for column in class_counts(predictions.truth, predictions.predicted))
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


def confusions(predictions: Predictions) -> dict[tuple[str | None, str | None], list[int]]:
    """The rows of each pair of a missed label and a wrongly given one, the commonest first."""
    pairs = defaultdict(list)
    for row in np.flatnonzero(~predictions.correct).tolist():
        own, given = map(predictions.names, (predictions.truth[row], predictions.predicted[row]))
        missed: list[str | None] = [label for label in own if label not in given]
        wrong: list[str | None] = [label for label in given if label not in own]
        for pair in product(missed or [None], wrong or [None]):
            pairs[pair].append(row)
    return dict(sorted(pairs.items(), key=lambda item: -len(item[1]))[:_MAX_CONFUSED])


def confused_pairs(predictions: Predictions) -> list[Confusion]:
    return [Confusion(*pair, len(rows)) for pair, rows in confusions(predictions).items()]


def calibration_bins(predictions: Predictions) -> list[CalibrationBin]:
    bins = np.ceil(predictions.score * _BINS).clip(1, _BINS)
    return [
        CalibrationBin(
            low=float(upper - 1) / _BINS,
            high=float(upper) / _BINS,
            rows=int((bins == upper).sum()),
            score=float(predictions.score[bins == upper].mean()),
            accuracy=float(predictions.best_is_right[bins == upper].mean()),
        )
        for upper in np.unique(bins)
    ]


def calibration_error(predictions: Predictions) -> float:
    """ECE: the mean gap between score and accuracy, over 15 equal bins of the score."""
    gaps = (row.rows * abs(row.score - row.accuracy) for row in calibration_bins(predictions))
    return sum(gaps) / len(predictions.truth)


def thresholds(predictions: Predictions, chosen: float | None = None) -> list[Threshold]:
    steps = sorted({*_THRESHOLDS, chosen or 0.0})
    answered = {threshold: predictions.score >= threshold for threshold in steps}
    return [
        Threshold(threshold, float(rows.mean()), _mean(predictions.best_is_right[rows]))
        for threshold, rows in answered.items()
    ]


def lowest_threshold(predictions: Predictions, target: float) -> float | None:
    """At which answers were this accurate, and enough of them to show it: 20 for 95%."""
    order, steps = predictions.score.argsort(), np.arange(10_000) / 10_000
    first = predictions.score[order].searchsorted(steps)
    right = np.append(predictions.best_is_right[order][::-1].cumsum()[::-1], 0)[first]
    answered, fewest = len(order) - first, round(1 / max(1 - target, 0.01))
    reached = (answered >= fewest) & (right >= target * answered - 1e-9)
    return float(steps[reached][0]) if reached.any() else None


def abstentions(predictions: Predictions, off_topic: Flags, min_score: float | None) -> Abstentions:
    answered, familiarity = ~predictions.abstain.astype(bool), predictions.familiarity
    ranked = off_topic.any() and not off_topic.all() and not np.isnan(familiarity).any()
    return Abstentions(
        min_score,
        unfamiliar=int((predictions.abstain == "unfamiliar").sum()),
        unsure=int((predictions.abstain == "unsure").sum()),
        answered=float(answered.mean()),
        accuracy=_mean(predictions.best_is_right[answered]),
        off_topic_rows=int(off_topic.sum()),
        off_topic_abstained=_mean(~answered[off_topic]),
        on_topic_abstained=_mean(~answered[~off_topic]),
        auroc=auroc(familiarity[~off_topic], familiarity[off_topic]) if ranked else None,
    )


def auroc(higher: Floats, lower: Floats) -> float:
    """The chance that one of the first is over one of the second. A tie counts half."""
    lower = np.sort(lower)
    beaten = lower.searchsorted(higher) + lower.searchsorted(higher, "right")
    return float(beaten.mean() / 2 / len(lower))


def _mean(flags: Flags) -> float | None:
    return float(flags.mean()) if len(flags) else None
