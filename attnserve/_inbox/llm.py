"""An LLM as the labeller. It has time, so it waits out an endpoint's bad spells."""

from collections.abc import Callable
from functools import partial
from time import sleep
from typing import NoReturn

from anyio.from_thread import start_blocking_portal

from attnserve._data.provenance import MODEL
from attnserve._errors import AttnserveError, quoted
from attnserve._inbox.session import Session
from attnserve._llm.endpoint import Endpoint
from attnserve._llm.prompt import Prompt, Query
from attnserve._llm.replies import Completion, Failure
from attnserve._system.reporter import Reporter

_TIMEOUT = 120.0
_WAITS, _LONGEST_WAIT = (1, 2, 4, 8, 20, 40), 120  # in seconds. They outlast a minute's quota.
_LEARNS_EVERY = 20  # answers
_MAX_UNUSABLE_IN_A_ROW = 20
_MAX_DOUBTFUL_IN_A_ROW = 3  # failures that may be a text's or the endpoint's


class Labeller:
    def __init__(self, url: str, model: str, reporter: Reporter) -> None:
        self._endpoint, self._reporter = Endpoint(url, model, _TIMEOUT), reporter
        self._name, self._shown = MODEL + model, set[str]()

    def label(self, session: Session, count: int, again: bool) -> int:
        """Until the output has `count` rows of this model's. Returns how many have no label."""
        if len(session.classes) < 2:
            raise AttnserveError("--llm needs the classes. Give them to --classes.")
        if again:
            session.reopen_unanswered()
        done = sum(bool(x) or not again for x in self._own_rows(session))
        self._reporter.info(
            f"Sending up to {max(0, count - done):,} texts to {self._endpoint.url}, for "
            f"{self._endpoint.model}."
        )
        # In a thread, since a notebook's own has a running event loop.
        with start_blocking_portal() as portal:
            try:
                self._send(session, done, count, partial(portal.call, self._endpoint.complete))
            finally:
                portal.call(self._endpoint.close)
        return self._own_rows(session).count(())

    def _own_rows(self, session: Session) -> list[tuple[str, ...]]:
        sheet = session.inbox.sheet
        return [
            sheet.labels(x) for x in sheet.records if sheet.said(x, sheet.ours.by) == self._name
        ]

    def _send(
        self, session: Session, done: int, count: int, complete: Callable[..., Completion]
    ) -> None:
        unusable = doubtful = 0  # in a row
        for sent in range(1, count - done + 1):
            if not session.current:
                break
            self._reporter.progress("Labelling", done + sent - 1, count)
            prompt, text = _prompt_for(session), session.inbox.texts[session.current.row]
            try:
                reply = self._patiently(partial(complete, prompt, text)).content
                labels, doubtful = self._labels_in(reply, prompt, session.inbox.other), 0
            except Failure as failure:
                labels, doubtful = [], 0 if failure.kind == "filtered" else doubtful + 1
                if failure.kind in ("temporary", "permanent") or doubtful == _MAX_DOUBTFUL_IN_A_ROW:
                    for _ in range(doubtful - 1):  # it was not their fault after all
                        session.undo()
                    self._give_up(failure)
                cause = self._endpoint.described(failure)
                self._warn_once(
                    str(failure), f"A text is passed over, and so is any other that gets {cause}"
                )
            session.answer(labels, self._name)
            if (unusable := 0 if labels else unusable + 1) == _MAX_UNUSABLE_IN_A_ROW:
                raise AttnserveError(
                    f"None of the last {unusable} answers of {self._endpoint.model} was one of the "
                    "classes, so no more texts are sent. Choose another model, and add --ask-again."
                )
            if sent % _LEARNS_EVERY == 0:
                session.learn()

    def _patiently(self, call: Callable[[], Completion]) -> Completion:
        for usual in _WAITS:
            try:
                return call()
            except Failure as failure:
                seconds = usual if failure.wait is None else failure.wait
                if failure.kind != "temporary" or seconds > _LONGEST_WAIT:
                    raise
                cause = self._endpoint.described(failure)
                self._warn_once(str(failure), f"Trying again, after {cause}")
                sleep(seconds)
        return call()

    def _labels_in(self, reply: str, prompt: Prompt, other: str) -> list[str]:
        for labels in prompt.said_in(reply).values():
            return labels or [other]
        shown = quoted(self._endpoint.without_key(reply), 300)
        self._warn_once(
            "", f"This reply is none of the classes. Others like it are counted: {shown}"
        )
        return []

    def _warn_once(self, kind: str, message: str) -> None:
        if kind not in self._shown:
            self._shown.add(kind)
            self._reporter.warn(message)

    def _give_up(self, failure: Failure) -> NoReturn:
        raise AttnserveError(
            f"{self._endpoint.url} failed: {self._endpoint.described(failure)} The answers so far "
            "are kept, and the same command goes on from there.",
            "llm_failed",
        ) from None  # the cause may hold the key


def _prompt_for(session: Session) -> Prompt:
    inbox, asked = session.inbox, session.inbox.sheet.asked
    classes = {name: inbox.classes.get(name, "") for name in session.classes}
    kind = "multi" if inbox.multi_label else asked.kind
    return Prompt([Query(classes, asked.name if asked.flag else None, kind)])
