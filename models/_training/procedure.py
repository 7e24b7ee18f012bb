"""From labelled texts to a calibrated checkpoint, and the figures that judge it."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from attnserve._classify.decision import ranked
from attnserve._data.examples import Examples
from attnserve._errors import AttnserveError, listed
from attnserve._evaluate.metrics import Predictions, summary
from attnserve._evaluate.overlap import digest_of
from attnserve._evaluate.scores import Verdict
from attnserve._runtime.card import Card
from attnserve._system.reporter import Reporter
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._hyperparameters import (
    LONGEST_TEXT,
    LONGEST_TEXT_ON_A_BASE,
    Shared,
    choose_fine_tuning,
    choose_hyperparameters,
)
from attnserve.models._training.calibration import calibrate
from attnserve.models._training.corpus import Corpus, Indices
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


def train_checkpoint(
    examples: Examples, dev: Examples | None, base: Base | None, setup: Setup
) -> tuple[Checkpoint, Verdict | None]:
    choices, reporter = setup.choices, setup.reporter
    labels, own = sorted(set(examples.labels)), len(examples.texts)
    class_of = {label: index for index, label in enumerate(labels)}
    names = class_names(labels) if base else {}
    # The training rows, then the dev rows, then the class names.
    texts = [*examples.texts, *(dev.texts if dev else []), *names.values()]
    classes = [*map(class_of.__getitem__, examples.labels + (dev.labels if dev else [])), *names]
    corpus = read_corpus(texts, LONGEST_TEXT_ON_A_BASE if base else LONGEST_TEXT, reporter)

    hparams: Shared
    make_trainer: MakeTrainer
    if base:
        hparams = choose_fine_tuning(own, base.embedding.size, choices)
        make_trainer = partial(FineTuner, base, texts)
    else:
        hparams = choose_hyperparameters(corpus.lengths[:own], len(labels), choices)
        make_trainer = ScratchTrainer
    task = Task(corpus, torch.tensor(classes), len(labels), hparams, setup.device)
    if dev:
        plan = plan_with_dev(corpus, own, len(dev.texts), reporter)
    else:
        plan = plan_with_folds(task, own, examples.groups, ON_A_BASE if base else FROM_SCRATCH)
    if not plan.trials and not base:
        raise AttnserveError(
            "No row can be held out to test the model: each class has only one text or one "
            "group. Add different examples of each class, give a --dev file, or start from a "
            "pretrained encoder with --base auto."
        )
    learned = plan.learned
    plan = plan.also_learning(np.arange(len(texts) - len(names), len(texts)))
    of_base = {"base": base.facts} if base else {}

    fingerprint = fingerprint_of([of_base, hparams, labels, classes], texts, plan)
    open_state(setup.folder, fingerprint, setup.resume, reporter)
    outcome = carry_out(task, plan, make_trainer, setup)
    held_out = outcome.held_out
    temperature, verdict = judge(*held_out, labels, plan.method) if held_out else (1.0, None)
    if verdict is None:
        reporter.warn(
            "Nothing could be measured, since no class has a second text or group to hold out. So "
            "the accuracy is unknown, and the scores are not calibrated."
        )
    facts = {"temperature": temperature}
    return checkpoint_of(outcome, examples, learned, hparams, of_base, facts, verdict), verdict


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
    verdict: Verdict | None,
) -> Checkpoint:
    training = hparams.recipe() | {
        "rows": len(learned),
        "texts_digest": digest_of(examples.texts[row] for row in learned),
        "best_epoch": outcome.epochs,
        **facts,
        "text_columns": examples.text_columns,
        "label_column": examples.label_column,
    }
    scores = verdict.to_dict() if verdict else {"method": "not measured", "rows": 0}
    card = Card(sorted(set(examples.labels)), hparams.architecture() | of_base, training, scores)
    return Checkpoint(outcome.trainer.classifier.cpu().eval(), outcome.trainer.vocabulary, card)


def read_corpus(texts: list[str], longest: int, reporter: Reporter) -> Corpus:
    corpus = Corpus.of(texts, longest)
    if cut := int((corpus.lengths == longest).sum()):
        reporter.warn(
            f"{cut:,} texts reach {longest:,} tokens. Training reads only the start and the "
            "end of these; the finished model reads every text whole."
        )
    return corpus


def judge(logits: Tensor, truth: Tensor, labels: list[str], method: str) -> tuple[float, Verdict]:
    """The temperature, and the scores with it."""
    temperature, _ = calibrate(logits, truth)
    predicted, score = ranked((logits / temperature).numpy())
    predictions = Predictions(labels, truth.numpy(), predicted[:, 0], score[:, 0])
    return temperature, Verdict(**vars(summary(predictions)), method=method)


def check_labels(examples: Examples, dev: Examples | None, has_base: bool) -> None:
    counts = Counter(examples.labels)
    if len(counts) < 2:
        raise AttnserveError(
            f"Every row has the label {listed(list(counts))}. Training needs at least two classes."
        )
    most = _MOST_LONE_CLASSES_ON_A_BASE if has_base else _MOST_LONE_CLASSES
    if len(counts) > max(most, len(examples.labels) / 2):
        raise AttnserveError(
            f"There are {len(counts):,} different labels in {len(examples.labels):,} rows, so "
            "most classes have one row. Check that the labels are in the column that was read."
            + ("" if has_base else " If they are, --base auto can learn from one row a class.")
        )
    if dev and (unknown := sorted(set(dev.labels) - set(counts))):
        raise AttnserveError(
            f"The --dev file has labels that the training rows lack: {listed(unknown)}. "
            "Add training rows for them, or take them out."
        )


def fingerprint_of(settings: list[Any], texts: list[str], plan: Plan) -> str:
    digest = hashlib.sha256(ascii(settings).encode())
    for text in texts:
        digest.update(ascii(text).encode())
    for _, held_out in plan.trials:
        digest.update(held_out.tobytes())
    return digest.hexdigest()
