"""One question that is being labelled: its classes, and the answers so far."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from attnserve._data.asked import Asked
from attnserve._data.classes import MAX_CLASSES, MAX_NAME
from attnserve._data.profile import fold_label
from attnserve._data.provenance import PERSON, is_a_model
from attnserve._data.relabelling import Relabelling
from attnserve._errors import AttnserveError, listed, quoted
from attnserve._inbox.answer_columns import AnswerColumns, Labels
from attnserve._inbox.class_list import ClassList
from attnserve._inbox.layout import Record
from attnserve._inbox.proposals import Proposal
from attnserve._inbox.sheet import Sheet
from attnserve._runtime.card import Head
from attnserve._runtime.questions import Nested, number_in


@dataclass(frozen=True)
class Answer:
    labels: Labels  # None for a row that was skipped
    reason: str
    by: str = PERSON
    is_elsewhere: bool = False  # in a --labelled file

    @property
    def by_model(self) -> bool:
        return is_a_model(self.by)


@dataclass
class InboxQuestion:
    columns: AnswerColumns
    classes: ClassList
    other: str  # the label of a text that is not ours
    flags: Relabelling  # --rename and --remove
    head: Head | None  # a given model's
    # By row, and under the names that they had before any change in the page.
    given: dict[int, Answer]  # by the --labelled files
    proposals: dict[int, Proposal]
    in_files: set[str]  # the labels as those files write them
    in_model: set[str]  # the classes of the model that would be taught, as far as they are known
    answers: dict[int, Answer] = field(default_factory=dict)  # as they stand today

    @property
    def name(self) -> str:
        return self.columns.asked.name

    @property
    def multi_label(self) -> bool:
        return self.columns.multi_label

    @property
    def asked(self) -> Asked:
        """With the levels' names of today."""
        asked = self.columns.asked
        levels = dict.fromkeys(map(self.name_today, asked.levels))
        return replace(asked, levels=tuple(x for x in levels if x and x != self.other))

    @property
    def labels(self) -> list[str]:
        """Levels from the lowest up, and other classes in the order in which they came."""
        names = list(self.classes.descriptions)
        return self.asked.in_order(names) if self.columns.asked.kind == "ordered" else names

    def name_today(self, label: str) -> str | None:
        """Of one as it is written outside the output. None if it was removed."""
        name = self.flags.name_of(label)
        return None if self.flags.removes(name) else self.classes.name_of(name)

    def spellings(self) -> dict[str, str]:
        return {fold_label(name): name for name in (*self.classes.descriptions, self.other)}

    def read(self, sheet: Sheet, rows: Mapping[int, Record]) -> None:
        """These rows' answers anew: the output's, unless a person's in another file counts more."""
        spellings = self.spellings()

        def spelled(names: Iterable[str | None]) -> Labels:
            found = [spellings.setdefault(fold_label(x), x) for x in names if x]
            return tuple(dict.fromkeys(found)) if found or self.multi_label else None

        for row, like in rows.items():
            found = sheet.rows_like(like) or [{}]
            record = next((x for x in found[::-1] if self.columns.labels(x) is not None), found[0])
            if answer := self.given.get(row):
                labels = spelled(map(self.classes.name_of, answer.labels or ()))
                answer = None if labels is None else replace(answer, labels=labels)
            written, by = self.columns.labels(record), self.columns.by(record)
            yields = answer and not answer.by_model and (is_a_model(by) or written is None)
            if (by or written is not None) and not yields:
                names = map(self.flags.name_of, written or ())
                labels = spelled(x for x in names if not self.flags.removes(x))
                labels = None if written is None else labels
                answer = Answer(labels, sheet.reason(record), by or PERSON)
            self.answers.pop(row, None)
            self.answers |= {row: answer} if answer else {}
        self.classes = self.classes.including(x for x in spellings.values() if x != self.other)

    def labels_of(self, row: int) -> Labels:
        return answer.labels if (answer := self.answers.get(row)) else None

    def counts(self) -> Counter[str]:
        return Counter(x for answer in self.answers.values() for x in answer.labels or ())

    def proposal(self, row: int) -> Proposal | None:
        """What a person may confirm: an LLM's label here, or else what the pool says."""
        answer = self.answers.get(row)
        if answer and answer.labels is not None:
            return Proposal(answer.labels, answer.by.partition(":")[2]) if answer.by_model else None
        if not (found := self.proposals.get(row)):
            return None
        former, known = self.head.former_labels if self.head else {}, self.spellings()
        names = (self.name_today(former.get(x) or x) or "" for x in found.labels)
        labels = tuple(dict.fromkeys(known.get(fold_label(name), "") for name in names))
        fits = all(labels) and (self.multi_label or len(labels) == 1)
        return found._replace(labels=labels) if fits else None

    def children(self, parent: "InboxQuestion") -> dict[str, list[str]]:
        """By the parent question's label: those of this one that have been seen under it."""
        found = defaultdict[str | None, set[str | None]](set)
        outside = {
            (over.labels[0], own.labels[0])
            for row, own in self.proposals.items()
            if (over := parent.proposals.get(row)) and over.llm == own.llm
        }
        if self.head and isinstance(self.head.question, Nested):
            outside = {(x, y) for x, own in self.head.question.children.items() for y in own}
        for above, label in outside:
            found[parent.name_today(above)].add(self.name_today(label))
        for row, answer in self.answers.items():
            for above in parent.labels_of(row) or ():
                found[above].update(answer.labels or ())
        return {x: [y for y in self.labels if y in own] for x, own in found.items() if x}

    def checked(self, typed: Iterable[str]) -> tuple[str, ...]:
        """An answer's labels. A tab may still show the name that another has just changed."""
        found = []
        for label in typed:
            if (name := self.classes.name_of(label)) is None:
                raise AttnserveError(
                    f"The class {quoted(label)} was removed. Choose another, or add it again under "
                    "Classes."
                )
            found.append(self.new_name(name))
        labels = tuple({fold_label(name): name for name in found}.values())
        if len(labels) != 1 and not self.multi_label:
            raise AttnserveError("A text has one label, unless --multi-label is given.")
        if len(labels) > 1 and self.other in labels:
            raise AttnserveError("A text that is not ours can have no class.")
        return labels

    def check_loss_of(self, old: str, new: str | None, is_a_merge: bool) -> None:
        """Levels must keep their order."""
        levels = self.labels
        if self.asked.kind != "ordered" or (new and not is_a_merge):
            return
        if self.asked.levels and len(levels) <= 2:
            raise AttnserveError("A question needs at least two levels.")
        if new and new in levels and abs(levels.index(new) - levels.index(old)) > 1:
            raise AttnserveError("Only levels that are next to each other can be merged.")

    def new_name(self, typed: str, instead_of: str | None = None) -> str:
        """A name for a class: one that is there in another spelling, or a new one that will do."""
        name, asked = " ".join(typed.encode(errors="replace").decode().split()), self.asked
        if (known := self.spellings().get(fold_label(name))) and known != instead_of:
            return known
        if not 0 < len(name) <= MAX_NAME:
            raise AttnserveError(f"A class's name must have from 1 to {MAX_NAME} characters.")
        if len(self.classes.descriptions) >= MAX_CLASSES and not instead_of:
            raise AttnserveError(f"A question can have at most {MAX_CLASSES:,} classes.")
        if asked.levels and (not instead_of or "," in name):
            raise AttnserveError(
                f"The levels are {listed(list(asked.levels))}. Another needs its place in "
                "--question, and no name can have a comma."
            )
        if asked.kind == "ordered" and not asked.levels and number_in(name) is None:
            raise AttnserveError(f"The levels of {quoted(asked.name)} are numbers. Give one.")
        outside = {*self.in_files, *self.in_model, *self.columns.asked.levels}
        now = self.classes.renamed.get(key := fold_label(name))
        if self.flags.name_of(name) != name or self.flags.removes(name):
            raise AttnserveError(f"--rename or --remove takes {quoted(name)} away. Choose another.")
        if now and now != instead_of and key in map(fold_label, outside):
            raise AttnserveError(
                f"{quoted(name)} is now called {quoted(now)}, and your model or your other files "
                "still use the old name. Choose another."
            )
        return name
