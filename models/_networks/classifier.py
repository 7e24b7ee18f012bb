"""The whole network: embed, encode each window, join the windows, classify."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from attnserve.models._networks.encoder import Encoder


class WindowBatch(NamedTuple):
    """B texts in W windows of up to T tokens."""

    inputs: dict[str, Tensor]  # the embedding's arguments, which are also the graph's inputs
    mask: Tensor  # [W, T] false on padding
    membership: Tensor  # [B, W] true where the window is part of the text


class Classifier(nn.Module):
    def __init__(
        self, embedding: nn.Module, encoder: Encoder, classes: int, dropout: float
    ) -> None:
        """`embedding` is any module that turns a batch's `inputs` into vectors [W, T, E]."""
        super().__init__()
        self.embedding, self.encoder = embedding, encoder
        self.dropout = nn.Dropout(dropout)
        # Linear, so that a logit splits exactly into one term for each token.
        self.head = nn.Linear(encoder.output_size, classes)

    def forward(self, batch: WindowBatch) -> Tensor:
        return self.logits(self.embedding(**batch.inputs), batch)

    def logits(self, x: Tensor, batch: WindowBatch) -> Tensor:
        """[W, T, E] -> [B, classes]"""
        windows = self.encoder(x, batch.mask)
        shares = windows.weight.where(batch.membership, -torch.inf).softmax(-1)  # [B, W]
        logits: Tensor = self.head(self.dropout(shares @ windows.pooled))
        return logits
