"""Calls that share one job, so that every step is done once for all of them, on arrays."""

import asyncio
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from attnserve._classify.job import Job
from attnserve._classify.options import Options
from attnserve._classify.results import Results
from attnserve._classify.work import Work
from attnserve._runtime.predictor import Predictor
from attnserve.service._engine.admission import Call


class Task(NamedTuple):
    """What is to be done with some texts. Calls with equal tasks may be grouped."""

    predictor: Predictor
    options: Options
    render: Callable[[Job, Results], Work[list[Any]]]  # an item for each text
    # Called before any inference. It may refuse, or give the tokens that `render` will infer.
    check: Callable[[Job], int] | None = None


class Member(NamedTuple):
    call: Call
    texts: list[str]
    reply: asyncio.Future[list[Any]]


class Group:
    runner: asyncio.Task[None]

    def __init__(self, task: Task, lane: int) -> None:
        self.task, self.lane = task, lane
        self.members: list[Member] = []
        self.cost = 0
        # When its texts had been read, and the seconds that it has since spent on these two.
        self.read_at = self.queue_seconds = self.infer_seconds = 0.0

    def waiting(self) -> list[Member]:
        return [member for member in self.members if not member.reply.done()]

    def shares(self) -> list[tuple[Member, int, int]]:
        """Each waiting member, with the start and end of its texts among the group's."""
        bounds = pairwise([0, *accumulate([len(member.texts) for member in self.members])])
        pairs = zip(self.members, bounds, strict=True)
        return [(member, start, end) for member, (start, end) in pairs if not member.reply.done()]
