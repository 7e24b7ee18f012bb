"""An LLM as the labeller. It has time, so it waits out an endpoint's bad spells."""

from collections.abc import Callable
from functools import partial
from time import sleep
from typing import NoReturn

from anyio.from_thread import start_blocking_portal

from attnserve._data.provenance import MODEL
from attnserve._errors import AttnserveError, quoted
from attnserve._inbox.answer_columns import Labels
from attnserve._inbox.question import InboxQuestion
from attnserve._inbox.session import Session, Step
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
        [question] = session.inbox.questions
        if len(question.labels) < 2:
            raise AttnserveError("--llm needs the classes. Give them to --classes.")
        if again:
            skipped = filter(session.inbox.is_skipped, session.inbox.sheet_rows())
            session.queue.give_back(row for row in skipped if question.answers[row].by_model)
        done = sum(x is not None or not again for x in self._own_rows(session))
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
        return self._own_rows(session).count(None)

    def _own_rows(self, session: Session) -> list[Labels]:
        [columns], records = session.inbox.sheet.columns, session.inbox.sheet.records
        return [columns.labels(x) for x in records if columns.by(x) == self._name]

    def _send(
        self, session: Session, done: int, count: int, complete: Callable[..., Completion]
    ) -> None:
        [question], unusable = session.inbox.questions, 0  # in a row
        doubtful: list[Step] = []  # the texts of the last failures in a row
        for sent in range(1, count - done + 1):
            if (row := session.queue.next()) is None:
                break
            self._reporter.progress("Labelling", done + sent - 1, count)
            prompt, text, is_doubtful = _prompt_for(question), session.inbox.texts[row], False
            try:
                reply = self._patiently(partial(complete, prompt, text)).content
                labels = self._labels_in(reply, prompt, question.other)
            except Failure as failure:
                labels, is_doubtful = [], failure.kind != "filtered"
                is_the_last = is_doubtful and len(doubtful) + 1 == _MAX_DOUBTFUL_IN_A_ROW
                if failure.kind in ("temporary", "permanent") or is_the_last:
                    for step in reversed(doubtful):  # it was not their fault after all
                        session.undo(step)
                    self._give_up(failure)
                cause = self._endpoint.described(failure)
                self._warn_once(
                    str(failure),
                    f"A text is left without a label, as is any other that gets {cause}",
                )
            step = session.answer(row, {0: labels or None}, self._name)
            doubtful = [*doubtful, step] * is_doubtful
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
            "", f"A reply is none of the classes, so its text gets no label. The first: {shown}"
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


def _prompt_for(question: InboxQuestion) -> Prompt:
    asked, descriptions = question.asked, question.classes.descriptions
    classes = {name: descriptions[name] for name in question.labels}
    return Prompt([Query(classes, asked.name if asked.flag else None, asked.kind)])
