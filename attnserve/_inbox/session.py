"""Labelling a row at a time. Every answer is on disk before the next row is shown."""

import threading
from collections import deque
from typing import NamedTuple

from attnserve._data.profile import fold_label
from attnserve._data.provenance import PERSON, RANDOM
from attnserve._errors import AttnserveError, listed
from attnserve._inbox import learner
from attnserve._inbox.groups import NewGroup, from_groups, unfamiliar_groups
from attnserve._inbox.inbox import Answer, Inbox
from attnserve._inbox.journal import Entry
from attnserve._inbox.selection import ONE_IN, Choice, Selection

_AHEAD = 20  # rows that are chosen at a time
_MAX_NEW_ROWS, _MAX_LABEL = 30, 80


class _Step(NamedTuple):
    """What an answer replaced."""

    choice: Choice
    answer: Answer | None
    entry: Entry | None


class Session:
    """Hold `lock` around every call but the slow `learn` and `go_on_with`, of another thread."""

    def __init__(self, inbox: Inbox, seed: int, review: bool = False, random: bool = False) -> None:
        self._all_random = random
        self.inbox, self.answers, self.lock = inbox, dict(inbox.answers), threading.RLock()
        self._seed, self._review, self._sheet_rows = seed, review, dict(inbox.sheet_rows)
        self._selection = Selection(inbox, [*self.answers, *self._sheet_rows], seed)
        self._undone: list[_Step] = []
        self._chosen: deque[Choice] = deque()
        self._first = deque(self._doubted() if review else self._left_over())
        self.current: Choice | None = None
        self.learn()
        self.current = self._next()

    def _doubted(self) -> list[Choice]:
        if not any(answer.by_model for answer in self.answers.values()):
            raise AttnserveError(
                "--review needs model-labelled rows, in the --output or a --labelled file."
            )
        return [
            Choice(x, self.answers[x].reason) for x in learner.doubted(self.inbox, self.answers)
        ]

    def _left_over(self) -> list[Choice]:
        """Rows that `suggest` wrote to this file, and then those of any new groups."""
        waiting = {row: why for row, why in self._sheet_rows.items() if row not in self.answers}
        new = from_groups(self._groups(self.inbox), self._selection, _MAX_NEW_ROWS)
        return [*map(Choice, waiting, waiting.values()), *new]

    def _groups(self, inbox: Inbox) -> list[NewGroup]:
        return [] if self._all_random else unfamiliar_groups(inbox, self._seed)

    def go_on_with(self, embedded: Inbox) -> None:
        """The same inbox. Until now, its rows could only be drawn at random."""
        groups = self._groups(embedded)
        with self.lock:
            taken = self._selection.taken.nonzero()[0]
            self.inbox, self._selection = embedded, Selection(embedded, taken, self._seed)
            self._first += from_groups(groups, self._selection, _MAX_NEW_ROWS)

    def reopen_unanswered(self) -> None:
        """The rows that an LLM left without a label come first again."""
        rows = [
            row for row, answer in self.answers.items() if answer.by_model and not answer.labels
        ]
        self._first.extendleft([self.current] if self.current else [])
        self._first.extendleft(Choice(row, self.answers.pop(row).reason) for row in reversed(rows))
        self.current = self._next()

    def learn(self) -> None:
        with self.lock:
            answers, taken = dict(self.answers), self._selection.taken.nonzero()[0]
        guesses = learner.guesses(self.inbox, answers)
        chosen = Selection(self.inbox, taken, self._seed).chosen(_AHEAD, answers, guesses)
        estimate = learner.estimate(self.inbox, answers)
        with self.lock:
            self.guesses, self._chosen, self.estimate = guesses, deque(chosen), estimate

    def _next(self) -> Choice | None:
        """If no chosen row is ready, a random one saves the wait."""
        if self._first or self._review:
            return self._first.popleft() if self._first else None
        own = [self.answers[row] for row in self._sheet_rows if row in self.answers]
        drawn = sum(answer.reason == RANDOM for answer in own)
        while self._chosen and not self._all_random and drawn >= (len(own) + 1) // ONE_IN:
            choice = self._chosen.popleft()
            if list(self._selection.first_free([choice.row], 1)):
                return choice
        return next(iter(self._selection.random(1)), None)

    @property
    def classes(self) -> list[str]:
        given = (label for answer in self.answers.values() for label in answer.labels)
        return self.inbox.sheet.asked.in_order({*self.inbox.classes, *given} - {self.inbox.other})

    @property
    def can_undo(self) -> bool:
        return bool(self._undone)

    @property
    def labelled(self) -> int:
        """In the output."""
        sheet = self.inbox.sheet
        return sum(bool(sheet.said(x, sheet.ours.label)) for x in sheet.records)

    def answer(self, labels: list[str], by: str = PERSON) -> None:
        """Of the current row. With no label it is skipped, and keeps any that it has."""
        assert self.current
        (row, reason, group), sheet = self.current, self.inbox.sheet
        labels, earlier, entry = self._spelled(labels), self.answers.get(row), None
        if labels or not earlier:
            ours = sheet.choice(self.guesses.labels(row), reason, group)
            entry = sheet.answer(self.inbox.records[row] | ours, labels, by)
            self.answers[row] = Answer(tuple(labels), reason, by != PERSON)
            self._sheet_rows[row] = reason
        self._undone = [*self._undone[-100:], _Step(self.current, earlier, entry)]
        self.current = self._next()

    def _spelled(self, labels: list[str]) -> list[str]:
        known = {fold_label(name): name for name in (*self.classes, self.inbox.other)}
        typed = [" ".join(label.encode(errors="replace").decode().split()) for label in labels]
        found = list(dict.fromkeys(known.get(fold_label(label), label) for label in typed))
        if any(not 0 < len(x) <= _MAX_LABEL for x in found if x not in known.values()):
            raise AttnserveError(f"A class's name must have from 1 to {_MAX_LABEL} characters.")
        levels = self.inbox.sheet.asked.levels
        if levels and not {*levels, self.inbox.other}.issuperset(found):
            raise AttnserveError(f"The levels are {listed(list(levels))}. Choose one of those.")
        if len(found) > 1 and not self.inbox.multi_label:
            raise AttnserveError("A text has one label, unless --multi-label is given.")
        return found

    def undo(self) -> None:
        step = self._undone[-1]
        if step.entry:
            self.inbox.sheet.undo(step.entry)
        self._undone.pop()
        self._first.extendleft([self.current] if self.current else [])
        self.current = step.choice
        self.answers.pop(step.choice.row, None)
        self.answers |= {step.choice.row: step.answer} if step.answer else {}
