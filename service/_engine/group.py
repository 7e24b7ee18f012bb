"""Calls that share one job, so that every step is done once for all of them, on arrays."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from attnserve._classify.job import Job
from attnserve._classify.options import Options
from attnserve._classify.results import Results
from attnserve._classify.work import Work
from attnserve._explain.job import ExplainOptions
from attnserve._runtime.predictor import Predictor
from attnserve.service._engine.backlog import Call, Lane

Render = Callable[[Job, Results], Work[list[Any]]]  # an item for each text


class Task(NamedTuple):
    """Calls with equal tasks may be grouped, but for those that want an explanation in depth."""

    predictor: Predictor
    options: Options
    in_depth: ExplainOptions | None = None

    def label_tokens(self) -> int:
        """What a text's labels cost: all are scored, and those that are shown are rendered too."""
        card, top_k = self.predictor.card, self.options.top_k
        shown = sum([min(top_k, len(x.labels)) for x in card.heads]) + 4 * self.options.similar
        return card.label_count // 32 + shown // 4


class Served(NamedTuple):
    """One call's part of its group's work."""

    items: list[Any]  # as rendered
    results: Results  # of the whole group
    start: int  # of its texts among those


class Member(NamedTuple):
    call: Call
    texts: list[str]
    render: Render
    queued_at: float
    reply: asyncio.Future[Served]


@dataclass(eq=False)
class Group:
    task: Task
    lane: Lane
    members: list[Member] = field(default_factory=list)
    owed: int = 0  # the tokens that it has still to run
    runner: asyncio.Task[None] = field(init=False)

    def waiting(self) -> list[Member]:
        return [member for member in self.members if not member.reply.done()]
