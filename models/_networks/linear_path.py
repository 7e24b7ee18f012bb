"""A linear model beside the network, under the same attention.

A token's vector grows by one number for each class, which the encoder passes on unread:

    [x_t; w_t] = the embedding's vector
    logits     = (1 - s) (C sum(a_t v_t) + c) + s (sum(a_t w_t) + b)

So a logit still has one term for each token.
"""

import torch
from torch import Tensor, nn

from attnserve.models._networks.base_embedding import BaseEmbedding
from attnserve.models._networks.classifier import Classifier
from attnserve.models._networks.embedding import TokenEmbedding
from attnserve.models._networks.encoder import Encoder, EncoderOutput, Prior


class WithLinearPath(Encoder):
    def __init__(self, inner: Encoder, size: int) -> None:
        super().__init__()
        self.inner, self.size, self.output_size = inner, size, inner.output_size + size

    def forward(self, x: Tensor, mask: Tensor, prior: Prior | None = None) -> EncoderOutput:
        def widened(values: Tensor) -> Tensor:
            return torch.cat([values, x[..., -self.size :]], -1)

        inner_prior = prior and (lambda values: prior(widened(values)))
        attention, values, weight = self.inner(x[..., : -self.size], mask, inner_prior)
        return EncoderOutput(attention, widened(values), weight)


@torch.no_grad()
def add_linear_path(net: Classifier, table: Tensor, bias: Tensor, share: float) -> None:
    """`table` [rows, classes] gives w, `bias` is b, and `share` is s."""
    assert isinstance(net.embedding, TokenEmbedding | BaseEmbedding)
    scale, head = net.embedding.widen(table), net.head
    net.encoder = WithLinearPath(net.encoder, len(bias))
    weight = torch.cat([(1 - share) * head.weight, share * scale * torch.eye(len(bias))], 1)
    head.weight, head.bias = nn.Parameter(weight), nn.Parameter(head.bias.lerp(bias, share))
