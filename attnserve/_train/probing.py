"""A logistic regression on a base's vectors, which predicts in a moment what tuning would show."""

import numpy as np

from attnserve._evaluate.calibration import fit_scores
from attnserve._runtime.familiarity import Floats
from attnserve.models._fit.linear import linear_probe
from attnserve.models._fit.rows import Rows


def probe_logits(learned: Rows, vectors: Floats, others: Floats) -> list[Floats]:
    """For each question, [others, classes]. `vectors` are those of the `learned` rows."""
    fits = (linear_probe(vectors[own.known], own[own.known]) for own in learned.by_question)
    return [others @ weight.T + bias for weight, bias in fits]


def squared_errors(held_out: Rows, logits: list[Floats]) -> Floats:
    """Of the calibrated scores, for each answer that is known (the Brier score).

    It is steadier than accuracy, and bounded unlike the log loss.
    """
    errors = [np.empty(0)]
    for own, found in zip(held_out.by_question, logits, strict=True):
        if (known := own.known & ~own.off_topic).any():
            targets = own[known].in_scope().targets.toarray()
            found = found[known, : targets.shape[1]]
            calibration, question = fit_scores(found, targets, own.question)
            scores = np.exp(question.log_scores(calibration(found)))
            errors.append(np.square(scores - targets).sum(1))
    return np.concatenate(errors)
