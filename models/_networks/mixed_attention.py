"""Mixed attention: soft self-attention, plus an enhancement, minus a reduction.

With n the window's length, for s in {+, -}:

    H_s = Q_s K^T / sqrt(d)
    G_s = alpha_s exp(-|i - j|) + beta_s H_s
    A_s = softmax(G_s, with -inf where softmax(G_s) < mu),   mu = 0.9 / n
    A   = softmax(Q K^T / sqrt(d)) + A_+ - A_-
"""

import torch
from torch import Tensor, nn

from attnserve.models._networks.encoder import Encoder, EncoderOutput, Query, States, token_mask


class SparseAttention(nn.Module):
    """A_+ or A_-: attention that keeps only the positions above the threshold."""

    def __init__(self, input_size: int, hidden_size: int, threshold: float) -> None:
        super().__init__()
        self.threshold = threshold
        self.query = nn.Linear(input_size, hidden_size)
        self.alpha = nn.Parameter(torch.tensor(0.2))
        self.beta = nn.Parameter(torch.tensor(0.8))

    def scores(self, z: Tensor, keys: Tensor, padding: Tensor) -> Tensor:
        steps = torch.arange(z.shape[1], device=z.device)
        nearness = torch.exp(-(steps[:, None] - steps).abs()).to(z.dtype)  # [T, T]
        # beta scales Q_s, which is smaller than H_s.
        queries: Tensor = self.beta * self.query(z)
        return self.alpha * nearness + padding + queries @ keys.mT

    def forward(self, z: Tensor, keys: Tensor, padding: Tensor, n: Tensor) -> Tensor:
        g = self.scores(z, keys, padding)  # [W, T, T]
        with torch.no_grad():
            p = g.softmax(-1)
            # A row's maximum always stays, whatever rounding does.
            mu = torch.minimum(self.threshold / n[:, None, None], p.amax(-1, keepdim=True))
            cut = ((p < mu) * -1e9).to(g.dtype)
        return (g + cut).softmax(-1)


class MixedAttention(Encoder):
    """Soft self-attention, plus a sparse enhancement, minus a sparse reduction.

    A token's attention is the mean of what it receives, and can be negative. Time and memory grow
    with the square of the length.

    Args:
        input_size: The size of a token's vector.
        hidden_size: The size of a query, a key and a value.
        threshold: The sparse terms drop the weights under this, over the number of tokens.

    Attributes:
        output_size: The size of a value, which is `hidden_size`.
    """

    def __init__(self, input_size: int, hidden_size: int = 32, *, threshold: float = 0.9) -> None:
        super().__init__()
        self.output_size = hidden_size
        # Embeddings start small. Without this norm H is near 0, and the threshold cuts nothing.
        self.norm = nn.LayerNorm(input_size, eps=1e-2)
        self.query, self.key, self.value = (nn.Linear(input_size, hidden_size) for _ in range(3))
        self.enhancement = SparseAttention(input_size, hidden_size, threshold)
        self.reduction = SparseAttention(input_size, hidden_size, threshold)

    def start_as_mean(self) -> None:
        # With no queries the soft term is even, and the two sparse terms cancel.
        assert isinstance(self.query, nn.Linear)
        for query in (self.query, self.enhancement.query, self.reduction.query):
            for parameter in query.parameters():
                nn.init.zeros_(parameter)
        nn.init.orthogonal_(self.value.weight)  # which keeps distances, if it is square

    def matrices(
        self, x: Tensor, mask: Tensor | None = None, bias: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The soft term, A_+ and A_-, each [batch, tokens, tokens].

        `bias` [batch, tokens] is added to each token's column of the soft term's scores.
        """
        states = self.read(x, token_mask(x, mask))
        enhancement, reduction = states.shared[-2:]
        return self._soft(states, self.query, bias), enhancement, reduction

    def read(self, x: Tensor, mask: Tensor) -> States:
        z, n = self.norm(x), mask.sum(1)
        keys = self.key(z) / self.output_size**0.5
        padding = torch.where(mask, 0.0, -torch.inf).to(z.dtype)[:, None, :]  # [W, 1, T]
        sparse = self.enhancement(z, keys, padding, n), self.reduction(z, keys, padding, n)
        return States(self.value(x), mask, (z, keys, padding, *sparse))

    def _soft(self, states: States, query: Query, prior: Tensor | None) -> Tensor:
        assert isinstance(query, nn.Linear)
        z, keys, padding = states.shared[:3]
        columns = padding if prior is None else padding + prior[:, None, :]
        soft: Tensor = (query(z) @ keys.mT + columns).softmax(-1)
        return soft

    def combined(self, soft: Tensor, enhancement: Tensor, reduction: Tensor) -> Tensor:
        return soft + enhancement - reduction

    def attend(self, states: States, query: Query, prior: Tensor | None = None) -> EncoderOutput:
        values, mask, shared = states
        n, matrix = mask.sum(1).to(values.dtype), self._soft(states, query, prior)
        # The mean of A V over real rows is (the column means of A) V, so A V is never formed.
        attention = (mask / n[:, None])[:, None, :] @ self.combined(matrix, *shared[-2:])
        weight = n.log() if prior is None else prior.masked_fill(~mask, -torch.inf).logsumexp(-1)
        return EncoderOutput(attention.squeeze(1), values, weight)
