"""What `monitor` returns, and how that is put in words."""

from dataclasses import asdict, dataclass, field
from typing import Any

from attnserve._errors import counted, quoted
from attnserve._monitor.checks import Check
from attnserve._monitor.groups import Topic
from attnserve._runtime.tally import Tally

NO_ACCURACY = "This says nothing of accuracy, which only labels can show."
_FEW_TEXTS = 200


@dataclass(frozen=True)
class Period:
    """The traffic from the day `first` to the day `last`, with fields as in `Monitoring`."""

    first: str
    last: str
    rows: int
    changed: bool
    checks: dict[str, Check]
    now: Tally


@dataclass(frozen=True)
class Monitoring:
    """How some traffic compares with a model's reference texts.

    Attributes:
        changed: Whether any check found a change, in all the texts or in the `recent` ones, for any
            of the model's questions.
        rows: How many different texts were examined.
        reference: Which texts they are compared with, in words.
        checks: By figure: "given_to_a_person", "score", "familiarity" and "class_mix". A figure
            that the model cannot give is absent.
        usual, now: The counts behind those, for the reference texts and for the traffic.
        days: If the texts have times, each day by itself.
        recent: The last few days, if those have changed and the whole has not.
        groups: Similar texts that the model finds unfamiliar, the largest group first.
        next_steps: What to do, each as a `reason` and a `command`.
        question, questions: Of a model of several questions: the first, which the other fields are
            about, and the same for each one by its name.
        warnings: What in the data was skipped or guessed at.
    """

    model: str
    version: str
    changed: bool
    rows: int
    reference: str
    checks: dict[str, Check]
    usual: Tally
    now: Tally
    days: list[Period]
    recent: Period | None
    groups: list[Topic] = field(default_factory=list)
    next_steps: list[dict[str, str]] = field(default_factory=list)
    question: str | None = None
    questions: "dict[str, Monitoring] | None" = None
    warnings: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """What `monitor --json` prints."""
        return asdict(self)


def class_shifts(usual: Tally, now: Tally) -> list[tuple[str, float, float]]:
    """Each label's share of the familiar texts, usually and now. The largest move is first."""
    labels = sorted(usual.labels | now.labels)
    totals = [(own.labels, max(1, sum(own.labels.values()))) for own in (usual, now)]
    before, after = ([counts.get(x, 0) / total for x in labels] for counts, total in totals)
    shifts = zip((label or "(none)" for label in labels), before, after, strict=True)
    return sorted(shifts, key=lambda shift: -abs(shift[2] - shift[1]))


def parts_of(found: Monitoring) -> dict[str, dict[str, Check]]:
    """The checks to show, by their headings."""
    recent = {f"From {found.recent.first} on": found.recent.checks} if found.recent else {}
    return recent | {"All the texts": found.checks}


def headline(found: Monitoring) -> str:
    if found.changed:
        return "The traffic has changed, beyond chance and by enough to matter."
    few = " With so few texts, only a large change would show."
    return "No change was found that is both beyond chance and large enough to matter." + few * (
        min(found.rows, found.usual.rows) < _FEW_TEXTS
    )


def compared(found: Monitoring) -> str:
    texts = counted(found.rows, "different text")
    return f"Compared: {texts}, with the {found.usual.rows:,} {found.reference}."


def changes_in_words(found: Monitoring) -> list[str]:
    """Of one question."""
    checks, start = found.checks, ""
    if recent := found.recent:
        checks, start = recent.checks, f"From {recent.first} on: "
    return [start + _sentence(found, name, own) for name, own in checks.items() if own.changed]


def _sentence(found: Monitoring, name: str, check: Check) -> str:
    if name == "given_to_a_person":
        return f"{check.now:.0%} of the texts go to a person, where {check.usual:.0%} did."
    if name == "class_mix":
        label, before, after = class_shifts(found.usual, (found.recent or found).now)[0]
        most = f"{quoted(label)} has gone from {before:.0%} of the texts to {after:.0%}"
        return f"The mix of classes has shifted. {most}."
    what = "is less sure" if name == "score" else "finds the texts less familiar"
    return f"The model {what}: its mean {name} is {check.now:.2f}, and was {check.usual:.2f}."


def shown(name: str, value: float) -> str:
    return f"{value:.2f}" if name in ("score", "familiarity") else f"{value:.1%}"
