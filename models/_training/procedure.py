"""From labelled texts to a calibrated checkpoint, and the figures that judge it."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from attnserve._data.examples import Examples
from attnserve._errors import AttnserveError, listed
from attnserve._evaluate import metrics
from attnserve._evaluate.overlap import digest_of
from attnserve._evaluate.predictions import Predictions
from attnserve._evaluate.scores import Verdict
from attnserve._runtime.card import Card
from attnserve._runtime.decision import Decision
from attnserve._system.reporter import Reporter
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._hyperparameters import (
    LONGEST_TEXT,
    LONGEST_TEXT_ON_A_BASE,
    FineTuning,
    Shared,
    choose_fine_tuning,
    choose_hyperparameters,
)
from attnserve.models._training.calibration import Calibration, calibrate
from attnserve.models._training.corpus import Corpus, Indices
from attnserve.models._training.deciding import fit_familiarity, label_thresholds
from attnserve.models._training.device import run_isolated
from attnserve.models._training.fine_tuning import Base, FineTuner, class_names
from attnserve.models._training.from_scratch import ScratchTrainer
from attnserve.models._training.plan import Plan, plan_with_dev, plan_with_folds
from attnserve.models._training.runs import MakeTrainer, Outcome, open_state, run_plan
from attnserve.models._training.split import FROM_SCRATCH, ON_A_BASE
from attnserve.models._training.trainer import Task

# With more classes than this, mostly of one row, the labels were probably read from the wrong
# column. A base can learn from a list of class names, which looks just the same.
_MOST_LONE_CLASSES, _MOST_LONE_CLASSES_ON_A_BASE = 20, 1000


@dataclass(frozen=True)
class Setup:
    choices: dict[str, Any]  # the hyperparameters that the user gave. Rules choose the others.
    device: str
    folder: Path  # for what an interrupted run goes on from
    resume: bool
    reporter: Reporter
    target_accuracy: float | None = None
    measured: bool = True  # if not, no row is held out


class Judged(NamedTuple):
    """What the held-out rows gave."""

    calibration: Calibration
    decision: Decision
    verdict: Verdict | None


def train_checkpoint(
    examples: Examples, dev: Examples | None, base: Base | None, setup: Setup
) -> tuple[Checkpoint, Verdict | None]:
    choices, reporter = setup.choices, setup.reporter
    labels, own = examples.classes, len(examples.texts)
    names = class_names(labels) if base else {}
    # The training rows, then the dev rows, then the class names.
    texts = [*examples.texts, *(dev.texts if dev else []), *names.values()]
    truth = truth_of(examples, dev, [labels[index] for index in names])
    corpus = read_corpus(texts, LONGEST_TEXT_ON_A_BASE if base else LONGEST_TEXT, reporter)

    hparams: Shared
    make_trainer: MakeTrainer
    if base:
        hparams = choose_fine_tuning(own, base.embedding.size, choices)
        make_trainer = partial(FineTuner, base, texts)
    else:
        hparams = choose_hyperparameters(corpus.lengths[:own], len(labels), choices)
        make_trainer = ScratchTrainer
    task = Task(corpus, truth, len(labels), hparams, setup.device)
    if dev:
        plan = plan_with_dev(corpus, own, len(dev.texts), reporter)
    elif setup.measured:
        budget = ON_A_BASE if base else FROM_SCRATCH
        if setup.target_accuracy:  # which rests on the few mistakes among the surest rows
            budget = budget._replace(enough_scored=2 * FROM_SCRATCH.enough_scored)
        plan = plan_with_folds(task, own, examples.groups, budget)
    else:
        plan = Plan([], np.arange(own), "not measured")
    if not plan.trials and not base and setup.measured:
        raise AttnserveError(
            "No row can be held out to test the model: each class has only one text or one "
            "group. Add different examples of each class, give a --dev file, or start from a "
            "pretrained encoder with --base auto."
        )
    learned = plan.learned
    plan = plan.also_learning(np.arange(len(texts) - len(names), len(texts)))
    of_base = {"base": base.facts} if base else {}

    fingerprint = fingerprint_of([of_base, hparams, labels, truth.tolist()], texts, plan.folds)
    open_state(setup.folder, fingerprint, setup.resume, reporter)
    outcome = carry_out(task, plan, make_trainer, setup)
    judged = judge(outcome, task, plan, labels, setup)
    if judged.verdict is None:
        reporter.warn(
            "Nothing could be measured, since no class has a second text or group to hold out. So "
            "the accuracy is unknown, and the scores are not calibrated."
        )
    return checkpoint_of(outcome, examples, learned, hparams, of_base, {}, judged), judged.verdict


def truth_of(examples: Examples, dev: Examples | None, more: list[str]) -> torch.Tensor:
    """A `Task`'s labels: of the training rows, the dev rows, and `more` rows of one label each."""
    further = [(label,) if examples.multi_label else label for label in more]
    labels = [*examples.labels, *(dev.labels if dev else []), *further]
    return torch.from_numpy(Examples([], labels).truth(examples.classes))


def carry_out(task: Task, plan: Plan, make_trainer: MakeTrainer, setup: Setup) -> Outcome:
    setup.reporter.info(f"Training {task.hparams.arch} on {setup.device}.")
    work = partial(run_plan, task, plan, make_trainer, setup.folder, setup.reporter)
    return run_isolated(setup.device, work, setup.reporter.cancel)


def checkpoint_of(
    outcome: Outcome,
    examples: Examples,
    learned: Indices,
    hparams: Shared,
    of_base: dict[str, Any],
    facts: dict[str, Any],
    judged: Judged,
) -> Checkpoint:
    calibration, decision, verdict = judged
    training = hparams.recipe() | {
        "rows": len(learned),
        "texts_digest": digest_of(examples.texts[row] for row in learned),
        "best_epoch": outcome.epochs,
        "temperature": calibration.temperature,
        **({"shift": calibration.shift} if hparams.multi_label else {}),
        **facts,
        "text_columns": examples.text_columns,
        "label_column": next(iter(examples.label_columns), None),
        "label_columns": examples.label_columns,
    }
    scores = verdict.to_dict() if verdict else {"method": "not measured", "rows": 0}
    architecture = hparams.architecture() | of_base
    card = Card(examples.classes, architecture, training, scores, decision=decision.to_json())
    return Checkpoint(outcome.trainer.classifier.cpu().eval(), outcome.trainer.vocabulary, card)


def read_corpus(texts: list[str], longest: int, reporter: Reporter) -> Corpus:
    corpus = Corpus.of(texts, longest)
    if cut := int((corpus.lengths == longest).sum()):
        reporter.warn(
            f"{cut:,} texts reach {longest:,} tokens. Training reads only the start and the "
            "end of these; the finished model reads every text whole."
        )
    return corpus


def judge(
    outcome: Outcome, task: Task, plan: Plan, labels: list[str], setup: Setup, fair: bool = True
) -> Judged:
    """There is no verdict unless the held-out rows are a `fair` test."""
    if outcome.held_out is None:
        return Judged(Calibration(), Decision(), None)
    (rows, raw, similarity), multi_label = outcome.held_out, task.hparams.multi_label
    calibration = calibrate(raw, task.targets(rows), multi_label)
    logits = calibration(outcome.trainer.classifier.explained(raw)).numpy()
    # A base's vectors tell more alone, and are no means over tokens. A text that needs no label
    # has no confident one, and is none the stranger for it.
    on_a_base = isinstance(task.hparams, FineTuning)
    lengths = np.ones_like(rows) if on_a_base else task.corpus.lengths[rows]
    confidence = 0.0 if multi_label else 0.25 if on_a_base else 0.6
    growth = len(plan.learned) / len(plan.trials[0][0])
    decision = Decision(
        label_thresholds(logits, task.targets(rows).numpy()) if multi_label else None,
        familiarity=fit_familiarity(logits, similarity.numpy(), lengths, confidence, growth),
    )
    if not fair:
        return Judged(calibration, decision, None)
    predictions = Predictions.of(labels, task.labels[rows].numpy(), decision, logits)
    least = None
    if target := setup.target_accuracy:
        least = metrics.lowest_threshold(predictions, target)
        if least is None:
            setup.reporter.warn(
                f"No threshold reaches an accuracy of {100 * target:g}% on enough of the "
                f"{len(rows):,} held-out rows, so none is stored. Add rows, or lower "
                "--target-accuracy."
            )
    verdict = Verdict(
        **vars(metrics.summary(predictions)),
        method=plan.method,
        thresholds=metrics.thresholds(predictions, least),
        min_score=least,
    )
    return Judged(calibration, replace(decision, min_score=least), verdict)


def check_labels(examples: Examples, dev: Examples | None, has_base: bool) -> None:
    counts = examples.counts
    if not counts:
        raise AttnserveError("No row has a label. Check the column that was read for them.")
    if len(counts) < 2:
        raise AttnserveError(
            f"Every row has the label {listed(list(counts))}. Training needs at least two classes."
        )
    most = _MOST_LONE_CLASSES_ON_A_BASE if has_base else _MOST_LONE_CLASSES
    if len(counts) > max(most, counts.total() / 2):
        raise AttnserveError(
            f"There are {len(counts):,} different labels in {len(examples.labels):,} rows, so "
            "most classes have one row. Check that the labels are in the column that was read."
            + ("" if has_base else " If they are, --base auto can learn from one row a class.")
        )
    if dev and (unknown := sorted(set(dev.counts) - set(counts))):
        raise AttnserveError(
            f"The --dev file has labels that the training rows lack: {listed(unknown)}. "
            "Add training rows for them, or take them out."
        )


def fingerprint_of(settings: list[Any], texts: list[str], folds: list[Indices]) -> str:
    digest = hashlib.sha256(ascii(settings).encode())
    for text in texts:
        digest.update(ascii(text).encode())
    for held_out in folds:
        digest.update(held_out.tobytes())
    return digest.hexdigest()
