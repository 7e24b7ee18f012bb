"""A model's answers to labelled rows, as columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from attnserve._classify.job import results_for
from attnserve._classify.options import Options
from attnserve._data.examples import Examples
from attnserve._data.profile import fold_label
from attnserve._data.relabelling import Relabelling
from attnserve._runtime.decision import NO_LABEL, Decision, Flags, Labels, best_label
from attnserve._runtime.familiarity import Signals
from attnserve._runtime.predictor import Floats, Predictor
from attnserve._system.reporter import Reporter

_CHUNK = 256


class Outputs(NamedTuple):
    """What a network gives for some texts, and all that a `Decision` goes by."""

    logits: Floats  # [rows, classes]
    signals: Signals
    lengths: NDArray[Any]  # in tokens
    in_doubt: Flags  # of which message of a thread to go by

    @classmethod
    def of(
        cls, logits: Floats, signals: Signals, lengths: Any, in_doubt: Flags | None = None
    ) -> Self:
        doubted = np.zeros(len(logits), bool) if in_doubt is None else in_doubt
        return cls(logits, signals, np.asarray(lengths), doubted)

    def at(self, rows: NDArray[Any]) -> Self:
        signals = {name: signal[rows] for name, signal in self.signals.items()}
        return type(self)(self.logits[rows], signals, self.lengths[rows], self.in_doubt[rows])

    def familiarity(self, decision: Decision) -> Floats | None:
        return decision.familiarity(*self[:3]) if decision.familiarity else None

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        logits, signals, *others = zip(*parts, strict=True)
        joined = {name: np.concatenate([part[name] for part in signals]) for name in signals[0]}
        return cls(np.concatenate(logits), joined, *map(np.concatenate, others))


@dataclass(frozen=True)
class Predictions:
    labels: list[str]
    # These are indices into `labels` [rows], or with several labels a text, flags [rows, labels].
    truth: NDArray[Any]
    given: NDArray[Any]
    predicted: NDArray[Any]  # the same, but an unfamiliar row is given any abstain label
    # The rest are [rows].
    score: Floats  # of the best label
    best_is_right: Flags
    disputed: Labels  # the row's label. With several, the one that the model is most wrong about.
    doubt: Floats  # how far that label's score is from the truth
    answer: Labels  # the best label given, or `NO_LABEL`
    sureness: Floats  # of that
    answer_is_right: Flags  # whether or not the model abstains. Never of an off-topic row.
    off_topic: Flags  # the row has labels, and the model answers with none of them
    familiarity: Floats  # NaN where the model cannot tell
    abstain: NDArray[np.object_]

    @classmethod
    def of(
        cls,
        labels: list[str],
        truth: NDArray[Any],
        decision: Decision,
        logits: Floats,
        familiarity: Floats | None = None,
        columns: Labels | None = None,
        min_score: float | None = None,
        in_doubt: Flags | None = None,
    ) -> Self:
        """`columns` are where the logits' classes stand among `labels`. By default, first.

        Classes that share a place are merged, and answer with the higher of their scores.
        """
        rows = np.arange(len(truth))
        columns = np.arange(logits.shape[1]) if columns is None else columns
        scores, best = np.zeros((len(rows), len(labels))), columns[best_label(logits)]
        np.maximum.at(scores.T, columns, np.exp(decision.log_scores(logits)).T)
        answer = np.append(columns, NO_LABEL)[decision.answer(logits)]
        abstain = np.array(decision.abstentions(logits, familiarity, min_score, in_doubt), object)
        in_scope = np.isin(range(len(labels)), columns)
        given: NDArray[Any]
        if truth.ndim == 1:
            given, disputed, doubt = best, truth, 1 - scores[rows, truth]
            best_is_right = answer_is_right = best == truth
        else:
            given, gaps = np.zeros_like(truth), np.abs(truth - scores)
            np.logical_or.at(given.T, columns, decision.chosen(logits).T)
            best_is_right = truth[rows, best]
            disputed = ((gaps + (given != truth)) * in_scope).argmax(1)
            doubt = gaps[rows, disputed]
            answer_is_right = np.where(answer == NO_LABEL, ~truth.any(1), truth[rows, answer])
        predicted = given.copy()
        if decision.abstain_label in labels:
            person = labels.index(decision.abstain_label)
            in_scope[person] = False
            abstain[answer == person] = "unfamiliar"  # by a model that has it as a class
            as_label = person if truth.ndim == 1 else np.arange(len(labels)) == person
            predicted[abstain == "unfamiliar"] = as_label
        off_topic = ~in_scope[truth] if truth.ndim == 1 else truth.any(1) & ~(truth @ in_scope)
        ranks = np.full(len(rows), np.nan) if familiarity is None else familiarity
        judged: Any = scores[rows, best], best_is_right, disputed, doubt
        right = answer_is_right & ~off_topic
        served: Any = answer, decision.sureness(logits), right, off_topic, ranks, abstain
        return cls(labels, truth, given, predicted, *judged, *served)

    @property
    def multi_label(self) -> bool:
        return self.truth.ndim > 1

    @property
    def correct(self) -> Flags:
        """With several labels, only if all are."""
        same: Flags = np.equal(self.truth, self.predicted).reshape(len(self.truth), -1).all(1)
        return same

    @property
    def answered(self) -> Flags:
        return ~self.abstain.astype(bool)

    @property
    def caught(self) -> Flags:
        """The off-topic rows that went to a person, which are no mistakes."""
        return self.off_topic & ~self.answered

    @property
    def answered_rightly(self) -> Flags:
        return self.answered & self.answer_is_right

    @property
    def answered_wrongly(self) -> Flags:
        return self.answered & ~self.answer_is_right

    def names(self, answer: Any) -> list[str]:
        """Of one row of `truth`, `given` or `predicted`."""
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
    decision: Decision | None = None,
    changes: Relabelling | None = None,
) -> Predictions:
    """`labels` default to the model's own, and then those that it lacks.

    `changes` apply to its answers. One that is removed stays a mistake, unless a text has several.
    """
    labels = list(labels or dict.fromkeys([*predictor.card.labels, *examples.counts]))
    changes = changes or Relabelling()
    own = list(map(changes.name_of, predictor.card.labels))
    truth, columns = examples.truth(labels), places_among(labels, own)
    dropped = np.array([examples.multi_label and changes.removes(label) for label in own])
    decision, order, parts = decision or predictor.decision, [], []
    for rows, outputs in _in_chunks(predictor, examples.texts, reporter):
        served = (
            np.where(dropped, -np.inf, outputs.logits),
            outputs.familiarity(decision),
            columns,
            min_score,
            outputs.in_doubt,
        )
        parts.append(Predictions.of(labels, truth[rows], decision, *served).columns().values())
        order.append(rows)
    joined = Predictions(labels, *map(np.concatenate, zip(*parts, strict=True)))
    return joined.at(np.concatenate(order).argsort())


def outputs_for(predictor: Predictor, texts: Sequence[str], reporter: Reporter) -> Outputs:
    order, parts = zip(*_in_chunks(predictor, texts, reporter), strict=True)
    return Outputs.joined(parts).at(np.concatenate(order).argsort())


def _in_chunks(
    predictor: Predictor, texts: Sequence[str], reporter: Reporter
) -> Iterator[tuple[NDArray[Any], Outputs]]:
    """Sorted by length, so that each chunk fills its batches with little padding."""
    order = np.argsort(list(map(len, texts)), kind="stable")
    for start in range(0, len(order), _CHUNK):
        rows = order[start : start + _CHUNK]
        found = results_for(predictor, [texts[row] for row in rows], Options(explain=False))
        reporter.progress("Scoring", start + len(rows), len(order))
        yield rows, Outputs.of(found.logits, found.signals, found.sizes, found.in_doubt)


def places_among(labels: Sequence[str], own: Sequence[str]) -> Labels:
    exact = {label: place for place, label in enumerate(labels)}
    folded = {fold_label(label): place for label, place in exact.items()}
    return np.array([exact.get(label, folded[fold_label(label)]) for label in own])
