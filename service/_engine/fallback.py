"""`--llm`: the questions that the model gives up on go to an LLM, and so does a random sample."""

import asyncio
import logging
import random
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from time import perf_counter
from typing import Any
from weakref import WeakSet

from attnserve._classify.overruling import overruled
from attnserve._classify.work import Work
from attnserve._data.classes import load_classes
from attnserve._data.profile import fold_label
from attnserve._data.provenance import MODEL
from attnserve._errors import listed, quoted
from attnserve._llm.endpoint import Endpoint
from attnserve._llm.prompt import Prompt, Query
from attnserve._llm.replies import Failure
from attnserve._runtime.card import Card
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.questions import NO_LABEL, Nested
from attnserve._system.reporter import QuietReporter
from attnserve.service._engine.backlog import Backlog, Call
from attnserve.service._engine.group import Served, Task
from attnserve.service._engine.llm_limits import LimitedEndpoint, NotAsked
from attnserve.service._engine.recorder import Entry, Opinion, Recorder, entries_of
from attnserve.service._logs import log, stack_of, warn_seldom
from attnserve.service._metrics import Metrics
from attnserve.service._settings import Settings

_SHARE_OF_THE_TIMEOUT = 0.9  # by which a request's reply must be on its way

_Asking = asyncio.Task[Opinion | None]


class Fallback:
    def __init__(
        self, settings: Settings, backlog: Backlog, metrics: Metrics, recorder: Recorder | None
    ) -> None:
        self._settings, self._backlog = settings, backlog
        self._metrics, self._recorder = metrics, recorder
        self._endpoint = Endpoint(str(settings.llm), str(settings.llm_model), settings.llm_timeout)
        self._limited = LimitedEndpoint(self._endpoint, settings, metrics)
        self._listed = (
            load_classes(settings.classes, QuietReporter(), 1) if settings.classes else {}
        )
        self._descriptions = {fold_label(name): text for name, text in self._listed.items()}
        self._met = WeakSet[Predictor]()
        self._calls: set[_Asking] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._calls)

    def _meet(self, predictor: Predictor) -> None:
        """Once for each version of a model."""
        self._met.add(predictor)
        self._metrics.expect_llm_calls(predictor.name)
        if note := _note_on(predictor.card):
            message = f"Model {quoted(predictor.name)} {note}"
            log(logging.WARNING, "llm_share", message, model=predictor.name)

    def announce(self, predictors: list[Predictor]) -> None:
        for predictor in predictors:
            self._meet(predictor)
        known = {
            fold_label(x) for own in predictors for head in own.card.heads for x in head.labels
        }
        if unknown := [name for name in self._listed if fold_label(name) not in known]:
            message = (
                f"The LLM is not offered these --classes, which no model has: {listed(unknown)}."
            )
            log(logging.WARNING, "llm_classes", message)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            yield
        finally:  # what is paid for is recorded
            if self._calls:
                await asyncio.wait(self._calls, timeout=self._settings.llm_timeout)
            for call in self._calls:
                call.cancel()
            await asyncio.gather(*self._calls, return_exceptions=True)
            await self._endpoint.close()

    def task_for(self, task: Task) -> Task:
        """An untried model is unsure of every text, unless the request has its own rule."""
        if task.predictor not in self._met:
            self._meet(task.predictor)
        if task.options.min_score is None and _is_untried(task.predictor.card):
            return task._replace(options=task.options._replace(min_score=1.0))
        return task

    async def consult(self, call: Call, texts: list[str], served: Served) -> Work[None] | None:
        """And record. Returns any work that puts the LLM's answers into the served items."""
        settings, recorder, awaited = self._settings, self._recorder, dict[int, _Asking]()
        left = call.started + _SHARE_OF_THE_TIMEOUT * settings.timeout - perf_counter()
        patience = min(settings.llm_timeout, left)
        for at, entry in enumerate(entries_of(call, texts, served)):
            record_in = recorder if recorder and recorder.wants_one_of(call) else None
            sampled = bool(record_in) and random.random() < settings.llm_sample
            if (unanswered := _open_questions(entry)) or sampled:
                heads = list(range(len(entry.answers))) if sampled else unanswered
                task = self._begin(
                    self._ask(entry, heads, sampled, patience if unanswered else None, record_in)
                )
                awaited |= {at: task} if unanswered else {}
            elif record_in:
                record_in.add(entry)
        self._metrics.answers(served.results.predictor.name, "model").inc(len(texts) - len(awaited))
        if not awaited:
            return None
        with self._backlog.set_aside(call) as has_room:
            await asyncio.wait(awaited.values(), timeout=patience if has_room else 0)
        return self._overrule(
            served, {at: x.result() if x.done() else None for at, x in awaited.items()}
        )

    def _overrule(self, served: Served, opinions: dict[int, Opinion | None]) -> Work[None]:
        for at, opinion in opinions.items():
            by = "nobody"
            if opinion:
                own = served.results.part(served.start + at, served.start + at + 1)
                reply = overruled(own, opinion.labels, opinion.by)
                [served.items[at]] = yield from own.json([reply])
                each = reply.get("answers", {"": reply}).values()
                by = by if any(answer["abstain"] for answer in each) else "llm"
            self._metrics.answers(served.results.predictor.name, by).inc()

    def _begin(self, work: Coroutine[Any, Any, Opinion | None]) -> _Asking:
        """It goes on if its caller leaves, since the answer is paid for either way."""
        self._calls.add(task := asyncio.create_task(work))
        task.add_done_callback(self._calls.discard)
        return task

    async def _ask(
        self,
        entry: Entry,
        heads: list[int],
        sampled: bool,
        patience: float | None,
        record_in: Recorder | None,
    ) -> Opinion | None:
        opinion, name, metrics = None, entry.predictor.name, self._metrics
        try:
            async with self._limited.turn(patience):
                queries = self._queries(entry, heads)
                reply = await self._limited.complete(
                    prompt := Prompt([*queries.values()]), entry.text
                )
            said = prompt.said_in(reply.content)
            labels = {head: said[query.key] for head, query in queries.items() if query.key in said}
            metrics.count_llm_call(name, None if labels else "unreadable", *reply[1:])
            if not labels:
                warn_seldom("llm_unreadable", "A reply of the LLM cannot be read as a class.")
            opinion = Opinion(MODEL + self._endpoint.model, labels, sampled)
        except NotAsked as refusal:
            metrics.llm_skipped(name, refusal.reason).inc()
        except Failure as failure:
            metrics.count_llm_call(name, failure.kind)
        except Exception as error:  # whatever it is, the caller has the model's own result
            stack = stack_of(error, error.__traceback__)
            log(logging.ERROR, "llm_failed", "A call to the LLM failed.", stack=stack)
        finally:
            if record_in:
                record_in.add(entry._replace(opinion=opinion))
        return opinion

    def _queries(self, entry: Entry, heads: list[int]) -> dict[int, Query]:
        card, found = entry.predictor.card, {}
        for index, parent in (pair for pair in card.order if pair[0] in heads):
            head = card.heads[index]
            labels, under = head.labels, dict[str, Any]()
            if isinstance(question := head.question, Nested) and parent in heads:
                under = {"parent": question.parent, "children": question.children}
            elif isinstance(question, Nested) and parent is not None:
                labels = question.children[card.heads[parent].labels[_answer(entry, parent)]]
            classes = {label: self._descriptions.get(fold_label(label), "") for label in labels}
            name = head.name if head.named or card.heads[1:] else None
            found[index] = Query(classes, name, question.kind, bool(card.heads[1:]), **under)
        return found


def _answer(entry: Entry, head: int) -> int:
    return int(entry.answers[head].answer[entry.row])


def _open_questions(entry: Entry) -> list[int]:
    """Nothing is to be asked under an answer that stands and has no children."""
    found: list[int] = []
    for index, parent in entry.predictor.card.order:
        if entry.answers[index].abstain[entry.row] and (
            parent is None or parent in found or _answer(entry, index) != NO_LABEL
        ):
            found.append(index)
    return found


def _is_untried(card: Card) -> bool:
    """As a model of class names is. It has no rule for abstaining, and no figure to trust it by."""
    return not any(x.verdict or x.decision.familiarity or x.decision.min_score for x in card.heads)


def _note_on(card: Card) -> str | None:
    then = "Calibrate it with --target-accuracy"
    if _is_untried(card):
        return (
            f"has never been measured, so every text goes to the LLM. {then}, and it will answer "
            "the texts that it is sure of."
        )
    if any(head.decision.min_score for head in card.heads):
        return None
    which = (
        "unfamiliar texts" if card.heads[0].decision.familiarity else "requests with `min_score`"
    )
    return (
        f"has no target accuracy, so only {which} go to the LLM. {then}, and the texts that it is "
        "unsure of go there too."
    )
