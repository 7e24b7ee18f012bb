"""Mixed attention: soft self-attention, plus an enhancement, minus a reduction.

With n the window's length, for s in {+, -}:

    H_s = Q_s K^T / sqrt(d)
    G_s = alpha_s exp(-|i - j|) + beta_s H_s
    A_s = softmax(G_s, with -inf where softmax(G_s) < mu),   mu = 0.9 / n
    A   = softmax(Q K^T / sqrt(d)) + A_+ - A_-
"""

import torch
from torch import Tensor, nn

from attnserve.models._encoder import Encoder, Reading
from attnserve.models._settings import Settings


class SparseAttention(nn.Module):
    """A_+ or A_-: attention that keeps only the positions above the threshold."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.threshold = settings.threshold
        self.query = nn.Linear(settings.embedding_size, settings.hidden_size)
        self.alpha = nn.Parameter(torch.tensor(0.2))
        self.beta = nn.Parameter(torch.tensor(0.8))

    def scores(self, z: Tensor, keys: Tensor, padding: Tensor) -> Tensor:
        steps = torch.arange(z.shape[1], device=z.device)
        nearness = torch.exp(-(steps[:, None] - steps).abs())  # [T, T]
        # beta scales Q_s, which is smaller than H_s.
        queries: Tensor = self.beta * self.query(z)
        return self.alpha * nearness + padding + queries @ keys.mT

    def forward(self, z: Tensor, keys: Tensor, padding: Tensor, n: Tensor) -> Tensor:
        g = self.scores(z, keys, padding)  # [W, T, T]
        with torch.no_grad():
            p = g.softmax(-1)
            # A row's maximum always stays, whatever rounding does.
            mu = torch.minimum(self.threshold / n[:, None, None], p.amax(-1, keepdim=True))
            cut = (p < mu) * -1e9
        return (g + cut).softmax(-1)


class MixedAttention(Encoder):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.size = settings.hidden_size
        # Embeddings start small. Without this norm H is near 0, and the threshold cuts nothing.
        self.norm = nn.LayerNorm(settings.embedding_size, eps=1e-2)
        self.query, self.key, self.value = (
            nn.Linear(settings.embedding_size, self.size) for _ in range(3)
        )
        self.enhancement = SparseAttention(settings)
        self.reduction = SparseAttention(settings)

    def matrices(self, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The soft term, A_+ and A_-, each [W, T, T]."""
        z = self.norm(x)
        keys = self.key(z) / self.size**0.5
        padding = torch.where(mask, 0.0, -torch.inf)[:, None, :]  # [W, 1, T]
        n = mask.sum(1)
        soft = (self.query(z) @ keys.mT + padding).softmax(-1)
        return soft, self.enhancement(z, keys, padding, n), self.reduction(z, keys, padding, n)

    def combined(self, x: Tensor, mask: Tensor) -> Tensor:
        soft, enhancement, reduction = self.matrices(x, mask)
        return soft + enhancement - reduction

    def forward(self, x: Tensor, mask: Tensor) -> Reading:
        n = mask.sum(1)
        # The mean of A V over real rows is (the column means of A) V, so A V is never formed.
        attention = ((mask / n[:, None])[:, None, :] @ self.combined(x, mask)).squeeze(1)
        return Reading(attention, self.value(x), n.log())
