"""Texts of a corpus as padded windows of table rows."""

from functools import partial

import numpy as np
import torch

from attnserve._text.vocabulary import Vocabulary
from attnserve._text.windows import window_spans
from attnserve.models._networks.classifier import WindowBatch
from attnserve.models._training.corpus import Corpus, Indices, left_neighbours

# Bounds a step's memory when texts are long.
_MOST_TOKENS = 24_000


class BatchLoader:
    def __init__(self, corpus: Corpus, vocabulary: Vocabulary, window: int, device: str) -> None:
        self._corpus, self._window, self._device = corpus, window, device
        self._lengths = corpus.lengths
        self._words = vocabulary.word_rows(corpus.keys)
        self._pieces = vocabulary.piece_rows(corpus.keys)
        self._pairs = np.empty_like(corpus.tokens)
        for start, end in zip(corpus.bounds, corpus.bounds[1:], strict=False):
            right = self._words[corpus.tokens[start:end]]
            self._pairs[start:end] = vocabulary.pair_rows(left_neighbours(right), right)

    def by_length(self, texts: Indices, size: int) -> list[Indices]:
        groups: list[list[int]] = [[]]
        for text in texts[np.argsort(self._lengths[texts], kind="stable")]:
            held = len(groups[-1])
            if held == size or held * self._lengths[text] > _MOST_TOKENS:
                groups.append([])
            groups[-1].append(text)
        return [np.array(group) for group in groups if group]

    def shuffled(self, texts: Indices, size: int, random: np.random.Generator) -> list[Indices]:
        """Sorted by length within random pools: little padding, yet new company every epoch."""
        pools = np.array_split(random.permutation(texts), max(1, len(texts) // (size * 20)))
        groups = [group for pool in pools for group in self.by_length(pool, size)]
        return [groups[index] for index in random.permutation(len(groups))]

    def load(self, texts: Indices) -> WindowBatch:
        owners, starts, lengths = np.array(
            [
                (owner, self._corpus.bounds[text] + start, end - start)
                for owner, text in enumerate(texts)
                for start, end in window_spans(self._lengths[text], self._window)
            ]
        ).T
        steps = np.arange(lengths.max())
        mask = steps < lengths[:, None]
        places = starts[:, None] + steps * mask
        distinct, keys = np.unique(self._corpus.tokens[places], return_inverse=True)
        inputs = {
            "words": self._words[self._corpus.tokens[places]] * mask,
            "pairs": self._pairs[places] * mask,
            "spelling": keys.reshape(places.shape),
            "pieces": self._pieces[distinct],
        }
        tensor = partial(torch.as_tensor, device=self._device)
        return WindowBatch(
            {name: tensor(array) for name, array in inputs.items()},
            tensor(mask),
            tensor(np.arange(len(texts))[:, None] == owners),
        )
