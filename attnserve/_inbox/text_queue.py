"""Which text is labelled next. None is handed out twice, unless it is given back."""

from collections import deque
from collections.abc import Iterable
from itertools import chain, zip_longest

from attnserve._data.provenance import RANDOM
from attnserve._errors import AttnserveError
from attnserve._inbox import learner
from attnserve._inbox.groups import NewGroup, from_groups, unfamiliar_groups
from attnserve._inbox.inbox import Inbox
from attnserve._inbox.selection import ONE_IN, Choice, Selection

_MAX_NEW_ROWS = 30


class TextQueue:
    def __init__(self, inbox: Inbox, seed: int, review: bool, all_random: bool) -> None:
        self.seed, self.review, self._all_random = seed, review, all_random
        rows = inbox.sheet_rows()
        # Of the output's rows, and of those that were handed out since.
        self.choices = {row: Choice(row, inbox.sheet.reason(x)) for row, x in rows.items()}
        self.chosen = deque[Choice]()  # the best to label next, as far as is known
        self._first = deque(_doubted(inbox) if review else _unanswered(inbox, rows))
        self.selection = Selection(inbox, [*inbox.answered_rows(), *rows], seed)
        self._add(self.new_groups(inbox))

    def new_groups(self, inbox: Inbox) -> list[NewGroup]:
        return [] if self._all_random or self.review else unfamiliar_groups(inbox, self.seed)

    def go_on_with(self, embedded: Inbox, groups: list[NewGroup]) -> None:
        """The same inbox. Until now, its rows could only be drawn at random."""
        self.selection = Selection(embedded, self.selection.taken.nonzero()[0], self.seed)
        self._add(groups)

    def _add(self, groups: list[NewGroup]) -> None:
        for choice in from_groups(groups, self.selection, _MAX_NEW_ROWS):
            self.choices[choice.row] = choice
            self._first.append(choice.row)

    def next(self) -> int | None:
        if self._first or self.review:
            return self._first.popleft() if self._first else None
        if choice := self._chosen_or_random():
            self.choices[choice.row] = choice
        return choice.row if choice else None

    def _chosen_or_random(self) -> Choice | None:
        """If no chosen row is ready, a random one saves the wait."""
        drawn = sum(choice.reason == RANDOM for choice in self.choices.values())
        while self.chosen and not self._all_random and drawn >= (len(self.choices) + 1) // ONE_IN:
            choice = self.chosen.popleft()
            if list(self.selection.first_free([choice.row], 1)):
                return choice
        return next(iter(self.selection.random(1)), None)

    def give_back(self, rows: Iterable[int]) -> None:
        self._first = deque(dict.fromkeys([*rows, *self._first]))

    def drop(self, row: int) -> None:
        if row in self._first:
            self._first.remove(row)


def _unanswered(inbox: Inbox, rows: Iterable[int]) -> list[int]:
    """Rows that `suggest` wrote, or that were labelled for other questions and are ours."""
    first = inbox.questions[0]
    ours = (row for row in rows if first.labels_of(row) != (first.other,))
    return [row for row in ours if any(row not in own.answers for own in inbox.questions)]


def _doubted(inbox: Inbox) -> list[int]:
    if not any(answer.by_model for own in inbox.questions for answer in own.answers.values()):
        raise AttnserveError(
            "--review needs model-labelled rows, in the --output or a --labelled file."
        )
    each = (learner.Known.of(inbox, index) for index in range(len(inbox.questions)))
    in_turn = chain(*zip_longest(*(learner.doubted(inbox, known) for known in each)))
    return [row for row in dict.fromkeys(in_turn) if row is not None]
