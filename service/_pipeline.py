"""The path of a request: validate, tokenise, queue, run, render."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import TypeVar

import orjson
from fastapi import Request
from starlette.requests import ClientDisconnect

from attnserve._explanation import Depth, ExplainJob
from attnserve._job import Job, Options
from attnserve._network import WindowOutput
from attnserve.service._batcher import Batcher
from attnserve.service._registry import Registry
from attnserve.service._requests import parse_classify, parse_explain, read_body
from attnserve.service._schemas import OneText
from attnserve.service._settings import Limits

_T = TypeVar("_T")

# Up to this size, handing a body to a thread would cost about as much as the work itself.
_INLINE_BYTES = 4096


class Pipeline:
    def __init__(self, registry: Registry, limits: Limits) -> None:
        self._registry, self._limits = registry, limits
        self._batcher = Batcher(limits.queued_tokens)
        # One thread: each further one would take a turn with the GIL ahead of the event loop.
        self._large_work = ThreadPoolExecutor(1, "large-requests")
        self.ready = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        batching = asyncio.create_task(self._batcher.run())
        self.ready = True
        try:
            yield
        finally:
            self.ready = False
            batching.cancel()
            self._large_work.shutdown(cancel_futures=True)

    async def classify(self, request: Request) -> bytes:
        body = await read_body(request, self._limits.body_bytes)
        large = len(body) > _INLINE_BYTES
        # Validation comes before the queue, so that one bad request never fails a batch.
        job, single = await self._compute(large, lambda: self._prepare(body))
        outputs = await _while_connected(request, self._batcher.submit(job.network, job.windows))
        return await self._compute(large, lambda: _render(job, outputs, single))

    async def explain(self, request: Request) -> bytes:
        body = await read_body(request, self._limits.body_bytes)
        job = await self._compute(True, lambda: self._prepare_explain(body))

        async def run_steps() -> None:
            # One step waits at a time, so /classify calls get their turns in between.
            for windows in job.steps():
                job.take(await self._batcher.submit(job.network, windows))

        await _while_connected(request, run_steps())
        return await self._compute(True, lambda: orjson.dumps(job.reply()))

    def _prepare_explain(self, body: bytearray) -> ExplainJob:
        asked = parse_explain(body, self._limits)
        return ExplainJob(
            self._registry.get(asked.model),
            asked.text,
            Options(asked.top_k, True, asked.target, asked.versus),
            Depth(asked.phrases, asked.occlusion, asked.matrices),
            self._limits.tokens,
        )

    def _prepare(self, body: bytearray) -> tuple[Job, bool]:
        asked = parse_classify(body, self._limits)
        job = Job(
            self._registry.get(asked.model),
            asked.text if isinstance(asked, OneText) else asked.texts,
            Options(asked.top_k, asked.explain, asked.target, asked.versus),
            self._limits.tokens,
        )
        return job, isinstance(asked, OneText)

    async def _compute(self, large: bool, work: Callable[[], _T]) -> _T:
        if large:
            return await asyncio.get_running_loop().run_in_executor(self._large_work, work)
        return work()


async def _while_connected(request: Request, work: Awaitable[_T]) -> _T:
    # The body has been read, so the only message still to come is the disconnect.
    gone, outcome = asyncio.ensure_future(request.receive()), asyncio.ensure_future(work)
    try:
        await asyncio.wait((outcome, gone), return_when=asyncio.FIRST_COMPLETED)
        if not outcome.done():
            raise ClientDisconnect
        return outcome.result()
    finally:
        gone.cancel()
        outcome.cancel()


def _render(job: Job, outputs: list[WindowOutput], single: bool) -> bytes:
    results = job.results(outputs)
    if single:
        return orjson.dumps(results[0])
    return orjson.dumps(
        {"model": job.network.name, "version": job.network.version, "results": results}
    )
