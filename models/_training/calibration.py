"""Temperature scaling: one number that makes scores match how often they are right.

With several labels a text, it is Platt scaling: the temperature, and one shift for all labels.
"""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch.nn import functional

TEMPERATURE_BOUNDS = (0.25, 4.0)
_SHIFTS = np.linspace(-4, 4, 161).round(2).tolist()


class Calibration(NamedTuple):
    temperature: float = 1.0
    shift: float = 0.0
    loss: float = float("nan")

    def __call__(self, logits: Tensor) -> Tensor:
        return logits / self.temperature + self.shift


def calibrate(logits: Tensor, targets: Tensor, multi_label: bool = False) -> Calibration:
    """The best within bounds. `targets` are class indices [rows], or shaped as the logits.

    Targets are softened as in Platt scaling: n held-out rows count as if there were one more
    right answer and one more wrong one. So a tiny or perfect set cannot push scores to 100%.
    """
    fit = (_for_sigmoids if multi_label else _for_softmax)(logits, targets)
    temperatures = np.geomspace(*TEMPERATURE_BOUNDS, 121).tolist()

    @cache
    def at(step: int) -> Calibration:
        return Calibration(round(temperatures[step], 4), *fit(temperatures[step]))

    # The loss is convex in 1 / temperature, so its minimum is where it first stops falling.
    steps = range(len(temperatures) - 1)
    return at(bisect_left(steps, True, key=lambda step: at(step + 1).loss >= at(step).loss))


_Fit = Callable[[float], tuple[float, float]]  # from a temperature to the best shift and its loss


def _for_softmax(logits: Tensor, targets: Tensor) -> _Fit:
    classes = logits.shape[1]
    smoothing = classes / (classes - 1) / (len(targets) + 2)
    return lambda temperature: (
        0.0,
        functional.cross_entropy(logits / temperature, targets, label_smoothing=smoothing).item(),
    )


def _for_sigmoids(logits: Tensor, targets: Tensor) -> _Fit:
    given, lacking = targets.float(), 1 - targets.float()
    soft = given - given / (given.sum() + 2) + lacking / (lacking.sum() + 2)
    expected = soft.sum()

    def fit(temperature: float) -> tuple[float, float]:
        # The best shift makes the probabilities add up to the number of labels given.
        scaled = logits / temperature
        step = bisect_left(_SHIFTS[:-1], expected, key=lambda s: (scaled + s).sigmoid().sum())
        loss = functional.binary_cross_entropy_with_logits(scaled + _SHIFTS[step], soft)
        return _SHIFTS[step], loss.item()

    return fit
