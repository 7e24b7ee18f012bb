"""A small logistic regression. A plain install has no scikit-learn, which takes no prior either."""

from typing import NamedTuple

import numpy as np

from attnserve._evaluate.calibration import sigmoid
from attnserve._runtime.familiarity import Floats
from attnserve._runtime.questions import Flags

_MAX_STEP = 4  # in any row's logit


class Logistic(NamedTuple):
    weights: Floats
    bias: float
    left_out: Floats  # [rows] each one's logit, as if it had not been learned from


def fit_logistic(
    features: Floats, answers: Flags, prior: Floats, penalty: Floats, minimum: Floats
) -> Logistic:
    """Each weight is drawn to its `prior` by its `penalty`, and is its `minimum` or more."""
    mean = features.mean(0) if len(features) else np.zeros(len(prior))
    x = np.column_stack([features - mean, np.ones(len(features))])
    prior, penalty, minimum = np.r_[prior, 0], np.r_[penalty, 0.01], np.r_[minimum, -np.inf]
    weights: Floats = np.zeros(len(prior))
    pinned: Flags = np.zeros(len(prior), bool)
    for step in range(1, 41):  # Newton's method
        chances = sigmoid(x @ weights)
        hessian = (x.T * chances * (1 - chances)) @ x + np.diag(penalty)
        slope = x.T @ (chances - answers) + penalty * (weights - prior)
        move = np.linalg.solve(hessian, slope)
        weights -= move / max(1, np.abs(x @ move).max(initial=0) / _MAX_STEP)
        if step % 10 == 0 and (low := (weights < minimum) & ~pinned).any():
            prior[low], penalty[low], pinned[low] = minimum[low], 1e6, True
    # One more step, for each row, away from that row.
    leverage = (x @ np.linalg.inv(hessian) * x).sum(1)
    pull = leverage * (answers - chances) / (1 - leverage * chances * (1 - chances))
    left_out, weights = x @ weights - pull, np.maximum(weights, minimum)
    return Logistic(weights[:-1], float(weights[-1] - weights[:-1] @ mean), left_out)
