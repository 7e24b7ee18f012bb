"""Temperature scaling: one number that makes scores match how often they are right."""

from bisect import bisect_left
from functools import cache

import numpy as np
from torch import Tensor
from torch.nn import functional

TEMPERATURE_BOUNDS = (0.25, 4.0)


def calibrate(logits: Tensor, labels: Tensor) -> tuple[float, float]:
    """The best temperature within bounds, and the loss that it gives.

    Targets are softened as in Platt scaling: n held-out rows count as if there were one more
    right answer and one more wrong one. So a tiny or perfect set cannot push scores to 100%.
    """
    classes = logits.shape[1]
    smoothing = classes / (classes - 1) / (len(labels) + 2)
    temperatures = np.geomspace(*TEMPERATURE_BOUNDS, 121).tolist()

    @cache
    def loss(step: int) -> float:
        scaled = logits / temperatures[step]
        return functional.cross_entropy(scaled, labels, label_smoothing=smoothing).item()

    # The loss is convex in 1 / temperature, so its minimum is where it first stops falling.
    best = bisect_left(range(len(temperatures) - 1), True, key=lambda i: loss(i + 1) >= loss(i))
    return round(temperatures[best], 4), loss(best)
