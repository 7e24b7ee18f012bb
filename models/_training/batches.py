"""Texts of a corpus as batches of padded windows."""

from functools import partial

import numpy as np
import torch

from attnserve._text.inputs import VocabularyInputs
from attnserve._text.tokenizer import Tokens
from attnserve._text.vocabulary import Vocabulary
from attnserve.models._networks.classifier import WindowBatch
from attnserve.models._training.corpus import Corpus, Indices

# Bounds a step's memory when texts are long.
_MOST_TOKENS = 24_000
_NO_SPANS = np.empty((0, 2), np.int64)  # a corpus keeps no offsets


class BatchLoader:
    def __init__(self, corpus: Corpus, vocabulary: Vocabulary, window: int, device: str) -> None:
        self._corpus, self._device = corpus, device
        self._lengths, self._keys = corpus.lengths, np.array(corpus.keys, object)
        self._builder = VocabularyInputs(vocabulary, window, spell_known=True)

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
        windows, owners = [], []
        for owner, text in enumerate(texts):
            keys = self._keys[self._corpus.text(text)].tolist()  # a key is its own key
            for window in self._builder.windows(Tokens(keys, _NO_SPANS)):
                windows.append(window)
                owners.append(owner)
        width = max(window.length for window in windows)
        inputs = self._builder.inputs(windows, width)
        mask = np.arange(width) < inputs.pop("lengths")[:, None]
        tensor = partial(torch.as_tensor, device=self._device)
        return WindowBatch(
            {name: tensor(array) for name, array in inputs.items()},
            tensor(mask),
            tensor(np.arange(len(texts))[:, None] == owners),
        )
