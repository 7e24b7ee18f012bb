"""What the answers so far say about the other texts, by a logistic regression on embeddings."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from attnserve._data.provenance import MIN_RANDOM_ROWS, RANDOM
from attnserve._evaluate.metrics import wilson_interval
from attnserve._inbox.inbox import Hints, Inbox
from attnserve._inbox.question import Answer
from attnserve._runtime.familiarity import Floats
from attnserve._runtime.questions import MultiLabel, Question
from attnserve._train.propagation import probe_scores
from attnserve.models._fit.rows import Role, Rows, Targets

_FOLDS = 5


class Known(NamedTuple):
    """Of one question. It is a copy, to learn from while the labelling goes on."""

    classes: list[str]
    multi_label: bool
    answers: Mapping[int, Answer]
    hints: Hints

    @classmethod
    def of(cls, inbox: Inbox, index: int = 0) -> Self:
        """Under the classes' names of today."""
        question, (described, vectors, by_model) = inbox.questions[index], inbox.hints[index]
        names, scores = list(map(question.classes.name_of, described)), dict[str, Floats]()
        for label, own in by_model.items():
            if name := question.name_today(label):
                scores[name] = scores.get(name, 0) + own
        hints = Hints(list(filter(None, names)), vectors[list(map(bool, names))], scores)
        return cls(question.labels, question.multi_label, dict(question.answers), hints)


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


def guesses(inbox: Inbox, known: Known) -> Guesses:
    """Where a model was given, its scores count as much."""
    described, described_vectors, by_model = known.hints
    answered = {row: x.labels for row, x in known.answers.items() if x.labels is not None}
    labels = [*answered.values(), *((name,) for name in described)]
    taught = {name for names in labels for name in names}
    classes, opinions = sorted({*known.classes, *taught}), []
    if inbox.is_embedded and len(taught) > 1 and (answered or not by_model):
        targets = Targets.empty((MultiLabel if known.multi_label else Question)("", classes))
        rows = Rows.empty(targets).added(Role.LABELLED, [""] * len(labels), [targets.of(labels)])
        vectors = np.concatenate([inbox.vectors[list(answered)], described_vectors])
        opinions.append(probe_scores(rows, vectors, inbox.vectors))
    if by_model and classes:
        none = np.zeros(len(inbox.texts))
        opinions.append(np.column_stack([by_model.get(x, none) for x in classes]))
    scores = np.mean(opinions or [np.zeros((len(inbox.texts), len(classes)))], 0)
    return Guesses(classes, scores, known.multi_label)


def _out_of_fold(inbox: Inbox, known: Known, rows: list[int]) -> list[tuple[int, Guesses]]:
    """Each of these rows, with the guesses of a regression that has not learned it."""
    alone = known.hints._replace(model_scores={})  # a given model may have learned it
    found = []
    for fold in filter(None, (rows[start::_FOLDS] for start in range(_FOLDS))):
        copies = set(inbox.copies[fold].tolist())
        rest = {row: x for row, x in known.answers.items() if inbox.copies[row] not in copies}
        without = guesses(inbox, known._replace(answers=rest, hints=alone))
        found += [(row, without) for row in fold]
    return found


def _differs(found: Guesses, row: int, known: Known) -> bool:
    return set(found.labels(row)) != set(known.answers[row].labels or ())


def estimate(inbox: Inbox, known: Known) -> Estimate | None:
    """On the rows that were drawn at random. The chosen ones are far harder than the traffic."""
    drawn = [row for row, x in known.answers.items() if x.labels is not None and x.reason == RANDOM]
    if len(drawn) < MIN_RANDOM_ROWS or not inbox.is_embedded:
        return None
    right = sum(not _differs(x, row, known) for row, x in _out_of_fold(inbox, known, drawn))
    by_model = any(known.answers[row].by_model for row in drawn)
    return Estimate(right / len(drawn), wilson_interval(right, len(drawn)), len(drawn), by_model)


def doubted(inbox: Inbox, known: Known) -> list[int]:
    """The model-labelled rows to which the others would give another label, the surest first."""
    given = {row: x.labels for row, x in known.answers.items() if x.by_model and x.labels}
    doubts = {
        row: np.abs(found.scores[row] - np.isin(found.classes, given[row])).sum()
        for row, found in _out_of_fold(inbox, known, list(given))
        if _differs(found, row, known)
    }
    return sorted(doubts, key=doubts.__getitem__, reverse=True)
