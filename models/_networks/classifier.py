"""The whole network: embed, encode each window once, and let each head attend and classify."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from attnserve.models._networks.base_embedding import BaseEmbedding
from attnserve.models._networks.contributions import Context
from attnserve.models._networks.embedding import TokenEmbedding
from attnserve.models._networks.encoder import Encoder, States
from attnserve.models._networks.heads import Attended, Head


class WindowBatch(NamedTuple):
    """B texts in W windows of up to T tokens."""

    inputs: dict[str, Tensor]  # the embedding's arguments, which are also the graph's inputs
    mask: Tensor  # [W, T] false on padding
    membership: Tensor  # [B, W] true where the window is part of the text

    def directions(self, x: Tensor) -> Tensor:
        """Of each text's summed vectors. [W, T, E] -> [B, E], of length 1"""
        return functional.normalize(self.membership.float() @ x.sum(1))

    def mean(self, of_windows: Tensor) -> Tensor:
        """Over each text's windows, by their lengths. [W] -> [B]"""
        lengths = self.membership * self.mask.sum(1).float()
        return lengths @ of_windows / lengths.sum(1)

    def fading(self, reach: int | None) -> Tensor:
        """[W, T]: the log of what a token's attention is divided by, for its place in its text."""
        lengths = self.membership * self.mask.sum(1)  # [B, W]
        offsets = ((lengths.cumsum(1) - lengths) * self.membership).sum(0)
        places = offsets[:, None] + torch.arange(self.mask.shape[1], device=self.mask.device)
        return ((places / (reach or torch.inf)) ** 4).log1p()


class Encoded(NamedTuple):
    """What all heads share."""

    states: States
    linear: Tensor  # [W, T, L] the columns of the tokens' vectors that the encoder does not read
    batch: WindowBatch


class Classifier(nn.Module):
    def __init__(
        self,
        embedding: nn.Module,
        encoder: Encoder,
        heads: Iterable[Head],
        context: Context | None,
        reach: int | None = None,
        even_linear_path: bool = False,
    ) -> None:
        """`embedding` is any module that turns a batch's `inputs` into vectors [W, T, E].

        Without a `context`, a contribution is attention times evidence. With a `reach`, attention
        fades after that many tokens of a text.
        """
        super().__init__()
        self.embedding, self.encoder, self.heads = embedding, encoder, nn.ModuleList(heads)
        self.context, self.reach, self.even_linear_path = context, reach, even_linear_path
        self.linear_size = 0
        del encoder.query  # each head has a copy

    def each_head(self) -> Iterator[Head]:
        return (head for head in self.heads if isinstance(head, Head))

    def forward(self, batch: WindowBatch) -> list[Tensor]:
        return self.logits(self.embedding(**batch.inputs), batch)

    def logits(self, x: Tensor, batch: WindowBatch) -> list[Tensor]:
        """[W, T, E] -> for each head, [B, classes]"""
        encoded = self.encode(x, batch)
        return [joined(head(self.attend(head, encoded)), batch) for head in self.each_head()]

    def encode(self, x: Tensor, batch: WindowBatch) -> Encoded:
        size = x.shape[-1] - self.linear_size
        read = x[..., :size] if self.linear_size else x
        return Encoded(self.encoder.read(read, batch.mask), x[..., size:], batch)

    def attend(
        self, head: Head, encoded: Encoded, by_evidence: bool = True, fading: bool = True
    ) -> Attended:
        (states, linear, batch), even = encoded, None
        values, mask = states.values, states.mask
        if head.linear.stop and self.even_linear_path:
            even = linear[..., head.linear]
        elif head.linear.stop:
            values = torch.cat([values, linear[..., head.linear]], -1)
        prior = head.sharpness * head.salience(values) if by_evidence and head.sharpness else None
        if self.reach and fading:
            prior = (0 if prior is None else prior) - batch.fading(self.reach)
        attention, _, weight = self.encoder.attend(states, head.query, prior)
        return Attended(attention, values, weight, mask, even)

    def window_signals(self, head: Head, x: Tensor, encoded: Encoded) -> dict[str, Tensor]:
        """Of familiarity, each [W]."""
        batch, signals = encoded.batch, dict[str, Tensor]()
        if head.prototypes:
            signals = head.prototypes(batch.inputs, x, batch.mask)
        if head.learns_abstaining:
            signals["scope_margin"] = head.scope_margin(head(self.attend(head, encoded))[0])
        return signals

    @torch.no_grad()
    def add_linear_paths(self, tables: Sequence[Tensor]) -> float:
        """Each head's table [rows, classes or 0] gives the tokens' vectors further columns.

        A head's linear layer takes those with weights of 0. Returns what they were divided by.
        """
        assert isinstance(self.embedding, TokenEmbedding | BaseEmbedding)
        ends = list(accumulate((table.shape[1] for table in tables), initial=0))
        for head, (start, end) in zip(self.each_head(), pairwise(ends), strict=True):
            head.linear = slice(start, end) if end > start else slice(0)
            head.output.weight = nn.Parameter(functional.pad(head.output.weight, (0, end - start)))
        self.linear_size = ends[-1]
        if self.even_linear_path and isinstance(self.embedding, TokenEmbedding):
            self.embedding.summed = self.linear_size
        return self.embedding.widen(torch.cat(list(tables), 1))


def joined(of_windows: tuple[Tensor, Tensor], batch: WindowBatch) -> Tensor:
    """The texts' logits [B, classes], from what a head gives for their windows."""
    logits, weights = of_windows
    shares = weights.where(batch.membership[..., None], -torch.inf).softmax(1)  # [B, W, attentions]
    return shares[..., 0] @ logits if weights.shape[1] == 1 else (shares * logits).sum(1)
