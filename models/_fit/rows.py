"""The one table that training works on."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, IntFlag
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from attnserve._runtime.decision import Flags
from attnserve._text.tokenizer import token_keys

Indices = NDArray[np.int64]
_COLUMNS = ("text", "read", "tokens", "role", "group", "marks")


class Role(IntEnum):
    LABELLED = 0
    DEV = 1  # labelled, and only ever held out
    CLASS_NAME = 2
    UNLABELLED = 3
    SPAN = 4  # cut from another row
    OFF_TOPIC = 5  # a dev row whose label is none of the classes


class Mark(IntFlag):
    CHOSEN = 1  # for labelling, by its text, and so no sample of the traffic
    MODEL_LABELLED = 2


@dataclass(frozen=True)
class Rows:
    classes: list[str]
    multi_label: bool
    abstain_label: str | None  # if training rows have it, it is the last of the classes
    keys: list[str]  # each distinct look-up key, once

    text: NDArray[Any]
    read: NDArray[Any]  # the text, with blanks for any quote or greeting that is not read
    tokens: NDArray[Any]  # for each row, an array of indices into `keys`
    role: Indices
    group: Indices  # rows that share it are held out together
    marks: Indices
    targets: Any  # sparse [rows, classes]: 1 for a label, or a teacher's probabilities
    lists_all_classes: bool = False  # whether the user did, so that a rare one stands for no other

    @classmethod
    def empty(cls, classes: list[str], multi_label: bool, abstain_label: str | None = None) -> Self:
        classes = sorted(classes, key=lambda name: name == abstain_label)
        kinds = zip(_COLUMNS, (object, object, object, np.int64, np.int64, np.int64), strict=True)
        columns: Any = {name: np.empty(0, kind) for name, kind in kinds}
        targets = sparse.csr_array((0, len(classes)), dtype=np.float32)
        return cls(classes, multi_label, abstain_label, [], targets=targets, **columns)

    def added(
        self,
        role: Role,
        texts: Sequence[str],
        labels: Sequence[Sequence[str]] = (),
        group: Indices | None = None,
        max_tokens: int = sys.maxsize,
        marks: Indices | int = 0,
        read: Sequence[str] | None = None,
    ) -> Self:
        """A longer text loses its middle tokens. By default, each row is a group of its own."""
        index = {key: place for place, key in enumerate(self.keys)}

        def tokens_of(text: str) -> NDArray[np.int32]:
            keys = token_keys(text)
            del keys[middle(len(keys), max_tokens)]
            return np.array([index.setdefault(key, len(index)) for key in keys], np.int32)

        targets = sparse.lil_array((len(texts), len(self.classes)), dtype=np.float32)
        column = {name: place for place, name in enumerate(self.classes)}
        for row, names in enumerate(labels):
            for name in names:
                targets[row, column[name]] = 1
        if group is None:
            group = self.group.max(initial=-1) + 1 + np.arange(len(texts))
        read = texts if read is None else read
        more = (np.fromiter(values, object) for values in (texts, read, map(tokens_of, read)))
        new = zip(_COLUMNS, (*more, *np.broadcast_arrays(role, group, marks)), strict=True)
        columns: Any = {name: np.concatenate([getattr(self, name), added]) for name, added in new}
        targets = sparse.vstack([self.targets, targets], "csr")
        return replace(self, keys=list(index), targets=targets, **columns)

    def __len__(self) -> int:
        return len(self.text)

    def __getitem__(self, chosen: Indices | Flags) -> Self:
        return replace(self, **{n: getattr(self, n)[chosen] for n in (*_COLUMNS, "targets")})

    def __add__(self, other: Self) -> Self:
        """Of two parts of one table."""
        columns: Any = {n: np.concatenate([getattr(self, n), getattr(other, n)]) for n in _COLUMNS}
        return replace(self, targets=sparse.vstack([self.targets, other.targets], "csr"), **columns)

    def marked(self, mark: Mark) -> Flags:
        return np.asarray(self.marks & mark > 0)

    def where(self, *roles: Role) -> Indices:
        return np.flatnonzero(np.isin(self.role, roles))

    def having(self, *roles: Role) -> Self:
        return self[self.where(*roles)]

    def apart_from(self, held_out: Indices) -> Self:
        """What may be learned: not these rows, their duplicates, nor the groups of either."""
        copies = np.isin(self.duplicates, self.duplicates[held_out])
        related = np.isin(self.group, self.group[copies & (self.role != Role.SPAN)])
        return self[~(copies | related)]

    def in_scope(self) -> Self:
        """Without the rows and the class of the abstain label."""
        rows = self[~self.off_topic]
        return replace(rows, classes=self.labels, targets=rows.targets[:, : len(self.labels)])

    @property
    def learns_abstaining(self) -> bool:
        return self.abstain_label in self.classes[-1:]

    @property
    def labels(self) -> list[str]:
        """The classes that the model will answer with."""
        return self.classes[: len(self.classes) - self.learns_abstaining]

    @cached_property
    def off_topic(self) -> Flags:
        marked = self.targets[:, len(self.labels) :].sum(1) >= 0.5
        return np.asarray(marked | (self.role == Role.OFF_TOPIC))

    @cached_property
    def lone(self) -> Flags:
        """Whether a labelled row has a class whose labelled rows are all of one group."""
        row, label = self.targets.nonzero()
        row, label = (side[self.role[row] == Role.LABELLED] for side in (row, label))
        if self.lists_all_classes:
            return np.zeros(len(self), bool)
        groups = np.bincount(np.unique([label, self.group[row]], axis=1)[0])
        return np.isin(np.arange(len(self)), row[groups[label] == 1])

    @cached_property
    def lengths(self) -> Indices:
        return np.fromiter(map(len, self.tokens), np.int64)

    @cached_property
    def duplicates(self) -> Indices:
        """For each row, the first one that reads the same to a model."""
        first: dict[bytes, int] = {}
        return np.array([first.setdefault(t.tobytes(), row) for row, t in enumerate(self.tokens)])

    @cached_property
    def truth(self) -> NDArray[Any]:
        """The likeliest class [rows], or with several labels a text, flags [rows, classes]."""
        found = (self.targets >= 0.5).toarray() if self.multi_label else self.targets.argmax(1)
        return np.asarray(found)

    def classes_of(self, row: int) -> Indices:
        """With several labels, `len(classes)` stands for none."""
        truth = self.truth[row]
        return np.flatnonzero(np.append(truth, ~truth.any())) if truth.ndim else truth[None]


def middle(length: int, kept: int) -> slice:
    """What to delete from a sequence, so that its start and its end have `kept` items at most."""
    return slice(kept // 2, max(kept // 2, length - (kept + 1) // 2))
