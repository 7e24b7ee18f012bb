"""How sharply attention on a base follows evidence.

Left to descent, attention stays even, or else fixes on one word of each text, which with
many classes costs six points. So it is held at a set concentration.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from attnserve.models._fit.rows import Indices, Rows
from attnserve.models._networks.classifier import Classifier, Encoded, joined
from attnserve.models._networks.heads import Attended, Head

# The typical window's largest weight: this many times its mean, and at least this share of all.
_CONCENTRATION, _MIN_PEAK = 3.0, 1 / 16
# Phrases of a few words are learned by heart, and real texts then get far flatter attention.
_PHRASE_TOKENS, _PEAK_IN_A_PHRASE = 4, 0.82
_MAX_SHARPNESS, _BISECTIONS = 8.0, 10
_MAX_LOST_ROWS = 0.02  # the share of training rows that sharper attention may turn wrong


class Scores(NamedTuple):
    """Of one window, each [T]."""

    attention: Tensor  # the encoder's own
    salience: Tensor


@torch.no_grad()
def window_scores(head: Head, own: Attended) -> list[Scores]:
    """`own` is with no prior."""
    rows = zip(own.attention, head.salience(own.values), own.mask.sum(1).tolist(), strict=True)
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


def safe_sharpness(
    net: Classifier, head: Head, rows: Rows, sample: list[tuple[Indices, Encoded]]
) -> float:
    """Less than is wanted, if that loses rows: some classes rest on several weak words."""
    plain = (net.attend(head, encoded, by_evidence=False, fading=False) for _, encoded in sample)
    wanted = fitted_sharpness([scores for own in plain for scores in window_scores(head, own)])
    some = np.concatenate([own for own, _ in sample])

    def accuracy(sharpness: float) -> float:
        head.sharpness.fill_(sharpness)
        logits = torch.cat([joined(head(net.attend(head, x)), x.batch) for _, x in sample])
        right = (logits.argmax(1).cpu().numpy() == rows.truth[some])[rows.known[some]]
        return float(right.sum() / max(1, len(right)))

    least, tried = accuracy(0) - _MAX_LOST_ROWS, (wanted * x for x in (1, 0.75, 0.5, 0.25))
    return next((sharpness for sharpness in tried if accuracy(sharpness) >= least), 0.0)
