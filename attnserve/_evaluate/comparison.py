"""What `compare` finds. Shares run from 0 to 1."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from attnserve._runtime.verdict import Abstentions, Scores

Finding = Literal["worse", "better", "may be chance"]  # of several, the first counts


@dataclass(frozen=True)
class Side(Scores):
    """One model's figures, as in an `Evaluation`; and the share of the rows that it `answered`."""

    model: str
    version: str
    answered: float
    abstentions: Abstentions


@dataclass(frozen=True)
class Difference:
    """The new model's figure less the old one's, with a 95% interval: [low, high].

    The interval covers the chance of which rows were drawn, and that of the training's seed.
    """

    figure: str
    difference: float
    interval: list[float]

    @property
    def direction(self) -> int:
        """1 if the new model is better beyond chance, -1 if it is worse, and else 0."""
        sign = (self.interval[0] > 0) - (self.interval[1] < 0)
        return -sign if self.figure in ("answered_wrongly", "mean_error") else sign


@dataclass(frozen=True)
class ClassChange:
    """A class's F1 in each model, or None in one that lacks it."""

    label: str
    rows: int
    old_f1: float | None
    new_f1: float | None


@dataclass(frozen=True)
class ChangedRow:
    """A row that two models answer differently. In a multi-label model, its labels are lists."""

    text: str
    label: str | list[str]
    place: int | str  # its line or row in the file
    change: Literal[
        "fixed", "broken", "still wrong", "added class", "removed class", "unknown class"
    ]
    old_label: str | list[str]
    old_score: float
    new_label: str | list[str]
    new_score: float


@dataclass(frozen=True)
class Comparison:
    """Two models on the same rows, all of them, as they would be served.

    Attributes:
        old, new: Each one's `model`, `version`, and figures such as `accuracy`.
        differences: For each `figure`, its `difference` and `interval`. The first is accuracy, or
            with several labels a text micro F1, or with ordered levels the mean error. The last two
            are the shares `answered_rightly` and `answered_wrongly`.
        verdict: "worse" if a class is `missing`, or if any figure but macro F1 is worse beyond
            chance, which means that its interval leaves out 0. Otherwise "better" if any of those
            figures is better beyond chance, and otherwise "may be chance".
        gained, lost: The classes whose F1 rose and fell, most first: `label`, `rows`, `old_f1`
            and `new_f1`.
        added, removed: Likewise the classes that only the new or only the old model has.
        missing: The removed classes that neither `rename` nor `remove` accounts for, each with the
            added class that seems to have taken its place, or None.
        changed: Every row to which the two give other labels, the newly broken ones first.
        learned: The models, of "old" and "new", that learned from these rows. The figures flatter
            them.
        objections: Each reason why these rows cannot show which model is better, as a sentence.
        warnings: What was skipped or guessed at.
        questions: Only if a model has several: a `Comparison` on each, by its name. The fields
            above are then the first question's, but `verdict` and `objections` cover them all.
        missing_questions: Those that only the old model has. With any, `verdict` is "worse".
    """

    old: Side
    new: Side
    differences: list[Difference]
    verdict: Finding
    gained: list[ClassChange]
    lost: list[ClassChange]
    added: list[ClassChange]
    removed: list[ClassChange]
    missing: dict[str, str | None]
    changed: list[ChangedRow]
    learned: list[str]
    objections: list[str]
    warnings: list[str]
    questions: "dict[str, Comparison] | None" = None
    missing_questions: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """What `attnserve compare --json` prints."""
        sides = {"old": self.old.to_dict(), "new": self.new.to_dict()}
        content = {"rows": self.old.rows} | asdict(replace(self, questions=None)) | sides
        if self.questions:
            return content | {"questions": {x: own.to_dict() for x, own in self.questions.items()}}
        return {key: value for key, value in content.items() if "questions" not in key}
