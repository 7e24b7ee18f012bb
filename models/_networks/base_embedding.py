"""A token's vector from a pretrained transformer: the mean state of its subwords.

    s   = Transformer(E[subwords])
    x_t = mean(s_i for the subwords i that overlap token t)
    x_t = x_t / |mean over t of x_t|

So a window's mean vector has length 1, like the sentence embeddings that such bases were trained
to give. The states of markers such as [CLS] belong to no token, and are left out.

Some bases were trained to give that embedding as the state of [CLS] instead. Then all x_t are first
moved by one vector, so that their mean is that state.

For a linear path, x_t is followed by the mean of T[s_i] + T[s_i-1, s_i] over those same subwords,
where a subword's or a pair's row of the table T is found by a hash.
"""

import copy
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

# Keeps a window with no subword at all from dividing by zero.
SMALLEST_NORM = 1e-6
# Two primes. The second is above any vocabulary's size.
TABLE_ROWS, PAIR_MULTIPLIER = 131_071, 1_000_003


def table_rows(subwords: Tensor) -> Tensor:
    """Of each subword, and of its pair with the one before. [W, S, P] -> [W, S * P, 2]"""
    own = subwords.flatten(1).long()
    pairs = functional.pad(own, (1, 0))[:, :-1] * PAIR_MULTIPLIER + own
    return torch.stack([own, pairs], -1) % TABLE_ROWS


def subword_shares(ranges: Tensor, subwords: int) -> Tensor:
    """What each subword has in each token's mean. [W, T, 2] -> [W, T, subwords]"""
    places = torch.arange(subwords, device=ranges.device)
    overlaps = ((places >= ranges[..., :1]) & (places < ranges[..., 1:])).float()
    return overlaps / overlaps.sum(-1, keepdim=True).clamp(min=1)


class BaseEmbedding(nn.Module):
    levels: Tensor  # [subwords, E] int8
    scales: Tensor  # [subwords, 1] float16
    table: Tensor | None  # [TABLE_ROWS, classes] float16, for a linear path

    def __init__(self, transformer: Any, pooling: str = "mean") -> None:
        """Takes over a `transformers` encoder, and removes its subword table and its pooler."""
        super().__init__()
        # The table is most of a base, and few rows could only spoil it. So it stays frozen, in
        # the 8 bits of the model file.
        table = transformer.get_input_embeddings().weight.detach()
        scales = (torch.linalg.vector_norm(table, torch.inf, dim=1, keepdim=True) / 127).half()
        levels = torch.empty_like(table, dtype=torch.int8)
        for part, scale, out in zip(*(t.split(8192) for t in (table, scales, levels)), strict=True):
            out.copy_((part / scale.float().clamp(min=1e-12)).round().clamp(-127, 127))
        self.register_buffer("levels", levels)
        self.register_buffer("scales", scales)
        self.register_buffer("table", None)
        transformer.set_input_embeddings(nn.Embedding(0, table.shape[1]))
        if hasattr(transformer, "pooler"):
            transformer.pooler = None
        self.transformer, self.pools_by_cls = transformer, pooling == "cls"
        self.size: int = transformer.config.hidden_size

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    def copy(self) -> Self:
        """It shares the subword table, which never changes and can have 100 MB."""
        return copy.deepcopy(self, {id(self.levels): self.levels})

    def config(self) -> dict[str, Any]:
        """What builds the transformer again, without the place that it was loaded from."""
        return {k: v for k, v in self.transformer.config.to_dict().items() if k != "_name_or_path"}

    def widen(self, columns: Tensor) -> float:
        """Give each token's vector these columns too. Returns what they were divided by."""
        self.table = columns.half().contiguous()
        return 1.0

    def states(self, subwords: Tensor, mask: Tensor) -> Tensor:
        """W windows in S segments of P subwords. [W, S, P] -> [W, S * P, D]"""
        # One window of base64 pads all the others to its many segments. Those are not run.
        filled = mask.sum(-1) > 1  # [W, S]
        filled[:, 0] = True
        vectors = self.levels[subwords[filled]].float() * self.scales[subwords[filled]].float()
        found: Tensor = self.transformer(inputs_embeds=vectors, attention_mask=mask[filled])[0]
        states = found.new_zeros(*subwords.shape, self.size)
        return states.index_put((filled,), found).flatten(1, 2)

    def forward(self, subwords: Tensor, subword_mask: Tensor, ranges: Tensor) -> Tensor:
        """`ranges` [W, T, 2] are each token's subwords, and empty on padding. -> [W, T, D]"""
        states = self.states(subwords, subword_mask).float()
        with torch.autocast(states.device.type, enabled=False):
            shares = subword_shares(ranges, states.shape[1])
            x, filled = shares @ states, shares.sum(2, keepdim=True)  # [W, T, 1]
            count = filled.sum(1, keepdim=True).clamp(min=1)
            mean = x.sum(1, keepdim=True) / count
            if self.pools_by_cls:
                of_segments = shares.sum(1).view(subwords.shape).sum(2)[:, None]  # [W, 1, S]
                wanted = of_segments @ states[:, :: subwords.shape[2]] / count
                x, mean = x + filled * (wanted - mean), wanted
            norm: Tensor = torch.linalg.vector_norm(mean, dim=-1, keepdim=True)
            x = x / (norm + SMALLEST_NORM)
            if self.table is None:
                return x
            return torch.cat([x, shares @ self.table[table_rows(subwords)].float().sum(2)], -1)
