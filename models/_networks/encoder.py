"""What every encoder is, and returns."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

# From the values [W, T, D] to numbers [W, T] that are added to the scores of attention.
Prior = Callable[[Tensor], Tensor]
Query = nn.Parameter | nn.Linear  # what says where attention goes, for one question


class States(NamedTuple):
    """What an encoder finds before any query."""

    values: Tensor  # [W, T, D]
    mask: Tensor  # [W, T]
    shared: tuple[Tensor, ...]  # whatever else its attention goes by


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
    """It reads vectors [W, T, E] once, and can then attend to them with any number of queries."""

    output_size: int  # D
    query: Query

    def read(self, x: Tensor, mask: Tensor) -> States:
        raise NotImplementedError

    def attend(self, states: States, query: Query, prior: Tensor | None = None) -> EncoderOutput:
        """`prior` [W, T] is added to the scores of attention."""
        raise NotImplementedError

    def forward(
        self, x: Tensor, mask: Tensor | None = None, prior: Prior | None = None
    ) -> EncoderOutput:
        """Encode vectors `x` [batch, tokens, input_size], with the encoder's own query.

        `mask` [batch, tokens] is true on tokens and false on padding, which for TextRNNAtt must
        come last. Every row needs a token. `prior` takes the values, and gives each token a number
        that is added to its attention score; in mixed attention, to the soft one.
        """
        states = self.read(x, token_mask(x, mask))
        return self.attend(states, self.query, prior(states.values) if prior else None)

    def start_as_mean(self) -> None:
        """Make attention even, so that pretrained vectors are at first simply averaged."""
        raise NotImplementedError


def token_mask(x: Tensor, mask: Tensor | None) -> Tensor:
    if x.ndim != 3 or (mask is not None and mask.shape != x.shape[:2]):
        raise ValueError("x must be [batch, tokens, input_size], and mask [batch, tokens].")
    return x.new_ones(x.shape[:2], dtype=torch.bool) if mask is None else mask.bool()
