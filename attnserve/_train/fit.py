"""The runs of a split, with their state saved between epochs, and word of how long they take."""

import operator
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from attnserve._runtime.familiarity import Floats
from attnserve._system.reporter import Reporter
from attnserve._train.split import Split
from attnserve._train.workspace import cached, fingerprint, resuming
from attnserve.models._fit.rows import Indices, Rows
from attnserve.models._fit.trainer import Fitted, Found, Trainer, at_share, best_epoch, losses_of
from attnserve.models._hyperparameters import Hyperparameters

MakeTrainer = Callable[[Rows, Rows], Trainer]  # from the rows to learn, and those held out

_ESTIMATE_AFTER = 3.0  # seconds of steps
_MAX_EXPORT_SECONDS = 25  # the pace of a few tiny steps would predict far more


class Outcome(NamedTuple):
    keep: Callable[[], Fitted]  # trains the model to keep, unless a trial was that already
    hparams: Hyperparameters
    learned: Rows
    epochs: int
    shares: list[float]  # of each head's linear path
    found: Found  # by the trials, for the split's held-out rows. "logits" are after as many epochs.


def fit(
    rows: Rows,
    split: Split,
    learned: list[Rows],
    make: MakeTrainer,
    hparams: Hyperparameters,
    examine: Callable[[Fitted, Indices], Found],
    folder: Path,
    reporter: Reporter,
    with_pool: int = 0,
) -> Outcome:
    """`learned` are each run's rows. `with_pool` is the work of runs that may follow these.

    `examine` gives further outputs for a trial's fold, while its network is still there.
    """
    epochs, shares, folds = hparams.epochs, hparams.linear_shares, split.runs
    tokens = list(map(hparams.work_an_epoch, learned))
    hidden = _HiddenWork(hparams.work_beside_steps(learned), hparams.export_work, with_pool)
    progress = _Progress(reporter, epochs * sum(tokens), hidden)
    # What a run leaves is found again only by a run with just these rows and this fold.
    keys = [fingerprint(own, rows[fold], hparams) for own, fold in zip(learned, folds, strict=True)]

    def run(number: int, stop: int = epochs) -> Fitted:
        trainer = make(learned[number], rows[folds[number]])
        if (state := folder / f"run-{keys[number]}-{stop}.safetensors").exists():
            with resuming(state):
                trainer.restore(state)
            progress.done += trainer.epochs_done * tokens[number]
        step = f"Run {number + 1} of {len(folds)}, epoch" if len(folds) > 1 else "Epoch"
        saved, scale = time.monotonic(), tokens[number] / trainer.tokens
        for epoch in range(trainer.epochs_done + 1, stop + 1):
            trainer.train_epoch(partial(progress.advance, f"{step} {epoch} of {stop}", scale))
            is_last = epoch == stop and number == len(folds) - 1
            if is_last or time.monotonic() - saved >= trainer.seconds_between_saves:
                trainer.save(state)
                saved = time.monotonic()
        fitted = trainer.finish()
        further = examine(fitted, folds[number])
        return fitted._replace(outputs=list(map(operator.or_, fitted.outputs, further)))

    def trial(number: int) -> Found:
        """Its outputs. Its large weights are dropped."""

        def flat() -> dict[str, Floats]:
            heads = enumerate(run(number).outputs)
            return {f"{head}/{name}": own[name] for head, own in heads for name in own}

        outputs: Found = [{} for _ in rows.answers]
        for key, values in cached(folder / f"trial-{keys[number]}.npz", flat).items():
            head, name = key.split("/")
            outputs[int(head)][name] = values
        (folder / f"run-{keys[number]}-{epochs}.safetensors").unlink(missing_ok=True)
        progress.done = epochs * sum(tokens[: number + 1])
        return outputs

    kept = None if split.refit and split.folds else run(0)
    trials = [kept.outputs] if kept else list(map(trial, range(len(split.folds))))
    found = [
        {name: np.concatenate([outputs[name] for outputs in own]) for name in own[0]}
        for own in zip(*trials, strict=True)
    ]
    fair, stop = rows.without_lone()[split.held_out].by_question, epochs
    if "history" in found[0] and split.folds:
        stop = 1 + best_epoch([own["history"] for own in found], fair)
        for own in found:  # the last share is 1, and so has the linear path alone
            network, linear = own["history"][:, stop - 1, None], own["logits"][:, -1:]
            own["logits"] = network + np.array(shares, np.float32)[:, None] * (linear - network)
    places = [
        _best_share(own["logits"], held_out) for own, held_out in zip(found, fair, strict=True)
    ]
    progress.total = progress.done + stop * tokens[-1]

    def keep() -> Fitted:
        fitted = kept or run(len(folds) - 1, stop)
        for head, place in enumerate(places):
            fitted.blend(head, shares[place])
        return fitted

    given, chosen = rows.apart_from(folds[-1]), [shares[place] for place in places]
    return Outcome(keep, hparams, given, stop, chosen, list(map(at_share, found, places)))


def _best_share(logits: Floats, held_out: Rows) -> int:
    losses = losses_of(logits, held_out) if logits.shape[1] > 1 else np.zeros(1)
    return int(losses.argmin()) if losses.any() else len(losses) // 2


class _HiddenWork(NamedTuple):
    """Work that shows no progress, but counts towards the estimate."""

    beside_steps: int
    export: int
    with_pool: int


class _Progress:
    """Counted in tokens."""

    def __init__(self, reporter: Reporter, total: int, hidden: _HiddenWork) -> None:
        self._reporter, self.done, self.total, self._hidden = reporter, 0, total, hidden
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
            self._report_estimate(seconds / self._timed)

    def _report_estimate(self, pace: float) -> None:
        beside_steps, export, with_pool = self._hidden
        left = pace * (self.total - self.done + beside_steps)
        left += min(pace * export, _MAX_EXPORT_SECONDS)
        message = f"Training will take about {_duration(left)} more"
        if with_pool:
            longer = _duration(left + pace * with_pool)
            self._reporter.info(f"{message}, or {longer} if the texts without labels help.")
        elif left >= _ESTIMATE_AFTER:
            self._reporter.info(f"{message}.")


def _duration(seconds: float) -> str:
    if seconds < 150:
        return f"{max(10, round(seconds, -1)):.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:.1f} hours"
