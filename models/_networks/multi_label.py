"""A classifier with a sigmoid for each label, and so with attention for each label.

With a the encoder's attention, v its values, and n the window's length:

    e_tl    = w_l · v_t
    a_tl    = softmax over the text's tokens t of (log(max(a_t, 0) + 1 / n) + weight + e_tl)
    logit_l = sum(a_tl e_tl) + b_l

Under one attention for all labels, a page about billing would drown one sentence about delivery.
Here each label attends to its own evidence, and its logit still has one term for each token.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from attnserve.models._networks.classifier import Classifier, Terms, WindowBatch
from attnserve.models._networks.encoder import EncoderOutput


class ByLabel(NamedTuple):
    attention: Tensor  # [W, T, labels] sums to 1 over a window
    evidence: Tensor  # [W, T, labels]
    weight: Tensor  # [W, labels] a softmax of these gives the windows' shares of their text


class MultiLabelClassifier(Classifier):
    multi_label = True
    focus = 1.0  # how far evidence draws attention. Training raises it from 0.

    def by_label(
        self, windows: EncoderOutput, mask: Tensor, head: nn.Linear | None = None
    ) -> ByLabel:
        attention, values, weight = windows
        kept = self.dropout(torch.ones_like(values[:, :1]))  # the same features for every token
        evidence = (values * kept) @ (head or self.head).weight.T
        # The encoder can thus raise a token, but cannot hide one from a label.
        shared = (attention.relu() + 1 / mask.sum(1, keepdim=True)).log()
        shared = (shared + weight[:, None]).masked_fill(~mask, -torch.inf)
        scores = shared[..., None] + self.focus * evidence
        return ByLabel(scores.softmax(1), evidence, scores.logsumexp(1))

    def classify(self, windows: EncoderOutput, batch: WindowBatch) -> Tensor:
        attention, evidence, weight = self.by_label(windows, batch.mask)
        shares = weight.where(batch.membership[..., None], -torch.inf).softmax(1)  # [B, W, labels]
        return (shares * (attention * evidence).sum(1)).sum(1) + self.head.bias

    def _scope_margin(self, x: Tensor, batch: WindowBatch, off_topic: nn.Linear) -> Tensor:
        """The abstain label's logit, negated."""
        attention, evidence, _ = self.by_label(self.encode(x, batch), batch.mask, off_topic)
        return -((attention * evidence).sum(1) + off_topic.bias)[:, 0]

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def explained(self, logits: Tensor) -> Tensor:
        return logits

    def terms(self, windows: EncoderOutput, mask: Tensor) -> Terms:
        return Terms(*self.by_label(windows, mask)[:2])
