"""From a head's outputs to its answers, and whether it gives them or abstains."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from attnserve._runtime.familiarity import (
    UNFAMILIAR_UNDER,
    Familiarity,
    Floats,
    Signals,
    within_taught_bounds,
)
from attnserve._runtime.questions import NO_LABEL, Flags, Labels, Question

Abstention = Literal["unfamiliar", "unsure"]


def without_none(stored: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in stored.items() if value is not None}


def log_odds(shares: Any) -> Any:
    bounded = np.clip(shares, 1e-300, 1 - 1e-12)
    return np.log(bounded / (1 - bounded))


class Outputs(NamedTuple):
    """What a head gives for some texts, and all that a `Decision` goes by."""

    logits: Floats  # [texts, labels]
    signals: Signals
    lengths: NDArray[Any]  # in tokens
    in_doubt: Flags  # of which message of a thread to go by

    @classmethod
    def of(
        cls, logits: Floats, signals: Signals, lengths: Any, in_doubt: Flags | None = None
    ) -> Self:
        doubted = np.zeros(len(logits), bool) if in_doubt is None else in_doubt
        return cls(logits, signals, np.asarray(lengths), doubted)

    def at(self, texts: NDArray[Any] | slice) -> Self:
        signals = {name: signal[texts] for name, signal in self.signals.items()}
        return type(self)(self.logits[texts], signals, self.lengths[texts], self.in_doubt[texts])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        logits, signals, *others = zip(*parts, strict=True)
        joined = {name: np.concatenate([part[name] for part in signals]) for name in signals[0]}
        return cls(np.concatenate(logits), joined, *map(np.concatenate, others))


@dataclass(frozen=True)
class Answers:
    """One question's, for some texts."""

    question: Question
    logits: Floats  # [texts, labels], given the parent's answer, and within `max_score`
    familiarity: Floats | None
    abstain: NDArray[Any]  # an `Abstention` or None
    parent: "Answers | None"

    @cached_property
    def answer(self) -> Labels:
        return self.question.answer(self.logits)

    @cached_property
    def sureness(self) -> Floats:
        """The chance that the answer is right, for which its parent's must be too."""
        return self.question.sureness(self.logits) * (self.parent.sureness if self.parent else 1)

    def at(self, texts: NDArray[Any] | slice) -> "Answers":
        ranks = None if self.familiarity is None else self.familiarity[texts]
        parent = self.parent and self.parent.at(texts)
        return Answers(self.question, self.logits[texts], ranks, self.abstain[texts], parent)


@dataclass(frozen=True)
class Decision:
    question: Question
    familiarity: Familiarity | None = None
    abstain_label: str | None = None
    # To reach the target, a text is answered only if these add up to log_odds(min_score):
    # log_odds(sureness) + familiarity_weight * log(familiarity) + answer_offsets[answer].
    target_accuracy: float | None = None
    min_score: float | None = None
    familiarity_weight: float = 0.0
    answer_offsets: list[float] | None = None  # 0 or less, for each label and then for `NO_LABEL`
    max_score: float | None = None  # that the rows which it was calibrated on can vouch for
    # What `calibrate` adds to the graph's own calibration: logits / temperature + shift.
    temperature: float = 1.0
    shift: float = 0.0
    # From before the first `calibrate`. It chooses what is read, so that no label ever changes.
    as_trained: "Decision | None" = None

    @classmethod
    def from_json(cls, question: Question, stored: dict[str, Any]) -> Self:
        ranks, older = stored.get("familiarity"), stored.get("as_trained")
        return replace(
            cls(question, **stored),
            familiarity=ranks and Familiarity(**ranks),
            as_trained=older and cls.from_json(question, older),
        )

    def to_json(self) -> dict[str, Any]:
        """Without the question."""
        own = {each.name: getattr(self, each.name) for each in fields(self)[1:]}
        parts = {name: own[name] and own[name].to_json() for name in ("familiarity", "as_trained")}
        return without_none(own | parts)

    def __call__(
        self, outputs: Outputs, parent: Answers | None = None, min_score: float | None = None
    ) -> Answers:
        """`min_score` is a plain threshold, in place of the model's own rules."""
        question, logits, ranks = self.question, outputs.logits, self.ranks(outputs)
        logits = self.bounded(question.given(parent.answer, logits) if parent else logits)
        # A text that a person gets for the parent question goes to them for this one too.
        abstain = parent.abstain.copy() if parent else np.full(len(logits), None)
        answers, unsure = Answers(question, logits, ranks, abstain, parent), outputs.in_doubt
        if min_score is not None:
            unsure = answers.sureness < min_score
        elif self.min_score:
            unsure = unsure | (self._trust(answers) < log_odds(self.min_score))
        abstain[unsure & (abstain != "unfamiliar") if parent else unsure] = "unsure"
        if ranks is not None:
            # A question has learned no text of a parent's label that has no children.
            is_asked = answers.answer != NO_LABEL if parent else True
            abstain[(ranks < UNFAMILIAR_UNDER) & is_asked] = "unfamiliar"
        return answers

    def ranks(self, outputs: Outputs) -> Floats | None:
        """Each text's familiarity, if the model can tell."""
        trained = self.familiarity(*outputs[:3]) if self.familiarity else None
        return within_taught_bounds(trained, outputs.signals)

    def bounded(self, logits: Floats) -> Floats:
        if self.max_score is None:
            return logits
        return self.question.bounded(logits, math.log(self.max_score / (1 - self.max_score)))

    def needed_scores(self, answers: Answers) -> Floats:
        """The `sureness` that each needs under the model's own rule."""
        if not self.min_score:
            return np.zeros(len(answers.logits))
        shortfall = log_odds(self.min_score) - self._trust(answers)
        return np.asarray(np.exp(-np.logaddexp(0, -log_odds(answers.sureness) - shortfall)))

    def _trust(self, answers: Answers) -> Floats:
        trust: Floats = log_odds(answers.sureness)
        if answers.familiarity is not None:
            ranks = np.maximum(answers.familiarity, UNFAMILIAR_UNDER)
            trust += self.familiarity_weight * np.log(ranks)
        if self.answer_offsets:
            trust += [self.answer_offsets[answer] for answer in answers.answer.tolist()]
        return trust
