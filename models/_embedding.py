"""A token's vector: its word, the pieces of its spelling, and half of each pair that it is in.

x_t = E[word_t] + sum(E[pieces_t]) / sqrt(count(pieces_t))
      + (E[word_t-1, word_t] + E[word_t, word_t+1]) / 2

A pair needs both of its words, so both carry its evidence. A window's last token has no next.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from attnserve._text.vocabulary import NOTHING, Vocabulary
from attnserve.models._batches import Batch
from attnserve.models._settings import Settings


class TokenEmbedding(nn.Module):
    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        super().__init__()
        self.first_pair = vocabulary.first_pair
        self.feature_dropout = settings.feature_dropout
        # Pieces and pairs start at zero: one that is seldom seen then adds no noise.
        table = torch.zeros(vocabulary.size, settings.embedding_size)
        table[NOTHING + 1 : vocabulary.first_piece].normal_(std=0.02)
        self.table = nn.Parameter(table)

    def forward(self, batch: Batch) -> Tensor:
        spelled = self.spell(batch.words, batch.pieces)  # [U, E]
        with_left = self._drop(self._look_up(batch.pairs * batch.mask))  # [W, T, E]
        with_right = functional.pad(with_left[:, 1:], (0, 0, 0, 1))
        return self._drop(functional.embedding(batch.keys, spelled)) + (with_left + with_right) / 2

    def spell(self, words: Tensor, pieces: Tensor) -> Tensor:
        """The part of a vector that does not depend on the neighbour. [U], [U, P] -> [U, E]"""
        present = pieces != NOTHING
        counts = present.sum(1)
        rows, places = torch.unique(pieces[present], return_inverse=True)
        sums = functional.embedding_bag(
            places, self._look_up(rows), counts.cumsum(0) - counts, mode="sum"
        )
        return self._look_up(words) + sums / counts.clamp(min=1).sqrt()[:, None]

    def _look_up(self, rows: Tensor) -> Tensor:
        # Sparse gradients make a step's cost follow the batch, and not the size of the table.
        return functional.embedding(rows, self.table, padding_idx=NOTHING, sparse=True)

    def _drop(self, vectors: Tensor) -> Tensor:
        kept = vectors.new_ones(*vectors.shape[:-1], 1)
        return vectors * functional.dropout(kept, self.feature_dropout, self.training)
