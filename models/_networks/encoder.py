"""What every encoder is, and returns."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

# From the values [W, T, D] to numbers [W, T] that are added to the scores of attention.
Prior = Callable[[Tensor], Tensor]


class EncoderOutput(NamedTuple):
    """An encoder's view of W sequences (texts, or windows of texts) of up to T tokens."""

    attention: Tensor  # [W, T] sums to 1 over a sequence, and is 0 on padding
    values: Tensor  # [W, T, D] what is pooled
    weight: Tensor  # [W] for a text in several windows, a softmax of these gives their shares

    @property
    def pooled(self) -> Tensor:
        """[W, D]: the values, weighted by attention."""
        return (self.attention[:, None, :] @ self.values).squeeze(1)


class Encoder(nn.Module):
    """Called with vectors [W, T, E], a mask [W, T] and any `Prior`, it gives its output."""

    output_size: int  # D

    def start_as_mean(self) -> None:
        """Make attention even, so that pretrained vectors are at first simply averaged."""
        raise NotImplementedError

    def attention_parameters(self) -> set[nn.Parameter]:
        """Those that decide where attention goes, which train at a rate of their own."""
        parts = {"query", "luong", "key"}
        return {p for name, p in self.named_parameters() if parts & set(name.split("."))}


def token_mask(x: Tensor, mask: Tensor | None) -> Tensor:
    if x.ndim != 3 or (mask is not None and mask.shape != x.shape[:2]):
        raise ValueError("x must be [batch, tokens, input_size], and mask [batch, tokens].")
    return x.new_ones(x.shape[:2], dtype=torch.bool) if mask is None else mask.bool()
