"""What a model's decision needs, fitted on held-out rows: thresholds, and familiarity."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from attnserve._runtime.decision import Decision
from attnserve._runtime.familiarity import UNFAMILIAR_UNDER, Familiarity, Floats, signals
from attnserve.models._training.calibration import calibrate
from attnserve.models._training.corpus import Indices

_THRESHOLDS = np.arange(5, 96) / 100
# With this many held-out rows, a label's own best threshold counts as much as that of all labels.
_ROWS_TO_TRUST = 100
# A model of more rows finds all texts a little more familiar than its trials did: by about this
# many standard deviations, for each factor of e.
_GAIN_FROM_ROWS = 0.45


def label_thresholds(logits: Floats, targets: Floats) -> Floats:
    """Between the best for micro F1, and the best for each label's own F1."""
    scores = np.exp(Decision(np.zeros(0)).log_scores(logits))
    hits = np.stack([(targets * (scores > threshold)).sum(0) for threshold in _THRESHOLDS])
    given = np.stack([(scores > threshold).sum(0) for threshold in _THRESHOLDS])
    rows = targets.sum(0)

    def best(hits: Floats, sizes: Floats, near: float) -> Floats:
        """Of equally good ones, the nearest."""
        f1 = 2 * hits / np.maximum(sizes, 1)
        return np.asarray(_THRESHOLDS[(f1.T - 1e-6 * np.abs(_THRESHOLDS - near)).argmax(-1)])

    shared = float(best(hits.sum(1), (given + rows).sum(1), 0.5))
    trust = rows / (rows + _ROWS_TO_TRUST)
    blended: Floats = shared + trust * (best(hits, given + rows, shared) - shared)
    return blended.round(3)


def fit_decision(raw: Floats, truth: NDArray[Any]) -> tuple[Decision, Floats]:
    """For logits that several models gave: a decision, and the logits calibrated for it."""
    multi_label, tensor = truth.ndim > 1, torch.from_numpy(raw)
    logits = calibrate(tensor, torch.from_numpy(truth), multi_label)(tensor).numpy()
    return Decision(label_thresholds(logits, truth) if multi_label else None), logits


def fit_familiarity(
    logits: Floats, similarity: Floats, lengths: Indices, confidence: float, growth: float
) -> Familiarity | None:
    """None from too few rows to tell their least familiar twentieth.

    `confidence` is that signal's weight once both are standardised. `growth` is the kept model's
    rows over a trial's.
    """
    if len(lengths) < 1 / UNFAMILIAR_UNDER:
        return None
    longest = int(np.quantile(lengths, 0.9))
    near, sure = signals(logits, similarity, np.minimum(lengths, longest))
    weight = confidence * near.std() / max(sure.std(), 1e-6)
    sums = near + weight * sure
    # Weibull's positions are the chance that a new text falls below a value.
    quantiles = np.quantile(sums, np.linspace(0, 1, 101), method="weibull")
    quantiles += _GAIN_FROM_ROWS * np.log(growth) * sums.std()
    # Strictly rising, or a tie would have several ranks.
    quantiles += 1e-5 * np.linspace(-1, 0, 101)
    return Familiarity(round(float(weight), 7), longest, quantiles.round(7).tolist())
