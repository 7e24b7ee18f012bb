"""Baselines and ablations. They train in the product's loop, but do not export."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from attnserve.models._hyperparameters import FromScratch
from attnserve.models._networks.encoder import Encoder, EncoderOutput, Query, States
from attnserve.models._networks.mixed_attention import MixedAttention, SparseAttention
from attnserve.models._networks.textrnn_att import TextRNNAtt


@dataclass(frozen=True)
class WithEncoder(FromScratch):
    encoder: Callable[[FromScratch], Encoder] = FromScratch.make_encoder

    def make_encoder(self) -> Encoder:
        return self.encoder(self)


def _whole_window(vector: Tensor, mask: Tensor) -> States:
    """For pooling that has no token weights: every token has the window's vector [W, D]."""
    return States(vector[:, None].expand(-1, mask.shape[1], -1), mask, ())


def _evenly(states: States) -> EncoderOutput:
    n = states.mask.sum(1)
    return EncoderOutput(states.mask / n[:, None], states.values, n.log())


class PooledRNN(TextRNNAtt):
    """The book's network: its values are the states alone, without the token's own vector."""

    def __init__(self, hparams: FromScratch, pooling: str) -> None:
        super().__init__(
            hparams.embedding_size,
            hparams.hidden_size,
            cell=hparams.cell,
            layers=hparams.layers,
            bidirectional=hparams.bidirectional,
        )
        self.pooling = pooling
        self.output_size -= hparams.embedding_size

    def read(self, x: Tensor, mask: Tensor) -> States:
        h, n = self.states(x, mask), mask.sum(1)
        if self.pooling != "last":
            return States(h, mask, (h,))
        # Each direction's last state: the backward one ends on the first token.
        ends = [h[torch.arange(len(h)), n - 1, : self.hidden_size], h[:, 0, self.hidden_size :]]
        return _whole_window(torch.cat(ends, -1), mask)

    def attend(self, states: States, query: Query, prior: None = None) -> EncoderOutput:
        return super().attend(states, query) if self.pooling == "attention" else _evenly(states)


class TextCNN(Encoder):
    def __init__(self, hparams: FromScratch) -> None:
        super().__init__()
        self.output_size, self.query = 3 * hparams.hidden_size, None
        self.convolutions = nn.ModuleList(
            nn.Conv1d(hparams.embedding_size, hparams.hidden_size, width, padding=width - 1)
            for width in (3, 4, 5)
        )

    def attend(self, states: States, query: Query, prior: None = None) -> EncoderOutput:
        return _evenly(states)

    def read(self, x: Tensor, mask: Tensor) -> States:
        x = (x * mask[..., None]).mT  # [W, E, T]
        maps = (conv(x)[..., : mask.shape[1]].relu() * mask[:, None] for conv in self.convolutions)
        return _whole_window(torch.cat([feature.amax(-1) for feature in maps], -1), mask)


class HardAttention(SparseAttention):
    """One position a row, with a straight-through gradient."""

    def forward(self, z: Tensor, keys: Tensor, padding: Tensor, n: Tensor) -> Tensor:
        p = self.scores(z, keys, padding).softmax(-1)
        return torch.zeros_like(p).scatter_(-1, p.argmax(-1, keepdim=True), 1.0) + p - p.detach()


class BelowThreshold(SparseAttention):
    """Another reading of the reduction: it takes away the positions that fall under mu."""

    def forward(self, z: Tensor, keys: Tensor, padding: Tensor, n: Tensor) -> Tensor:
        g = self.scores(z, keys, padding)
        return (g - 1e4 * (g.detach().softmax(-1) >= self.threshold / n[:, None, None])).softmax(-1)


class Absent(nn.Module):
    def forward(self, *_: Tensor) -> float:
        return 0.0


class Mixed(MixedAttention):
    def __init__(self, hparams: FromScratch, change: str = "") -> None:
        sizes = hparams.embedding_size, hparams.hidden_size
        super().__init__(*sizes, threshold=hparams.threshold)
        self.change = change
        if change == "hard":
            self.enhancement = HardAttention(*sizes, hparams.threshold)
            self.reduction = HardAttention(*sizes, hparams.threshold)
        if change == "below":
            self.reduction = BelowThreshold(*sizes, hparams.threshold)
        for sign in (self.enhancement, self.reduction):
            if change == "no-distance":
                sign.alpha.requires_grad_(False).zero_()
            if change == "near":
                sign.alpha.data.fill_(5.0)
        if change == "mirrored":
            self.reduction.query = self.enhancement.query
            self.reduction.beta.data.neg_()
        if change in ("soft", "no-reduction"):
            self.reduction = Absent()
        if change == "soft":
            self.enhancement = Absent()

    def combined(self, soft: Tensor, enhancement: Tensor, reduction: Tensor) -> Tensor:
        if self.change == "no-soft":
            return enhancement - reduction
        if self.change == "no-reduction":
            return (soft + enhancement) / 2  # so that rows still sum to 1
        return soft + enhancement - reduction
