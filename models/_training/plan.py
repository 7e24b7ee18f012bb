"""Which runs a training makes, and on which rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from attnserve._errors import AttnserveError
from attnserve._system.reporter import Reporter
from attnserve.models._training.corpus import Corpus, Indices
from attnserve.models._training.split import Budget, held_out_sets, linked_groups
from attnserve.models._training.trainer import Task


@dataclass(frozen=True)
class Plan:
    """Trial runs, each scored on rows that it never saw; then perhaps a run on every row."""

    trials: list[tuple[Indices, Indices]]  # rows to learn from, rows held out
    final_rows: Indices | None
    method: str

    @property
    def learned(self) -> Indices:
        """The rows of the model that is kept."""
        return self.trials[0][0] if self.final_rows is None else self.final_rows

    @property
    def folds(self) -> list[Indices]:
        return [held_out for _, held_out in self.trials]

    def also_learning(self, more: Indices) -> Self:
        trials = [(np.concatenate([rows, more]), held_out) for rows, held_out in self.trials]
        final = None if self.final_rows is None else np.concatenate([self.final_rows, more])
        return type(self)(trials, final, self.method)


def plan_with_dev(corpus: Corpus, own: int, dev: int, reporter: Reporter) -> Plan:
    """The corpus starts with `own` training rows, and then `dev` rows to hold out."""
    twins = corpus.twins()[: own + dev]
    rows = np.flatnonzero(~np.isin(twins[:own], twins[own:]))
    if not len(rows):
        raise AttnserveError("Every training text is also in the --dev file. Give other rows.")
    if len(rows) < own:
        reporter.warn(
            f"{own - len(rows):,} training rows are left out, since --dev has their text too."
        )
    return Plan([(rows, np.arange(own, len(twins)))], None, "dev file")


def plan_with_folds(task: Task, own: int, groups: list[str] | None, budget: Budget) -> Plan:
    """It has no trial if each class has only one text or one group."""
    linked, every_row = linked_groups(task.corpus.twins()[:own], groups), np.arange(own)
    sets = held_out_sets(task.labels[:own].numpy(), linked, task.hparams.seed, budget)
    trials = [(np.setdiff1d(every_row, held_out), held_out) for held_out in sets]
    if not trials:
        return Plan([], every_row, "not measured")
    if own >= budget.large_data:
        return Plan(trials, None, "held-out rows")
    return Plan(trials, every_row, "cross-validation" if len(sets) > 1 else "held-out rows")
