"""TextRNNAtt: a recurrent encoder, pooled by Luong attention with one trained query.

    h = RNN(x)
    a = softmax(h · (W q + b))
    v = [h; x]

The values carry the token's own vector beside its state. That direct path learns from few rows,
and keeps evidence on the word that gave it.
"""

import torch
from torch import Tensor, nn

from attnserve.models._encoder import Encoder, Reading
from attnserve.models._settings import Settings

_CELLS = {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}


class RecurrentLayer(nn.Module):
    """One layer, in one or both directions, on which padding has no effect.

    Padding follows a row's tokens, so it never reaches them going forward. The backward cell
    reads each row reversed within its length. On a CPU this is faster than packed sequences.
    """

    def __init__(self, input_size: int, settings: Settings) -> None:
        super().__init__()
        cell = _CELLS[settings.cell]
        self.directions = nn.ModuleList(
            cell(input_size, settings.hidden_size, batch_first=True)
            for _ in range(1 + settings.bidirectional)
        )

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        ahead: Tensor = self.directions[0](x)[0]
        if len(self.directions) == 1:
            return ahead
        behind = _reverse(self.directions[1](_reverse(x, mask))[0], mask)
        return torch.cat([ahead, behind], dim=-1)


def _reverse(x: Tensor, mask: Tensor) -> Tensor:
    places = torch.arange(mask.numel(), device=x.device).view_as(mask)  # [W, T]
    mirrored = 2 * places[:, :1] + mask.sum(1, keepdim=True) - 1 - places
    return x.flatten(0, 1).index_select(0, mirrored.where(mask, places).flatten()).view(x.shape)


class TextRNNAtt(Encoder):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        size = settings.hidden_size * (1 + settings.bidirectional)
        self.size = size + settings.embedding_size
        self.layers = nn.ModuleList(
            RecurrentLayer(size if depth else settings.embedding_size, settings)
            for depth in range(settings.layers)
        )
        self.query = nn.Parameter(torch.randn(size) / size**0.5)
        self.luong = nn.Linear(size, size)

    def states(self, x: Tensor, mask: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x, mask)
        return x  # [W, T, D]

    def forward(self, x: Tensor, mask: Tensor) -> Reading:
        h = self.states(x, mask)
        scores = (h @ self.luong(self.query)).masked_fill(~mask, -torch.inf)  # [W, T]
        # With this weight, joining the windows equals one softmax over the whole text.
        return Reading(scores.softmax(-1), torch.cat([h, x], -1), scores.logsumexp(-1))
