"""The embedding table as it is stored: 8 bits a number, with one scale a row."""

from typing import NamedTuple

import torch
from torch import Tensor

from attnserve._text.vocabulary import FIRST_WORD, Vocabulary
from attnserve.models._embedding import TokenEmbedding


class StoredTable(NamedTuple):
    levels: Tensor  # [rows, E] int8
    scales: Tensor  # [rows, 1] float16

    def restored(self) -> Tensor:
        return self.levels.float() * self.scales.float()


@torch.no_grad()
def stored_table(embedding: TokenEmbedding, vocabulary: Vocabulary) -> StoredTable:
    """A known word's row takes in its pieces, so that serving spells out unknown words only."""
    table = embedding.table.detach().clone()
    words = torch.arange(FIRST_WORD, vocabulary.first_piece)
    table[words] = embedding.spell(words, torch.from_numpy(vocabulary.piece_rows(vocabulary.words)))
    scales = (table.abs().amax(1, keepdim=True) / 127).half()
    levels = (table / scales.float().clamp(min=1e-12)).round().clamp(-127, 127)
    return StoredTable(levels.to(torch.int8), scales)
