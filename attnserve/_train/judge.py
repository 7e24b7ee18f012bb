"""From the trials' outputs on held-out rows to each head's scores, abstaining and verdict."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from attnserve._data.provenance import MIN_RANDOM_ROWS
from attnserve._errors import AttnserveError
from attnserve._evaluate import metrics
from attnserve._evaluate.abstaining import targets_for, with_target
from attnserve._evaluate.calibration import Calibration, fit_scores
from attnserve._evaluate.overlap import first_copies
from attnserve._evaluate.predictions import Predictions
from attnserve._runtime.decision import Answers, Decision, Outputs
from attnserve._runtime.familiarity import Floats
from attnserve._runtime.questions import Flags, parents_first
from attnserve._runtime.tally import Tally
from attnserve._runtime.verdict import PeerScores, Verdict
from attnserve._system.reporter import Reporter
from attnserve._train.examine import as_they_are_served, outputs_in
from attnserve._train.fit import Outcome
from attnserve._train.run import Run
from attnserve._train.scoring import fitted_scores, predictions
from attnserve._train.split import Split
from attnserve._train.tfidf import tfidf_margins
from attnserve.models._fit.rows import Indices, Mark, Role, Rows


class Judgement(NamedTuple):
    calibration: Calibration
    decision: Decision
    counts: Flags  # which of the held-out rows count towards the figures
    answers: Answers  # to all of them
    verdict: Verdict | None = None
    usual: Tally | None = None


def judge(rows: Rows, split: Split, outcome: Outcome, run: Run, measured: bool) -> list[Judgement]:
    judging, found = _Judge(rows, split, outcome, run, measured), dict[int | None, Judgement]()
    targets = targets_for(run.options.target_accuracy, run.dataset.names)
    for index, parent in judging.order:
        with run.reporter.about(run.dataset.names[index], targets) as reporter:
            above = None if parent is None else found[parent].answers
            found[index] = judging.judgement(index, above, targets[index], reporter)
    return [found[index] for index in range(len(targets))]


class _Judge:
    def __init__(
        self, rows: Rows, split: Split, outcome: Outcome, run: Run, measured: bool
    ) -> None:
        self._rows, self._split, self._outcome = rows, split, outcome
        self._run, self._measured = run, measured
        self.order = parents_first([own.question for own in rows.answers])

    def judgement(
        self, index: int, parent: Answers | None, target: float | None, reporter: Reporter
    ) -> Judgement:
        rows, found = self._rows.by_question[index], self._outcome.found[index]
        held_out, unseen = rows[self._split.held_out], rows.unseen[self._split.held_out]
        counts, method = self._counting(held_out, unseen, reporter)
        # Lone rows are no examples of what is off-topic: the kept model has learned their classes.
        usual, on_a_base = counts & ~unseen, bool(self._run.options.base)
        any_held_out = bool((usual & ~held_out.off_topic).any())
        measured = (
            method and self._measured and _is_fair_test(rows, any_held_out, self._run, reporter)
        )
        if target and not measured:
            raise AttnserveError(
                "--target-accuracy needs rows to measure the model on. Give some to --dev, or "
                "leave it out and run `attnserve calibrate` later.",
                "unreachable_target",
            )
        fitting = held_out[usual], outputs_in(found, held_out.lengths).at(usual), on_a_base
        calibration, decision = fitted_scores(*fitting)
        served = as_they_are_served(found, held_out.lengths, calibration)
        verdict, tally = None, None

        def judged(outputs: Outputs) -> Predictions:
            return predictions(
                held_out[counts], decision(outputs, parent).at(counts), unseen[counts]
            )

        if measured:
            effect = _design_effect(own := judged(served), held_out.group[counts])
            if target:
                decision, own = with_target(decision, own, target, effect)
            peer = predictions(held_out, self._tfidf[index]).at(
                usual & ~held_out.marked(Mark.FOREIGN)
            )
            verdict = _with_lone_rows(
                metrics.verdict(own, decision, method),
                rows,
                int(unseen[counts].sum()),
                effect,
                peer,
                reporter,
            )
            tally = Tally.of(own, own.labels)
            by_model = int(held_out.marked(Mark.MODEL_LABELLED)[counts].sum())
            verdict = replace(verdict, model_labelled_rows=by_model)
            if "masked_logits" in found:
                masked = judged(served._replace(logits=calibration(found["masked_logits"])))
                accuracy = metrics.abstentions(masked, decision).in_scope_accuracy
                verdict = replace(verdict, accuracy_without_label=accuracy)
        answers = decision(served, parent)
        if any_held_out:
            growth = len(self._outcome.learned) / len(rows.apart_from(self._split.folds[0]))
            decision = replace(decision, familiarity=fitted_scores(*fitting, growth)[1].familiarity)
            tally = tally and replace(tally, by_trials=growth > 1)
        return Judgement(calibration, decision, counts, answers, verdict, tally)

    def _counting(self, held_out: Rows, unseen: Flags, reporter: Reporter) -> tuple[Flags, str]:
        """The rows that count, and what to call them. If they are no test, they have no name."""
        known, counts = np.flatnonzero(held_out.known), np.zeros(len(held_out), bool)
        labels = (tuple(held_out.classes_of(row)) for row in known.tolist())
        counts[known[first_copies(held_out.text[known], labels)]] = True
        # Rows that were chosen for being unsure or unusual are far harder than the traffic.
        if not (chosen := held_out.marked(Mark.CHOSEN)).any():
            return counts, self._split.method
        if (counts & ~chosen & ~unseen & ~held_out.off_topic).sum() >= MIN_RANDOM_ROWS:
            return counts & ~chosen, f"{self._split.method}, on the random rows"
        if self._measured:
            reporter.warn(
                "Nothing could be measured. Rows that were chosen for labelling are no test, as "
                f"they are harder than the traffic, and under {MIN_RANDOM_ROWS} were drawn at "
                "random. Label more."
            )
        return counts, ""

    @cached_property
    def _tfidf(self) -> dict[int | None, Answers]:
        """The baseline's answers to the held-out rows, under the same rules as the model's."""
        margins = tfidf_margins(self._rows, self._split.folds, self._run.reporter)
        found: dict[int | None, Answers] = {}
        for index, parent in self.order:
            own = self._rows.by_question[index][self._split.held_out]
            found[index] = _peer_answers(own, margins[index], found.get(parent))
        return found


def _peer_answers(held_out: Rows, margins: Floats, parent: Answers | None) -> Answers:
    """To the baseline, an abstain label is a class like any other."""
    question, known = held_out.question, held_out.known & ~held_out.off_topic
    own = margins[:, : len(question.labels)]
    if known.any():
        calibration, question = fit_scores(
            own[known], held_out[known].in_scope().targets.toarray(), question
        )
        own = calibration(own)
    answers = Decision(question)(Outputs.of(own, {}, held_out.lengths), parent)
    answers.abstain[margins.argmax(1) >= len(question.labels)] = "unfamiliar"
    return answers


def _design_effect(predictions: Predictions, groups: Indices) -> float:
    """The rows of a group tend to be right or wrong together, and so tell less than so many."""
    errors = predictions.answer_is_right - predictions.answer_is_right.mean()
    if not errors.any():  # nothing shows that they ever differ
        return len(groups) / len(np.unique(groups))
    return max(1.0, float((np.bincount(groups, errors) ** 2).sum() / (errors**2).sum()))


def _with_lone_rows(
    verdict: Verdict,
    rows: Rows,
    lone: int,
    design_effect: float,
    peer: Predictions,
    reporter: Reporter,
) -> Verdict:
    """Lone rows count as mistakes. It also adds the TF-IDF baseline's figures, scaled alike."""
    if lone:
        reporter.warn(
            f"Held-out rows that are the only text or group of their class: {lone:,}. These count "
            "as mistakes in the accuracy, since about as many new texts belong to classes that the "
            "data lacks."
        )
    share = verdict.rows / (scored := verdict.rows + lone)
    accuracy, independent = share * verdict.accuracy, scored / design_effect
    if lone and accuracy:
        # That estimate varies with the classes of two rows too.
        sizes = rows.having(Role.LABELLED).targets.sum(0)
        further = 2 * (sizes == 2).sum() / sizes.sum() ** 2 / (1 - accuracy)
        independent = 1 / (1 / independent + further)
    figures = {name: f(peer.truth, peer.counted) for name, f in metrics.measures(peer).items()}
    return replace(
        verdict,
        rows=scored,
        accuracy=accuracy,
        accuracy_interval=metrics.wilson_interval(accuracy * independent, independent),
        majority=replace(verdict.majority, accuracy=share * verdict.majority.accuracy),
        tfidf=PeerScores(share * float(peer.correct.mean()), **figures),
        lone_rows=lone,
    )


def _is_fair_test(rows: Rows, any_held_out: bool, run: Run, reporter: Reporter) -> bool:
    """Whether the held-out rows can judge the model. Where they may not, it says why."""
    dev, warn = rows.having(Role.DEV), reporter.warn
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
            "The measured accuracy holds only if the teacher has not learned from the --dev rows, "
            "which cannot be checked for certain."
        )
    if not any_held_out:
        warn(
            "Nothing could be measured, since no class has a second text or group to hold out. So "
            "the accuracy is unknown, and the scores are not calibrated."
        )
    return any_held_out
