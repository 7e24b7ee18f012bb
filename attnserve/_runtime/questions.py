"""The kinds of question, and how each turns logits into an answer. Logits are [..., labels]."""

import math
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from attnserve._runtime.familiarity import Floats

Labels = NDArray[np.int64]  # indices into a question's labels
Flags = NDArray[np.bool_]

NO_LABEL = -1
RULED_OUT = -1e30  # the logit of a label that cannot be the answer. All of a text's may be.


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(-1, keepdims=True).astype(np.float64)
    result: Floats = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    return result


def best_labels(logits: Floats, count: int) -> Labels:
    """[..., count], best first."""
    return (-logits).argsort(-1, "stable")[..., :count]


def _excess(log_odds: Floats, ceiling: Any) -> Floats:
    """What to take off them. From 1 under the ceiling they only approach it, in the same order."""
    over = np.maximum(log_odds - (ceiling - 1), 0)
    return np.asarray(over * over / (1 + over))


@dataclass(frozen=True)
class Question:
    """One label of several. Each other kind overrides what differs."""

    name: str
    labels: list[str]
    parent: str | None = field(default=None, kw_only=True)

    kind: ClassVar[str] = "single"
    multi_label: ClassVar[bool] = False

    def log_scores(self, logits: Floats) -> Floats:
        return log_softmax(logits)

    def best(self, logits: Floats) -> Labels:
        """A reply's `label`."""
        best: Labels = logits.argmax(-1)
        return best

    def answer(self, logits: Floats) -> Labels:
        """The label that the model is judged by, or `NO_LABEL`."""
        return self.best(logits)

    def chosen(self, logits: Floats) -> Flags:
        """[..., labels]: those that are given."""
        return np.equal(self.answer(logits)[..., None], np.arange(logits.shape[-1]))

    def sureness(self, logits: Floats) -> Floats:
        """The score of the `answer`. Where all labels are ruled out, there is no doubt of it."""
        answer = self.answer(logits)
        own = np.take_along_axis(self.log_scores(logits), answer[..., None], -1)[..., 0]
        return np.where(answer == NO_LABEL, 1.0, np.exp(own))

    def bounded(self, logits: Floats, ceiling: float) -> Floats:
        """[texts, labels], with no log-odds over the `ceiling`. No answer changes."""
        best = np.arange(len(logits)), logits.argmax(1)
        rivals = np.exp(logits - logits[best][:, None], dtype=np.float64)
        rivals[best], lowered = 0, logits.copy()
        against = rivals.sum(1)
        against[against == 0] = 1  # a label whose rivals are all ruled out is certain
        lowered[best] -= _excess(-np.log(against), ceiling)
        return lowered

    def reply_fields(self, logits: Floats) -> dict[str, list[Any]]:
        """What only this kind's answer has, for each text."""
        return {}

    def given(self, parent: Labels, logits: Floats) -> Floats:
        """The logits, once the parent question has these answers."""
        return logits

    def rivals(self, label: int, logits: Floats) -> list[int]:
        """The labels, itself too, with which this one shares its text's probability, if not all."""
        return []

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind} | {k: v for k, v in asdict(self).items() if v is not None}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Question":
        return KINDS[stored["kind"]](**{key: stored[key] for key in stored if key != "kind"})


@dataclass(frozen=True)
class MultiLabel(Question):
    """Any number of labels: each one whose own score is over its threshold."""

    thresholds: list[float] | None = None  # until they are fitted, a half

    kind = "multi"
    multi_label = True

    @cached_property
    def cuts(self) -> Floats:
        return np.array(self.thresholds or [0.5] * len(self.labels))

    def log_scores(self, logits: Floats) -> Floats:
        log_sigmoid: Floats = -np.logaddexp(0, -logits.astype(np.float64))
        return log_sigmoid

    def chosen(self, logits: Floats) -> Flags:
        return np.greater(np.exp(self.log_scores(logits)), self.cuts)

    def answer(self, logits: Floats) -> Labels:
        """The best of those that are given."""
        chosen = self.chosen(logits)
        return np.where(chosen.any(-1), self.best(np.where(chosen, logits, -np.inf)), NO_LABEL)

    def sureness(self, logits: Floats) -> Floats:
        """That of no label is 1 less the best score."""
        scores = np.exp(self.log_scores(logits))
        given = np.where(scores > self.cuts, scores, 0).max(-1)
        return np.asarray(np.where(given > 0, given, 1 - scores.max(-1)))

    def bounded(self, logits: Floats, ceiling: float) -> Floats:
        ceilings = np.maximum(ceiling, 1 + np.log(self.cuts / (1 - self.cuts)))
        return (logits - _excess(logits, ceilings)).astype(logits.dtype)

    def reply_fields(self, logits: Floats) -> dict[str, list[Any]]:
        given = (
            sorted(flags.nonzero()[0].tolist(), key=(-own).__getitem__)
            for flags, own in zip(self.chosen(logits), logits, strict=True)
        )
        return {"labels": [[self.labels[label] for label in some] for some in given]}


@dataclass(frozen=True)
class Ordered(Question):
    """Levels, from the lowest up. It answers with the median, whose mean error is the least."""

    kind = "ordered"

    @cached_property
    def values(self) -> Floats:
        """Numbers stand for themselves, and names count from 0."""
        numbers = list(map(number_in, self.labels))
        return np.array(range(len(numbers)) if None in numbers else numbers, float)

    def best(self, logits: Floats) -> Labels:
        return np.asarray((np.exp(self.log_scores(logits)).cumsum(-1) < 0.5).sum(-1))

    def reply_fields(self, logits: Floats) -> dict[str, list[Any]]:
        return {"value": (np.exp(self.log_scores(logits)) @ self.values).tolist()}


@dataclass(frozen=True)
class Nested(Question):
    """One of the labels that belong to the parent question's answer. Only those have a score."""

    # Of each of the parent's labels, in their order.
    children: dict[str, list[str]] = field(kw_only=True)

    kind = "under"

    @cached_property
    def _belongs(self) -> Flags:
        """[the parent's labels and then `NO_LABEL`, labels]"""
        return np.array([np.isin(self.labels, own) for own in (*self.children.values(), [])])

    def given(self, parent: Labels, logits: Floats) -> Floats:
        return np.where(self._belongs[parent], logits, np.float32(RULED_OUT))

    def best(self, logits: Floats) -> Labels:
        return np.where(logits.max(-1) > RULED_OUT / 2, logits.argmax(-1), NO_LABEL)

    def rivals(self, label: int, logits: Floats) -> list[int]:
        """One that is ruled out is explained as if its own parent had been the answer."""
        family = logits > RULED_OUT / 2
        family = family if family[label] else self._belongs[self._belongs[:, label].argmax()]
        return list(family.nonzero()[0].tolist()) if family[label] else []


KINDS: dict[str, type[Question]] = {
    kind.kind: kind for kind in (Question, MultiLabel, Ordered, Nested)
}


def number_in(label: str) -> float | None:
    try:
        number = float(label.replace("\N{MINUS SIGN}", "-").replace(",", "."))
    except ValueError:
        return None
    return number + 0.0 if math.isfinite(number) else None  # -0.0 is 0


def parents_first(questions: list[Question]) -> list[tuple[int, int | None]]:
    """Each question's index with its parent's, in an order in which they can be answered."""
    places = {question.name: index for index, question in enumerate(questions)}
    parents = [places[question.parent] if question.parent else None for question in questions]

    def depth(index: int | None) -> int:
        return 0 if index is None else 1 + depth(parents[index])

    return sorted(enumerate(parents), key=lambda pair: depth(pair[0]))
