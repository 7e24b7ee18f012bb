"""From the trials' outputs on held-out rows to a model's scores, its abstaining and its verdict."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from attnserve._data.provenance import MIN_RANDOM_ROWS
from attnserve._errors import AttnserveError, counted
from attnserve._evaluate import metrics
from attnserve._evaluate.abstaining import fit_familiarity, unfitted_familiarity, with_target
from attnserve._evaluate.calibration import Calibration, fit_scores
from attnserve._evaluate.predictions import Outputs, Predictions
from attnserve._runtime.card import Architecture
from attnserve._runtime.decision import Decision
from attnserve._runtime.familiarity import Floats
from attnserve._runtime.verdict import Verdict
from attnserve._train.fit import Outcome
from attnserve._train.run import Run
from attnserve._train.split import Split
from attnserve._train.tfidf import tfidf_scores
from attnserve.models._fit.rows import Indices, Mark, Role, Rows


class Judgement(NamedTuple):
    calibration: Calibration
    decision: Decision
    logits: Floats  # of the held-out rows, calibrated
    verdict: Verdict | None = None


def judge(
    rows: Rows, split: Split, found: Outcome, shape: Architecture, run: Run, measured: bool
) -> Judgement:
    if (chosen := rows.marked(Mark.CHOSEN)[split.held_out]).any():
        if (~chosen & ~split.unseen & ~rows.off_topic[split.held_out]).sum() >= MIN_RANDOM_ROWS:
            split, found = _of_random_rows(rows, split, found)
        elif measured:
            measured = False
            run.reporter.warn(
                f"Nothing could be measured. Rows that were chosen for labelling are no test, and "
                f"under {MIN_RANDOM_ROWS} were drawn at random. Label more."
            )
    held_out, raw = rows[split.held_out], _in_scope(found.logits, rows)
    known = ~held_out.off_topic & ~split.unseen
    measured = measured and _is_fair_test(rows, bool(known.any()), run)
    target = run.options.target_accuracy
    if target and not measured:
        raise AttnserveError(
            "--target-accuracy needs rows to measure the model on. Give some to --dev, or leave "
            "it out and run `attnserve calibrate` later.",
            "unreachable_target",
        )
    if not known.any():
        thresholds = np.full(len(rows.labels), 0.5) if rows.multi_label else None
        decision = Decision(thresholds, unfitted_familiarity(shape), rows.abstain_label)
        return Judgement(Calibration(), decision, raw)

    calibration, decision = fit_scores(
        raw[known], held_out[known].in_scope().targets.toarray(), rows.multi_label
    )
    decision = replace(decision, abstain_label=rows.abstain_label)
    outputs = Outputs(calibration(raw), found.signals, held_out.lengths)

    def judged(decision: Decision, logits: Floats = outputs.logits) -> Predictions:
        return _predictions(held_out, split, decision, outputs._replace(logits=logits))

    # Lone rows are no examples of what is off-topic: the kept model has learned their classes.
    usual = outputs.at(~split.unseen), judged(decision).at(~split.unseen), shape
    decision = replace(decision, familiarity=fit_familiarity(*usual))
    verdict = None
    if measured:
        served = judged(decision)
        effect = _design_effect(served, held_out.group)
        if target:
            decision, served = with_target(decision, served, len(rows.labels), target, effect)
        verdict = _verdict(rows, split, served, decision, effect, run)
        if len(found.masked_logits):
            masked = judged(decision, calibration(_in_scope(found.masked_logits, rows)))
            accuracy = metrics.abstentions(masked, decision).in_scope_accuracy
            verdict = replace(verdict, accuracy_without_label=accuracy)
    growth = len(found.learned) / len(rows.apart_from(split.folds[0]))
    decision = replace(decision, familiarity=fit_familiarity(*usual, growth))
    return Judgement(calibration, decision, outputs.logits, verdict)


def _of_random_rows(rows: Rows, split: Split, found: Outcome) -> tuple[Split, Outcome]:
    """Rows that were chosen for being unsure or unusual are far harder than the traffic."""
    drawn = ~rows.marked(Mark.CHOSEN)
    kept, masked = drawn[split.held_out], found.masked_logits
    folds = [fold[drawn[fold]] for fold in split.folds if drawn[fold].any()]
    method = f"{split.method}, on the random rows"
    return Split(folds, split.refit, method, split.unseen[kept]), found._replace(
        logits=found.logits[kept],
        signals={name: signal[kept] for name, signal in found.signals.items()},
        masked_logits=masked[kept] if len(masked) else masked,
    )


def _in_scope(logits: Floats, rows: Rows) -> Floats:
    """Without the abstain label's, and centred as they will be served."""
    own = logits[:, : len(rows.labels)]
    return own if rows.multi_label else np.asarray(own - own.mean(1, keepdims=True))


def _predictions(held_out: Rows, split: Split, decision: Decision, outputs: Outputs) -> Predictions:
    """A row of a class that its trial lacked has one more label, which has no name."""
    unknown, labels = (held_out.role == Role.OFF_TOPIC) | split.unseen, [*held_out.classes, ""]
    if held_out.multi_label:
        truth = np.column_stack([held_out.truth, unknown])
    else:
        truth = np.where(unknown, len(labels) - 1, held_out.truth)
    return Predictions.of(labels, truth, decision, outputs.logits, outputs.familiarity(decision))


def _design_effect(predictions: Predictions, groups: Indices) -> float:
    """The rows of a group tend to be right or wrong together, and so tell less than so many."""
    errors = predictions.answer_is_right - predictions.answer_is_right.mean()
    if not errors.any():  # nothing shows that they ever differ
        return len(groups) / len(np.unique(groups))
    return max(1.0, float((np.bincount(groups, errors) ** 2).sum() / (errors**2).sum()))


def _verdict(
    rows: Rows,
    split: Split,
    predictions: Predictions,
    decision: Decision,
    design_effect: float,
    run: Run,
) -> Verdict:
    verdict = metrics.verdict(predictions, decision, split.method)
    tfidf, lone = tfidf_scores(rows, split, run.reporter), int(split.unseen.sum())
    if lone:
        run.reporter.warn(
            f"The only text or group of its class: {counted(lone, 'held-out row')}. These count as "
            "mistakes in the accuracy, since about as many new texts belong to classes that the "
            "data lacks."
        )
    share = verdict.rows / (scored := verdict.rows + lone)
    accuracy, independent = share * verdict.accuracy, scored / design_effect
    if lone and accuracy:
        # That estimate varies with the classes of two rows too.
        sizes = rows.having(Role.LABELLED).targets.sum(0)
        further = 2 * (sizes == 2).sum() / sizes.sum() ** 2 / (1 - accuracy)
        independent = 1 / (1 / independent + further)
    return replace(
        verdict,
        rows=scored,
        accuracy=accuracy,
        accuracy_interval=metrics.wilson_interval(accuracy * independent, independent),
        majority=replace(verdict.majority, accuracy=share * verdict.majority.accuracy),
        tfidf=replace(tfidf, accuracy=share * tfidf.accuracy),
        lone_rows=lone,
        model_labelled_rows=int(rows.marked(Mark.MODEL_LABELLED)[split.held_out].sum()),
    )


def _is_fair_test(rows: Rows, any_held_out: bool, run: Run) -> bool:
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
    if not any_held_out:
        warn(
            "Nothing could be measured, since no class has a second text or group to hold out. So "
            "the accuracy is unknown, and the scores are not calibrated."
        )
    return any_held_out
