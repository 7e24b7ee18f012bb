"""From outputs on held-out rows to a temperature and labels' thresholds. It needs no torch."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from attnserve._runtime.familiarity import Floats
from attnserve._runtime.questions import MultiLabel, Question, log_softmax

TEMPERATURE_BOUNDS = (0.1, 10.0)
_TEMPERATURES = np.geomspace(*TEMPERATURE_BOUNDS, 201).round(4).tolist()
_SHIFTS = np.linspace(-4, 4, 161).round(2).tolist()
_THRESHOLDS = np.arange(5, 96) / 100
# With this many held-out rows, a label's own best threshold counts as much as that of all labels.
_ROWS_TO_TRUST = 100
_LOWEST_MAX_SCORE = 0.95  # or a model that nothing was held out from could never be sure


class Calibration(NamedTuple):
    temperature: float = 1.0
    shift: float = 0.0  # only with several labels a text, where this is Platt scaling
    loss: float = float("nan")

    def __call__(self, logits: Any) -> Any:
        """An array or a tensor."""
        return logits / self.temperature + self.shift


def fit_scores(raw: Floats, targets: Floats, question: Question) -> tuple[Calibration, Question]:
    """Both are [rows, labels]. The question comes back with any thresholds for those scores."""
    calibration = fit_temperature(raw, targets, question.multi_label)
    if isinstance(question, MultiLabel):
        question = replace(
            question, thresholds=_label_thresholds(calibration(raw), targets).tolist()
        )
    return calibration, question


def max_score_for(rows: int) -> float:
    """Laplace's rule of succession: what so many held-out rows would show if all were right.

    No temperature can keep to it, since a text's logits grow with its evidence without end.
    """
    return max(_LOWEST_MAX_SCORE, round((rows + 1) / (rows + 2), 6))


def fit_temperature(logits: Floats, targets: Floats, multi_label: bool = False) -> Calibration:
    """The best within bounds.

    Targets are softened as in Platt scaling: n held-out rows count as if there were one more
    right answer and one more wrong one. So a perfect set cannot push the temperature to 0.
    """
    fit = (_for_sigmoids if multi_label else _for_softmax)(targets)

    @cache
    def at(step: int) -> Calibration:
        return Calibration(_TEMPERATURES[step], *fit(logits / _TEMPERATURES[step]))

    # The loss is convex in 1 / temperature, so its minimum is where it first stops falling.
    steps = range(len(_TEMPERATURES) - 1)
    return at(bisect_left(steps, True, key=lambda step: at(step + 1).loss >= at(step).loss))


_Fit = Callable[[Floats], tuple[float, float]]  # from logits to the best shift and its loss


def _for_softmax(targets: Floats) -> _Fit:
    rows, classes = targets.shape
    soft = targets + (1 - classes * targets) / (classes - 1) / (rows + 2)
    return lambda logits: (0.0, -float((soft * log_softmax(logits)).sum()) / rows)


def _for_sigmoids(given: Floats) -> _Fit:
    soft = given - given / (given.sum() + 2) + (1 - given) / ((1 - given).sum() + 2)

    def fit(logits: Floats) -> tuple[float, float]:
        # The best shift makes the probabilities add up to the number of labels given.
        step = bisect_left(_SHIFTS[:-1], soft.sum(), key=lambda s: sigmoid(logits + s).sum())
        shifted = logits + _SHIFTS[step]
        return _SHIFTS[step], float((np.logaddexp(0, shifted) - soft * shifted).mean(dtype=float))

    return fit


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)))


def _label_thresholds(logits: Floats, targets: Floats) -> Floats:
    """Between the best for micro F1, and the best for each label's own F1."""
    scores, rows = sigmoid(logits), targets.sum(0)
    hits = np.stack([(targets * (scores > threshold)).sum(0) for threshold in _THRESHOLDS])
    given = np.stack([(scores > threshold).sum(0) for threshold in _THRESHOLDS])

    def best(hits: Floats, sizes: Floats, near: float) -> Floats:
        """Of equally good ones, the nearest."""
        f1 = 2 * hits / np.maximum(sizes, 1)
        return np.asarray(_THRESHOLDS[(f1.T - 1e-6 * np.abs(_THRESHOLDS - near)).argmax(-1)])

    shared = float(best(hits.sum(1), (given + rows).sum(1), 0.5))
    trust = rows / (rows + _ROWS_TO_TRUST)
    blended: Floats = shared + trust * (best(hits, given + rows, shared) - shared)
    return blended.round(3)
