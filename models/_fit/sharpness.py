"""How sharply attention on a base follows evidence.

Left to descent, attention stays even, or else fixes on one word of each text, which with
many classes costs six points. So it is held at a set concentration.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from attnserve.models._networks.classifier import Classifier
from attnserve.models._networks.encoder import EncoderOutput

# The typical window's largest weight: this many times its mean, and at least this share of all.
_CONCENTRATION, _MIN_PEAK = 3.0, 1 / 16
# Phrases of a few words are learned by heart, and real texts then get far flatter attention.
_PHRASE_TOKENS, _PEAK_IN_A_PHRASE = 4, 0.82
_MAX_SHARPNESS, _BISECTIONS = 8.0, 10


class Scores(NamedTuple):
    """Of one window, each [T]."""

    attention: Tensor  # the encoder's own
    salience: Tensor


@torch.no_grad()
def window_scores(classifier: Classifier, own: EncoderOutput, mask: Tensor) -> list[Scores]:
    """`own` is the encoder's output with no prior."""
    rows = zip(own.attention, classifier.salience(own.values), mask.sum(1).tolist(), strict=True)
    return [Scores(attention[:n], salience[:n]) for attention, salience, n in rows if n > 1]


def fitted_sharpness(windows: Sequence[Scores]) -> float:
    """0 if the encoder's own attention is concentrated enough."""
    if not windows:
        return 0.0
    attention, salience = (pad_sequence(list(part), True) for part in zip(*windows, strict=True))
    sizes = attention.new_tensor([len(window.attention) for window in windows])
    wanted = (_CONCENTRATION / sizes).clamp(min=_MIN_PEAK)
    wanted[sizes <= _PHRASE_TOKENS] = _PEAK_IN_A_PHRASE
    scores, low, high = attention.clamp(min=0).log(), 0.0, _MAX_SHARPNESS
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        peaks = (scores + middle * salience).softmax(-1).amax(-1)
        low, high = (middle, high) if (peaks / wanted).median() < 1 else (low, middle)
    return low
