"""The whole network: embed, read each window, join the windows, classify."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from attnserve._text.vocabulary import Vocabulary
from attnserve.models._batches import Batch
from attnserve.models._embedding import TokenEmbedding
from attnserve.models._encoder import Encoder
from attnserve.models._mixed_attention import MixedAttention
from attnserve.models._settings import Settings
from attnserve.models._textrnn_att import TextRNNAtt

MakeEncoder = Callable[[Settings], Encoder]


def product_encoder(settings: Settings) -> Encoder:
    return TextRNNAtt(settings) if settings.arch == "textrnn-att" else MixedAttention(settings)


class Classifier(nn.Module):
    def __init__(
        self,
        vocabulary: Vocabulary,
        classes: int,
        settings: Settings,
        make_encoder: MakeEncoder = product_encoder,
    ) -> None:
        super().__init__()
        self.embedding = TokenEmbedding(vocabulary, settings)
        self.encoder = make_encoder(settings)
        self.dropout = nn.Dropout(settings.dropout)
        # Linear, so that a logit splits exactly into one term for each token.
        self.head = nn.Linear(self.encoder.size, classes)

    def forward(self, batch: Batch) -> Tensor:
        return self.logits(self.embedding(batch), batch)

    def logits(self, x: Tensor, batch: Batch) -> Tensor:
        """[W, T, E] -> [B, classes]"""
        attention, values, weight = self.encoder(x, batch.mask)
        pooled = (attention[:, None, :] @ values).squeeze(1)  # [W, D]
        shares = weight.where(batch.membership, -torch.inf).softmax(-1)  # [B, W]
        logits: Tensor = self.head(self.dropout(shares @ pooled))
        return logits
