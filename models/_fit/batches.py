"""Rows as batches of padded windows."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch

from attnserve._text.inputs import VocabularyInputs
from attnserve._text.subwords import SubwordInputs
from attnserve._text.tokenizer import Tokens, tokenize, without_tags
from attnserve._text.vocabulary import Vocabulary
from attnserve._text.windows import InputBuilder
from attnserve.models._fit.rows import Indices, Rows, middle
from attnserve.models._hyperparameters import MAX_SUBWORDS
from attnserve.models._networks.classifier import WindowBatch

_NO_SPANS = np.empty((0, 2), np.int64)  # rows keep no offsets


def batch_of(texts: Sequence[Tokens], builder: InputBuilder, device: str) -> WindowBatch:
    by_text = [list(builder.windows(tokens)) for tokens in texts]
    windows = [window for own in by_text for window in own]
    owners = np.arange(len(texts)).repeat(list(map(len, by_text)))
    inputs = builder.inputs(windows, max(window.length for window in windows))
    lengths = inputs.pop("lengths")
    inputs.pop("offsets", None)  # the mask and the membership say both
    tensor = partial(torch.as_tensor, device=device)
    return WindowBatch(
        {name: tensor(array) for name, array in inputs.items()},
        tensor(np.arange(lengths.max()) < lengths[:, None]),
        tensor(np.arange(len(texts))[:, None] == owners),
    )


class Loader:
    max_positions: int  # in a batch before its last text. It bounds a step's memory.
    batches_in_a_pool: int

    def __init__(self, sizes: Indices, builder: InputBuilder, device: str) -> None:
        self.sizes, self.batch_of = sizes, partial(batch_of, builder=builder, device=device)

    def tokens(self, row: int) -> Tokens:
        raise NotImplementedError

    def load(self, rows: Indices) -> WindowBatch:
        return self.batch_of(list(map(self.tokens, rows.tolist())))

    @torch.no_grad()
    def each(self, of: Callable[[WindowBatch], torch.Tensor], *shape: int) -> torch.Tensor:
        """[rows, *shape], on the CPU."""
        found = torch.empty(len(self.sizes), *shape)
        for batch in self.in_order():
            found[batch] = of(self.load(batch)).cpu()
        return found

    def in_order(self) -> list[Indices]:
        return self.by_length(np.arange(len(self.sizes)), 256)

    def by_length(self, rows: Indices, size: int) -> list[Indices]:
        groups: list[list[int]] = [[]]
        for row in rows[np.argsort(self.sizes[rows], kind="stable")]:
            held = len(groups[-1])
            # A text of over half the positions goes alone.
            if held == size or max(held, 2) * self.sizes[row] > self.max_positions:
                groups.append([])
            groups[-1].append(row)
        return [np.array(group) for group in groups if group]

    def shuffled(self, rows: Indices, size: int, random: np.random.Generator) -> list[Indices]:
        """Sorted by length within random pools: little padding, yet new company every epoch."""
        count = max(1, len(rows) // (size * self.batches_in_a_pool))
        pools = np.array_split(random.permutation(rows), count)
        groups = [group for pool in pools for group in self._batches_of(pool, size)]
        return [groups[index] for index in random.permutation(len(groups))]

    def _batches_of(self, pool: Indices, size: int) -> list[Indices]:
        return self.by_length(pool, size)


class TokenLoader(Loader):
    """For a network with its own table."""

    max_positions, batches_in_a_pool = 24_000, 20

    def __init__(self, rows: Rows, vocabulary: Vocabulary, window: int, device: str) -> None:
        builder = VocabularyInputs(vocabulary, window, spell_known=True)
        super().__init__(rows.lengths, builder, device)
        self._tokens, self._keys = rows.tokens, np.array(rows.keys, object)

    def tokens(self, row: int) -> Tokens:
        return self.spelled(self._tokens[row])

    def spelled(self, keys: Indices) -> Tokens:
        return Tokens(self._keys[keys].tolist(), _NO_SPANS)  # a key is its key


class SubwordLoader(Loader):
    """For a base, which reads the texts as they were written. Its positions are subwords."""

    max_positions, batches_in_a_pool = MAX_SUBWORDS - 1, 6

    def __init__(
        self, rows: Rows, builder: SubwordInputs, device: str, opening: int | None = None
    ) -> None:
        """With an `opening`, only so many tokens of each text are read."""
        self._texts = [_opening(text, opening) for text in rows.read] if opening else rows.read
        found = np.array([_tokens_that_fit(tokenize(text), builder) for text in self._texts], int)
        self.kept, sizes = found.reshape(-1, 2).T
        super().__init__(sizes, builder, device)

    def tokens(self, row: int) -> Tokens:
        return _ends(tokenize(self._texts[row]), self.kept[row])

    def _batches_of(self, pool: Indices, size: int) -> list[Indices]:
        # Of even sizes: Adam takes as long a step for a last batch of one text as for a full one.
        return self.by_length(pool, -(-len(pool) // max(1, round(len(pool) / size))))


def _opening(text: str, tokens: int) -> str:
    return without_tags(text)[: tokenize(text).spans[:tokens].max(initial=0)]


def _tokens_that_fit(tokens: Tokens, builder: SubwordInputs) -> tuple[int, int]:
    """How many tokens fit, and their subwords. A token of base64 has dozens."""
    kept = min(len(tokens.texts), MAX_SUBWORDS)
    while (size := sum(w.length for w in builder.windows(_ends(tokens, kept)))) > MAX_SUBWORDS:
        kept = kept * MAX_SUBWORDS // size
    return kept, size


def _ends(tokens: Tokens, kept: int) -> Tokens:
    cut = middle(len(tokens.texts), kept)
    texts = tokens.texts[: cut.start] + tokens.texts[cut.stop :]
    return Tokens(texts, np.delete(tokens.spans, cut, 0))
