"""The one way from texts to a rendered answer: admit, group, tokenise, queue, infer, render."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from time import perf_counter
from typing import Any

from attnserve._classify.job import Job
from attnserve._classify.work import Work
from attnserve._errors import AttnserveError
from attnserve.service._engine.admission import Admission, Call, label_cost
from attnserve.service._engine.backlog import Backlog
from attnserve.service._engine.batcher import Batcher
from attnserve.service._engine.group import Group, Member, Task
from attnserve.service._engine.health import Health
from attnserve.service._engine.lanes import LANES, lane_for
from attnserve.service._engine.registry import Registry
from attnserve.service._metrics import Metrics
from attnserve.service._settings import Settings

_GROUP_COST = 8192  # beyond this, sharing a job saves nothing more
_IDLE_TURNS = 3  # of the loop: from a reply, until its caller's next request gets here
_FILLING_SECONDS = 0.01
_SLICE_SECONDS = 0.002
_METRICS_SECONDS = 0.05


class Engine:
    def __init__(
        self, settings: Settings, registry: Registry, inline_seconds: float = 0.002
    ) -> None:
        self.settings, self.registry = settings, registry
        self.health = Health()
        self.metrics = Metrics(registry.status)
        self.admission, self._backlog = Admission(settings), Backlog(settings)
        self.batcher = Batcher(self.health, self.metrics, settings.batch_timeout, inline_seconds)
        self._forming: dict[tuple[Task, int], Group] = {}
        self._steps = 0  # of any work, which shows whether the loop is busy
        self._turns = [asyncio.Lock() for _ in range(LANES)]

    async def answer(self, call: Call, task: Task, texts: list[str]) -> list[Any]:
        """What the task renders for each text. Cancel this to drop the work.

        The call must have been admitted, and its texts checked.
        """
        if more := len(texts) * label_cost(len(task.predictor.card.labels), task.options.top_k):
            self.admission.admit(call, call.size, more)
        call.model = task.predictor
        self._steps += 1
        lane = lane_for(call.cost)
        group = self._forming.get((task, lane))
        if group is None or group.cost + call.cost > _GROUP_COST:
            self._backlog.check_room(task.predictor, lane, call.cost)  # before any tokenising
            group = self._forming[task, lane] = Group(task, lane)
            group.runner = asyncio.create_task(self._fill_and_serve(group))
        group.members.append(member := Member(call, texts, asyncio.Future()))
        group.cost += call.cost
        try:
            return await member.reply
        except asyncio.CancelledError:
            if not group.waiting():
                self._close(group)
                group.runner.cancel()
            raise

    def _close(self, group: Group) -> None:
        if self._forming.get((group.task, group.lane)) is group:
            del self._forming[group.task, group.lane]

    async def _fill_and_serve(self, group: Group) -> None:
        """A group takes calls while the loop has other work, so on an idle one none waits."""
        until, idle_turns = perf_counter() + _FILLING_SECONDS, 0
        while idle_turns < _IDLE_TURNS and perf_counter() < until:
            steps = self._steps
            await asyncio.sleep(0)
            idle_turns = idle_turns + 1 if steps == self._steps else 0
        self._close(group)
        await self._serve(group)

    async def _serve(self, group: Group) -> None:
        try:
            with closing(self._work(group)) as work:
                await self._drive(group, work)
        except Exception as error:
            if len(group.members) == 1:
                for member in group.waiting():
                    member.reply.set_exception(error)
                return
        # One call must never fail another, so after a failure each is tried alone.
        if waiting := group.waiting():
            alone = [Group(group.task, group.lane) for _ in waiting]
            for single, member in zip(alone, waiting, strict=True):
                single.members.append(member)
            await asyncio.gather(*map(self._serve, alone))

    def _work(self, group: Group) -> Work[None]:
        task, labels = group.task, group.task.predictor.card.labels
        texts = [text for member in group.members for text in member.texts]
        job = Job(task.predictor, texts, task.options)
        yield from job.read(self._check_tokens)
        further = task.check(job) if task.check else 0
        for_labels = label_cost(len(labels), task.options.top_k)
        for member, start, end in group.shares():
            try:
                tokens = job.bounds[end] - job.bounds[start]
                self.admission.hold(member.call, tokens + (end - start) * for_labels)
            except AttnserveError as refusal:
                member.reply.set_exception(refusal)
        group.read_at = perf_counter()
        tokens = sum([window.length for window in job.windows]) + further
        with self._backlog.holding(task.predictor, max(group.lane, lane_for(further)), tokens):
            results = yield from job.run()
            rendered = yield from task.render(job, results)

        spent = (group.queue_seconds, group.infer_seconds)
        render_seconds = max(0, perf_counter() - group.read_at - sum(spent))
        for member, start, end in group.shares():
            member.call.stages = (group.read_at - member.call.started, *spent, render_seconds)
            member.reply.set_result(rendered[start:end])
        name, answers = task.predictor.name, results.answers()
        self.metrics.count_predictions(name, answers, results.coverage, results.abstain)

    def _check_tokens(self, count: int) -> None:
        if count > self.settings.max_tokens:
            raise AttnserveError(
                f"The request is over the limit of {self.settings.max_tokens:,} tokens. Send "
                "fewer or shorter texts.",
                "too_many_tokens",
            )

    async def _drive(self, group: Group, work: Work[None]) -> None:
        """In slices, which take turns: a pass of the loop runs about one for each lane.

        Short requests take no turns, or on a busy loop they would arrive faster than they leave.
        """
        seconds = _SLICE_SECONDS if group.lane else math.inf
        until = perf_counter() + seconds
        for inference in work:
            if (now := perf_counter()) < until and not inference:
                continue
            if not group.waiting():
                return
            self._steps += 1
            if inference:
                taken = await self.batcher.run(inference, group.lane)
                group.queue_seconds += taken - now
                group.infer_seconds += perf_counter() - taken
            else:
                async with self._turns[group.lane]:
                    await asyncio.sleep(0)
            self._steps += 1
            until = perf_counter() + seconds

    def check_ready(self) -> None:
        self.health.check_ready()
        if not self.registry.predictors:
            raise AttnserveError("No model is loaded: their files are gone.", "not_ready")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(self._record_metrics())]
        if self.settings.watch_seconds:
            tasks.append(asyncio.create_task(self._watch_files()))
        for task in tasks:
            task.add_done_callback(self.health.task_ended)
        self.health.running = True
        try:
            with self.batcher.watched():
                yield
        finally:
            self.health.running = False
            for task in tasks:
                task.cancel()

    async def _record_metrics(self) -> None:
        while True:
            await asyncio.sleep(_METRICS_SECONDS)
            self.metrics.flush(self.admission.held)

    async def _watch_files(self) -> None:
        # Polled, since file events are lost on network mounts and behind swapped links.
        while True:
            await asyncio.sleep(self.settings.watch_seconds)
            await asyncio.to_thread(self.registry.refresh)
