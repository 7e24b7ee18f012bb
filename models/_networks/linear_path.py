"""A linear model beside the network, under the same attention.

A token's vector grows by one number for each class, which the encoder passes on unread:

    [x_t; w_t] = the embedding's vector
    logits     = (1 - s) (C sum(a_t v_t) + c) + s (sum(a_t w_t) + b)

So a logit still has one term for each token.
"""

import torch
from torch import Tensor, nn

from attnserve.models._networks.classifier import Classifier
from attnserve.models._networks.encoder import Encoder, EncoderOutput


class WithLinearPath(Encoder):
    def __init__(self, inner: Encoder, size: int) -> None:
        super().__init__()
        self.inner, self.size, self.output_size = inner, size, inner.output_size + size

    def forward(self, x: Tensor, mask: Tensor) -> EncoderOutput:
        attention, values, weight = self.inner(x[..., : -self.size], mask)
        return EncoderOutput(attention, torch.cat([values, x[..., -self.size :]], -1), weight)


@torch.no_grad()
def add_linear_path(net: Classifier, table: Tensor, bias: Tensor, share: float) -> None:
    """`table` [rows, classes] gives w, `bias` is b, and `share` is s."""
    own, head = net.get_parameter("embedding.table"), net.head
    # A stored row has one scale, so its two parts must be about as large.
    scale = (table.std() + 1e-3) / (own.std() + 1e-3)
    net.embedding.table = nn.Parameter(torch.cat([own, table / scale], 1))
    net.encoder = WithLinearPath(net.encoder, len(bias))
    weight = torch.cat([(1 - share) * head.weight, share * scale * torch.eye(len(bias))], 1)
    head.weight, head.bias = nn.Parameter(weight), nn.Parameter(head.bias.lerp(bias, share))
