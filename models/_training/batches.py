"""Texts as batches of padded windows."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from attnserve._text.inputs import VocabularyInputs
from attnserve._text.tokenizer import Tokens, tokenize
from attnserve._text.vocabulary import Rows, Vocabulary
from attnserve._text.windows import InputBuilder, Window
from attnserve.models._networks.classifier import WindowBatch
from attnserve.models._training.corpus import Corpus, Indices

_NO_SPANS = np.empty((0, 2), np.int64)  # a corpus keeps no offsets


class Loader:
    most_tokens: int  # in a batch, which bounds a step's memory when texts are long
    batches_in_a_pool: int

    def __init__(self, lengths: Indices, builder: InputBuilder, device: str) -> None:
        self._lengths, self._builder, self._device = lengths, builder, device

    def tokens(self, text: int) -> Tokens:
        raise NotImplementedError

    def by_length(self, texts: Indices, size: int) -> list[Indices]:
        groups: list[list[int]] = [[]]
        for text in texts[np.argsort(self._lengths[texts], kind="stable")]:
            held = len(groups[-1])
            if held == size or held * self._lengths[text] > self.most_tokens:
                groups.append([])
            groups[-1].append(text)
        return [np.array(group) for group in groups if group]

    def shuffled(self, texts: Indices, size: int, random: np.random.Generator) -> list[Indices]:
        """Sorted by length within random pools: little padding, yet new company every epoch."""
        count = max(1, len(texts) // (size * self.batches_in_a_pool))
        pools = np.array_split(random.permutation(texts), count)
        groups = [group for pool in pools for group in self._batches_of(pool, size)]
        return [groups[index] for index in random.permutation(len(groups))]

    def _batches_of(self, pool: Indices, size: int) -> list[Indices]:
        return self.by_length(pool, size)

    def load(self, texts: Indices) -> WindowBatch:
        return self.batch_of(list(map(self.tokens, texts.tolist())))

    def batch_of(self, texts: Sequence[Tokens]) -> WindowBatch:
        windows: list[Window] = []
        owners = []
        for owner, tokens in enumerate(texts):
            for window in self._builder.windows(tokens):
                windows.append(window)
                owners.append(owner)
        inputs = self._builder.inputs(windows, max(window.length for window in windows))
        lengths = inputs.pop("lengths")
        tensor = partial(torch.as_tensor, device=self._device)
        return WindowBatch(
            {name: tensor(array) for name, array in inputs.items()},
            tensor(np.arange(lengths.max()) < lengths[:, None]),
            tensor(np.arange(len(texts))[:, None] == owners),
        )


class BatchLoader(Loader):
    """For a network with its own table."""

    most_tokens, batches_in_a_pool = 24_000, 20

    def __init__(self, corpus: Corpus, vocabulary: Vocabulary, window: int, device: str) -> None:
        builder = VocabularyInputs(vocabulary, window, spell_known=True)
        super().__init__(corpus.lengths, builder, device)
        self._corpus, self._keys = corpus, np.array(corpus.keys, object)

    def tokens(self, text: int) -> Tokens:
        return self.spelled(self._corpus.text(text))

    def spelled(self, keys: Rows) -> Tokens:
        return Tokens(self._keys[keys].tolist(), _NO_SPANS)  # a key is its key


class SubwordLoader(Loader):
    """For a base, which reads the texts as they were written."""

    most_tokens, batches_in_a_pool = 1_024, 6

    def __init__(
        self, texts: Sequence[str], lengths: Indices, builder: InputBuilder, device: str
    ) -> None:
        """A text with more tokens than its entry in `lengths` loses its middle."""
        super().__init__(lengths, builder, device)
        self._texts = texts

    def tokens(self, text: int) -> Tokens:
        (texts, spans), length = tokenize(self._texts[text]), self._lengths[text]
        middle = slice(length // 2, len(texts) - (length + 1) // 2)
        del texts[middle]
        return Tokens(texts, np.delete(spans, middle, 0))

    def _batches_of(self, pool: Indices, size: int) -> list[Indices]:
        # Of even sizes: Adam takes as long a step for a last batch of one text as for a full one.
        return self.by_length(pool, -(-len(pool) // max(1, round(len(pool) / size))))
