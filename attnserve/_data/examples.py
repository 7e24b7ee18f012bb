"""Labelled texts, with an account of what was left out."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from attnserve._data.asked import Asked
from attnserve._data.profile import fold_label
from attnserve._data.writers import unguarded
from attnserve._errors import AttnserveError, quoted

# A path; or a DataFrame, or (text, label) pairs.
Data = str | os.PathLike[str] | Iterable[Any]

Label = str | tuple[str, ...]  # a row's one label, or with --multi-label, all of them

_PLACES_SHOWN = 5
NO_TEXT = "has no text"


@dataclass
class Skips:
    counts: Counter[str] = field(default_factory=Counter)
    places: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, reason: str, place: str) -> None:
        self.counts[reason] += 1
        if self.counts[reason] <= _PLACES_SHOWN:
            self.places[reason].append(place)

    def update(self, other: Self, name: str) -> None:
        """With those of the file of this name."""
        self.counts += other.counts
        for reason, places in other.places.items():
            self.places[reason] += [f"{name}, {place}" for place in places]
            del self.places[reason][_PLACES_SHOWN:]

    def describe(self) -> list[str]:
        return [
            f"{count:,} {'row' if count == 1 else 'rows, each of'} which {reason} "
            f"({', '.join(self.places[reason])}{', …' * (count > _PLACES_SHOWN)})"
            for reason, count in self.counts.most_common()
        ]


def names_in(label: Label) -> tuple[str, ...]:
    return (label,) if isinstance(label, str) else label


@dataclass
class Examples:
    texts: list[str]
    labels: list[Label]
    groups: list[str] | None = None
    text_columns: list[str] = field(default_factory=list)
    label_columns: list[str] = field(default_factory=list)
    description: str = ""
    notices: list[str] = field(default_factory=list)
    unit: str = "row"
    places: list[int | str] = field(default_factory=list)  # each row's, in its file
    skips: Skips = field(default_factory=Skips)
    # By row: the column `rationales` as it was read, where there is one.
    rationales: dict[int, Any] = field(default_factory=dict)
    unlabelled: list[str] = field(default_factory=list)  # the texts of the rows without a label
    chosen: set[int] = field(default_factory=set)  # the rows that are no sample of the traffic
    sampled: set[int] = field(default_factory=set)  # those that a server drew to calibrate on
    from_a_record: bool = False
    model_labelled: dict[int, str] = field(default_factory=dict)  # by row: "model:NAME"
    written_labels: set[str] = field(default_factory=set)  # before --rename and --remove
    absent_columns: list[str] = field(default_factory=list)  # asked for, but only in other files
    question: Asked = field(default_factory=Asked)
    noticed: list[Asked] = field(default_factory=list)  # see `ReadOptions.noticing`

    @property
    def multi_label(self) -> bool:
        return bool(self.labels) and isinstance(self.labels[0], tuple)

    @property
    def counts(self) -> Counter[str]:
        return Counter(name for label in self.labels for name in names_in(label))

    @property
    def classes(self) -> list[str]:
        return sorted(self.counts)

    def at(self, rows: Iterable[int]) -> Self:
        moved = {row: place for place, row in enumerate(rows)}
        lists = {name: getattr(self, name) for name in ("texts", "labels", "groups", "places")}
        changed: Any = {name: own and [own[row] for row in moved] for name, own in lists.items()}
        for name in ("rationales", "model_labelled"):
            changed[name] = {
                moved[row]: x for row, x in getattr(self, name).items() if row in moved
            }
        for name in ("chosen", "sampled"):
            changed[name] = {moved[row] for row in getattr(self, name) if row in moved}
        return replace(self, **changed)

    def truth(self, classes: Sequence[str]) -> NDArray[Any]:
        """Indices into `classes` [rows], or with several labels a text, flags [rows, classes]."""
        index = {name: place for place, name in enumerate(classes)}
        if not self.multi_label:
            return np.array([index[name] for label in self.labels for name in names_in(label)])
        flags = np.zeros((len(self.labels), len(classes)), bool)
        for row, label in zip(flags, self.labels, strict=True):
            row[[index[name] for name in label]] = True
        return flags

    def relabel(self, name_of: Callable[[str], str]) -> None:
        new = {name: name_of(name) for name in self.counts}
        self.labels = [
            new[label] if isinstance(label, str) else tuple(sorted({new[name] for name in label}))
            for label in self.labels
        ]

    def off_topic(self, classes: Sequence[str]) -> list[bool]:
        """For each row, whether it has labels, and none of these."""
        known = set(classes)
        return [bool(label) and known.isdisjoint(names_in(label)) for label in self.labels]

    def set_apart(self, abstain_label: str) -> str | None:
        """Its rows lose any other labels, since a person gets them. Returns its spelling here."""
        found = [name for name in self.counts if fold_label(name) == fold_label(abstain_label)]
        if found and self.multi_label:
            self.labels = [(found[0],) if found[0] in row else row for row in self.labels]
        return found[0] if found else None

    def place_column(self) -> dict[str, str]:
        """For a table of results: the name and the Arrow type of `places`."""
        return {self.unit: "string" if self.unit in ("file", "place") else "int64"}

    def check_labelled(self, name: str) -> Self:
        if self.from_a_record and not self.texts:
            raise AttnserveError(
                f"No LLM has answered a text of {name}, and the model's own answers are no labels. "
                "Give the record to `attnserve label`, and use the file that it writes."
            )
        if not self.texts:
            raise AttnserveError(
                f"No row of {name} has a label ({self.description}). Fill some in, or choose "
                f"another column with {'--question' if self.question.flag else '--label-column'}."
            )
        return self


def plain_key(text: str) -> str:
    """Equal for copies that differ in case, in spacing, or by a trip through our own CSV."""
    return " ".join(unguarded(text).casefold().split())


def one_row(text: str) -> str:
    """So that a wrong column is seen at once."""
    return f"One row, as it was read: {quoted(text, 150)}"


def name_of(data: Data) -> str:
    return os.fspath(data) if isinstance(data, str | os.PathLike) else "the input"
