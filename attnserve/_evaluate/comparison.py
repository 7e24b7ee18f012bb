"""What `compare` finds. Shares run from 0 to 1."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from attnserve._runtime.verdict import Scores


@dataclass(frozen=True)
class Side(Scores):
    """One model's figures, as in a `Verdict`; and the share of the rows that it `answered`."""

    model: str
    version: str
    answered: float


@dataclass(frozen=True)
class Difference:
    """The new model's figure less the old one's, with a paired 95% interval: [low, high]."""

    figure: str
    difference: float
    interval: list[float]


@dataclass(frozen=True)
class ClassChange:
    """A class's F1 in each model, or None in one that lacks it."""

    label: str
    rows: int
    old_f1: float | None
    new_f1: float | None


@dataclass(frozen=True)
class ChangedRow:
    """With several labels a text, the three labels are lists."""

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
    """Two models on the same rows: those whose labels both have.

    Attributes:
        old, new: Each one's `model`, `version`, and figures such as `accuracy`.
        differences: For each `figure`, its `difference` and `interval`. The first one decides:
            accuracy, or with several labels a text, micro F1.
        verdict: "better" or "worse" if that interval leaves out 0, and else "may be chance".
        gained, lost: The classes whose F1 rose and fell, most first: `label`, `rows`, `old_f1`
            and `new_f1`.
        added, removed: Likewise the classes that only the new or only the old model has.
        changed: Every row to which the two give other labels, the newly broken ones first.
        warnings: What was skipped or guessed at, and whether a model learned from these rows.
    """

    old: Side
    new: Side
    differences: list[Difference]
    verdict: Literal["better", "worse", "may be chance"]
    gained: list[ClassChange]
    lost: list[ClassChange]
    added: list[ClassChange]
    removed: list[ClassChange]
    changed: list[ChangedRow]
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        """What `attnserve compare --json` prints."""
        sides = {"old": self.old.to_dict(), "new": self.new.to_dict()}
        return {"rows": self.old.rows} | asdict(self) | sides
