"""A token's vector: its word, the pieces of its spelling, and half of each pair that it is in.

x_t = E[word_t] + sum(E[pieces_t]) / sqrt(count(pieces_t))
      + (E[word_t-1, word_t] + E[word_t, word_t+1]) / 2

A pair needs both of its words, so both carry its evidence. A window's last token has no next.

Any columns of a linear path add up to TF-IDF's features. There, pieces are summed without the root,
and a token's vector is multiplied by r_t / sqrt(sum(r)), where r_t is 1 over the root of how often
its word is in the window.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from attnserve._text.vocabulary import FIRST_WORD, NOTHING, Vocabulary


class TokenEmbedding(nn.Module):
    def __init__(self, vocabulary: Vocabulary, size: int, feature_dropout: float) -> None:
        super().__init__()
        self.first_pair = vocabulary.first_pair
        self.feature_dropout = feature_dropout
        # Pieces and pairs start at zero: one that is seldom seen then adds no noise.
        table = torch.zeros(vocabulary.size, size)
        table[NOTHING + 1 : vocabulary.first_piece].normal_(std=0.02)
        self.table = nn.Parameter(table)
        self.summed = 0  # how many of the last columns are those of TF-IDF

    def forward(self, words: Tensor, pairs: Tensor, spelling: Tensor, pieces: Tensor) -> Tensor:
        """[W, T] rows of words, and of pairs with the left neighbour; [W, T] rows of `pieces`."""
        own = self._look_up(words) + functional.embedding(spelling, self.spell(pieces))
        with_left = self._drop(self._look_up(pairs))  # [W, T, E]
        with_right = functional.pad(with_left[:, 1:], (0, 0, 0, 1))
        x = self._drop(own) + (with_left + with_right) / 2
        if not self.summed:
            return x
        repeats = ((words[:, None] == words[..., None]).sum(-1) * (words >= FIRST_WORD)).clamp(
            min=1
        )
        weights = (words != NOTHING) / repeats.sqrt()
        weights = (weights / weights.sum(1, keepdim=True).sqrt())[..., None]
        return torch.cat([x[..., : -self.summed], x[..., -self.summed :] * weights], -1)

    def widen(self, columns: Tensor) -> float:
        """Give each token's vector these columns too. Returns what they were divided by."""
        # A stored row has one scale, so its two parts must be about as large.
        scale = float((columns.std() + 1e-3) / (self.table.std() + 1e-3))
        self.table = nn.Parameter(torch.cat([self.table, columns / scale], 1))
        return scale

    def spell(self, pieces: Tensor) -> Tensor:
        """What each spelling adds to its word's vector. [U, P] -> [U, E]"""
        present = pieces != NOTHING
        counts = present.sum(1)
        rows, places = torch.unique(pieces[present], return_inverse=True)
        sums = functional.embedding_bag(
            places, self._look_up(rows), counts.cumsum(0) - counts, mode="sum"
        )
        divided = sums / counts.clamp(min=1).sqrt()[:, None]
        if not self.summed:
            return divided
        return torch.cat([divided[:, : -self.summed], sums[:, -self.summed :]], 1)

    def _look_up(self, rows: Tensor) -> Tensor:
        # Sparse gradients make a step's cost follow the batch, and not the size of the table.
        return functional.embedding(rows, self.table, padding_idx=NOTHING, sparse=True)

    def _drop(self, vectors: Tensor) -> Tensor:
        kept = vectors.new_ones(*vectors.shape[:-1], 1)
        return vectors * functional.dropout(kept, self.feature_dropout, self.training)
