"""From a network's logits to scores and a label. Logits are [..., classes] throughout."""

import numpy as np
from numpy.typing import NDArray

from attnserve._runtime.predictor import Floats

Labels = NDArray[np.int64]  # indices into a model's labels


def log_probabilities(logits: Floats) -> Floats:
    shifted = logits - logits.max(-1, keepdims=True).astype(np.float64)
    result: Floats = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    return result


def best_label(logits: Floats) -> Labels:
    best: Labels = logits.argmax(-1)
    return best


def best_labels(logits: Floats, count: int) -> Labels:
    """[..., count], best first. The first is `best_label`."""
    return (-logits).argsort(-1, "stable")[..., :count]


def ranked(logits: Floats, count: int = 1) -> tuple[Labels, Floats]:
    """The `best_labels`, and their scores."""
    labels = best_labels(logits, count)
    return labels, np.exp(np.take_along_axis(log_probabilities(logits), labels, -1))
