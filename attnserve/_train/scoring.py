"""One question's held-out rows: the scores that suit them, and how its answers fare on them."""

from dataclasses import replace

import numpy as np

from attnserve._evaluate.abstaining import fit_familiarity, unfitted_familiarity
from attnserve._evaluate.calibration import Calibration, fit_scores, max_score_for
from attnserve._evaluate.predictions import Predictions
from attnserve._runtime.decision import Answers, Decision, Outputs
from attnserve._runtime.questions import Flags
from attnserve.models._fit.rows import Mark, Rows


def fitted_scores(
    held_out: Rows, raw: Outputs, on_a_base: bool, growth: float = 1.0
) -> tuple[Calibration, Decision]:
    """With their familiarity. `growth` is the kept model's rows over a trial's."""
    known, abstain_label = ~held_out.off_topic, held_out.own.abstain_label
    decision = Decision(
        held_out.question, abstain_label=abstain_label, max_score=max_score_for(int(known.sum()))
    )
    if not known.any():
        return Calibration(), replace(decision, familiarity=unfitted_familiarity(raw))
    targets = held_out[known].in_scope().targets.toarray()
    calibration, question = fit_scores(raw.logits[known], targets, held_out.question)
    decision = replace(decision, question=question)
    outputs = raw._replace(logits=calibration(raw.logits))
    ranks = fit_familiarity(outputs, predictions(held_out, decision(outputs)), on_a_base, growth)
    return calibration, replace(decision, familiarity=ranks)


def predictions(held_out: Rows, answers: Answers, unseen: Flags | bool = False) -> Predictions:
    """A row of a class that its trial lacked has one more label, which has no name."""
    unknown, labels = held_out.marked(Mark.FOREIGN) | unseen, [*held_out.classes, ""]
    if held_out.multi_label:
        truth = np.column_stack([held_out.truth, unknown])
    else:
        truth = np.where(unknown, len(labels) - 1, held_out.truth)
    return Predictions.of(labels, truth, answers, held_out.own.abstain_label)
