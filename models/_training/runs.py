"""Carrying out a plan, with its state saved between epochs, and word of how long it will take."""

import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from attnserve._errors import AttnserveError
from attnserve._system.files import write_whole
from attnserve._system.reporter import Reporter
from attnserve.models._training.corpus import Indices
from attnserve.models._training.plan import Plan
from attnserve.models._training.trainer import Task, Trainer, best_epoch, resuming

MakeTrainer = Callable[[Task, Indices, Indices], Trainer]

# The time is estimated once, after this many seconds of steps.
_ESTIMATE_AFTER = 5.0


class HeldOut(NamedTuple):
    """What the trials made of the rows that they had not learned from."""

    rows: Indices
    logits: Tensor  # [rows, classes] after as many epochs as the model that is kept
    similarity: Tensor  # [rows]


class Outcome(NamedTuple):
    trainer: Trainer  # of the model to keep
    epochs: int  # that it was trained for
    held_out: HeldOut | None


class _Progress:
    """Counted in tokens."""

    def __init__(self, reporter: Reporter, total: int) -> None:
        self._reporter, self.done, self.total = reporter, 0, total
        self._started: float | None = None
        self._timed, self._estimated = 0, False

    def advance(self, step: str, tokens: int) -> None:
        self.done += tokens
        self._reporter.progress(step, self.done, self.total)
        if self._estimated or not tokens:
            return
        if self._started is None:  # the first step is slow, and so is left out
            self._started = time.monotonic()
            return
        self._timed += tokens
        if (seconds := time.monotonic() - self._started) >= _ESTIMATE_AFTER:
            self._estimated = True
            if (left := seconds * (self.total - self.done) / self._timed) >= _ESTIMATE_AFTER:
                self._reporter.info(f"Training will take about {_duration(left)} more.")


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(10, round(seconds, -1)):.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:.1f} hours"


def run_plan(
    task: Task, plan: Plan, make_trainer: MakeTrainer, folder: Path, reporter: Reporter
) -> Outcome:
    epochs = task.hparams.epochs
    runs = [rows for rows, _ in plan.trials] + [plan.learned] * (plan.final_rows is not None)
    tokens = [int(task.corpus.lengths[rows].sum()) for rows in runs]
    progress = _Progress(reporter, epochs * sum(tokens))

    def run(number: int, held_out: Indices, stop: int) -> Trainer:
        trainer, state = make_trainer(task, runs[number - 1], held_out), _state(folder, number)
        if state.exists():
            trainer.restore(state)
            progress.done += trainer.epochs_done * tokens[number - 1]
        of_runs = f"Run {number} of {len(runs)}, epoch" if len(runs) > 1 else "Epoch"
        saved = time.monotonic()
        for epoch in range(trainer.epochs_done, stop):
            trainer.train_epoch(partial(progress.advance, f"{of_runs} {epoch + 1} of {stop}"))
            if time.monotonic() - saved >= trainer.seconds_between_saves:
                trainer.save(state)
                saved = time.monotonic()
        return trainer

    def trial(number: int, held_out: Indices) -> tuple[Tensor, Tensor]:
        """Logits [scored epochs, rows, classes], and similarity. Its large weights are dropped."""
        path = folder / f"logits-{number}.safetensors"
        if path.exists():
            progress.done += epochs * tokens[number - 1]
        else:
            trainer = run(number, held_out, epochs)
            found = {"logits": torch.stack(trainer.history), "similarity": trainer.fit_prototypes()}
            write_whole(path, safetensors.torch.save(found))
            _state(folder, number).unlink(missing_ok=True)
        with resuming(path):
            found = safetensors.torch.load(path.read_bytes())
            return found["logits"], found["similarity"]

    nothing = plan.learned[:0]
    if not plan.trials:
        return Outcome(run(1, nothing, epochs), epochs, None)
    scored = np.concatenate(plan.folds)
    if plan.final_rows is None:
        trainer = run(1, scored, epochs)
        trainer.keep_best_epoch()
        history, similarity = trainer.history, trainer.fit_prototypes()
    else:
        trials = [trial(number, rows) for number, (_, rows) in enumerate(plan.trials, 1)]
        logits, similarities = zip(*trials, strict=True)
        history, similarity = list(torch.cat(logits, dim=1)), torch.cat(similarities)
    best = best_epoch(history, task, scored)
    stop = epochs - len(history) + best + 1  # the scored epochs are the last ones
    if plan.final_rows is not None:
        progress.total = progress.done + stop * tokens[-1]
        trainer = run(len(runs), nothing, stop)
        trainer.fit_prototypes()
    return Outcome(trainer, stop, HeldOut(scored, history[best], similarity))


def _state(folder: Path, number: int) -> Path:
    return folder / f"run-{number}.safetensors"


def open_state(folder: Path, fingerprint: str, resume: bool, reporter: Reporter) -> None:
    stamp = folder / "fingerprint"
    if resume and stamp.exists():
        if stamp.read_text() != fingerprint:
            raise AttnserveError(
                "Cannot resume: the interrupted run had other data or options. Repeat them, or "
                "leave out --resume to start again."
            )
        reporter.info("Resuming the interrupted run.")
        return
    if resume:
        reporter.info("There is no interrupted run to resume. Starting from the beginning.")
    elif stamp.exists():
        reporter.info("Starting again. (--resume would have continued the interrupted run.)")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    write_whole(stamp, fingerprint.encode())
