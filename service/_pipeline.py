"""The path of a request on every route: admit, validate, tokenise, queue, run, render."""

import asyncio
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, NamedTuple, TypeVar

import orjson

from attnserve._classify.job import Job, Options, Reply
from attnserve._classify.token_columns import TokenColumns
from attnserve._explain.job import ExplainJob
from attnserve._runtime.predictor import Predictor, Window, WindowOutput
from attnserve.service._exchange import AsgiExchange, Exchange
from attnserve.service._state import State

_T = TypeVar("_T")

Answers = Iterator[tuple[Reply, Iterator[TokenColumns]]]
# Work that yields wherever it may be paused, and returns its result.
Sliced = Generator[None, None, _T]

_SLICE_SECONDS = 0.002
# Up to this many tokens, work is done at once: it takes less than a slice.
_UNSLICED_TOKENS = 1000


class Asked(NamedTuple, Generic[_T]):
    model: str | None
    texts: str | list[str]
    options: Options
    render: Callable[[Job, Answers], Sliced[_T]]
    field: str = "texts"  # what the caller named them


def finished(work: Sliced[_T]) -> _T:
    """Without a pause."""
    try:
        while True:
            next(work)
    except StopIteration as stop:
        result: _T = stop.value
        return result


class Pipeline:
    def __init__(self, state: State) -> None:
        self._state, self._admission, self.limits = state, state.admission, state.settings.limits
        self._turn = asyncio.Lock()
        # One thread: each further one would take a turn with the GIL ahead of the event loop.
        self._explaining = ThreadPoolExecutor(1, "explain")

    async def admit(self, exchange: AsgiExchange) -> bytes:
        """The request's body, if there is room for it."""
        body = await exchange.body(self.limits.body_bytes)
        self._admission.admit(exchange, body)
        return body

    async def answer(self, exchange: Exchange, asked: Asked[_T]) -> _T:
        # Validation comes before the queue, so that one bad request never fails a batch.
        job = Job(self._state.registry.get(asked.model), (), asked.options, self.limits.tokens)
        await self._in_slices(exchange, job.read(asked.texts, asked.field))
        self._admission.hold(exchange, job.token_count)
        exchange.mark("read")
        outputs = await self._infer(exchange, job.predictor, job.windows, job.token_count)
        reply = await self._in_slices(exchange, asked.render(job, job.answers(outputs)))
        self._state.metrics.count_predictions(job.predictions)
        exchange.mark("render")
        return reply

    async def explain(self, exchange: Exchange, prepare: Callable[[], ExplainJob]) -> bytes:
        in_thread = asyncio.get_running_loop().run_in_executor
        job = await in_thread(self._explaining, prepare)
        self._admission.hold(exchange, job.token_count)
        exchange.mark("read")
        # One step waits at a time, so /classify calls get their turns in between.
        for windows in job.steps():
            tokens = sum(window.size for window in windows)
            self._admission.hold(exchange, tokens, refusable=False)
            job.take(await self._infer(exchange, job.predictor, windows, tokens))
        content = await in_thread(self._explaining, lambda: orjson.dumps(job.reply()))
        self._state.metrics.count_predictions(job.predictions)
        exchange.mark("render")
        return content

    async def _infer(
        self, exchange: Exchange, predictor: Predictor, windows: list[Window], tokens: int
    ) -> list[WindowOutput]:
        done = asyncio.Event()
        ticket = self._state.batcher.submit(predictor, windows, tokens, done.set)
        try:
            await done.wait()
        finally:
            ticket.drop()
        return ticket.collect(exchange)

    async def _in_slices(self, exchange: Exchange, work: Sliced[_T]) -> _T:
        """Large requests take turns, so the loop runs one slice a pass however many there are."""
        try:
            while exchange.held_tokens <= _UNSLICED_TOKENS:
                next(work)
            while True:
                async with self._turn:
                    await asyncio.sleep(0)
                    until = time.perf_counter() + _SLICE_SECONDS
                    while time.perf_counter() < until:
                        next(work)
        except StopIteration as stop:
            result: _T = stop.value
            return result
