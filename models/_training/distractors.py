"""Words around a text that have nothing to do with it, as a greeting and a signature have not."""

import numpy as np

from attnserve._text.vocabulary import Rows
from attnserve.models._training.corpus import Corpus, Indices

_MOST_ON_A_SIDE = 12


class Distractors:
    def __init__(self, corpus: Corpus, texts: Indices) -> None:
        """Half are drawn as words occur in `texts`, and half evenly, so mostly rare or unknown."""
        counts = np.zeros(len(corpus.keys))
        for text in texts:
            counts[corpus.text(text)] += 1
        chances = counts / counts.sum() + (counts > 0) / np.count_nonzero(counts)
        self._corpus, self._bounds = corpus, chances.cumsum()

    def around(self, text: int, random: np.random.Generator) -> Rows:
        """The text's tokens between two runs of random ones."""
        before, after = random.integers(_MOST_ON_A_SIDE + 1, size=2)
        draws = random.random(before + after) * self._bounds[-1]
        words = self._bounds.searchsorted(draws, "right").astype(np.int32)
        return np.concatenate([words[:before], self._corpus.text(text), words[before:]])
