"""A logit's split over the tokens, so that each has the sign of what leaving it out would do.

With a the attention and e the evidence, a logit is sum(a_t e_t) + bias. Those terms make a poor
explanation. A base's states all carry what the whole text says, and a word for a similar class is
also evidence for this one, so nearly every term is positive. Instead, over a window of n tokens:

    effect_t = gain (a_t (e_t - shared mean(e)) + spread mean(e) / n)
    d_t      = effect_t of the class, less the mean of its rivals', weighted by their probabilities

The positive d are then multiplied by one factor, and the negative d divided by it, so that they add
up to sum(a_t e_t). No sign changes.
"""

from typing import NamedTuple

import torch
from torch import Tensor

# Of a token's attention, it counts as this much effect on both sides, so that neither is empty.
FLOOR = 1e-4
EXCLUDED = 1e30  # minus infinity for a softmax, but finite, so that 0 times it is 0


class Context(NamedTuple):
    """How far a token's vector depends on the other tokens."""

    gain: float = 1.0
    shared: float = 0.0
    spread: float = 0.0


# Fitted to measured effects and their signs, on held-out rows of five data sets and two bases.
ON_A_BASE = Context(gain=2.6, shared=1.2, spread=0.45)


def effects(attention: Tensor, evidence: Tensor, mask: Tensor, context: Context) -> Tensor:
    """How far each logit would fall without the token. [W, T, 1 or C], [W, T, C] -> [W, T, C]"""
    even = (mask / mask.sum(1, keepdim=True))[..., None]
    mean = (even * evidence).sum(1, keepdim=True)
    own = attention * (evidence - context.shared * mean)
    return context.gain * (own + context.spread * even * mean)


def over_rivals(effect: Tensor, logits: Tensor) -> Tensor:
    """The effect on each class's log-odds, on a centred logit's scale. `logits` are [W, 1, C]."""
    p = logits.softmax(-1)
    # 1 - p may round to 0, so the class that has most of the probability is taken apart.
    leads = (p > 0.5).float()
    others = (logits - EXCLUDED * leads).softmax(-1)
    of_leader = effect - (effect * others).sum(-1, keepdim=True)
    of_others = (effect - (effect * p).sum(-1, keepdim=True)) / (1 - p).clamp(min=0.5)
    return of_others.lerp(of_leader, leads) * (1 - 1 / logits.shape[-1])


def adding_up_to(total: Tensor, effect: Tensor, attention: Tensor) -> Tensor:
    """`total` is [W, 1, C]."""
    sides = [side.relu() + FLOOR * attention.abs() for side in (effect, -effect)]
    up, down = (side.sum(1, keepdim=True) for side in sides)
    root = torch.sqrt(total.square() + 4 * up * down)
    return sides[0] * ((root + total) / (2 * up)) - sides[1] * ((root - total) / (2 * down))
