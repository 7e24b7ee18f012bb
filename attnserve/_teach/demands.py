"""What it takes for a row to be answered rightly, by the kind of question.

Each row has some leads, in logits, and is right if all of them are over 0.
"""

import numpy as np

from attnserve._runtime.decision import log_odds
from attnserve._runtime.familiarity import Floats
from attnserve._runtime.questions import Flags, MultiLabel, Nested, Ordered, Question, log_softmax


class Demands:
    """With one label a text: its lead over each rival."""

    def __init__(self, truth: Flags, rivals: Flags) -> None:
        self._truth, self._rivals = truth, rivals  # both [rows, labels]

    def leads(self, logits: Floats) -> Floats:
        return np.where(self._rivals, logits[self._truth][:, None] - logits, np.inf)

    def gradient(self, logits: Floats, weights: Floats) -> Floats:
        """Of the sum of the leads, each with its weight."""
        return np.asarray(self._truth * weights.sum(1, keepdims=True) - weights)


class EachLabel(Demands):
    """Each label's distance from its threshold, on the right side."""

    def __init__(self, truth: Flags, thresholds: Floats) -> None:
        self._signs, self._cuts = np.where(truth, 1, -1), log_odds(thresholds)

    def leads(self, logits: Floats) -> Floats:
        return np.asarray(self._signs * (logits - self._cuts))

    def gradient(self, logits: Floats, weights: Floats) -> Floats:
        return np.asarray(self._signs * weights)


class Median(Demands):
    """For each step between two levels, the log-odds of the side that the row is on."""

    def __init__(self, truth: Flags) -> None:
        self._signs = np.where(truth.cumsum(1)[:, :-1], 1, -1)

    def _sides(self, logits: Floats) -> tuple[Floats, Floats, Floats]:
        scores = np.exp(log_softmax(logits)) + 1e-30
        return scores, scores.cumsum(1)[:, :-1], scores[:, ::-1].cumsum(1)[:, -2::-1]

    def leads(self, logits: Floats) -> Floats:
        _, below, above = self._sides(logits)
        return np.asarray(self._signs * np.log(below / above))

    def gradient(self, logits: Floats, weights: Floats) -> Floats:
        (scores, below, above), signed = self._sides(logits), self._signs * weights
        steps_over = np.pad((signed / below)[:, ::-1].cumsum(1)[:, ::-1], [(0, 0), (0, 1)])
        steps_under = np.pad((signed / above).cumsum(1), [(0, 0), (1, 0)])
        return np.asarray(scores * (steps_over - steps_under))


def demands_of(question: Question, truth: Flags) -> Demands:
    if isinstance(question, MultiLabel):
        return EachLabel(truth, question.cuts)
    if isinstance(question, Ordered):
        return Median(truth)
    if isinstance(question, Nested):
        families = np.array([np.isin(question.labels, x) for x in question.children.values()])
        return Demands(truth, truth @ families.T @ families & ~truth)
    return Demands(truth, ~truth)
