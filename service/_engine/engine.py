"""The one way from texts to a rendered answer: admit, group, tokenise, infer, render.

Calls gather in a group while it waits for its turn. So a lone one is never delayed, and batches
grow by themselves under load.
"""

import asyncio
import math
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial
from itertools import accumulate, groupby, pairwise
from time import perf_counter
from typing import Any

from attnserve._classify.job import Job
from attnserve._classify.results import Results
from attnserve._classify.work import Inference, Work
from attnserve._errors import AttnserveError, first_line
from attnserve._explain.job import check_explainable
from attnserve._runtime.predictor import Predictor
from attnserve._text.windows import Window
from attnserve.service._engine.backlog import Backlog, Call, Lane, observe_pace, queue_full
from attnserve.service._engine.group import Group, Member, Render, Served, Task
from attnserve.service._engine.health import Health, InferenceError
from attnserve.service._engine.recorder import Recorder, entries_of
from attnserve.service._engine.registry import Registry
from attnserve.service._metrics import Metrics
from attnserve.service._settings import Settings

_GROUP_TOKENS, _GROUP_SECONDS = 8192, 0.25  # beyond either, sharing a job saves nothing more
_SLICE_SECONDS, _THREAD_SECONDS = 0.002, 0.02  # of work without a pause, on the loop and beside it
# A briefer batch runs on the loop. Without a spare core, a thread would only take turns with that.
_INLINE_SECONDS = 0.002
_IDLE_PASSES = 3
_SECONDS_TO_FORESEE = 2.0  # of inference, after which its end is known well enough to give it up
# For so long after a job, the pace may be up to so many times that of a request alone.
_BUSY_SECONDS, _SLOWING_BY_TRAFFIC = 1.0, 2
_UNDERESTIMATE = 8  # the most by which a size in bytes misjudges the tokens


def _as_json(_: Job, results: Results) -> Work[list[bytes]]:
    return results.json()


class Engine:
    def __init__(
        self,
        settings: Settings,
        registry: Registry,
        has_spare_core: bool = True,
        metrics: Metrics | None = None,
    ) -> None:
        self.settings, self.registry = settings, registry
        self.health = Health(settings.batch_timeout)
        self.metrics = metrics or Metrics(registry.status)
        # Where inference runs beside the loop, a lane's second job is read meanwhile.
        overlaps = has_spare_core or registry.device == "cuda"
        self.backlog = Backlog(settings, turns=1 + overlaps)
        self.inline_seconds = _INLINE_SECONDS if has_spare_core else 10 * _INLINE_SECONDS
        # A GPU has memory for one batch a model. On a CPU, the system shares it out between lanes.
        self._threads = ThreadPoolExecutor(1 if registry.device == "cuda" else 64, "inference")
        self._forming: dict[tuple[Task, Lane], Group] = {}
        self._running, self._worked_at = 0, -math.inf
        self._recorder = self._fallback = None
        if settings.record:
            self._recorder = Recorder(settings.record, settings, self.metrics)
        if settings.llm:
            from attnserve.service._engine.fallback import Fallback  # late: it needs an extra

            self._fallback = Fallback(settings, self.backlog, self.metrics, self._recorder)
            self._fallback.announce(list(registry.predictors.values()))

    async def answer(self, call: Call, task: Task, texts: list[str], render: Render) -> list[Any]:
        """What `render` makes of each of these checked texts. Cancel this to drop the work."""
        served = await self._served(call, task, texts, render)
        if self._recorder:
            for entry in entries_of(call, texts, served):
                if self._recorder.wants_one_of(call):
                    self._recorder.add(entry)
        return served.items

    async def classify(self, call: Call, task: Task, texts: list[str]) -> list[bytes]:
        """Each text's result as JSON. Any LLM answers where the model abstains."""
        if not self._fallback:
            return await self.answer(call, task, texts, _as_json)
        served = await self._served(call, self._fallback.task_for(task), texts, _as_json)
        if work := await self._fallback.consult(call, texts, served):
            await self._drive(work)
        return served.items

    async def _served(self, call: Call, task: Task, texts: list[str], render: Render) -> Served:
        predictor = call.model = task.predictor
        # By its size, since a refusal must cost far less than tokenising would.
        tokens = min(call.size // 4, self.settings.max_tokens) + len(texts) * task.label_tokens()
        self.backlog.hold(call, tokens)
        if task.in_depth and task.in_depth.occlusion:
            tokens *= min(tokens, predictor.window)
        if _UNDERESTIMATE * tokens * predictor.pace > self.settings.timeout:
            # What can never be done in time must not be told to try again, so this comes first.
            await self._drive(self._read(task, Job(predictor, texts, task.options)))
        key = task, self.backlog.lane_for(predictor, tokens)
        group, room = self._forming.get(key), min(_GROUP_TOKENS, _GROUP_SECONDS / predictor.pace)
        if group is None or task.in_depth or group.owed + tokens > room:
            group = self._forming[key] = Group(*key)
            group.runner = asyncio.create_task(self._serve(group))
        self._owe(group, group.owed + tokens)
        group.members.append(
            member := Member(call, texts, render, perf_counter(), asyncio.Future())
        )
        try:
            return await member.reply
        except asyncio.CancelledError:
            if not group.waiting():
                self._close(group)
                self._owe(group, 0)
                group.runner.cancel()
            raise

    def _owe(self, group: Group, tokens: int) -> None:
        self.backlog.owe(group.lane, tokens - group.owed)
        group.owed = tokens

    def _close(self, group: Group) -> None:
        if self._forming.get(key := (group.task, group.lane)) is group:
            del self._forming[key]

    async def _serve(self, group: Group) -> None:
        try:
            # The pace only foresees the wait. This holds the promise where it is wrong.
            async with asyncio.timeout(self.settings.max_wait):
                await group.lane.acquire()
        except TimeoutError:
            for member in group.waiting():
                member.reply.set_exception(queue_full())
        else:
            self._running += 1
            try:
                await self._fill(group)
                self._close(group)
                await self._run(group, group.waiting())
            finally:
                self._running -= 1
                group.lane.release()
        finally:
            self._close(group)
            self._owe(group, 0)

    async def _fill(self, group: Group) -> None:
        """While calls keep coming. One takes a few passes of the loop from its socket to here."""
        idle_passes = 0
        while idle_passes < _IDLE_PASSES:
            size = len(group.members)
            await asyncio.sleep(0)
            idle_passes = idle_passes + 1 if size == len(group.members) else 0

    async def _run(self, group: Group, members: list[Member]) -> None:
        try:
            await self._drive(self._work(group, members), group)
        except Exception as error:
            # One call must never fail another, so after a failure each is tried alone.
            for member in members:
                if len(members) > 1 and not member.reply.done():
                    await self._run(group, [member])
                elif not member.reply.done():
                    member.reply.set_exception(error)

    def _read(self, task: Task, job: Job) -> Work[int]:
        """Returns the tokens that are to be run."""
        check = partial(self._check_size, task.predictor)
        yield from job.read(check)
        tokens = job.positions + (check_explainable(job, task.in_depth) if task.in_depth else 0)
        check(0, tokens)
        if (seconds := tokens * task.predictor.pace) > self.settings.timeout:
            raise self._too_slow(task.predictor, seconds, for_now=True)
        return tokens

    def _check_size(self, predictor: Predictor, tokens: int, to_run: int) -> None:
        if tokens > (limit := self.settings.max_tokens):
            message = f"The request is over the limit of {limit:,} tokens."
            raise AttnserveError(f"{message} Send fewer or shorter texts.", "too_many_tokens")
        slowing = _SLOWING_BY_TRAFFIC if perf_counter() - self._worked_at < _BUSY_SECONDS else 1
        if (seconds := max(tokens, to_run) * predictor.pace) > slowing * self.settings.timeout:
            raise self._too_slow(predictor, seconds, for_now=False)

    def _too_slow(self, predictor: Predictor, seconds: float, for_now: bool) -> AttnserveError:
        if for_now:
            return AttnserveError(
                f"The server is too busy to finish this request within {self.settings.timeout:g} "
                "seconds. Try again later, or send less.",
                "queue_full",
            )
        return AttnserveError(
            f"{predictor.name} would need at least {seconds:,.1f} seconds for this request, "
            f"and the limit is {self.settings.timeout:g}. Send fewer or shorter texts.",
            "too_much_work",
        )

    def _work(self, group: Group, members: list[Member]) -> Work[None]:
        task, began, sharers = group.task, perf_counter(), self._running
        texts, for_labels = [text for x in members for text in x.texts], task.label_tokens()
        job = Job(task.predictor, texts, task.options)
        tokens = (yield from self._read(task, job)) + len(texts) * for_labels
        self._owe(group, tokens)
        spans = list(pairwise([0, *accumulate([len(member.texts) for member in members])]))
        for member, (start, end) in zip(members, spans, strict=True):
            if not member.reply.done():
                own = job.bounds[end] - job.bounds[start] + (end - start) * for_labels
                self.backlog.hold(member.call, own)
        read, planned = perf_counter(), job.positions
        results = yield from job.run()
        tokens += job.positions - planned  # of the quotes that had to be read
        inferred, items = perf_counter(), []
        for render, run in groupby(zip(members, spans, strict=True), lambda x: x[0].render):
            alike = [span for _, span in run]
            items += yield from render(job, results.part(alike[0][0], alike[-1][1]))
        done = self._worked_at = perf_counter()
        for member, (start, end) in zip(members, spans, strict=True):
            if not member.reply.done():
                reading = member.queued_at - member.call.started + read - began
                waiting = began - member.queued_at
                member.call.stages = (reading, waiting, inferred - read, done - inferred)
                member.reply.set_result(Served(items[start:end], results, start))
        self.metrics.count_predictions(results)
        observe_pace(task.predictor, tokens, (done - began) / max(sharers, self._running))

    async def _drive(self, work: Work[Any], group: Group | None = None) -> None:
        """In slices, between which probes and the other lanes have the loop."""
        until = perf_counter() + _SLICE_SECONDS
        with closing(work):
            for inference in work:
                if inference and group:
                    await self._infer(inference, group)
                if perf_counter() > until:
                    await asyncio.sleep(0)
                    until = perf_counter() + _SLICE_SECONDS

    async def _infer(self, inference: Inference, group: Group) -> None:
        predictor, left = inference.predictor, sum([x.length for x in inference.windows])
        self._owe(group, max(group.owed, left))
        step = partial(self._run_batches, predictor, inference.batches())
        brief = predictor.pace * min(left, predictor.batching.tokens) < self.inline_seconds
        began, total, is_alone = perf_counter(), left, True
        while left:
            if brief and predictor.device == "cpu":  # a GPU may stall at any time
                tokens = step(_SLICE_SECONDS)
                if tokens < left:
                    await asyncio.sleep(0)
            else:
                loop = asyncio.get_running_loop()
                tokens = await loop.run_in_executor(self._threads, step, _THREAD_SECONDS)
            self._owe(group, max(1, group.owed - tokens))
            left, is_alone = left - tokens, is_alone and self._running == 1
            if left and (spent := perf_counter() - began) > _SECONDS_TO_FORESEE:
                self._check_in_time(group, spent * left / (total - left), is_alone)

    def _check_in_time(self, group: Group, seconds: float, is_alone: bool) -> None:
        """Work that was accepted by its own cost may get only a part of the core."""
        arrived = max([member.call.started for member in group.members])
        if (needed := perf_counter() + seconds - arrived) > self.settings.timeout:
            raise self._too_slow(group.task.predictor, needed, for_now=not is_alone)

    def _run_batches(
        self, predictor: Predictor, batches: Iterator[list[Window]], seconds: float
    ) -> int:
        """For about so long. Returns their tokens."""
        tokens, until = 0, perf_counter() + seconds
        try:
            with self.health.watching():
                for batch in batches:
                    tokens += (own := sum([window.length for window in batch]))
                    self.metrics.batch_windows.observe(len(batch))
                    self.metrics.batch_tokens.observe(own)
                    if perf_counter() > until:
                        break
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            self.metrics.batch_failures.inc()
            self.health.check_device(predictor)
            raise InferenceError(first_line(error)) from None
        return tokens

    async def _show_backlog(self) -> None:
        while True:  # since a scrape may reach another worker
            self.metrics.queued_tokens.set(self.backlog.held)
            await asyncio.sleep(0.1)

    @property
    def has_work_after_replies(self) -> bool:
        """Whether texts are still to be recorded, or the LLM is still asked about a sample."""
        return any(part and part.is_busy for part in (self._recorder, self._fallback))

    def check_ready(self) -> None:
        self.health.check_ready()
        if not self.registry.predictors:
            raise AttnserveError("No model is loaded: their files are gone.", "not_ready")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        chores = [self._show_backlog()]
        if self.settings.watch_seconds:
            chores.append(self.registry.keep_up(self.settings.watch_seconds))
        async with AsyncExitStack() as stack:
            stack.callback(self._threads.shutdown, wait=False)
            for part in (self._recorder, self._fallback):
                if part:
                    await stack.enter_async_context(part.running())
            with self.health.serving(list(map(asyncio.create_task, chores))):
                yield
