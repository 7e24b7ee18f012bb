"""The change to a linear layer that meets new rows, and otherwise moves as little as it can."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from attnserve._runtime.familiarity import Floats
from attnserve._teach.demands import Demands
from attnserve._teach.vectors import Layer

_MARGIN_WEIGHT = 100.0  # the weight of a lead's squared shortfall, where a row's loss has 1
_ON_THE_BIAS = 0.1
_CURVATURE = 10.0  # about that of the loss, for a unit of variance. It only scales the steps.
_MAX_STEPS, _REMEMBERED, _TOLERANCE = 40, 8, 1e-5

# From a point to its value, and to what gives its gradient, which a rejected step does not need.
_Function = Callable[[Floats], tuple[float, Callable[[], Floats]]]


class Targets(NamedTuple):
    """Drawn points, and after them the new rows."""

    pooled: Floats  # [points, size]
    logits: Floats  # [points, labels] as they are now
    scores: Floats  # [points, labels] as they should be
    weights: Floats  # [points, 1], or if the labels are independent, [points, labels]
    independent: bool  # whether each label has a sigmoid, or all share a softmax


class Penalty(NamedTuple):
    """On the change. Texts vary by these `variances` along these `axes` [size, size]."""

    variances: Floats
    axes: Floats
    on_weights: float | Floats  # on its squares, in units of the mean variance. Or [labels].
    on_logits: Floats  # [labels] on the variance that it adds to their logits


def fitted_change(targets: Targets, demands: Demands, margins: Floats, penalty: Penalty) -> Layer:
    """The last rows' leads are to reach these `margins`. Minus infinity demands nothing."""
    centre, variances = targets.pooled.mean(0), penalty.variances[:, None]
    features = np.pad((targets.pooled - centre) @ penalty.axes, [(0, 0), (0, 1)], constant_values=1)
    stiffness = penalty.on_weights * variances.mean() + penalty.on_logits * variances
    stiffness = np.pad(stiffness, [(0, 1), (0, 0)], constant_values=_ON_THE_BIAS)
    units = (stiffness + _CURVATURE * np.square(features).mean(0)[:, None]) ** -0.5
    features, stiffness, units, start, wanted, weights = (
        x.astype(np.float32) for x in (features, stiffness, units, *targets[1:4])
    )
    rows = slice(len(features) - len(margins), None)

    def loss_and_gradient(steps: Floats) -> tuple[float, Callable[[], Floats]]:
        change = steps * units
        logits = start + features @ change
        losses, slopes = (_sigmoid_loss if targets.independent else _softmax_loss)(logits, wanted)
        slopes *= weights
        short = np.maximum(margins - demands.leads(logits[rows]), 0)
        slopes[rows] -= demands.gradient(logits[rows], _MARGIN_WEIGHT * short)
        parts = weights * losses, _MARGIN_WEIGHT / 2 * short**2, stiffness / 2 * change**2
        loss = sum(float(part.sum(dtype=np.float64)) for part in parts)
        return loss, lambda: units * (features.T @ slopes + stiffness * change)

    change = units * _lbfgs(loss_and_gradient, np.zeros_like(units))
    weight = penalty.axes @ change[:-1]
    return Layer(weight, change[-1] - centre @ weight)


def _softmax_loss(logits: Floats, wanted: Floats) -> tuple[Floats, Floats]:
    """The cross-entropy, and its gradient."""
    shifted = logits - logits.max(1, keepdims=True)
    powers = np.exp(shifted.clip(min=-30))  # smaller numbers would be denormal, and slow
    sums = powers.sum(1, keepdims=True)
    return np.log(sums) - (wanted * shifted).sum(1, keepdims=True), powers / sums - wanted


def _sigmoid_loss(logits: Floats, wanted: Floats) -> tuple[Floats, Floats]:
    small = np.exp(-np.abs(logits).clip(max=30))
    losses = np.maximum(logits, 0) + np.log1p(small) - wanted * logits
    return losses, np.where(logits > 0, 1, small) / (1 + small) - wanted


def _lbfgs(function: _Function, point: Floats) -> Floats:
    """The minimum, from this starting `point`. A plain install has no SciPy."""
    value, slope = function(point)
    gradient = slope()
    history, first = deque[tuple[Floats, Floats]](maxlen=_REMEMBERED), value
    for _ in range(_MAX_STEPS):
        step = -_newton_step(gradient, history)
        for _ in range(12):
            lower, slope = function(point + step)
            if lower <= value + 1e-4 * np.vdot(gradient, step):
                break
            step = step / 3
        else:
            break
        if np.vdot(step, (turned := slope()) - gradient) > 1e-10:
            history.append((step, turned - gradient))
        gain, point, value, gradient = value - lower, point + step, lower, turned
        if gain < _TOLERANCE * min(value, first - value):
            break
    return point


def _newton_step(gradient: Floats, history: deque[tuple[Floats, Floats]]) -> Floats:
    """The gradient, over the curvature that earlier steps and their changes of gradient show."""
    if not history:
        return gradient / max(1.0, float(np.linalg.norm(gradient)))
    shares = []
    for step, turn in reversed(history):
        shares.append(np.vdot(step, gradient) / np.vdot(step, turn))
        gradient = gradient - shares[-1] * turn
    gradient = gradient * (np.vdot(*history[-1]) / np.vdot(history[-1][1], history[-1][1]))
    for (step, turn), share in zip(history, reversed(shares), strict=True):
        gradient = gradient + (share - np.vdot(turn, gradient) / np.vdot(step, turn)) * step
    return gradient
