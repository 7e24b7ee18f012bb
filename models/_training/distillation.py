"""From labelled texts, unlabelled ones and a teacher to a small student's checkpoint."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from torch import Tensor
from torch.nn import functional

from attnserve._data.examples import Examples, names_in
from attnserve._evaluate.overlap import digest_of, overlap
from attnserve._evaluate.scores import Teaching, Verdict
from attnserve._system.reporter import Reporter
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._hyperparameters import LONGEST_TEXT, choose_for_a_student
from attnserve.models._training.calibration import calibrate
from attnserve.models._training.corpus import Corpus, Indices
from attnserve.models._training.from_scratch import ScratchTrainer
from attnserve.models._training.plan import Plan, plan_with_dev, plan_with_folds
from attnserve.models._training.procedure import (
    Setup,
    carry_out,
    checkpoint_of,
    fingerprint_of,
    judge,
    read_corpus,
    truth_of,
)
from attnserve.models._training.runs import open_state
from attnserve.models._training.spans import cut_spans
from attnserve.models._training.split import FOR_A_STUDENT
from attnserve.models._training.teacher import LIKELIEST, Teacher, soft_labels
from attnserve.models._training.trainer import SoftLabels, Task

# A teacher is slow, so it is shown only this much of the labelled rows.
_MOST_SAMPLED_ROWS, _MOST_SAMPLED_TOKENS = 1_000, 40_000
_FEWEST_UNLABELLED_TO_HOLD_OUT = 200
_BALANCING_STEPS = 30


@dataclass(frozen=True)
class Lessons:
    """`teacher` may be a function that trains one on the labelled rows, in a folder."""

    teacher: Teacher | Callable[[Path], Teacher]
    unlabelled: list[str]


def train_student(
    examples: Examples, dev: Examples | None, lessons: Lessons, setup: Setup
) -> tuple[Checkpoint, Verdict | None]:
    reporter, labels, own = setup.reporter, examples.classes, len(examples.texts)
    truth = truth_of(examples, dev, [])
    # The training rows, then the dev rows, then the unlabelled texts, then the spans.
    texts = [*examples.texts, *(dev.texts if dev else []), *lessons.unlabelled]
    whole, corpus = len(texts), read_corpus(texts, LONGEST_TEXT, reporter)
    pool = np.r_[:own, len(truth) : whole]
    spans = cut_spans([texts[row] for row in pool], corpus.lengths[pool], setup.choices["seed"])
    texts, sources = [*texts, *spans], np.r_[:whole, pool[list(spans.values())]]
    corpus = corpus.extended(spans)

    lengths = np.delete(corpus.lengths, np.s_[own : len(truth)])
    hparams = choose_for_a_student(lengths, len(labels), setup.choices)
    task = Task(corpus, truth, len(labels), hparams, setup.device, whole_texts=whole)
    plan = _with_taught_rows(_plan(task, examples, dev, reporter), corpus, len(truth), sources)
    given = lessons.teacher if isinstance(lessons.teacher, Teacher) else None
    settings = [given and given.revision, hparams, labels, truth.tolist(), examples.groups]
    open_state(setup.folder, fingerprint_of(settings, texts, plan.folds), setup.resume, reporter)

    teacher = lessons.teacher(setup.folder) if callable(lessons.teacher) else lessons.teacher

    reporter.info(f"The teacher labels {whole - len(truth):,} texts and {len(spans):,} spans.")
    sample = _sample(np.arange(own), corpus)
    softening = _softening(
        teacher.logits([texts[row] for row in sample], labels), truth[sample], reporter
    )
    kept = min(len(labels), max(LIKELIEST, *(len(names_in(label)) for label in examples.labels)))
    unlabelled = texts[len(truth) :]
    taught = soft_labels(teacher, unlabelled, labels, kept, softening, setup.folder, reporter)
    soft = SoftLabels.exact(truth, kept).joined(taught)
    if not examples.multi_label:  # where a fragment that says nothing can get no label
        soft = _without_bias(soft, whole, len(labels))
    task = replace(task, soft_labels=soft)
    outcome = carry_out(task, plan, ScratchTrainer, setup)

    fair = dev is not None and _is_fair(dev, given, reporter)
    judged, agreed = judge(outcome, task, plan, labels, setup, fair), np.empty(0)
    if outcome.held_out:
        held_out, logits, _ = outcome.held_out
        compared = _sample(held_out, corpus)
        student = judged.calibration(logits[held_out.searchsorted(compared)]).numpy()
        taught_labels = teacher.chosen([texts[row] for row in compared], labels)
        agreed = (judged.decision.chosen(student) == taught_labels).all(1)
    if not dev:
        reporter.warn(
            f"The student's accuracy cannot be measured, since its teacher "
            f"{'may have' if given else 'has'} learned from these rows. To measure it, give --dev "
            "a file of rows that neither has seen."
        )
    agreement = float(agreed.mean()) if len(agreed) else None
    teaching = Teaching(
        teacher.name, teacher.revision, teacher.licence, teacher.accuracy, agreement, len(agreed)
    )
    learned = plan.learned[plan.learned < own]
    facts = {"teacher": asdict(teaching)}
    return checkpoint_of(outcome, examples, learned, hparams, {}, facts, judged), judged.verdict


def _plan(task: Task, examples: Examples, dev: Examples | None, reporter: Reporter) -> Plan:
    """With one set of rows at most, in order, that chooses the epoch and the temperature."""
    own, twins = len(examples.texts), task.corpus.twins()
    if dev:
        return plan_with_dev(task.corpus, own, len(dev.texts), reporter)
    new = np.arange(own, task.whole_texts)
    new = new[twins[new] == new]
    if len(new) < _FEWEST_UNLABELLED_TO_HOLD_OUT:
        return plan_with_folds(task, own, examples.groups, FOR_A_STUDENT)
    shuffled = np.random.default_rng(task.hparams.seed).permutation(new)
    held_out = np.sort(shuffled[: np.clip(len(new) // 20, 50, _MOST_SAMPLED_ROWS)])
    return Plan([(np.arange(own), held_out)], None, "held-out texts")


def _with_taught_rows(plan: Plan, corpus: Corpus, first: int, sources: Indices) -> Plan:
    """Every row from `first` on is learned too, unless it is a held-out text or cut from one."""
    twins, taught = corpus.twins(), np.arange(first, len(sources))

    def apart_from(held_out: Indices) -> Indices:
        barred = np.isin(twins, twins[held_out])
        return taught[~(barred[taught] | barred[sources[taught]])]

    trials = [(np.r_[rows, apart_from(held_out)], held_out) for rows, held_out in plan.trials]
    final_rows = None if plan.final_rows is None else np.r_[plan.final_rows, taught]
    return Plan(trials, final_rows, plan.method)


def _sample(rows: Indices, corpus: Corpus) -> Indices:
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_SAMPLED_ROWS]
    return rows[: 1 + corpus.lengths[rows].cumsum().searchsorted(_MOST_SAMPLED_TOKENS)]


def _softening(logits: Tensor, truth: Tensor, reporter: Reporter) -> float:
    """The teacher's temperature. Never under 1, as it may have learned these rows by heart."""
    flags = truth if truth.ndim > 1 else functional.one_hot(truth, logits.shape[1])
    right = float(flags.gather(1, logits.argmax(1, keepdim=True)).double().mean())
    if right <= int(flags.sum(0).max()) / len(truth):
        reporter.warn(
            f"The teacher is right about only {right:.0%} of {len(truth):,} labelled rows, which "
            "one fixed answer would be too. Check that its labels mean what the data's do."
        )
    return max(1.0, calibrate(logits, truth, truth.ndim > 1).temperature)


def _without_bias(soft: SoftLabels, whole: int, classes: int) -> SoftLabels:
    """The spans, which follow the `whole` texts, get the same share of each class as those have.

    A teacher gives a fragment that says nothing its favourite class, and most fragments say
    nothing. Left so, the student would take every plain word for evidence of that class.
    """
    probabilities = soft.probabilities.clone()

    def shares(rows: slice) -> Tensor:
        totals = soft.classes[rows].flatten().bincount(probabilities[rows].flatten(), classes)
        return totals / totals.sum() + 1e-9

    wanted, spans = shares(slice(whole)), slice(whole, None)
    for _ in range(_BALANCING_STEPS):
        probabilities[spans] *= (wanted / shares(spans))[soft.classes[spans]]
        probabilities[spans] /= probabilities[spans].sum(1, keepdim=True)
    return SoftLabels(soft.classes, probabilities)


def _is_fair(dev: Examples, given: Teacher | None, reporter: Reporter) -> bool:
    """Whether the dev rows can judge the student. A teacher trained here has not learned them."""
    if given and given.texts_digest and overlap(given.texts_digest, digest_of(dev.texts)):
        reporter.warn(
            "The student's accuracy cannot be measured, since its teacher has learned from the "
            "--dev rows, or from many of them. Give rows that neither has seen."
        )
        return False
    if given:
        reporter.warn(
            "The verdict holds only if the teacher has not learned from the --dev rows, which "
            "cannot be told for certain from the teacher."
        )
    return True
