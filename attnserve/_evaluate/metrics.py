"""Scores of predictions against labels."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from attnserve._evaluate.predictions import Predictions
from attnserve._evaluate.scores import CalibrationBin, Confusion
from attnserve._runtime.decision import Decision
from attnserve._runtime.predictor import Floats
from attnserve._runtime.questions import NO_LABEL, Flags
from attnserve._runtime.verdict import (
    Abstentions,
    Baseline,
    ClassScores,
    Scores,
    Threshold,
    Verdict,
)

Indices = NDArray[np.int64]
Answers = NDArray[Any]  # as the `truth` of `Predictions`
Measure = Callable[[Answers, Answers], float]

Z = 1.96  # for intervals of 95%
_BINS = 15
_THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_MAX_CONFUSED = 10


def summary(predictions: Predictions) -> Scores:
    """The headline figures, with 95% intervals, beside always answering the commonest label."""
    truth, predicted, several = predictions.truth, predictions.counted, predictions.multi_label
    commonest = int(class_counts(truth, truth)[1].argmax())
    fixed = np.arange(truth.shape[1]) == commonest if several else commonest
    always = np.broadcast_to(fixed, truth.shape)
    further: dict[str, Any] = {}
    for name, measure in measures(predictions).items():
        further[name] = measure(truth, predicted)
        further[f"{name}_interval"] = _interval(name, measure, truth, predicted)
    return Scores(
        rows=len(truth),
        accuracy=accuracy(truth, predicted),
        accuracy_interval=wilson_interval(int(predictions.correct.sum()), len(truth)),
        **further,
        ece=calibration_error(predictions),
        majority=Baseline(
            predictions.labels[commonest],
            accuracy(truth, always),
            **{name: measure(truth, always) for name, measure in measures(predictions).items()},
        ),
        classes=by_class(predictions),
    )


def measures(predictions: Predictions) -> dict[str, Measure]:
    """By name, the figures beside accuracy that suit this kind of question."""
    found: dict[str, Measure] = {"macro_f1": macro_f1}
    if predictions.multi_label:
        found["micro_f1"] = micro_f1
    if (values := predictions.values) is not None:
        found |= {measure.__name__: partial(measure, values) for measure in (mean_error, kappa)}
    return found


def verdict(predictions: Predictions, decision: Decision, method: str) -> Verdict:
    """Its scores leave out the off-topic rows, but for those of the abstain label."""
    counted = ~predictions.off_topic | _has_abstain_label(predictions, decision)
    return Verdict(
        **vars(summary(predictions.at(counted))),
        method=method,
        thresholds=thresholds(predictions),
        min_score=decision.min_score,
        abstentions=abstentions(predictions, decision),
    )


def _has_abstain_label(predictions: Predictions, decision: Decision) -> Flags:
    is_it = np.array([label == decision.abstain_label for label in predictions.labels])
    return np.asarray(
        predictions.truth @ is_it if predictions.multi_label else is_it[predictions.truth]
    )


def wilson_bounds(hits: Any, rows: Any, z: float) -> tuple[Any, Any]:
    centre = (hits + z**2 / 2) / (rows + z**2)
    half = z * np.sqrt(hits * (rows - hits) / rows + z**2 / 4) / (rows + z**2)
    return centre - half, centre + half


def wilson_interval(hits: float, rows: float) -> list[float]:
    return [float(np.clip(end, 0, 1)) for end in wilson_bounds(hits, rows, Z)]


def class_counts(truth: Answers, predicted: Answers) -> tuple[Indices, Indices, Indices]:
    """For each class: right answers, rows that have it, rows that were given it."""
    if truth.ndim > 1:
        return (truth & predicted).sum(0), truth.sum(0), predicted.sum(0)
    size = max(truth.max(initial=0), predicted.max(initial=0)) + 1
    hits, actual, given = (
        np.bincount(rows, minlength=size)
        for rows in (truth[truth == predicted], truth, predicted[predicted != NO_LABEL])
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


def mean_error(values: Floats, truth: Answers, predicted: Answers) -> float:
    """The mean distance between the levels, which have these `values`."""
    actual, given = _levels(values, truth, predicted)
    return float(np.abs(actual - given).sum() / max(1, len(actual)))


def kappa(values: Floats, truth: Answers, predicted: Answers) -> float:
    """Cohen's, with quadratic weights: 1 less the squared error, over that of shuffled answers."""
    actual, given = _levels(values, truth, predicted)
    if not (actual != given).any():
        return float(len(set(actual)) > 1)
    by_chance = actual.var() + given.var() + (actual.mean() - given.mean()) ** 2
    return float(1 - np.square(actual - given).mean() / by_chance)


def _levels(values: Floats, truth: Answers, predicted: Answers) -> tuple[Floats, Floats]:
    """Of the rows where both are levels."""
    both = ~np.isnan(values[truth] + values[predicted])
    return values[truth[both]], values[predicted[both]]


def standard_error(figure: Callable[[Indices], float], rows: int, samples: int = 200) -> float:
    """By the bootstrap, whose percentiles would lie too low when classes have few rows."""
    random = np.random.default_rng(0)
    return float(np.std([figure(random.integers(rows, size=rows)) for _ in range(samples)]))


def _interval(name: str, measure: Measure, truth: Answers, predicted: Answers) -> list[float]:
    half = Z * standard_error(lambda rows: measure(truth[rows], predicted[rows]), len(truth))
    # A few rows that are all right never vary, yet prove no more for F1 than for accuracy.
    half = max(half, 1 - wilson_interval(len(truth), len(truth))[0])
    centre = measure(truth, predicted)
    least, most = {"mean_error": (0.0, np.inf), "kappa": (-1.0, 1.0)}.get(name, (0.0, 1.0))
    return [max(least, centre - half), min(most, centre + half)]


def by_class(predictions: Predictions) -> list[ClassScores]:
    def counts(truth: Answers, predicted: Answers) -> list[list[int]]:
        """As `class_counts`, for every label."""
        found, size = class_counts(truth, predicted), len(predictions.labels)
        return [np.pad(column, (0, size - len(column))).tolist() for column in found]

    rows = predictions.answered
    rightly, answered, _ = counts(predictions.truth[rows], predictions.given[rows])
    each = enumerate(zip(*counts(predictions.truth, predictions.counted), strict=True))
    return [
        ClassScores(
            predictions.labels[at],
            rows=actual,
            precision=hits / max(given, 1),
            recall=hits / max(actual, 1),
            f1=2 * hits / (actual + given),
            answered_rightly=rightly[at] if predictions.in_scope[at] else None,
            answered_wrongly=answered[at] - rightly[at] if predictions.in_scope[at] else None,
        )
        for at, (hits, actual, given) in each
        if actual + given
    ]


def confusions(predictions: Predictions) -> dict[tuple[str | None, str | None], list[int]]:
    """The rows of each pair of a missed label and a wrongly given one, the commonest first.

    None stands for no label, and with several labels a text, for any other too.
    """
    pairs, anything = defaultdict(list), [None] * predictions.multi_label
    for row, missed, wrong in mistakes(predictions):
        for pair in product([*missed, *anything], [*wrong, *anything] or [None]):
            if any(pair):
                pairs[pair].append(row)
    return dict(sorted(pairs.items(), key=lambda item: -len(item[1]))[:_MAX_CONFUSED])


def mistakes(predictions: Predictions) -> Iterator[tuple[int, list[str], list[str]]]:
    """Each wrong answer's row, the labels that it missed, and those that it gave wrongly."""
    for row in np.flatnonzero(predictions.answered_wrongly).tolist():
        own, given = map(predictions.names, (predictions.truth[row], predictions.given[row]))
        yield row, [x for x in own if x not in given], [x for x in given if x not in own]


def confused_pairs(predictions: Predictions) -> list[Confusion]:
    return [Confusion(*pair, len(rows)) for pair, rows in confusions(predictions).items()]


def calibration_bins(predictions: Predictions) -> list[CalibrationBin]:
    """Of the rows in scope, since scores say only how the model's own classes compare."""
    predictions = predictions.at(~predictions.off_topic)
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
    bins = calibration_bins(predictions)
    gaps = (row.rows * abs(row.score - row.accuracy) for row in bins)
    return sum(gaps) / max(1, sum(row.rows for row in bins))


def thresholds(predictions: Predictions, chosen: float | None = None) -> list[Threshold]:
    """What each would do as a request's `min_score`."""
    familiar = predictions.abstain != "unfamiliar"
    steps = sorted({*_THRESHOLDS, chosen or 0.0})
    answered = {threshold: familiar & (predictions.sureness >= threshold) for threshold in steps}
    return [
        Threshold(threshold, float(rows.mean()), _mean(predictions.all_right[rows]))
        for threshold, rows in answered.items()
    ]


def abstentions(
    predictions: Predictions, decision: Decision, min_score: float | None = None
) -> Abstentions:
    """`min_score` is one that overruled the decision's, and with it the target."""
    answered, off_topic = predictions.answered, predictions.off_topic
    right, familiarity = predictions.all_right[answered], predictions.familiarity
    by_best = predictions.answer_is_right[answered]
    ranked = off_topic.any() and not off_topic.all() and not np.isnan(familiarity).any()
    target = decision.target_accuracy if min_score is None else None
    return Abstentions(
        rows=len(answered),
        answered_rightly=float(predictions.answered_rightly.mean()),
        answered_wrongly=float(predictions.answered_wrongly.mean()),
        given_to_a_person=float((~answered).mean()),
        unfamiliar=int((predictions.abstain == "unfamiliar").sum()),
        unsure=int((predictions.abstain == "unsure").sum()),
        answered=float(answered.mean()),
        accuracy=_mean(right),
        accuracy_interval=_interval_of(right),
        in_scope_accuracy=_mean(predictions.answer_is_right[~off_topic]),
        off_topic_rows=int(off_topic.sum()),
        off_topic_abstained=_mean(~answered[off_topic]),
        on_topic_abstained=_mean(~answered[~off_topic]),
        auroc=auroc(familiarity[~off_topic], familiarity[off_topic]) if ranked else None,
        min_score=decision.min_score if min_score is None else min_score,
        target_accuracy=target,
        target_met=bool(by_best.mean() >= target) if target and len(right) else None,
        best_label_accuracy=_mean(by_best) if predictions.multi_label else None,
        best_label_accuracy_interval=_interval_of(by_best) if predictions.multi_label else None,
    )


def auroc(higher: Floats, lower: Floats) -> float:
    """The chance that one of the first is over one of the second. A tie counts half."""
    lower = np.sort(lower)
    beaten = lower.searchsorted(higher) + lower.searchsorted(higher, "right")
    return float(beaten.mean() / 2 / len(lower))


def _interval_of(flags: Flags) -> list[float] | None:
    return wilson_interval(flags.sum(), len(flags)) if len(flags) else None


def _mean(flags: Flags) -> float | None:
    return float(flags.mean()) if len(flags) else None
