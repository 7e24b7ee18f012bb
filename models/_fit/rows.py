"""The dataset that training works on: texts, and each question's targets for them."""

import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, IntFlag
from functools import cached_property
from itertools import zip_longest
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from attnserve._runtime.questions import Flags, Question
from attnserve._text.tokenizer import token_keys

Indices = NDArray[np.int64]
_COLUMNS = ("text", "read", "tokens", "role", "group")


class Role(IntEnum):
    LABELLED = 0
    DEV = 1  # labelled, and only ever held out
    CLASS_NAME = 2
    UNLABELLED = 3
    SPAN = 4  # cut from another row


class Mark(IntFlag):
    """Of a row's answer to one question."""

    KNOWN = 1  # or else the row teaches nothing about that question
    CHOSEN = 2  # for labelling, by its text, and so no sample of the traffic
    MODEL_LABELLED = 4
    FOREIGN = 8  # a dev row whose label is none of the classes


@dataclass(frozen=True)
class Targets:
    question: Question
    abstain_label: str | None
    classes: list[str]  # the question's labels, and then the abstain label if it is learned
    values: Any  # sparse [rows, classes]: 1 for a label, or a teacher's probabilities
    marks: Indices
    lists_all_classes: bool = False  # whether the user did, so that a rare one stands for no other

    @classmethod
    def empty(
        cls, question: Question, abstain_label: str | None = None, is_learned: bool = False
    ) -> Self:
        classes = [*question.labels, *filter(None, [abstain_label] * is_learned)]
        values = sparse.csr_array((0, len(classes)), dtype=np.float32)
        return cls(question, abstain_label, classes, values, np.empty(0, np.int64))

    def of(self, labels: Sequence[Collection[str] | None], marks: Indices | int = 0) -> Self:
        """Those of other rows. None stands for an answer that is not known."""
        values = sparse.lil_array((len(labels), len(self.classes)), dtype=np.float32)
        column = {name: place for place, name in enumerate(self.classes)}
        own = np.zeros(len(labels), np.int64)
        for row, names in enumerate(labels):
            if names is not None:
                places = [column[name] for name in names if name in column]
                own[row] = Mark.KNOWN | (Mark.FOREIGN if names and not places else 0)
                for place in places:
                    values[row, place] = 1
        return replace(self, values=values.tocsr(), marks=own | marks)

    def __getitem__(self, chosen: Indices | Flags) -> Self:
        return replace(self, values=self.values[chosen], marks=self.marks[chosen])

    def __add__(self, other: Self) -> Self:
        values = sparse.vstack([self.values, other.values], "csr")
        return replace(self, values=values, marks=np.r_[self.marks, other.marks])


@dataclass(frozen=True)
class Rows:
    """The members from `own` on are of one question: take `by_question` or `about` first."""

    answers: tuple[Targets, ...]  # to each question
    keys: list[str]  # each distinct look-up key, once

    text: NDArray[Any]
    read: NDArray[Any]  # the text, with blanks for any quote or greeting that is not read
    tokens: NDArray[Any]  # for each row, an array of indices into `keys`
    role: Indices
    group: Indices  # rows that share it are held out together

    @classmethod
    def empty(cls, *answers: Targets) -> Self:
        kinds = zip(_COLUMNS, (object, object, object, np.int64, np.int64), strict=True)
        columns: Any = {name: np.empty(0, kind) for name, kind in kinds}
        return cls(tuple(own.of([]) for own in answers), [], **columns)

    def added(
        self,
        role: Role,
        texts: Sequence[str],
        answers: Sequence[Targets | None] = (),
        group: Indices | None = None,
        max_tokens: int = sys.maxsize,
        read: Sequence[str] | None = None,
    ) -> Self:
        """A longer text loses its middle tokens. By default, each row is a group of its own."""
        index = {key: place for place, key in enumerate(self.keys)}

        def tokens_of(text: str) -> NDArray[np.int32]:
            keys = token_keys(text)
            del keys[middle(len(keys), max_tokens)]
            return np.array([index.setdefault(key, len(index)) for key in keys], np.int32)

        if group is None:
            group = self.group.max(initial=-1) + 1 + np.arange(len(texts))
        read = texts if read is None else read
        more = (np.fromiter(values, object) for values in (texts, read, map(tokens_of, read)))
        new = zip(_COLUMNS, (*more, *np.broadcast_arrays(role, group)), strict=True)
        columns: Any = {name: np.concatenate([getattr(self, name), added]) for name, added in new}
        pairs: Any = zip_longest(self.answers, answers)
        joined = tuple(own + (given or own.of([None] * len(texts))) for own, given in pairs)
        return replace(self, answers=joined, keys=list(index), **columns)

    def __len__(self) -> int:
        return len(self.text)

    def __getitem__(self, chosen: Indices | Flags) -> Self:
        columns = {name: getattr(self, name)[chosen] for name in _COLUMNS}
        return replace(self, answers=tuple(own[chosen] for own in self.answers), **columns)

    def __add__(self, other: Self) -> Self:
        """Of two parts of one table."""
        columns: Any = {n: np.concatenate([getattr(self, n), getattr(other, n)]) for n in _COLUMNS}
        answers = tuple(map(Targets.__add__, self.answers, other.answers))
        return replace(self, answers=answers, **columns)

    def where(self, *roles: Role) -> Indices:
        return np.flatnonzero(np.isin(self.role, roles))

    def having(self, *roles: Role) -> Self:
        return self[self.where(*roles)]

    def apart_from(self, held_out: Indices) -> Self:
        """What may be learned: not these rows, their duplicates, nor the groups of either."""
        copies = np.isin(self.duplicates, self.duplicates[held_out])
        related = np.isin(self.group, self.group[copies & (self.role != Role.SPAN)])
        return self[~(copies | related)]

    def without_lone(self) -> Self:
        """The answer of a row whose class its trial would lack counts as unknown."""
        answers = (replace(x.own, marks=x.own.marks * ~x.unseen) for x in self.by_question)
        return replace(self, answers=tuple(answers))

    @cached_property
    def lengths(self) -> Indices:
        return np.fromiter(map(len, self.tokens), np.int64)

    @cached_property
    def duplicates(self) -> Indices:
        """For each row, the first one that reads the same to a model."""
        first: dict[bytes, int] = {}
        return np.array([first.setdefault(t.tobytes(), row) for row, t in enumerate(self.tokens)])

    @property
    def heads(self) -> list[tuple[Question, bool]]:
        """Each question, and whether its abstain label is learned."""
        return [(x.question, len(x.classes) > len(x.question.labels)) for x in self.answers]

    @cached_property
    def by_question(self) -> list["Rows"]:
        """All the rows, once for each question."""
        return [replace(self, answers=(own,)) for own in self.answers]

    def about(self, question: int) -> "Rows":
        """The rows that answer it."""
        return (own := self.by_question[question])[own.known]

    @property
    def own(self) -> Targets:
        [only] = self.answers
        return only

    @property
    def question(self) -> Question:
        return self.own.question

    @property
    def multi_label(self) -> bool:
        return self.question.multi_label

    @property
    def classes(self) -> list[str]:
        return self.own.classes

    @property
    def targets(self) -> Any:
        return self.own.values

    @property
    def known(self) -> Flags:
        return self.marked(Mark.KNOWN)

    def marked(self, mark: Mark) -> Flags:
        return np.asarray(self.own.marks & mark > 0)

    def in_scope(self) -> Self:
        """Without the rows and the class of the abstain label."""
        rows, labels = self[~self.off_topic], self.question.labels
        own = replace(rows.own, classes=labels, values=rows.targets[:, : len(labels)])
        return replace(rows, answers=(own,))

    @cached_property
    def off_topic(self) -> Flags:
        marked = self.targets[:, len(self.question.labels) :].sum(1) >= 0.5
        return np.asarray(marked | self.marked(Mark.FOREIGN))

    @cached_property
    def lone(self) -> Flags:
        """Whether a labelled row has a class whose labelled rows are all of one group."""
        row, label = self.targets.nonzero()
        row, label = (side[self.role[row] == Role.LABELLED] for side in (row, label))
        if self.own.lists_all_classes:
            return np.zeros(len(self), bool)
        groups = np.bincount(np.unique([label, self.group[row]], axis=1)[0])
        return np.isin(np.arange(len(self)), row[groups[label] == 1])

    @property
    def unseen(self) -> Flags:
        """Whether a row's one class would be lacking, if it were held out."""
        return self.lone & (not self.multi_label)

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
