"""From a table of rows to a checkpoint: the one sequence of steps. Importing this loads torch."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from attnserve._errors import AttnserveError
from attnserve._evaluate import metrics
from attnserve._evaluate.calibration import Calibration, calibrate, fit_familiarity
from attnserve._evaluate.overlap import digest_of
from attnserve._evaluate.predictions import Predictions
from attnserve._runtime.card import Card, Training
from attnserve._runtime.decision import Decision
from attnserve._runtime.familiarity import Floats
from attnserve._runtime.verdict import Teaching, Verdict
from attnserve._system.files import replacing
from attnserve._system.reporter import Reporter
from attnserve._train.fit import MakeTrainer, Outcome, fit
from attnserve._train.options import TEACHER_FILE, TrainingOptions
from attnserve._train.read import with_class_names
from attnserve._train.run import Run
from attnserve._train.soft_labels import with_soft_labels, with_spans
from attnserve._train.split import Split, split
from attnserve._train.teacher import Teacher, open_teacher, sample
from attnserve._train.tfidf import tfidf_scores
from attnserve.export._export import export, verified_bytes
from attnserve.models import _hyperparameters as rules
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._fit.batches import SubwordLoader
from attnserve.models._fit.fine_tuning import FineTuner
from attnserve.models._fit.from_scratch import ScratchTrainer
from attnserve.models._fit.rows import Role, Rows


def learn(rows: Rows, run: Run, measured: bool = True) -> Checkpoint:
    """Unless it is `measured`, only dev rows are held out, and there is no verdict."""
    options, reporter, teacher = run.options, run.reporter, run.teacher
    if options.teacher == "auto":
        teacher = _new_teacher(rows, run, measured)
    if teacher:
        rows = with_soft_labels(with_spans(rows, options.seed), teacher, run.folder, reporter)
    hparams, make_trainer = _recipe(rows, run)
    if hparams.class_names:
        rows = with_class_names(rows)
    folds = split(rows, options, measured, reporter)

    reporter.info(f"Training {hparams.arch} on {run.device}.")
    outcome = fit(rows, folds, make_trainer, hparams.epochs, run.folder, reporter)
    calibration, decision = _calibrated(rows, folds, outcome, run)
    logits = calibration(outcome.logits)
    verdict = None
    if measured and _is_fair_test(rows, folds, run):
        verdict = _verdict(rows, folds, decision, logits, run)
        decision = replace(decision, min_score=verdict.min_score)
    teaching = _teaching(teacher, rows[folds.held_out], decision, logits, run) if teacher else None

    labelled = outcome.learned.having(Role.LABELLED)
    training = Training(
        rows=len(labelled),
        best_epoch=outcome.epochs,
        temperature=calibration.temperature,
        shift=calibration.shift,
        text_columns=run.examples.text_columns,
        label_columns=run.examples.label_columns,
        texts_digest=digest_of(labelled.text),
        teacher=teaching,
        recipe=hparams.recipe(),
    )
    source = run.base.source if run.base and not teacher else None
    architecture = hparams.architecture(len(rows.classes), source)
    card = Card(rows.classes, architecture, training, verdict, decision)
    return Checkpoint(outcome.kept.classifier, outcome.kept.vocabulary, card)


def learn_and_write(path: Path, rows: Rows, run: Run) -> None:
    """An older model and its checkpoint stay until their successors are verified and on disk."""
    checkpoint, folder = learn(rows, run), path.with_suffix(".checkpoint")
    run.reporter.progress("Exporting and verifying", 0, None)
    try:
        content = verified_bytes(checkpoint, path)
    except AttnserveError as error:
        checkpoint.save(kept := run.folder / "checkpoint")
        message = f"{error} The training is saved in {kept}, for `attnserve export`."
        raise AttnserveError(message, error.code) from error
    with replacing(path) as file:
        file.write(content)
        file.flush()
        checkpoint.save(folder)
    if run.options.teacher == "auto":
        (run.folder / TEACHER_FILE).replace(folder / TEACHER_FILE)


def _new_teacher(rows: Rows, run: Run, measured: bool) -> Teacher:
    if not (path := run.folder / TEACHER_FILE).exists():
        run.reporter.info("Training the teacher first.")
        options = TrainingOptions(base="auto", seed=run.options.seed, multi_label=rows.multi_label)
        own = replace(run, options=options, folder=path.with_suffix(""))
        own.folder.mkdir(exist_ok=True)
        export(learn(rows.having(Role.LABELLED, Role.DEV), own, measured), path)
    return open_teacher(path, rows, run.device, run.reporter)


def _recipe(rows: Rows, run: Run) -> tuple[rules.Hyperparameters, MakeTrainer]:
    given, overrides = rows[rows.role != Role.DEV], run.options.overrides()
    if run.base and run.options.base:
        cut = SubwordLoader(given, run.base.inputs, "cpu").kept < given.lengths
        _warn_of_cuts(int(cut.sum()), f"{rules.MAX_SUBWORDS:,} subwords", run.reporter)
        tuning = rules.choose_fine_tuning(len(given), run.base.embedding.size, overrides)
        return tuning, partial(FineTuner, hparams=tuning, device=run.device, base=run.base)
    cut = given.lengths == rules.MAX_TOKENS
    _warn_of_cuts(int(cut.sum()), f"{rules.MAX_TOKENS:,} tokens", run.reporter)
    choose = rules.choose_for_a_student if run.options.teacher else rules.choose_from_scratch
    hparams = choose(given.lengths, len(rows.classes), overrides)
    return hparams, partial(ScratchTrainer, hparams=hparams, device=run.device)


def _warn_of_cuts(texts: int, limit: str, reporter: Reporter) -> None:
    if texts:
        reporter.warn(
            f"{texts:,} texts reach {limit}. Training reads only the start and the end of these; "
            "the finished model reads every text whole."
        )


def _calibrated(rows: Rows, folds: Split, found: Outcome, run: Run) -> tuple[Calibration, Decision]:
    if not folds.folds:
        return Calibration(), Decision()
    held_out, raw = rows[folds.held_out], found.logits
    calibration, decision = calibrate(raw, held_out.targets.toarray(), rows.multi_label)
    # A base's vectors tell more alone, and are no means over tokens. A text that needs no label
    # has no confident one, and is none the stranger for it.
    lengths = np.ones(len(held_out)) if run.options.base else held_out.lengths
    confidence = 0.0 if rows.multi_label else 0.25 if run.options.base else 0.6
    growth = len(found.learned) / len(rows.apart_from(folds.folds[0]))
    familiarity = fit_familiarity(calibration(raw), found.similarity, lengths, confidence, growth)
    return calibration, replace(decision, familiarity=familiarity)


def _is_fair_test(rows: Rows, folds: Split, run: Run) -> bool:
    """Whether the held-out rows can judge the model. Where they may not, it says why."""
    dev, warn = rows.having(Role.DEV), run.reporter.warn
    if run.options.teacher and not len(dev):
        warn(
            "The student's accuracy cannot be measured, since its teacher "
            f"{'may have' if run.teacher else 'has'} learned from these rows. To measure it, give "
            "--dev a file of rows that neither has seen."
        )
        return False
    if run.teacher and run.teacher.has_learned(dev):
        warn(
            "The student's accuracy cannot be measured, since its teacher has learned from the "
            "--dev rows, or from many of them. Give rows that neither has seen."
        )
        return False
    if run.teacher:
        warn(
            "The verdict holds only if the teacher has not learned from the --dev rows, which "
            "cannot be told for certain from the teacher."
        )
    if not folds.folds:
        warn(
            "Nothing could be measured, since no class has a second text or group to hold out. So "
            "the accuracy is unknown, and the scores are not calibrated."
        )
    return bool(folds.folds)


def _verdict(rows: Rows, folds: Split, decision: Decision, logits: Floats, run: Run) -> Verdict:
    predictions = Predictions.of(rows.classes, rows[folds.held_out].truth, decision, logits)
    target = run.options.target_accuracy
    min_score = metrics.lowest_threshold(predictions, target) if target else None
    if target and min_score is None:
        run.reporter.warn(
            f"No threshold reaches an accuracy of {100 * target:g}% on enough of the "
            f"{len(logits):,} held-out rows, so none is stored. Add rows, or lower "
            "--target-accuracy."
        )
    return Verdict(
        **vars(metrics.summary(predictions)),
        method=folds.method,
        thresholds=metrics.thresholds(predictions, min_score),
        min_score=min_score,
        tfidf=tfidf_scores(rows, folds, run.reporter),
    )


def _teaching(
    teacher: Teacher, held_out: Rows, decision: Decision, logits: Floats, run: Run
) -> Teaching:
    agreement = None
    if len(some := sample(held_out)):
        same = decision.chosen(logits[some]) == teacher.chosen(held_out[some])
        agreement = float(same.all(1).mean())
    accuracy = None if run.teacher else teacher.accuracy  # a given one's is of other data
    return Teaching(teacher.name, teacher.revision, teacher.licence, accuracy, agreement, len(some))
