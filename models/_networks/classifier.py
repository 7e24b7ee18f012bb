"""The whole network: embed, encode each window, join the windows, classify."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from attnserve.models._networks.encoder import Encoder
from attnserve.models._networks.prototypes import Prototypes


class WindowBatch(NamedTuple):
    """B texts in W windows of up to T tokens."""

    inputs: dict[str, Tensor]  # the embedding's arguments, which are also the graph's inputs
    mask: Tensor  # [W, T] false on padding
    membership: Tensor  # [B, W] true where the window is part of the text


class Classifier(nn.Module):
    multi_label = False

    def __init__(
        self, embedding: nn.Module, encoder: Encoder, classes: int, dropout: float
    ) -> None:
        """`embedding` is any module that turns a batch's `inputs` into vectors [W, T, E]."""
        super().__init__()
        self.embedding, self.encoder = embedding, encoder
        self.dropout = nn.Dropout(dropout)
        # Linear, so that a logit splits exactly into one term for each token.
        self.head = nn.Linear(encoder.output_size, classes)
        self.prototypes: Prototypes | None = None  # fitted after training

    def forward(self, batch: WindowBatch) -> Tensor:
        return self.logits(self.embedding(**batch.inputs), batch)

    def logits(self, x: Tensor, batch: WindowBatch) -> Tensor:
        """[W, T, E] -> [B, classes]"""
        logits: Tensor = self.head(self.dropout(self.pooled(x, batch)))
        return logits

    def pooled(self, x: Tensor, batch: WindowBatch) -> Tensor:
        """[W, T, E] -> [B, D]"""
        windows = self.encoder(x, batch.mask)
        shares = windows.weight.where(batch.membership, -torch.inf).softmax(-1)  # [B, W]
        pooled: Tensor = shares @ windows.pooled
        return pooled

    def similarity(self, batch: WindowBatch) -> Tensor:
        """[B]: the mean of each text's windows, by their lengths."""
        assert self.prototypes is not None
        lengths = batch.membership * batch.mask.sum(1).float()  # [B, W]
        windows: Tensor = self.prototypes(batch.inputs, self.embedding(**batch.inputs), batch.mask)
        return lengths @ windows / lengths.sum(1)

    def attention(self, x: Tensor, mask: Tensor) -> Tensor:
        attention: Tensor = self.encoder(x, mask).attention
        return attention

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)

    def explained(self, logits: Tensor) -> Tensor:
        """What contributions add up to. Centring changes no probability: log p - mean(log p)."""
        return logits - logits.mean(-1, keepdim=True)

    def contributions(self, x: Tensor, mask: Tensor, labels: Tensor) -> Tensor:
        """Each token's share of its window's `explained` logit for `labels` [W]. -> [W, T]"""
        windows, weight = self.encoder(x, mask), self.explained(self.head.weight.T).T
        shares: Tensor = windows.attention * (windows.values * weight[labels, None]).sum(-1)
        return shares
