"""The page's open tabs. Each has texts that no other is shown, and its own steps to undo."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from attnserve._errors import AttnserveError
from attnserve._inbox.session import Session, Step

# A tab calls every few seconds, but a browser may let a hidden one do so only once a minute.
_GONE_AFTER_SECONDS = 150
_MAX_STEPS = 1000

Given = Mapping[int, Sequence[str] | None]  # labels, by the question's index


class _Done(NamedTuple):
    step: Step
    was_shown: bool  # as the tab's next text, and not from the list of answers


@dataclass
class Tab:
    rows: deque[int] = field(default_factory=deque)  # it shows the first
    done: deque[_Done] = field(default_factory=lambda: deque(maxlen=_MAX_STEPS))
    heard: float | None = None  # when, unless it has left
    calls: int = 0  # the number of the last that changed something
    refusal: AttnserveError | None = None  # of that one


class Tabs:
    """Hold the session's `lock` around every call."""

    def __init__(self, session: Session) -> None:
        self._session, self._tabs = session, defaultdict[str, Tab](Tab)

    def heard_from(self, name: str) -> Tab:
        now, tab = time.monotonic(), self._tabs[name]
        tab.heard = now
        for other in self.others(tab):
            if now - (other.heard or now) > _GONE_AFTER_SECONDS:
                self.leave(other)
        return tab

    def others(self, tab: Tab) -> list[Tab]:
        return [x for x in self._tabs.values() if x is not tab and x.heard is not None]

    def leave(self, tab: Tab) -> None:
        """Its text goes to the next tab that needs one."""
        session = self._session
        session.queue.give_back(row for row in tab.rows if not session.inbox.is_skipped(row))
        tab.rows, tab.heard = deque(), None

    def current(self, tab: Tab) -> int | None:
        if not tab.rows and (row := self._session.queue.next()) is not None:
            tab.rows.append(row)
        return tab.rows[0] if tab.rows else None

    def once(self, tab: Tab, number: int | None, change: Callable[[], None]) -> None:
        """A call whose reply was lost comes again, with the same number, and changes no more."""
        if number is None or number > tab.calls:
            try:
                change()
                tab.refusal = None
            except AttnserveError as error:
                tab.refusal = error
            tab.calls = number or tab.calls
        if tab.refusal and number in (None, tab.calls):
            raise tab.refusal

    def answer(self, tab: Tab, row: int, given: Given, seen: Given) -> None:
        """`seen` are the answers that the text had when the tab showed it."""
        session = self._session
        session.refresh()
        for index, labels in given.items():
            now = session.inbox.questions[index].labels_of(row)
            expected = (set(x) for x in (seen.get(index), labels) if x is not None)
            if now is not None and set(now) not in expected:
                raise AttnserveError(
                    f"Someone else has just answered this text: {', '.join(now) or 'no class'}. "
                    "Your answer is not saved. Give it again to replace theirs, or skip."
                )
        step = session.answer(row, given)
        tab.done.append(_Done(step, bool(tab.rows) and tab.rows[0] == row))
        for own in (tab, *self.others(tab)):
            if row in own.rows and (own is tab or row != own.rows[0]):
                own.rows.remove(row)

    def edit_class(
        self, tab: Tab, index: int, old: str | None, new: str | None, description: str | None
    ) -> None:
        tab.done.append(_Done(self._session.edit_class(index, old, new, description), False))

    def undo(self, tab: Tab) -> None:
        if not tab.done:
            return
        step, was_shown = tab.done.pop()
        self._session.undo(step)
        if step.row is not None and (
            was_shown or step.row not in self._session.inbox.answered_rows()
        ):
            tab.rows = deque(dict.fromkeys([step.row, *tab.rows]))

    def see_skipped(self, tab: Tab) -> None:
        """They come next, but for those that another tab is going through."""
        inbox, taken = self._session.inbox, {row for x in self.others(tab) for row in x.rows}
        skipped = [x for x in inbox.answered_rows() if inbox.is_skipped(x) and x not in taken]
        if not skipped:
            raise AttnserveError(
                "Another tab is going through the skipped texts, or has just done so."
            )
        tab.rows = deque(dict.fromkeys([*skipped, *tab.rows]))
