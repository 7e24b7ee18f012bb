"""From labelled texts to a calibrated checkpoint, and the figures that judge it."""

import hashlib
import shutil
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from attnserve._classify.decision import ranked
from attnserve._data.examples import Examples
from attnserve._errors import AttnserveError, listed
from attnserve._evaluate.metrics import Predictions, summary
from attnserve._evaluate.overlap import digest_of
from attnserve._evaluate.scores import Verdict
from attnserve._runtime.card import Card
from attnserve._runtime.session import Device
from attnserve._system.files import write_whole
from attnserve._system.reporter import Reporter
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._hyperparameters import LONGEST_TEXT, choose_hyperparameters
from attnserve.models._training.calibration import calibrate
from attnserve.models._training.corpus import Corpus, Indices
from attnserve.models._training.device import choose_device, run_isolated
from attnserve.models._training.split import LARGE_DATA, held_out_sets, linked_groups
from attnserve.models._training.trainer import Task, Trainer, best_epoch


@dataclass(frozen=True)
class _Plan:
    """Trial runs, each scored on rows that it never saw; then perhaps a run on every row."""

    trials: list[tuple[Indices, Indices]]  # rows to learn from, rows held out
    final_rows: Indices | None
    method: str


def train_checkpoint(
    examples: Examples,
    dev: Examples | None,
    choices: dict[str, Any],
    device: Device,
    state_folder: Path,
    resume: bool,
    reporter: Reporter,
) -> tuple[Checkpoint, Verdict]:
    """`choices` are the hyperparameters that the user gave. Rules on the data choose the others."""
    labels = sorted(set(examples.labels))
    _check_labels(examples, dev)
    class_of = {label: index for index, label in enumerate(labels)}
    classes = np.array([class_of[label] for label in examples.labels + (dev.labels if dev else [])])
    corpus = Corpus.of(examples.texts + (dev.texts if dev else []), LONGEST_TEXT)
    if cut := int((corpus.lengths == LONGEST_TEXT).sum()):
        reporter.warn(
            f"{cut:,} texts reach {LONGEST_TEXT:,} tokens. Training reads only the start and the "
            "end of these; the finished model reads every text whole."
        )
    own = len(examples.texts)
    hparams = choose_hyperparameters(corpus.lengths[:own], len(labels), choices)
    task = Task(corpus, torch.from_numpy(classes), len(labels), hparams, choose_device(device))
    plan = _plan_with_dev(corpus, own, reporter) if dev else _plan(task, examples.groups)
    reporter.info(f"Training {hparams.arch} on {task.device}.")
    _open_state(state_folder, _fingerprint(task, labels, plan), resume, reporter)

    trainer, epoch, logits, truth = run_isolated(
        task.device, lambda: _run(task, plan, state_folder, reporter), reporter.cancel
    )
    temperature, _ = calibrate(logits, truth)
    predicted, score = ranked((logits / temperature).numpy())
    predictions = Predictions(labels, truth.numpy(), predicted[:, 0], score[:, 0])
    verdict = Verdict(**vars(summary(predictions)), method=plan.method)
    learned = plan.trials[0][0] if plan.final_rows is None else plan.final_rows
    facts = {
        "rows": len(learned),
        "texts_digest": digest_of(examples.texts[row] for row in learned),
        "best_epoch": epoch + 1,
        "temperature": temperature,
        "text_columns": examples.text_columns,
        "label_column": examples.label_column,
    }
    card = Card(labels, hparams.architecture(), hparams.recipe() | facts, verdict.to_dict())
    return Checkpoint(trainer.classifier.cpu().eval(), trainer.vocabulary, card), verdict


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


def _plan_with_dev(corpus: Corpus, own: int, reporter: Reporter) -> _Plan:
    twins = corpus.twins()
    rows = np.flatnonzero(~np.isin(twins[:own], twins[own:]))
    if not len(rows):
        raise AttnserveError("Every training text is also in the --dev file. Give other rows.")
    if len(rows) < own:
        reporter.warn(
            f"{own - len(rows):,} training rows are left out, since --dev has their text too."
        )
    return _Plan([(rows, np.arange(own, len(twins)))], None, "dev file")


def _plan(task: Task, groups: list[str] | None) -> _Plan:
    linked = linked_groups(task.corpus.twins(), groups)
    every_row = np.arange(len(linked))
    sets = held_out_sets(task.labels.numpy(), linked, task.hparams.seed)
    if not sets:
        raise AttnserveError(
            "No row can be held out to test the model: each class has only one text or one "
            "group. Add different examples of each class, or give a --dev file."
        )
    trials = [(np.setdiff1d(every_row, held_out), held_out) for held_out in sets]
    if len(every_row) >= LARGE_DATA:
        return _Plan(trials, None, "held-out rows")
    return _Plan(trials, every_row, "cross-validation" if len(sets) > 1 else "held-out rows")


def _run(
    task: Task, plan: _Plan, folder: Path, reporter: Reporter
) -> tuple[Trainer, int, torch.Tensor, torch.Tensor]:
    """The model to keep, the best epoch, and that epoch's held-out logits with their labels."""
    epochs, lengths = task.hparams.epochs, task.corpus.lengths
    runs = [rows for rows, _ in plan.trials] + [plan.final_rows] * (plan.final_rows is not None)
    done, total = 0, epochs * sum(int(lengths[rows].sum()) for rows in runs)  # in tokens

    def advance(step: str, tokens: int) -> None:
        nonlocal done
        done += tokens
        reporter.progress(step, done, total)

    def run(number: int, rows: Indices, held_out: Indices, stop: int) -> Trainer:
        nonlocal done
        trainer, state = Trainer(task, rows, held_out), folder / f"run-{number}.safetensors"
        if state.exists():
            trainer.restore(state)
            done += len(trainer.history) * int(lengths[rows].sum())
        of_runs = f"Run {number} of {len(runs)}, epoch" if len(runs) > 1 else "Epoch"
        for epoch in range(len(trainer.history), stop):
            trainer.train_epoch(partial(advance, f"{of_runs} {epoch + 1} of {stop}"))
            trainer.save(state)
        return trainer

    histories = []
    for number, (rows, held_out) in enumerate(plan.trials, 1):
        trainer = run(number, rows, held_out, epochs)
        histories.append(trainer.history)
    # For each epoch, [held-out rows, classes].
    history = [torch.cat(trials) for trials in zip(*histories, strict=True)]
    truth = task.labels[np.concatenate([held_out for _, held_out in plan.trials])]
    epoch = best_epoch(history, truth)
    if plan.final_rows is None:
        trainer.keep_best_epoch()
    else:
        total = done + (epoch + 1) * int(lengths[plan.final_rows].sum())
        trainer = run(len(runs), plan.final_rows, plan.final_rows[:0], epoch + 1)
    return trainer, epoch, history[epoch], truth


def _fingerprint(task: Task, labels: list[str], plan: _Plan) -> str:
    digest = hashlib.sha256(ascii([task.hparams, labels, task.corpus.keys]).encode())
    held_out = (rows for _, rows in plan.trials)
    for array in (task.corpus.tokens, task.corpus.bounds, task.labels.numpy(), *held_out):
        digest.update(np.asarray(array).data)
    return digest.hexdigest()


def _open_state(folder: Path, fingerprint: str, resume: bool, reporter: Reporter) -> None:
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
