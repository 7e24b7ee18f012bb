"""What the labelling page calls. Each call names its tab, and each change has a number."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

from fastapi import APIRouter
from pydantic import BaseModel

from attnserve._errors import AttnserveError
from attnserve._inbox import views
from attnserve._inbox.session import Session
from attnserve._inbox.tabs import Tab, Tabs
from attnserve._inbox.views import View
from attnserve._system.arguments import user_errors
from attnserve._system.commands import NextStep

_LEARNS_EVERY = 5  # answers


class _Given(BaseModel):
    row: int
    answers: dict[int, list[str] | None] = {}  # as for `Session.answer`
    seen: dict[int, list[str] | None] = {}


class _ClassEdit(BaseModel):
    question: int = 0
    old: str | None = None
    new: str | None = None
    description: str | None = None


def labelling_routes(
    session: Session,
    steps: Callable[[], list[NextStep]],
    learn_soon: Callable[[], None],
    stop: Callable[[], None],
) -> APIRouter:
    router, tabs, answers_so_far = APIRouter(), Tabs(session), count(1)

    @contextmanager
    def call_from(name: str) -> Iterator[Tab]:
        with session.lock, user_errors():
            session.refresh()
            yield tabs.heard_from(name)

    def state_of(tab: Tab) -> View:
        return views.state(session, tabs, tab) | {"steps": list(map(vars, steps()))}

    def changed(name: str, number: int | None, change: Callable[[Tab], None]) -> View:
        with call_from(name) as tab:
            tabs.once(tab, number, lambda: change(tab))
            return state_of(tab)

    def check(row: int = 0, *questions: int) -> None:
        inbox = session.inbox
        if row not in range(len(inbox.texts)) or {*questions} - {*range(len(inbox.questions))}:
            raise AttnserveError("There is no such text or question. Load the page again.")

    @router.get("/state")
    def state(tab: str = "") -> View:
        with call_from(tab) as own:
            return state_of(own)

    @router.get("/text")
    def text(row: int, tab: str = "") -> View:
        with call_from(tab):
            check(row)
            return views.text(session, row)

    @router.get("/answers")
    def answers(
        search: str = "",
        question: int = 0,
        label: str | None = None,
        skipped: bool = False,
        count: int = 50,
        tab: str = "",
    ) -> View:
        with call_from(tab):
            check(0, question)
            return views.answers(session.inbox, search, question, label, skipped, count)

    @router.post("/answer")
    def answer(given: _Given, tab: str = "", number: int | None = None) -> View:
        check(given.row, *given.answers)
        found = changed(tab, number, lambda x: tabs.answer(x, given.row, given.answers, given.seen))
        if next(answers_so_far) % _LEARNS_EVERY == 0:
            learn_soon()
        return found

    @router.post("/class")
    def edit_class(edit: _ClassEdit, tab: str = "", number: int | None = None) -> View:
        check(0, edit.question)
        change = edit.question, edit.old, edit.new, edit.description
        found = changed(tab, number, lambda own: tabs.edit_class(own, *change))
        learn_soon()
        return found

    @router.post("/undo")
    def undo(tab: str = "", number: int | None = None) -> View:
        return changed(tab, number, tabs.undo)

    @router.post("/skipped")
    def see_skipped(tab: str = "", number: int | None = None) -> View:
        return changed(tab, number, tabs.see_skipped)

    @router.post("/leave")
    def leave(tab: str = "") -> None:
        with session.lock:
            tabs.leave(tabs.heard_from(tab))

    @router.post("/finish")
    def finish(tab: str = "", for_all: bool = False) -> View:
        """The server goes on for as long as another tab is open."""
        with call_from(tab) as own:
            session.inbox.sheet.sync()
            tabs.leave(own)
            if has_stopped := for_all or not tabs.others(own):
                stop()
            return state_of(own) | {"has_stopped": has_stopped}

    return router
