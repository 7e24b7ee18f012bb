"""A token's vector from a pretrained transformer: the mean state of its subwords.

    s   = Transformer(E[subwords])
    x_t = mean(s_i for the subwords i that overlap token t)
    x_t = x_t / |mean over t of x_t|

So a window's mean vector has length 1, like the sentence embeddings that such bases were trained
to give. The states of markers such as [CLS] belong to no token, and are left out.
"""

from typing import Any

import torch
from torch import Tensor, nn

# Keeps a window with no subword at all from dividing by zero.
SMALLEST_NORM = 1e-6


class BaseEmbedding(nn.Module):
    levels: Tensor  # [subwords, E] int8
    scales: Tensor  # [subwords, 1] float16

    def __init__(self, transformer: Any) -> None:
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
        transformer.set_input_embeddings(nn.Embedding(0, table.shape[1]))
        if hasattr(transformer, "pooler"):
            transformer.pooler = None
        self.transformer = transformer
        self.size: int = transformer.config.hidden_size

    def config(self) -> dict[str, Any]:
        """What builds the transformer again, without the place that it was loaded from."""
        return {k: v for k, v in self.transformer.config.to_dict().items() if k != "_name_or_path"}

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
            places = torch.arange(states.shape[1], device=states.device)
            overlaps = ((places >= ranges[..., :1]) & (places < ranges[..., 1:])).float()
            counts = overlaps.sum(-1, keepdim=True)  # [W, T, 1]
            x = overlaps @ states / counts.clamp(min=1)
            mean = x.sum(1, keepdim=True) / counts.clamp(max=1).sum(1, keepdim=True).clamp(min=1)
            norm: Tensor = torch.linalg.vector_norm(mean, dim=-1, keepdim=True)
            return x / (norm + SMALLEST_NORM)
