"""What `teach` says that it did."""

from dataclasses import asdict, dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from attnserve._errors import quoted
from attnserve._runtime.decision import Answers
from attnserve._runtime.questions import RULED_OUT
from attnserve._runtime.verdict import Abstentions, Verdict
from attnserve._teach.plan import Plan
from attnserve._teach.vectors import Rows

TWO_LABELS = "Another row has this text with another label."
UNKNOWN_WORDS = "The model does not know most of its words."
TOO_COSTLY = "Learning it would spoil too many other answers."
_INSEPARABLE = "The model cannot tell it from texts of another label."
_OUTWEIGHED = "Other rows outweigh it. It is an LLM's label, and may be wrong."


@dataclass(frozen=True)
class Miss:
    """A row that was taught, but that the new model does not get right.

    Attributes:
        text: The row's text.
        label: The label that it was given. With several labels a text, a list.
        answer: What the new model answers instead. With several labels a text, a list.
        place: Its line or row in the file.
        reason: A sentence that says why it was not learned.
    """

    text: str
    label: str | list[str]
    answer: str | list[str] | None
    place: int | str
    reason: str


@dataclass(frozen=True)
class Taught:
    """What `teach` did to one question.

    Attributes:
        added, removed: The classes that are new, and those that are gone.
        renamed: The new names, by the old ones.
        merged: The classes that now have the texts of several old ones.
        rows: How many labelled rows were given. Copies count once.
        model_labelled_rows: How many of them have an LLM's label, which the model may overrule.
        right_before, right: How many of them get their label from the old model, and from the new
            one. An off-topic row is right if it goes to a person.
        right_but_abstained: How many of those that get their label still go to a person.
        misses: The others, each with its `text`, `label`, `answer`, `place` and `reason`.
        changed: About what share of other texts get another answer, from 0 to 1. It is estimated
            from the model file's summary of its training rows, and can be off by a factor of two
            or three.
        verdict: The new model's measured accuracy and other figures, on `dev`. If only names have
            changed, they are the old model's. Otherwise it is None.
        before, uncalibrated: With `dev`, how many of those rows were answered, and how well: by the
            old model, and by the new one before it was calibrated on them. `verdict.abstentions`
            has the same for the finished model.
    """

    added: list[str]
    renamed: dict[str, str]
    merged: list[str]
    removed: list[str]
    changed: float
    rows: int = 0
    model_labelled_rows: int = 0
    right_before: int = 0
    right: int = 0
    right_but_abstained: int = 0
    misses: list[Miss] = field(default_factory=list)
    verdict: Verdict | None = None
    before: Abstentions | None = None
    uncalibrated: Abstentions | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"verdict": self.verdict and self.verdict.to_dict()}


def with_rows(
    taught: Taught, plan: Plan, rows: Rows, old: Answers, new: Answers, reasons: NDArray[np.object_]
) -> Taught:
    """From both models' answers to the plan's examples, and any `reasons` that are known."""
    (changes, examples, *_), (_, truth, off_topic, by_model), question = plan, rows, new.question
    given, abstains = question.chosen(new.logits), new.abstain.astype(bool)
    was_given = old.question.chosen(old.logits) @ changes.successors
    was_right = np.where(off_topic, old.abstain.astype(bool), (was_given == truth).all(1))
    is_right = np.where(off_topic, abstains, (given == truth).all(1))

    def miss(row: int) -> Miss:
        reason, label = _OUTWEIGHED if by_model[row] else _INSEPARABLE, examples.labels[row]
        if (new.logits[row, truth[row]] < RULED_OUT / 2).any():
            reason = f"The answer to {quoted(question.parent)} rules it out. Correct that too."
        answer = [*compress(question.labels, given[row])]
        return Miss(
            examples.texts[row],
            label if isinstance(label, str) else list(label),
            answer if question.multi_label else "".join(answer) or None,
            examples.places[row],
            reasons[row] or reason,
        )

    return replace(
        taught,
        rows=len(truth),
        model_labelled_rows=int(by_model.sum()),
        right_before=int(was_right.sum()),
        right=int(is_right.sum()),
        right_but_abstained=int((is_right & abstains & ~off_topic).sum()),
        misses=list(map(miss, np.flatnonzero(~is_right).tolist())),
    )
