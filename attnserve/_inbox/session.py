"""What all who label share: the answers, the classes, and what is learned from them."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from attnserve._data.profile import fold_label
from attnserve._data.provenance import PERSON, is_a_model
from attnserve._errors import AttnserveError, quoted
from attnserve._inbox import learner
from attnserve._inbox.class_list import ClassList
from attnserve._inbox.inbox import Inbox
from attnserve._inbox.question import InboxQuestion
from attnserve._inbox.selection import Choice, Selection
from attnserve._inbox.sheet import Change, Written
from attnserve._inbox.text_queue import TextQueue

_AHEAD = 20  # rows that are chosen at a time


class _ClassChange(NamedTuple):
    question: InboxQuestion
    before: ClassList
    after: ClassList


class Step(NamedTuple):
    """What can be undone: a text's answers, or a change of a class."""

    row: int | None
    written: Written
    classes: list[_ClassChange]
    in_words: str = ""  # of a change of a class


class Session:
    """Hold `lock` around every call but the slow `learn` and `go_on_with`, of another thread.

    Every change is on disk before its call returns.
    """

    def __init__(self, inbox: Inbox, seed: int, review: bool = False, random: bool = False) -> None:
        self.inbox, self.lock, self._readings = inbox, threading.RLock(), inbox.sheet.readings
        self.queue = TextQueue(inbox, seed, review, random)
        self._unnoted = [own for own in inbox.questions if own.classes.listed]  # until an answer
        self.learn()

    def go_on_with(self, embedded: Inbox) -> None:
        groups = self.queue.new_groups(embedded)
        with self.lock:
            self.inbox = embedded
            self.queue.go_on_with(embedded, groups)

    def learn(self) -> None:
        """The first question decides which rows are chosen."""
        with self.lock:
            inbox, taken = self.inbox, self.queue.selection.taken.nonzero()[0]
            known = [learner.Known.of(inbox, index) for index in range(len(inbox.questions))]
        guesses = [learner.guesses(inbox, own) for own in known]
        chosen = Selection(inbox, taken, self.queue.seed).chosen(_AHEAD, known[0], guesses[0])
        estimates = [learner.estimate(inbox, own) for own in known]
        with self.lock:
            self.guesses, self.estimates = guesses, estimates
            self.queue.chosen.clear()
            self.queue.chosen += chosen

    @property
    def labelled(self) -> int:
        """How many rows of the output answer any question."""
        sheet = self.inbox.sheet
        return sum(any(own.is_answered(x) for own in sheet.columns) for x in sheet.records)

    def refresh(self, row: int | None = None) -> None:
        """After a change of this row, or one that a person may have made in the file."""
        sheet = self.inbox.sheet
        sheet.refresh()
        if self._readings != sheet.readings:
            self._read_all()
        elif row is not None:
            self.inbox.read_answers([row])

    def _read_all(self) -> None:
        self._readings = self.inbox.sheet.readings
        self.inbox.read_answers(range(len(self.inbox.texts)))

    def choice(self, row: int) -> Choice:
        reasons = (own.answers[row].reason for own in self.inbox.questions if row in own.answers)
        return self.queue.choices.get(row) or Choice(row, next(reasons, ""))

    def answer(self, row: int, given: Mapping[int, Sequence[str] | None], by: str = PERSON) -> Step:
        """By the question's index. One that is left out is skipped, and keeps any answer that it
        has. None withdraws an answer. A model never overrules a person."""
        self.refresh()
        changes, added, choice = [], [], self.choice(row)
        for index, question in enumerate(self.inbox.questions):
            typed, earlier = given.get(index), question.answers.get(row)
            labels = None if typed is None else question.checked(typed)
            is_a_persons = earlier and earlier.labels is not None and not earlier.by_model
            if earlier and (index not in given or (is_a_persons and is_a_model(by))):
                continue
            if earlier and (earlier.labels, earlier.by) == (labels, by):
                continue
            elsewhere = question.given.get(row) if earlier else None
            if labels is None and elsewhere and not elsewhere.by_model:
                raise AttnserveError(
                    "This text has its label in a --labelled file. Clear it there."
                )
            cells = question.columns.choice(self.guesses[index].labels(row), *choice[1:])
            if earlier and not earlier.is_elsewhere:  # a guess would now only echo its answer
                cells = {}
            changes.append(Change(question.columns, self.inbox.records[row] | cells, labels, by))
            if new := [x for x in labels or () if fold_label(x) not in question.spellings()]:
                added.append((question, question.classes.with_edits_of_its_file().including(new)))
        classes = [self._store(question, listed) for question, listed in added]
        step = Step(row, self.inbox.sheet.answer(changes), classes)
        while self._unnoted:
            own = self._unnoted.pop()
            own.classes.noted(self.inbox.sheet.journal, own.columns.asked)
        self.queue.drop(row)
        self.refresh(row)
        return step

    def edit_class(
        self, index: int, old: str | None, typed: str | None, description: str | None
    ) -> Step:
        """Without an `old` name it adds one, and without a `typed` one it removes that.

        A name that another class has merges the two.
        """
        self.refresh()
        question = self.inbox.questions[index]
        question.classes = classes = question.classes.with_edits_of_its_file()
        if old is not None and old not in classes.descriptions:
            raise AttnserveError(f"The class {quoted(old)} has just been renamed or removed.")
        new = None if typed is None else question.new_name(typed, old)
        is_taken = new != old and new in (*classes.descriptions, question.other)
        if old is None and (is_taken or new is None):
            raise AttnserveError(f"There is a class {quoted(new or '')} already.")
        changes, words = [], f"{'Described' if old else 'Added'} the class “{new}”"
        if old is not None and new != old:
            question.check_loss_of(old, new, is_taken)
            changes = self._relabelled(question, old, new)
            classes = classes.renaming(old, new).without(question.other)
            verb = f"Merged “{old}” into" if is_taken else f"Renamed “{old}” to"
            words = f"{verb} “{new}”" if new else f"Removed the class “{old}”"
        if new and not is_taken and (description is not None or old is None):
            clean = " ".join((description or "").encode(errors="replace").decode().split())
            classes = classes.describing(new, clean)
        stored = self._store(question, classes)
        step = Step(None, self.inbox.sheet.answer(changes), [stored], words)
        self._read_all()
        return step

    def _relabelled(self, question: InboxQuestion, old: str, new: str | None) -> list[Change]:
        """A text that loses its only label counts as skipped, and so can be seen again."""
        columns, changes = question.columns, []
        for record in self.inbox.sheet.records:
            written = columns.labels(record) or ()
            kept = [x for x in written if fold_label(question.flags.name_of(x)) != fold_label(old)]
            if len(kept) < len(written):
                # Beside other classes, one that is not ours just goes.
                is_added = new and new not in kept and not (kept and new == question.other)
                labels = (*kept, new) if new and is_added else tuple(kept)
                changes.append(
                    Change(columns, record, labels or None, columns.by(record) or PERSON)
                )
        return changes

    def _store(self, question: InboxQuestion, classes: ClassList) -> _ClassChange:
        before = question.classes
        question.classes = classes.saved(self.inbox.sheet.journal, question.columns.asked)
        return _ClassChange(question, before, question.classes)

    def undo(self, step: Step) -> None:
        """Never another's work: what has been changed since, stays."""
        self.refresh()
        sheet = self.inbox.sheet
        intact = [x for x in step.classes if x.question.classes.with_edits_of_its_file() == x.after]
        if step.row is None and not intact:
            raise AttnserveError("The classes have been changed since, so that cannot be undone.")
        if step.row is not None and not all(sheet.still_holds(*x) for x in step.written):
            raise AttnserveError(
                "That answer has been changed since, so it stays. You can find it under Answers."
            )
        for question, before, after in intact:
            self._store(question, replace(before, path=after.path))
        sheet.undo(step.written)
        if intact:
            self._read_all()
        self.refresh(step.row)
