"""`--question COLUMN[:KIND]`, and the other flags' way to name a question."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from attnserve._data.profile import fold, fold_label
from attnserve._errors import AttnserveError, listed, quoted
from attnserve._runtime.card import Head
from attnserve._runtime.questions import number_in
from attnserve._system.arguments import wrong_argument

KINDS_IN_WORDS = "multi, ordered, ordered=low,normal,high or under=PARENT"
_WITH_KIND = re.compile(r"(.+?):\s*(?:(multi)|(ordered)(?:\s*=(.*))?|(under)\s*=(.+))\s*", re.I)


@dataclass(frozen=True)
class Asked:
    """A question as the data is read for it."""

    name: str = "label"
    kind: str = "single"
    levels: tuple[str, ...] = ()  # of an ordered one. Without, they are the column's numbers.
    parent: str | None = None
    flag: str | None = None  # what was given to --question
    abstain_label: str | None = None  # a model's own

    @classmethod
    def parse(cls, flag: str) -> Self:
        if not (found := _WITH_KIND.fullmatch(flag)):
            return cls(flag, flag=flag)
        name, multi, ordered, levels, under, parent = (x and x.strip() for x in found.groups())
        named = () if levels is None else tuple(level.strip() for level in levels.split(","))
        different = set(map(fold_label, filter(None, named)))
        if levels is not None and not 1 < len(different) == len(named):
            raise wrong_argument(
                "--question", "COLUMN:ordered=low,normal,high, each level once", flag
            )
        return cls(name, (multi or ordered or under).lower(), named, parent, flag)

    @classmethod
    def of(cls, head: Head) -> Self:
        question = head.question
        levels = tuple(question.labels) if question.kind == "ordered" else ()
        flag = question.name if head.named else None
        return cls(question.name, question.kind, levels, None, flag, head.decision.abstain_label)

    def in_order(self, labels: Iterable[str]) -> list[str]:
        """Levels from the lowest up, and any others by their names."""
        numbered = self.kind == "ordered" and not self.levels
        ranks = {level: float(rank) for rank, level in enumerate(self.levels)}

        def rank(label: str) -> float:
            found = number_in(label) if numbered else ranks.get(label)
            return math.inf if found is None else found

        return sorted(sorted(labels), key=rank)

    def __str__(self) -> str:
        detail = self.parent or ",".join(self.levels)
        return self.name + f":{self.kind}" * (self.kind != "single") + f"={detail}" * bool(detail)


def parsed_questions(given: Any) -> tuple[Asked, ...]:
    flags = strings_in("questions", given)
    if not all(map(str.strip, flags)):
        raise wrong_argument("--question", "the name of a column", "")
    return tuple(map(Asked.parse, flags))


def in_columns(questions: Sequence[Asked], columns: list[str]) -> tuple[Asked, ...]:
    """Each under its column's own spelling. One whose whole flag names a column has no kind."""

    def spelled(name: str) -> str:
        numbered = (column for place, column in enumerate(columns, 1) if str(place) == name)
        folded = (column for column in columns if fold(column) == fold(name))
        return name if name in columns else next(folded, next(numbered, name))

    found = []
    for asked in questions:
        if asked.flag and asked.flag != asked.name and spelled(asked.flag) in columns:
            asked = Asked(asked.flag, flag=asked.flag)
        parent = asked.parent and spelled(asked.parent)
        found.append(replace(asked, name=spelled(asked.name), parent=parent))
    _check(found)
    return tuple(found)


def _check(questions: list[Asked]) -> None:
    by_name = {asked.name: asked for asked in questions}
    for asked in questions:
        if by_name[asked.name] is not asked:
            raise AttnserveError(f"--question names {quoted(asked.name)} twice. Keep one.")
        if asked.parent and asked.parent not in by_name:
            raise AttnserveError(
                f"{quoted(asked.name)} is under {quoted(asked.parent)}, which is not among the "
                f"questions, {listed(list(by_name))}. Give it to --question too."
            )
        if asked.parent and by_name[asked.parent].kind == "multi":
            raise AttnserveError(
                f"{quoted(asked.name)} cannot be under {quoted(asked.parent)}, which gives a text "
                "several labels. Make it a question of its own."
            )
    for asked in questions:
        above = asked
        for _ in questions:
            above = by_name[above.parent] if above.parent else above
        if above.parent:
            raise AttnserveError(
                f"The question {quoted(above.name)} is under itself, directly or through others. "
                "Take `under=` off the one that should be at the top."
            )


def about_question(given: Iterable[str], names: Sequence[str], index: int) -> dict[str, str]:
    """Of values such as QUESTION:LABEL: this question's, each with its LABEL.

    One that starts with no question's name is the first question's.
    """
    found: dict[str, str] = {}
    for value in given:
        parts = [(value[:at], value[at + 1 :]) for at, sign in enumerate(value) if sign == ":"]
        named = [
            (place, rest.strip())
            for start, rest in parts
            for place, name in enumerate(names)
            if fold_label(start) == fold_label(name) and rest.strip()
        ]
        place, label = named[-1] if named else (0, value)
        found |= {value: label} if place == index else {}
    return found


def strings_in(argument: str, given: Any) -> list[str]:
    items = given if isinstance(given, list | tuple | set) else [] if given is None else [given]
    if not all(isinstance(item, str | int) for item in items):
        raise wrong_argument(argument, "strings", given)
    return list(map(str, items))
