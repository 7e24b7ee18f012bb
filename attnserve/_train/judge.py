"""From the trials' outputs on held-out rows to a model's scores, its abstaining and its verdict."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from attnserve._data.provenance import MIN_RANDOM_ROWS
from attnserve._errors import AttnserveError, counted
from attnserve._evaluate import metrics
from attnserve._evaluate.abstaining import fit_familiarity, unfitted_familiarity, with_target
from attnserve._evaluate.calibration import Calibration, fit_scores
from attnserve._evaluate.overlap import first_copies
from attnserve._evaluate.predictions import Outputs, Predictions
from attnserve._runtime.card import Architecture
from attnserve._runtime.decision import Decision, Flags
from attnserve._runtime.familiarity import SIGNAL_OUTPUTS, Floats
from attnserve._runtime.reading import Evidence, evidence_of
from attnserve._runtime.verdict import Verdict
from attnserve._text.tokenizer import thread_in
from attnserve._train.fit import Outcome
from attnserve._train.readings import as_served
from attnserve._train.run import Run
from attnserve._train.split import Split
from attnserve._train.tfidf import tfidf_scores
from attnserve.models._fit.rows import Indices, Mark, Role, Rows
from attnserve.models._fit.trainer import Fitted
from attnserve.models._hyperparameters import MAX_TOKENS


class Judgement(NamedTuple):
    calibration: Calibration
    decision: Decision
    held_out: Rows  # those that count
    logits: Floats  # theirs, calibrated
    verdict: Verdict | None = None


def examine(
    rows: Rows, masked: Rows | None, shape: Architecture, trial: Fitted, fold: Indices
) -> dict[str, Floats]:
    """A trial's outputs for its fold's texts without their own labels, and as a server reads them.

    `masked` has the same rows with other texts. Where a server reads a row as training did, its
    "served_lengths" is 0.
    """
    held_out, signals = rows[fold], [name for name in SIGNAL_OUTPUTS if name in trial.outputs]
    logits = trial.outputs["logits"][:, -1, : len(rows.labels)]
    found: dict[str, Floats] = {
        f"served_{name}": np.zeros(len(fold)) for name in (*signals, "lengths")
    }
    found |= {"served_logits": np.zeros_like(logits), "in_doubt": np.zeros(len(fold))}
    found |= {"masked_logits": trial.score(masked[fold]).logits} if masked else {}
    threads = {
        row: x for row, text in enumerate(held_out.text) if (x := thread_in(text)) and x.quoted
    }
    if not threads:
        return found

    def score(texts: list[str]) -> Outputs:
        none = Rows.empty(rows.classes, rows.multi_label, rows.abstain_label)
        outputs = trial.score(none.added(Role.DEV, texts, max_tokens=MAX_TOKENS))
        return outputs._replace(logits=_in_scope(outputs.logits, rows))

    own = Outputs.of(
        _in_scope(logits, rows), {x: trial.outputs[x] for x in signals}, held_out.lengths
    )
    calibration, decision = _fitted(held_out, np.zeros(len(fold), bool), own, shape)

    def evidence_for(texts: list[str]) -> list[Evidence]:
        logits, signals, lengths, _ = score(texts)
        typical = int(np.median(rows.having(Role.LABELLED).lengths))
        return evidence_of(decision, typical, calibration(logits), signals, lengths.tolist())

    choices = as_served(threads, evidence_for)
    found["in_doubt"][list(choices)] = [choice.in_doubt for choice in choices.values()]
    read = {row: threads[row].read(choice.reading) for row, choice in choices.items()}
    if other := [row for row, text in read.items() if text != held_out.read[row]]:
        served = score([read[row] for row in other])
        for name, values in {
            "logits": served.logits,
            "lengths": served.lengths,
            **served.signals,
        }.items():
            found[f"served_{name}"][other] = values
    return found


def judge(
    rows: Rows, split: Split, found: Outcome, shape: Architecture, run: Run, measured: bool
) -> Judgement:
    held_out, counts = rows[split.held_out], np.zeros(len(split.held_out), bool)
    labels = (tuple(held_out.classes_of(row)) for row in range(len(held_out)))
    counts[first_copies(held_out.text, labels)] = True
    # Rows that were chosen for being unsure or unusual are far harder than the traffic.
    if (chosen := held_out.marked(Mark.CHOSEN)).any():
        if (counts & ~chosen & ~split.unseen & ~held_out.off_topic).sum() >= MIN_RANDOM_ROWS:
            counts &= ~chosen
            split = split._replace(method=f"{split.method}, on the random rows")
        elif measured:
            measured = False
            run.reporter.warn(
                f"Nothing could be measured. Rows that were chosen for labelling are no test, and "
                f"under {MIN_RANDOM_ROWS} were drawn at random. Label more."
            )
    split, found = _only(counts, split, found)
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
    uncalibrated = Outputs.of(raw, found.signals, held_out.lengths)
    calibration, decision = _fitted(held_out, split.unseen, uncalibrated, shape)
    if not known.any():
        return Judgement(calibration, decision, held_out, raw)

    outputs = uncalibrated._replace(logits=calibration(raw))
    judged = partial(_predictions, held_out, split.unseen)
    verdict = None
    if measured:
        served = judged(decision, _as_served(outputs, found.examined, calibration))
        effect = _design_effect(served, held_out.group)
        if target:
            decision, served = with_target(decision, served, len(rows.labels), target, effect)
        verdict = _verdict(rows, split, served, decision, effect, run)
        if "masked_logits" in found.examined:
            logits = calibration(_in_scope(found.examined["masked_logits"], rows))
            masked = metrics.abstentions(
                judged(decision, outputs._replace(logits=logits)), decision
            )
            verdict = replace(verdict, accuracy_without_label=masked.in_scope_accuracy)
    growth = len(found.learned) / len(rows.apart_from(split.folds[0]))
    _, grown = _fitted(held_out, split.unseen, uncalibrated, shape, growth)
    decision = replace(decision, familiarity=grown.familiarity)
    return Judgement(calibration, decision, held_out, outputs.logits, verdict)


def _fitted(
    held_out: Rows, unseen: Flags, raw: Outputs, shape: Architecture, growth: float = 1.0
) -> tuple[Calibration, Decision]:
    """The scores and the familiarity that suit these rows."""
    several, abstain_label = held_out.multi_label, held_out.abstain_label
    if not (known := ~held_out.off_topic & ~unseen).any():
        thresholds = np.full(len(held_out.labels), 0.5) if several else None
        return Calibration(), Decision(thresholds, unfitted_familiarity(shape), abstain_label)
    targets = held_out[known].in_scope().targets.toarray()
    calibration, decision = fit_scores(raw.logits[known], targets, several)
    decision = replace(decision, abstain_label=abstain_label)
    outputs = raw._replace(logits=calibration(raw.logits))
    # Lone rows are no examples of what is off-topic: the kept model has learned their classes.
    usual = outputs.at(~unseen), _predictions(held_out, unseen, decision, outputs).at(~unseen)
    return calibration, replace(decision, familiarity=fit_familiarity(*usual, shape, growth))


def _only(kept: Flags, split: Split, found: Outcome) -> tuple[Split, Outcome]:
    """These of the held-out rows."""
    folds = (fold[np.isin(fold, split.held_out[kept])] for fold in split.folds)
    split = split._replace(folds=list(filter(len, folds)), unseen=split.unseen[kept])
    return split, found._replace(
        logits=found.logits[kept],
        signals={name: signal[kept] for name, signal in found.signals.items()},
        examined={name: values[kept] for name, values in found.examined.items()},
    )


def _as_served(outputs: Outputs, examined: dict[str, Floats], calibration: Calibration) -> Outputs:
    signals = {name: examined[f"served_{name}"] for name in outputs.signals}
    served = Outputs.of(calibration(examined["served_logits"]), signals, examined["served_lengths"])
    rows = np.arange(len(served.lengths))
    joined = Outputs.joined([outputs, served]).at(rows + len(rows) * (served.lengths > 0))
    return joined._replace(in_doubt=examined["in_doubt"] > 0)


def _in_scope(logits: Floats, rows: Rows) -> Floats:
    """Without the abstain label's, and centred as they will be served."""
    own = logits[:, : len(rows.labels)]
    return own if rows.multi_label else np.asarray(own - own.mean(1, keepdims=True))


def _predictions(
    held_out: Rows, unseen: Flags, decision: Decision, outputs: Outputs
) -> Predictions:
    """A row of a class that its trial lacked has one more label, which has no name."""
    unknown, labels = (held_out.role == Role.OFF_TOPIC) | unseen, [*held_out.classes, ""]
    if held_out.multi_label:
        truth = np.column_stack([held_out.truth, unknown])
    else:
        truth = np.where(unknown, len(labels) - 1, held_out.truth)
    found = outputs.logits, outputs.familiarity(decision)
    return Predictions.of(labels, truth, decision, *found, in_doubt=outputs.in_doubt)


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
