"""The embedding table as it is stored: few bits a number, with one scale a row."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from attnserve._text.vocabulary import FIRST_WORD, Vocabulary
from attnserve.export._builder import Graph
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._networks.embedding import TokenEmbedding

PRECISIONS = (torch.int8, torch.float16, torch.float32)  # in the order that export tries them


class StoredTable(NamedTuple):
    levels: Tensor  # [rows, E] from -127 to 127, in one of the precisions
    scales: Tensor  # [rows, 1] float16

    def restored(self) -> Tensor:
        return self.levels.float() * self.scales.float()


def look_up(g: Graph, table: StoredTable) -> Callable[[str], str]:
    """From rows to their vectors. Gathering first keeps the table small in memory too."""
    parts = list(map(g.constant, table))
    return lambda rows: g("Mul", *(g.to_float(g("Gather", part, rows)) for part in parts))


@torch.no_grad()
def stored_table(checkpoint: Checkpoint, precision: torch.dtype) -> StoredTable:
    """A known word's row takes in its pieces, so that serving spells out unknown words only."""
    embedding, vocabulary = checkpoint.classifier.embedding, checkpoint.vocabulary
    assert isinstance(embedding, TokenEmbedding)
    assert isinstance(vocabulary, Vocabulary)
    table = embedding.table.detach().clone()
    pieces = torch.from_numpy(vocabulary.piece_rows(vocabulary.words))
    table[FIRST_WORD : vocabulary.first_piece] += embedding.spell(pieces)
    scales = (table.abs().amax(1, keepdim=True) / 127).half()
    levels = (table / scales.float().clamp(min=1e-12)).clamp(-127, 127)
    levels = levels if precision.is_floating_point else levels.round()
    return StoredTable(levels.to(precision), scales)
