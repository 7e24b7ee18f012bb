"""What the answers so far say about the other texts, by a logistic regression on embeddings."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from attnserve._data.provenance import MIN_RANDOM_ROWS, RANDOM
from attnserve._evaluate.metrics import wilson_interval
from attnserve._inbox.inbox import Answer, Inbox
from attnserve._runtime.familiarity import Floats
from attnserve._runtime.questions import MultiLabel, Question
from attnserve._train.propagation import probe_scores
from attnserve.models._fit.rows import Role, Rows, Targets

Answers = Mapping[int, Answer]

_FOLDS = 5


class Guesses(NamedTuple):
    classes: list[str]
    scores: Floats  # [rows, classes], and all 0 while nothing is known
    multi_label: bool

    def labels(self, row: int) -> list[str]:
        scores = self.scores[row]
        if not scores.any():
            return []
        given = np.flatnonzero(scores > 0.5) if self.multi_label else [scores.argmax()]
        return [self.classes[label] for label in given]


class Estimate(NamedTuple):
    accuracy: float
    interval: list[float]
    rows: int
    by_model: bool  # whether it is only agreement with a model's labels


def guesses(inbox: Inbox, answers: Answers) -> Guesses:
    """Where a model was given, its scores count as much."""
    answered = {row: answer.labels for row, answer in answers.items() if answer.labels}
    labels = [*answered.values(), *((name,) for name in inbox.described)]
    taught = {name for names in labels for name in names}
    classes, opinions = sorted({*inbox.classes, *taught}), []
    if inbox.is_embedded and len(taught) > 1 and (answered or not inbox.model_scores):
        targets = Targets.empty((MultiLabel if inbox.multi_label else Question)("", classes))
        known = Rows.empty(targets).added(Role.LABELLED, [""] * len(labels), [targets.of(labels)])
        vectors = np.concatenate([inbox.vectors[list(answered)], inbox.described_vectors])
        opinions.append(probe_scores(known, vectors, inbox.vectors))
    if inbox.model_scores:
        none = np.zeros(len(inbox.texts))
        opinions.append(np.column_stack([inbox.model_scores.get(x, none) for x in classes]))
    scores = np.mean(opinions or [np.zeros((len(inbox.texts), len(classes)))], 0)
    return Guesses(classes, scores, inbox.multi_label)


def _out_of_fold(inbox: Inbox, answers: Answers, rows: list[int]) -> list[tuple[int, Guesses]]:
    """Each of these rows, with the guesses of a regression that has not learned it."""
    alone = replace(inbox, model_scores={})  # a given model may have learned it
    found = []
    for fold in filter(None, (rows[start::_FOLDS] for start in range(_FOLDS))):
        copies = set(inbox.copies[fold].tolist())
        without = guesses(
            alone, {r: a for r, a in answers.items() if inbox.copies[r] not in copies}
        )
        found += [(row, without) for row in fold]
    return found


def estimate(inbox: Inbox, answers: Answers) -> Estimate | None:
    """On the rows that were drawn at random. The chosen ones are far harder than the traffic."""
    drawn = [row for row, answer in answers.items() if answer.labels and answer.reason == RANDOM]
    if len(drawn) < MIN_RANDOM_ROWS or not inbox.is_embedded:
        return None
    scored = _out_of_fold(inbox, answers, drawn)
    right = sum(set(found.labels(row)) == set(answers[row].labels) for row, found in scored)
    by_model = any(answers[row].by_model for row in drawn)
    return Estimate(right / len(drawn), wilson_interval(right, len(drawn)), len(drawn), by_model)


def doubted(inbox: Inbox, answers: Answers) -> list[int]:
    """The model-labelled rows to which the others would give another label, the surest first."""
    rows = [row for row, answer in answers.items() if answer.by_model and answer.labels]
    doubts = {
        row: np.abs(found.scores[row] - np.isin(found.classes, answers[row].labels)).sum()
        for row, found in _out_of_fold(inbox, answers, rows)
        if set(found.labels(row)) != set(answers[row].labels)
    }
    return sorted(doubts, key=doubts.__getitem__, reverse=True)
