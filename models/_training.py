"""From labelled texts to a calibrated checkpoint, and the figures that judge it."""

import hashlib
import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from attnserve._cli.terminal import ProgressBar, notify, warn
from attnserve._data.examples import Examples
from attnserve._errors import AttnserveError, listed
from attnserve._evaluate.metrics import Predictions, by_class, summary
from attnserve._runtime.card import Card
from attnserve._system.files import write_whole
from attnserve.models._calibration import calibrate
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._corpus import Corpus, Indices
from attnserve.models._fit import Fit, Task, best_epoch
from attnserve.models._settings import LONGEST_TEXT, choose_settings
from attnserve.models._split import LARGE_DATA, held_out_sets, linked_groups


@dataclass(frozen=True)
class _Plan:
    """Trial runs, each scored on rows that it never saw; then perhaps a run on every row."""

    trials: list[tuple[Indices, Indices]]  # rows to learn from, rows held out
    final_rows: Indices | None
    method: str


def train(
    examples: Examples,
    dev: Examples | None,
    choices: dict[str, Any],
    device: str,
    progress_folder: Path,
    resume: bool,
) -> Checkpoint:
    """`choices` are the settings that the user gave. Rules on the data choose the others."""
    labels = sorted(set(examples.labels))
    _check_labels(examples, dev)
    class_of = {label: index for index, label in enumerate(labels)}
    classes = np.array([class_of[label] for label in examples.labels + (dev.labels if dev else [])])
    corpus = Corpus.of(examples.texts + (dev.texts if dev else []), LONGEST_TEXT)
    if cut := int((corpus.lengths == LONGEST_TEXT).sum()):
        warn(
            f"{cut:,} texts reach {LONGEST_TEXT:,} tokens. Training reads only the start and the "
            "end of these; the finished model reads every text whole."
        )
    own = len(examples.texts)
    settings = choose_settings(corpus.lengths[:own], len(labels), choices)
    task = Task(corpus, torch.from_numpy(classes), len(labels), settings, device)
    plan = _plan_with_dev(corpus, own) if dev else _plan(task, examples.groups)
    _open_progress(progress_folder, _fingerprint(task, labels, plan), resume)

    fit, epoch, logits, truth = _run(task, plan, progress_folder)
    temperature, _ = calibrate(logits, truth)
    score, predicted = (logits / temperature).softmax(-1).max(-1)
    predictions = Predictions(labels, truth.numpy(), predicted.numpy(), score.numpy())
    facts = {
        "rows": len(plan.trials[0][0] if plan.final_rows is None else plan.final_rows),
        "best_epoch": epoch + 1,
        "temperature": temperature,
        "text_columns": examples.text_columns,
        "label_column": examples.label_column,
    }
    scores = {"method": plan.method, **summary(predictions), "classes": by_class(predictions)}
    card = Card(labels, settings.architecture(), settings.recipe() | facts, scores)
    return Checkpoint(fit.classifier.cpu().eval(), fit.vocabulary, card)


def _check_labels(examples: Examples, dev: Examples | None) -> None:
    counts = Counter(examples.labels)
    if len(counts) < 2:
        raise AttnserveError(
            f"Every row has the label {listed(list(counts))}. Training needs at least two classes."
        )
    if len(counts) > max(20, len(examples.labels) / 2):
        raise AttnserveError(
            f"There are {len(counts):,} different labels in {len(examples.labels):,} rows, so "
            "most classes have one row. Check that the labels are in the column that was read."
        )
    if dev and (unknown := sorted(set(dev.labels) - set(counts))):
        raise AttnserveError(
            f"The --dev file has labels that the training rows lack: {listed(unknown)}. "
            "Add training rows for them, or take them out."
        )


def _plan_with_dev(corpus: Corpus, own: int) -> _Plan:
    twins = corpus.twins()
    rows = np.flatnonzero(~np.isin(twins[:own], twins[own:]))
    if not len(rows):
        raise AttnserveError("Every training text is also in the --dev file. Give other rows.")
    if len(rows) < own:
        warn(f"{own - len(rows):,} training rows are left out, since --dev has their text too.")
    return _Plan([(rows, np.arange(own, len(twins)))], None, "dev file")


def _plan(task: Task, groups: list[str] | None) -> _Plan:
    linked = linked_groups(task.corpus.twins(), groups)
    every_row = np.arange(len(linked))
    sets = held_out_sets(task.labels.numpy(), linked, task.settings.seed)
    if not sets:
        raise AttnserveError(
            "No row can be held out to test the model: each class has only one text or one "
            "group. Add different examples of each class, or give a --dev file."
        )
    trials = [(np.setdiff1d(every_row, held_out), held_out) for held_out in sets]
    if len(every_row) >= LARGE_DATA:
        return _Plan(trials, None, "held-out rows")
    return _Plan(trials, every_row, "cross-validation" if len(sets) > 1 else "held-out rows")


def _run(task: Task, plan: _Plan, folder: Path) -> tuple[Fit, int, torch.Tensor, torch.Tensor]:
    """The model to keep, the best epoch, and that epoch's held-out logits with their labels."""
    epochs, lengths = task.settings.epochs, task.corpus.lengths
    runs = [rows for rows, _ in plan.trials] + [plan.final_rows] * (plan.final_rows is not None)
    with ProgressBar(epochs * sum(int(lengths[rows].sum()) for rows in runs), "Training") as bar:

        def run(number: int, rows: Indices, held_out: Indices, stop: int) -> Fit:
            fit, state = Fit(task, rows, held_out), folder / f"run-{number}.safetensors"
            if state.exists():
                fit.restore(state)
                bar.skip(len(fit.history) * int(lengths[rows].sum()))
            while len(fit.history) < stop:
                of_runs = f"Run {number} of {len(runs)}, epoch" if len(runs) > 1 else "Epoch"
                bar.describe(f"{of_runs} {len(fit.history) + 1} of {stop}")
                fit.train_epoch(bar.advance)
                fit.save(state)
            return fit

        histories = []
        for number, (rows, held_out) in enumerate(plan.trials, 1):
            fit = run(number, rows, held_out, epochs)
            histories.append(torch.stack(fit.history))
        history = list(torch.cat(histories, dim=1))  # for each epoch, [held-out rows, classes]
        truth = task.labels[np.concatenate([held_out for _, held_out in plan.trials])]
        epoch = best_epoch(history, truth)
        if plan.final_rows is None:
            fit.keep_best_epoch()
        else:
            fit = run(len(runs), plan.final_rows, plan.final_rows[:0], epoch + 1)
    return fit, epoch, history[epoch], truth


def _fingerprint(task: Task, labels: list[str], plan: _Plan) -> str:
    digest = hashlib.sha256(ascii([task.settings, labels, task.corpus.keys]).encode())
    held_out = (rows for _, rows in plan.trials)
    for array in (task.corpus.tokens, task.corpus.bounds, task.labels.numpy(), *held_out):
        digest.update(np.asarray(array).data)
    return digest.hexdigest()


def _open_progress(folder: Path, fingerprint: str, resume: bool) -> None:
    stamp = folder / "fingerprint"
    if resume and stamp.exists():
        if stamp.read_text() != fingerprint:
            raise AttnserveError(
                "Cannot resume: the interrupted run had other data or options. Repeat them, or "
                "leave out --resume to start again."
            )
        notify("Resuming the interrupted run.")
        return
    if resume:
        notify("There is no interrupted run to resume. Starting from the beginning.")
    elif stamp.exists():
        notify("Starting again. (--resume would have continued the interrupted run.)")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    write_whole(stamp, fingerprint.encode())
