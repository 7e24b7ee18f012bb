"""The numbers behind the report's plots."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from attnserve._evaluate.predictions import Predictions

_MATRIX_CLASSES = 24
_POINTS, _FEWEST_ANSWERS = 100, 5


class Curve(NamedTuple):
    points: list[tuple[float, float]]  # the share that is answered, and its accuracy
    lowest: float  # on the axis of accuracy


class Matrix(NamedTuple):
    labels: list[str]  # of its rows
    answers: list[str]  # of its first columns
    counts: list[list[int]]  # [label, answer], and then any other answer, and a person
    classes: int  # how many labels there are, shown or not


def accuracy_curve(predictions: Predictions, marked: list[float]) -> Curve:
    """For every threshold on the score. The axis reaches down to the `marked` accuracies too."""
    rows = predictions.at(predictions.abstain != "unfamiliar")
    order = np.argsort(-rows.sureness, kind="stable")
    right, scores = rows.all_right[order].cumsum(), np.append(rows.sureness[order], -1)
    counts = np.flatnonzero(scores[:-1] != scores[1:]) + 1  # no threshold parts equal scores
    counts = counts[counts >= max(_FEWEST_ANSWERS, len(order) / _POINTS)]
    counts = counts[::-1][:: len(counts) // _POINTS + 1]
    points = [(n / len(predictions.truth), right[n - 1] / n) for n in counts.tolist()]
    least = min([0.8, *marked, *(accuracy for _, accuracy in points)])
    return Curve(points, math.floor(5 * least) / 5)  # so that its quarters are round numbers


def confusion_matrix(predictions: Predictions) -> Matrix:
    """Of many classes, it has those of the most confused pairs."""
    truth, answered = predictions.truth.tolist(), predictions.answered.tolist()
    given = (
        x if own else None for x, own in zip(predictions.given.tolist(), answered, strict=True)
    )
    counts = Counter(zip(truth, given, strict=True))
    by_mistakes = sorted(counts, key=lambda pair: (pair[1] in (pair[0], None), -counts[pair]))
    occurring = dict.fromkeys(x for pair in by_mistakes for x in pair if x is not None and x >= 0)
    shown, totals = sorted(list(occurring)[:_MATRIX_CLASSES]), Counter(truth)
    labels, answers = [x for x in shown if totals[x]], [x for x in shown if predictions.in_scope[x]]

    def row(label: int) -> list[int]:
        cells, person = [counts[label, answer] for answer in answers], counts[label, None]
        return [*cells, totals[label] - sum(cells) - person, person]

    names = ([predictions.labels[at] for at in some] for some in (labels, answers))
    return Matrix(next(names), next(names), list(map(row, labels)), len(totals))
