"""A model's answers to labelled rows, as columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from attnserve._classify.job import results_for
from attnserve._classify.options import Options
from attnserve._classify.results import Results
from attnserve._data.dataset import Dataset
from attnserve._data.profile import fold_label
from attnserve._data.relabelling import Relabelling
from attnserve._runtime.decision import Answers, Outputs
from attnserve._runtime.predictor import Floats, Predictor
from attnserve._runtime.questions import NO_LABEL, Flags, Labels, Ordered
from attnserve._system.reporter import Reporter

_CHUNK = 256


@dataclass(frozen=True)
class Predictions:
    labels: list[str]
    values: Floats | None  # [labels] of ordered levels, and NaN for a label that is none
    in_scope: Flags  # [labels]: the model's own classes
    # These are indices into `labels` [rows], or with several labels a text, flags [rows, labels].
    # A question under another may be given `NO_LABEL`.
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
    # Of that one label, which is what a target is about, and whether or not the model abstains.
    answer_is_right: Flags
    off_topic: Flags  # the row has labels, and the model answers with none of them
    to_catch: Flags  # the same, but beside another model, only if that has none of them either
    familiarity: Floats  # NaN where the model cannot tell
    abstain: NDArray[np.object_]

    @classmethod
    def of(
        cls,
        labels: list[str],
        truth: NDArray[Any],
        answers: Answers,
        abstain_label: str | None = None,
        columns: Labels | None = None,
    ) -> Self:
        """`columns` are where the logits' classes stand among `labels`. By default, first.

        Classes that share a place are merged, and answer with the higher of their scores.
        """
        rows, question, logits = np.arange(len(truth)), answers.question, answers.logits
        columns = np.arange(logits.shape[1]) if columns is None else columns
        scores, abstain = np.zeros((len(rows), len(labels))), answers.abstain.copy()
        np.maximum.at(scores.T, columns, np.exp(question.log_scores(logits)).T)
        best, answer = np.append(columns, NO_LABEL)[[question.best(logits), answers.answer]]
        in_scope, score = np.isin(range(len(labels)), columns), answers.sureness
        given: NDArray[Any]
        if truth.ndim == 1:
            given, disputed, doubt = best, truth, 1 - scores[rows, truth] * (best != NO_LABEL)
            best_is_right = answer_is_right = best == truth
        else:
            given, gaps = np.zeros_like(truth), np.abs(truth - scores)
            np.logical_or.at(given.T, columns, question.chosen(logits).T)
            score, best_is_right = scores[rows, best], truth[rows, best]
            disputed = ((gaps + (given != truth)) * in_scope).argmax(1)
            doubt = gaps[rows, disputed]
            answer_is_right = np.where(answer == NO_LABEL, ~truth.any(1), truth[rows, answer])
        predicted = given.copy()
        if abstain_label in labels:
            person = labels.index(abstain_label)
            in_scope[person] = False
            abstain[answer == person] = "unfamiliar"  # by a model that has it as a class
            as_label = person if truth.ndim == 1 else np.arange(len(labels)) == person
            predicted[abstain == "unfamiliar"] = as_label
        off_topic = ~in_scope[truth] if truth.ndim == 1 else truth.any(1) & ~(truth @ in_scope)
        ranks = np.full(len(rows), np.nan) if answers.familiarity is None else answers.familiarity
        values = None
        if isinstance(question, Ordered):
            values = np.full(len(labels), np.nan)
            values[columns] = question.values
        judged: Any = score, best_is_right, disputed, doubt
        right = answer_is_right & ~off_topic
        served: Any = answer, answers.sureness, right, off_topic, off_topic, ranks, abstain
        return cls(labels, values, in_scope, truth, given, predicted, *judged, *served)

    @property
    def multi_label(self) -> bool:
        return self.truth.ndim > 1

    @cached_property
    def counted(self) -> NDArray[Any]:
        """What accuracy and F1 go by: `predicted`, but a row that was `caught` is right."""
        return np.where(self.caught, self.truth.T, self.predicted.T).T

    @property
    def correct(self) -> Flags:
        return self._is_the_truth(self.counted)

    @property
    def all_right(self) -> Flags:
        """Whether it gives a row just its labels, if it answers. Never of an off-topic row."""
        return self._is_the_truth(self.given) & ~self.off_topic

    def _is_the_truth(self, answers: NDArray[Any]) -> Flags:
        same: Flags = np.equal(self.truth, answers)
        return np.asarray(same.all(1)) if self.multi_label else same

    @property
    def answered(self) -> Flags:
        return ~self.abstain.astype(bool)

    @property
    def caught(self) -> Flags:
        """The off-topic rows that went to a person, which are no mistakes."""
        return self.to_catch & ~self.answered

    @property
    def answered_rightly(self) -> Flags:
        return self.answered & self.all_right

    @property
    def answered_wrongly(self) -> Flags:
        return self.answered & ~self.all_right

    def beside(self, other: Self) -> Self:
        """To compare: a model gains nothing by passing on a class that the other one has."""
        return replace(self, to_catch=self.off_topic & other.off_topic)

    def names(self, answer: Any) -> list[str]:
        """Of one row of `truth`, `given` or `predicted`."""
        given = np.flatnonzero(answer) if self.multi_label else [answer]
        return [self.labels[label] for label in given if label != NO_LABEL]

    def columns(self) -> dict[str, NDArray[Any]]:
        return {field.name: getattr(self, field.name) for field in fields(self)[3:]}

    def at(self, rows: NDArray[Any]) -> Self:
        return replace(self, **{name: column[rows] for name, column in self.columns().items()})


class Judged(NamedTuple):
    """How one head is held to one question of a dataset."""

    head: int
    labels: list[str]  # its own and the data's
    abstain_label: str | None
    # Of its answers. One that is removed stays a mistake, unless a text has several.
    changes: Relabelling = Relabelling()


def predictions_for(
    predictor: Predictor,
    dataset: Dataset,
    judged: Sequence[Judged],
    reporter: Reporter,
    min_score: float | None = None,
) -> list[Predictions]:
    """For each of the dataset's questions, from one pass over its texts."""
    converters = [_converter(predictor, dataset, index, own) for index, own in enumerate(judged)]
    chunks = _in_chunks(predictor, dataset.texts, reporter, min_score)
    converted, found = ([convert(*chunk) for convert in converters] for chunk in chunks), []
    for parts in zip(*converted, strict=True):
        order, some = zip(*parts, strict=True)
        joined = {x: np.concatenate([getattr(part, x) for part in some]) for x in some[0].columns()}
        found.append(replace(some[0], **joined).at(np.concatenate(order).argsort()))
    return found


def _converter(
    predictor: Predictor, dataset: Dataset, question: int, judged: Judged
) -> Callable[[Labels, Results], tuple[Labels, Predictions]]:
    """From the results of some of the texts to those that answer the question, and their rows."""
    head, labels, abstain_label, changes = judged
    examples, own = dataset.by_question[question], predictor.card.heads[head]
    names = list(map(changes.name_of, own.labels))
    truth, columns = examples.truth(labels), places_among(labels, names)
    dropped = np.array([examples.multi_label and changes.removes(label) for label in names])
    row_of = np.full(len(dataset.texts), -1)
    row_of[dataset.rows_of(question)] = range(len(truth))

    def convert(texts: Labels, results: Results) -> tuple[Labels, Predictions]:
        answers, rows = results.answers[head].at(row_of[texts] >= 0), row_of[texts]
        answers = replace(answers, logits=np.where(dropped, -np.inf, answers.logits))
        rows = rows[rows >= 0]
        return rows, Predictions.of(labels, truth[rows], answers, abstain_label, columns)

    return convert


def outputs_for(predictor: Predictor, texts: Sequence[str], reporter: Reporter) -> list[Outputs]:
    """Each head's."""
    chunks = ((rows, found.outputs) for rows, found in _in_chunks(predictor, texts, reporter))
    order, parts = zip(*chunks, strict=True)
    back = np.concatenate(order).argsort()
    return [Outputs.joined(own).at(back) for own in zip(*parts, strict=True)]


def _in_chunks(
    predictor: Predictor, texts: Sequence[str], reporter: Reporter, min_score: float | None = None
) -> Iterator[tuple[Labels, Results]]:
    """Sorted by length, so that each chunk fills its batches with little padding."""
    order = np.argsort(list(map(len, texts)), kind="stable")
    options = Options(explain=False, min_score=min_score)
    for start in range(0, len(order), _CHUNK):
        rows = order[start : start + _CHUNK]
        found = results_for(predictor, [texts[row] for row in rows], options)
        reporter.progress("Scoring", start + len(rows), len(order))
        yield rows, found


def places_among(labels: Sequence[str], own: Sequence[str]) -> Labels:
    exact = {label: place for place, label in enumerate(labels)}
    folded = {fold_label(label): place for label, place in exact.items()}
    return np.array([exact.get(label, folded[fold_label(label)]) for label in own])
