"""TextRNNAtt: a recurrent encoder, pooled by Luong attention with one trained query.

    h = RNN(x)
    a = softmax(h · (W q + b))
    v = [h; x]

The values carry the token's own vector beside its state. That direct path learns from few rows,
and keeps evidence on the word that gave it.
"""

import torch
from torch import Tensor, nn

from attnserve.models._networks.encoder import Encoder, EncoderOutput, Query, States

_CELLS = {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}


class RecurrentLayer(nn.Module):
    """One layer, in one or both directions, on which padding has no effect.

    Padding follows a row's tokens, so it never reaches them going forward. The backward cell
    reads each row reversed within its length. On a CPU this is faster than packed sequences.
    """

    def __init__(self, input_size: int, hidden_size: int, cell: str, directions: int) -> None:
        super().__init__()
        self.directions = nn.ModuleList(
            _CELLS[cell](input_size, hidden_size, batch_first=True) for _ in range(directions)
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
    """A recurrent encoder, pooled by Luong attention with one trained query.

    Args:
        input_size: The size of a token's vector.
        hidden_size: The size of each direction's state.
        cell: "lstm", "gru" or "rnn".
        layers: How many recurrent layers are stacked.
        bidirectional: Whether each layer also reads backwards.

    Attributes:
        output_size: The size of a value: the states, and the token's own vector beside them.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int = 32,
        *,
        cell: str = "lstm",
        layers: int = 1,
        bidirectional: bool = True,
    ) -> None:
        super().__init__()
        if cell not in _CELLS or layers < 1:
            raise ValueError(f"cell must be one of {list(_CELLS)}, and layers at least 1.")
        self.cell, self.hidden_size, self.bidirectional = cell, hidden_size, bidirectional
        directions = 2 if bidirectional else 1
        size = hidden_size * directions
        self.output_size = size + input_size
        self.layers = nn.ModuleList(
            RecurrentLayer(size if depth else input_size, hidden_size, cell, directions)
            for depth in range(layers)
        )
        self.query = nn.Parameter(torch.randn(size) / size**0.5)
        self.luong = nn.Linear(size, size)

    def start_as_mean(self) -> None:
        for parameter in self.luong.parameters():
            nn.init.zeros_(parameter)

    def states(self, x: Tensor, mask: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x, mask)
        return x  # [W, T, D]

    def read(self, x: Tensor, mask: Tensor) -> States:
        if not torch.compiler.is_compiling() and (mask[:, 1:] & ~mask[:, :-1]).any():
            raise ValueError("TextRNNAtt needs each row's padding to follow its tokens.")
        h = self.states(x, mask)
        return States(torch.cat([h, x], -1), mask, (h,))

    def attend(self, states: States, query: Query, prior: Tensor | None = None) -> EncoderOutput:
        values, mask, [h] = states
        scores = h @ self.luong(query) + (0 if prior is None else prior)  # [W, T]
        scores = scores.masked_fill(~mask, -torch.inf)
        # With this weight, joining the windows equals one softmax over the whole text.
        return EncoderOutput(scores.softmax(-1), values, scores.logsumexp(-1))
