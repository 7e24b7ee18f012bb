"""The runs of a split, with their state saved between epochs, and word of how long they take."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from attnserve._runtime.familiarity import SIGNAL_OUTPUTS, Floats, Signals
from attnserve._system.reporter import Reporter
from attnserve._train.split import Split
from attnserve._train.workspace import cached, fingerprint, resuming
from attnserve.models._fit.rows import Indices, Rows
from attnserve.models._fit.trainer import Fitted, Trainer, best_epoch

MakeTrainer = Callable[[Rows, Rows], Trainer]  # from the rows to learn, and those held out

_ESTIMATE_AFTER = 5.0  # seconds of steps


class Outcome(NamedTuple):
    keep: Callable[[], Fitted]  # trains the model to keep, unless a trial was that already
    learned: Rows
    epochs: int
    # For the split's held-out rows, from the trials: logits [rows, classes] after as many epochs.
    logits: Floats
    signals: Signals
    examined: dict[str, Floats]  # for the same rows, all that the trials gave


def fit(
    rows: Rows,
    split: Split,
    make: MakeTrainer,
    epochs: int,
    examine: Callable[[Fitted, Indices], dict[str, Floats]],
    folder: Path,
    reporter: Reporter,
) -> Outcome:
    """`examine` gives further outputs for a trial's fold, while its network is still there."""
    folds = split.folds + [split.held_out[:0]] * split.refit
    tokens = [int(rows.apart_from(fold).lengths.sum()) for fold in folds]
    progress = _Progress(reporter, epochs * sum(tokens))
    # What a run leaves is found again only by a run with just these rows and this fold.
    table = fingerprint(rows, epochs)
    keys = [fingerprint(table, fold) for fold in folds]

    def run(number: int, stop: int = epochs) -> Fitted:
        trainer = make(rows.apart_from(folds[number]), rows[folds[number]])
        if (state := folder / f"run-{keys[number]}-{stop}.safetensors").exists():
            with resuming(state):
                trainer.restore(state)
            progress.done += trainer.epochs_done * tokens[number]
        step = f"Run {number + 1} of {len(folds)}, epoch" if len(folds) > 1 else "Epoch"
        saved, scale = time.monotonic(), tokens[number] / trainer.tokens  # `make` may add rows
        for epoch in range(trainer.epochs_done + 1, stop + 1):
            trainer.train_epoch(partial(progress.advance, f"{step} {epoch} of {stop}", scale))
            is_last = epoch == stop and number == len(folds) - 1
            if is_last or time.monotonic() - saved >= trainer.seconds_between_saves:
                trainer.save(state)
                saved = time.monotonic()
        fitted = trainer.finish()
        return fitted._replace(outputs=fitted.outputs | examine(fitted, folds[number]))

    def trial(number: int) -> dict[str, Floats]:
        """Its outputs. Its large weights are dropped."""
        outputs = cached(folder / f"trial-{keys[number]}.npz", lambda: run(number).outputs)
        (folder / f"run-{keys[number]}-{epochs}.safetensors").unlink(missing_ok=True)
        progress.done = epochs * sum(tokens[: number + 1])
        return outputs

    kept = None if split.refit and split.folds else run(0)
    trials = [kept.outputs] if kept else list(map(trial, range(len(split.folds))))
    found = {name: np.concatenate([outputs[name] for outputs in trials]) for name in trials[0]}
    logits, seen = found["logits"].swapaxes(0, 1), ~split.unseen  # [scored epochs, rows, classes]
    choosing = split.folds and len(logits) > 1
    best = best_epoch(logits[:, seen], rows[split.held_out[seen]]) if choosing else -1
    stop = epochs - len(logits) + best % len(logits) + 1
    progress.total = progress.done + stop * tokens[-1]
    signals = {name: found[name] for name in SIGNAL_OUTPUTS if name in found}
    keep = (lambda: kept) if kept else partial(run, len(folds) - 1, stop)
    learned = rows.apart_from(folds[-1])
    return Outcome(keep, learned, stop, logits[best], signals, found)


class _Progress:
    """Counted in tokens."""

    def __init__(self, reporter: Reporter, total: int) -> None:
        self._reporter, self.done, self.total = reporter, 0, total
        self._started: float | None = None
        self._timed, self._estimated = 0, False

    def advance(self, step: str, scale: float, own_tokens: int) -> None:
        self.done += (tokens := round(scale * own_tokens))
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
