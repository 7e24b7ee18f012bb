"""The whole network: embed, encode each window, join the windows, classify."""

from copy import deepcopy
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
        self.off_topic_head: nn.Linear | None = None

    @torch.no_grad()
    def set_last_class_apart(self) -> None:
        """An abstain label is learned as one more class. From here on it is only a signal."""
        weight, bias, self.off_topic_head = self.head.weight, self.head.bias, deepcopy(self.head)
        for head, part in ((self.head, slice(-1)), (self.off_topic_head, slice(-1, None))):
            head.weight, head.bias = (nn.Parameter(p[part].clone()) for p in (weight, bias))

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

    def window_signals(
        self, inputs: dict[str, Tensor], x: Tensor, mask: Tensor
    ) -> dict[str, Tensor]:
        """Of familiarity, each [W]."""
        signals: dict[str, Tensor] = self.prototypes(inputs, x, mask) if self.prototypes else {}
        if self.off_topic_head:
            signals["scope_margin"] = self._scope_margin(x, mask, self.off_topic_head)
        return signals

    def _scope_margin(self, x: Tensor, mask: Tensor, off_topic: nn.Linear) -> Tensor:
        """The best class's logit less the abstain label's."""
        pooled = self.encoder(x, mask).pooled
        margin: Tensor = (self.head(pooled) - off_topic(pooled)).amax(1)
        return margin

    def signals(self, batch: WindowBatch) -> dict[str, Tensor]:
        """Each [B]: the mean of a text's windows, by their lengths."""
        lengths = batch.membership * batch.mask.sum(1).float()  # [B, W]
        windows = self.window_signals(batch.inputs, self.embedding(**batch.inputs), batch.mask)
        return {name: lengths @ signal / lengths.sum(1) for name, signal in windows.items()}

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
