"""Temperature scaling: one number that makes scores match how often they are right."""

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
    loss, temperature = min(
        (functional.cross_entropy(logits / value, labels, label_smoothing=smoothing).item(), value)
        for value in temperatures
    )
    return round(temperature, 4), loss
